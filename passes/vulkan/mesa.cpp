// Ways around the faults of Mesa's software driver.

#include "passes/expr.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// A zero that the driver's compiler cannot know.
Expr hidden_zero(Builder& ops) {
  return Expr(ops, ops.make<CubeCountOp>(ops.getI32Type(), Axis::x)).apply<arith::MinUIOp>(1) - 1;
}

} // namespace

LogicalResult hide_zeros(KernelOp kernel, const TargetInfo& target) {
  if (!target.vulkan.is_mesa_software) return mlir::success();
  for (Operation* op : collect(kernel)) {
    const bool rounds = isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op);
    Builder ops(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const Expr x(ops, operand.get());
      APFloat known(0.0);
      mlir::matchPattern(Value(x), mlir::m_ConstantFloat(&known));
      const bool is_widened = operand.get().getDefiningOp<CastOp>() && element_of(x).isInteger(64);
      if (!is_widened && (!rounds || known.isNonZero())) continue;
      const Value zero = ops.splat(hidden_zero(ops).to(x.bits().type()), width_of(x));
      operand.set((x.bits() ^ x.with(zero)).as(x.type()));
    }
  }
  return mlir::success();
}

// The driver runs a plane's loop until its last unit is done, and computes the values of the others
// again in each trip. Only what a loop carries is safe from that, so each ends with an idle trip.
LogicalResult settle_loops(KernelOp kernel, const TargetInfo& target) {
  if (!target.vulkan.is_mesa_software) return mlir::success();
  for (LoopOp loop : collect<LoopOp>(kernel)) {
    Builder ops(loop);
    Values inits{hidden_zero(ops).is(0)};
    llvm::append_range(inits, loop.getInits());
    LoopOp settled = ops.loop({}, nullptr, inits);
    const Values carried(settled.carried());
    ops.setInsertionPointToEnd(settled.getBody());
    const auto trip = [&] {
      for (auto [old, now] : llvm::zip(loop.carried(), llvm::drop_begin(carried)))
        old.replaceAllUsesWith(now);
      Block* body = loop.getBody();
      ops.getBlock()->getOperations().splice(ops.getBlock()->end(), body->getOperations(),
                                             body->begin(), std::prev(body->end()));
      return Values(loop.next()->getOperands());
    };
    ops.make<NextOp>(carried[0], ops.branch(carried[0], settled.getResultTypes(), trip,
                                            [&] { return carried; }));
    replace(loop, settled.getResults().drop_front());
  }
  return mlir::success();
}

// Once a unit has used up its trips, the driver ends each loop after one or two. So a last loop of
// four shows whether any was cut short.
LogicalResult watch_loops(KernelOp kernel, const TargetInfo& target) {
  // Atomics and remainders become loops later.
  if (!target.vulkan.is_mesa_software ||
      !contains<LoopOp, AtomicOp, arith::RemFOp, BuiltinOp>(kernel)) {
    return mlir::success();
  }
  Builder ops(kernel);
  ops.setInsertionPointToEnd(kernel.getBody());
  const Expr trips = hidden_zero(ops) + 4;
  LoopOp loop = ops.loop({}, nullptr, Values{trips.like(0)});
  auto cut_short = ops.make<scf::IfOp>(trips.is_not(trips.with(loop.getResult(0))),
                                       /*withElseRegion=*/false);
  ops.setInsertionPointToEnd(loop.getBody());
  const Expr done = trips.with(loop.carried()[0]) + 1;
  ops.make<NextOp>(done < trips, Values{done});
  ops.setInsertionPointToStart(cut_short.thenBlock());
  ops.make<FailOp>("the driver of " + target.name +
                   " stops a unit's loops after 65535 trips in all, so the result is wrong; give "
                   "each unit less work");
  return mlir::success();
}

} // namespace cube::ir
