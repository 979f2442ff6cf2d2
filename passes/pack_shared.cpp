// Two allocations may lie in the same bytes if a barrier that every live unit passes comes after
// the last use of one and before the first use of the other. In a loop the first is used again, so
// only barriers outside loops count.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Numbers the operations in the order of the text, and answers questions about that order.
class Timeline {
public:
  explicit Timeline(KernelOp kernel) {
    for (Operation* op : collect(kernel)) {
      const size_t time = times_.size();
      times_[op] = time;
      auto barrier = dyn_cast<BarrierOp>(op);
      if (barrier && barrier.getScope() != Sync::plane && !op->getParentOfType<LoopOp>())
        barriers_.push_back(op);
    }
  }

  [[nodiscard]] size_t time_of(Operation* op) const { return times_.at(op); }

  [[nodiscard]] bool ends_before(SharedOp first, SharedOp second) const {
    // What is done through an address or a tile cannot be followed, nor when a copy lands.
    if (llvm::any_of(first->getUsers(), llvm::IsaPred<AddressOp, TileOp>) ||
        llvm::any_of(first->getUsers(), is_async_store))
      return false;
    return llvm::any_of(barriers_, [&](Operation* barrier) {
      // A unit that skips the barrier must also skip what it guards against.
      mlir::Region* passed = barrier->getParentRegion();
      const auto is_before = [&](Operation* user) { return times_.at(user) < times_.at(barrier); };
      const auto is_behind = [&](Operation* user) {
        return !is_before(user) && passed->isAncestor(user->getParentRegion());
      };
      return llvm::all_of(first->getUsers(), is_before) &&
             llvm::all_of(second->getUsers(), is_behind);
    });
  }

private:
  llvm::DenseMap<Operation*, size_t> times_;
  SmallVector<Operation*> barriers_;
};

} // namespace

LogicalResult pack_shared(KernelOp kernel, const TargetInfo& target) {
  SmallVector<SharedOp> allocations = collect<SharedOp>(kernel);
  if (allocations.empty()) return mlir::success();
  const Timeline timeline(kernel);
  llvm::sort(allocations, [&](SharedOp a, SharedOp b) {
    return std::pair(b.getBytes(), timeline.time_of(a)) <
           std::pair(a.getBytes(), timeline.time_of(b));
  });

  // Each takes the lowest gap among those placed that it is alive with.
  SmallVector<SharedOp> placed;
  const auto start_of = [](SharedOp op) { return op.getStart().value_or(0); };
  uint64_t total = 0;
  for (SharedOp op : allocations) {
    uint64_t start = 0;
    for (SharedOp other : placed) {
      if (start + op.getBytes() <= start_of(other)) break;
      if (timeline.ends_before(op, other) || timeline.ends_before(other, op)) continue;
      start = std::max(
          start, llvm::alignTo(start_of(other) + other.getBytes(), op.getType().getAlignment()));
    }
    op.setStart(start);
    placed.insert(
        llvm::partition_point(placed, [&](SharedOp other) { return start_of(other) <= start; }),
        op);
    total = std::max(total, start + op.getBytes());
  }
  if (total > target.features.max_shared_bytes) {
    return mlir::emitError(allocations[0].getLoc())
           << "shared memory needs " << total << " bytes, but " << target.name << " offers "
           << target.features.max_shared_bytes << "; use a smaller tile";
  }
  kernel.setSharedBytes(total);
  return mlir::success();
}

} // namespace cube::ir
