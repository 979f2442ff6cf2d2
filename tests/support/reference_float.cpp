#include "support/reference_float.hpp"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/APSInt.h>

namespace cube::reference {
namespace {

using llvm::APFloat;
using llvm::APInt;

constexpr auto nearest = APFloat::rmNearestTiesToEven;

const llvm::fltSemantics& semantics_of(DType type) {
  if (type == DType::f16) return APFloat::IEEEhalf();
  if (type == DType::bf16) return APFloat::BFloat();
  if (type == DType::e4m3) return APFloat::Float8E4M3FN();
  if (type == DType::e5m2) return APFloat::Float8E5M2();
  if (type == DType::e2m1) return APFloat::Float4E2M1FN();
  if (type == DType::e2m3) return APFloat::Float6E2M3FN();
  if (type == DType::e3m2) return APFloat::Float6E3M2FN();
  if (type == DType::ue8m0) return APFloat::Float8E8M0FNU();
  return type == DType::f32 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
}

unsigned bits_in(DType type) {
  return cube::detail::is_small_float(type) ? APFloat::getSizeInBits(semantics_of(type))
                                            : static_cast<unsigned>(8 * size_of(type));
}
APFloat real(DType type, u64 bits) { return {semantics_of(type), APInt(bits_in(type), bits)}; }
u64 bits_of(const APFloat& value) { return value.bitcastToAPInt().getZExtValue(); }

/// APFloat rounds; saturating, and what becomes of NaN, are the language's own rules.
u64 to_small_float(APFloat value, DType to) {
  bool exact = false;
  const llvm::fltSemantics& format = semantics_of(to);
  if (value.isNaN()) return bits_in(to) < 8 ? 0 : bits_of(APFloat::getNaN(format));
  value.convert(APFloat::IEEEquad(), nearest, &exact);
  const auto widened = [&](APFloat limit) {
    limit.convert(APFloat::IEEEquad(), nearest, &exact);
    return limit;
  };
  if (to == DType::ue8m0) {
    // The least code whose value is not below the magnitude.
    u64 code = 0;
    for (u64 step = 128; step > 0; step /= 2) {
      if (widened(real(to, code + step - 1)) < llvm::abs(value) && code + step < 255) code += step;
    }
    return code;
  }
  if (llvm::abs(value) > widened(APFloat::getLargest(format)))
    return bits_of(APFloat::getLargest(format, value.isNegative()));
  value.convert(format, nearest, &exact);
  return bits_of(value);
}

} // namespace

u64 compute_bits(Operation operation, DType type, u64 a, u64 b, u64 c) {
  APFloat x = real(type, a);
  const APFloat y = real(type, b);
  switch (operation) {
  case Operation::add: x.add(y, nearest); break;
  case Operation::subtract: x.subtract(y, nearest); break;
  case Operation::multiply: x.multiply(y, nearest); break;
  case Operation::divide: x.divide(y, nearest); break;
  case Operation::remainder: x.mod(y); break;
  case Operation::fused: x.fusedMultiplyAdd(y, real(type, c), nearest); break;
  case Operation::minimum: x = llvm::minimumnum(x, y); break;
  case Operation::maximum: x = llvm::maximumnum(x, y); break;
  }
  return bits_of(x);
}

u64 cast_bits(DType from, DType to, u64 bits) {
  bool exact = false;
  if (detail::is_integer(from)) {
    const llvm::APSInt integer(APInt(bits_in(from), bits), !detail::is_signed(from));
    if (detail::is_small_float(to)) {
      APFloat whole(APFloat::IEEEquad());
      whole.convertFromAPInt(integer, integer.isSigned(), nearest);
      return to_small_float(whole, to);
    }
    if (!detail::is_real(to)) return integer.extOrTrunc(bits_in(to)).getZExtValue();
    APFloat result(semantics_of(to));
    result.convertFromAPInt(integer, integer.isSigned(), nearest);
    return bits_of(result);
  }
  APFloat value = real(from, bits);
  if (detail::is_small_float(to)) return to_small_float(value, to);
  if (detail::is_real(to)) {
    // APFloat turns a NaN without a mantissa into infinity.
    if (value.isNaN()) return bits_of(APFloat::getNaN(semantics_of(to)));
    value.convert(semantics_of(to), nearest, &exact);
    return bits_of(value);
  }
  llvm::APSInt result(bits_in(to), !detail::is_signed(to));
  value.convertToInteger(result, APFloat::rmTowardZero, &exact);
  return result.getZExtValue();
}

} // namespace cube::reference
