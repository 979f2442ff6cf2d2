#include "passes/unroll.hpp"
#include "passes/cost.hpp"
#include "passes/passes.hpp"
#include "passes/ranges.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Gives the operands of the copy's `cube.next`.
Values copy_body(Builder& ops, LoopOp loop, mlir::IRMapping& mapping) {
  for (Operation& op : loop.getBody()->without_terminator()) ops.clone(op, mapping);
  return llvm::map_to_vector(loop.next()->getOperands(),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// Emits copies of a loop's body. The state between them is whether the loop goes on, followed by
/// the carried values.
class Copier {
public:
  Copier(Builder& ops, LoopOp loop) : ops_(ops), loop_(loop), step_(signed_step(ops, loop)) {}

  /// The counter of the iteration that follows `iterations` others.
  Value counter_after(Value iterations) {
    return ops_.add(ops_.mul(iterations, step_), loop_.first());
  }

  /// If the iterations that are `left` are given, copies past them are skipped.
  Values copies(Value counter, uint64_t count, Values state, Value left = nullptr) {
    for (uint64_t i = 0; i < count; ++i) {
      const Value position = ops_.add(counter, ops_.mul(step_, i));
      if (left && i > 0) state[0] = ops_.both(state[0], ops_.compare(Predicate::ugt, left, i));
      state = if_going(state, [&] { return copy(position, state); });
    }
    return state;
  }

  /// A loop of `rounds` iterations, each of `factor` copies, that starts after `skipped` old
  /// iterations. If the old loop's `iterations` are given, the last round may be partial.
  Values rounds(Value skipped, Value rounds, uint64_t factor, const Values& state,
                Value iterations = nullptr) {
    return if_going(state, [&] {
      const Type type = rounds.getType();
      LoopOp loop = ops_.loop({ops_.zero(type), rounds, ops_.integer(type, 1)}, nullptr, state);
      loop.setIsFinal(true);
      const Builder::InsertionGuard guard(ops_);
      ops_.setInsertionPointToEnd(loop.getBody());
      Values inner(loop.carried());
      inner[0] = ops_.boolean(true);
      const Value done = ops_.add(ops_.mul(loop.counter(), factor), skipped);
      inner = copies(counter_after(done), factor, inner,
                     iterations ? ops_.sub(iterations, done) : nullptr);
      ops_.make<NextOp>(inner[0], inner);
      return Values(loop.getResults());
    });
  }

  Values if_going(const Values& state, Builder::Branch body) {
    if (is_constant(state[0], 1)) return body();
    return ops_.branch(state[0], ValueRange(state).getTypes(), body, [&] { return state; });
  }

private:
  Values copy(Value counter, ValueRange state) {
    mlir::IRMapping mapping;
    mapping.map(loop_.counter(), counter);
    mapping.map(loop_.carried(), state.drop_front());
    return copy_body(ops_, loop_, mapping);
  }

  Builder& ops_;
  LoopOp loop_;
  Value step_;
};

enum class Outcome : uint8_t { done, unknown_count, too_large };

Outcome unroll_loop(LoopOp loop, uint64_t& budget) {
  if (loop.getUnroll() == 1) {
    loop.removeUnrollAttr();
    loop.setIsFinal(true);
    return Outcome::done;
  }
  Builder ops(loop);
  const Value iterations = trip_count(ops, loop);
  const auto known = constant_of(iterations);
  const uint64_t asked = loop.getUnroll().value_or(1);
  if (asked == 0 && !known) return Outcome::unknown_count;

  const bool fully = known && (asked == 0 || known->ule(asked));
  const uint64_t factor = fully ? known->getZExtValue()
                                : std::min(asked, llvm::maxUIntN(lane_bits(iterations.getType())));
  const uint64_t cost = llvm::SaturatingMultiply(factor, total_cost(loop) - own_cost(loop));
  if (cost > budget) return Outcome::too_large;
  budget -= cost;

  Copier copier(ops, loop);
  Values state{ops.boolean(true)};
  llvm::append_range(state, loop.getInits());
  if (fully) {
    state = copier.copies(loop.first(), factor, state);
  } else {
    const Value whole =
        ops.fold<arith::DivUIOp>(iterations, ops.integer(iterations.getType(), factor));
    const Value done = ops.mul(whole, factor);
    const Value left = ops.sub(iterations, done);
    const Value none = ops.zero(iterations.getType());
    if (!known && needs_other_units(loop)) {
      // Units with different counts would reach a second loop at different iterations, and miss
      // each other.
      const Value partial = ops.convert(ops.compare(Predicate::ne, left, 0), iterations.getType());
      state = copier.rounds(none, ops.add(whole, partial), factor, state, iterations);
    } else {
      state = copier.rounds(none, whole, factor, state);
      if (!is_constant(left, 0)) state = copier.rounds(done, left, 1, state);
    }
  }
  replace(loop, ValueRange(state).drop_front());
  return Outcome::done;
}

SmallVector<LoopOp> outermost_marked(KernelOp kernel) {
  SmallVector<LoopOp> loops;
  kernel.walk<mlir::WalkOrder::PreOrder>([&](LoopOp loop) {
    if (!loop.getUnroll()) return mlir::WalkResult::advance();
    loops.push_back(loop);
    return mlir::WalkResult::skip();
  });
  return loops;
}

} // namespace

void unroll_by(LoopOp loop, uint64_t factor) {
  Builder ops(loop);
  const Value iterations = trip_count(ops, loop);
  Copier copier(ops, loop);
  Values state{ops.boolean(true)};
  llvm::append_range(state, loop.getInits());
  state = copier.rounds(ops.zero(iterations.getType()),
                        ops.shift_right(iterations, llvm::Log2_64(factor)), factor, state);
  for (uint64_t count = factor / 2; count != 0; count /= 2) {
    state[0] = ops.compare(Predicate::ne, ops.both(iterations, count), 0);
    state = copier.if_going(state, [&] {
      Values inner = state;
      inner[0] = ops.boolean(true);
      Value counter = copier.counter_after(ops.both(iterations, ~(2 * count - 1)));
      // LLVM hoists the copies' addresses out of an outer loop. Registers hold only a few.
      if (count >= 4 && loop->getParentOfType<LoopOp>() && lane_bits(counter.getType()) == 32)
        counter = ops.make<OpaqueOp>(counter);
      return copier.copies(counter, count, inner);
    });
  }
  replace(loop, ValueRange(state).drop_front());
}

void unroll_counted(LoopOp loop, uint64_t iterations) {
  Builder ops(loop);
  Values carried(loop.getInits());
  for (uint64_t i = 0; i < iterations; ++i) {
    mlir::IRMapping mapping;
    mapping.map(loop.carried(), carried);
    carried = copy_body(ops, loop, mapping);
    carried.erase(carried.begin());
  }
  replace(loop, carried);
}

LogicalResult unroll(KernelOp kernel, const TargetInfo& target) {
  const uint64_t cost = total_cost(kernel);
  if (cost > most_operations) {
    return mlir::emitError(kernel.getLoc())
           << "this kernel counts as " << cost << " operations, but the limit is "
           << most_operations << "; write long loops with cube_for, and helpers with cube_function";
  }
  uint64_t budget = most_operations - cost;
  // Outer loops go first, and folding then makes the bounds of others constant.
  for (auto loops = outermost_marked(kernel); !loops.empty(); loops = outermost_marked(kernel)) {
    bool progress = false;
    for (const LoopOp loop : loops) {
      const Outcome outcome = unroll_loop(loop, budget);
      if (outcome == Outcome::too_large) {
        return mlir::emitError(loop->getLoc())
               << "unrolling this loop takes the kernel past " << most_operations
               << " operations; use a smaller factor, as in unroll(8)";
      }
      progress |= outcome == Outcome::done;
    }
    if (!progress) {
      return mlir::emitError(loops[0].getLoc())
             << "this loop cannot be unrolled fully, because its range is not known at comptime; "
                "give a factor, as in unroll(4)";
    }
    if (failed(fold(kernel, target))) return mlir::failure();
  }
  return mlir::success();
}

} // namespace cube::ir
