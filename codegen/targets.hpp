#pragma once

#include "passes/target_info.hpp"

#include <string_view>

namespace cube::ir {

/// The target with this name. Throws an `Error` that lists the names if there is none.
TargetInfo target_named(std::string_view name);

/// A Vulkan device without any optional feature.
TargetInfo least_vulkan();

/// The interpreter of the check device. Throws an `Error` if it cannot have this plane width.
TargetInfo target_for_check(unsigned plane_dim);
/// The same with the tensor cores, the copies and the shared memory of a GPU such as `sm_80`.
TargetInfo target_for_check(std::string_view gpu);

/// The best target for an NVIDIA GPU whose compute capability is `major * 10 + minor`.
TargetInfo target_for_gpu(unsigned capability);

} // namespace cube::ir
