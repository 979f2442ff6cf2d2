// The folders of the dialect's operations.

#include "ir/dialect.hpp"

#include <llvm/ADT/APSInt.h>

namespace cube::ir {

using mlir::Attribute;
using mlir::OpFoldResult;

namespace {

constexpr auto nearest_even = APFloat::rmNearestTiesToEven;

Attribute cast_constant(Attribute value, Type to, bool is_signed) {
  auto to_float = dyn_cast<mlir::FloatType>(to);
  bool lossless = false;
  if (const auto integer = dyn_cast<mlir::IntegerAttr>(value)) {
    const APInt bits = integer.getValue();
    if (!to_float) {
      const unsigned width = lane_bits(to);
      return mlir::IntegerAttr::get(to,
                                    is_signed ? bits.sextOrTrunc(width) : bits.zextOrTrunc(width));
    }
    APFloat result(to_float.getFloatSemantics());
    result.convertFromAPInt(bits, is_signed, nearest_even);
    return mlir::FloatAttr::get(to, result);
  }
  APFloat number = llvm::cast<mlir::FloatAttr>(value).getValue();
  if (to_float) {
    number.convert(to_float.getFloatSemantics(), nearest_even, &lossless);
    return mlir::FloatAttr::get(to, number);
  }
  // APFloat saturates and gives 0 for NaN, as the language does.
  llvm::APSInt result(lane_bits(to), /*isUnsigned=*/!is_signed);
  number.convertToInteger(result, APFloat::rmTowardZero, &lossless);
  return mlir::IntegerAttr::get(to, static_cast<const APInt&>(result));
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
