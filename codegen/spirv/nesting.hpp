#pragma once

#include "ir/dialect.hpp"
#include "passes/target_info.hpp"

namespace cube::ir {

/// Throws if the kernel's SPIR-V `module` is nested deeper than the driver can take. Past its
/// limit, Mesa's software driver ignores conditions.
void check_nesting(KernelOp kernel, Operation* module, const TargetInfo& target);

} // namespace cube::ir
