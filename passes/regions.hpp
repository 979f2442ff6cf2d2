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

/// The operations of type `Op` in `root`, outer ones first, for a pass to rewrite as it goes.
template <class Op = Operation*>
SmallVector<Op> collect(Operation* root) {
  SmallVector<Op> found;
  any_operation(root, [&](Operation* op) {
    if constexpr (std::is_same_v<Op, Operation*>) {
      found.push_back(op);
    } else if (auto wanted = dyn_cast<Op>(op)) {
      found.push_back(wanted);
    }
    return false;
  });
  return found;
}

} // namespace cube::ir
