// Vulkan counts and reverses bits only in 32-bit words, leaves the remainder of a negative number
// undefined, and need not have narrower integers. Each step leaves less for the next.

#include "codegen/spirv/passes/passes.hpp"
#include "passes/expr.hpp"

namespace cube::ir {
namespace {

bool is_narrow(Type type) { return element_of(type).isInteger() && lane_bits(type) < 32; }

Expr mul_hi(const Expr& a, const Expr& b, bool is_signed) {
  const unsigned bits = lane_bits(a.type());
  const Type word = a.ops().getI32Type();
  if (bits == 32) return builtin(Builtin::mul_hi, {a, b}, is_signed);
  if (bits < 32) return (a.to(word, is_signed) * b.to(word, is_signed) >> bits).to(a.type());
  constexpr uint64_t low = 0xFFFFFFFF;
  const Expr first = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
  const Expr second = (a & low) * (b >> 32) + (first & low);
  const Expr high = (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
  return is_signed ? high - select(a < 0, b, a.like(0)) - select(b < 0, a, a.like(0)) : high;
}

Expr saturated(bool adds, const Expr& a, const Expr& b, bool is_signed) {
  const Expr wrapped = adds ? a + b : a - b;
  if (!is_signed)
    return adds ? select(wrapped.below(a), -1, wrapped) : select(a.below(b), 0, wrapped);
  const uint64_t most = llvm::maxUIntN(lane_bits(a.type()) - 1);
  return select(((a ^ wrapped) & (adds ? b ^ wrapped : a ^ b)) < 0,
                select(a < 0, ~most, a.like(most)), wrapped);
}

Value expand_builtin(Operation* op, ArrayRef<Expr> x) {
  auto function = dyn_cast<BuiltinOp>(op);
  if (!function) return {};
  const bool is_signed = function.getIsSigned();
  const Type word = x[0].ops().getI32Type();
  const auto reversed = [&](const Expr& part) {
    return builtin(Builtin::reverse_bits, part.to(word));
  };
  const unsigned bits = lane_bits(x[0].type());
  switch (function.getFunction()) {
  case Builtin::mul_hi: return mul_hi(x[0], x[1], is_signed);
  case Builtin::add_sat: return saturated(true, x[0], x[1], is_signed);
  case Builtin::sub_sat: return saturated(false, x[0], x[1], is_signed);
  case Builtin::reverse_bits:
    if (bits <= 32) return (reversed(x[0]) >> (32 - bits)).to(x[0].type());
    return reversed(x[0]).to(x[0].type()) << 32 | reversed(x[0] >> 32).to(x[0].type());
  default: return {};
  }
}

template <class Count>
Expr count_in_words(const Expr& x) {
  const unsigned bits = lane_bits(x.type());
  const Expr low = x.to(x.ops().getI32Type());
  constexpr bool leading = std::is_same_v<Count, math::CountLeadingZerosOp>;
  if (bits <= 32) return (low.apply<Count>() - (leading ? 32 - bits : 0)).to(x.type());
  const Expr high = (x >> 32).to(low.type());
  if (!leading) return (low.apply<Count>() + high.apply<Count>()).to(x.type());
  return select(high.is(0), low.apply<Count>() + 32, high.apply<Count>()).to(x.type());
}

Expr shuffle_words(const Expr& x, Value source) {
  const Type word = x.ops().getI32Type();
  const auto sent = [&](const Expr& part) {
    return x.with(x.ops().make<ShuffleOp>(part.to(word), source)).to(part.type());
  };
  if (lane_bits(x.type()) < 64) return sent(x.bits()).as(x.type());
  return (sent(x.bits()) | sent(x.bits() >> 32) << 32).as(x.type());
}

Value expand_others(Operation* op, ArrayRef<Expr> x) {
  return llvm::TypeSwitch<Operation*, Value>(op)
      .Case<math::CtPopOp, math::CountLeadingZerosOp>(
          [&]<class Count>(Count) { return count_in_words<Count>(x[0]); })
      .Case<math::CountTrailingZerosOp>(
          [&](auto) { return count_in_words<math::CtPopOp>(~x[0] & (x[0] - 1)); })
      .Case<arith::RemSIOp>([&](auto) { return x[0] - x[0].apply<arith::DivSIOp>(x[1]) * x[1]; })
      .Case<math::AbsIOp>([&](auto) { return at_least(x[0], -x[0]); })
      .Case<ShuffleOp>([&](auto) {
        return lane_by_lane(x, [](ArrayRef<Expr> lane) { return shuffle_words(lane[0], lane[1]); });
      })
      .Default(Value());
}

bool reads_sign(Operation* op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    return compare.getPredicate() >= Predicate::slt && compare.getPredicate() <= Predicate::sge;
  }
  return isa<arith::DivSIOp, arith::ShRSIOp, arith::MinSIOp, arith::MaxSIOp>(op);
}

Value widen(Operation* op, ArrayRef<Expr> x) {
  if (!is_narrow(x[0].type())) return {};
  Builder& ops = x[0].ops();
  const Type word = ops.getI32Type();
  if (auto cast = dyn_cast<CastOp>(op)) {
    if (element_of(cast) == word) return {};
    return x[0].to(word, cast.getIsSigned()).to(cast.getType(), cast.getIsSigned());
  }
  if (!isa<arith::ArithDialect>(op->getDialect()) ||
      isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp, arith::BitcastOp>(op)) {
    return {};
  }
  const Values operands{x[0].to(word, reads_sign(op)), x[1].to(word, reads_sign(op))};
  Operation* wide = ops.clone(*op);
  wide->setOperands(operands);
  if (isa<arith::CmpIOp>(op)) return wide->getResult(0);
  wide->getResult(0).setType(operands[0].getType());
  return ops.convert(wide->getResult(0), element_of(x[0]));
}

} // namespace

LogicalResult emulate_integers(KernelOp kernel, const TargetInfo& /*target*/) {
  for (const auto step : {expand_builtin, expand_others, widen}) rewrite_operations(kernel, step);
  return mlir::success();
}

} // namespace cube::ir
