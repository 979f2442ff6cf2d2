#include "runtime/devices/check/spin.hpp"

#include <llvm/ADT/SetVector.h>

namespace cube::ir {

SmallVector<Value> deciding_values(LoopOp loop) {
  llvm::SetVector<Value> deciding;
  loop.getBody()->walk([&](Operation* op) {
    if (isa<scf::IfOp, scf::YieldOp, LoopOp, NextOp>(op) || Access::of(op))
      deciding.insert_range(op->getOperands());
  });
  for (size_t i = 0; i < deciding.size(); ++i) {
    const Value value = deciding[i];
    if (Operation* source = value.getDefiningOp(); source && loop->isProperAncestor(source))
      deciding.insert_range(source->getOperands());
    for (Operation* user : value.getUsers()) {
      auto set = dyn_cast<SetOp>(user);
      if (set && set.getVariable() == value && loop->isProperAncestor(set))
        deciding.insert(set.getValue());
    }
  }
  SmallVector<Value> state(loop.getResults());
  for (const Value value : deciding) {
    if (isa<VariableType>(value.getType()) && !loop->isProperAncestor(value.getDefiningOp()))
      state.push_back(value);
  }
  return state;
}

} // namespace cube::ir
