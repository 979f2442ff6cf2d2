#include "passes/regions.hpp"

#include <llvm/ADT/MapVector.h>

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

void isolate_functions(KernelOp kernel) {
  auto functions = llvm::to_vector(kernel.getOps<FunctionOp>());
  if (functions.empty()) return;
  // A function has a higher number than those that it calls.
  llvm::sort(functions, [](FunctionOp a, FunctionOp b) { return a.getNumber() < b.getNumber(); });
  llvm::DenseMap<uint32_t, SmallVector<CallOp>> calls;
  for (CallOp call : collect<CallOp>(kernel)) calls[call.getCallee()].push_back(call);
  for (FunctionOp function : functions) {
    llvm::MapVector<Value, Value> parameters;
    for (Operation* op : collect(function)) {
      for (mlir::OpOperand& use : op->getOpOperands()) {
        if (use.get().getParentBlock() != kernel.getBody()) continue;
        Value& parameter = parameters[use.get()];
        if (!parameter)
          parameter = function.getBody()->addArgument(use.get().getType(), function.getLoc());
        use.set(parameter);
      }
    }
    for (CallOp call : calls[function.getNumber()])
      call.getValuesMutable().append(llvm::to_vector(parameters.keys()));
  }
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
