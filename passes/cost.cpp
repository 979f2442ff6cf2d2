#include "passes/cost.hpp"

namespace cube::ir {

bool is_library_function(Operation* op) {
  if (auto builtin = dyn_cast<BuiltinOp>(op)) return builtin.getFunction() <= Builtin::remainder;
  return isa<arith::RemFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) && is_float(op->getResult(0).getType()) &&
          !isa<math::FmaOp, math::AbsFOp, math::CopySignOp, math::FloorOp, math::CeilOp,
               math::TruncOp, math::RoundOp, math::RoundEvenOp, math::SqrtOp>(op));
}

uint64_t own_cost(Operation* op) {
  constexpr uint64_t branch = 10;
  constexpr uint64_t access = 20;
  constexpr uint64_t division = 20;
  constexpr uint64_t loop = 50;
  constexpr uint64_t function = 50;
  constexpr uint64_t widest_access = 16;
  if (const auto memory = Access::of(op))
    return access * llvm::divideCeil(bytes_of(memory->type), widest_access);
  if (isa<LoopOp>(op)) return loop;
  if (isa<scf::IfOp, BarrierOp, CallOp, BallotOp, ShuffleOp>(op)) return branch;
  if (op->getNumResults() != 1 || isa<ConcatOp>(op)) return 1;
  const uint64_t lanes = width_of(op->getResult(0));
  if (is_library_function(op)) return function * lanes;
  const bool divides = isa<arith::DivFOp, math::SqrtOp>(op) ||
                       (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op) &&
                        !constant_of(op->getOperand(1)));
  return (divides ? division : 1) * lanes;
}

uint64_t total_cost(Operation* root) {
  uint64_t total = 0;
  for_each_operation(root, [&](Operation* op) { total += own_cost(op); });
  return total;
}

} // namespace cube::ir
