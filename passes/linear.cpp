#include "passes/linear.hpp"

namespace cube::ir {
namespace {

/// Whether it gives a scalar integer, and is defined for all operands.
bool may_run_early(Operation* op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isInteger()) return false;
  if (isa<arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp, arith::DivUIOp, arith::RemUIOp>(op))
    return constant_of(op->getOperand(1)).has_value();
  return isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp,
             arith::OrIOp, arith::XOrIOp, arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp,
             arith::MaxUIOp, arith::CmpIOp, arith::SelectOp, CastOp, InBoundsOp, UnitPosOp,
             CubePosOp, CubeCountOp>(op);
}

} // namespace

std::pair<Value, int64_t> split_constant(Value value) {
  constexpr unsigned small_bits = 20;
  Operation* op = value.getDefiningOp();
  if (!llvm::isa_and_present<arith::AddIOp, arith::SubIOp>(op)) return {value, 0};
  const auto constant = constant_of(op->getOperand(1));
  if (!constant || !constant->isSignedIntN(small_bits)) return {value, 0};
  return {op->getOperand(0), (isa<arith::AddIOp>(op) ? 1 : -1) * constant->getSExtValue()};
}

Linear::Linear(LoopOp loop) : loop_(loop) {
  moving_.insert(loop.counter());
  firsts_.map(loop.counter(), loop.first());
  for_each_operation(loop, [&](Operation* op) {
    if (op == loop || !may_run_early(op)) return;
    if (llvm::all_of(op->getOperands(), [&](Value operand) { return is_invariant(operand); })) {
      invariant_.insert(op->getResult(0));
    } else if (keeps_linear(op)) {
      moving_.insert(op->getResult(0));
    }
  });
}

bool Linear::is_invariant(Value value) const {
  return invariant_.contains(value) || !loop_->isAncestor(value.getParentBlock()->getParentOp());
}

bool Linear::is_linear(Value value) const {
  return moving_.contains(value) || (value.getType().isInteger() && is_invariant(value));
}

bool Linear::keeps_linear(Operation* op) const {
  if (!llvm::all_of(op->getOperands(), [&](Value operand) { return is_linear(operand); }))
    return false;
  if (isa<arith::MulIOp>(op))
    return is_invariant(op->getOperand(0)) || is_invariant(op->getOperand(1));
  auto cast = dyn_cast<CastOp>(op);
  if (!cast) return isa<arith::AddIOp, arith::SubIOp, arith::ShLIOp>(op);
  // Only the counter itself is known not to wrap before it is extended.
  LoopOp loop = loop_;
  return lane_bits(cast.getType()) <= lane_bits(cast.getValue().getType())
             ? !cast.getType().isInteger(1)
             : cast.getValue() == loop.counter() && cast.getIsSigned() == loop.getIsSigned();
}

Value Linear::at_first(Builder& ops, Value value) {
  if (!firsts_.contains(value) && (moving_.contains(value) || invariant_.contains(value))) {
    Operation* op = value.getDefiningOp();
    for (const Value operand : op->getOperands()) at_first(ops, operand);
    ops.clone(*op, firsts_);
  }
  return firsts_.lookupOrDefault(value);
}

Value Linear::slope(Builder& ops, Value value) {
  if (!moving_.contains(value)) return ops.zero(value.getType());
  if (value == loop_.counter()) return ops.integer(value.getType(), 1);
  if (const Value known = slopes_.lookup(value)) return known;
  Operation* op = value.getDefiningOp();
  Value result = slope(ops, op->getOperand(0));
  if (isa<CastOp>(op)) {
    result = ops.convert(result, value.getType());
  } else if (isa<arith::ShLIOp>(op)) {
    result = ops.fold<arith::ShLIOp>(result, at_first(ops, op->getOperand(1)));
  } else if (isa<arith::MulIOp>(op)) {
    const unsigned moves = moving_.contains(op->getOperand(0)) ? 0 : 1;
    const Value factor = at_first(ops, op->getOperand(1 - moves));
    result = ops.mul(slope(ops, op->getOperand(moves)), factor);
  } else {
    const Value right = slope(ops, op->getOperand(1));
    result = isa<arith::AddIOp>(op) ? ops.add(result, right) : ops.sub(result, right);
  }
  slopes_[value] = result;
  return result;
}

} // namespace cube::ir
