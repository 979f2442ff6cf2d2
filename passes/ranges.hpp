#pragma once

// The arithmetic of a loop's range, in forms that never wrap.

#include "ir/build.hpp"

namespace cube::ir {

inline Value counts_down(Builder& ops, LoopOp loop) {
  return loop.getDown() ? loop.getDown() : ops.boolean(false);
}

/// Whether the loop has a first iteration.
inline Value has_iterations(Builder& ops, LoopOp loop) {
  const Predicate less = loop.getIsSigned() ? Predicate::slt : Predicate::ult;
  const Value ordered =
      ops.select(counts_down(ops, loop), ops.compare(less, loop.limit(), loop.first()),
                 ops.compare(less, loop.first(), loop.limit()));
  return ops.both(ordered, ops.compare(Predicate::ne, loop.step(), 0));
}

/// The unsigned distance from `counter`, which is in the range, to the range's end.
inline Value distance_left(Builder& ops, LoopOp loop, Value counter) {
  return ops.select(counts_down(ops, loop), ops.sub(counter, loop.limit()),
                    ops.sub(loop.limit(), counter));
}

/// The number of iterations, in the counter's type and unsigned.
inline Value trip_count(Builder& ops, LoopOp loop) {
  const Type type = loop.step().getType();
  const Value one = ops.integer(type, 1);
  const Value step = ops.combine(Combiner::max, false, loop.step(), one);
  const Value last = ops.sub(distance_left(ops, loop, loop.first()), one);
  return ops.select(has_iterations(ops, loop), ops.add(ops.fold<arith::DivUIOp>(last, step), one),
                    ops.zero(type));
}

/// What to add to the counter for the next iteration.
inline Value signed_step(Builder& ops, LoopOp loop) {
  const Value negated = ops.sub(ops.zero(loop.step().getType()), loop.step());
  return ops.select(counts_down(ops, loop), negated, loop.step());
}

} // namespace cube::ir
