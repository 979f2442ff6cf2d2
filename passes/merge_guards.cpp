// The members of a struct are accessed one by one, under one guard. In one branch, a back end can
// join them into a wide access:
//
//   x = load a[i] if g;  y = load a[i + 4] if g   =>   x, y = if g { load a[i]; load a[i + 4] }

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

using Run = SmallVector<Operation*>;

/// Whether `op` and an access give the same results in either order.
bool commutes(KernelOp kernel, Operation* op, const Access& access) {
  const auto other = Access::of(op);
  if (!other) return op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op);
  if (isa<AtomicOp>(op)) return false;
  if (other->space() != access.space()) return true;
  // The arguments of a function may be one buffer.
  return access.space() == Space::global && kernel.getDisjoint() &&
         other->memory != access.memory &&
         Value(access.memory).getParentBlock() == kernel.getBody();
}

/// `first`, and the accesses like it that follow.
Run run_from(KernelOp kernel, Operation* first, const Access& access) {
  constexpr unsigned widest_gap = 16;
  Run run{first};
  unsigned gap = 0;
  for (Operation* op = first->getNextNode(); op != nullptr && gap++ < widest_gap;
       op = op->getNextNode()) {
    const auto other = op->getName() == first->getName() ? Access::of(op) : std::nullopt;
    if (other && other->memory == access.memory && other->guard() == access.guard() &&
        split_displacement(other->offset).first == split_displacement(access.offset).first) {
      run.push_back(op);
      gap = 0;
    } else if (!commutes(kernel, op, access)) {
      break;
    }
  }
  return run;
}

/// Loads move up to the first, and stores down to the last.
void merge(const Run& run, Value guard) {
  Builder ops(isa<LoadOp>(run.front()) ? run.front() : run.back());
  Values loaded;
  for (Operation* op : run) llvm::append_range(loaded, op->getResults());
  const auto inside = [&] {
    Values results;
    for (Operation* op : run) {
      const Value offset = Access::of(op)->offset; // NOLINT(*-optional-access): see run_from
      const auto [rest, displacement] = split_displacement(offset);
      const Value again = ops.add(rest, displacement);
      Operation* copy = ops.clone(*op);
      llvm::TypeSwitch<Operation*>(copy).Case<LoadOp, StoreOp>([&](auto access) {
        access.getOffsetMutable().set(again);
        access.getGuardMutable().clear();
      });
      llvm::append_range(results, copy->getResults());
    }
    return results;
  };
  const auto outside = [&] {
    return llvm::map_to_vector(loaded, [&](Value value) { return ops.zero(value.getType()); });
  };
  const ValueRange merged = ops.branch(guard, ValueRange(loaded).getTypes(), inside, outside);
  for (auto [old, result] : llvm::zip_equal(loaded, merged)) old.replaceAllUsesWith(result);
  for (Operation* op : run) op->erase();
}

} // namespace

LogicalResult merge_guards(KernelOp kernel, const TargetInfo& /*target*/) {
  constexpr unsigned widest_access = 16;
  llvm::DenseSet<Operation*> merged;
  for (Operation* op : collect_if(kernel, llvm::IsaPred<LoadOp, StoreOp>)) {
    const auto access = merged.contains(op) ? std::nullopt : Access::of(op);
    if (!access || !access->guard() || bytes_of(access->type) >= widest_access) continue;
    const Run run = run_from(kernel, op, *access);
    if (run.size() == 1) continue;
    merged.insert_range(run);
    merge(run, access->guard());
  }
  return mlir::success();
}

} // namespace cube::ir
