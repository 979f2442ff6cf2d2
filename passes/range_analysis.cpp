#include "passes/range_analysis.hpp"

#include <mlir/Interfaces/Utils/InferIntRangeCommon.h>

namespace cube::ir {
namespace {

bool is_integer(Value value) { return element_of(value).isIntOrIndex(); }

/// What `value` is zero-extended from, or null.
Value before_extension(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  const bool extends = cast && !cast.getIsSigned() && is_integer(cast.getValue()) &&
                       lane_bits(cast.getValue().getType()) <= lane_bits(value.getType());
  return extends ? cast.getValue() : Value();
}

} // namespace

void RangeAnalysis::walk(llvm::function_ref<void(Operation*)> visit) {
  visit_ = visit;
  walk(*kernel_.getBody(), [&] {
    if (kernel_.getIndexBits() != 32) return;
    for (const Value argument : kernel_.getBody()->getArguments()) {
      if (argument.getType().isIndex()) define_unsigned(argument, 0, INT32_MAX);
    }
  });
}

RangeAnalysis::Ranges RangeAnalysis::walk(Block& block, llvm::function_ref<void()> assumptions) {
  const llvm::ScopedHashTableScope range_scope(ranges_);
  const llvm::ScopedHashTableScope bound_scope(bounds_);
  assumptions();
  for (Operation& op : block) {
    if (op.getNumRegions() != 0) {
      walk_regions(&op);
    } else if (op.getNumResults() == 1 && is_integer(op.getResult(0))) {
      infer(&op);
    }
    visit_(&op);
  }
  return &block == kernel_.getBody() ? Ranges() : ranges_of(block.getTerminator()->getOperands());
}

void RangeAnalysis::walk_regions(Operation* op) {
  if (auto function = dyn_cast<FunctionOp>(op)) return (void)walk(*function.getBody(), [] {});
  Ranges one;
  Ranges other;
  if (auto loop = dyn_cast<LoopOp>(op)) {
    one = ranges_of(loop.getInits());
    other = walk(*loop.getBody(), [&] { assume_in_range(loop); });
    other.erase(other.begin());
  } else {
    auto branch = llvm::cast<scf::IfOp>(op);
    one = walk(*branch.thenBlock(), [&] { assume(branch.getCondition(), true, reach); });
    if (branch.elseBlock() != nullptr)
      other = walk(*branch.elseBlock(), [&] { assume(branch.getCondition(), false, reach); });
  }
  for (auto [result, a, b] : llvm::zip(op->getResults(), one, other)) {
    if (a && b) define(result, a->rangeUnion(*b));
  }
}

RangeAnalysis::Range RangeAnalysis::range_of(Value value) const {
  const std::optional<Range> known = ranges_.lookup(value);
  return known ? *known : Range::maxRange(lane_bits(value.getType()));
}

RangeAnalysis::Ranges RangeAnalysis::ranges_of(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return ranges_.lookup(value); });
}

/// Most values can be anything, and leaving those out keeps a large kernel's table in the cache.
void RangeAnalysis::define(Value value, const Range& range) {
  if (!(range == Range::maxRange(range.umin().getBitWidth()))) ranges_.insert(value, range);
}

void RangeAnalysis::define_unsigned(Value value, uint64_t least, uint64_t most) {
  const unsigned bits = lane_bits(value.getType());
  define(value, Range::fromUnsigned(APInt(bits, least), APInt(bits, most)));
}

void RangeAnalysis::infer(Operation* op) {
  if (!llvm::all_of(op->getOperands(), is_integer)) return;
  const Value result = op->getResult(0);
  const unsigned bits = lane_bits(result.getType());
  const auto least = [&](unsigned i) { return range_of(op->getOperand(i)).umin().getZExtValue(); };
  const auto most = [&](unsigned i) { return range_of(op->getOperand(i)).umax().getZExtValue(); };
  if (isa<UnitPosOp>(op)) {
    define_unsigned(result, 0, kernel_.units() - 1);
  } else if (isa<CubePosOp, CubeCountOp>(op)) {
    const uint64_t cubes = INT32_MAX / kernel_.units();
    if (kernel_.getIndexBits() == 32)
      define_unsigned(result, 0, cubes - (isa<CubePosOp>(op) ? 1 : 0));
  } else if (auto cast = dyn_cast<CastOp>(op)) {
    const Range from = range_of(cast.getValue());
    if (bits == from.umin().getBitWidth()) {
      define(result, from);
    } else if (bits < from.umin().getBitWidth()) {
      define(result, mlir::intrange::truncRange(from, bits));
    } else {
      define(result, cast.getIsSigned() ? mlir::intrange::extSIRange(from, bits)
                                        : mlir::intrange::extUIRange(from, bits));
    }
  } else if (isa<arith::DivUIOp>(op)) {
    // The tracer lets no divisor be zero, whatever its range says.
    define_unsigned(result, least(0) / std::max<uint64_t>(most(1), 1),
                    most(0) / std::max<uint64_t>(least(1), 1));
  } else if (isa<arith::RemUIOp>(op)) {
    define_unsigned(result, 0, std::min(most(0), most(1) - 1));
  } else if (isa<arith::SubIOp>(op) && least(0) < most(1) && least(1) <= most(0) &&
             is_below(op->getOperand(1), op->getOperand(0), false, reach)) {
    define_unsigned(result, 0, most(0) - least(1));
  } else if (isa<SplatOp, ExtractOp, ConcatOp>(op)) {
    Range all = range_of(op->getOperand(0));
    for (const Value part : op->getOperands()) all = all.rangeUnion(range_of(part));
    define(result, all);
  } else if (isa<arith::SelectOp>(op) && constant_of(op->getOperand(1)) &&
             holds(op->getOperand(0))) {
    // This is the length of a row of a `Shared2D`.
    define(result, range_of(op->getOperand(1)));
  } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
    define(result, range_if(select.getTrueValue(), select.getCondition(), true)
                       .rangeUnion(range_if(select.getFalseValue(), select.getCondition(), false)));
  } else if (isa<math::AbsIOp>(op)) {
    const Range from = range_of(op->getOperand(0));
    define_unsigned(result, 0,
                    llvm::APIntOps::umax(from.smin().abs(), from.smax().abs()).getZExtValue());
  } else if (isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp,
                 arith::OrIOp, arith::XOrIOp, arith::ShRUIOp, arith::MinUIOp, arith::MaxUIOp,
                 arith::MinSIOp, arith::MaxSIOp, arith::ShRSIOp, arith::DivSIOp, arith::RemSIOp>(
                 op)) {
    const auto operands = llvm::map_to_vector<3>(
        op->getOperands(), [&](Value value) { return mlir::IntegerValueRange(range_of(value)); });
    llvm::cast<mlir::InferIntRangeInterface>(op).inferResultRangesFromOptional(
        operands, [&](Value value, const mlir::IntegerValueRange& range) {
          define(value, range.getValue());
        });
  } else if (isa<arith::ShLIOp>(op) && most(1) < bits &&
             most(0) <= llvm::maxUIntN(bits) >> most(1)) {
    define_unsigned(result, least(0) << least(1), most(0) << most(1));
  }
}

RangeAnalysis::Range RangeAnalysis::range_if(Value value, Value condition, bool truth) {
  const llvm::ScopedHashTableScope range_scope(ranges_);
  const llvm::ScopedHashTableScope bound_scope(bounds_);
  if (auto difference = value.getDefiningOp<arith::SubIOp>()) {
    assume(condition, truth, 0);
    infer(difference);
  }
  return range_of(value);
}

void RangeAnalysis::narrow(Value value, const Range& range) {
  const Range both = range_of(value).intersection(range);
  // An empty range belongs to a block that never runs.
  if (both.umin().ugt(both.umax()) || both.smin().sgt(both.smax())) return;
  // Each view of the range can tighten the other.
  ranges_.insert(value, both.intersection(Range::fromSigned(both.smin(), both.smax()))
                            .intersection(Range::fromUnsigned(both.umin(), both.umax())));
}

void RangeAnalysis::assume_less(Value low, Value high, bool strict, bool is_signed) {
  const unsigned bits = lane_bits(low.getType());
  const APInt gap(bits, strict ? 1 : 0);
  if (is_signed) {
    narrow(low,
           Range::fromSigned(APInt::getSignedMinValue(bits), range_of(high).smax().ssub_sat(gap)));
    narrow(high,
           Range::fromSigned(range_of(low).smin().sadd_sat(gap), APInt::getSignedMaxValue(bits)));
  } else {
    narrow(low, Range::fromUnsigned(APInt::getZero(bits), range_of(high).umax().usub_sat(gap)));
    narrow(high, Range::fromUnsigned(range_of(low).umin().uadd_sat(gap), APInt::getMaxValue(bits)));
  }
  if (!is_signed || range_of(low).smin().isNonNegative()) bounds_.insert(low, {high, strict});
}

void RangeAnalysis::assume_comparison(Predicate predicate, Value a, Value b) {
  switch (predicate) {
  case Predicate::ult: assume_less(a, b, true, false); break;
  case Predicate::ule: assume_less(a, b, false, false); break;
  case Predicate::ugt: assume_less(b, a, true, false); break;
  case Predicate::uge: assume_less(b, a, false, false); break;
  case Predicate::slt: assume_less(a, b, true, true); break;
  case Predicate::sle: assume_less(a, b, false, true); break;
  case Predicate::sgt: assume_less(b, a, true, true); break;
  case Predicate::sge: assume_less(b, a, false, true); break;
  case Predicate::eq:
    assume_less(a, b, false, false);
    assume_less(b, a, false, false);
    break;
  case Predicate::ne: break;
  }
}

void RangeAnalysis::assume(Value condition, bool truth, int depth) {
  Operation* op = condition.getDefiningOp();
  if (op == nullptr || depth < 0) return;
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    if (!is_integer(compare.getLhs()) || lane_bits(compare.getLhs().getType()) == 1) return;
    const Predicate predicate = compare.getPredicate();
    assume_comparison(truth ? predicate : arith::invertPredicate(predicate), compare.getLhs(),
                      compare.getRhs());
  } else if (truth ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)) {
    for (const Value operand : op->getOperands()) assume(operand, truth, depth - 1);
  } else if (isa<arith::XOrIOp>(op) && is_constant(op->getOperand(1), 1)) {
    assume(op->getOperand(0), !truth, depth - 1);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    // This is how `&&` and `||` look: one side yields a constant, so the other one ran.
    const unsigned number = llvm::cast<mlir::OpResult>(condition).getResultNumber();
    if (is_constant(branch.elseYield().getOperand(number), truth ? 0 : 1)) {
      assume(branch.getCondition(), true, depth - 1);
    } else if (is_constant(branch.thenYield().getOperand(number), truth ? 0 : 1)) {
      assume(branch.getCondition(), false, depth - 1);
    }
  }
}

void RangeAnalysis::assume_in_range(LoopOp loop) {
  if (!loop.has_range() || !is_integer(loop.counter())) return;
  if (!loop.getDown() || is_constant(loop.getDown(), 0)) {
    assume_less(loop.first(), loop.counter(), false, loop.getIsSigned());
    assume_less(loop.counter(), loop.limit(), true, loop.getIsSigned());
  } else if (is_constant(loop.getDown(), 1)) {
    assume_less(loop.limit(), loop.counter(), true, loop.getIsSigned());
    assume_less(loop.counter(), loop.first(), false, loop.getIsSigned());
  }
}

/// Whether `low < high`, or `low <= high` unless `strict`, as unsigned numbers.
bool RangeAnalysis::is_below(Value low, Value high, bool strict, int depth) {
  if (low == high) return !strict;
  const APInt most = range_of(low).umax();
  if (strict ? most.ult(range_of(high).umin()) : most.ule(range_of(high).umin())) return true;
  if (depth == 0) return false;
  for (auto bound = bounds_.begin(low); bound != bounds_.end(); ++bound) {
    if (is_below(bound->limit, high, strict && !bound->strict, depth - 1)) return true;
  }
  const Value short_low = before_extension(low);
  const Value short_high = before_extension(high);
  if (short_low && short_high && short_low.getType() == short_high.getType())
    return is_below(short_low, short_high, strict, depth - 1);
  if (auto larger = high.getDefiningOp<arith::MaxUIOp>();
      larger && !strict && llvm::is_contained(larger->getOperands(), low))
    return true;
  Operation* op = low.getDefiningOp();
  if (llvm::isa_and_present<arith::ShRUIOp, arith::DivUIOp, arith::RemUIOp>(op)) {
    return is_below(op->getOperand(0), high, strict, depth - 1);
  }
  return llvm::isa_and_present<arith::MinUIOp, arith::AndIOp>(op) &&
         llvm::any_of(op->getOperands(),
                      [&](Value operand) { return is_below(operand, high, strict, depth - 1); });
}

bool RangeAnalysis::holds(Value guard) {
  if (auto both = guard.getDefiningOp<arith::AndIOp>()) {
    return holds(both.getLhs()) && holds(both.getRhs());
  }
  auto check = guard.getDefiningOp<InBoundsOp>();
  return check && width_of(check.getIndex()) == 1 &&
         is_below(check.getIndex(), check.getLength(), true, reach);
}

void RangeAnalysis::drop_proven_guard(Operation* op) {
  auto access = Access::of(op);
  if (access && access->guard() && holds(access->guard())) access->guard_operand.clear();
}

} // namespace cube::ir
