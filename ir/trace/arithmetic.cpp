// Operators and math functions.
//
// `arith` leaves division by zero and long shifts undefined, and its folders use that freedom. They
// are given the language's meaning here, before any folder sees them.

#include "ir/trace/promotion.hpp"
#include "ir/trace/record.hpp"

namespace cube::ir {
namespace {

using detail::Op;
using FloatPredicate = arith::CmpFPredicate;

/// A divisor that cannot trap, since 0 and -1 become 1. That gives `x / 0 == x` and `x % 0 == 0`.
/// It does not depend on the dividend, so divisions by one number share its reciprocal.
Value safe_divisor(Builder& ops, Value divisor, bool is_signed) {
  const auto known = constant_of(divisor);
  if (known && !known->isZero() && !known->isAllOnes()) return divisor;
  const Value traps = is_signed ? ops.compare(Predicate::ule, ops.add(divisor, 1), 1)
                                : ops.compare(Predicate::eq, divisor, 0);
  return ops.select(traps, ops.integer(divisor.getType(), 1), divisor);
}

/// `x / -1` wraps as `-x` does.
Value signed_quotient(Builder& ops, Value dividend, Value divisor) {
  const Value negates = ops.compare(Predicate::eq, divisor, ~uint64_t{0});
  if (!is_constant(negates, 0))
    dividend = ops.select(negates, ops.sub(ops.zero(dividend.getType()), dividend), dividend);
  return ops.make<arith::DivSIOp>(dividend, safe_divisor(ops, divisor, true));
}

Value builtin(Builder& ops, Builtin function, ArrayRef<Value> x, bool is_signed = false) {
  return ops.make<BuiltinOp>(x[0].getType(), function, x, is_signed);
}

/// Lets the back ends approximate and reorder. NaN and infinity are not assumed away: LLVM would
/// make them poison, which could reach a guard.
Value loosened(const Tracer& tracer, Value value) {
  using enum arith::FastMathFlags;
  auto op = value.getDefiningOp<arith::ArithFastMathInterface>();
  if (tracer.fast_math && op) {
    op->setAttr(
        op.getFastMathAttrName(),
        arith::FastMathFlagsAttr::get(op.getContext(), reassoc | nsz | arcp | contract | afn));
  }
  return value;
}

Value integer_operation(Builder& ops, Op op, bool is_signed, ArrayRef<Value> x) {
  const auto compare = [&](Predicate if_signed, Predicate if_unsigned) -> Value {
    return ops.make<arith::CmpIOp>(is_signed ? if_signed : if_unsigned, x[0], x[1]);
  };
  const auto pick = [&]<class Signed, class Unsigned>(Value right) -> Value {
    if (is_signed) return ops.make<Signed>(x[0], right);
    return ops.make<Unsigned>(x[0], right);
  };
  const auto count = [&] { return ops.both(x[1], lane_bits(x[0].getType()) - 1); };
  switch (op) {
  case Op::add: return ops.make<arith::AddIOp>(x[0], x[1]);
  case Op::sub: return ops.make<arith::SubIOp>(x[0], x[1]);
  case Op::mul: return ops.make<arith::MulIOp>(x[0], x[1]);
  case Op::div:
    if (is_signed) return signed_quotient(ops, x[0], x[1]);
    return ops.make<arith::DivUIOp>(x[0], safe_divisor(ops, x[1], false));
  case Op::rem:
    return pick.operator()<arith::RemSIOp, arith::RemUIOp>(safe_divisor(ops, x[1], is_signed));
  case Op::bit_and: return ops.make<arith::AndIOp>(x[0], x[1]);
  case Op::bit_or: return ops.make<arith::OrIOp>(x[0], x[1]);
  case Op::bit_xor: return ops.make<arith::XOrIOp>(x[0], x[1]);
  case Op::shift_left: return ops.make<arith::ShLIOp>(x[0], count());
  case Op::shift_right: return pick.operator()<arith::ShRSIOp, arith::ShRUIOp>(count());
  case Op::equal: return compare(Predicate::eq, Predicate::eq);
  case Op::not_equal: return compare(Predicate::ne, Predicate::ne);
  case Op::less: return compare(Predicate::slt, Predicate::ult);
  case Op::less_equal: return compare(Predicate::sle, Predicate::ule);
  case Op::greater: return compare(Predicate::sgt, Predicate::ugt);
  case Op::greater_equal: return compare(Predicate::sge, Predicate::uge);
  case Op::negate: return ops.make<arith::SubIOp>(ops.zero(x[0].getType()), x[0]);
  case Op::invert: return ops.invert(x[0]);
  case Op::min: return ops.combine(Combiner::min, is_signed, x[0], x[1]);
  case Op::max: return ops.combine(Combiner::max, is_signed, x[0], x[1]);
  case Op::clamp: {
    const Value raised = ops.combine(Combiner::max, is_signed, x[0], x[1]);
    return ops.combine(Combiner::min, is_signed, raised, x[2]);
  }
  case Op::abs: return is_signed ? ops.make<math::AbsIOp>(x[0]) : x[0];
  case Op::count_ones: return ops.make<math::CtPopOp>(x[0]);
  case Op::leading_zeros: return ops.make<math::CountLeadingZerosOp>(x[0]);
  case Op::trailing_zeros: return ops.make<math::CountTrailingZerosOp>(x[0]);
  case Op::reverse_bits: return builtin(ops, Builtin::reverse_bits, x, is_signed);
  case Op::mul_hi: return builtin(ops, Builtin::mul_hi, x, is_signed);
  case Op::add_sat: return builtin(ops, Builtin::add_sat, x, is_signed);
  case Op::sub_sat: return builtin(ops, Builtin::sub_sat, x, is_signed);
  case Op::dot4: return builtin(ops, Builtin::dot4, x, is_signed);
  case Op::byte_permute: return builtin(ops, Builtin::byte_permute, x, is_signed);
  default: throw InternalError("an operation on floats was given integers");
  }
}

Value float_operation(Builder& ops, Op op, ArrayRef<Value> x) {
  const auto compare = [&](FloatPredicate predicate, Value a, Value b) -> Value {
    return ops.make<arith::CmpFOp>(predicate, a, b);
  };
  const auto against_infinity = [&](FloatPredicate predicate) {
    const Value magnitude = ops.make<math::AbsFOp>(x[0]);
    return compare(predicate, magnitude,
                   ops.real(x[0].getType(), std::numeric_limits<double>::infinity()));
  };
  switch (op) {
  case Op::add: return ops.make<arith::AddFOp>(x[0], x[1]);
  case Op::sub: return ops.make<arith::SubFOp>(x[0], x[1]);
  case Op::mul: return ops.make<arith::MulFOp>(x[0], x[1]);
  case Op::div: return ops.make<arith::DivFOp>(x[0], x[1]);
  case Op::rem: return ops.make<arith::RemFOp>(x[0], x[1]);
  case Op::equal: return compare(FloatPredicate::OEQ, x[0], x[1]);
  case Op::not_equal: return compare(FloatPredicate::UNE, x[0], x[1]);
  case Op::less: return compare(FloatPredicate::OLT, x[0], x[1]);
  case Op::less_equal: return compare(FloatPredicate::OLE, x[0], x[1]);
  case Op::greater: return compare(FloatPredicate::OGT, x[0], x[1]);
  case Op::greater_equal: return compare(FloatPredicate::OGE, x[0], x[1]);
  case Op::negate: return ops.make<arith::NegFOp>(x[0]);
  case Op::min: return ops.make<arith::MinNumFOp>(x[0], x[1]);
  case Op::max: return ops.make<arith::MaxNumFOp>(x[0], x[1]);
  case Op::clamp: {
    // Comparisons let a NaN through, which min and max would drop.
    const Value raised = ops.select(compare(FloatPredicate::OLT, x[0], x[1]), x[1], x[0]);
    return ops.select(compare(FloatPredicate::OGT, raised, x[2]), x[2], raised);
  }
  case Op::abs: return ops.make<math::AbsFOp>(x[0]);
  case Op::fma: return ops.make<math::FmaOp>(x[0], x[1], x[2]);
  case Op::copysign: return ops.make<math::CopySignOp>(x[0], x[1]);
  case Op::floor: return ops.make<math::FloorOp>(x[0]);
  case Op::ceil: return ops.make<math::CeilOp>(x[0]);
  case Op::trunc: return ops.make<math::TruncOp>(x[0]);
  case Op::round: return ops.make<math::RoundOp>(x[0]);
  case Op::round_even: return ops.make<math::RoundEvenOp>(x[0]);
  case Op::isnan: return compare(FloatPredicate::UNO, x[0], x[0]);
  case Op::isinf: return against_infinity(FloatPredicate::OEQ);
  case Op::isfinite: return against_infinity(FloatPredicate::OLT);
  case Op::signbit: return ops.compare(Predicate::slt, ops.bits(x[0]), 0);
  case Op::sqrt: return ops.make<math::SqrtOp>(x[0]);
  case Op::exp: return ops.make<math::ExpOp>(x[0]);
  case Op::exp2: return ops.make<math::Exp2Op>(x[0]);
  case Op::log: return ops.make<math::LogOp>(x[0]);
  case Op::log2: return ops.make<math::Log2Op>(x[0]);
  case Op::log10: return ops.make<math::Log10Op>(x[0]);
  case Op::pow: return ops.make<math::PowFOp>(x[0], x[1]);
  case Op::sin: return ops.make<math::SinOp>(x[0]);
  case Op::cos: return ops.make<math::CosOp>(x[0]);
  case Op::tan: return ops.make<math::TanOp>(x[0]);
  case Op::tanh: return ops.make<math::TanhOp>(x[0]);
  case Op::atan2: return ops.make<math::Atan2Op>(x[0], x[1]);
  case Op::erf: return ops.make<math::ErfOp>(x[0]);
  case Op::rsqrt: return ops.make<math::RsqrtOp>(x[0]);
  case Op::cbrt: return ops.make<math::CbrtOp>(x[0]);
  case Op::expm1: return ops.make<math::ExpM1Op>(x[0]);
  case Op::log1p: return ops.make<math::Log1pOp>(x[0]);
  case Op::asin: return ops.make<math::AsinOp>(x[0]);
  case Op::acos: return ops.make<math::AcosOp>(x[0]);
  case Op::atan: return ops.make<math::AtanOp>(x[0]);
  case Op::sinh: return ops.make<math::SinhOp>(x[0]);
  case Op::cosh: return ops.make<math::CoshOp>(x[0]);
  case Op::asinh: return ops.make<math::AsinhOp>(x[0]);
  case Op::acosh: return ops.make<math::AcoshOp>(x[0]);
  case Op::atanh: return ops.make<math::AtanhOp>(x[0]);
  case Op::erfc: return ops.make<math::ErfcOp>(x[0]);
  case Op::hypot: return builtin(ops, Builtin::hypot, x);
  case Op::tgamma: return builtin(ops, Builtin::tgamma, x);
  case Op::lgamma: return builtin(ops, Builtin::lgamma, x);
  case Op::remainder: return builtin(ops, Builtin::remainder, x);
  case Op::mul_exact: return builtin(ops, Builtin::mul_exact, x);
  case Op::div_exact: return builtin(ops, Builtin::div_exact, x);
  default: throw InternalError("an operation on integers was given floats");
  }
}

/// The multiplication behind an operand that is written as a product, or null.
arith::MulFOp written_product(Tracer& tracer, const Operand& operand) {
  if (operand.form != Operand::Form::product) return {};
  const Cell& cell = tracer.cell(operand.slot);
  return cell.fusable ? cell.value.getDefiningOp<arith::MulFOp>() : arith::MulFOp();
}

/// `left + right` or `left - right` as one fma, or null if neither side is written as a product.
Value fused_sum(Tracer& tracer, Op op, DType type, const Operand& left, const Operand& right) {
  Builder& ops = tracer.ops;
  arith::MulFOp product = written_product(tracer, left);
  const bool on_left = product != nullptr;
  if (!on_left) product = written_product(tracer, right);
  if (!product) return {};
  std::array<Value, 3> x{ops.convert(product.getLhs(), tracer.type_of(type)),
                         ops.convert(product.getRhs(), tracer.type_of(type)),
                         tracer.value(on_left ? right : left, type)};
  if (op == Op::sub) {
    Value& negated = x[on_left ? 2 : 0];
    negated = ops.make<arith::NegFOp>(negated);
  }
  tracer.match_widths(x);
  return ops.make<math::FmaOp>(x[0], x[1], x[2]);
}

/// A negative host number that is added to an unsigned index, as in `x[i + dx]`.
bool is_step_back(Op op, DType type, const Operand& operand) {
  return (op == Op::add || op == Op::sub) && operand.form == Operand::Form::number &&
         detail::is_integer(type) && !detail::is_signed(type) && size_of(type) >= 4 &&
         operand.number.type == DType::i64 && static_cast<i64>(operand.number.bits) < 0;
}

} // namespace

Slot Tracer::apply(Op op, DType type, ArrayRef<Operand> operands) {
  using detail::is_real;
  const bool is_shift = op == Op::shift_left || op == Op::shift_right;
  SmallVector<Operand, 3> given(operands);
  // Only the low bits of a count matter.
  if (is_shift) given[1].is_promoted = false;
  for (Operand& operand : given) operand = unpromoted(*this, operand, type, op == Op::add);
  if (is_real(type) && (op == Op::add || op == Op::sub)) {
    if (const Value sum = fused_sum(*this, op, type, given[0], given[1])) {
      return define(type, loosened(*this, sum));
    }
  }
  // A shift's count is taken modulo the width, so it need not fit the shifted type.
  Values values;
  for (const Operand& operand : given) {
    const bool is_count = is_shift && !values.empty();
    const bool wraps = is_count || is_step_back(op, type, operand);
    values.push_back(wraps ? converted(operand, type) : value(operand, type));
  }
  if (detail::is_small_float(type)) {
    for (Value& value : values) value = convert(value, type, DType::f32);
    type = DType::f32;
  }
  match_widths(values);
  const Value result = is_real(type) ? loosened(*this, float_operation(ops, op, values))
                                     : integer_operation(ops, op, detail::is_signed(type), values);
  const Slot slot = define(lane_bits(result.getType()) == 1 ? DType::boolean : type, result);
  cell(slot).fusable = op == Op::mul;
  return slot;
}

} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

Slot apply(Op op, DType type, std::initializer_list<Operand> operands, Where where) {
  return record({where, op, type, operands},
                [&](Tracer& tracer) { return tracer.apply(op, type, operands); });
}

// A negative number is below every unsigned one. Otherwise both are compared as unsigned, in the
// form `i < max(n, 0)`, from which a guard can be proved.
Slot compare_numbers(Op op, Operand left, Operand right, Where where) {
  return record({where, op, left, right}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    std::array<Value, 2> x;
    std::array<bool, 2> has_sign{};
    Type type = ops.getI32Type();
    for (const auto [i, given] : llvm::enumerate(std::array{left, right})) {
      const Operand plain = unpromoted(tracer, given, {"compared", growth::any});
      x.at(i) = tracer.value(plain, tracer.dtype(plain));
      has_sign.at(i) = is_signed(tracer.dtype(plain));
      if (element_of(x.at(i)).isIndex() || lane_bits(x.at(i).getType()) > lane_bits(type))
        type = element_of(x.at(i));
    }
    tracer.match_widths(x);
    if (has_sign[0] == has_sign[1]) {
      for (Value& side : x) side = ops.convert(side, type, has_sign[0]);
      return tracer.define(DType::boolean, integer_operation(ops, op, has_sign[0], x));
    }
    Value& with_sign = x.at(has_sign[0] ? 0 : 1);
    const Value is_negative = ops.compare(Predicate::slt, with_sign, 0);
    with_sign = ops.combine(Combiner::max, true, with_sign, ops.zero(with_sign.getType()));
    for (Value& side : x) side = ops.convert(side, type);
    const Value plain = integer_operation(ops, op, false, x);
    const bool asks_less = op == Op::less || op == Op::less_equal;
    const bool holds_if_negative =
        op == Op::not_equal || (op != Op::equal && asks_less == has_sign[0]);
    const bool is_strict = op == Op::less || op == Op::greater;
    if (op != Op::equal && op != Op::not_equal && holds_if_negative != is_strict)
      return tracer.define(DType::boolean, plain);
    return tracer.define(DType::boolean, holds_if_negative
                                             ? ops.either(plain, is_negative)
                                             : ops.both(plain, ops.invert(is_negative)));
  });
}

bool set_fast_math(bool on) noexcept {
  const auto [tracer, replay] = listeners();
  if (replay != nullptr) return std::exchange(replay->fast_math, on);
  return tracer != nullptr && std::exchange(tracer->fast_math, on);
}

void end_fusion(Slot product) noexcept {
  Tracer* tracer = Tracer::current();
  Cell* cell = tracer != nullptr ? tracer->find(product) : nullptr;
  for (; cell != nullptr; cell = tracer->find(cell->wide)) cell->fusable = false;
}

} // namespace cube::detail::builder
