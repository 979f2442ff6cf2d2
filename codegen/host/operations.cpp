#include "codegen/host/operations.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/TargetParser/Triple.h>

namespace cube::ir {
namespace {

/// SLEEF's name for the instruction set with registers of this size.
StringRef sleef_suffix(const TargetInfo& target) {
  if (!llvm::Triple(target.triple).isX86()) return "";
  if (target.plane_dim == 16) return "avx512f";
  return target.plane_dim == 8 ? "avx2" : "sse2";
}

} // namespace

IrValue HostOperations::call_library(Operation* /*op*/, StringRef name, ArrayRef<IrValue> x) {
  // SLEEF's fmod gives up on large quotients. This one becomes the C library's.
  if (name == "fmod") return ir_.CreateFRem(x[0], x[1]);

  llvm::Type* scalar = x[0]->getType()->getScalarType();
  const unsigned lanes = scalar->isFloatTy() ? target_.plane_dim : target_.plane_dim / 2;
  auto* vector = llvm::FixedVectorType::get(scalar, lanes);
  const std::string symbol =
      llvm::formatv("Sleef_{0}{1}{2}_u10{3}", name, scalar->isFloatTy() ? "f" : "d", lanes,
                    sleef_suffix(target_));
  const SmallVector<llvm::Type*> parameters(x.size(), vector);
  llvm::FunctionCallee callee = ir_.GetInsertBlock()->getModule()->getOrInsertFunction(
      symbol, llvm::FunctionType::get(vector, parameters, false));
  auto* function = llvm::cast<llvm::Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();

  // A uniform value goes through the vector function too, so that it gets the same result.
  const bool is_uniform = !x[0]->getType()->isVectorTy();
  IrValues results;
  for (unsigned start = 0; start < (is_uniform ? 1 : target_.plane_dim); start += lanes) {
    const auto part = [&](IrValue value) {
      return is_uniform
                 ? ir_.CreateVectorSplat(lanes, value)
                 : ir_.CreateShuffleVector(value, llvm::createSequentialMask(start, lanes, 0));
    };
    results.push_back(ir_.CreateCall(callee, llvm::map_to_vector(x, part)));
  }
  if (is_uniform) return ir_.CreateExtractElement(results[0], uint64_t{0});
  return results.size() == 1 ? results[0] : llvm::concatenateVectors(ir_, results);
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
