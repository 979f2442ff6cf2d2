#include "codegen/ptx/wgmma_operands.hpp"

#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/CFG.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>

namespace cube::ir {
namespace {

using llvm::Instruction;
using llvm::StringRef;
using Instructions = llvm::DenseSet<const llvm::Value*>;

/// More groups than a wait may leave pending.
constexpr size_t many_groups = 8;

/// Empty unless the instruction is inline PTX.
StringRef text_of(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr || !call->isInlineAsm()) return {};
  return llvm::cast<llvm::InlineAsm>(call->getCalledOperand())->getAsmString();
}

/// The operands that hold the left factor. The sums come last, and descriptors have 64 bits.
llvm::SmallVector<llvm::Use*> left_words(llvm::CallInst& product) {
  const llvm::Type* sums = product.getType();
  const size_t results = sums->isStructTy() ? sums->getStructNumElements() : 0;
  llvm::SmallVector<llvm::Use*> words;
  for (llvm::Use& use : product.args())
    if (use.getOperandNo() + results < product.arg_size() && use->getType()->isIntegerTy(32))
      words.push_back(&use);
  return words;
}

/// What may execute between the start of `product` and a wait that ends it.
Instructions executed_during(const Instruction& product) {
  // An instruction, and the groups that have been committed from the product's on.
  using State = std::pair<const Instruction*, size_t>;
  const auto commits = [](StringRef text) { return text.count("wgmma.commit_group"); };
  llvm::SmallVector<State> waiting{{product.getNextNode(), commits(text_of(product))}};
  llvm::DenseSet<State> seen;
  Instructions found;
  while (!waiting.empty()) {
    const auto [at, groups] = waiting.pop_back_val();
    if (!seen.insert({at, groups}).second) continue;
    found.insert(at);
    StringRef text = text_of(*at);
    const size_t later = std::min(groups + commits(text), many_groups);
    if (size_t pending = 0; text.consume_front("wgmma.wait_group.sync.aligned ") &&
                            !text.consumeInteger(10, pending) && pending < groups)
      continue;
    if (!at->isTerminator()) {
      waiting.emplace_back(at->getNextNode(), later);
      continue;
    }
    for (const llvm::BasicBlock* next : llvm::successors(at))
      waiting.emplace_back(&next->front(), later);
  }
  return found;
}

/// Whether the register of `value` is surely not written `during` a product. A phi shares its
/// register with its inputs, and an instruction that only moves bits with its operands.
bool is_steady(const llvm::Value* value, const Instructions& during) {
  const auto* made = llvm::dyn_cast<Instruction>(value);
  if (made == nullptr) return true;
  if (llvm::isa<llvm::PHINode>(made) || during.contains(made) ||
      llvm::any_of(made->users(), llvm::IsaPred<llvm::PHINode>))
    return false;
  const bool moves = llvm::isa<llvm::BitCastInst, llvm::TruncInst, llvm::ZExtInst, llvm::FreezeInst,
                               llvm::ExtractElementInst, llvm::InsertElementInst,
                               llvm::ShuffleVectorInst, llvm::ExtractValueInst>(made);
  return !moves || llvm::all_of(made->operands(),
                                [&](const llvm::Value* from) { return is_steady(from, during); });
}

void guard(llvm::CallInst& product) {
  auto words = left_words(product);
  if (words.empty()) return;
  const Instructions during = executed_during(product);
  llvm::erase_if(words, [&](const llvm::Use* word) { return is_steady(word->get(), during); });
  if (words.empty()) return;

  llvm::IRBuilder<> ir(&product);
  const auto assembly = [&](llvm::Type* result, StringRef text, StringRef constraints,
                            llvm::ArrayRef<llvm::Value*> operands) {
    auto* type = llvm::FunctionType::get(
        result, llvm::SmallVector<llvm::Type*>(operands.size(), ir.getInt32Ty()), false);
    return ir.CreateCall(llvm::InlineAsm::get(type, text, constraints, /*hasSideEffects=*/true),
                         operands);
  };
  if (during.contains(&product))
    assembly(ir.getVoidTy(), "wgmma.wait_group.sync.aligned 0;", "", {})->setConvergent();
  // ptxas removes a plain move, but cannot know that this is zero.
  llvm::Value* zero =
      ir.CreateLShr(assembly(ir.getInt32Ty(), "mov.u32 $0, %dynamic_smem_size;", "=r", {}), 31);
  for (llvm::Use* word : words)
    word->set(assembly(ir.getInt32Ty(), "add.s32 $0, $1, $2;", "=r,r,r", {word->get(), zero}));
}

} // namespace

void guard_wgmma_operands(llvm::Function& function) {
  for (Instruction& instruction : llvm::instructions(function))
    if (text_of(instruction).contains("wgmma.mma_async"))
      guard(llvm::cast<llvm::CallInst>(instruction));
}

} // namespace cube::ir
