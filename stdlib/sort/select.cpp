// What selections and folds need that does not depend on the caller's types.

#include "stdlib/shapes.hpp"

#include <cube/stdlib/select.hpp>

namespace cube::detail {

FoldShape FoldShape::of(const Shape& shape, std::size_t axis) {
  const Shape others = shape_without(shape, axis);
  const auto middle = others.begin() + static_cast<std::ptrdiff_t>(axis);
  return {volume({others.begin(), middle}), shape[axis], volume({middle, others.end()})};
}

u32 tile_units(const Features& features) {
  return std::min(8 * features.plane_dim, std::bit_floor(features.max_cube_dim));
}

std::vector<Var<u32>> ranks_of(const std::vector<Var<bool>>& flags) {
  const Var<u64> earlier = (Var<u64>(1) << unit_pos_plane()) - 1;
  std::vector<Var<u32>> ranks;
  ranks.reserve(flags.size());
  Var<u32> in_plane;
  for (const Var<bool>& flag : flags) {
    const Var<u64> set = plane_ballot(flag);
    ranks.emplace_back(in_plane + count_ones(set & earlier));
    in_plane += count_ones(set);
  }
  const u32 planes = cube_dim() / plane_dim();
  const Shared<u32> totals(planes);
  cube_if (unit_pos_plane() == 0) totals[plane_pos()] = in_plane;
  sync_cube();
  Var<u32> before;
  for (u32 plane = 0; plane + 1 < planes; ++plane)
    before += select(plane < plane_pos(), totals[plane], 0);
  for (Var<u32>& rank : ranks) rank += before;
  return ranks;
}

Selection::Selection(const Stream& stream, std::size_t size, const Region& moved,
                     const Region& output, const Buffer<u32>& count)
    : grid(Grid::cover(std::max<std::size_t>(divide_up(size, select_items), 1),
                       CubeDim{tile_units(stream.device().features())})) {
  if (size > UINT32_MAX) throw Error("a selection takes fewer than 2^32 elements");
  check_size("count", count.size(), 1);
  for (const auto& [first, second] : {std::pair(output, moved), {count, moved}, {count, output}})
    refuse_overlap(first, second, "a selection", "an input, an output and a count that lie apart");
  counts = stream.empty<u32>(grid.count.x);
  marks = stream.empty<u16>(counts.size() * grid.dim.x);
}

Buffer<u64> Selection::ends(const Stream& stream) const {
  const Buffer<u64> sums = stream.empty<u64>(counts.size());
  cube::scan(stream, TensorBuffer(counts, {counts.size()}), 0, sums);
  return sums;
}

} // namespace cube::detail
