// MLIR's mem2reg promotes nothing through regions. In structured control flow one walk is enough:
// a branch or loop passes on each outer variable that it assigns.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

class Promotion {
public:
  explicit Promotion(ArrayRef<SetOp> sets) {
    for (SetOp set : sets) {
      const Block* home = set.getVariable().getParentBlock();
      Operation* op = set;
      while (op->getBlock() != home) {
        op = op->getParentOp();
        if (!assigned_[op].insert(set.getVariable())) break;
      }
    }
  }

  void rewrite(Block& block) {
    for (Operation& op : llvm::make_early_inc_range(block)) {
      if (auto variable = dyn_cast<VarOp>(op)) {
        current_[variable] = variable.getInit();
      } else if (auto get = dyn_cast<GetOp>(op)) {
        replace(get, current_[get.getVariable()]);
      } else if (auto set = dyn_cast<SetOp>(op)) {
        current_[set.getVariable()] = set.getValue();
        set.erase();
      } else if (auto function = dyn_cast<FunctionOp>(op)) {
        rewrite(*function.getBody());
      } else if (op.getNumRegions() != 0) {
        rewrite_regions(&op);
      }
    }
  }

private:
  Values read(ArrayRef<Value> variables) {
    return llvm::map_to_vector(variables, [&](Value variable) { return current_[variable]; });
  }

  void write(ArrayRef<Value> variables, ValueRange values) {
    for (auto [variable, value] : llvm::zip_equal(variables, values)) current_[variable] = value;
  }

  void rewrite_regions(Operation* op) {
    const Values variables(assigned_.lookup(op).getArrayRef());
    assigned_.erase(op);
    const Values before = read(variables);
    if (auto loop = dyn_cast<LoopOp>(op)) {
      loop.getInitsMutable().append(before);
      for (auto [variable, init] : llvm::zip(variables, before)) {
        current_[variable] = loop.getBody()->addArgument(init.getType(), variable.getLoc());
      }
      rewrite(*loop.getBody());
      loop.next().getValuesMutable().append(read(variables));
    } else {
      for (mlir::Region& region : op->getRegions()) {
        if (region.empty() && variables.empty()) continue;
        Builder ops(op);
        scf::IfOp::ensureTerminator(region, ops, op->getLoc());
        write(variables, before);
        rewrite(region.front());
        llvm::cast<scf::YieldOp>(region.front().back()).getResultsMutable().append(read(variables));
      }
    }
    if (variables.empty()) return;
    const ValueRange results = with_matching_results(op)->getResults();
    write(variables, results.take_back(variables.size()));
    replace(op, results.drop_back(variables.size()));
  }

  llvm::DenseMap<Operation*, llvm::SetVector<Value>> assigned_;
  llvm::DenseMap<Value, Value> current_;
};

} // namespace

LogicalResult variables_to_ssa(KernelOp kernel, const TargetInfo& /*target*/) {
  SmallVector<VarOp> variables;
  SmallVector<SetOp> sets;
  ExitOp exit;
  for_each_operation(kernel, [&](Operation* op) {
    if (auto variable = dyn_cast<VarOp>(op)) variables.push_back(variable);
    if (auto set = dyn_cast<SetOp>(op)) sets.push_back(set);
    if (!exit) exit = dyn_cast<ExitOp>(op);
  });
  if (variables.empty()) return mlir::success();
  if (exit) return exit.emitOpError("must be lowered before variables are");
  Promotion(sets).rewrite(*kernel.getBody());
  for (VarOp variable : variables) variable.erase();
  return mlir::success();
}

} // namespace cube::ir
