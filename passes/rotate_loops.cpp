// A `cube_while` is a loop around a branch. On a GPU that is a second jump and a reconvergence in
// each iteration. On a CPU it blends each carried value, and makes even a counter differ between
// units. So the test moves to the end:
//
//   loop { c = test; if c { body }; next c }   =>   if test { loop { body; next test } }

#include "passes/cost.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

#include <mlir/IR/IRMapping.h>

namespace cube::ir {
namespace {

/// The branch that ends the loop's body, if the loop has that form and a short test.
scf::IfOp body_of(LoopOp loop) {
  constexpr uint64_t longest_test = 200;
  auto branch = llvm::dyn_cast_if_present<scf::IfOp>(loop.next()->getPrevNode());
  if (loop.has_range() || !branch || branch.getCondition() != loop.next().getGo() ||
      (branch.elseBlock() != nullptr && !branch.elseBlock()->without_terminator().empty()))
    return nullptr;
  uint64_t cost = 0;
  for (Operation& op : llvm::make_range(loop.getBody()->begin(), branch->getIterator())) {
    if (contains<ArrayOp, SharedOp, LoopOp>(&op)) return nullptr;
    cost += total_cost(&op);
  }
  return cost <= longest_test ? branch : nullptr;
}

class Rotation {
public:
  Rotation(LoopOp loop, scf::IfOp branch)
      : ops_(loop), loop_(loop), branch_(branch), state_(loop.carried()) {
    const auto is_after_test = [&](Operation* user) {
      return user == loop.next() || branch->isAncestor(user);
    };
    for (Operation& op : test()) {
      for (const Value result : op.getResults())
        if (llvm::any_of(result.getUsers(), is_after_test)) state_.push_back(result);
    }
  }

  void run() {
    const auto [goes, first] = emit_test(loop_.getInits());
    const ValueRange last = ops_.branch(
        goes, ValueRange(first).getTypes(), [&] { return emit_loop(first); },
        [&] { return first; });
    replace(loop_, after(branch_.elseBlock(), last));
  }

private:
  llvm::iterator_range<Block::iterator> test() {
    return {loop_.getBody()->begin(), branch_->getIterator()};
  }

  static Values mapped(const mlir::IRMapping& copies, ValueRange values) {
    return llvm::map_to_vector(values, [&](Value x) { return copies.lookupOrDefault(x); });
  }

  /// Gives the condition and the state.
  std::pair<Value, Values> emit_test(ValueRange carried) {
    mlir::IRMapping copies;
    copies.map(loop_.carried(), carried);
    for (Operation& op : test()) ops_.clone(op, copies);
    return {copies.lookupOrDefault(branch_.getCondition()), mapped(copies, state_)};
  }

  /// Emits one side of the branch, and gives the values that the old loop would carry on.
  Values after(Block* side, ValueRange state) {
    mlir::IRMapping copies;
    copies.map(state_, state);
    if (side != nullptr) {
      for (Operation& op : side->without_terminator()) ops_.clone(op, copies);
      copies.map(branch_.getResults(), mapped(copies, side->getTerminator()->getOperands()));
    }
    return mapped(copies, loop_.next().getValues());
  }

  Values emit_loop(ValueRange first) {
    LoopOp rotated = ops_.loop({}, nullptr, first);
    const Builder::InsertionGuard guard(ops_);
    ops_.setInsertionPointToEnd(rotated.getBody());
    const auto [goes, next] = emit_test(after(branch_.thenBlock(), rotated.carried()));
    ops_.make<NextOp>(goes, next);
    return rotated.getResults();
  }

  Builder ops_;
  LoopOp loop_;
  scf::IfOp branch_;
  /// The carried values, and those of the test that are used after it.
  Values state_;
};

} // namespace

LogicalResult rotate_loops(KernelOp kernel, const TargetInfo& /*target*/) {
  const SmallVector<LoopOp> loops = collect<LoopOp>(kernel);
  // A loop is copied with those inside it, so they go first.
  for (const LoopOp loop : llvm::reverse(loops)) {
    if (const scf::IfOp branch = body_of(loop)) Rotation(loop, branch).run();
  }
  return mlir::success();
}

} // namespace cube::ir
