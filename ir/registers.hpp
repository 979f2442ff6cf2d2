#pragma once

#include <algorithm>

namespace cube::ir {

/// The registers of each unit on CUDA before any move between roles, with `resident` cubes of so
/// many `units` on a multiprocessor.
constexpr unsigned starting_registers(unsigned units, unsigned resident) {
  constexpr unsigned register_file = 65536;
  return std::min(register_file / (units * std::max(resident, 1U)), 255U) / 8 * 8;
}

} // namespace cube::ir
