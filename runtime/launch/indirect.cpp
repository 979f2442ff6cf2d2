#include "runtime/launch/indirect.hpp"

namespace cube::detail {

Grid grid_for_indirect(const Features& features, CubeDim dim) {
  // Several for each that fits at once, so that cubes which take longer do not leave the rest idle.
  constexpr u64 units_per_processor = 8192;
  // Vulkan does not say how many it has.
  constexpr u64 usual_processors = 64;
  constexpr u64 most_cubes = 65535;
  const u64 processors = features.compute_capability != 0 ? features.processors : usual_processors;
  const u64 units = std::clamp<u64>(u64{dim.x} * dim.y * dim.z, 64, units_per_processor);
  return {CubeCount{std::min(processors * units_per_processor / units, most_cubes)}, dim};
}

void run_grid(Queue& queue, const Program& program, const Grid& grid, std::span<u64> slots) {
  if (!program.count_slot) return queue.launch(program, grid, slots);
  std::array<u32, 3> count{1, 1, 1};
  queue.read(count.data(), slots[*program.count_slot],
             slots[*program.count_slot + 1] * sizeof(u32));
  const double units = 1.0 * count[0] * count[1] * count[2] * grid.dim.x * grid.dim.y * grid.dim.z;
  if (units >= 0x1p31) {
    throw Error("kernel " + program.title +
                ": an indirect grid has fewer than 2^31 units, but its count asks for more");
  }
  if (units > 0) queue.launch(program, {CubeCount{count[0], count[1], count[2]}, grid.dim}, slots);
}

} // namespace cube::detail
