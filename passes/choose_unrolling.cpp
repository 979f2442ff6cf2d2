// Which loops are unrolled though their author did not ask. unroll.cpp does the work.

#include "passes/cost.hpp"
#include "passes/passes.hpp"
#include "passes/ranges.hpp"
#include "passes/regions.hpp"
#include "passes/unroll.hpp"

namespace cube::ir {
namespace {

bool may_be_unrolled(LoopOp loop) { return loop.has_range() && !loop.getIsFinal(); }

bool has_break(LoopOp loop) { return !is_constant(loop.next().getGo(), 1); }

uint64_t body_cost(LoopOp loop) { return total_cost(loop) - own_cost(loop); }

/// The iterations of a loop whose range is constant.
std::optional<uint64_t> known_iterations(LoopOp loop) {
  if (!llvm::all_of(loop.getRange(), [](Value bound) { return constant_of(bound).has_value(); }))
    return std::nullopt;
  Builder ops(loop);
  const auto count = constant_of(trip_count(ops, loop));
  return count ? std::optional(count->getZExtValue()) : std::nullopt;
}

/// Whether the offset would be a constant if all loops around it were unrolled.
bool follows_counters(Value offset, int depth = 8) {
  if (const auto argument = dyn_cast<mlir::BlockArgument>(offset)) {
    auto loop = dyn_cast<LoopOp>(argument.getOwner()->getParentOp());
    return loop && loop.has_range() && offset == loop.counter();
  }
  Operation* op = offset.getDefiningOp();
  return depth > 0 && (isa<arith::ArithDialect>(op->getDialect()) || isa<CastOp>(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return follows_counters(operand, depth - 1); });
}

/// The arrays that unrolling could put in registers.
llvm::DenseSet<Value> promotable_arrays(KernelOp kernel) {
  constexpr uint64_t most_bytes = 512;
  llvm::DenseSet<Value> arrays;
  for (ArrayOp array : collect<ArrayOp>(kernel)) {
    if (array.getBytes() <= most_bytes && llvm::all_of(array->getUsers(), [](Operation* user) {
          const auto access = Access::of(user);
          return access && follows_counters(access->offset);
        }))
      arrays.insert(array);
  }
  return arrays;
}

/// What the accesses cost that unrolling this loop turns into registers.
uint64_t promoted_cost(LoopOp loop, const llvm::DenseSet<Value>& arrays) {
  uint64_t cost = 0;
  for_each_operation(loop, [&](Operation* op) {
    const auto access = Access::of(op);
    if (access && arrays.contains(access->memory) && !constant_of(access->offset))
      cost += own_cost(op);
  });
  return cost;
}

/// Unrolls a `cube_while` whose condition follows from constants, as that of a tree's levels does.
bool unroll_if_counted(LoopOp loop, Allowance& allowance) {
  constexpr uint64_t most_cost = 4000;
  constexpr uint64_t most_iterations = 33;
  if (loop.has_range() || loop.getIsFinal() || loop.getIsFunction()) return false;
  const auto iterations =
      count_iterations(loop, std::min(most_cost / body_cost(loop), most_iterations));
  if (!iterations || !allowance.take(*iterations * body_cost(loop))) return false;
  unroll_counted(loop, *iterations);
  return true;
}

} // namespace

LogicalResult unroll_short_loops(KernelOp kernel, const TargetInfo& target) {
  // What all copies of a body may cost.
  constexpr uint64_t short_loop = 2500;
  constexpr uint64_t array_loop = 8000;
  Allowance allowance(kernel);
  for (bool chosen = true; std::exchange(chosen, false);) {
    const llvm::DenseSet<Value> arrays = promotable_arrays(kernel);
    bool counted = false;
    for (LoopOp loop : innermost_loops(kernel)) {
      if (unroll_if_counted(loop, allowance)) {
        chosen = counted = true;
        continue;
      }
      const auto iterations = may_be_unrolled(loop) ? known_iterations(loop) : std::nullopt;
      if (!iterations) continue;
      const uint64_t saved = promoted_cost(loop, arrays);
      const uint64_t cost = llvm::SaturatingMultiply(*iterations, body_cost(loop) - saved);
      const bool pays = saved != 0 ? cost <= array_loop : cost <= short_loop && !has_break(loop);
      if (!pays || !allowance.take(cost)) continue;
      loop.setUnroll(0);
      chosen = true;
    }
    if (chosen && failed(unroll(kernel, target))) return mlir::failure();
    if (counted && failed(fold(kernel, target))) return mlir::failure();
  }
  return mlir::success();
}

LogicalResult unroll_inner_loops(KernelOp kernel, const TargetInfo& target) {
  // The copies of a load wait for memory together. Without loads only the loop's own test is saved.
  constexpr uint64_t largest_with_loads = 300;
  constexpr uint64_t largest_without = 40;
  // Three loads and little else leave registers for twice as many.
  constexpr uint64_t largest_by_eight = 75;
  Allowance allowance(kernel);
  bool changed = false;
  for (LoopOp loop : innermost_loops(kernel)) {
    // Counting the iterations of another step takes a division.
    if (!may_be_unrolled(loop) || !constant_of(loop.step()) || has_break(loop) ||
        needs_other_units(loop) || contains<CallOp>(loop))
      continue;
    const uint64_t cost = body_cost(loop);
    const bool loads = contains<LoadOp>(loop);
    const unsigned factor = loads && cost <= largest_by_eight ? 8 : 4;
    if (cost > (loads ? largest_with_loads : largest_without) ||
        !allowance.take(2 * cost * factor + own_cost(loop)))
      continue;
    unroll_by(loop, factor);
    changed = true;
  }
  return changed ? fold(kernel, target) : mlir::success();
}

} // namespace cube::ir
