// Branches, loops and calls. Where units may disagree, a small one is emitted twice: without a mask
// for as long as all units go the same way, and with one for the rest.

#include "codegen/host/emitter.hpp"
#include "codegen/llvm/effects.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace cube::ir {
namespace {

bool is_worth_two_forms(Operation* op) {
  constexpr unsigned most = 1000;
  unsigned size = 0;
  bool uses_mask = false;
  const mlir::WalkResult walk = op->walk([&](Operation* inner) {
    uses_mask |= isa<LoadOp, StoreOp, AtomicOp, BallotOp, LoopOp, CallOp>(inner);
    return ++size > most || isa<BarrierOp>(inner) ? mlir::WalkResult::interrupt()
                                                  : mlir::WalkResult::advance();
  });
  return uses_mask && !walk.wasInterrupted();
}

} // namespace

// A comparison of a strided value is settled by the ends of its range, if that does not wrap.
IrValue HostEmitter::surely_all(Value condition, unsigned depth) {
  constexpr unsigned deepest = 6;
  if (spreads_[condition].uniform()) return scalar(condition);
  if (auto both = condition.getDefiningOp<arith::AndIOp>(); both && depth < deepest)
    return ir_.CreateAnd(surely_all(both.getLhs(), depth + 1),
                         surely_all(both.getRhs(), depth + 1));
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() == Predicate::eq || spreads_[compare.getLhs()].varying ||
      !spreads_[compare.getRhs()].uniform() || lane_bits(compare.getLhs().getType()) < 32)
    return ir_.CreateAndReduce(wide(condition));

  const int64_t reach = spreads_[compare.getLhs()].stride * (units_ - 1);
  IrValue least = scalar(compare.getLhs());
  IrValue limit = scalar(compare.getRhs());
  llvm::Type* type = least->getType();
  IrValue span = llvm::ConstantInt::get(type, static_cast<uint64_t>(std::abs(reach)));
  if (reach < 0) least = ir_.CreateSub(least, span);
  IrValue greatest = ir_.CreateAdd(least, span);
  switch (compare.getPredicate()) {
  case Predicate::ne: return ir_.CreateICmpUGT(ir_.CreateSub(limit, least), span);
  case Predicate::ult:
    return ir_.CreateICmpULT(least,
                             ir_.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, limit, span));
  case Predicate::ugt:
    return ir_.CreateAnd(ir_.CreateICmpUGT(least, limit), ir_.CreateICmpUGE(greatest, least));
  case Predicate::slt:
    return ir_.CreateAnd(ir_.CreateICmpSLT(greatest, limit), ir_.CreateICmpSGE(greatest, least));
  default: return ir_.CreateAndReduce(wide(condition));
  }
}

IrValues HostEmitter::emit_side(scf::IfOp op, Block* side) {
  if (side == nullptr) return {};
  emit(*side);
  return gather(side->getTerminator()->getOperands(), op.getResults());
}

IrValues HostEmitter::translate(scf::IfOp op) {
  const auto then = [&] { return emit_side(op, op.thenBlock()); };
  if (!spreads_.diverges(op))
    return emit_branch(ir_, scalar(op.getCondition()), then,
                       [&] { return emit_side(op, op.elseBlock()); });
  if (mask_ != nullptr || pieces_.splits() || !is_worth_two_forms(op)) return translate_masked(op);
  return emit_branch(ir_, surely_all(op.getCondition()), then,
                     [&] { return translate_masked(op); });
}

IrValues HostEmitter::translate_masked(scf::IfOp op) {
  const auto masked_side = [&](Block* side, IrValue takes) {
    if (side == nullptr) return IrValues();
    const llvm::SaveAndRestore narrowed(mask_, live_and(takes));
    // Arithmetic costs less than a branch that is hard to predict.
    constexpr unsigned few = 16;
    const bool is_short =
        llvm::hasNItemsOrLess(*side, few) && llvm::all_of(*side, [](Operation& inner) {
          return inner.getNumRegions() == 0 && mlir::isPure(&inner) &&
                 !isa<BallotOp, ShuffleOp>(inner);
        });
    return emit_guarded(ir_, is_short ? nullptr : ir_.CreateOrReduce(mask_),
                        [&] { return emit_side(op, side); });
  };
  IrValue condition = wide(op.getCondition());
  IrValues results = masked_side(op.thenBlock(), condition);
  const IrValues others = masked_side(op.elseBlock(), ir_.CreateNot(condition));
  for (auto [result, other] : llvm::zip_equal(results, others))
    result = ir_.CreateSelect(condition, result, other);
  return results;
}

IrValues HostEmitter::translate(LoopOp op) {
  const bool diverges = spreads_.diverges(op);
  if (diverges && (mask_ != nullptr || pieces_.splits() || !is_worth_two_forms(op)))
    return translate_masked(op, gather(op.getInits(), op.getResults()),
                            gather(op.getInits(), op.carried()), live());
  const Value go = op.next().getGo();
  const IrValues last = emit_loop(ir_, gather(op.getInits(), op.carried()), [&](IrValues& carried) {
    scatter(op.carried(), carried);
    emit(*op.getBody());
    carried = gather(op.next().getValues(), op.carried());
    return surely_all(go);
  });
  IrValues results = gather(op.next().getValues(), op.getResults());
  if (!diverges) return results;
  IrValue going = wide(go);
  return emit_branch(
      ir_, ir_.CreateOrReduce(going), [&] { return translate_masked(op, results, last, going); },
      [&] { return results; });
}

IrValues HostEmitter::translate_masked(LoopOp op, IrValues results, ArrayRef<IrValue> carried,
                                       IrValue going) {
  const size_t lanes = results.size();
  IrValues state = std::move(results);
  llvm::append_range(state, carried);
  state.push_back(going);
  state = emit_loop(ir_, state, [&](IrValues& now) {
    const llvm::SaveAndRestore inside(mask_, now.back());
    scatter(op.carried(), ArrayRef(now).drop_front(lanes));
    emit(*op.getBody());
    IrValues next = gather(op.next().getValues(), op.getResults());
    for (auto [result, old] : llvm::zip(next, now)) result = ir_.CreateSelect(mask_, result, old);
    next.append(gather(op.next().getValues(), op.carried()));
    next.push_back(live_and(wide(op.next().getGo())));
    now = next;
    return ir_.CreateOrReduce(now.back());
  });
  state.truncate(lanes);
  return state;
}

/// After its own parameters, a function takes the scratch memory and perhaps the mask.
IrValues HostEmitter::translate(CallOp op) {
  FunctionOp callee = op.function();
  Block* body = callee.getBody();
  IrValues arguments = gather(op.getValues(), body->getArguments());
  arguments.push_back(callee_scratch_ != nullptr ? callee_scratch_ : function_->getArg(scratch));
  if (mask_ != nullptr) arguments.push_back(mask_);

  const std::pair<Operation*, unsigned> form(callee, mask_ != nullptr ? 1 : 0);
  if (!callees_.contains(form)) {
    const auto results = llvm::map_to_vector(op.getResults(), [&](Value result) {
      return operations_.type(result.getType(), spreads_[result].varying ? units_ : 1);
    });
    llvm::Function* defined = define_function(ir_, arguments, results, [&](IrValues given) {
      ir_.GetInsertBlock()->getParent()->addFnAttrs(
          llvm::AttrBuilder(ir_.getContext(), function_->getAttributes().getFnAttrs()));
      const llvm::SaveAndRestore live(mask_, mask_ != nullptr ? given.pop_back_val() : nullptr);
      const llvm::SaveAndRestore memory(callee_scratch_, given.pop_back_val());
      scatter(body->getArguments(), given);
      lines_.inside(callee, ir_, [&] { emit(*body); });
      return gather(body->getTerminator()->getOperands(), op.getResults());
    });
    callees_[form] = defined;
  }
  return emit_call(ir_, callees_[form], arguments);
}

} // namespace cube::ir
