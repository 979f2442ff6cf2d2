#include "passes/cost.hpp"

namespace cube::ir {

bool is_library_function(Operation* op) {
  if (auto builtin = dyn_cast<BuiltinOp>(op)) return builtin.getFunction() <= Builtin::remainder;
  return isa<arith::RemFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) && is_float(op->getResult(0).getType()) &&
          !isa<math::FmaOp, math::AbsFOp, math::CopySignOp, math::FloorOp, math::CeilOp,
               math::TruncOp, math::RoundOp, math::RoundEvenOp, math::SqrtOp>(op));
}

std::pair<Work, uint64_t> work_of(Operation* op) {
  constexpr uint64_t widest_access = 16;
  if (const auto memory = Access::of(op)) {
    const Work kind = isa<AtomicOp>(op)                 ? Work::atomic
                      : memory->space() == Space::local ? Work::array_access
                                                        : Work::access;
    return {kind, llvm::divideCeil(bytes_of(memory->type), widest_access)};
  }
  if (isa<LoopOp>(op)) return {Work::loop, 1};
  if (isa<scf::IfOp>(op)) return {Work::branch, 1};
  if (isa<CallOp>(op)) return {Work::call, 1};
  if (isa<BarrierOp, BallotOp, ShuffleOp>(op))
    return {is_cube_barrier(op) ? Work::barrier : Work::plane_step, 1};
  if (op->getNumResults() != 1 || isa<ConcatOp>(op)) return {Work::arithmetic, 1};
  const uint64_t lanes = width_of(op->getResult(0));
  if (is_library_function(op)) return {Work::math, lanes};
  const bool divides = isa<arith::DivFOp, math::SqrtOp>(op) ||
                       (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) &&
                        !constant_of(op->getOperand(1)));
  return {divides ? Work::division : Work::arithmetic, lanes};
}

uint64_t own_cost(Operation* op) {
  // In the order of `Work`.
  constexpr auto weights = std::to_array<uint64_t>({1, 20, 50, 20, 20, 20, 10, 50, 10, 10, 10});
  const auto [kind, count] = work_of(op);
  return weights.at(static_cast<size_t>(kind)) * count;
}

uint64_t total_cost(Operation* root) {
  uint64_t total = 0;
  for_each_operation(root, [&](Operation* op) { total += own_cost(op); });
  return total;
}

} // namespace cube::ir
