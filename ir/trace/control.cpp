// Branches, loops and exits.

#include "ir/trace/record.hpp"

namespace cube::ir {
namespace {

constexpr i64 most_unroll_factor = 4096;

void open_branch(Tracer& tracer, Value condition) {
  auto op = tracer.ops.make<scf::IfOp>(condition, /*withElseRegion=*/true);
  tracer.open(op.thenBlock(), /*is_loop=*/false);
}

void switch_to_else(Tracer& tracer) {
  auto op = llvm::cast<scf::IfOp>(tracer.scope().block->getParentOp());
  tracer.close();
  tracer.open(op.elseBlock(), /*is_loop=*/false);
}

void close_branch(Tracer& tracer) {
  auto op = llvm::cast<scf::IfOp>(tracer.scope().block->getParentOp());
  tracer.close();
  if (op.elseBlock()->without_terminator().empty()) op.elseBlock()->erase();
}

LoopOp open_loop(Tracer& tracer, ValueRange range, Value down, bool is_signed) {
  Builder& ops = tracer.ops;
  const Value go = ops.boolean(true);
  LoopOp loop = ops.loop(range, down, {}, is_signed);
  ops.setInsertionPointToEnd(loop.getBody());
  ops.make<NextOp>(go, ValueRange());
  tracer.open(loop.getBody(), /*is_loop=*/true);
  return loop;
}

/// A signed step of any integer type, as a distance in the counter's type and a direction.
std::pair<Value, Value> distance_and_direction(Tracer& tracer, const Operand& step, Type counter) {
  Builder& ops = tracer.ops;
  const DType type = tracer.dtype(step);
  Value distance = tracer.value(step, type);
  if (step.form == Operand::Form::number && step.number.bits == 0) {
    tracer.refuse("a range's step cannot be 0");
  }
  Value down;
  if (detail::is_signed(type)) {
    down = ops.compare(Predicate::slt, distance, 0);
    distance = ops.fold<math::AbsIOp>(distance);
    if (is_constant(down, 0)) down = nullptr;
  }
  // A step too long for the counter's type ends the loop after one iteration, as the longest one
  // does.
  if (lane_bits(distance.getType()) > lane_bits(counter)) {
    const Value longest = ops.integer(distance.getType(), llvm::maxUIntN(lane_bits(counter)));
    distance = ops.combine(Combiner::min, false, distance, longest);
  }
  return {ops.convert(distance, counter), down};
}

Value bound_of(Tracer& tracer, const Operand& bound, DType counter) {
  if (bound.form == Operand::Form::number && !detail::is_signed(counter) &&
      bound.number.type == DType::i64 && static_cast<i64>(bound.number.bits) < 0) {
    tracer.refuse("the bound {0} does not fit this range's counter, a {1}; write range<i32>(...)",
                  to_string(bound.number), name_of(counter));
  }
  return tracer.value(bound, counter);
}

/// The signed end of a range whose counter is not. Below zero it gives no iterations.
Value signed_end_of(Tracer& tracer, const detail::builder::Range& range, bool may_count_down) {
  const DType type = tracer.dtype(range.end);
  if (may_count_down || size_of(type) > size_of(range.type)) {
    tracer.refuse("this range starts at a {0} and ends at an {1}, which that may not hold; cast "
                  "one bound to the type of the other",
                  name_of(range.type), name_of(type));
  }
  Builder& ops = tracer.ops;
  const Value end = tracer.value(range.end, type);
  return ops.convert(ops.combine(Combiner::max, true, end, ops.zero(end.getType())),
                     tracer.type_of(range.type));
}

bool is_function(const Scope& scope) {
  auto loop = dyn_cast<LoopOp>(scope.block->getParentOp());
  return loop && loop.getIsFunction();
}

} // namespace
} // namespace cube::ir

namespace cube::detail::builder {

using namespace ir;

void begin_if(Operand condition, Where where) {
  record({where, condition}, [&](Tracer& tracer) { open_branch(tracer, tracer.truth(condition)); });
}

void begin_else() {
  record({Where()}, [&](Tracer& tracer) { switch_to_else(tracer); });
}

void end_if() {
  record({Where()}, [&](Tracer& tracer) { close_branch(tracer); });
}

void begin_short_circuit(bool is_and, Operand left, Where where) {
  record({where, is_and, left}, [&](Tracer& tracer) {
    const Value decided = tracer.truth(left);
    const Slot result = tracer.define(DType::boolean, tracer.ops.boolean(!is_and));
    open_branch(tracer, decided);
    if (!is_and) switch_to_else(tracer);
    tracer.scope().result = result;
  });
}

Slot end_short_circuit(Operand right) {
  return record({Where(), right}, [&](Tracer& tracer) {
    const Slot result = tracer.scope().result;
    const Value value = tracer.truth(right);
    tracer.write(tracer.cell(result), value);
    close_branch(tracer);
    return result;
  });
}

void begin_while(Where where) {
  record({where}, [&](Tracer& tracer) { open_loop(tracer, {}, nullptr, false); });
}

void end_while() {
  record({Where()}, [&](Tracer& tracer) {
    auto test = llvm::cast<scf::IfOp>(tracer.scope().block->getParentOp());
    switch_to_else(tracer);
    if (is_constant(test.getCondition(), 1) && !tracer.scope().parent->is_left) {
      tracer.refuse(
          "this cube_while never ends, because its condition is a host value that is true "
          "and nothing leaves it; make its counter a Var, or use a plain while");
    }
    tracer.ops.make<ExitOp>(ir::Exit::loop);
    close_branch(tracer);
    tracer.close();
  });
}

Slot begin_for(const Range& range, Where where) {
  return record(
      {where, range.type, range.begin, range.end, range.step, range.unroll, range.has_signed_end},
      [&](Tracer& tracer) {
        const bool asks = range.unroll != Range::any_copies;
        if (asks && (range.unroll < 0 || range.unroll > most_unroll_factor)) {
          tracer.refuse("unroll takes a factor from 1 to {0}, or none to unroll fully",
                        most_unroll_factor);
        }
        const Value begin = bound_of(tracer, range.begin, range.type);
        const auto [step, down] = distance_and_direction(tracer, range.step, begin.getType());
        const Value end = range.has_signed_end ? signed_end_of(tracer, range, down != nullptr)
                                               : bound_of(tracer, range.end, range.type);
        LoopOp loop = open_loop(tracer, {begin, end, step}, down, is_signed(range.type));
        if (asks) loop.setUnroll(static_cast<u32>(range.unroll));
        return tracer.define(range.type, loop.counter());
      });
}

void end_for() {
  record({Where()}, [&](Tracer& tracer) { tracer.close(); });
}

void begin_function(bool is_called, Where where) {
  record({where, is_called}, [&](Tracer& tracer) {
    Builder& ops = tracer.ops;
    const Value go = ops.boolean(false);
    LoopOp once = ops.loop({}, nullptr, {});
    once.setIsFunction(true);
    once.setNoinline(is_called);
    ops.setInsertionPointToEnd(once.getBody());
    ops.make<NextOp>(go, ValueRange());
    tracer.open(once.getBody(), /*is_loop=*/false);
  });
}

void end_function() {
  record({Where()}, [&](Tracer& tracer) { tracer.close(); });
}

void exit(Exit kind, Where where) {
  record({where, kind}, [&](Tracer& tracer) {
    if (kind < Exit::kernel && tracer.scope().loop_depth == 0) {
      tracer.refuse("{0} is not inside a cube_for or cube_while; a plain C++ loop runs at comptime "
                    "and cannot be left on a traced condition",
                    kind == Exit::loop ? "cube_break" : "cube_continue");
    }
    const unsigned loops = tracer.scope().loop_depth;
    for (Scope* scope = &tracer.scope(); scope != nullptr; scope = scope->parent) {
      if (kind == Exit::function && is_function(*scope)) break;
      scope->is_left |= kind >= Exit::kernel || (kind == Exit::loop && scope->loop_depth == loops);
    }
    tracer.ops.make<ExitOp>(static_cast<ir::Exit>(kind));
  });
}

void drop(Slot slot) noexcept {
  Tracer* tracer = Tracer::current();
  const Cell* cell = tracer != nullptr ? tracer->find(slot) : nullptr;
  if (cell == nullptr || cell->reader == nullptr || !cell->reader->open) return;
  tracer->fail_later(
      cell->reader->where,
      "this loop reads a Var from before it and then destroys it, as replacing or "
      "growing a std::vector does, so each iteration would see the first value; assign "
      "the elements one by one");
}

} // namespace cube::detail::builder
