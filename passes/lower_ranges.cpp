#include "passes/passes.hpp"
#include "passes/ranges.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Whether stepping up from the last iteration cannot wrap. The loop can then test its next
/// counter, which is the form that LLVM analyzes best.
bool steps_without_wrapping(LoopOp loop) {
  const auto step = constant_of(loop.step());
  if (loop.getDown() || !step) return false;
  if (step->isOne()) return true;
  const auto limit = constant_of(loop.limit());
  if (!limit || step->isNegative()) return false;
  bool wraps = false;
  (void)(loop.getIsSigned() ? limit->sadd_ov(*step, wraps) : limit->uadd_ov(*step, wraps));
  return !wraps;
}

Values plain_loop(Builder& ops, LoopOp loop) {
  Values inits{loop.first()};
  llvm::append_range(inits, loop.getInits());
  const Value step = signed_step(ops, loop);
  const Value counter = loop.counter();
  NextOp next = loop.next();

  Builder end(next);
  const Value following = end.add(counter, step);
  const Value more =
      steps_without_wrapping(loop)
          ? end.compare(loop.getIsSigned() ? Predicate::slt : Predicate::ult, following,
                        loop.limit())
          : end.compare(Predicate::ugt, distance_left(end, loop, counter), loop.step());
  next.getGoMutable().set(end.both(next.getGo(), more));
  next->insertOperands(1, following);

  LoopOp plain = ops.loop({}, nullptr, inits);
  plain.getRegion().takeBody(loop.getRegion());
  return plain.getResults().drop_front();
}

} // namespace

LogicalResult lower_ranges(KernelOp kernel, const TargetInfo& /*target*/) {
  for (LoopOp loop : collect<LoopOp>(kernel)) {
    if (!loop.has_range()) continue;
    Builder ops(loop);
    replace(loop,
            ops.branch(
                has_iterations(ops, loop), loop.getResultTypes(),
                [&] { return plain_loop(ops, loop); }, [&] { return Values(loop.getInits()); }));
  }
  return mlir::success();
}

} // namespace cube::ir
