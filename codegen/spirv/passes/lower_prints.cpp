#include "codegen/spirv/passes/passes.hpp"
#include "ir/report.hpp"
#include "passes/library/soft_float.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// The bits of a printed value. A float that was widened for printing needs no f64 on the device.
Value printed_bits(Builder& ops, Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  if (!cast || !is_float(value.getType()) || !is_float(cast.getValue().getType()))
    return ops.bits(value);
  const Expr x = Expr(ops, cast.getValue()).to(ops.getF32Type());
  const Type wide = ops.getI64Type();
  const soft::Parts parts = soft::split(x);
  const Expr field =
      select(soft::magnitude(x) >= soft::Format(x.type()).infinity, 2046, parts.exponent + 1022);
  const Expr size = (field.to(wide) << 52) + (parts.significand.to(wide) << 29);
  return select(soft::magnitude(x).is(0), 0, size) | (x.bits() >> 31).to(wide) << 63;
}

} // namespace

LogicalResult lower_prints(KernelOp kernel, const TargetInfo& /*target*/) {
  const SmallVector<PrintOp> prints = collect<PrintOp>(kernel);
  if (prints.empty()) return mlir::success();
  Builder top(kernel);
  const Type word = top.getI32Type();
  const Value log = kernel.getBody()->addArgument(
      MemoryType::get(kernel.getContext(), Space::global, 8), kernel.getLoc());
  const Value first_format = kernel.getBody()->addArgument(word, kernel.getLoc());
  SmallVector<mlir::Attribute> formats;
  for (PrintOp op : prints) {
    Builder ops(op);
    Values entries{ops.convert(ops.add(first_format, formats.size()), ops.getI64Type())};
    formats.push_back(op.getFormatAttr());
    for (const Value value : op.getValues()) entries.push_back(printed_bits(ops, value));

    const Expr zero(ops, ops.zero(word));
    const auto count = [&](Update update, Value value) {
      return zero.with(ops.make<AtomicOp>(word, update, log, zero, value, Value(), Value()));
    };
    // A full log stops counting, so that the count cannot wrap.
    const Expr start = count(Update::add, select(count(Update::load, zero) > PrintLog::capacity, 0,
                                                 zero.like(entries.size())));
    const Value fits = start.below(PrintLog::capacity - entries.size() + 1);
    for (auto [number, entry] : llvm::enumerate(entries))
      ops.make<StoreOp>(entry, log, (start + (number + 1)) << 3, fits, 8U);
    op.erase();
  }
  kernel.setFormatsAttr(top.getArrayAttr(formats));
  return mlir::success();
}

} // namespace cube::ir
