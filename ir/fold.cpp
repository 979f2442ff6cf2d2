// The folders of the dialect's operations.

#include "ir/dialect.hpp"

#include <llvm/ADT/APSInt.h>

namespace cube::ir {

using mlir::Attribute;
using mlir::OpFoldResult;

namespace {

constexpr auto nearest_even = APFloat::rmNearestTiesToEven;

const llvm::fltSemantics& semantics_of(Type type) {
  return llvm::cast<mlir::FloatType>(type).getFloatSemantics();
}

Attribute cast_constant(Attribute value, Type to, bool is_signed) {
  const auto real = dyn_cast<mlir::FloatAttr>(value);
  const APInt bits = cast_bits(real ? real.getValue().bitcastToAPInt()
                                    : llvm::cast<mlir::IntegerAttr>(value).getValue(),
                               llvm::cast<mlir::TypedAttr>(value).getType(), to, is_signed);
  if (is_float(to)) return mlir::FloatAttr::get(to, APFloat(semantics_of(to), bits));
  return mlir::IntegerAttr::get(to, bits);
}

/// A constant of `type` with `lane` in every lane.
Attribute filled(Type type, Attribute lane) {
  const auto vector = dyn_cast<mlir::VectorType>(type);
  return vector ? mlir::DenseElementsAttr::get(vector, lane) : lane;
}

/// The value in every lane of a constant, or null.
Attribute common_lane(Attribute constant) {
  if (llvm::isa_and_present<mlir::IntegerAttr, mlir::FloatAttr>(constant)) return constant;
  const auto splat = llvm::dyn_cast_if_present<mlir::SplatElementsAttr>(constant);
  return splat ? splat.getSplatValue<Attribute>() : Attribute();
}

} // namespace

APInt cast_bits(const APInt& bits, Type from, Type to, bool is_signed) {
  if (!is_float(from)) {
    if (!is_float(to))
      return is_signed ? bits.sextOrTrunc(lane_bits(to)) : bits.zextOrTrunc(lane_bits(to));
    APFloat result(semantics_of(to));
    result.convertFromAPInt(bits, is_signed, nearest_even);
    return result.bitcastToAPInt();
  }
  bool lossless = false;
  APFloat number(semantics_of(from), bits);
  if (is_float(to)) {
    number.convert(semantics_of(to), nearest_even, &lossless);
    return number.bitcastToAPInt();
  }
  // APFloat saturates and gives 0 for NaN, as the language does.
  llvm::APSInt result(lane_bits(to), /*isUnsigned=*/!is_signed);
  number.convertToInteger(result, APFloat::rmTowardZero, &lossless);
  return static_cast<const APInt&>(result);
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  if (getValue().getType() == getType()) return getValue();
  const Attribute lane = common_lane(adaptor.getValue());
  if (!lane) return {};
  return filled(getType(), cast_constant(lane, element_of(getType()), getIsSigned()));
}

OpFoldResult ConcatOp::fold(FoldAdaptor /*adaptor*/) {
  // The parts of one vector, put back in order, are that vector.
  Value whole;
  unsigned start = 0;
  for (const Value part : getParts()) {
    auto extract = part.getDefiningOp<ExtractOp>();
    if (!extract || extract.getStart() != start || (whole && extract.getVector() != whole))
      return {};
    whole = extract.getVector();
    start += width_of(part);
  }
  return whole.getType() == getType() ? whole : Value();
}

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  const Attribute lane = common_lane(adaptor.getValue());
  return lane ? filled(getType(), lane) : Attribute();
}

OpFoldResult ExtractOp::fold(FoldAdaptor adaptor) {
  if (getVector().getType() == getType()) return getVector();
  if (const Attribute lane = common_lane(adaptor.getVector())) return filled(getType(), lane);
  if (auto splat = getVector().getDefiningOp<SplatOp>(); splat && width_of(getType()) == 1) {
    return splat.getValue();
  }
  if (auto concat = getVector().getDefiningOp<ConcatOp>()) {
    unsigned start = 0;
    for (const Value part : concat.getParts()) {
      if (start == getStart() && part.getType() == getType()) return part;
      start += width_of(part);
    }
  }
  return {};
}

} // namespace cube::ir
