// Both drivers keep searching a block for its next write. Where a large block has none for long,
// that takes the square of its size. So it gets writes to variables for as long as they run.

#include "passes/rewriting.hpp"
#include "passes/regions.hpp"

#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

namespace cube::ir {
namespace {

constexpr llvm::StringLiteral temporary = "cube.temporary";
constexpr size_t least_large = 5000;

void add_write_before(Operation* op) {
  Builder ops(op);
  // A constant would move to the top, and change the order of the others.
  const Value value = ops.make<UnitPosOp>();
  ops.make<SetOp>(ops.make<VarOp>(value), value)->setAttr(temporary, ops.getUnitAttr());
}

void erase_writes(KernelOp kernel) {
  for (SetOp write : collect<SetOp>(kernel)) {
    if (!write->hasAttr(temporary)) continue;
    Operation* variable = write.getVariable().getDefiningOp();
    Operation* value = write.getValue().getDefiningOp();
    write.erase();
    variable->erase();
    if (value->use_empty()) value->erase();
  }
}

/// Starts each large inner block with a write. Gives the number of operations in `root`.
size_t mark_starts(Operation* root) { // NOLINT(misc-no-recursion): the nesting is limited
  size_t total = 1;
  for (mlir::Region& region : root->getRegions()) {
    size_t size = 0;
    for (Operation& op : region.getOps()) size += mark_starts(&op);
    if (size >= least_large && isa<scf::IfOp, LoopOp>(root))
      add_write_before(&region.front().front());
    total += size;
  }
  return total;
}

/// Puts a write after every thousand operations of each block. Gives the same number.
size_t mark_throughout(Operation* root) { // NOLINT(misc-no-recursion)
  constexpr size_t distance = 1000;
  size_t total = 1;
  for (mlir::Region& region : root->getRegions()) {
    size_t next = total + distance;
    for (Operation& op : region.getOps()) {
      if (total >= next) {
        add_write_before(&op);
        next = total + distance;
      }
      total += mark_throughout(&op);
    }
  }
  return total;
}

} // namespace

void simplify_with(KernelOp kernel, const mlir::FrozenRewritePatternSet& patterns) {
  // After each change, this one looks for a reason to keep the branches and loops around it.
  const size_t size = mark_starts(kernel);
  // A sweep follows each change to its users, so another would add nothing but polish.
  (void)mlir::applyPatternsGreedily(
      kernel, patterns,
      mlir::GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setMaxIterations(1)
          .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled));
  if (size >= least_large) erase_writes(kernel);

  // This one looks between two equal loads. A write keeps them apart, so only the largest get any.
  constexpr size_t most_searched = 100'000;
  if (size > most_searched) mark_throughout(kernel);
  mlir::IRRewriter rewriter(kernel.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel);
  if (size > most_searched) erase_writes(kernel);
}

} // namespace cube::ir
