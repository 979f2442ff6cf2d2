#include "codegen/spirv/matrices.hpp"

namespace cube::ir {
namespace {

using spirv::Capability;

Type operand_element(SpirvWriter& out, DType operand) {
  if (operand == DType::i8) {
    out.need(Capability::Int8);
    return out.getI8Type();
  }
  if (operand == DType::f16) {
    out.need(Capability::Float16);
    return out.getF16Type();
  }
  out.need(spirv::Extension::SPV_KHR_bfloat16);
  out.need(Capability::BFloat16TypeKHR);
  out.need(Capability::BFloat16CooperativeMatrixKHR);
  return out.getBF16Type();
}

Value as(SpirvWriter& out, Value value, Type type) {
  return value.getType() == type ? value : out.op("Bitcast", type, value);
}

Value matrix_of(SpirvWriter& out, ValueRange words, spirv::CooperativeMatrixType type) {
  const unsigned per_word = 32 / lane_bits(type.getElementType());
  Value matrix;
  int32_t next = 0;
  for (const Value word : words) {
    const Value lanes = as(out, word, with_width(type.getElementType(), per_word));
    for (unsigned i = 0; i < per_word; ++i, ++next) {
      const Value lane = per_word == 1 ? lanes : out.lane(lanes, i);
      matrix = matrix ? out.op("CompositeInsert", type, {lane, matrix},
                               {{"indices", out.getI32ArrayAttr(next)}})
                      : out.op("CompositeConstruct", type, lane);
    }
  }
  return matrix;
}

} // namespace

spirv::CooperativeMatrixType matrix_type(SpirvWriter& out, const CooperativeMma& mma,
                                         MatrixUse use) {
  using enum spirv::CooperativeMatrixUseKHR;
  out.need(Capability::CooperativeMatrixKHR);
  out.need(spirv::Extension::SPV_KHR_cooperative_matrix);
  const Type sum = mma.operand == DType::i8 ? Type(out.getI32Type()) : out.getF32Type();
  return spirv::CooperativeMatrixType::get(
      use == MatrixUse::sums ? sum : operand_element(out, mma.operand), mma.shape(use).row,
      mma.shape(use).column, spirv::Scope::Subgroup,
      std::array{MatrixA, MatrixB, MatrixAcc}.at(static_cast<size_t>(use)));
}

Values emit_mma(SpirvWriter& out, const CooperativeMma& mma, ValueRange left, ValueRange right,
                ValueRange accumulator) {
  const auto type = matrix_type(out, mma, MatrixUse::sums);
  const Values matrices{matrix_of(out, left, matrix_type(out, mma, MatrixUse::left)),
                        matrix_of(out, right, matrix_type(out, mma, MatrixUse::right)),
                        matrix_of(out, accumulator, type)};
  SmallVector<mlir::NamedAttribute, 1> signs;
  if (mma.operand == DType::i8) {
    using enum spirv::CooperativeMatrixOperandsKHR;
    signs.push_back(out.attribute<spirv::CooperativeMatrixOperandsKHRAttr>(
        "matrix_operands", ASigned | BSigned | CSigned | ResultSigned));
  }
  const Value sums = out.op("KHR.CooperativeMatrixMulAdd", type, matrices, signs);
  return llvm::map_to_vector<6>(
      llvm::seq(static_cast<int32_t>(accumulator.size())), [&](int32_t i) {
        const Value sum = out.op("CompositeExtract", type.getElementType(), sums,
                                 {{"indices", out.getI32ArrayAttr(i)}});
        return as(out, sum, out.getI32Type());
      });
}

} // namespace cube::ir
