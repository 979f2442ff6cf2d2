#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

bool is_index(Type type) { return element_of(type).isIndex(); }

mlir::TypedAttr retyped(mlir::TypedAttr constant, mlir::IntegerType type) {
  const auto narrow = [&](const APInt& bits) { return bits.trunc(type.getWidth()); };
  if (const auto scalar = dyn_cast<mlir::IntegerAttr>(constant)) {
    return mlir::IntegerAttr::get(type, narrow(scalar.getValue()));
  }
  return llvm::cast<mlir::DenseElementsAttr>(constant).mapValues(type, narrow);
}

/// Keeps the meaning of an operation that gave an index, which has shrunk to 32 bits.
void keep_meaning(Operation* op) {
  Builder ops(op);
  if (isa<arith::ShLIOp, arith::ShRUIOp>(op)) {
    const Value count = op->getOperand(1);
    op->setOperand(1, ops.make<arith::AndIOp>(count, ops.integer(count.getType(), 31)));
  } else if (isa<CastOp>(op) && element_of(op->getOperand(0)).isInteger(64)) {
    // Wrapping could turn an index that is far out of bounds into one that is within them.
    const Value wide = op->getOperand(0);
    op->setOperand(0, ops.make<arith::MinUIOp>(wide, ops.integer(wide.getType(), UINT32_MAX)));
  }
}

} // namespace

LogicalResult lower_index(KernelOp kernel, const TargetInfo& /*target*/) {
  kernel.setIndexBits(index_bits_of(kernel));
  const auto integer = mlir::IntegerType::get(kernel.getContext(), kernel.getIndexBits());
  const auto narrows = [](Operation* op) {
    return isa<arith::ShLIOp, arith::ShRUIOp, CastOp>(op) && is_index(op->getResult(0).getType());
  };
  const auto retype = [&](Value value) {
    const auto variable = dyn_cast<VariableType>(value.getType());
    const Type type = variable ? variable.getValue() : value.getType();
    if (!is_index(type)) return;
    const Type lowered = with_width(integer, width_of(type));
    value.setType(variable ? VariableType::get(kernel.getContext(), lowered) : lowered);
  };
  SmallVector<Operation*> narrowed;
  for_each_operation(kernel, [&](Operation* op) {
    if (integer.getWidth() == 32 && narrows(op)) narrowed.push_back(op);
    auto constant = dyn_cast<arith::ConstantOp>(op);
    if (constant && is_index(constant.getType()))
      constant.setValueAttr(retyped(constant.getValue(), integer));
    llvm::for_each(op->getResults(), retype);
    for (mlir::Region& region : op->getRegions()) llvm::for_each(region.getArguments(), retype);
  });
  llvm::for_each(narrowed, keep_meaning);
  return mlir::success();
}

} // namespace cube::ir
