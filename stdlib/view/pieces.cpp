#include <cube/stdlib/layout.hpp>

namespace cube::detail {

void check_rank(std::size_t point, std::size_t axes) {
  if (point == axes) return;
  throw Error("a view of " + std::to_string(axes) + " axes was given " + std::to_string(point) +
              " coordinates; reshape it, or give one for each axis");
}

Var<bool> is_inside(const Coordinates& point, const Extents& shape, u32 width) {
  check_rank(point.size(), shape.size());
  Var<bool> inside = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    inside &= point[axis] < shape[axis].value() / (axis + 1 == shape.size() ? width : 1);
  return inside;
}

std::vector<Piece> pieces_of(const Layout& layout, const Coordinates& point, u32 width,
                             const Extents& source, bool guards) {
  const LaneRun run = layout.run(width);
  if (run.lanes == 0 || width % run.lanes != 0)
    throw Error("a layout's run must divide the width " + std::to_string(width));
  const u32 source_width = run.repeats ? 1 : run.lanes;
  const Var<bool> in_shape = is_inside(point, layout.shape(), width);
  std::vector<Piece> pieces;
  for (u32 lane = 0; lane < width; lane += run.lanes) {
    Coordinates scalar;
    // The layout is spared coordinates that could overflow.
    for (const Var<usize>& coordinate : point)
      scalar.push_back(guards ? select(in_shape, coordinate, 0) : coordinate);
    if (!scalar.empty()) scalar.back() = scalar.back() * width + lane;
    const Var<bool> inside = in_shape & layout.contains(scalar);
    Coordinates mapped = layout.map(scalar);
    check_rank(mapped.size(), source.size());
    if (!mapped.empty()) {
      mapped.back() /= source_width;
      if (guards) mapped.back() = select(inside, mapped.back(), source.back().value());
    }
    pieces.push_back({mapped, inside, source_width, run.lanes});
  }
  return pieces;
}

} // namespace cube::detail
