#include "codegen/census.hpp"

namespace cube::ir {

Census::Census(KernelOp kernel) {
  // What a loop carries has the types of its results.
  types_.insert_range(kernel.getBody()->getArgumentTypes());
  for_each_operation(kernel, [&](Operation* op) {
    kinds_.insert(op->getName());
    for (const Value result : op->getResults()) types_.insert(result.getType());
  });
}

bool Census::has_math() const {
  return llvm::any_of(
      kinds_, [](mlir::OperationName kind) { return isa<math::MathDialect>(kind.getDialect()); });
}

bool Census::has_vectors() const { return llvm::any_of(types_, llvm::IsaPred<mlir::VectorType>); }

bool Census::has_narrow_floats() const {
  return llvm::any_of(types_, [](Type type) { return is_float(type) && lane_bits(type) < 32; });
}

} // namespace cube::ir
