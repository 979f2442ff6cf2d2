#include "codegen/host/operations.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/TargetParser/Triple.h>

namespace cube::ir {
namespace {

/// SLEEF does not promise its accuracy for these over all arguments, so the C library does them.
constexpr auto beyond_sleef =
    std::to_array<StringRef>({"fmod", "remainder", "sinh", "cosh", "asinh", "acosh", "log1p",
                              "erfc", "tgamma", "lgamma", "hypot", "expm1"});
/// These have a faster form, within 3.5 ULP.
constexpr std::array<StringRef, 8> fast_in_sleef{"sin",  "cos",  "tan", "asin",
                                                 "acos", "atan", "log", "tanh"};

unsigned lanes_in(IrValue value) {
  const auto* vector = dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector != nullptr ? vector->getNumElements() : 1;
}

/// SLEEF's name for the instruction set with registers of this size.
StringRef sleef_suffix(const TargetInfo& target) {
  if (!llvm::Triple(target.triple).isX86()) return "";
  if (target.features.plane_dim == 16) return "avx512f";
  return target.features.plane_dim == 8 ? "avx2" : "sse2";
}

/// CPUs divide registers of floats, but integers only one by one. With 32 bits, a quotient that is
/// not whole is too far from one that is for a double's rounding to reach it. Null for 64 bits.
IrValue divided(llvm::IRBuilder<>& ir, Operation* op, IrValue a, IrValue b) {
  llvm::Type* type = a->getType();
  if (type->getScalarSizeInBits() > 32) return nullptr;
  const llvm::IRBuilder<>::FastMathFlagGuard guard(ir);
  ir.clearFastMathFlags();
  const bool is_signed = isa<arith::DivSIOp, arith::RemSIOp>(op);
  const auto widened = [&](IrValue x) {
    llvm::Type* real = x->getType()->getWithNewType(ir.getDoubleTy());
    return is_signed ? ir.CreateSIToFP(x, real) : ir.CreateUIToFP(x, real);
  };
  // A little too large, so that no whole quotient falls short.
  const auto reciprocal = [&](IrValue x) {
    IrValue one = llvm::ConstantFP::get(ir.getDoubleTy(), 1 + 0x1p-50);
    return ir.CreateVectorSplat(lanes_in(a), ir.CreateFDiv(one, widened(x)));
  };
  IrValue dividend = widened(a);
  IrValue shared = llvm::getSplatValue(b);
  IrValue real = shared != nullptr ? ir.CreateFMul(dividend, reciprocal(shared))
                                   : ir.CreateFDiv(dividend, widened(b));
  IrValue quotient = is_signed ? ir.CreateFPToSI(real, type) : ir.CreateFPToUI(real, type);
  return isa<arith::DivSIOp, arith::DivUIOp>(op) ? quotient
                                                 : ir.CreateSub(a, ir.CreateMul(quotient, b));
}

/// AVX-512's estimate of 14 bits and a step of Newton's method, for a register of `f32`.
IrValue refined_rsqrt(llvm::IRBuilder<>& ir, IrValue x) {
  const llvm::IRBuilder<>::FastMathFlagGuard guard(ir);
  ir.clearFastMathFlags();
  const auto number = [&](double value) { return llvm::ConstantFP::get(x->getType(), value); };
  IrValue guess = ir.CreateIntrinsic(llvm::Intrinsic::x86_avx512_rsqrt14_ps_512,
                                     {x, number(0), ir.getInt16(UINT16_MAX)});
  IrValue error = ir.CreateFMA(ir.CreateFNeg(ir.CreateFMul(x, guess)), guess, number(1));
  // The step makes NaN of zero and of infinity, whose estimates are exact.
  return ir.CreateSelect(ir.CreateFCmpORD(error, error),
                         ir.CreateFMA(ir.CreateFMul(guess, number(0.5)), error, guess), guess);
}

} // namespace

IrValue HostOperations::by_registers(ArrayRef<IrValue> x, unsigned lanes,
                                     llvm::function_ref<IrValue(ArrayRef<IrValue>)> function) {
  if (lanes_in(x[0]) == lanes) return function(x);
  const bool is_uniform = !x[0]->getType()->isVectorTy();
  IrValues results;
  for (unsigned start = 0; start < lanes_in(x[0]); start += lanes) {
    const auto part = [&](IrValue value) {
      return is_uniform
                 ? ir_.CreateVectorSplat(lanes, value)
                 : ir_.CreateShuffleVector(value, llvm::createSequentialMask(start, lanes, 0));
    };
    results.push_back(function(llvm::map_to_vector(x, part)));
  }
  return is_uniform ? ir_.CreateExtractElement(results[0], uint64_t{0})
                    : llvm::concatenateVectors(ir_, results);
}

// x86's own extremes give their second operand for a NaN and for equal numbers, which differ at
// most in the sign of a zero. Combining both orders keeps a running maximum's chain short. With
// AVX-512, LLVM 22's minimumnum of scalars can give a NaN operand back.
IrValue HostOperations::emit_native(Operation* op, ArrayRef<IrValue> x, unsigned lanes) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return lanes > 1 && !constant_of(op->getOperand(1)) ? divided(ir_, op, x[0], x[1]) : nullptr;
  if (auto builtin = dyn_cast<BuiltinOp>(op);
      builtin && llvm::is_contained({Builtin::dot4, Builtin::byte_permute}, builtin.getFunction()))
    return emit_bytes(builtin, x);
  if (!isa<arith::MinNumFOp, arith::MaxNumFOp>(op)) return nullptr;
  llvm::Type* type = x[0]->getType();
  if (isa<arith::MinNumFOp>(op) || !type->isVectorTy())
    return emit_extreme(ir_, isa<arith::MinNumFOp>(op), x[0], x[1]);
  llvm::Type* bits = type->getWithNewType(ir_.getIntNTy(type->getScalarSizeInBits()));
  const auto or_ones = [&](IrValue a, IrValue b) {
    return ir_.CreateOr(ir_.CreateBitCast(ir_.CreateSelect(ir_.CreateFCmpOGT(a, b), a, b), bits),
                        ir_.CreateSExt(ir_.CreateFCmpUNO(b, b), bits));
  };
  return ir_.CreateBitCast(ir_.CreateAnd(or_ones(x[0], x[1]), or_ones(x[1], x[0])), type);
}

// Left to find the instruction itself, LLVM 22 can abort on narrow lanes.
IrValue HostOperations::permute(IrValue values, IrValue sources) {
  const unsigned units = target_.features.plane_dim;
  if (!llvm::Triple(target_.triple).isX86() || units < 8) {
    IrValue result = llvm::PoisonValue::get(values->getType());
    for (uint64_t unit = 0; unit < units; ++unit) {
      result = ir_.CreateInsertElement(
          result, ir_.CreateExtractElement(values, ir_.CreateExtractElement(sources, unit)), unit);
    }
    return result;
  }
  const auto id =
      units == 8 ? llvm::Intrinsic::x86_avx2_permd : llvm::Intrinsic::x86_avx512_permvar_si_512;
  const unsigned bits = values->getType()->getScalarSizeInBits();
  llvm::Type* integers = values->getType()->getWithNewType(ir_.getIntNTy(bits));
  const auto words = [&](IrValue part) {
    return ir_.CreateZExtOrTrunc(
        ir_.CreateIntrinsic(id, {ir_.CreateZExtOrTrunc(part, sources->getType()), sources}),
        integers);
  };
  IrValue sent = ir_.CreateBitCast(values, integers);
  IrValue received = words(sent);
  if (bits == 64)
    received = ir_.CreateOr(received, ir_.CreateShl(words(ir_.CreateLShr(sent, 32)), 32));
  return ir_.CreateBitCast(received, values->getType());
}

IrValue HostOperations::call_c_library(StringRef name, ArrayRef<IrValue> x) {
  llvm::Type* scalar = x[0]->getType()->getScalarType();
  const llvm::FunctionCallee callee =
      declare_pure(name.str() + (scalar->isFloatTy() ? "f" : ""), scalar, x.size());
  if (scalar == x[0]->getType()) return ir_.CreateCall(callee, x);
  IrValue result = llvm::PoisonValue::get(x[0]->getType());
  for (uint64_t unit = 0; unit < lanes_in(x[0]); ++unit) {
    const auto lane = [&](IrValue value) { return ir_.CreateExtractElement(value, unit); };
    result =
        ir_.CreateInsertElement(result, ir_.CreateCall(callee, llvm::map_to_vector(x, lane)), unit);
  }
  return result;
}

IrValue HostOperations::call_library(Operation* /*op*/, StringRef name, ArrayRef<IrValue> x) {
  if (name == "rsqrt") {
    if (has_avx512() && x[0]->getType()->getScalarType()->isFloatTy())
      return by_registers(x, 16,
                          [&](ArrayRef<IrValue> parts) { return refined_rsqrt(ir_, parts[0]); });
    return ir_.CreateFDiv(llvm::ConstantFP::get(x[0]->getType(), 1.0),
                          ir_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]));
  }
  if (name == "scalb") {
    return by_registers(x, 16, [&](ArrayRef<IrValue> parts) {
      constexpr unsigned current_rounding = 4;
      return ir_.CreateIntrinsic(
          llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
          {parts[0], parts[1], parts[0], ir_.getInt16(UINT16_MAX), ir_.getInt32(current_rounding)});
    });
  }
  if (llvm::is_contained(beyond_sleef, name)) return call_c_library(name, x);

  llvm::Type* scalar = x[0]->getType()->getScalarType();
  const unsigned lanes =
      scalar->isFloatTy() ? target_.features.plane_dim : target_.features.plane_dim / 2;
  auto* vector = llvm::FixedVectorType::get(scalar, lanes);
  const bool fast = ir_.getFastMathFlags().approxFunc() && llvm::is_contained(fast_in_sleef, name);
  const std::string symbol =
      llvm::formatv("Sleef_{0}{1}{2}_u{3}{4}", name, scalar->isFloatTy() ? "f" : "d", lanes,
                    fast ? 35 : 10, sleef_suffix(target_));
  const llvm::FunctionCallee callee = declare_pure(symbol, vector, x.size());
  return by_registers(x, lanes,
                      [&](ArrayRef<IrValue> parts) { return ir_.CreateCall(callee, parts); });
}

// LLVM's saturating conversion would be done lane by lane.
IrValue HostOperations::float_to_integer(IrValue value, llvm::Type* to, bool is_signed) {
  const unsigned bits = to->getScalarSizeInBits();
  const double past_largest = std::ldexp(1.0, static_cast<int>(is_signed ? bits - 1 : bits));
  IrValue least = llvm::ConstantFP::get(value->getType(), is_signed ? -past_largest : 0.0);
  IrValue too_large =
      ir_.CreateFCmpOGE(value, llvm::ConstantFP::get(value->getType(), past_largest));
  IrValue raised = ir_.CreateSelect(ir_.CreateFCmpOGT(value, least), value, least);
  IrValue result = is_signed ? ir_.CreateFPToSI(raised, to) : ir_.CreateFPToUI(raised, to);
  const APInt largest = is_signed ? APInt::getSignedMaxValue(bits) : APInt::getMaxValue(bits);
  result = ir_.CreateSelect(too_large, llvm::ConstantInt::get(to, largest), result);
  if (!is_signed) return result;
  return ir_.CreateSelect(ir_.CreateFCmpUNO(value, value), llvm::Constant::getNullValue(to),
                          result);
}

} // namespace cube::ir
