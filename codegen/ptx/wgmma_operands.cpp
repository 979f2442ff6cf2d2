#include "codegen/ptx/wgmma_operands.hpp"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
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

constexpr StringRef wgmma_key = "cube-wgmma";
constexpr StringRef wait_key = "cube-wgmma-wait";

bool is_wgmma(const Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call != nullptr && call->hasFnAttr(wgmma_key);
}

/// The groups that may still be running after the instruction.
size_t pending_after(const Instruction& instruction) {
  size_t pending = many_groups;
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      call && call->hasFnAttr(wait_key))
    llvm::to_integer(call->getFnAttr(wait_key).getValueAsString(), pending);
  return pending;
}

/// The arguments that hold the left operand. The accumulator comes last, and descriptors have 64
/// bits.
llvm::SmallVector<llvm::Use*> left_words(llvm::CallInst& wgmma) {
  const llvm::Type* accumulator = wgmma.getType();
  const size_t results = accumulator->isStructTy() ? accumulator->getStructNumElements() : 0;
  llvm::SmallVector<llvm::Use*> words;
  for (llvm::Use& use : wgmma.args())
    if (use.getOperandNo() + results < wgmma.arg_size() && use->getType()->isIntegerTy(32))
      words.push_back(&use);
  return words;
}

/// What may execute between the start of `wgmma` and a wait that ends it.
Instructions executed_during(const Instruction& wgmma) {
  // An instruction, and the groups that have been committed from the wgmma's on.
  using State = std::pair<const Instruction*, size_t>;
  llvm::SmallVector<State> waiting{{wgmma.getNextNode(), 1}};
  llvm::DenseSet<State> seen;
  Instructions found;
  while (!waiting.empty()) {
    const auto [at, groups] = waiting.pop_back_val();
    if (!seen.insert({at, groups}).second) continue;
    found.insert(at);
    if (pending_after(*at) < groups) continue;
    const size_t later = std::min(groups + (is_wgmma(*at) ? 1 : 0), many_groups);
    if (!at->isTerminator()) {
      waiting.emplace_back(at->getNextNode(), later);
      continue;
    }
    for (const llvm::BasicBlock* next : llvm::successors(at))
      waiting.emplace_back(&next->front(), later);
  }
  return found;
}

bool only_moves_bits(const Instruction* made) {
  return llvm::isa<llvm::BitCastInst, llvm::TruncInst, llvm::ZExtInst, llvm::FreezeInst,
                   llvm::ExtractElementInst, llvm::InsertElementInst, llvm::ShuffleVectorInst,
                   llvm::ExtractValueInst>(made);
}

/// Whether the register of `word` is surely not written `during` a wgmma. A phi may share its
/// register with its inputs, and an instruction that only moves bits with its operands, so this
/// visits all that is connected so. A phi is written at the end of the blocks before it.
bool is_steady(const llvm::Value* word, const Instructions& during) {
  llvm::SmallVector<const llvm::Value*> waiting{word};
  Instructions seen;
  while (!waiting.empty()) {
    const auto* made = llvm::dyn_cast<Instruction>(waiting.pop_back_val());
    if (made == nullptr || !seen.insert(made).second) continue;
    const auto* phi = llvm::dyn_cast<llvm::PHINode>(made);
    const auto ends_during = [&](const llvm::BasicBlock* before) {
      return during.contains(before->getTerminator());
    };
    if (during.contains(made) || (phi != nullptr && llvm::any_of(phi->blocks(), ends_during)))
      return false;
    if (phi != nullptr || only_moves_bits(made))
      llvm::append_range(waiting, made->operand_values());
    for (const llvm::User* user : made->users())
      if (llvm::isa<llvm::PHINode>(user)) waiting.push_back(user);
  }
  return true;
}

void guard(llvm::CallInst& wgmma) {
  auto words = left_words(wgmma);
  if (words.empty()) return;
  const Instructions during = executed_during(wgmma);
  llvm::erase_if(words, [&](const llvm::Use* word) { return is_steady(word->get(), during); });
  if (words.empty()) return;

  llvm::IRBuilder<> ir(&wgmma);
  const auto assembly = [&](llvm::Type* result, StringRef text, StringRef constraints,
                            llvm::ArrayRef<llvm::Value*> operands) {
    auto* type = llvm::FunctionType::get(
        result, llvm::SmallVector<llvm::Type*>(operands.size(), ir.getInt32Ty()), false);
    return ir.CreateCall(llvm::InlineAsm::get(type, text, constraints, /*hasSideEffects=*/true),
                         operands);
  };
  if (during.contains(&wgmma)) {
    llvm::CallInst* wait = assembly(ir.getVoidTy(), "wgmma.wait_group.sync.aligned 0;", "", {});
    wait->setConvergent();
    wait->addFnAttr(wgmma_wait_note(ir.getContext(), 0));
  }
  // ptxas removes a plain move, but cannot know that this is zero.
  llvm::Value* zero =
      ir.CreateLShr(assembly(ir.getInt32Ty(), "mov.u32 $0, %dynamic_smem_size;", "=r", {}), 31);
  for (llvm::Use* word : words)
    word->set(assembly(ir.getInt32Ty(), "add.s32 $0, $1, $2;", "=r,r,r", {word->get(), zero}));
}

} // namespace

llvm::Attribute wgmma_note(llvm::LLVMContext& context) {
  return llvm::Attribute::get(context, wgmma_key);
}

llvm::Attribute wgmma_wait_note(llvm::LLVMContext& context, unsigned pending) {
  return llvm::Attribute::get(context, wait_key, std::to_string(pending));
}

void guard_wgmma_operands(llvm::Function& function) {
  for (Instruction& instruction : llvm::instructions(function))
    if (is_wgmma(instruction)) guard(llvm::cast<llvm::CallInst>(instruction));
}

} // namespace cube::ir
