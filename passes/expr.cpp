#include "passes/expr.hpp"
#include "passes/regions.hpp"

namespace cube::ir {

Expr Expr::like(const Operand& operand) const {
  if (operand.value_) return with(operand.value_);
  return with(is_float(type()) ? ops_->real(type(), operand.real_)
                               : ops_->integer(type(), operand.bits_));
}

Expr Expr::compare(Real on_floats, Predicate on_integers, const Operand& b) const {
  return with(is_float(type()) ? ops_->fold<arith::CmpFOp>(on_floats, value_, like(b))
                               : ops_->compare(on_integers, value_, like(b)));
}

Expr select(const Expr& condition, const Expr::Operand& yes, const Expr& no) {
  Builder& ops = no.ops();
  return no.with(ops.select(ops.splat(condition, width_of(no)), no.like(yes), no));
}

Expr at_most(const Expr& a, const Expr::Operand& limit) {
  return is_float(a.type()) ? select(a > limit, limit, a) : a.apply<arith::MinSIOp>(limit);
}

Expr at_least(const Expr& a, const Expr::Operand& limit) {
  return is_float(a.type()) ? select(a < limit, limit, a) : a.apply<arith::MaxSIOp>(limit);
}

Expr builtin(Builtin function, ArrayRef<Expr> operands, bool is_signed) {
  const Expr& first = operands[0];
  return first.with(first.ops().make<BuiltinOp>(
      first.type(), function, Values(operands.begin(), operands.end()), is_signed));
}

Expr opaque(const Expr& x) { return x.apply<OpaqueOp>(); }

Expr unless_unusual(const Expr& is_usual, const Expr& usual, llvm::function_ref<Expr()> unusual) {
  return usual.with(usual.ops().branch(
      is_usual, usual.type(), [&] { return Values{usual}; }, [&] { return Values{unusual()}; })[0]);
}

Expr lane_by_lane(ArrayRef<Expr> operands, llvm::function_ref<Expr(ArrayRef<Expr>)> scalar) {
  Builder& ops = operands[0].ops();
  Values results;
  for (const unsigned lane : llvm::seq(width_of(operands[0]))) {
    results.push_back(scalar(llvm::map_to_vector(operands, [&](const Expr& x) {
      return width_of(x) == 1 ? x : x.with(ops.lanes(x, lane));
    })));
  }
  return {ops, ops.concat(results)};
}

void rewrite_operations(KernelOp kernel,
                        llvm::function_ref<Value(Operation*, ArrayRef<Expr>)> rewritten) {
  for (Operation* op : collect(kernel)) {
    if (op->getNumResults() != 1 || op->getNumOperands() == 0 || op->getNumRegions() != 0) continue;
    Builder ops(op);
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value x) { return Expr(ops, x); });
    if (const Value result = rewritten(op, operands)) replace(op, result);
  }
}

} // namespace cube::ir
