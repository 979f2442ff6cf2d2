// In Vulkan all units of a cube must reach a barrier, and units that went different ways need not
// meet again for a plane operation. So the control flow around those meetings is made the same for
// the whole group, and a flag says who is really there:
//
//   if c {                   if anyone(c) {
//     store                    if c { store }
//     ballot v        =>       ballot (c and v)
//   }                        }
//
// A loop goes on while anyone in the group does. Operations without effects are left to all units.
// PTX needs this only for an indirect grid, where a unit that terminates has more cubes to run.

#include "passes/atomics.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"
#include "passes/uniformity.hpp"

namespace cube::ir {
namespace {

Values zeros(Builder& ops, mlir::TypeRange types) {
  return llvm::map_to_vector<6>(types, [&](Type type) { return ops.zero(type); });
}

/// Whether a unit that is not there may run it, on zeros. MLIR calls every remainder pure.
bool is_harmless(Operation* op) {
  if (isa<arith::RemUIOp, arith::RemSIOp>(op)) return constant_of(op->getOperand(1)).has_value();
  return op->getNumRegions() == 0 && mlir::isPure(op);
}

/// Puts the operations of `run` under `if active`.
void guard(ArrayRef<Operation*> run, Value active) {
  while (!run.empty() && is_harmless(run.back())) run = run.drop_back();
  if (run.empty()) return;
  Block* block = run[0]->getBlock();
  const auto is_later = [&](mlir::OpOperand& use) {
    Operation* user = block->findAncestorOpInBlock(*use.getOwner());
    return user != nullptr && run.back()->isBeforeInBlock(user);
  };
  Values kept;
  SmallVector<std::pair<mlir::OpOperand*, size_t>> later_uses;
  for (Operation* op : run) {
    for (const Value result : op->getResults()) {
      const size_t known = later_uses.size();
      for (mlir::OpOperand& use : result.getUses()) {
        if (is_later(use)) later_uses.emplace_back(&use, kept.size());
      }
      if (later_uses.size() != known) kept.push_back(result);
    }
  }
  Builder ops(run[0]);
  const auto types = llvm::to_vector(ValueRange(kept).getTypes());
  const auto inside = [&] {
    for (Operation* op : run) op->moveBefore(ops.getBlock(), ops.getBlock()->end());
    return kept;
  };
  const ValueRange results = ops.branch(active, types, inside, [&] { return zeros(ops, types); });
  for (const auto& [use, number] : later_uses) use->set(results[number]);
}

class Group {
public:
  Group(KernelOp kernel, Sync scope, unsigned plane_dim) : kernel_(kernel), scope_(scope) {
    const bool is_cube = scope != Sync::plane;
    const Uniformity spreads(kernel, is_cube ? llvm::bit_ceil(kernel.units()) : plane_dim, is_cube);
    kernel.walk([&](Operation* op) {
      if (isa<scf::IfOp, LoopOp>(op) && spreads.diverges(op)) divergent_.insert(op);
      if (is_cube ? !is_cube_barrier(op) : !is_plane_operation(op)) return;
      while (meetings_.insert(op).second && !isa<KernelOp>(op)) op = op->getParentOp();
    });
  }

  /// For a block that the whole group runs.
  void visit(Block& block) {
    for (Operation& op : llvm::make_early_inc_range(block)) {
      if (!meetings_.contains(&op) || op.getNumRegions() == 0) continue;
      if (divergent_.contains(&op)) {
        gather(&op, Builder(&op).boolean(true));
        continue;
      }
      for (mlir::Region& region : op.getRegions()) {
        if (!region.empty()) visit(region.front());
      }
    }
  }

private:
  /// Makes `block` fit for the whole group to run.
  void mask(Block& block, Value active) {
    SmallVector<Operation*> run;
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
      if (meetings_.contains(op)) {
        guard(std::exchange(run, {}), active);
        gather(op, active);
      } else if (!run.empty() || !is_harmless(op)) {
        run.push_back(op);
      }
    }
    guard(run, active);
  }

  void gather(Operation* op, Value active) {
    Builder ops(op);
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](BallotOp ballot) {
          ballot.getVoteMutable().set(ops.both(active, ballot.getVote()));
        })
        .Case([&](scf::IfOp branch) { gather_branch(Expr(ops, active), branch); })
        .Case([&](LoopOp loop) { gather_loop(active, loop); });
  }

  void gather_branch(const Expr& active, scf::IfOp op) {
    Builder& ops = active.ops();
    const Expr condition = active.with(op.getCondition());
    const auto side = [&](Block* block, const Expr& there) -> Values {
      if (block == nullptr) return {};
      const bool meets =
          llvm::any_of(*block, [&](Operation& inner) { return meetings_.contains(&inner); });
      Value enters = there;
      if (meets) {
        mask(*block, there);
        // A cube's vote would cost more barriers than it saves.
        enters = scope_ == Sync::plane ? anyone(there) : ops.boolean(true);
      }
      const auto inside = [&] {
        ops.getBlock()->getOperations().splice(ops.getBlock()->end(), block->getOperations(),
                                               block->begin(), std::prev(block->end()));
        return Values(block->getTerminator()->getOperands());
      };
      return ops.branch(enters, op.getResultTypes(), inside,
                        [&] { return zeros(ops, op.getResultTypes()); });
    };
    Values results = side(op.thenBlock(), active & condition);
    const Values others = side(op.elseBlock(), active & ~condition);
    for (auto [result, other] : llvm::zip(results, others))
      result = select(condition, active.with(result), active.with(other));
    replace(op, results);
  }

  void gather_loop(Value active, LoopOp op) {
    const Value there = op.getBody()->addArgument(active.getType(), op.getLoc());
    mask(*op.getBody(), there);
    NextOp next = op.next();
    Builder ops(next);
    Values values;
    for (auto [value, old] : llvm::zip(next.getValues(), op.carried()))
      values.push_back(select({ops, there}, Expr(ops, value), {ops, old}));
    values.push_back(ops.both(there, next.getGo()));
    next.getGoMutable().set(anyone({ops, values.back()}));
    next.getValuesMutable().assign(values);
    op.getInitsMutable().append(active);
    replace(op, with_matching_results(op)->getResults().drop_back());
  }

  Value anyone(const Expr& vote) {
    Builder& ops = vote.ops();
    if (scope_ == Sync::plane) return vote.with(ops.make<BallotOp>(Value(vote))).is_not(0);
    const unsigned bytes = shared_word_bytes(kernel_);
    const Type word = ops.getIntegerType(8 * bytes);
    if (!flag_) {
      const uint64_t start = llvm::alignTo(kernel_.getSharedBytes().value_or(0), bytes);
      Builder top(&kernel_.getBody()->front());
      flag_ = top.make<SharedOp>(MemoryType::get(top.getContext(), Space::shared, bytes), bytes,
                                 top.getI64IntegerAttr(static_cast<int64_t>(start)));
      kernel_.setSharedBytes(start + bytes);
    }
    const Value offset = ops.zero(ops.getI32Type());
    const auto set_if = [&](Value condition, uint64_t value) {
      const auto set = [&] {
        ops.make<AtomicOp>(word, Update::store, flag_, offset, ops.integer(word, value), Value(),
                           Value());
        return Values();
      };
      ops.branch(condition, {}, set, [] { return Values(); });
      ops.make<BarrierOp>(Sync::cube);
    };
    set_if(ops.compare(Predicate::eq, ops.make<UnitPosOp>(), 0), 0);
    set_if(vote, 1);
    const Value result = ops.make<LoadOp>(word, flag_, offset, Value(), bytes);
    ops.make<BarrierOp>(Sync::cube);
    return vote.with(result).is_not(0);
  }

  KernelOp kernel_;
  Sync scope_;
  llvm::DenseSet<Operation*> divergent_;
  /// The operations where the group meets, and those around them.
  llvm::DenseSet<Operation*> meetings_;
  Value flag_;
};

/// Adds idle units, since only a cube of whole planes has a known place for each unit.
void fill_last_plane(KernelOp kernel, unsigned plane_dim) {
  const auto body = llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()));
  Builder ops(body[0]);
  guard(body, ops.compare(Predicate::ult, ops.make<UnitPosOp>(), kernel.units()));
  kernel.setCubeDim({static_cast<int32_t>(llvm::alignTo(kernel.units(), plane_dim)), 1, 1});
}

void prepare(KernelOp kernel) {
  for (Operation* op : collect(kernel)) {
    if (isa<RetireOp>(op)) {
      op->erase();
    } else if (isa<ArrayOp, SharedOp, TableOp>(op) && !op->getParentOfType<FunctionOp>()) {
      // A branch cannot pass memory on.
      op->moveBefore(&kernel.getBody()->front());
    }
  }
}

LogicalResult check_shared_bytes(KernelOp kernel, const TargetInfo& target) {
  if (kernel.getSharedBytes() <= target.features.max_shared_bytes) return mlir::success();
  return mlir::emitError(kernel.getLoc())
         << "shared memory needs " << kernel.getSharedBytes().value_or(0)
         << " bytes, with a word for units that leave a loop of barriers, but " << target.name
         << " offers " << target.features.max_shared_bytes << "; use a smaller tile";
}

} // namespace

bool is_plane_operation(Operation* op) {
  auto barrier = dyn_cast<BarrierOp>(op);
  return isa<BallotOp, ShuffleOp, CooperativeMmaOp>(op) ||
         (barrier && barrier.getScope() == Sync::plane);
}

LogicalResult keep_together(KernelOp kernel, const TargetInfo& target) {
  const unsigned plane_dim = target.features.plane_dim;
  const bool uses_planes = plane_dim > 1 && llvm::any_of(collect(kernel), is_plane_operation);
  const bool has_idle_units = uses_planes && kernel.units() % plane_dim != 0;
  const bool loses_units = has_idle_units || contains<RetireOp>(kernel);
  if (has_idle_units) fill_last_plane(kernel, plane_dim);
  prepare(kernel);
  if (loses_units) Group(kernel, Sync::cube, plane_dim).visit(*kernel.getBody());
  if (uses_planes) Group(kernel, Sync::plane, plane_dim).visit(*kernel.getBody());
  return check_shared_bytes(kernel, target);
}

LogicalResult keep_to_the_end(KernelOp kernel, const TargetInfo& target) {
  if (!kernel.getIndirect()) return mlir::success();
  prepare(kernel);
  Group(kernel, Sync::cube, target.features.plane_dim).visit(*kernel.getBody());
  return check_shared_bytes(kernel, target);
}

} // namespace cube::ir
