// One forward walk knows two things at each access: a range for every integer, from upstream's
// transfer functions, and the comparisons that the branches and loops around it have established.
// So `a[i]` needs no guard under `cube_if (i < a.len())`, nor `table[x & 7]` in an array of 8.

#include "ir/value_map.hpp"
#include "passes/passes.hpp"

#include <llvm/ADT/ScopedHashTable.h>
#include <mlir/Interfaces/InferIntRangeInterface.h>
#include <mlir/Interfaces/Utils/InferIntRangeCommon.h>

namespace cube::ir {
namespace {

using Range = mlir::ConstantIntRanges;

bool is_integer(Value value) { return isa<mlir::IntegerType>(value.getType()); }

class Prover {
public:
  explicit Prover(KernelOp kernel) : units_(kernel.units()) {
    visit(*kernel.getBody(), [] {});
  }

private:
  /// A value is below `limit`, unsigned, or at most `limit` unless `strict`.
  struct Bound {
    Value limit;
    bool strict;
  };

  /// How far a proof may follow definitions and bounds.
  static constexpr int reach = 4;

  void visit(Block& block, llvm::function_ref<void()> assumptions) {
    const llvm::ScopedHashTableScope range_scope(ranges_);
    const llvm::ScopedHashTableScope bound_scope(bounds_);
    assumptions();
    for (Operation& op : block) {
      prefetch_around(&op);
      if (auto branch = dyn_cast<scf::IfOp>(op)) {
        visit(*branch.thenBlock(), [&] { assume(branch.getCondition(), true, reach); });
        if (branch.elseBlock() == nullptr) continue;
        visit(*branch.elseBlock(), [&] { assume(branch.getCondition(), false, reach); });
      } else if (auto loop = dyn_cast<LoopOp>(op)) {
        visit(*loop.getBody(), [&] { assume_in_range(loop); });
      } else if (auto access = Access::of(&op)) {
        if (access->guard() && holds(access->guard())) access->guard_operand.clear();
      } else if (op.getNumResults() == 1 && is_integer(op.getResult(0))) {
        infer(&op);
      }
    }
  }

  Range range_of(Value value) {
    const std::optional<Range> known = ranges_.lookup(value);
    return known ? *known : Range::maxRange(lane_bits(value.getType()));
  }

  /// Most values can be anything, and leaving those out keeps a large kernel's table in the cache.
  void define(Value value, const Range& range) {
    if (!(range == Range::maxRange(range.umin().getBitWidth()))) ranges_.insert(value, range);
  }

  void infer(Operation* op) {
    if (!llvm::all_of(op->getOperands(), is_integer)) return;
    const Value result = op->getResult(0);
    const unsigned bits = lane_bits(result.getType());
    if (isa<UnitPosOp>(op)) {
      define(result, Range::fromUnsigned(APInt(bits, 0), APInt(bits, units_ - 1)));
    } else if (auto cast = dyn_cast<CastOp>(op)) {
      const Range from = range_of(cast.getValue());
      if (bits < from.umin().getBitWidth()) {
        define(result, mlir::intrange::truncRange(from, bits));
      } else {
        define(result, cast.getIsSigned() ? mlir::intrange::extSIRange(from, bits)
                                          : mlir::intrange::extUIRange(from, bits));
      }
    } else if (isa<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp,
                   arith::OrIOp, arith::XOrIOp, arith::ShRUIOp, arith::DivUIOp, arith::RemUIOp,
                   arith::MinUIOp, arith::MaxUIOp, arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(
                   op)) {
      const auto operands = llvm::map_to_vector<3>(
          op->getOperands(), [&](Value value) { return mlir::IntegerValueRange(range_of(value)); });
      llvm::cast<mlir::InferIntRangeInterface>(op).inferResultRangesFromOptional(
          operands, [&](Value value, const mlir::IntegerValueRange& range) {
            define(value, range.getValue());
          });
    }
  }

  void narrow(Value value, const Range& range) {
    const Range both = range_of(value).intersection(range);
    // An empty range belongs to a block that never runs.
    if (both.umin().ugt(both.umax()) || both.smin().sgt(both.smax())) return;
    // Each view of the range can tighten the other.
    ranges_.insert(value, both.intersection(Range::fromSigned(both.smin(), both.smax()))
                              .intersection(Range::fromUnsigned(both.umin(), both.umax())));
  }

  void assume_less(Value low, Value high, bool strict, bool is_signed) {
    const unsigned bits = lane_bits(low.getType());
    const APInt gap(bits, strict ? 1 : 0);
    if (is_signed) {
      narrow(low, Range::fromSigned(APInt::getSignedMinValue(bits),
                                    range_of(high).smax().ssub_sat(gap)));
      narrow(high,
             Range::fromSigned(range_of(low).smin().sadd_sat(gap), APInt::getSignedMaxValue(bits)));
    } else {
      narrow(low, Range::fromUnsigned(APInt::getZero(bits), range_of(high).umax().usub_sat(gap)));
    }
    if (!is_signed || range_of(low).smin().isNonNegative()) bounds_.insert(low, {high, strict});
  }

  void assume_comparison(Predicate predicate, Value a, Value b) {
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

  void assume(Value condition, bool truth, int depth) {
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

  void assume_in_range(LoopOp loop) {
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
  bool is_below(Value low, Value high, bool strict, int depth) {
    if (low == high) return !strict;
    const APInt most = range_of(low).umax();
    if (strict ? most.ult(range_of(high).umin()) : most.ule(range_of(high).umin())) return true;
    if (depth == 0) return false;
    for (auto bound = bounds_.begin(low); bound != bounds_.end(); ++bound) {
      if (is_below(bound->limit, high, strict && !bound->strict, depth - 1)) return true;
    }
    Operation* op = low.getDefiningOp();
    if (llvm::isa_and_present<arith::ShRUIOp, arith::DivUIOp, arith::RemUIOp>(op)) {
      return is_below(op->getOperand(0), high, strict, depth - 1);
    }
    return llvm::isa_and_present<arith::MinUIOp, arith::AndIOp>(op) &&
           llvm::any_of(op->getOperands(),
                        [&](Value operand) { return is_below(operand, high, strict, depth - 1); });
  }

  bool holds(Value guard) {
    if (auto both = guard.getDefiningOp<arith::AndIOp>()) {
      return holds(both.getLhs()) && holds(both.getRhs());
    }
    auto check = guard.getDefiningOp<InBoundsOp>();
    return check && is_integer(check.getIndex()) &&
           is_below(check.getIndex(), check.getLength(), true, reach);
  }

  unsigned units_;
  llvm::ScopedHashTable<Value, std::optional<Range>, ByAddress> ranges_;
  llvm::ScopedHashTable<Value, Bound> bounds_;
};

} // namespace

LogicalResult prove_bounds(KernelOp kernel, const TargetInfo& /*target*/) {
  const Prover prover(kernel);
  return mlir::success();
}

} // namespace cube::ir
