#pragma once

#include "codegen/compile.hpp"

namespace cube::detail::vulkan {

inline constexpr uint64_t copy_alignment = 16;
inline constexpr uint64_t copy_bytes_per_cube = 4096;

/// A kernel that copies from its second argument to its first. It runs at the speed of memory,
/// which a driver's own copy may be far from.
ir::Binary copy_kernel(const ir::TargetInfo& target);

} // namespace cube::detail::vulkan
