// Once a unit has used up its trips, the driver ends each loop after one or two. So a last loop of four
// trips, whose number the driver's compiler cannot know, shows whether any was cut short.

#include "passes/expr.hpp"
#include "passes/passes.hpp"

namespace cube::ir {

LogicalResult watch_loops(KernelOp kernel, const TargetInfo& target) {
  // Atomics and remainders become loops later.
  if (!target.vulkan.stops_long_loops ||
      !contains<LoopOp, AtomicOp, arith::RemFOp, BuiltinOp>(kernel)) {
    return mlir::success();
  }
  Builder ops(kernel);
  ops.setInsertionPointToEnd(kernel.getBody());
  const Expr cubes(ops, ops.make<CubeCountOp>(ops.getI32Type(), Axis::x));
  const Expr trips = cubes.apply<arith::MinUIOp>(1) + 3;
  LoopOp loop = ops.loop({}, nullptr, Values{cubes.like(0)});
  auto cut_short = ops.make<scf::IfOp>(trips.is_not(cubes.with(loop.getResult(0))),
                                       /*withElseRegion=*/false);
  ops.setInsertionPointToEnd(loop.getBody());
  const Expr done = cubes.with(loop.carried()[0]) + 1;
  ops.make<NextOp>(done < trips, Values{done});
  ops.setInsertionPointToStart(cut_short.thenBlock());
  ops.make<FailOp>("the driver of " + target.name +
                   " stops a unit's loops after 65535 trips in all, so the result is wrong; give "
                   "each unit less work");
  return mlir::success();
}

} // namespace cube::ir
