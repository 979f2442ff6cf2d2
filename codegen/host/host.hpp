#pragma once

#include "codegen/compile.hpp"

namespace cube::ir {

/// A pass that lets the planes take turns in each iteration of a loop that strides by the cube or
/// the grid.
LogicalResult take_turns(KernelOp kernel, const TargetInfo& target);

/// A kernel may read, and write back, so many bytes on each side of its shared memory.
inline constexpr unsigned shared_margin = 256;

/// Runs the cubes from `first` up to `last`, which must be more, of a grid of `count[0..3]` cubes.
/// Each argument is in the low bytes of a slot. `scratch` and `shared` are aligned to 64 bytes.
using HostEntry = void(const uint64_t* slots, const uint32_t* count, uint64_t first, uint64_t last,
                       void* scratch, void* shared);

/// An object file with a `HostEntry` for an optimized kernel.
Binary emit_host(KernelOp kernel, const TargetInfo& target, Observer observe);

} // namespace cube::ir
