#pragma once

#include "ir/cooperative_mma.hpp"

#include <cube/ir/elements.hpp>
#include <cube/ir/features.hpp>

#include <array>
#include <string>
#include <vector>

namespace cube::ir {

/// What a trace knows about one run-time argument.
struct Parameter {
  DType type;
  /// 1 or 0. A `bool` would leave padding in the key.
  u16 is_buffer = 0;
  u16 width = 1;
  /// Of a buffer's first byte.
  u16 alignment = 1;
  /// 1 if this `u64` is the address of a tensor map, which the launch passes by value.
  u16 tensor_maps = 0;
};

/// All that a kernel is specialized on, apart from its comptime arguments.
struct Specialization {
  std::string title;
  std::vector<Parameter> parameters;
  std::array<u32, 3> cube_dim{1, 1, 1};
  std::array<u32, 3> cluster{1, 1, 1};
  Features features;
  /// Whether `unchecked()` slices keep their guards, for a device that reports them.
  bool keep_guards = false;
  /// Whether the target has `cube.load_matrix`.
  bool loads_matrices = false;
  bool has_array_mma = false;
  std::vector<CooperativeMma> cooperative_mmas;
  bool wide_index = false;
  bool unchecked = false;
  bool disjoint = false;
  bool split_grid = false;
  /// Whether the last parameter holds the grid's count, and the kernel must read it itself.
  bool indirect = false;
};

} // namespace cube::ir
