#include "passes/atomics.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

bool is_native(AtomicOp op, const TargetInfo& target) {
  const Type type = op.getType();
  if (!is_float(type) || type.isF32()) return true;
  if (type.isF64()) return target.backend != TargetInfo::Backend::spirv;
  const bool sums = op.getUpdate() == Update::add || op.getUpdate() == Update::sub;
  return sums && target.features.compute_capability >= (type.isF16() ? 70U : 90U);
}

Value on_bits(AtomicOp op) {
  Builder ops(op);
  const Expr value = Expr(ops, op.getValue()).bits();
  const auto atomic = [&](Update update, Value operand, Value expected) {
    return value.with(ops.make<AtomicOp>(value.type(), update, op.getMemory(), op.getOffset(),
                                         operand, expected, op.getGuard()));
  };
  if (op.getUpdate() <= Update::compare_exchange) {
    const Value expected = op.getExpected() ? ops.bits(op.getExpected()) : Value();
    return atomic(op.getUpdate(), value, expected).as(op.getType());
  }
  // Where the guard is false each atomic gives zero, so the loop ends at once.
  LoopOp loop = ops.loop({}, nullptr, Values{atomic(Update::load, value, {})});
  ops.setInsertionPointToEnd(loop.getBody());
  const Expr old = value.with(loop.carried()[0]);
  const Expr found =
      atomic(Update::compare_exchange, updated(op, old.as(op.getType())).bits(), old);
  ops.make<NextOp>(found.is_not(old), Values{found});
  ops.setInsertionPoint(op);
  return ops.reinterpret(loop.getResult(0), op.getType());
}

} // namespace

Expr updated(AtomicOp op, const Expr& old) {
  const Expr value = old.with(op.getValue());
  switch (op.getUpdate()) {
  case Update::compare_exchange:
    return select(old.bits().is(old.with(op.getExpected()).bits()), value, old);
  case Update::add: return old + value;
  case Update::sub: return old - value;
  case Update::min: return old.with(old.ops().combine(Combiner::min, op.getIsSigned(), old, value));
  case Update::max: return old.with(old.ops().combine(Combiner::max, op.getIsSigned(), old, value));
  case Update::bit_and: return old & value;
  case Update::bit_or: return old | value;
  case Update::bit_xor: return old ^ value;
  default: return value;
  }
}

unsigned shared_word_bytes(KernelOp kernel) {
  unsigned bytes = 4;
  kernel.walk([&](AtomicOp op) {
    if (op.getMemory().getType().getSpace() == Space::shared)
      bytes = std::max(bytes, bytes_of(op.getType()));
  });
  return bytes;
}

LogicalResult emulate_atomics(KernelOp kernel, const TargetInfo& target) {
  for (const AtomicOp op : collect<AtomicOp>(kernel)) {
    if (!is_native(op, target)) replace(op, on_bits(op));
  }
  return mlir::success();
}

} // namespace cube::ir
