// Ways around the faults of drivers' compilers, as random kernels have shown them.

#include "codegen/spirv/passes/passes.hpp"
#include "passes/expr.hpp"
#include "passes/regions.hpp"

namespace cube::ir {

namespace {

bool has_negative_zero(Value value) {
  mlir::DenseFPElementsAttr lanes;
  if (!mlir::matchPattern(value, mlir::m_Constant(&lanes)))
    return mlir::matchPattern(value, mlir::m_NegZeroFloat());
  return llvm::any_of(lanes, [](const APFloat& lane) { return lane.isNegZero(); });
}

bool misleads(mlir::OpOperand& operand, const TargetInfo& target) {
  const Type type = element_of(operand.get());
  // NVIDIA 580 drops a rounding that is followed by a widening. Both it and Mesa 22.3 get sums and
  // comparisons of an i64 wrong when they know that it was widened, and NVIDIA converts a float to
  // 32 bits if only those are used.
  if (auto source = operand.get().getDefiningOp<CastOp>()) {
    const Type from = source.getValue().getType();
    if (type.isInteger(64) ||
        (is_float(type) && is_float(from) && lane_bits(type) < lane_bits(from)))
      return true;
    // Mesa 26 drops an integer's rounding too. Arithmetic stands between that and any widening.
    if (is_float(type) && !is_float(from) && lane_bits(type) <= lane_bits(from) &&
        !isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(operand.getOwner()))
      return true;
  }
  // NVIDIA 580 takes the wrong element of an array at a multiple of the last bit of an i64.
  if (auto bit = operand.get().getDefiningOp<arith::AndIOp>();
      bit && isa<arith::MulIOp>(operand.getOwner()) &&
      mlir::matchPattern(bit.getRhs(), mlir::m_One()))
    return true;
  // It also gets the remainder of an i64 wrong if it knows that the divisor is 1 or 2^32.
  if (type.isInteger(64) && operand.getOperandNumber() == 1 && !constant_of(operand.get()) &&
      isa<arith::DivUIOp, arith::DivSIOp, arith::RemUIOp, arith::RemSIOp>(operand.getOwner()))
    return true;
  // NVIDIA's assembler drops the sign of a -0 that a selection or a branch chooses.
  if (has_negative_zero(operand.get())) return true;
  if (!target.vulkan.is_mesa_software) return false;
  // With planes of 16, Mesa 26 overruns its stack when it joins the halves of an i64, as it does
  // once it has split an operation with a constant.
  if (target.features.plane_dim > 8 && type.isInteger(64) && constant_of(operand.get()))
    return true;
  // Mesa's software driver takes `c ? -1 : 0` for `-f32(c)`, `x * 0` for 0 and `x + 0` for `x`.
  if (isa<arith::SelectOp>(operand.getOwner()))
    return is_float(type) && operand.getOperandNumber() == 1;
  if (isa<scf::YieldOp>(operand.getOwner())) return is_float(type);
  APFloat known(0.0);
  mlir::matchPattern(operand.get(), mlir::m_ConstantFloat(&known));
  return known.isZero() &&
         isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(operand.getOwner());
}

/// NVIDIA 580 leaves half of the result undefined when it finds a saturating sum or difference of
/// u64, which it does by the comparison.
bool may_saturate(mlir::OpOperand& operand) {
  auto user = dyn_cast<arith::CmpIOp>(operand.getOwner());
  return user && user.getPredicate() >= Predicate::ult && element_of(operand.get()).isInteger(64) &&
         !constant_of(operand.get()) &&
         llvm::any_of(user->getUsers(), llvm::IsaPred<arith::SelectOp>);
}

/// NVIDIA 580 looks for the usual tests of overflow. It then refuses a kernel for `max / a < b`,
/// and may find a carry in `a + b < a` where `a` is zero.
bool may_test_overflow(mlir::OpOperand& operand) {
  Operation* source = operand.get().getDefiningOp();
  auto user = dyn_cast<arith::CmpIOp>(operand.getOwner());
  if (!user || source == nullptr) return false;
  if (isa<arith::DivUIOp, arith::DivSIOp>(source)) return !constant_of(source->getOperand(1));
  return isa<arith::AddIOp>(source) && user.getPredicate() >= Predicate::ult &&
         llvm::is_contained(source->getOperands(),
                            user->getOperand(1 - operand.getOperandNumber()));
}

} // namespace

LogicalResult hide_values(KernelOp kernel, const TargetInfo& target) {
  for (Operation* op : collect(kernel)) {
    Builder ops(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (misleads(operand, target) || may_test_overflow(operand))
        operand.set(opaque({ops, operand.get()}));
      // A sum may share the value that is hidden once, and the comparison must get another.
      if (may_saturate(operand)) operand.set(opaque({ops, operand.get()}));
    }
  }
  return mlir::success();
}

// Mesa 26's software driver makes one load for a plane if all units have the same address, and
// makes it even in a branch that none takes. With an address that seems to differ, it heeds the
// mask.
LogicalResult spread_loads(KernelOp kernel, const TargetInfo& target) {
  if (!target.vulkan.is_mesa_software) return mlir::success();
  // Inside a branch for one unit, the driver would know the position.
  Builder top(kernel);
  top.setInsertionPointToStart(kernel.getBody());
  std::optional<Expr> zero;
  for (LoadOp load : collect<LoadOp>(kernel)) {
    if (load->getParentOp() == kernel || load.getMemory().getType().getSpace() == Space::local)
      continue;
    if (!zero) {
      const Expr unit(top, top.make<UnitPosOp>());
      zero.emplace(unit & opaque(unit.like(0)));
    }
    Builder ops(load);
    const Expr offset(ops, load.getOffset());
    load.getOffsetMutable().assign(offset + offset.with(*zero).to(offset.type()));
  }
  return mlir::success();
}

// Mesa's software driver runs a plane's loop until its last unit is done, and computes the values
// of the others again in each iteration. Only what a loop carries is safe from that, so each ends
// with an idle iteration. The lanes that fill up a cube's last plane load zeros and could loop for
// ever, so they only idle.
LogicalResult settle_loops(KernelOp kernel, const TargetInfo& target) {
  if (!target.vulkan.is_mesa_software) return mlir::success();
  for (LoopOp loop : collect<LoopOp>(kernel)) {
    Builder ops(loop);
    Values inits{opaque({ops, ops.make<UnitPosOp>()}).below(kernel.units())};
    llvm::append_range(inits, loop.getInits());
    LoopOp settled = ops.loop({}, nullptr, inits);
    Values carried(settled.carried());
    ops.setInsertionPointToEnd(settled.getBody());
    const auto iteration = [&] {
      for (auto [old, now] : llvm::zip(loop.carried(), llvm::drop_begin(carried)))
        old.replaceAllUsesWith(now);
      Block* body = loop.getBody();
      ops.getBlock()->getOperations().splice(ops.getBlock()->end(), body->getOperations(),
                                             body->begin(), std::prev(body->end()));
      return Values(loop.next()->getOperands());
    };
    ops.make<NextOp>(carried[0], ops.branch(carried[0], settled.getResultTypes(), iteration,
                                            [&] { return carried; }));
    replace(loop, settled.getResults().drop_front());
  }
  return mlir::success();
}

// Once a unit has used up its iterations, that driver ends each loop after one or two. So a last
// loop of four shows whether any was cut short.
LogicalResult watch_loops(KernelOp kernel, const TargetInfo& target) {
  // Atomics, remainders and the clearing of arrays become loops later.
  if (!target.vulkan.is_mesa_software ||
      !contains<LoopOp, AtomicOp, arith::RemFOp, BuiltinOp, ArrayOp>(kernel)) {
    return mlir::success();
  }
  Builder ops(kernel);
  ops.setInsertionPointToEnd(kernel.getBody());
  const Expr iterations = opaque({ops, ops.integer(ops.getI32Type(), 4)});
  LoopOp loop = ops.loop({}, nullptr, Values{iterations.like(0)});
  auto cut_short = ops.make<scf::IfOp>(iterations.is_not(iterations.with(loop.getResult(0))),
                                       /*withElseRegion=*/false);
  ops.setInsertionPointToEnd(loop.getBody());
  const Expr done = iterations.with(loop.carried()[0]) + 1;
  ops.make<NextOp>(done < iterations, Values{done});
  ops.setInsertionPointToStart(cut_short.thenBlock());
  ops.make<FailOp>(
      "the driver of " + target.name +
      " stops a unit's loops after 65535 iterations in all, so the result is wrong; give "
      "each unit less work");
  return mlir::success();
}

} // namespace cube::ir
