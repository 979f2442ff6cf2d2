#include "codegen/spirv/passes/passes.hpp"
#include "passes/library/soft_float.hpp"

namespace cube::ir {
namespace {

using namespace soft;

/// Mesa drops its own where it knows that `x` is not below zero, which leaves -0.
Expr absolute(const Expr& x) { return magnitude(x).as(x.type()); }

/// Mesa takes some sums and products for numbers that are not, and drops a float comparison.
Expr is_nan(const Expr& x) { return magnitude(x) > Format(x.type()).infinity; }

Expr copy_sign(const Expr& x, const Expr& from) { return flip_sign(absolute(x), from); }

/// With planes that are wider than the processor's registers, Mesa's software driver rounds ties
/// away and drops the sign of a zero. Its floor of a positive number holds.
bool rounds_badly(const TargetInfo& target) {
  return target.vulkan.is_mesa_software && target.features.plane_dim > 8;
}

Expr floor_or_ceil(const Expr& x, bool is_floor) {
  const Expr whole = absolute(x).apply<math::FloorOp>();
  const Expr grows = (whole < absolute(x)) & (is_floor ? x < 0 : x > 0);
  return flip_sign(select(grows, whole + 1, whole), x);
}

Expr round_even(const Expr& x) {
  const Expr whole = absolute(x).apply<math::FloorOp>();
  const Expr rest = absolute(x) - whole;
  const Expr is_odd = (whole * 0.5).apply<math::FloorOp>() < whole * 0.5;
  return flip_sign(select((rest > 0.5) | (rest.is(0.5) & is_odd), whole + 1, whole), x);
}

Expr extreme(bool is_min, const Expr& a, const Expr& b) {
  // Equal numbers differ at most in the sign of a zero.
  const Expr zero = is_min ? a.bits() | (b.bits() & Format(a.type()).sign)
                           : a.bits() & (b.bits() | ~Format(a.type()).sign);
  return select((is_min ? a < b : a > b) | is_nan(b), a, select(a.is(b), zero.as(a.type()), b));
}

Expr to_integer(const Expr& x, Type to, bool is_signed) {
  const unsigned bits = lane_bits(to);
  const unsigned digits = bits - (is_signed ? 1 : 0);
  const double end = std::ldexp(1.0, static_cast<int>(digits));
  const Expr low = at_least(select(is_nan(x), 0, x), is_signed ? -end : 0);
  const Expr is_too_large = low >= end;
  const Type word = x.ops().getIntegerType(std::max(bits, 32U));
  return select(is_too_large, llvm::maxUIntN(digits),
                select(is_too_large, 0, low).to(word, is_signed))
      .to(to);
}

/// Between f32 and f64, with f32's subnormals as integers.
Expr convert_keeping_subnormals(const Expr& x, Type to) {
  const Type word = x.ops().getI32Type();
  const Expr converted = x.to(to);
  if (lane_bits(to) == 64) {
    const Expr tiny = copy_sign(magnitude(x).to(to) * 0x1p-149,
                                (x.bits().to(converted.bits().type()) << 32).as(to));
    return select(magnitude(x) < Format(x.type()).least_normal, tiny, converted);
  }
  const Expr is_tiny = absolute(x) < 0x1p-126;
  const Expr steps = round_even(select(is_tiny, absolute(x) * 0x1p149, x.like(0)));
  return select(is_tiny, flip_sign(steps.to(word).as(to), (x.bits() >> 32).to(word).as(to)),
                converted);
}

Value cast(CastOp op, const Expr& x, const Features& features) {
  if (!is_float(op.getType())) return to_integer(x, op.getType(), op.getIsSigned());
  const bool is_wide = lane_bits(x.type()) >= 32 && lane_bits(op.getType()) >= 32;
  return is_wide && !features.subnormals ? convert_keeping_subnormals(x, op.getType()) : Value();
}

Value comparison(arith::CmpFOp op, ArrayRef<Expr> x, const Features& features) {
  using enum arith::CmpFPredicate;
  const arith::CmpFPredicate predicate = op.getPredicate();
  if (predicate == UNO) return is_nan(x[0]) | is_nan(x[1]);
  if (predicate == ONE) return (x[0] < x[1]) | (x[0] > x[1]);
  if (predicate != OEQ && predicate != UNE) return {};
  const auto equal_unless = [&](const Expr& differs) {
    return predicate == UNE ? differs : ~differs;
  };
  if (op.getLhs() == op.getRhs()) return equal_unless(is_nan(x[0]));
  // A float becomes a `bool` by this comparison, so it must see subnormals.
  if (!features.subnormals && mlir::matchPattern(op.getRhs(), mlir::m_AnyZeroFloat()))
    return equal_unless(magnitude(x[0]).is_not(0));
  return {};
}

Expr exact_product(ArrayRef<Expr> x, const Features& features) {
  if (features.subnormals) return x[0] * x[1];
  return lane_by_lane(x, [](ArrayRef<Expr> lane) { return multiply(lane[0], lane[1]); });
}

Expr quotient(ArrayRef<Expr> x, bool keeps_subnormals, const Features& features) {
  APFloat divisor(0.0);
  APFloat inverse(0.0);
  if (mlir::matchPattern(Value(x[1]), mlir::m_ConstantFloat(&divisor)) &&
      divisor.getExactInverse(&inverse)) {
    const Expr factor = x[1].like(inverse.convertToDouble());
    return keeps_subnormals ? exact_product({x[0], factor}, features) : x[0] * factor;
  }
  return lane_by_lane(x, [](ArrayRef<Expr> lane) { return divide(lane[0], lane[1]); });
}

Expr rest(ArrayRef<Expr> x, bool to_nearest) {
  return lane_by_lane(x,
                      [&](ArrayRef<Expr> lane) { return remainder(lane[0], lane[1], to_nearest); });
}

Value rewritten(Operation* op, ArrayRef<Expr> x, const TargetInfo& target) {
  const Features& features = target.features;
  if (!is_float(x[0].type())) return {};
  if (may_guess(op) && isa<arith::DivFOp, math::SqrtOp, math::AbsFOp>(op)) return {};
  return llvm::TypeSwitch<Operation*, Value>(op)
      .Case([&](CastOp known) { return cast(known, x[0], features); })
      .Case([&](arith::CmpFOp known) { return comparison(known, x, features); })
      .Case<arith::DivFOp>([&](auto) { return quotient(x, false, features); })
      .Case<math::SqrtOp>([&](auto) { return square_root(x[0]); })
      .Case<arith::RemFOp>([&](auto) { return rest(x, false); })
      .Case<arith::MinNumFOp>([&](auto) { return extreme(true, x[0], x[1]); })
      .Case<arith::MaxNumFOp>([&](auto) { return extreme(false, x[0], x[1]); })
      .Case<math::AbsFOp>([&](auto) { return absolute(x[0]); })
      .Case<math::CopySignOp>([&](auto) { return copy_sign(x[0], x[1]); })
      .Case<math::TruncOp>(
          [&](auto) { return flip_sign(absolute(x[0]).apply<math::FloorOp>(), x[0]); })
      .Case<math::FloorOp, math::CeilOp>([&](auto) {
        return rounds_badly(target) ? floor_or_ceil(x[0], isa<math::FloorOp>(op)) : Value();
      })
      .Case<math::RoundEvenOp>([&](auto) {
        // Mesa's own is always wrong for f64.
        return lane_bits(x[0].type()) != 32 || rounds_badly(target) ? round_even(x[0]) : Value();
      })
      .Case<math::RoundOp>([&](auto) {
        const Expr whole = absolute(x[0]).apply<math::FloorOp>();
        return flip_sign(select(absolute(x[0]) - whole >= 0.5, whole + 1, whole), x[0]);
      })
      .Case([&](BuiltinOp known) -> Value {
        if (known.getFunction() == Builtin::remainder) return rest(x, true);
        if (known.getFunction() == Builtin::mul_exact) return exact_product(x, features);
        return quotient(x, true, features);
      })
      .Default(Value());
}

} // namespace

LogicalResult emulate_exact(KernelOp kernel, const TargetInfo& target) {
  rewrite_operations(kernel,
                     [&](Operation* op, ArrayRef<Expr> x) { return rewritten(op, x, target); });
  return mlir::success();
}

} // namespace cube::ir
