// An `index` means 64 bits, and gets 32 wherever the difference cannot be seen: where its range
// fits them, or where its users need only its low bits. The offset of an access is such a user, so
// in `a[y * n + x]` only the guard takes 64 bits, and without a guard nothing does.
//
// A forward walk finds the ranges, and a backward one the bits that are demanded of each value.

#include "passes/passes.hpp"
#include "passes/range_analysis.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

using Range = RangeAnalysis::Range;

/// Vectors of indices are rare, and keep 64 bits.
bool is_index(Value value) { return value.getType().isIndex(); }

bool fits_unsigned(const Range& range) { return range.umax().isIntN(32); }
bool fits_signed(const Range& range) {
  return range.smin().isSignedIntN(32) && range.smax().isSignedIntN(32);
}

/// Whether `a` is ordered against `b` as its low 32 bits are. If it is a little below zero, both
/// forms of it are above `b`.
bool compares_in_32_bits(const Range& a, const Range& b) {
  constexpr int64_t wrap = int64_t{1} << 32U;
  return fits_unsigned(b) && a.smax().slt(wrap) && a.smin().sgt(b.umax().getSExtValue() - wrap);
}

/// Whether the low bits of the result depend only on the low bits of the operands.
bool is_modular(Operation* op) {
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp, arith::SelectOp, arith::ConstantOp, ShuffleOp>(op);
}

/// The result of the loop that carries `value`, or else `value`. The two have one width.
Value representative(Value value) {
  const auto argument = dyn_cast<mlir::BlockArgument>(value);
  auto loop = argument ? dyn_cast<LoopOp>(argument.getOwner()->getParentOp()) : LoopOp();
  if (!loop || (loop.has_range() && value == loop.counter())) return value;
  return loop.getResult(argument.getArgNumber() - (loop.has_range() ? 1 : 0));
}

/// Decides which indices have 32 bits.
class Widths {
public:
  Widths(KernelOp kernel, bool keeps_strides) : kernel_(kernel), keeps_strides_(keeps_strides) {
    RangeAnalysis ranges(kernel);
    ranges.walk([&](Operation* op) {
      ranges.drop_proven_guard(op);
      note_ranges(op, ranges);
    });
    for_each_operation(kernel, [&](Operation* op) {
      if (!mlir::isOpTriviallyDead(op)) demand_operands(op);
    });
    while (!pending_.empty()) demand_sources(pending_.pop_back_val());
  }

  [[nodiscard]] bool is_narrow(Value value) const {
    value = representative(value);
    Operation* op = value.getDefiningOp();
    if (op == nullptr) {
      Operation* owner = value.getParentBlock()->getParentOp();
      return owner == kernel_ ? has_narrow_arguments() : fitting_.contains(owner);
    }
    if (isa<CubePosOp, CubeCountOp>(op)) return has_narrow_arguments();
    const Facts facts = facts_.lookup(value);
    if (facts.demanded > 32 && (facts.extension == Extension::none || would_lose_stride(op)))
      return false;
    if (is_modular(op) || op->getNumRegions() != 0 || fitting_.contains(op)) return true;
    const auto count = isa<arith::ShRUIOp>(op) ? constant_of(op->getOperand(1)) : std::nullopt;
    return count && count->ult(32) && count->getZExtValue() + facts.demanded <= 32;
  }

  /// Whether the user of an index takes it in 32 bits.
  [[nodiscard]] bool takes_narrow(mlir::OpOperand& use) const { return bits_taken(use) <= 32; }

  /// Whether a narrow value is widened by its sign.
  [[nodiscard]] bool is_signed(Value value) const {
    return facts_.lookup(representative(value)).extension == Extension::sign;
  }

private:
  /// How all 64 bits follow from the low 32.
  enum class Extension : uint8_t { none, zero, sign };

  struct Facts {
    Extension extension = Extension::none;
    /// The low bits that some user needs.
    unsigned demanded = 0;
  };

  [[nodiscard]] bool has_narrow_arguments() const { return KernelOp(kernel_).getIndexBits() == 32; }

  /// `Uniformity` cannot follow a sum's stride through an extension.
  [[nodiscard]] bool would_lose_stride(Operation* op) const {
    return keeps_strides_ && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp>(op);
  }

  void note_ranges(Operation* op, const RangeAnalysis& ranges) {
    for (const Value result : op->getResults()) {
      if (!is_index(result)) continue;
      const Range range = ranges.range_of(result);
      if (fits_signed(range)) facts_[result].extension = Extension::sign;
      if (fits_unsigned(range)) facts_[result].extension = Extension::zero;
    }
    if (operands_fit(op, ranges)) fitting_.insert(op);
  }

  /// Whether an operation that is not modular may take its indices in 32 bits.
  bool operands_fit(Operation* op, const RangeAnalysis& ranges) {
    if (isa<CastOp>(op) && is_index(op->getResult(0)))
      return !is_float(op->getOperand(0).getType());
    if (is_modular(op)) return false;
    auto loop = dyn_cast<LoopOp>(op);
    SmallVector<Range, 3> x;
    for (const Value operand : loop ? loop.getRange() : op->getOperands()) {
      if (is_index(operand)) x.push_back(ranges.range_of(operand));
    }
    if (x.empty()) return false;
    const bool all_unsigned = llvm::all_of(x, fits_unsigned);
    const bool all_signed = llvm::all_of(x, fits_signed);
    if (isa<arith::ShLIOp>(op)) return x[1].umax().ult(32);
    if (isa<arith::ShRUIOp>(op)) return all_unsigned && x[1].umax().ult(32);
    if (isa<arith::DivUIOp, arith::RemUIOp, CastOp, EncodeOp>(op)) return all_unsigned;
    if (loop) return all_unsigned && !loop.getIsSigned();
    if (isa<arith::MinUIOp, arith::MaxUIOp, GetLaneOp, SetLaneOp>(op))
      return all_unsigned || all_signed;
    if (!isa<arith::CmpIOp, InBoundsOp>(op)) return false;
    if (all_signed || (isa<InBoundsOp>(op) && kernel_.getUnchecked())) return true;
    auto compare = dyn_cast<arith::CmpIOp>(op);
    const bool has_sign = compare && llvm::is_contained({Predicate::slt, Predicate::sle,
                                                         Predicate::sgt, Predicate::sge},
                                                        compare.getPredicate());
    return !has_sign && (compares_in_32_bits(x[0], x[1]) || compares_in_32_bits(x[1], x[0]));
  }

  /// The index that is computed from `use`, if there is one.
  static Value computed_from(mlir::OpOperand& use) {
    Operation* op = use.getOwner();
    const unsigned number = use.getOperandNumber();
    if (isa<scf::YieldOp>(op)) return op->getParentOp()->getResult(number);
    if (isa<NextOp>(op)) return op->getParentOp()->getResult(number - 1);
    if (auto loop = dyn_cast<LoopOp>(op)) {
      const unsigned first_init = op->getNumOperands() - op->getNumResults();
      return number >= first_init ? loop.getResult(number - first_init) : Value();
    }
    return op->getNumResults() == 1 && is_index(op->getResult(0)) ? op->getResult(0) : Value();
  }

  /// The low bits of an index that its user needs.
  [[nodiscard]] unsigned bits_taken(mlir::OpOperand& use) const {
    Operation* op = use.getOwner();
    if (const Value result = computed_from(use)) {
      if (!is_narrow(result)) return 64;
      const unsigned wanted = std::min(facts_.lookup(result).demanded, 32U);
      const bool has_right = op->getNumOperands() == 2 && use.getOperandNumber() == 0;
      const auto right = has_right ? constant_of(op->getOperand(1)) : std::nullopt;
      if (right && isa<arith::ShRUIOp>(op))
        return std::min(wanted + static_cast<unsigned>(right->getZExtValue()), 32U);
      if (right && isa<arith::MulIOp>(op)) return wanted - std::min(wanted, right->countr_zero());
      if (right && isa<arith::AndIOp>(op)) return std::min(wanted, right->getActiveBits());
      return is_modular(op) ? wanted : 32;
    }
    if (const auto access = Access::of(op))
      return has_narrow_arguments() || access->space() != Space::global ? 32 : 64;
    if (isa<CastOp>(op) && !is_float(op->getResult(0).getType()))
      return lane_bits(op->getResult(0).getType());
    return fitting_.contains(op) ? 32 : 64;
  }

  void demand(mlir::OpOperand& use) {
    if (!is_index(use.get())) return;
    // One bit marks it as live.
    const unsigned bits = std::max(bits_taken(use), 1U);
    const Value value = representative(use.get());
    unsigned& demanded = facts_[value].demanded;
    if (bits <= demanded) return;
    demanded = bits;
    pending_.push_back(value);
  }

  void demand_operands(Operation* op) {
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (is_index(use.get()) && !computed_from(use)) demand(use);
    }
  }

  void demand_sources(Value value) {
    const auto result = dyn_cast<mlir::OpResult>(value);
    if (!result) return;
    Operation* op = result.getOwner();
    for (const auto& sources : result_sources(op)) demand(sources[result.getResultNumber()]);
    if (op->getNumRegions() != 0) return;
    for (mlir::OpOperand& use : op->getOpOperands()) demand(use);
  }

  KernelOp kernel_;
  bool keeps_strides_;
  llvm::DenseMap<Value, Facts> facts_;
  llvm::DenseSet<Operation*> fitting_;
  Values pending_;
};

/// Gives a value the other width, once, just after its definition.
class Resizer {
public:
  explicit Resizer(bool keeps_strides) : keeps_strides_(keeps_strides) {}

  Value widened(Value value, bool is_signed) {
    return once(value,
                [&](Builder& ops) { return ops.convert(value, ops.getI64Type(), is_signed); });
  }

  /// A CPU computes the low half of a sum again from those of its terms. An offset then keeps its
  /// stride, even if the index that the guard compares has lost it.
  Value narrowed(Value value, unsigned depth = 0) {
    constexpr unsigned deepest = 16;
    Operation* op = value.getDefiningOp();
    if (llvm::isa_and_present<CastOp>(op) && op->getOperand(0).getType().isInteger(32))
      return op->getOperand(0);
    return once(value, [&](Builder& ops) -> Value {
      if (!keeps_strides_ || depth == deepest ||
          !llvm::isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
        return ops.convert(value, ops.getI32Type());
      const Values halves{narrowed(op->getOperand(0), depth + 1),
                          narrowed(op->getOperand(1), depth + 1)};
      Operation* copy = ops.clone(*op);
      copy->setOperands(halves);
      copy->getResult(0).setType(ops.getI32Type());
      return copy->getResult(0);
    });
  }

private:
  Value once(Value value, llvm::function_ref<Value(Builder&)> emit) {
    if (const Value known = resized_.lookup(value)) return known;
    Builder ops(value.getLoc(), value.getContext());
    ops.setInsertionPointAfterValue(value);
    const Value result = emit(ops);
    resized_[value] = result;
    return result;
  }

  bool keeps_strides_;
  llvm::DenseMap<Value, Value> resized_;
};

void retype(Value value, unsigned bits) {
  const auto lane = mlir::IntegerType::get(value.getContext(), bits);
  value.setType(with_width(lane, width_of(value)));
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  if (!constant) return;
  const auto low = [&](const APInt& all) { return all.trunc(bits); };
  if (const auto scalar = dyn_cast<mlir::IntegerAttr>(constant.getValue())) {
    constant.setValueAttr(mlir::IntegerAttr::get(lane, low(scalar.getValue())));
  } else {
    constant.setValueAttr(
        llvm::cast<mlir::DenseElementsAttr>(constant.getValue()).mapValues(lane, low));
  }
}

/// A range holds for the units that reach an operation, but a CPU computes it for the others too.
void keep_defined(Operation* op) {
  const Value right = op->getOperand(1);
  if (constant_of(right)) return;
  Builder ops(op);
  op->setOperand(1,
                 isa<arith::ShLIOp, arith::ShRUIOp>(op)
                     ? ops.both(right, 31)
                     : ops.combine(Combiner::max, false, right, ops.integer(right.getType(), 1)));
}

} // namespace

LogicalResult lower_index(KernelOp kernel, const TargetInfo& target) {
  struct Use {
    mlir::OpOperand* operand;
    bool takes_narrow;
    bool is_signed;
  };
  const bool is_host = target.backend == TargetInfo::Backend::host;
  const Widths widths(kernel, is_host);
  SmallVector<Use> uses;
  SmallVector<std::pair<Value, unsigned>> sizes;
  SmallVector<Operation*> partial;
  const auto choose = [&](Value value) {
    if (element_of(value).isIndex())
      sizes.emplace_back(value, is_index(value) && widths.is_narrow(value) ? 32 : 64);
  };
  for_each_operation(kernel, [&](Operation* op) {
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (is_index(use.get()))
        uses.push_back({&use, widths.takes_narrow(use), widths.is_signed(use.get())});
    }
    llvm::for_each(op->getResults(), choose);
    for (mlir::Region& region : op->getRegions()) llvm::for_each(region.getArguments(), choose);
    if (is_host && isa<arith::DivUIOp, arith::RemUIOp, arith::ShLIOp, arith::ShRUIOp>(op) &&
        is_index(op->getResult(0)) && widths.is_narrow(op->getResult(0)))
      partial.push_back(op);
  });

  for (const auto& [value, bits] : sizes) retype(value, bits);
  Resizer resizer(is_host);
  for (const auto& [operand, takes_narrow, is_signed] : uses) {
    const Value value = operand->get();
    if (takes_narrow == value.getType().isInteger(32)) continue;
    operand->set(takes_narrow ? resizer.narrowed(value) : resizer.widened(value, is_signed));
  }
  llvm::for_each(partial, keep_defined);
  return mlir::success();
}

} // namespace cube::ir
