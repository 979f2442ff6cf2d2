#pragma once

#include "codegen/compile.hpp"

namespace cube::ir {

/// A compute shader for Vulkan 1.2, launched as a one-dimensional workgroup. Buffers are device
/// addresses. Seven slots follow the kernel's own: a zero, and for a
/// split grid the first cube and the cube count on each axis.
Binary emit_spirv(KernelOp kernel, const TargetInfo& target, Observer observe);

} // namespace cube::ir
