#include <cube/runtime/grid.hpp>

namespace cube {

u32 detail::extent(Number number) {
  if (const auto bits = encode(number, DType::u32)) return static_cast<u32>(*bits);
  throw Error("a grid's extents are from 0 to " + std::to_string(UINT32_MAX) + ", not " +
              to_string(number));
}

Grid Grid::cover(std::size_t units, CubeDim dim) {
  const u64 per_cube = u64{dim.x} * dim.y * dim.z;
  if (per_cube == 0) throw Error("Grid::cover needs a cube of at least one unit");
  return {CubeCount{units / per_cube + (units % per_cube != 0 ? 1 : 0)}, dim};
}

} // namespace cube
