#include "codegen/ptx/dependent_launch.hpp"
#include "codegen/ptx/assembly.hpp"

namespace cube::ir {
namespace {

bool must_wait(Operation* op) {
  if (const auto access = Access::of(op)) return access->space() == Space::global;
  return isa<TensorLoadOp, TensorStoreOp, BulkLoadOp, BulkStoreOp, InlinePtxOp, PrintOp, CallOp,
             RetireOp>(op);
}

} // namespace

size_t count_before_buffers(ArrayRef<Operation*> operations) {
  return operations.take_until([](Operation* op) { return any_operation(op, must_wait); }).size();
}

// LLVM and ptxas both move a load of read-only memory above the wait. Neither moves it above a
// return, and they cannot know that this one is never taken.
void wait_for_earlier_kernels(llvm::IRBuilder<>& ir) {
  IrValue bytes = Assembly(ir, 1).emit("griddepcontrol.wait; mov.u32 $0, %dynamic_smem_size;")[0];
  llvm::Function* function = ir.GetInsertBlock()->getParent();
  auto* never = llvm::BasicBlock::Create(ir.getContext(), "never", function);
  auto* rest = llvm::BasicBlock::Create(ir.getContext(), "waited", function);
  ir.CreateCondBr(ir.CreateIsNeg(bytes), never, rest);
  ir.SetInsertPoint(never);
  ir.CreateRetVoid();
  ir.SetInsertPoint(rest);
}

} // namespace cube::ir
