#include "codegen/host/phases.hpp"
#include "codegen/llvm/effects.hpp"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/InstIterator.h>

namespace cube::ir {
namespace {

constexpr unsigned not_started = 0;
constexpr unsigned finished = ~0U;

} // namespace

void Phases::each_plane(IrValue count, llvm::function_ref<void(IrValue)> body) {
  emit_count(ir_, ir_.getInt32(0), count, [&](IrValue plane) { body(plane_ = plane); });
}

void Phases::run(llvm::function_ref<void(IrValue)> body) {
  if (!has_barriers_) return each_plane(ir_.getInt32(planes_), body);

  IrValue states = stack_slot(ir_, llvm::ArrayType::get(ir_.getInt32Ty(), planes_));
  ir_.CreateMemSet(states, ir_.getInt8(not_started), planes_ * sizeof(uint32_t), llvm::Align(4));
  waiting_ = stack_slot(ir_, ir_.getInt1Ty());
  emit_loop(ir_, {}, [&](IrValues& /*none*/) {
    ir_.CreateStore(ir_.getFalse(), waiting_);
    each_plane(ir_.getInt32(planes_), [&](IrValue /*plane*/) {
      state_ = ir_.CreateGEP(ir_.getInt32Ty(), states, plane_);
      llvm::BasicBlock* next_plane = new_block(ir_, "next_plane");
      llvm::BasicBlock* start = new_block(ir_, "start");
      resume_ = ir_.CreateSwitch(ir_.CreateLoad(ir_.getInt32Ty(), state_), next_plane);
      resume_->addCase(ir_.getInt32(not_started), start);
      ir_.SetInsertPoint(start);
      body(plane_);
      stop_at(finished);
      ir_.SetInsertPoint(next_plane);
    });
    return ir_.CreateLoad(ir_.getInt1Ty(), waiting_);
  });
}

void Phases::stop_at(unsigned state) {
  ir_.CreateStore(ir_.getInt32(state), state_);
  ir_.CreateBr(resume_->getDefaultDest());
}

void Phases::barrier() {
  if (!has_barriers_) return;
  const unsigned state = resume_->getNumCases();
  ir_.CreateStore(ir_.getTrue(), waiting_);
  stop_at(state);
  llvm::BasicBlock* after = new_block(ir_, "after_barrier");
  resume_->addCase(ir_.getInt32(state), after);
  ir_.SetInsertPoint(after);
}

uint64_t Phases::reserve(uint64_t bytes) {
  return std::exchange(scratch_bytes_,
                       scratch_bytes_ +
                           llvm::alignTo(bytes * (has_barriers_ ? planes_ : 1), alignment));
}

IrValue Phases::part(llvm::IRBuilder<>& ir, uint64_t offset, uint64_t bytes, IrValue plane) const {
  IrValue start = ir.CreatePtrAdd(scratch_, ir.getInt64(offset));
  if (!has_barriers_) return start;
  return ir.CreatePtrAdd(start,
                         ir.CreateMul(ir.CreateZExt(plane, ir.getInt64Ty()), ir.getInt64(bytes)));
}

void Phases::spill() {
  if (resume_ == nullptr) return;
  llvm::Function& function = *resume_->getFunction();
  // A phase is entered from the switch, so no earlier phase dominates it.
  const llvm::DominatorTree dominators(function);
  for (llvm::Instruction* value :
       llvm::to_vector(llvm::make_pointer_range(llvm::instructions(function)))) {
    SmallVector<llvm::Use*> later;
    for (llvm::Use& use : value->uses()) {
      if (!dominators.dominates(value, use)) later.push_back(&use);
    }
    if (later.empty()) continue;

    llvm::IRBuilder<> ir(resume_);
    const llvm::TypeSize bytes = function.getDataLayout().getTypeAllocSize(value->getType());
    IrValue home = part(ir, reserve(bytes), bytes, plane_);
    const llvm::Align align(llvm::MinAlign(bytes, alignment));
    ir.SetInsertPoint(isa<llvm::PHINode>(value) ? value->getParent()->getFirstInsertionPt()
                                                : std::next(value->getIterator()));
    ir.CreateAlignedStore(value, home, align);
    for (llvm::Use* use : later) {
      auto* user = llvm::cast<llvm::Instruction>(use->getUser());
      auto* phi = dyn_cast<llvm::PHINode>(user);
      ir.SetInsertPoint(phi != nullptr ? phi->getIncomingBlock(*use)->getTerminator() : user);
      use->set(ir.CreateAlignedLoad(value->getType(), home, align));
    }
  }
}

} // namespace cube::ir
