// Upstream's CSE keeps no hashes, so each probe and each growth of its table reads operations all
// over the kernel. This keeps them, and reads an earlier operation only if its hash agrees.

#include "passes/passes.hpp"

#include <llvm/ADT/DenseSet.h>

namespace cube::ir {
namespace {

using Equivalence = mlir::OperationEquivalence;

/// Ordered, so that a block has the greatest effect of its operations.
enum class Effect : uint8_t { none, reads, other, writes };

Effect own_effect(Operation* op) {
  auto declared = dyn_cast<mlir::MemoryEffectOpInterface>(op);
  if (!declared)
    return op->hasTrait<mlir::OpTrait::HasRecursiveMemoryEffects>() ? Effect::none : Effect::writes;
  SmallVector<mlir::MemoryEffects::EffectInstance, 2> all;
  declared.getEffects(all);
  Effect most = Effect::none;
  for (const mlir::MemoryEffects::EffectInstance& one : all) {
    if (isa<mlir::MemoryEffects::Write>(one.getEffect())) return Effect::writes;
    most = std::max(most, isa<mlir::MemoryEffects::Read>(one.getEffect()) ? Effect::reads
                                                                          : Effect::other);
  }
  return most;
}

struct Known {
  Operation* op;
  unsigned hash;
  /// For a read, it numbers the stretch of its block between two writes. Otherwise it is 0.
  unsigned stretch;
};

struct KnownInfo {
  using Pointer = llvm::DenseMapInfo<Operation*>;
  static constexpr unsigned no_stretch = UINT_MAX;

  // NOLINTBEGIN(readability-identifier-naming): DenseSet's names
  static Known getEmptyKey() { return {Pointer::getEmptyKey(), 0, no_stretch}; }
  static Known getTombstoneKey() { return {Pointer::getTombstoneKey(), 1, no_stretch}; }
  static unsigned getHashValue(const Known& known) { return known.hash; }
  static bool isEqual(const Known& a, const Known& b) {
    return a.hash == b.hash && a.stretch == b.stretch &&
           (a.op == b.op || Equivalence::isEquivalentTo(a.op, b.op, Equivalence::IgnoreLocations));
  }
  // NOLINTEND(readability-identifier-naming)
};

class Merger {
public:
  explicit Merger(KernelOp kernel) {
    visit(*kernel.getBody());
    for (Operation* op : needless_) op->erase();
  }

private:
  Effect visit(Block& block) {
    Effect most = Effect::none;
    unsigned stretch = ++stretches_;
    for (Operation& op : block) {
      prefetch_around(&op);
      const Effect effect = std::max(own_effect(&op), visit_regions(&op));
      most = std::max(most, effect);
      if (effect == Effect::writes) stretch = ++stretches_;
      if (op.hasTrait<mlir::OpTrait::IsTerminator>()) continue;
      if (mlir::isOpTriviallyDead(&op)) {
        needless_.push_back(&op);
      } else if (effect == Effect::none) {
        merge(&op, 0);
      } else if (effect == Effect::reads && op.getNumRegions() == 0) {
        merge(&op, stretch);
      }
    }
    return most;
  }

  /// What a region computes is forgotten at its end.
  Effect visit_regions(Operation* op) {
    Effect most = Effect::none;
    for (mlir::Region& region : op->getRegions()) {
      const size_t before = in_order_.size();
      if (!region.empty()) most = std::max(most, visit(region.front()));
      while (in_order_.size() > before) known_.erase(in_order_.pop_back_val());
    }
    return most;
  }

  void merge(Operation* op, unsigned stretch) {
    const llvm::hash_code hash =
        Equivalence::computeHash(op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
                                 Equivalence::IgnoreLocations);
    const auto [first, is_new] =
        known_.insert({op, static_cast<unsigned>(llvm::hash_combine(hash, stretch)), stretch});
    if (is_new) {
      if (!isa<KernelOp>(op->getParentOp())) in_order_.push_back(*first);
      return;
    }
    if (isa<mlir::UnknownLoc>(first->op->getLoc())) first->op->setLoc(op->getLoc());
    op->replaceAllUsesWith(first->op);
    needless_.push_back(op);
  }

  llvm::DenseSet<Known, KnownInfo> known_;
  /// Those of `known_` that lie in a branch or a loop.
  SmallVector<Known> in_order_;
  SmallVector<Operation*> needless_;
  unsigned stretches_ = 0;
};

} // namespace

void merge_equal(KernelOp kernel) { const Merger merger(kernel); }

} // namespace cube::ir
