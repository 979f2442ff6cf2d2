#pragma once

// The passes that leave only what Vulkan defines, and avoid its drivers' faults.

#include "passes/passes.hpp"

namespace cube::ir {

/// Leaves no function or call, and as few copies of each body as it can. Takes no variables, and
/// makes some.
LogicalResult share_calls(KernelOp kernel, const TargetInfo& target);

/// Makes a kernel fail if Mesa's software driver has cut one of its loops short.
LogicalResult watch_loops(KernelOp kernel, const TargetInfo& target);

/// Moves integer arithmetic that a loop does not change before it.
LogicalResult hoist_integers(KernelOp kernel, const TargetInfo& target);

/// Makes opaque the values that drivers draw wrong conclusions from.
LogicalResult hide_values(KernelOp kernel, const TargetInfo& target);

/// Keeps Mesa's software driver from loading in a branch that no unit takes.
LogicalResult spread_loads(KernelOp kernel, const TargetInfo& target);

/// Keeps Mesa's software driver from changing a loop's results in the units that have left it.
LogicalResult settle_loops(KernelOp kernel, const TargetInfo& target);

/// Turns each `cube.print` into stores to a new argument; see `PrintLog`.
LogicalResult lower_prints(KernelOp kernel, const TargetInfo& target);

/// Leaves only accesses that the device's memory can take, and no atomic on a float but the
/// device's own sum. Only the loads of a very large kernel keep guards. Arrays are accessed as i32,
/// and shared memory as words of `shared_word_bytes`.
LogicalResult lower_accesses(KernelOp kernel, const TargetInfo& target);

/// Gives the language's meaning to the float operations that Vulkan lacks or leaves loose.
/// Afterwards a float is only cast to an integer that it fits.
LogicalResult emulate_exact(KernelOp kernel, const TargetInfo& target);

/// Leaves integers under 32 bits only to be moved, combined bit by bit and cast to and from i32.
/// Leaves only shuffles, bit counts, reversals and `mul_hi` of i32, and no trailing zeros or signed
/// remainder.
LogicalResult emulate_integers(KernelOp kernel, const TargetInfo& target);

} // namespace cube::ir
