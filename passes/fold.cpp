// Upstream's folders, with our own few patterns. Upstream's canonicalization patterns are left
// out: they are free to use what `arith` leaves undefined.

#include "passes/passes.hpp"
#include "passes/rewriting.hpp"

namespace cube::ir {
namespace {

using mlir::failure;
using mlir::PatternRewriter;
using mlir::success;

/// A builder that inserts before `op` and tells the rewriter what it makes.
Builder builder_at(Operation* op, PatternRewriter& rewriter) {
  Builder ops(op);
  ops.setListener(rewriter.getListener());
  return ops;
}

/// Moves one side of `op` before it, and gives what that side yields.
Values hoist(scf::IfOp op, Block* side, PatternRewriter& rewriter) {
  if (side == nullptr) return {};
  Operation* yield = side->getTerminator();
  Values yielded(yield->getOperands());
  rewriter.eraseOp(yield);
  rewriter.inlineBlockBefore(side, op);
  return yielded;
}

LogicalResult take_known_side(scf::IfOp op, PatternRewriter& rewriter) {
  const auto condition = constant_of(op.getCondition());
  if (!condition) return failure();
  rewriter.replaceOp(op, hoist(op, condition->isOne() ? op.thenBlock() : op.elseBlock(), rewriter));
  return success();
}

/// Whether running `side` needlessly costs less than the branch around it.
bool is_cheap(Block* side) {
  constexpr unsigned most_operations = 4;
  return llvm::hasNItemsOrLess(side->without_terminator(), most_operations) &&
         llvm::all_of(side->without_terminator(), [](Operation& op) {
           return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
                      arith::XOrIOp, arith::CmpIOp, arith::CmpFOp, arith::SelectOp, CastOp>(op) &&
                  width_of(op.getResult(0)) == 1;
         });
}

/// A result that neither side computes is a `select`, and cheap sides are computed outside.
LogicalResult branch_to_select(scf::IfOp op, PatternRewriter& rewriter) {
  if (op.getNumResults() == 0) return failure();
  bool changed = false;
  if (is_cheap(op.thenBlock()) && is_cheap(op.elseBlock())) {
    for (Block* side : {op.thenBlock(), op.elseBlock()}) {
      for (Operation& inner : llvm::make_early_inc_range(side->without_terminator())) {
        rewriter.moveOpBefore(&inner, op);
        changed = true;
      }
    }
  }
  Builder ops = builder_at(op, rewriter);
  for (auto [result, a, b] :
       llvm::zip(op.getResults(), op.thenYield().getResults(), op.elseYield().getResults())) {
    const bool inside =
        a.getParentBlock() == op.thenBlock() || b.getParentBlock() == op.elseBlock();
    if (inside || result.use_empty()) continue;
    rewriter.replaceAllUsesWith(result,
                                ops.select(ops.splat(op.getCondition(), width_of(a)), a, b));
    changed = true;
  }
  return success(changed);
}

LogicalResult select_to_logic(arith::SelectOp op, PatternRewriter& rewriter) {
  if (op.getType() != op.getCondition().getType()) return failure();
  const Value condition = op.getCondition();
  const auto yes = constant_of(op.getTrueValue());
  const auto no = constant_of(op.getFalseValue());
  if (!yes && !no) return failure();
  Builder ops = builder_at(op, rewriter);
  const Value other = yes ? op.getFalseValue() : op.getTrueValue();
  const Value takes_other = yes ? ops.invert(condition) : condition;
  const bool known = (yes ? *yes : *no).isOne();
  rewriter.replaceOp(op, known ? ops.either(ops.invert(takes_other), other)
                               : ops.both(takes_other, other));
  return success();
}

/// A carried value that no iteration changes is its initial value.
LogicalResult forward_invariants(LoopOp op, PatternRewriter& rewriter) {
  bool changed = false;
  for (auto [init, argument, next, result] :
       llvm::zip(op.getInits(), op.carried(), op.next().getValues(), op.getResults())) {
    if ((next != argument && next != init) || (argument.use_empty() && result.use_empty()))
      continue;
    rewriter.replaceAllUsesWith(argument, init);
    rewriter.replaceAllUsesWith(result, init);
    changed = true;
  }
  return success(changed);
}

template <class Op>
LogicalResult drop_known_guard(Op op, PatternRewriter& rewriter) {
  const auto guard = op.getGuard() ? constant_of(op.getGuard()) : std::nullopt;
  if (!guard) return failure();
  if (guard->isOne()) {
    rewriter.modifyOpInPlace(op, [&] { op.getGuardMutable().clear(); });
  } else if constexpr (std::is_same_v<Op, LoadOp>) {
    rewriter.replaceOp(op, builder_at(op, rewriter).zero(op.getType()));
  } else {
    rewriter.eraseOp(op);
  }
  return success();
}

/// Low bits of `value` that are zero, as far as `depth` definitions show.
unsigned known_zeros(Value value, int depth) {
  if (const auto constant = constant_of(value)) return constant->countr_zero();
  Operation* op = value.getDefiningOp();
  if (depth == 0 || !llvm::isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                                           arith::AndIOp, arith::ShLIOp>(op))
    return 0;
  const unsigned left = known_zeros(op->getOperand(0), depth - 1);
  if (isa<arith::ShLIOp>(op))
    return left + static_cast<unsigned>(
                      constant_of(op->getOperand(1)).value_or(APInt()).getLimitedValue(64));
  const unsigned right = known_zeros(op->getOperand(1), depth - 1);
  if (isa<arith::MulIOp>(op)) return left + right;
  return isa<arith::AndIOp>(op) ? std::max(left, right) : std::min(left, right);
}

/// A slice that was viewed as wider elements has the alignment of its old ones, until this shows
/// more.
template <class Op>
LogicalResult raise_alignment(Op op, PatternRewriter& rewriter) {
  const unsigned zeros = std::min(known_zeros(op.getOffset(), 4),
                                  llvm::Log2_32(op.getMemory().getType().getAlignment()));
  if (1U << zeros <= op.getAlign()) return failure();
  rewriter.modifyOpInPlace(op, [&] { op.setAlign(1U << zeros); });
  return success();
}

/// Gathers constants at the top of a sum, where a back end finds them as an address's displacement:
/// `(x + a) + b` is `x + (a + b)`, and `(x + a) * b` is `x * b + a * b`.
template <class Op>
LogicalResult gather_constants(Op op, PatternRewriter& rewriter) {
  auto sum = op.getLhs().template getDefiningOp<arith::AddIOp>();
  if (!sum || !constant_of(sum.getRhs()) || !constant_of(op.getRhs())) return failure();
  Builder ops = builder_at(op, rewriter);
  Value rest = sum.getLhs();
  if constexpr (std::is_same_v<Op, arith::MulIOp>) rest = ops.mul(rest, op.getRhs());
  rewriter.replaceOp(op, ops.add(rest, ops.fold<Op>(sum.getRhs(), op.getRhs())));
  return success();
}

/// The same through a truncation, as from an index of 64 bits to an offset of 32.
LogicalResult truncate_terms(CastOp op, PatternRewriter& rewriter) {
  auto sum = op.getValue().getDefiningOp<arith::AddIOp>();
  if (!sum || !constant_of(sum.getRhs()) || !sum.getType().isInteger(64) ||
      !op.getType().isInteger(32))
    return failure();
  Builder ops = builder_at(op, rewriter);
  const Value rest = ops.convert(sum.getLhs(), op.getType());
  rewriter.replaceOp(op, ops.add(rest, ops.convert(sum.getRhs(), op.getType())));
  return success();
}

template <class Op>
LogicalResult divide_by_shifting(Op op, PatternRewriter& rewriter) {
  const auto divisor = constant_of(op.getRhs());
  if (!divisor || !divisor->isPowerOf2()) return failure();
  Builder ops = builder_at(op, rewriter);
  rewriter.replaceOp(op, std::is_same_v<Op, arith::DivUIOp>
                             ? ops.shift_right(op.getLhs(), divisor->logBase2())
                             : ops.both(op.getLhs(), divisor->getZExtValue() - 1));
  return success();
}

} // namespace

LogicalResult fold(KernelOp kernel, const TargetInfo& /*target*/) {
  mlir::RewritePatternSet patterns(kernel.getContext());
  patterns.add(take_known_side, /*benefit=*/2)
      .add(branch_to_select)
      .add(select_to_logic)
      .add(forward_invariants)
      .add(drop_known_guard<LoadOp>)
      .add(drop_known_guard<StoreOp>)
      .add(raise_alignment<LoadOp>)
      .add(raise_alignment<StoreOp>)
      .add(gather_constants<arith::AddIOp>)
      .add(gather_constants<arith::MulIOp>)
      .add(truncate_terms)
      .add(divide_by_shifting<arith::DivUIOp>)
      .add(divide_by_shifting<arith::RemUIOp>);
  simplify_with(kernel, std::move(patterns));
  return success();
}

} // namespace cube::ir
