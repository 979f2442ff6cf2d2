// Marks from the effects backward, then sweeps. Unlike erasing what has no uses, this also removes
// a value that a loop only carries to compute its own next value.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

class Liveness {
public:
  explicit Liveness(KernelOp kernel) {
    for_each_operation(kernel, [&](Operation* op) {
      const bool acts = op->getNumRegions() == 0 && !op->hasTrait<mlir::OpTrait::IsTerminator>() &&
                        !mlir::wouldOpBeTriviallyDead(op);
      if (acts || isa<ReturnOp>(op)) keep(op);
    });
    while (!pending_.empty()) keep_sources(pending_.pop_back_val());
  }

  void sweep(Block& block) {
    for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (op.hasTrait<mlir::OpTrait::IsTerminator>()) continue;
      if (!operations_.contains(&op)) {
        op.dropAllUses();
        op.erase();
      } else if (op.getNumRegions() != 0) {
        sweep_regions(&op);
      }
    }
  }

private:
  void keep(Value value) {
    if (values_.insert(value).second) pending_.push_back(value);
  }

  /// Keeps `op`, and the operations around it.
  void keep(Operation* op) {
    for (; !isa<KernelOp>(op) && operations_.insert(op).second; op = op->getParentOp()) {
      auto loop = dyn_cast<LoopOp>(op);
      if (loop) keep(loop.next().getGo());
      for (const Value operand : op->getOperands().drop_back(loop ? loop.getInits().size() : 0)) {
        keep(operand);
      }
    }
  }

  void keep_sources(Value value) {
    if (const auto result = dyn_cast<mlir::OpResult>(value)) {
      keep(result.getOwner());
      for (const auto& sources : result_sources(result.getOwner())) {
        keep(sources[result.getResultNumber()].get());
      }
    } else if (auto loop = dyn_cast<LoopOp>(value.getParentBlock()->getParentOp())) {
      const unsigned number = llvm::cast<mlir::BlockArgument>(value).getArgNumber();
      const unsigned counters = loop.has_range() ? 1 : 0;
      if (number >= counters) keep(loop.getResult(number - counters));
    }
  }

  void sweep_regions(Operation* op) {
    Values kept;
    for (const Value result : op->getResults()) {
      if (values_.contains(result)) kept.push_back(result);
    }
    const bool shrinks = kept.size() != op->getNumResults();
    for (mlir::MutableOperandRange& sources : result_sources(op)) {
      Values remaining;
      for (auto [result, source] : llvm::zip(op->getResults(), sources)) {
        if (values_.contains(result)) remaining.push_back(source.get());
      }
      if (shrinks) sources.assign(remaining);
    }
    for (mlir::Region& region : op->getRegions()) {
      if (!region.empty()) sweep(region.front());
    }
    if (!shrinks) return;
    if (auto loop = dyn_cast<LoopOp>(op)) {
      const unsigned counters = loop.has_range() ? 1 : 0;
      loop.getBody()->eraseArguments([&](mlir::BlockArgument argument) {
        return argument.getArgNumber() >= counters &&
               !values_.contains(loop.getResult(argument.getArgNumber() - counters));
      });
    }
    for (auto [old, now] : llvm::zip(kept, with_matching_results(op)->getResults())) {
      old.replaceAllUsesWith(now);
    }
    op->erase();
  }

  llvm::DenseSet<Operation*> operations_;
  llvm::DenseSet<Value> values_;
  Values pending_;
};

} // namespace

LogicalResult remove_dead_code(KernelOp kernel, const TargetInfo& /*target*/) {
  Liveness(kernel).sweep(*kernel.getBody());
  return mlir::success();
}

} // namespace cube::ir
