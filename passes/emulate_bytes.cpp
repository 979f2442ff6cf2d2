#include "passes/expr.hpp"
#include "passes/passes.hpp"

namespace cube::ir {
namespace {

Expr dot4(ArrayRef<Expr> x, bool is_signed) {
  const auto byte = [&](const Expr& word, unsigned number) {
    return (word >> (8 * number)).to(word.ops().getI8Type()).to(word.type(), is_signed);
  };
  Expr sum = x[2];
  for (const unsigned i : llvm::seq(4U)) sum = sum + byte(x[0], i) * byte(x[1], i);
  return sum;
}

Expr byte_permute(ArrayRef<Expr> x) {
  Expr result = x[0].like(0);
  for (const unsigned i : llvm::seq(4U)) {
    const Expr selector = x[2] >> (4 * i);
    const Expr chosen = select((selector & 4).is(0), x[0], x[1]) >> ((selector & 3) << 3);
    result = result | (chosen & 0xFF) << (8 * i);
  }
  return result;
}

} // namespace

LogicalResult emulate_bytes(KernelOp kernel, const TargetInfo& target) {
  rewrite_operations(kernel, [&](Operation* op, ArrayRef<Expr> x) -> Value {
    auto function = dyn_cast<BuiltinOp>(op);
    if (!function) return {};
    if (function.getFunction() == Builtin::dot4 && !target.has_byte_lanes)
      return dot4(x, function.getIsSigned());
    if (function.getFunction() != Builtin::byte_permute) return {};
    // Known selectors leave only a few shifts.
    return !target.has_byte_lanes || constant_of(op->getOperand(2)) ? byte_permute(x) : Value();
  });
  return mlir::success();
}

} // namespace cube::ir
