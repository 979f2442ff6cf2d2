// Every reduction and scan is built from ballots and shuffles, so all back ends combine in one
// order. A whole plane takes log2(width) steps. In any other, the idle units cannot pass values on,
// so the active ones are visited in turn. Where a back end knows that the plane is whole, the
// ballot is a constant and the second way folds away.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

class PlaneLowering {
public:
  PlaneLowering(PlaneReduceOp op, unsigned plane_dim)
      : op_(op), ops_(op), plane_dim_(plane_dim),
        self_(ops_.both(ops_.make<UnitPosOp>(), plane_dim - 1)) {}

  Value lower() {
    const Value active = ops_.make<BallotOp>(ops_.boolean(true));
    return ops_.branch(
        ops_.compare(Predicate::eq, active, llvm::maxUIntN(plane_dim_)), op_.getType(),
        [&] { return Values{op_.getScan() == Scan::total ? butterfly() : scan()}; },
        [&] { return Values{in_turn(active)}; })[0];
  }

private:
  Value combine(Value a, Value b) {
    return ops_.combine(op_.getCombiner(), op_.getIsSigned(), a, b);
  }
  Value shuffle(Value value, Value source) { return ops_.make<ShuffleOp>(value, source); }
  Value select(Value condition, Value a, Value b) {
    return ops_.select(ops_.splat(condition, width_of(a)), a, b);
  }
  Value word(uint64_t value) { return ops_.integer(ops_.getI32Type(), value); }

  Value identity() {
    const Type type = op_.getType();
    const Combiner combiner = op_.getCombiner();
    if (is_float(type)) {
      // Only -0 leaves every sum as it is, but an empty sum is +0.
      if (combiner == Combiner::add)
        return ops_.real(type, op_.getScan() == Scan::exclusive ? 0.0 : -0.0);
      return ops_.real(type,
                       combiner == Combiner::mul ? 1.0 : std::numeric_limits<double>::quiet_NaN());
    }
    const uint64_t least = op_.getIsSigned() ? uint64_t{1} << (lane_bits(type) - 1) : 0;
    if (combiner == Combiner::min) return ops_.integer(type, ~least);
    if (combiner == Combiner::max) return ops_.integer(type, least);
    return ops_.integer(type, combiner == Combiner::mul ? 1 : 0);
  }

  Value butterfly() {
    Value value = op_.getValue();
    for (unsigned distance = 1; distance < plane_dim_; distance *= 2) {
      value = combine(value, shuffle(value, ops_.fold<arith::XOrIOp>(self_, word(distance))));
    }
    return value;
  }

  Value from_below(Value value, unsigned distance) {
    return shuffle(value, ops_.both(ops_.sub(self_, word(distance)), plane_dim_ - 1));
  }

  Value scan() {
    Value value = op_.getValue();
    for (unsigned distance = 1; distance < plane_dim_; distance *= 2) {
      const Value combined = combine(from_below(value, distance), value);
      value = select(ops_.compare(Predicate::uge, self_, distance), combined, value);
    }
    if (op_.getScan() == Scan::inclusive) return value;
    const Value before = from_below(value, 1);
    return select(ops_.compare(Predicate::eq, self_, 0), identity(), before);
  }

  Value in_turn(Value active) {
    LoopOp loop = ops_.loop({}, nullptr, {active, identity()});
    const Builder::InsertionGuard guard(ops_);
    ops_.setInsertionPointToEnd(loop.getBody());
    const Value left = loop.carried()[0];
    const Value so_far = loop.carried()[1];
    const Value unit = ops_.convert(ops_.make<math::CountTrailingZerosOp>(left), ops_.getI32Type());
    Value next = combine(so_far, shuffle(op_.getValue(), unit));
    if (op_.getScan() != Scan::total) {
      const Predicate counts = op_.getScan() == Scan::inclusive ? Predicate::ule : Predicate::ult;
      next = select(ops_.compare(counts, unit, self_), next, so_far);
    }
    const Value rest = ops_.both(left, ops_.add(left, ~uint64_t{0}));
    ops_.make<NextOp>(ops_.compare(Predicate::ne, rest, 0), ValueRange{rest, next});
    return loop.getResult(1);
  }

  PlaneReduceOp op_;
  Builder ops_;
  unsigned plane_dim_;
  Value self_;
};

} // namespace

LogicalResult lower_planes(KernelOp kernel, const TargetInfo& target) {
  for (const PlaneReduceOp op : collect<PlaneReduceOp>(kernel)) {
    replace(op, PlaneLowering(op, target.features.plane_dim).lower());
  }
  return mlir::success();
}

} // namespace cube::ir
