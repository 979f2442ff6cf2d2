#include "codegen/spirv/matrices.hpp"

#include <cube/ir/error.hpp>

namespace cube::ir {
namespace {

using spirv::Capability;
using Use = spirv::CooperativeMatrixUseKHR;

Type element_for(SpirvWriter& out, MmaType operand) {
  if (!llvm::is_contained({MmaType::f16, MmaType::bf16, MmaType::s8}, operand))
    throw InternalError("Vulkan has no mma of " + stringifyMmaType(operand).str());
  if (operand == MmaType::s8) {
    out.need(Capability::Int8);
    return out.getI8Type();
  }
  if (operand == MmaType::f16) {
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

Value matrix_of(SpirvWriter& out, ValueRange words, Type element, unsigned rows, unsigned columns,
                Use use) {
  const Type type =
      spirv::CooperativeMatrixType::get(element, rows, columns, spirv::Scope::Subgroup, use);
  const unsigned per_word = 32 / lane_bits(element);
  Value matrix;
  int32_t next = 0;
  for (const Value word : words) {
    const Value lanes = as(out, word, with_width(element, per_word));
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

Values emit_mma(SpirvWriter& out, MmaType operand, ValueRange words) {
  out.need(Capability::CooperativeMatrixKHR);
  out.need(spirv::Extension::SPV_KHR_cooperative_matrix);
  const Type element = element_for(out, operand);
  const Type sum = is_float(element) ? Type(out.getF32Type()) : out.getI32Type();
  const unsigned k = 256 / lane_bits(element);
  // The driver holds the left operand row by row.
  const Values left{words[0], words[2], words[1], words[3]};
  Values right(words.slice(4, 2));
  Values addend(words.take_back(4));
  // It has bf16 only with 16 columns. Then both halves are the same product, and we take the upper
  // rows of the first and the lower rows of the second.
  const bool doubles = operand == MmaType::bf16;
  if (doubles) {
    right.append({words[4], words[5]});
    addend.insert(addend.begin() + 2, 4, out.word(0));
  }
  const unsigned columns = doubles ? 16 : 8;
  const Values matrices{matrix_of(out, left, element, 16, k, Use::MatrixA),
                        matrix_of(out, right, element, k, columns, Use::MatrixB),
                        matrix_of(out, addend, sum, 16, columns, Use::MatrixAcc)};
  SmallVector<mlir::NamedAttribute, 1> signs;
  if (!is_float(element)) {
    using enum spirv::CooperativeMatrixOperandsKHR;
    signs.push_back(out.attribute<spirv::CooperativeMatrixOperandsKHRAttr>(
        "matrix_operands", ASigned | BSigned | CSigned | ResultSigned));
  }
  const Value sums = out.op("KHR.CooperativeMatrixMulAdd", matrices[2].getType(), matrices, signs);
  return llvm::map_to_vector<6>(std::array{0, 1, doubles ? 6 : 2, doubles ? 7 : 3}, [&](int32_t i) {
    return as(out, out.op("CompositeExtract", sum, sums, {{"indices", out.getI32ArrayAttr(i)}}),
              out.getI32Type());
  });
}

} // namespace cube::ir
