#include "ir/errors.hpp"
#include "ir/report.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Where a failure is reported, and the unit's number in the grid.
class Reporters {
public:
  explicit Reporters(KernelOp kernel) : kernel_(kernel) {
    Block* body = kernel.getBody();
    if (!kernel.getAssertions())
      body->addArgument(MemoryType::get(kernel.getContext(), Space::global, 8), kernel.getLoc());
    report_ = body->getArguments().back();
  }

  /// A function takes both as further arguments.
  void pass_to_functions() {
    for (FunctionOp function : collect<FunctionOp>(kernel_)) {
      function.getBody()->addArgument(report_.getType(), function.getLoc());
      function.getBody()->addArgument(Builder(function).getI64Type(), function.getLoc());
    }
    for (CallOp call : collect<CallOp>(kernel_)) call.getValuesMutable().append(at(call));
  }

  Values at(Operation* op) {
    if (auto function = op->getParentOfType<FunctionOp>())
      return Values(function.getBody()->getArguments().take_back(2));
    Builder ops(op);
    const Type word = ops.getI64Type();
    const Value first = ops.mul(ops.make<CubePosOp>(word, Axis::all), kernel_.units());
    return {report_, ops.add(first, ops.convert(ops.make<UnitPosOp>(), word))};
  }

private:
  KernelOp kernel_;
  Value report_;
};

} // namespace

LogicalResult lower_assertions(KernelOp kernel, const TargetInfo& target) {
  const SmallVector<FailOp> failures = collect<FailOp>(kernel);
  if (failures.empty()) return mlir::success();
  Reporters reporters(kernel);
  if (llvm::any_of(failures, [](FailOp op) { return op->getParentOfType<FunctionOp>(); }))
    reporters.pass_to_functions();
  llvm::SetVector<mlir::Attribute> texts;
  if (const auto earlier = kernel.getAssertions()) texts.insert_range(*earlier);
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
    const Values reporter = reporters.at(op);
    const Value report = reporter[0];
    const Value unit = reporter[1];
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
