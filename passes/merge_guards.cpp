// The members of a struct are accessed one by one, under one guard. In one branch, a back end can
// join them into a wide access:
//
//   x = load a[i] if g;  y = load a[i + 4] if g   =>   x, y = if g { load a[i]; load a[i + 4] }
//
// So can it the loads of a run of elements, where the run's last one is in bounds.

#include "passes/cost.hpp"
#include "passes/linear.hpp"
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

/// `first`, and the accesses of its kind to its memory that follow and that `join` it.
Run run_from(KernelOp kernel, Operation* first, const Access& access,
             llvm::function_ref<bool(const Access&)> joins) {
  constexpr unsigned widest_gap = 16;
  Run run{first};
  unsigned gap = 0;
  for (Operation* op = first->getNextNode(); op != nullptr && gap++ < widest_gap;
       op = op->getNextNode()) {
    const auto other = op->getName() == first->getName() ? Access::of(op) : std::nullopt;
    if (other && other->memory == access.memory && joins(*other)) {
      run.push_back(op);
      gap = 0;
    } else if (!commutes(kernel, op, access)) {
      break;
    }
  }
  return run;
}

/// A guard that is `base + added < length`.
struct Bound {
  static std::optional<Bound> of(Value guard) {
    auto test = guard ? guard.getDefiningOp<arith::CmpIOp>() : arith::CmpIOp();
    if (!test || test.getPredicate() != Predicate::ult) return std::nullopt;
    const auto [base, added] = split_constant(test.getLhs());
    return Bound{base, added, test.getRhs()};
  }

  Value base;
  int64_t added;
  Value length;
};

/// Whether `value` is defined before `point`, once the arithmetic that gives it has moved there.
bool bring_before(Value value, Operation* point, int depth = 6) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr || op->getBlock() != point->getBlock() || op->isBeforeInBlock(point))
    return true;
  if (depth == 0 ||
      !isa<arith::AddIOp, arith::MulIOp, arith::CmpIOp, arith::ConstantOp, CastOp>(op))
    return false;
  for (const Value operand : op->getOperands())
    if (!bring_before(operand, point, depth - 1)) return false;
  op->moveBefore(point);
  return true;
}

/// `first`, and the loads of the elements after its own; none if those are too few to pay.
Run consecutive_loads(KernelOp kernel, Operation* first, const Access& access,
                      Allowance& allowance) {
  constexpr size_t fewest = 4;
  constexpr int64_t most = 64;
  const auto own = isa<LoadOp>(first) ? Bound::of(access.guard()) : std::nullopt;
  if (!own) return {};
  int64_t next = own->added + 1;
  const Run run = run_from(kernel, first, access, [&](const Access& other) {
    const auto bound = Bound::of(other.guard());
    const bool follows = next - own->added < most && bound && bound->base == own->base &&
                         bound->length == own->length && bound->added == next;
    next += follows ? 1 : 0;
    return follows;
  });
  const auto can_move = [&](Operation* load) {
    return llvm::all_of(load->getOperands(), [&](Value x) { return bring_before(x, first); });
  };
  const bool pays = run.size() >= fewest && allowance.take(run.size() * own_cost(first));
  return pays && llvm::all_of(run, can_move) ? run : Run();
}

void test_at_once(const Run& run) {
  Builder ops(run.front());
  const auto test_of = [](Operation* load) {
    return llvm::cast<LoadOp>(load).getGuard().getDefiningOp<arith::CmpIOp>();
  };
  arith::CmpIOp last = test_of(run.back());
  const Value has_no_wrap =
      ops.compare(Predicate::ult, test_of(run.front()).getLhs(), last.getLhs());
  const auto copies = [&](bool is_guarded) {
    return llvm::map_to_vector(run, [&](Operation* load) -> Value {
      auto copy = llvm::cast<LoadOp>(ops.clone(*load));
      if (!is_guarded) copy.getGuardMutable().clear();
      return copy;
    });
  };
  const auto types =
      llvm::map_to_vector(run, [](Operation* op) { return op->getResultTypes()[0]; });
  const ValueRange loaded = ops.branch(
      ops.both(has_no_wrap, last), types, [&] { return copies(false); },
      [&] { return copies(true); });
  for (auto [load, value] : llvm::zip_equal(run, loaded)) replace(load, value);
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
  Allowance allowance(kernel);
  for (Operation* op : collect_if(kernel, llvm::IsaPred<LoadOp, StoreOp>)) {
    const auto access = merged.contains(op) ? std::nullopt : Access::of(op);
    if (!access || !access->guard() || bytes_of(access->type) >= widest_access) continue;
    const Run run = run_from(kernel, op, *access, [&](const Access& other) {
      return other.guard() == access->guard() &&
             split_displacement(other.offset).first == split_displacement(access->offset).first;
    });
    if (run.size() > 1) {
      merged.insert_range(run);
      merge(run, access->guard());
    } else if (const Run loads = consecutive_loads(kernel, op, *access, allowance);
               !loads.empty()) {
      merged.insert_range(loads);
      test_at_once(loads);
    }
  }
  return mlir::success();
}

} // namespace cube::ir
