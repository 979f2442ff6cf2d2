#pragma once

#include "passes/target_info.hpp"

#include <cube/runtime/grid.hpp>

#include <algorithm>

namespace cube::detail {

/// As much of a grid as the device runs in one launch.
struct GridPart {
  std::array<u32, 3> cubes;
  /// The last arguments of a kernel with a split grid: the part's first cube on each axis, and the
  /// whole grid's count.
  std::array<u64, 6> slots;
};

template <class Launch>
void for_each_part(const CubeCount& count, const ir::TargetInfo& target, Launch launch) {
  const auto& most = target.max_cube_count;
  const auto rest = [](u64 first, u32 all, u32 limit) {
    return static_cast<u32>(std::min<u64>(limit, all - first));
  };
  for (u64 z = 0; z < count.z; z += most[2]) {
    for (u64 y = 0; y < count.y; y += most[1]) {
      for (u64 x = 0; x < count.x; x += most[0]) {
        launch(GridPart{
            {rest(x, count.x, most[0]), rest(y, count.y, most[1]), rest(z, count.z, most[2])},
            {x, y, z, count.x, count.y, count.z}});
      }
    }
  }
}

} // namespace cube::detail
