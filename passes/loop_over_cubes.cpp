// CUDA cannot take a grid's count from memory, and Vulkan only up to a limit that it does not
// check. So the runtime starts enough cubes to fill the device, and each does the work of several:
//
//   for cube in cube_pos .. count by cube_count { body; barrier }

#include "passes/expr.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// The cubes along x, y and z, and in all. With too many units it reports that, and gives no cubes.
std::array<Value, 4> read_count(Builder& ops, KernelOp kernel) {
  const auto arguments = kernel.getBody()->getArguments().take_back(2);
  const Expr axes = Expr(ops, arguments[1]).to(ops.getI32Type());
  const uint64_t most = INT32_MAX / kernel.units();
  std::array<Value, 4> count;
  Expr all(ops, ops.integer(ops.getI64Type(), 1));
  for (const unsigned axis : {0U, 1U, 2U}) {
    const Expr is_given = axes.like(axis).below(axes);
    const Expr loaded =
        axes.with(ops.make<LoadOp>(axes.type(), arguments[0], axes.like(4 * axis), is_given, 4U));
    count.at(axis) = select(~is_given, 1, loaded);
    all = all * axes.with(count.at(axis)).to(all.type());
    all = select(all.like(most).below(all), most + 1, all);
  }
  const Expr is_too_large = all.like(most).below(all);
  auto report = ops.make<scf::IfOp>(is_too_large, /*withElseRegion=*/false);
  Builder(report.thenBlock()->getTerminator())
      .make<FailOp>("an indirect grid has fewer than 2^31 units, but its count asks for more");
  count[3] = select(is_too_large, 0, all).to(axes.type());
  return count;
}

} // namespace

LogicalResult loop_over_cubes(KernelOp kernel, const TargetInfo& target) {
  if (!kernel.getIndirect()) return mlir::success();
  if (const auto waits = collect_if(kernel, is_asynchronous); !waits.empty()) {
    return mlir::emitError(waits[0]->getLoc())
           << "an indirect grid cannot have roles, Barriers or asynchronous copies and matmuls; "
              "launch a Grid, and read the count in the kernel";
  }
  Block* body = kernel.getBody();
  for (const FunctionOp function : collect<FunctionOp>(kernel))
    function->moveBefore(&body->front());
  Builder ops(kernel);
  ops.setInsertionPoint(body, llvm::find_if_not(*body, llvm::IsaPred<FunctionOp>));
  const auto [x, y, z, all] = read_count(ops, kernel);
  const Type word = ops.getI32Type();
  LoopOp loop = ops.loop(
      Values{ops.make<CubePosOp>(word, Axis::x), all, ops.make<CubeCountOp>(word, Axis::x)},
      nullptr, {});
  Block* each = loop.getBody();
  each->getOperations().splice(each->end(), body->getOperations(), std::next(loop->getIterator()),
                               body->end());
  ops.setInsertionPointToEnd(each);
  if (contains<SharedOp>(loop)) ops.make<BarrierOp>(Sync::cube);
  ops.make<NextOp>(ops.boolean(true), ValueRange());
  // A report names the cube that the kernel sees.
  if (failed(lower_assertions(kernel, target))) return mlir::failure();

  ops.setInsertionPointToStart(each);
  const Expr cube(ops, loop.counter());
  const Expr across = at_least(cube.with(x), 1);
  const Expr down = at_least(cube.with(y), 1);
  const Expr row = cube / across;
  const Expr layer = row / down;
  const std::array<Value, 4> position{cube - row * across, row - layer * down, layer, cube};
  const std::array count{x, y, z, all};
  for (Operation* op : collect_if(loop, llvm::IsaPred<CubePosOp, CubeCountOp>)) {
    const auto axis = static_cast<size_t>(op->getAttrOfType<AxisAttr>("axis").getValue());
    replace(op, Builder(op).convert((isa<CubePosOp>(op) ? position : count).at(axis),
                                    op->getResult(0).getType()));
  }
  return mlir::success();
}

} // namespace cube::ir
