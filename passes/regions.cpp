#include "passes/regions.hpp"

namespace cube::ir {

SmallVector<mlir::MutableOperandRange, 2> result_sources(Operation* op) {
  if (auto loop = dyn_cast<LoopOp>(op)) {
    return {loop.getInitsMutable(), loop.next().getValuesMutable()};
  }
  auto branch = dyn_cast<scf::IfOp>(op);
  if (!branch || branch.elseBlock() == nullptr) return {};
  return {branch.thenYield().getResultsMutable(), branch.elseYield().getResultsMutable()};
}

Operation* with_matching_results(Operation* op) {
  const mlir::OperandRange sources = result_sources(op).front();
  Operation* result = Operation::create(op->getLoc(), op->getName(), sources.getTypes(),
                                        op->getOperands(), op->getRawDictionaryAttrs(),
                                        op->getPropertiesStorage(), {}, op->getNumRegions());
  mlir::OpBuilder(op).insert(result);
  for (auto [to, from] : llvm::zip(result->getRegions(), op->getRegions())) to.takeBody(from);
  return result;
}

void move_before(Operation* op, Block* block) {
  op->getBlock()->getOperations().splice(op->getIterator(), block->getOperations(), block->begin(),
                                         block->getTerminator()->getIterator());
}

SmallVector<LoopOp> innermost_loops(KernelOp kernel) {
  SmallVector<LoopOp> loops;
  // A loop directly follows those inside it.
  Operation* previous = nullptr;
  kernel.walk([&](LoopOp loop) {
    if (previous == nullptr || !loop->isAncestor(previous)) loops.push_back(loop);
    previous = loop;
  });
  return loops;
}

bool needs_other_units(Operation* root) {
  return any_operation(root, [](Operation* op) {
    return isa<BallotOp, ShuffleOp, PlaneReduceOp, BarrierOp, ArrayMmaOp>(op) || is_intrinsic(op);
  });
}

} // namespace cube::ir
