// Loads in a loop where each unit walks a row of its own, as in `matrix[row * length + k]`.
//
// The offset is the sum of a start, which differs between units but not between iterations, and a
// progress that all units share. So the distances between the units are taken from their register
// only once. And since a CPU's prefetchers lose track of so many rows, the rows of a later plane
// are requested meanwhile: from their first byte on, at the rate of all units together.

#include "codegen/host/emitter.hpp"
#include "passes/linear.hpp"

namespace cube::ir {
namespace {

constexpr unsigned most_steps = 64;

// NOLINTNEXTLINE(misc-no-recursion): the steps are limited
bool is_invariant(Value value, Operation* loop, unsigned& steps) {
  if (!loop->isAncestor(value.getParentBlock()->getParentOp())) return true;
  Operation* op = value.getDefiningOp();
  if (op == nullptr || ++steps > most_steps || op->getNumRegions() != 0 || !mlir::isPure(op))
    return false;
  // NOLINTNEXTLINE(misc-no-recursion)
  return llvm::all_of(op->getOperands(), [&](Value x) { return is_invariant(x, loop, steps); });
}

bool is_invariant(Value value, Operation* loop) {
  unsigned steps = 0;
  return is_invariant(value, loop, steps);
}

} // namespace

// NOLINTNEXTLINE(misc-no-recursion): the steps are limited
std::optional<HostEmitter::Walk> HostEmitter::walk_of(Value offset, const LoopNest& loops,
                                                      unsigned& steps) {
  IrValue zero = llvm::ConstantInt::get(operations_.type(offset.getType()), 0);
  if (!constant_of(offset) && is_invariant(offset, loops.outermost)) {
    // A constant that is added last is a place within the row.
    if (split_constant(offset).first == offset) return Walk{wide(offset), zero};
  } else if (spreads_[offset].uniform()) {
    return Walk{splat(zero), scalar(offset)};
  }
  Operation* op = offset.getDefiningOp();
  if (op == nullptr || ++steps > most_steps) return std::nullopt;
  if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    const auto a = walk_of(op->getOperand(0), loops, steps);
    const auto b = walk_of(op->getOperand(1), loops, steps);
    if (!a || !b) return std::nullopt;
    const auto code = isa<arith::AddIOp>(op) ? llvm::Instruction::Add : llvm::Instruction::Sub;
    return Walk{ir_.CreateBinOp(code, a->start, b->start),
                ir_.CreateBinOp(code, a->progress, b->progress), a->is_whole && b->is_whole};
  }
  if (isa<arith::MulIOp, arith::ShLIOp>(op) && spreads_[op->getOperand(1)].uniform() &&
      is_invariant(op->getOperand(1), loops.outermost)) {
    const auto a = walk_of(op->getOperand(0), loops, steps);
    if (!a) return std::nullopt;
    const auto code = isa<arith::MulIOp>(op) ? llvm::Instruction::Mul : llvm::Instruction::Shl;
    IrValue factor = scalar(op->getOperand(1));
    return Walk{ir_.CreateBinOp(code, a->start, splat(factor)),
                ir_.CreateBinOp(code, a->progress, factor), a->is_whole};
  }
  if (isa<CastOp>(op) && op->getOperand(0).getType().isInteger(64)) {
    const auto a = walk_of(op->getOperand(0), loops, steps);
    if (!a) return std::nullopt;
    return Walk{ir_.CreateTrunc(a->start, splat(zero)->getType()),
                ir_.CreateTrunc(a->progress, zero->getType()), a->is_whole};
  }
  if (!is_invariant(offset, loops.innermost)) return std::nullopt;
  return Walk{wide(offset), zero, false};
}

std::optional<PlaneAccess::Rows> HostEmitter::rows_of(Operation* op, const Access& access) {
  LoopNest loops{op->getParentOfType<LoopOp>(), nullptr};
  if (!isa<LoadOp>(op) || access.space() != Space::global || loops.innermost == nullptr ||
      !spreads_[access.offset].varying || pieces_.splits())
    return std::nullopt;
  for (Operation* loop = loops.innermost; loop != nullptr; loop = loop->getParentOfType<LoopOp>())
    loops.outermost = loop;
  unsigned steps = 0;
  // Loads that differ by a constant share the work on the rest.
  const auto [variable, constant] = split_constant(access.offset);
  const std::optional<Walk> walk = walk_of(variable, loops, steps);
  if (!walk || llvm::isa<llvm::Constant>(walk->progress)) return std::nullopt;

  IrValue first = ir_.CreateExtractElement(walk->start, uint64_t{0});
  IrValue distances = ir_.CreateSub(walk->start, splat(first));
  if (walk->is_whole) {
    constexpr uint64_t line = 64;
    // Longer rows would leave the cache before their turn, and are prefetched well as they are.
    constexpr uint64_t longest_row = 16384;
    IrValue length = ir_.CreateExtractElement(distances, 1);
    const auto number = [&](uint64_t n) { return llvm::ConstantInt::get(length->getType(), n); };
    IrValue ahead = ir_.CreateMul(length, number(uint64_t{2} * units_));
    ahead = ir_.CreateAdd(ahead, ir_.CreateMul(walk->progress, number(units_)));
    IrValue suits = ir_.CreateICmpULE(length, number(longest_row));
    suits = ir_.CreateAnd(suits, ir_.CreateICmpULT(walk->progress, length));
    IrValue offset = ir_.CreateAdd(first, ir_.CreateSelect(suits, ahead, walk->progress));
    IrValue wanted = ir_.CreatePtrAdd(ir_.CreatePtrAdd(scalar(access.memory), offset),
                                      ir_.getInt64(static_cast<uint64_t>(constant * units_)));
    for (uint64_t byte = 0; byte < uint64_t{bytes_of(access.type)} * units_; byte += line)
      emit_prefetch(ir_, ir_.CreatePtrAdd(wanted, ir_.getInt64(byte)), /*is_far=*/true);
  }
  IrValue last = llvm::ConstantInt::getSigned(first->getType(), constant);
  return PlaneAccess::Rows{ir_.CreateAdd(ir_.CreateAdd(first, walk->progress), last), distances};
}

} // namespace cube::ir
