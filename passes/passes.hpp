#pragma once

// The passes that targets share; codegen/pipeline.cpp gives their order. A pass that refuses a
// kernel reports the reason at the user's line, as an MLIR diagnostic, and returns failure.

#include "ir/build.hpp"
#include "passes/target_info.hpp"

namespace cube::ir {

/// Removes each `cube.require` from a traced kernel. Throws the `Error` of one that it cannot
/// prove.
void check_requirements(KernelOp kernel);

/// Refuses a kernel that the target would take over a minute to compile.
LogicalResult check_size(KernelOp kernel, const TargetInfo& target);

/// Gives each shared allocation its place, reusing bytes across barriers. Refuses a kernel that
/// needs more than the target has.
LogicalResult pack_shared(KernelOp kernel, const TargetInfo& target);

/// Turns each `cube.fail` into a store to a new last argument, which a second run uses again; see
/// `Report`.
LogicalResult lower_assertions(KernelOp kernel, const TargetInfo& target);

/// Builds the reductions and scans of planes from ballots and shuffles.
LogicalResult lower_planes(KernelOp kernel, const TargetInfo& target);

/// Replaces each `cube.exit` by flag variables, and puts what follows it under a branch.
LogicalResult lower_exits(KernelOp kernel, const TargetInfo& target);

/// Replaces variables by values that branches and loops pass on. Needs a kernel without exits.
LogicalResult variables_to_ssa(KernelOp kernel, const TargetInfo& target);

/// Inlines each loop that `is_function`, or makes it a call of a function that equal ones share.
/// Needs a kernel without variables.
LogicalResult lower_functions(KernelOp kernel, const TargetInfo& target);
LogicalResult inline_functions(KernelOp kernel, const TargetInfo& target);

/// Makes the cubes of an `indirect` kernel loop over those that its count asks for. It lowers that
/// kernel's assertions too.
LogicalResult loop_over_cubes(KernelOp kernel, const TargetInfo& target);

/// Builds the atomics on `f16`, `bf16` and `f64` that the target lacks from those on integers.
LogicalResult emulate_atomics(KernelOp kernel, const TargetInfo& target);

/// Replaces each `index` by i32 where that gives the same results, and else by i64. Needs a kernel
/// without variables.
LogicalResult lower_index(KernelOp kernel, const TargetInfo& target);

/// Folds constants and control flow, and eliminates common subexpressions. Changes no result.
LogicalResult fold(KernelOp kernel, const TargetInfo& target);

/// Removes the operations, results and carried values that no store depends on.
LogicalResult remove_dead_code(KernelOp kernel, const TargetInfo& target);

/// Unrolls the loops that ask for it. Refuses to unroll fully if the iterations are not known.
LogicalResult unroll(KernelOp kernel, const TargetInfo& target);

/// Unrolls fully the loops of few iterations, and those that keep an array out of registers.
LogicalResult unroll_short_loops(KernelOp kernel, const TargetInfo& target);

/// Unrolls small innermost loops by four or eight.
LogicalResult unroll_inner_loops(KernelOp kernel, const TargetInfo& target);

/// Tests the guards of an innermost loop once, before it. Needs a kernel without `index`.
LogicalResult hoist_guards(KernelOp kernel, const TargetInfo& target);

/// Puts neighboring loads or stores that have one guard under one branch, and tests the guards of
/// a run of elements at once.
LogicalResult merge_guards(KernelOp kernel, const TargetInfo& target);

/// Moves the test of a `cube_while` to the end of its body.
LogicalResult rotate_loops(KernelOp kernel, const TargetInfo& target);

/// In a kernel with 32-bit indices, makes the offsets of buffers i64: an i32 that is extended and
/// then scaled. Needs a kernel that still has `index`.
LogicalResult scale_offsets(KernelOp kernel, const TargetInfo& target);

/// In a kernel with many library functions of wide vectors, makes each a loop over an array.
LogicalResult loop_over_lanes(KernelOp kernel, const TargetInfo& target);

/// Drops the guards that the control flow around an access, or the index's range, makes true.
LogicalResult prove_bounds(KernelOp kernel, const TargetInfo& target);

/// Turns `cube.in_bounds` into a comparison, or into true in an unchecked kernel.
LogicalResult lower_guards(KernelOp kernel, const TargetInfo& target);

/// Turns each array whose offsets are all constant into one variable per scalar.
LogicalResult promote_arrays(KernelOp kernel, const TargetInfo& target);

/// Splits operations, accesses and carried values to the target's widths. Afterwards the only
/// operations on whole vectors are `cube.concat`, `cube.splat` and `cube.extract`. Only pairs of
/// narrow floats that the target computes with are left to `cube.bitcast`.
LogicalResult split_vectors(KernelOp kernel, const TargetInfo& target);

/// Rewrites what the target cannot do with narrow floats, with one rounding per operation.
LogicalResult emulate_floats(KernelOp kernel, const TargetInfo& target);

/// Builds `dot4` and `byte_permute` from shifts.
LogicalResult emulate_bytes(KernelOp kernel, const TargetInfo& target);

/// Builds the library functions of f32 from arithmetic, and refuses those of f64. On a CPU it
/// builds only those that this makes faster.
LogicalResult emulate_math(KernelOp kernel, const TargetInfo& target);

/// Turns each loop over a range into a plain loop that carries its counter.
LogicalResult lower_ranges(KernelOp kernel, const TargetInfo& target);

/// Brings all units of a cube to each of its barriers, and all of a plane to each of its
/// operations. Needs loops without ranges.
LogicalResult keep_together(KernelOp kernel, const TargetInfo& target);
/// The same for the barriers alone, and only in an `indirect` kernel.
LogicalResult keep_to_the_end(KernelOp kernel, const TargetInfo& target);
bool is_plane_operation(Operation* op);

/// Notes on each operation how its results differ within a plane; see `Uniformity`.
LogicalResult mark_uniformity(KernelOp kernel, const TargetInfo& target);

/// Whether the target does `op`, an operation on a narrow float, in hardware.
bool is_native_narrow_arithmetic(Operation* op, const TargetInfo& target);

} // namespace cube::ir
