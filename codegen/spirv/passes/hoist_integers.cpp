// Drivers leave in a loop what only one of its branches computes, such as the address of a guarded
// load. Integer arithmetic cannot fail, so it may run where the branch would not.

#include "codegen/spirv/passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

bool is_harmless(Operation* op) {
  return isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp,
             arith::OrIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRUIOp, arith::ShRSIOp,
             arith::MinUIOp, arith::MaxUIOp, arith::CmpIOp, arith::SelectOp, CastOp, UnitPosOp>(
             op) &&
         llvm::none_of(op->getOperandTypes(), is_float) && !is_float(op->getResult(0).getType());
}

} // namespace

LogicalResult hoist_integers(KernelOp kernel, const TargetInfo& /*target*/) {
  for (Operation* op : collect(kernel)) {
    auto loop = op->getParentOfType<LoopOp>();
    if (loop && is_harmless(op) && llvm::none_of(op->getOperands(), [&](Value operand) {
          return loop.getRegion().isAncestor(operand.getParentRegion());
        }))
      op->moveBefore(loop);
  }
  return mlir::success();
}

} // namespace cube::ir
