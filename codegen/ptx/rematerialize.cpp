#include "codegen/ptx/rematerialize.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Transforms/Utils/Local.h>

namespace cube::ir {
namespace {

using llvm::BasicBlock;
using llvm::Instruction;

/// What a loop may hold.
constexpr size_t most_held = 40;
/// A value with so many uses serves enough others to be worth its register.
constexpr unsigned many_uses = 8;
constexpr unsigned longest_chain = 6;

bool is_cheap(const Instruction* instruction) {
  return instruction->getType()->isIntOrPtrTy() && !instruction->isIntDivRem() &&
         llvm::isa<llvm::BinaryOperator, llvm::ICmpInst, llvm::TruncInst, llvm::ZExtInst,
                   llvm::SExtInst, llvm::GetElementPtrInst>(instruction);
}

class Copier {
public:
  Copier(const llvm::Loop& loop, const llvm::DominatorTree& dominators) {
    llvm::SmallPtrSet<Instruction*, 32> held;
    for (BasicBlock* block : loop.blocks()) {
      for (Instruction& user : *block) {
        for (llvm::Use& use : user.operands()) {
          auto* value = llvm::dyn_cast<Instruction>(use.get());
          if (value == nullptr || loop.contains(value) || !consider(value, longest_chain)) continue;
          BasicBlock* place = place_for(use, loop, dominators);
          if (!loop.contains(place)) continue;
          uses_.emplace_back(&use, place);
          held.insert(value);
        }
      }
    }
    if (held.size() <= most_held) uses_.clear();
  }

  void run() {
    llvm::SmallVector<llvm::WeakTrackingVH> old;
    for (auto [use, place] : uses_) {
      old.emplace_back(use->get());
      use->set(copy(use->get(), place));
    }
    llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(old);
  }

private:
  /// Notes the value and the chain that gives it, as far as those are to be copied.
  bool consider(Instruction* value, unsigned depth) {
    if (copied_.contains(value)) return true;
    if (depth == 0 || !is_cheap(value) || value->hasNUsesOrMore(many_uses)) return false;
    for (llvm::Value* operand : value->operands())
      if (auto* source = llvm::dyn_cast<Instruction>(operand)) consider(source, depth - 1);
    copied_.insert(value);
    return true;
  }

  /// The block of the use, or the one before the inner loop that has it.
  static BasicBlock* place_for(const llvm::Use& use, const llvm::Loop& loop,
                               const llvm::DominatorTree& dominators) {
    auto* user = llvm::cast<Instruction>(use.getUser());
    auto* phi = llvm::dyn_cast<llvm::PHINode>(user);
    BasicBlock* block = phi != nullptr ? phi->getIncomingBlock(use) : user->getParent();
    for (const llvm::Loop* inner : loop.getSubLoops()) {
      if (inner->contains(block))
        return dominators.getNode(inner->getHeader())->getIDom()->getBlock();
    }
    return block;
  }

  llvm::Value* copy(llvm::Value* value, BasicBlock* place) {
    auto* original = llvm::dyn_cast<Instruction>(value);
    if (original == nullptr || !copied_.contains(original)) return value;
    if (Instruction* known = copies_.lookup({original, place})) return known;
    Instruction* made = original->clone();
    for (llvm::Use& operand : made->operands()) operand.set(copy(operand.get(), place));
    made->insertBefore(
        starts_.try_emplace(place, &*place->getFirstInsertionPt()).first->second->getIterator());
    return copies_[{original, place}] = made;
  }

  llvm::SmallVector<std::pair<llvm::Use*, BasicBlock*>> uses_;
  llvm::DenseSet<Instruction*> copied_;
  llvm::DenseMap<std::pair<Instruction*, BasicBlock*>, Instruction*> copies_;
  /// What was first in each block.
  llvm::DenseMap<BasicBlock*, Instruction*> starts_;
};

} // namespace

void rematerialize(llvm::Function& function) {
  if (function.isDeclaration()) return;
  const llvm::DominatorTree dominators(function);
  const llvm::LoopInfo loops(dominators);
  for (const llvm::Loop* loop : loops)
    if (!loop->isInnermost()) Copier(*loop, dominators).run();
}

} // namespace cube::ir
