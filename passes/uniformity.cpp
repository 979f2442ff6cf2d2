// Values start out as regular as they can be, and sweeps relax them until nothing changes.
//
// Known zeros let a stride survive masks, divisions and widening. In groups of 8,
// `cube_pos * 256 + unit_pos` has stride 1 and three zeros, so its units differ in the low three
// bits alone. Divided by 32 it is uniform, and the scale that it indexes is one scalar load.

#include "passes/uniformity.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

constexpr Spread varying{.varying = true};
constexpr int64_t longest_stride = int64_t{1} << 24U;

Spread strided(int64_t stride, unsigned zeros) {
  return std::abs(stride) > longest_stride ? varying : Spread{false, stride, std::min(zeros, 64U)};
}

Spread join(Spread a, Spread b) {
  if (a.varying || b.varying || a.stride != b.stride) return varying;
  return strided(a.stride, std::min(a.zeros, b.zeros));
}

Spread scaled(Spread spread, const APInt& factor) {
  if (spread.stride != 0 && !factor.isSignedIntN(32)) return varying;
  return strided(spread.stride == 0 ? 0 : spread.stride * factor.getSExtValue(),
                 spread.zeros + factor.countr_zero());
}

} // namespace

Uniformity::Uniformity(KernelOp kernel, unsigned group, bool spans_planes)
    : group_(group), units_(kernel.units()), spans_planes_(spans_planes) {
  do {
    changed_ = false;
    visited_.clear();
    visit(*kernel.getBody());
  } while (changed_);
}

bool Uniformity::diverges(Operation* op) const {
  const auto differs = [&](Value value) { return value && !(*this)[value].uniform(); };
  auto loop = dyn_cast<LoopOp>(op);
  if (!loop) return differs(llvm::cast<scf::IfOp>(op).getCondition());
  return differs(loop.next().getGo()) || differs(loop.getDown()) ||
         llvm::any_of(loop.getRange(), differs);
}

void Uniformity::merge(Value value, Spread spread) {
  const auto [entry, is_new] = spreads_.try_emplace(value, spread);
  const Spread joined = join(entry->second, spread);
  changed_ |= !is_new && joined != entry->second;
  entry->second = joined;
}

void Uniformity::visit(Block& block) {
  for (Operation& op : block) {
    if (auto call = dyn_cast<CallOp>(op)) {
      visit_call(call);
    } else if (op.getNumRegions() != 0) {
      if (!isa<FunctionOp>(op)) visit_regions(&op);
    } else if (isa<AtomicOp>(op) || is_intrinsic(&op)) {
      for (const Value result : op.getResults()) merge(result, varying);
    } else if (op.getNumResults() == 1) {
      merge(op.getResult(0), transfer(&op));
    }
  }
}

/// A parameter is as regular as its argument is in all calls.
void Uniformity::visit_call(CallOp call) {
  Block* body = call.function().getBody();
  for (auto [parameter, argument] : llvm::zip(body->getArguments(), call.getValues()))
    merge(parameter, (*this)[argument]);
  if (visited_.insert(body).second) visit(*body);
  for (auto [result, given] : llvm::zip(call.getResults(), body->getTerminator()->getOperands()))
    merge(result, (*this)[given]);
}

void Uniformity::visit_regions(Operation* op) {
  if (auto loop = dyn_cast<LoopOp>(op)) {
    const auto feed = [&](ValueRange values) {
      for (auto [argument, value] : llvm::zip(loop.carried(), values))
        merge(argument, (*this)[value]);
    };
    if (loop.has_range()) {
      const Spread first = (*this)[loop.first()];
      const Spread step = (*this)[loop.step()];
      const bool together = !first.varying && step.uniform() && (*this)[loop.getDown()].uniform();
      merge(loop.counter(),
            together ? strided(first.stride, std::min(first.zeros, step.zeros)) : varying);
    }
    // Units that leave early stop counting, so carried values stay regular among the others.
    feed(loop.getInits());
    visit(*loop.getBody());
    feed(loop.next().getValues());
  } else {
    for (mlir::Region& region : op->getRegions()) {
      if (!region.empty()) visit(region.front());
    }
  }
  const bool apart = diverges(op);
  for (const mlir::OperandRange sources : result_sources(op)) {
    for (auto [result, source] : llvm::zip(op->getResults(), sources)) {
      merge(result, apart ? varying : (*this)[source]);
    }
  }
}

/// If the units' values differ only in some low bits, which are zero in the first one, their count.
std::optional<unsigned> Uniformity::differing_bits(Value value) const {
  const Spread spread = (*this)[value];
  if (spread.varying || spread.stride < 0) return std::nullopt;
  const auto bits =
      static_cast<unsigned>(llvm::bit_width(static_cast<uint64_t>(spread.stride) * (group_ - 1)));
  if (bits > spread.zeros || bits >= lane_bits(value.getType())) return std::nullopt;
  return bits;
}

Spread Uniformity::transfer_with_constant(Operation* op, const APInt& constant) const {
  const Spread a = (*this)[op->getOperand(0)];
  const auto count = static_cast<unsigned>(constant.getLimitedValue(constant.getBitWidth() - 1));
  const unsigned zeros = constant.countr_zero();
  if (isa<arith::MulIOp>(op)) return scaled(a, constant);
  if (isa<arith::ShLIOp>(op)) return scaled(a, APInt::getOneBitSet(constant.getBitWidth(), count));

  const auto low = differing_bits(op->getOperand(0));
  if (!low) return varying;
  if (isa<arith::ShRUIOp>(op)) {
    if (count >= *low) return strided(0, a.zeros - std::min(a.zeros, count));
    if (a.stride % (int64_t{1} << count) == 0) return strided(a.stride >> count, a.zeros - count);
  } else if (isa<arith::AndIOp>(op)) {
    if (zeros >= *low) return strided(0, std::max(a.zeros, zeros));
    if (constant.countr_one() >= *low) return a;
  } else if (zeros >= *low) {
    return isa<arith::DivUIOp>(op) ? Spread{} : strided(a.stride, std::min(a.zeros, zeros));
  }
  return varying;
}

Spread Uniformity::transfer(Operation* op) const {
  const Value result = op->getResult(0);
  if (isa<UnitPosOp>(op)) {
    const auto zeros = static_cast<unsigned>(llvm::countr_zero(group_));
    return strided(group_ == 1 ? 0 : 1, units_ <= group_ ? 64 : zeros);
  }
  // What a unit keeps in its own memory is not tracked.
  if (auto load = dyn_cast<LoadOp>(op);
      load && load.getMemory().getType().getSpace() == Space::local) {
    return varying;
  }
  const auto operand = [&](unsigned number) { return (*this)[op->getOperand(number)]; };
  if (spans_planes_ && isa<BallotOp, ShuffleOp>(op)) return varying;
  if (isa<BallotOp>(op)) return {};
  if (isa<ShuffleOp>(op)) return operand(0).uniform() || operand(1).uniform() ? Spread{} : varying;
  if (isa<GetOp, PlaneReduceOp>(op) ||
      llvm::any_of(op->getOperands(), [&](Value x) { return (*this)[x].varying; })) {
    return varying;
  }
  const bool uniform =
      llvm::all_of(op->getOperands(), [&](Value x) { return (*this)[x].uniform(); });
  const Spread otherwise = uniform ? Spread{} : varying;
  if (!isa<mlir::IntegerType>(result.getType())) return otherwise;

  if (const auto constant = constant_of(result)) return strided(0, constant->countr_zero());
  if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    const int64_t other = isa<arith::AddIOp>(op) ? operand(1).stride : -operand(1).stride;
    return strided(operand(0).stride + other, std::min(operand(0).zeros, operand(1).zeros));
  }
  if (isa<arith::MulIOp, arith::ShLIOp, arith::ShRUIOp, arith::AndIOp, arith::DivUIOp,
          arith::RemUIOp>(op)) {
    if (const auto constant = constant_of(op->getOperand(1)))
      return transfer_with_constant(op, *constant);
    if (uniform && isa<arith::MulIOp>(op)) return strided(0, operand(0).zeros + operand(1).zeros);
  } else if (isa<CastOp>(op) && !is_float(op->getOperand(0).getType())) {
    const bool widens = lane_bits(result.getType()) > lane_bits(op->getOperand(0).getType());
    if (!widens || differing_bits(op->getOperand(0))) return operand(0);
  } else if (isa<arith::SelectOp>(op) && operand(0).uniform()) {
    return join(operand(1), operand(2));
  } else if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    const auto low = differing_bits(compare.getLhs());
    const bool splits =
        compare.getPredicate() == Predicate::ult || compare.getPredicate() == Predicate::uge;
    if (splits && low && operand(1).uniform() && operand(1).zeros >= *low) return {};
  }
  return otherwise;
}

LogicalResult mark_uniformity(KernelOp kernel, const TargetInfo& target) {
  const Uniformity uniformity(kernel, target.features.plane_dim);
  kernel.getBody()->walk([&](Operation* op) {
    Builder ops(op);
    if (op->getNumRegions() != 0) {
      if (!isa<FunctionOp>(op) && uniformity.diverges(op))
        op->setAttr("divergent", ops.getUnitAttr());
    } else if (op->getNumResults() == 1 &&
               !isa<arith::ConstantOp, ArrayOp, SharedOp, TableOp>(op)) {
      const Spread spread = uniformity[op->getResult(0)];
      if (spread.uniform()) {
        op->setAttr("uniform", ops.getUnitAttr());
      } else if (!spread.varying) {
        op->setAttr("stride", ops.getI64IntegerAttr(spread.stride));
      }
    }
  });
  return mlir::success();
}

} // namespace cube::ir
