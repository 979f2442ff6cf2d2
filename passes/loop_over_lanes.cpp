#include "passes/cost.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Up to this many lanes in a kernel, inlined functions compile soon enough, and need no memory.
constexpr unsigned most_inlined = 256;
constexpr unsigned least_width = 16;
constexpr unsigned alignment = 16;

Value looped(Operation* op) {
  Builder ops(op);
  const Type type = op->getResult(0).getType();
  const unsigned step = bytes_of(element_of(type));
  const auto offset = [&](uint64_t bytes) { return ops.integer(ops.getI32Type(), bytes); };
  Values arrays;
  for (const Value operand : op->getOperands()) {
    arrays.push_back(ops.make<ArrayOp>(MemoryType::get(ops.getContext(), Space::local, alignment),
                                       bytes_of(type)));
    ops.make<StoreOp>(operand, arrays.back(), offset(0), Value(), alignment);
  }
  LoopOp loop = ops.loop(Values{offset(0), offset(bytes_of(type)), offset(step)}, nullptr, {});
  ops.setInsertionPointToEnd(loop.getBody());
  const Values lanes = llvm::map_to_vector(arrays, [&](Value array) -> Value {
    return ops.make<LoadOp>(element_of(type), array, loop.counter(), Value(), step);
  });
  Operation* scalar = ops.clone(*op);
  scalar->setOperands(lanes);
  scalar->getResult(0).setType(element_of(type));
  ops.make<StoreOp>(scalar->getResult(0), arrays[0], loop.counter(), Value(), step);
  ops.make<NextOp>(ops.boolean(true), ValueRange());
  ops.setInsertionPoint(op);
  return ops.make<LoadOp>(type, arrays[0], offset(0), Value(), alignment);
}

} // namespace

LogicalResult loop_over_lanes(KernelOp kernel, const TargetInfo& /*target*/) {
  const auto wide = collect_if(kernel, [](Operation* op) {
    return is_library_function(op) && width_of(op->getResult(0)) >= least_width;
  });
  uint64_t lanes = 0;
  for (Operation* op : wide) lanes += width_of(op->getResult(0));
  if (lanes <= most_inlined) return mlir::success();
  for (Operation* op : wide) replace(op, looped(op));
  return mlir::success();
}

} // namespace cube::ir
