// Proves each `cube.require` on a copy of the kernel whose variables have become values.

#include "ir/errors.hpp"
#include "passes/passes.hpp"
#include "passes/range_analysis.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

/// Lower bounds for `is_lenient`: arguments count as sizes, and arithmetic as never overflowing.
/// What is left is the evidence that a value can be negative.
class LenientBounds {
public:
  explicit LenientBounds(const RangeAnalysis& ranges) : ranges_(ranges) {}

  double least(Value value) { // NOLINT(misc-no-recursion): the steps are limited
    const double proven = ranges_.range_of(value).smin().signedRoundToDouble();
    if (proven >= 0 || ++steps_ > most_steps) return proven;
    // A value that a loop carries round is not negative unless something else makes it so.
    if (const auto [entry, is_new] = known_.try_emplace(value, 0); !is_new) return entry->second;
    const double found = std::max(proven, derive(value));
    return known_[value] = found;
  }

private:
  static constexpr unsigned most_steps = 500;
  static constexpr double unknown = -std::numeric_limits<double>::infinity();

  double derive(Value value) { // NOLINT(misc-no-recursion)
    if (const auto argument = dyn_cast<mlir::BlockArgument>(value)) {
      auto loop = dyn_cast<LoopOp>(argument.getOwner()->getParentOp());
      if (!loop) return 0;
      if (!loop.has_range() || value != loop.counter())
        return least(loop.getResult(argument.getArgNumber() - (loop.has_range() ? 1 : 0)));
      const bool counts_down = loop.getDown() && is_constant(loop.getDown(), 1);
      return counts_down ? least(loop.limit()) + 1 : least(loop.first());
    }
    Operation* op = value.getDefiningOp();
    const auto of = [&](unsigned i) { return least(op->getOperand(i)); };
    if (op->getNumRegions() != 0) {
      double lowest = 0;
      for (const auto& sources : result_sources(op)) {
        const Value source = sources[llvm::cast<mlir::OpResult>(value).getResultNumber()].get();
        if (least(source) < 0) lowest = unknown;
      }
      return lowest;
    }
    if (auto cast = dyn_cast<CastOp>(op)) {
      if (is_float(cast.getValue().getType())) return unknown;
      return cast.getIsSigned() ? of(0) : 0;
    }
    if (isa<arith::AddIOp>(op)) return of(0) + of(1);
    if (isa<arith::SubIOp>(op))
      return of(0) - ranges_.range_of(op->getOperand(1)).smax().signedRoundToDouble();
    if (isa<arith::MaxSIOp>(op)) return std::max(of(0), of(1));
    if (isa<arith::SelectOp>(op)) return std::min(of(1), of(2));
    if (isa<arith::AndIOp>(op)) return of(0) >= 0 || of(1) >= 0 ? 0 : unknown;
    if (isa<arith::MulIOp, arith::DivSIOp, arith::MinSIOp, arith::OrIOp, arith::XOrIOp>(op))
      return of(0) >= 0 && of(1) >= 0 ? 0 : unknown;
    if (isa<arith::RemSIOp, arith::ShLIOp, arith::ShRSIOp, SplatOp>(op))
      return of(0) >= 0 ? 0 : unknown;
    return isa<math::AbsIOp>(op) ? 0 : unknown;
  }

  const RangeAnalysis& ranges_;
  llvm::DenseMap<Value, double> known_;
  unsigned steps_ = 0;
};

bool holds(RequireOp op, const RangeAnalysis& ranges) {
  const auto least = static_cast<int64_t>(op.getLeast());
  if (op.getIsLenient())
    return LenientBounds(ranges).least(op.getValue()) >= static_cast<double>(least);
  const RangeAnalysis::Range range = ranges.range_of(op.getValue());
  return range.smin().getSExtValue() >= least &&
         range.smax().getSExtValue() <= static_cast<int64_t>(op.getMost());
}

} // namespace

void check_requirements(KernelOp kernel) {
  const SmallVector<RequireOp> requirements = collect<RequireOp>(kernel);
  if (requirements.empty()) return;
  const mlir::OwningOpRef<KernelOp> copy = kernel.clone();
  // What these passes refuse is reported when the kernel is compiled.
  const mlir::ScopedDiagnosticHandler quiet(kernel.getContext(), [](mlir::Diagnostic&) {});
  const auto simplify = [&](auto pass) { return mlir::succeeded(pass(*copy, TargetInfo())); };
  if (simplify(lower_exits) && simplify(variables_to_ssa) && simplify(inline_functions) &&
      simplify(fold)) {
    RangeAnalysis ranges(*copy);
    std::string refusal;
    ranges.walk([&](Operation* op) {
      auto requirement = dyn_cast<RequireOp>(op);
      if (requirement && refusal.empty() && !holds(requirement, ranges))
        refusal = located(op, requirement.getMessage());
    });
    if (!refusal.empty()) throw Error(refusal);
  }
  for (RequireOp requirement : requirements) requirement.erase();
  erase_unused(kernel);
}

} // namespace cube::ir
