#include "ir/errors.hpp"
#include "ir/report.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {

LogicalResult lower_assertions(KernelOp kernel, const TargetInfo& target) {
  const SmallVector<FailOp> failures = collect<FailOp>(kernel);
  if (failures.empty()) return mlir::success();
  const Value report = kernel.getBody()->addArgument(
      MemoryType::get(kernel.getContext(), Space::global, 8), kernel.getLoc());
  llvm::SetVector<mlir::Attribute> texts;
  for (FailOp op : failures) {
    Builder ops(op);
    const mlir::Attribute text = ops.getStringAttr(located(op, op.getMessage().str()));
    texts.insert(text);
    const auto number = static_cast<uint64_t>(llvm::find(texts, text) - texts.begin()) + 1;
    if (number > Report::most_assertions) {
      return mlir::emitError(op.getLoc())
             << "a kernel has at most " << Report::most_assertions << " different assertions";
    }
    const Type word = ops.getI64Type();
    const Value first = ops.mul(ops.make<CubePosOp>(word, Axis::all), kernel.units());
    const Value unit = ops.add(first, ops.convert(ops.make<UnitPosOp>(), word));
    const Value record =
        ops.either(ops.both(unit, llvm::maxUIntN(Report::unit_bits)), number << Report::unit_bits);
    const Value start = ops.zero(ops.getI32Type());
    if (target.features.atomics_64) {
      ops.make<AtomicOp>(word, Update::store, report, start, record, Value(), Value());
    } else {
      ops.make<StoreOp>(record, report, start, Value(), 8U);
    }
    op.erase();
  }
  kernel.setAssertionsAttr(mlir::ArrayAttr::get(kernel.getContext(), texts.getArrayRef()));
  return mlir::success();
}

} // namespace cube::ir
