#include "passes/float_codes.hpp"

namespace cube::ir {
namespace {

constexpr uint64_t f32_mantissa = 23;
constexpr uint64_t f32_bias = 127;
constexpr uint64_t f32_infinity = 0x7F800000;
constexpr uint64_t f32_nan = 0x7FC00000;
constexpr uint64_t f32_magnitude = 0x7FFFFFFF;

/// The f32 bits of 2^-127, the least ue8m0.
constexpr uint64_t least_power = 0x00400000;
constexpr uint64_t power_nan = 0xFF;

Value as_f32(Builder& ops, Value bits) { return ops.reinterpret(bits, ops.getF32Type()); }

/// `otherwise`, or the number `then` where `value` compares so with `limit`.
Value unless(Builder& ops, Value value, Predicate predicate, uint64_t limit, uint64_t then,
             Value otherwise) {
  return ops.select(ops.compare(predicate, value, limit), ops.integer(otherwise.getType(), then),
                    otherwise);
}

/// The distance between subnormals.
double quantum(const FloatFormat& format) {
  return std::ldexp(1.0, 1 - static_cast<int>(format.bias() + format.mantissa));
}

const FloatFormat& format_of(Encoding encoding) {
  switch (encoding) {
  case Encoding::e4m3: return cube::detail::e4m3_format;
  case Encoding::e5m2: return cube::detail::e5m2_format;
  case Encoding::e2m3: return cube::detail::e2m3_format;
  case Encoding::e3m2: return cube::detail::e3m2_format;
  default: return cube::detail::e2m1_format;
  }
}

} // namespace

Value decode_float(Builder& ops, Value code, const FloatFormat& format) {
  const uint64_t shift = f32_mantissa - format.mantissa;
  if (format.bias() == f32_bias) return as_f32(ops, ops.shift_left(code, shift));

  const uint64_t all_ones = llvm::maxUIntN(format.sign_bit);
  const Value magnitude = ops.both(code, all_ones);
  const Value steps = ops.convert(magnitude, ops.getF32Type(), /*is_signed=*/true);
  const Value subnormal =
      ops.fold<arith::MulFOp>(steps, ops.real(steps.getType(), quantum(format)));
  Value bits =
      ops.add(ops.shift_left(magnitude, shift), (f32_bias - format.bias()) << f32_mantissa);
  bits = ops.select(ops.compare(Predicate::ult, magnitude, uint64_t{1} << format.mantissa),
                    ops.bits(subnormal), bits);
  if (format.largest != all_ones)
    bits = unless(ops, magnitude, Predicate::ugt, format.largest, f32_nan, bits);
  if (format.has_infinity)
    bits = unless(ops, magnitude, Predicate::eq, format.largest + 1, f32_infinity, bits);
  return as_f32(ops, ops.either(bits, ops.shift_left(ops.shift_right(code, format.sign_bit), 31)));
}

Value encode_float(Builder& ops, Value value, const FloatFormat& format) {
  const Value bits = ops.bits(value);
  const Type integer = bits.getType();
  const Value magnitude = ops.both(bits, f32_magnitude);
  const uint64_t shift = f32_mantissa - format.mantissa;
  const auto rounded = [&](Value number) {
    const Value half =
        ops.add(ops.both(ops.shift_right(number, shift), 1), llvm::maxUIntN(shift - 1));
    return ops.shift_right(ops.add(number, half), shift);
  };
  // With f32's exponent, the sign is in place already, and only a NaN could carry into it.
  Value code = rounded(format.bias() == f32_bias ? bits : magnitude);
  if (format.bias() != f32_bias) {
    code = ops.sub(code, ops.integer(integer, (f32_bias - format.bias()) << format.mantissa));
    code = ops.combine(Combiner::min, false, code, ops.integer(integer, format.overflow()));
    // Adding a number whose last place is the quantum lets the adder round a subnormal.
    const Value anchor = ops.real(value.getType(), std::ldexp(quantum(format), f32_mantissa));
    const Value sum = ops.fold<arith::AddFOp>(as_f32(ops, magnitude), anchor);
    const uint64_t least_normal = (f32_bias - format.bias() + 1) << f32_mantissa;
    code = ops.select(ops.compare(Predicate::ult, magnitude, least_normal),
                      ops.sub(ops.bits(sum), ops.bits(anchor)), code);
    code = ops.either(code, ops.shift_left(ops.shift_right(bits, 31), format.sign_bit));
  }
  return unless(ops, magnitude, Predicate::ugt, f32_infinity, format.nan, code);
}

Value decode_float(Builder& ops, Value code, Encoding encoding) {
  if (encoding != Encoding::ue8m0) return decode_float(ops, code, format_of(encoding));
  const Value bits =
      unless(ops, code, Predicate::eq, 0, least_power, ops.shift_left(code, f32_mantissa));
  return as_f32(ops, unless(ops, code, Predicate::eq, power_nan, f32_nan, bits));
}

Value encode_float(Builder& ops, Value value, Encoding encoding) {
  if (encoding != Encoding::ue8m0) return encode_float(ops, value, format_of(encoding));
  const Value magnitude = ops.both(ops.bits(value), f32_magnitude);
  Value code = ops.shift_right(ops.add(magnitude, llvm::maxUIntN(f32_mantissa)), f32_mantissa);
  code = ops.combine(Combiner::min, false, code, ops.integer(code.getType(), power_nan - 1));
  code = unless(ops, magnitude, Predicate::ule, least_power, 0, code);
  return unless(ops, magnitude, Predicate::ugt, f32_infinity, power_nan, code);
}

} // namespace cube::ir
