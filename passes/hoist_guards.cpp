// An index that is linear in a loop's counter is in bounds throughout if it is at both ends. So
// that is tested once, and picks a copy of the loop that lacks those guards:
//
//   for k in 0..n { a[s + k] if s + k < len }
//     =>   if s + n - 1 < len { for k in 0..n { a[s + k] } } else { the loop as it was }
//
// The ends are computed in 64 bits from 32-bit parts, so an index that wraps fails the test.

#include "passes/cost.hpp"
#include "passes/linear.hpp"
#include "passes/passes.hpp"
#include "passes/ranges.hpp"
#include "passes/regions.hpp"

#include <llvm/ADT/MapVector.h>
#include <mlir/IR/IRMapping.h>

namespace cube::ir {
namespace {

/// The guards of one length whose indices differ by constants. Only the outer two are tested.
struct Group {
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
  SmallVector<InBoundsOp> guards;
};
/// By the index without its constant, and the length.
using Groups = llvm::MapVector<std::pair<Value, Value>, Group>;

/// Whether the condition compares the counter, as in `cube_if (i < n) a[i]`. The guards under it
/// are likely to fail at an end of the range.
bool tests_counter(Value condition, Linear& linear, int depth = 4) {
  Operation* op = condition.getDefiningOp();
  if (op == nullptr || depth == 0) return false;
  if (isa<arith::CmpIOp, InBoundsOp>(op)) {
    return !linear.is_invariant(condition) &&
           llvm::all_of(op->getOperands(), [&](Value side) { return linear.is_linear(side); });
  }
  return llvm::any_of(op->getOperands(), [&](Value part) {
    return part.getType().isInteger(1) && tests_counter(part, linear, depth - 1);
  });
}

/// An i32 that is extended to be an index stands for it, since it is tested to be below 2^31.
Value without_extension(Value index) {
  auto cast = index.getDefiningOp<CastOp>();
  return cast && cast.getValue().getType().isInteger(32) && index.getType().isInteger(64)
             ? cast.getValue()
             : index;
}

void find_guards(Block& block, Linear& linear, Groups& groups) {
  for (Operation& op : block) {
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      if (tests_counter(branch.getCondition(), linear)) continue;
      find_guards(*branch.thenBlock(), linear, groups);
      if (branch.elseBlock() != nullptr) find_guards(*branch.elseBlock(), linear, groups);
    }
    auto guard = dyn_cast<InBoundsOp>(op);
    if (!guard || guard->use_empty() || !linear.is_invariant(guard.getLength())) continue;
    const Value index = without_extension(guard.getIndex());
    if (lane_bits(index.getType()) < 32 || !linear.is_linear(index)) continue;
    const auto [rest, added] = split_constant(index);
    Group& group = groups[{rest, guard.getLength()}];
    group.least = std::min(group.least, added);
    group.most = std::max(group.most, added);
    group.guards.push_back(guard);
  }
}

/// How far the counter gets from its first value. It may be too much if the step is not a constant,
/// since a division would cost more than a short loop's guards.
Value span_of(Builder& ops, LoopOp loop) {
  const Value all = ops.add(distance_left(ops, loop, loop.first()), ~uint64_t{0});
  const auto step = constant_of(loop.step());
  return step && step->ugt(1) ? ops.sub(all, ops.fold<arith::RemUIOp>(all, loop.step())) : all;
}

/// Whether all guards hold in all iterations.
Value all_hold(Builder& ops, LoopOp loop, Linear& linear, const Groups& groups) {
  Value holds = ops.boolean(true);
  const auto require = [&](Predicate order, Value a, Value b) {
    holds = ops.both(holds, ops.compare(order, a, b));
  };
  const auto widened = [&](Value part, bool is_signed) {
    const Value wide =
        ops.convert(ops.convert(part, ops.getI32Type()), ops.getI64Type(), is_signed);
    if (part.getType() == wide.getType()) require(Predicate::eq, part, wide);
    return wide;
  };
  const Value span = widened(span_of(ops, loop), false);
  for (const auto& [key, group] : groups) {
    const auto [index, length] = key;
    const Value slope = widened(linear.slope(ops, index), true);
    const Value forward = ops.mul(slope, span);
    const Value travel =
        ops.select(counts_down(ops, loop), ops.sub(ops.zero(forward.getType()), forward), forward);
    Value limit = ops.convert(linear.at_first(ops, length), ops.getI64Type());
    if (index.getType() != length.getType())
      limit = ops.combine(Combiner::min, false, limit, ops.integer(limit.getType(), INT32_MAX));

    const Value low =
        widened(ops.add(linear.at_first(ops, index), static_cast<uint64_t>(group.least)), false);
    const Value high = ops.add(low, static_cast<uint64_t>(group.most - group.least));
    require(Predicate::ult, ops.add(high, travel), limit);
    const auto known = constant_of(slope);
    if (known && !known->isNegative() && is_constant(counts_down(ops, loop), 0)) continue;
    require(Predicate::ult, high, limit);
    require(Predicate::ult, ops.add(low, travel), limit);
  }
  return holds;
}

void hoist(LoopOp loop, Linear& linear, const Groups& groups) {
  Builder ops(loop);
  const auto without_guards = [&] {
    const Value always = ops.boolean(true);
    mlir::IRMapping copies;
    Operation* copy = ops.clone(*loop, copies);
    for (const Group& group : llvm::make_second_range(groups)) {
      for (InBoundsOp guard : group.guards)
        copies.lookup(guard.getResult()).replaceAllUsesWith(always);
    }
    return Values(copy->getResults());
  };
  const auto with_guards = [&] {
    auto copy = llvm::cast<LoopOp>(ops.clone(*loop));
    copy.setIsFinal(true);
    return Values(copy.getResults());
  };
  replace(loop, ops.branch(all_hold(ops, loop, linear, groups), loop.getResultTypes(),
                           without_guards, with_guards));
}

} // namespace

LogicalResult hoist_guards(KernelOp kernel, const TargetInfo& target) {
  constexpr uint64_t largest_loop = 2000;
  if (kernel.getUnchecked()) return mlir::success();
  Allowance allowance(kernel);
  bool changed = false;
  for (LoopOp loop : innermost_loops(kernel)) {
    // Units that took different copies would miss each other.
    if (!loop.has_range() || lane_bits(loop.counter().getType()) < 32 || needs_other_units(loop))
      continue;
    // A CPU gains more from `take_turns` in a loop that strides by the cube or the grid.
    const auto step = constant_of(loop.step());
    if (target.backend == TargetInfo::Backend::host && kernel.units() > 1 &&
        (!step || step->uge(kernel.units())))
      continue;
    Linear linear(loop);
    Groups groups;
    find_guards(*loop.getBody(), linear, groups);
    const uint64_t cost = total_cost(loop);
    if (groups.empty() || cost > largest_loop || !allowance.take(cost)) continue;
    hoist(loop, linear, groups);
    changed = true;
  }
  return changed ? fold(kernel, target) : mlir::success();
}

} // namespace cube::ir
