#include "ir/build.hpp"

namespace cube::ir {

Value Builder::integer(Type type, uint64_t value) {
  const APInt bits = APInt(64, value).trunc(lane_bits(type));
  return splat(make<arith::ConstantOp>(getIntegerAttr(element_of(type), bits)), width_of(type));
}

Value Builder::real(Type type, double value) {
  return splat(make<arith::ConstantOp>(getFloatAttr(element_of(type), value)), width_of(type));
}

Value Builder::zero(Type type) { return make<arith::ConstantOp>(getZeroAttr(type)); }

Value Builder::convert(Value value, Type element, bool is_signed) {
  if (element_of(value) == element) return value;
  return fold<CastOp>(with_width(element, width_of(value)), value, is_signed);
}

Value Builder::reinterpret(Value value, Type element) {
  if (element_of(value) == element) return value;
  return fold<arith::BitcastOp>(with_width(element, width_of(value)), value);
}

Value Builder::splat(Value value, unsigned width) {
  if (width == 1 || width_of(value) > 1) return value;
  return fold<SplatOp>(with_width(value.getType(), width), value);
}

Value Builder::lanes(Value value, unsigned start, unsigned count) {
  if (count == width_of(value)) return value;
  if (auto source = value.getDefiningOp<SplatOp>()) return splat(source.getValue(), count);
  if (auto source = value.getDefiningOp<ExtractOp>()) {
    return lanes(source.getVector(), source.getStart() + start, count);
  }
  auto source = value.getDefiningOp<ConcatOp>();
  if (!source) return fold<ExtractOp>(with_width(value.getType(), count), value, start);

  Values taken;
  unsigned part_start = 0;
  for (const Value part : source.getParts()) {
    if (part_start >= start + count) break;
    const unsigned from = std::max(start, part_start);
    const unsigned to = std::min(start + count, part_start + width_of(part));
    if (from < to) taken.push_back(lanes(part, from - part_start, to - from));
    part_start += width_of(part);
  }
  return concat(taken);
}

Value Builder::concat(ValueRange parts) {
  if (parts.size() == 1) return parts[0];
  unsigned width = 0;
  for (const Value part : parts) width += width_of(part);
  return fold<ConcatOp>(with_width(parts[0].getType(), width), parts);
}

Value Builder::combine(Combiner combiner, bool is_signed, Value a, Value b) {
  const bool real = is_float(a.getType());
  switch (combiner) {
  case Combiner::add: return real ? fold<arith::AddFOp>(a, b) : add(a, b);
  case Combiner::mul: return real ? fold<arith::MulFOp>(a, b) : mul(a, b);
  case Combiner::min:
    if (real) return fold<arith::MinNumFOp>(a, b);
    return is_signed ? fold<arith::MinSIOp>(a, b) : fold<arith::MinUIOp>(a, b);
  case Combiner::max:
    if (real) return fold<arith::MaxNumFOp>(a, b);
    return is_signed ? fold<arith::MaxSIOp>(a, b) : fold<arith::MaxUIOp>(a, b);
  case Combiner::all: return both(a, b);
  case Combiner::any: return either(a, b);
  }
  llvm_unreachable("every combiner is handled");
}

ValueRange Builder::branch(Value condition, mlir::TypeRange types, Branch then, Branch otherwise) {
  auto op = make<scf::IfOp>(types, condition, /*addThenBlock=*/true, /*addElseBlock=*/true);
  const InsertionGuard guard(*this);
  setInsertionPointToEnd(op.thenBlock());
  make<scf::YieldOp>(then());
  setInsertionPointToEnd(op.elseBlock());
  make<scf::YieldOp>(otherwise());
  return op.getResults();
}

LoopOp Builder::loop(ValueRange range, Value down, ValueRange inits, bool is_signed) {
  auto op = make<LoopOp>(inits.getTypes(), range, down, inits, is_signed, mlir::IntegerAttr());
  Block& body = op.getRegion().emplaceBlock();
  if (!range.empty()) body.addArgument(range[0].getType(), getLoc());
  for (const Value init : inits) body.addArgument(init.getType(), getLoc());
  return op;
}

void replace(Operation* op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

void erase_unused(KernelOp kernel) {
  SmallVector<Operation*> candidates;
  for_each_operation(kernel, [&](Operation* op) {
    if (op->getNumResults() == 1 && op->getNumRegions() == 0) candidates.push_back(op);
  });
  for (Operation* op : llvm::reverse(candidates)) {
    if (op->use_empty() && mlir::isMemoryEffectFree(op)) op->erase();
  }
}

} // namespace cube::ir
