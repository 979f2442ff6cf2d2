// Arithmetic, conversions, vectors and topology.
//
// `arith` leaves division by zero and long shifts undefined, and its folders use that freedom. They
// are given the language's meaning here, before any folder sees them.

#include "ir/trace/tracer.hpp"

namespace cube::ir {
namespace {

using detail::Op;
using FloatPredicate = arith::CmpFPredicate;

/// A divisor that cannot trap. Dividing by 1 gives `x / 0 == x`, `x % 0 == 0` and
/// `MIN / -1 == MIN`.
Value safe_divisor(Builder& ops, Value dividend, Value divisor, bool is_signed) {
  const auto known = constant_of(divisor);
  if (known && !known->isZero() && !known->isAllOnes()) return divisor;
  Value traps = ops.compare(Predicate::eq, divisor, 0);
  if (is_signed) {
    const uint64_t least = uint64_t{1} << (lane_bits(divisor.getType()) - 1);
    const Value is_least = ops.compare(Predicate::eq, dividend, least);
    traps =
        ops.either(traps, ops.both(is_least, ops.compare(Predicate::eq, divisor, ~uint64_t{0})));
  }
  return ops.select(traps, ops.integer(divisor.getType(), 1), divisor);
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
    return pick.operator()<arith::DivSIOp, arith::DivUIOp>(
        safe_divisor(ops, x[0], x[1], is_signed));
  case Op::rem:
    return pick.operator()<arith::RemSIOp, arith::RemUIOp>(
        safe_divisor(ops, x[0], x[1], is_signed));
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

/// A number as a traced value of its own type.
Operand traced(Tracer& tracer, Operand operand) {
  const DType type = tracer.dtype(operand);
  if (operand.form != Operand::Form::number) return operand;
  return {.slot = tracer.define(type, tracer.value(operand, type)), .number = {}};
}

Value unit_position(Tracer& tracer, Axis axis) {
  Builder& ops = tracer.ops;
  const auto [x, y, z] = tracer.specialization().cube_dim;
  const u32 units = x * y * z;
  const auto number = static_cast<size_t>(axis);
  const u32 stride = std::array<u32, 4>{1, x, x * y, 1}.at(number);
  const u32 extent = std::array<u32, 4>{x, y, z, units}.at(number);
  const Type type = ops.getI32Type();
  if (extent == 1) return ops.zero(type);
  const Value position = ops.fold<arith::DivUIOp>(ops.make<UnitPosOp>(), ops.integer(type, stride));
  if (stride * extent == units) return position;
  return ops.make<arith::RemUIOp>(position, ops.integer(type, extent));
}

} // namespace
} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

Slot apply(Op op, DType type, std::initializer_list<Operand> operands, Where where) {
  Tracer& tracer = Tracer::at(where);
  const llvm::ArrayRef<Operand> given(operands);
  if (is_real(type) && (op == Op::add || op == Op::sub)) {
    if (const Value sum = fused_sum(tracer, op, type, given[0], given[1])) {
      return tracer.define(type, sum);
    }
  }
  // A shift's count is taken modulo the width, so it need not fit the shifted type.
  const bool is_shift = op == Op::shift_left || op == Op::shift_right;
  Values values;
  for (const Operand& operand : given) {
    const bool is_count = is_shift && !values.empty();
    values.push_back(tracer.value(is_count ? traced(tracer, operand) : operand, type));
  }
  tracer.match_widths(values);
  const Value result = is_real(type) ? float_operation(tracer.ops, op, values)
                                     : integer_operation(tracer.ops, op, is_signed(type), values);
  const Slot slot = tracer.define(lane_bits(result.getType()) == 1 ? DType::boolean : type, result);
  tracer.cell(slot).fusable = op == Op::mul;
  return slot;
}

void end_fusion(Slot product) noexcept {
  Tracer* tracer = Tracer::current();
  if (Cell* cell = tracer != nullptr ? tracer->find(product) : nullptr) cell->fusable = false;
}

Slot select(DType type, Operand condition, Operand a, Operand b, Where where) {
  Tracer& tracer = Tracer::at(where);
  std::array<Value, 3> x{tracer.truth(condition), tracer.value(a, type), tracer.value(b, type)};
  tracer.match_widths(x);
  return tracer.define(type, tracer.ops.make<arith::SelectOp>(x[0], x[1], x[2]));
}

Slot cast(DType type, Operand value, Where where) {
  Tracer& tracer = Tracer::at(where);
  return tracer.define(type, tracer.value(traced(tracer, value), type));
}

Slot bit_cast(DType type, Slot value, Where where) {
  Tracer& tracer = Tracer::at(where);
  Cell& source = tracer.cell(value);
  const size_t bytes = size_of(source.type) * source.width;
  if (bytes % size_of(type) != 0) {
    tracer.refuse("bit_cast cannot make {0} from {1} bytes; use a width that fills whole lanes",
                  name_of(type), bytes);
  }
  const unsigned lanes = tracer.checked_width(static_cast<i64>(bytes / size_of(type)));
  const Type element = tracer.type_of(type);
  const Value bits = tracer.read(source);
  if (lanes == source.width) return tracer.define(type, tracer.ops.reinterpret(bits, element));
  return tracer.define(type, tracer.ops.make<BitcastOp>(with_width(element, lanes), bits));
}

Slot splat(DType type, Operand value, i64 width, Where where) {
  Tracer& tracer = Tracer::at(where);
  return tracer.define(type,
                       tracer.ops.splat(tracer.value(value, type), tracer.checked_width(width)));
}

Slot concat(DType type, std::span<const Operand> parts, Where where) {
  Tracer& tracer = Tracer::at(where);
  Values values;
  i64 lanes = 0;
  for (const Operand& part : parts) {
    values.push_back(tracer.value(part, type));
    lanes += width_of(values.back());
  }
  tracer.checked_width(lanes);
  return tracer.define(type, tracer.ops.concat(values));
}

Slot reduce(Reduction reduction, Slot vector, Where where) {
  constexpr std::array combiners{Combiner::add, Combiner::mul, Combiner::min,
                                 Combiner::max, Combiner::all, Combiner::any};
  Tracer& tracer = Tracer::at(where);
  Cell& source = tracer.cell(vector);
  const Value value = tracer.read(source);
  if (source.width == 1) return tracer.define(source.type, value);
  return tracer.define(source.type,
                       tracer.ops.make<ReduceOp>(combiners.at(static_cast<size_t>(reduction)),
                                                 value, is_signed(source.type)));
}

Slot position(Position position, Axis axis, Where where) {
  Tracer& tracer = Tracer::at(where);
  Builder& ops = tracer.ops;
  const auto along = static_cast<ir::Axis>(axis);
  const Type index = ops.getIndexType();
  if (position == Position::unit) return tracer.define(DType::u32, unit_position(tracer, along));
  if (position == Position::cube_count) {
    return tracer.define(DType::usize, ops.make<CubeCountOp>(index, along));
  }
  const Value cube = ops.make<CubePosOp>(index, along);
  if (position == Position::cube) return tracer.define(DType::usize, cube);
  const Value first = ops.mul(cube, cube_dim(axis, where));
  return tracer.define(DType::usize,
                       ops.add(first, ops.convert(unit_position(tracer, along), index)));
}

u32 cube_dim(Axis axis, Where where) {
  const auto [x, y, z] = Tracer::at(where).specialization().cube_dim;
  return std::array{x, y, z, x * y * z}.at(static_cast<size_t>(axis));
}

u32 plane_dim(Where where) { return Tracer::at(where).specialization().plane_dim; }

} // namespace cube::detail::builder
