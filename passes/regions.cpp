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

} // namespace cube::ir
