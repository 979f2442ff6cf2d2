#include "codegen/llvm/pieces.hpp"
#include "passes/cost.hpp"

#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/IR/CFG.h>
#include <llvm/Transforms/Utils/CodeExtractor.h>

namespace cube::ir {
namespace {

/// A kernel that costs more is split; see passes/cost.hpp. The library's cost under half of this.
constexpr uint64_t most_unsplit = 15'000;

/// A stack slot that the piece alone uses can become a register there.
void sink_stack_slots(llvm::Function& piece) {
  auto* call = llvm::cast<llvm::CallInst>(piece.user_back());
  for (llvm::Argument& parameter : piece.args()) {
    auto* slot = dyn_cast<llvm::AllocaInst>(call->getArgOperand(parameter.getArgNo()));
    // An array is bytes, and may keep them from one call to the next.
    if (slot == nullptr || !slot->hasOneUse() || slot->getAllocatedType()->isArrayTy()) continue;
    call->setArgOperand(parameter.getArgNo(), llvm::PoisonValue::get(slot->getType()));
    slot->moveBefore(piece.getEntryBlock().begin());
    parameter.replaceAllUsesWith(slot);
  }
}

} // namespace

Pieces::Pieces(KernelOp kernel, llvm::IRBuilder<>& ir, uint64_t piece_cost,
               bool (*stays)(Operation*))
    : ir_(ir), piece_cost_(piece_cost),
      splits_(piece_cost != 0 && total_cost(kernel) > most_unsplit) {
  if (!splits_) return;
  for_each_operation(kernel, [&](Operation* op) {
    if (!stays(op)) return;
    while (op != kernel && staying_.insert(op).second) op = op->getParentOp();
  });
}

llvm::BasicBlock* Pieces::begin_block() {
  llvm::BasicBlock* block = new_block(ir_, "piece");
  ir_.CreateBr(block);
  ir_.SetInsertPoint(block);
  return block;
}

void Pieces::emit(ArrayRef<Operation*> operations, llvm::function_ref<void(Operation*)> emit) {
  if (!splits_) return (void)llvm::for_each(operations, emit);
  llvm::BasicBlock* first = begin_block();
  uint64_t before = cost_;
  const auto end_piece = [&](uint64_t least) {
    if (cost_ - before < least) return;
    pieces_.push_back({first, begin_block()});
    first = begin_block();
    cost_ = before;
  };
  for (Operation* op : operations) {
    const bool stays = staying_.contains(op);
    if (stays) end_piece(piece_cost_ / 10);
    emit(op);
    cost_ += own_cost(op);
    if (stays) {
      first = begin_block();
      before = cost_;
    }
    end_piece(piece_cost_);
  }
}

void Pieces::emit(Block& block, llvm::function_ref<void(Operation*)> emit) {
  SmallVector<Operation*> operations;
  for (Operation& op : block)
    if (!op.hasTrait<mlir::OpTrait::IsTerminator>()) operations.push_back(&op);
  this->emit(operations, emit);
}

void Pieces::extract(bool joins_results) {
  std::map<llvm::Function*, llvm::CodeExtractorAnalysisCache> caches;
  for (const auto& [first, after] : pieces_) {
    llvm::df_iterator_default_set<llvm::BasicBlock*> seen;
    seen.insert(after);
    SmallVector<llvm::BasicBlock*> blocks;
    for (llvm::BasicBlock* block : llvm::depth_first_ext(first, seen)) blocks.push_back(block);
    llvm::Function* whole = first->getParent();
    llvm::CodeExtractor extractor(blocks, nullptr, joins_results, nullptr, nullptr, nullptr, false,
                                  /*AllowAlloca=*/false, nullptr, "piece");
    llvm::SetVector<llvm::Value*> inputs;
    llvm::SetVector<llvm::Value*> outputs;
    if (joins_results) extractor.findInputsOutputs(inputs, outputs, {});
    for (llvm::Value* input : inputs) extractor.excludeArgFromAggregate(input);
    llvm::Function* piece =
        extractor.extractCodeRegion(caches.try_emplace(whole, *whole).first->second);
    if (piece == nullptr) continue;
    piece->setName("piece");
    piece->addFnAttr(llvm::Attribute::NoInline);
    for (const char* of_kernels : {"nvvm.reqntid", "nvvm.cluster_dim", "nvvm.minctasm"})
      piece->removeFnAttr(of_kernels);
    if (whole->isConvergent()) piece->setConvergent();
    sink_stack_slots(*piece);
  }
}

} // namespace cube::ir
