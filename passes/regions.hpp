#pragma once

// One way to edit the values that branches and loops pass on.

#include "ir/build.hpp"

namespace cube::ir {

/// The operand lists that become `op`'s results: both yields of a branch, or the initial and the
/// next values of a loop. Empty for other operations.
SmallVector<mlir::MutableOperandRange, 2> result_sources(Operation* op);

/// A new operation that takes over `op`'s operands and regions, with results that match its
/// sources. The caller replaces the uses of `op` and erases it.
Operation* with_matching_results(Operation* op);

/// Moves the operations of `block`, less its terminator, before `op`.
void move_before(Operation* op, Block* block);

/// The loops that have none inside them.
SmallVector<LoopOp> innermost_loops(KernelOp kernel);

/// Whether `root` holds an operation that the units of a plane or a cube must reach together.
bool needs_other_units(Operation* root);

/// The operations in `root` that pass `test`, outer ones first, for a pass to rewrite as it goes.
template <class Test>
SmallVector<Operation*> collect_if(Operation* root, const Test& test) {
  SmallVector<Operation*> found;
  for_each_operation(root, [&](Operation* op) {
    if (test(op)) found.push_back(op);
  });
  return found;
}

/// Those of type `Op`, or all.
template <class Op = Operation*>
SmallVector<Op> collect(Operation* root) {
  if constexpr (std::is_same_v<Op, Operation*>) {
    return collect_if(root, [](Operation* /*op*/) { return true; });
  } else {
    return llvm::to_vector_of<Op>(collect_if(root, llvm::IsaPred<Op>));
  }
}

} // namespace cube::ir
