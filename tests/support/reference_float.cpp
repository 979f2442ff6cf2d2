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
  return type == DType::f32 ? APFloat::IEEEsingle() : APFloat::IEEEdouble();
}

unsigned bits_in(DType type) { return static_cast<unsigned>(8 * size_of(type)); }
APFloat real(DType type, u64 bits) { return {semantics_of(type), APInt(bits_in(type), bits)}; }
u64 bits_of(const APFloat& value) { return value.bitcastToAPInt().getZExtValue(); }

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
  if (!detail::is_real(from)) {
    const llvm::APSInt integer(APInt(bits_in(from), bits), !detail::is_signed(from));
    if (!detail::is_real(to)) return integer.extOrTrunc(bits_in(to)).getZExtValue();
    APFloat result(semantics_of(to));
    result.convertFromAPInt(integer, integer.isSigned(), nearest);
    return bits_of(result);
  }
  APFloat value = real(from, bits);
  if (detail::is_real(to)) {
    value.convert(semantics_of(to), nearest, &exact);
    return bits_of(value);
  }
  llvm::APSInt result(bits_in(to), !detail::is_signed(to));
  value.convertToInteger(result, APFloat::rmTowardZero, &exact);
  return result.getZExtValue();
}

} // namespace cube::reference
