#include "codegen/host/division.hpp"

#include <llvm/Analysis/VectorUtils.h>

namespace cube::ir {
namespace {

bool is_signed(Operation* op) { return isa<arith::DivSIOp, arith::RemSIOp>(op); }
bool wants_quotient(Operation* op) { return isa<arith::DivSIOp, arith::DivUIOp>(op); }

/// With 32 bits, a quotient that is not whole is too far from one that is for a double's rounding
/// to reach it.
IrValue through_doubles(llvm::IRBuilder<>& ir, IrValue a, IrValue b, bool has_sign) {
  const llvm::IRBuilder<>::FastMathFlagGuard guard(ir);
  ir.clearFastMathFlags();
  llvm::Type* type = a->getType();
  llvm::Type* real = type->getWithNewType(ir.getDoubleTy());
  const auto widened = [&](IrValue x) {
    return has_sign ? ir.CreateSIToFP(x, real) : ir.CreateUIToFP(x, real);
  };
  IrValue exact = ir.CreateFDiv(widened(a), widened(b));
  return has_sign ? ir.CreateFPToSI(exact, type) : ir.CreateFPToUI(exact, type);
}

/// For one divisor of 32 bits. Its reciprocal, rounded down, gives a quotient that is at most one
/// too small.
IrValue by_reciprocal(llvm::IRBuilder<>& ir, Operation* op, IrValue a, IrValue b) {
  auto* type = llvm::cast<llvm::VectorType>(a->getType());
  const auto splat = [&](IrValue x) { return ir.CreateVectorSplat(type->getElementCount(), x); };
  const auto widened = [&](IrValue x) { return ir.CreateZExt(x, type->getWithNewBitWidth(64)); };
  const auto magnitude = [&](IrValue x) {
    return is_signed(op) ? ir.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x, ir.getFalse()) : x;
  };
  // LLVM would not move a division of integers out of a branch in a loop.
  IrValue reciprocal = splat(through_doubles(ir, ir.getInt32(UINT32_MAX), magnitude(b), false));
  IrValue dividend = magnitude(a);
  IrValue divisor = splat(magnitude(b));
  IrValue quotient =
      ir.CreateTrunc(ir.CreateLShr(ir.CreateMul(widened(dividend), widened(reciprocal)), 32), type);
  IrValue rest = ir.CreateSub(dividend, ir.CreateMul(quotient, divisor));
  IrValue result =
      wants_quotient(op)
          ? ir.CreateAdd(quotient, ir.CreateZExt(ir.CreateICmpUGE(rest, divisor), type))
          : ir.CreateBinaryIntrinsic(llvm::Intrinsic::umin, rest, ir.CreateSub(rest, divisor));
  if (!is_signed(op)) return result;
  IrValue is_negative = ir.CreateIsNeg(wants_quotient(op) ? ir.CreateXor(a, splat(b)) : a);
  return ir.CreateSelect(is_negative, ir.CreateNeg(result), result);
}

} // namespace

IrValue emit_division(llvm::IRBuilder<>& ir, Operation* op, IrValue a, IrValue b) {
  const unsigned bits = a->getType()->getScalarSizeInBits();
  if (bits > 32) return nullptr;
  if (IrValue shared = llvm::getSplatValue(b); shared != nullptr && bits == 32)
    return by_reciprocal(ir, op, a, shared);
  IrValue quotient = through_doubles(ir, a, b, is_signed(op));
  return wants_quotient(op) ? quotient : ir.CreateSub(a, ir.CreateMul(quotient, b));
}

} // namespace cube::ir
