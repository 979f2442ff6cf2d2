// In a loop that strides by the cube or the grid, each plane of a CPU would go through all the
// memory alone, using a little of each page. So the iterations that all units make end with a
// barrier:
//
//   for i in unit_pos .. n by 256        for first in 0 .. n - 255 by 256
//     body(i)                     =>       body(first + unit_pos); barrier
//                                        for i in (first + unit_pos) .. n by 256
//                                          body(i)

#include "codegen/host/host.hpp"
#include "passes/expr.hpp"
#include "passes/passes.hpp"
#include "passes/ranges.hpp"
#include "passes/regions.hpp"
#include "passes/uniformity.hpp"

#include <mlir/IR/IRMapping.h>

namespace cube::ir {
namespace {

bool suits(LoopOp loop, KernelOp kernel, const Uniformity& spreads) {
  constexpr unsigned most_operations = 300;
  if (!loop.has_range() || !is_constant(loop.next().getGo(), 1)) return false;
  if (const Value down = loop.getDown(); down && (is_constant(down, 1) || !spreads[down].uniform()))
    return false;
  const Spread first = spreads[loop.first()];
  const auto step = constant_of(loop.step());
  if (first.varying || first.stride != 1 || lane_bits(loop.first().getType()) < 32 ||
      !spreads[loop.limit()].uniform() || !spreads[loop.step()].uniform() ||
      (step && step->ult(kernel.units())))
    return false;
  for (Operation* outer = loop->getParentOp(); outer != kernel; outer = outer->getParentOp())
    if (isa<FunctionOp>(outer) || spreads.diverges(outer)) return false;
  unsigned size = 0;
  bool walks = false;
  loop.getBody()->walk([&](Operation* op) {
    ++size;
    const auto access = Access::of(op);
    walks |= access && access->space() == Space::global && !spreads[access->offset].uniform();
  });
  return walks && size <= most_operations && !contains<BarrierOp, ArrayOp, SharedOp>(loop);
}

void split(LoopOp loop, unsigned units) {
  Builder ops(loop);
  const Expr limit(ops, loop.limit());
  const Expr step(ops, loop.step());
  const Expr unit = limit.with(ops.make<UnitPosOp>()).to(limit.type());
  const Expr first = limit.with(loop.first()) - unit;
  // No counter may wrap on its way to the second loop.
  const unsigned bits = lane_bits(limit.type()) - (loop.getIsSigned() ? 1 : 0);
  const Expr most = limit.with(ops.integer(limit.type(), llvm::maxUIntN(bits)));
  const Expr is_unfit = limit.below(units) | most.below(limit) | (most - limit).below(step) |
                        limit.with(counts_down(ops, loop));
  const Expr end = select(is_unfit, 0, limit - (units - 1));
  Values inits{first};
  llvm::append_range(inits, loop.getInits());
  LoopOp together = ops.loop(Values{first, end, step}, nullptr, inits);

  ops.setInsertionPointToEnd(together.getBody());
  const Expr counter = limit.with(together.counter());
  mlir::IRMapping copies;
  copies.map(loop.counter(), Value(counter + unit));
  copies.map(loop.carried(), together.carried().drop_front());
  for (Operation& op : loop.getBody()->without_terminator()) ops.clone(op, copies);
  ops.make<BarrierOp>(Sync::cube);
  Values next{counter + step};
  for (const Value value : loop.next().getValues()) next.push_back(copies.lookupOrDefault(value));
  ops.make<NextOp>(ops.boolean(true), next);

  ops.setInsertionPoint(loop);
  loop.getRangeMutable()[0].set(limit.with(together.getResult(0)) + unit);
  loop.getInitsMutable().assign(together.getResults().drop_front());
}

} // namespace

LogicalResult take_turns(KernelOp kernel, const TargetInfo& target) {
  if (kernel.units() <= target.features.plane_dim) return mlir::success();
  const Uniformity spreads(kernel, llvm::bit_ceil(kernel.units()), /*spans_planes=*/true);
  const auto loops = llvm::filter_to_vector(
      collect<LoopOp>(kernel), [&](LoopOp loop) { return suits(loop, kernel, spreads); });
  for (const LoopOp loop : loops) split(loop, kernel.units());
  return mlir::success();
}

} // namespace cube::ir
