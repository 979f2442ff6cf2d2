#pragma once

// A GPU's kernel reads an indirect grid's count itself; see passes/loop_over_cubes.cpp. On the
// other devices earlier work has finished when a launch runs, so the host reads it.

#include "runtime/devices/backend.hpp"

namespace cube::detail {

/// Enough cubes to keep a GPU busy.
Grid grid_for_indirect(const Features& features, CubeDim dim);

/// `queue.launch`, with the count from memory if the host is to read it.
void run_grid(Queue& queue, const Program& program, const Grid& grid, std::span<u64> slots);

} // namespace cube::detail
