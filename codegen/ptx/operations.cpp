#include "codegen/ptx/operations.hpp"
#include "codegen/llvm/effects.hpp"
#include "codegen/ptx/assembly.hpp"
#include "codegen/ptx/libdevice.hpp"
#include "ir/errors.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>

#include <numbers>

namespace cube::ir {
namespace {

namespace Intrinsic = llvm::Intrinsic;

/// The functions that libdevice has a fast f32 form of.
constexpr std::array<StringRef, 2> fast_functions{"pow", "tan"};

/// The special function unit's instruction for an `f32` operation, in the form that takes
/// subnormals for zero and so needs no scaling; null if there is none.
IrValue approximate(llvm::IRBuilder<>& ir, Operation* op, ArrayRef<IrValue> x) {
  const auto call = [&](Intrinsic::ID id, ArrayRef<IrValue> operands) -> IrValue {
    return ir.CreateIntrinsic(ir.getFloatTy(), id, operands);
  };
  const auto times = [&](IrValue value, double factor) {
    return ir.CreateFMul(value, llvm::ConstantFP::get(ir.getFloatTy(), factor));
  };
  const auto log2 = [&] { return call(Intrinsic::nvvm_lg2_approx_ftz_f, x); };
  if (isa<math::Exp2Op>(op)) return call(Intrinsic::nvvm_ex2_approx_ftz, x);
  if (isa<math::ExpOp>(op))
    return call(Intrinsic::nvvm_ex2_approx_ftz, times(x[0], std::numbers::log2e));
  if (isa<math::Log2Op>(op)) return log2();
  if (isa<math::LogOp>(op)) return times(log2(), std::numbers::ln2);
  if (isa<math::Log10Op>(op)) return times(log2(), std::numbers::ln2 / std::numbers::ln10);
  if (isa<math::SqrtOp>(op)) return call(Intrinsic::nvvm_sqrt_approx_ftz_f, x);
  if (isa<math::RsqrtOp>(op)) return call(Intrinsic::nvvm_rsqrt_approx_ftz_f, x);
  if (isa<math::SinOp>(op)) return call(Intrinsic::nvvm_sin_approx_ftz_f, x);
  if (isa<math::CosOp>(op)) return call(Intrinsic::nvvm_cos_approx_ftz_f, x);
  if (isa<math::TanhOp>(op)) return call(Intrinsic::tanh, x);
  if (!isa<arith::DivFOp>(op) || isa<llvm::Constant>(x[1])) return nullptr;
  if (llvm::PatternMatch::match(x[0], llvm::PatternMatch::m_FPOne()))
    return call(Intrinsic::nvvm_rcp_approx_ftz_f, x[1]);
  // The division that LLVM would choose gives 0 for any divisor above 2^126.
  return call(Intrinsic::nvvm_div_full, x);
}

/// An exact root or quotient is slow for operands such as a negative or zero, which a short branch
/// around it is often there to keep out. LLVM would run it before the branch, so it is written as
/// assembly. Null for any other operation.
IrValue kept_in_branch(llvm::IRBuilder<>& ir, Operation* op, ArrayRef<IrValue> x) {
  constexpr unsigned longest_branch = 16;
  if (!isa<math::SqrtOp, arith::DivFOp>(op) || !isa<scf::IfOp>(op->getParentOp()) ||
      !llvm::hasNItemsOrLess(*op->getBlock(), longest_branch) || ir.getFastMathFlags().any() ||
      llvm::any_of(x, llvm::IsaPred<llvm::Constant>))
    return nullptr;
  llvm::Type* type = x[0]->getType();
  if (!type->isFloatTy() && !type->isDoubleTy()) return nullptr;
  const std::string kind = type->isFloatTy() ? "f32" : "f64";
  const std::string place = type->isFloatTy() ? "f" : "d";
  const std::string one = '=' + place + ',' + place;
  return x.size() == 1 ? emit_pure_assembly(ir, "sqrt.rn." + kind + " $0, $1;", one, type, x)
                       : emit_pure_assembly(ir, "div.rn." + kind + " $0, $1, $2;",
                                            one + ',' + place, type, x);
}

/// Whether it is a sum with a constant, such as an epsilon, whose last digit is no subnormal.
bool is_never_subnormal(IrValue value) {
  using namespace llvm::PatternMatch;
  const llvm::APFloat* constant = nullptr;
  return value->getType()->isFloatTy() && (match(value, m_c_FAdd(m_Value(), m_APFloat(constant))) &&
                                           std::abs(constant->convertToFloat()) >= 0x1p-100F);
}

bool has_sine_and_cosine(Operation* op) {
  const auto has_beside = [&](auto is_kind) {
    return llvm::any_of(op->getOperand(0).getUsers(), [&](Operation* user) {
      return is_kind(user) && user->getBlock() == op->getBlock();
    });
  };
  return isa<math::SinOp, math::CosOp>(op) && has_beside(llvm::IsaPred<math::SinOp>) &&
         has_beside(llvm::IsaPred<math::CosOp>);
}

/// A pure function that gives both, so that LLVM joins its calls and reduces the angle once.
llvm::Function* sine_and_cosine(llvm::Module& module, llvm::Type* type) {
  const std::string symbol = type->isFloatTy() ? "sincosf" : "sincos";
  if (llvm::Function* known = module.getFunction("cube_" + symbol)) return known;
  llvm::Type* pair = llvm::ArrayType::get(type, 2);
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(pair, type, false),
                             llvm::GlobalValue::InternalLinkage, "cube_" + symbol, module);
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  function->addFnAttr(llvm::Attribute::InlineHint);
  llvm::IRBuilder<> ir(llvm::BasicBlock::Create(module.getContext(), "", function));
  IrValue both = ir.CreateAlloca(pair);
  ir.CreateCall(module.getOrInsertFunction("__nv_" + symbol, ir.getVoidTy(), type, ir.getPtrTy(),
                                           ir.getPtrTy()),
                {function->getArg(0), both, ir.CreateConstGEP1_64(type, both, 1)});
  ir.CreateRet(ir.CreateLoad(pair, both));
  return function;
}

/// The kind of register that holds a `type` in inline PTX.
char constraint_for(Type type) {
  if (type.isF32()) return 'f';
  if (type.isF64()) return 'd';
  const unsigned bits = lane_bits(type);
  if (bits == 1) return 'b';
  if (bits <= 16) return 'h';
  return bits == 32 ? 'r' : 'l';
}

} // namespace

IrValue PtxOperations::call_library(Operation* op, StringRef name, ArrayRef<IrValue> x) {
  if (!has_libdevice()) {
    throw Error(located(
        op, name.str() + " on an NVIDIA GPU needs libdevice, which this build of cube lacks; "
                         "install the CUDA toolkit and build cube again"));
  }
  llvm::Type* type = x[0]->getType();
  if (has_sine_and_cosine(op)) {
    llvm::Function* both = sine_and_cosine(*ir_.GetInsertBlock()->getModule(), type);
    return ir_.CreateExtractValue(ir_.CreateCall(both, x), isa<math::SinOp>(op) ? 0 : 1);
  }
  const bool fast = type->isFloatTy() && ir_.getFastMathFlags().approxFunc() &&
                    llvm::is_contained(fast_functions, name);
  const std::string symbol =
      (fast ? "__nv_fast_" : "__nv_") + name.str() + (type->isFloatTy() ? "f" : "");
  const llvm::FunctionCallee callee = declare_pure(symbol, type, x.size());
  return fast && name == "pow" ? fast_power(callee, x[0], x[1]) : ir_.CreateCall(callee, x);
}

// libdevice's is `exp2(y * log2(x))`, which is NaN for a negative base and for zero times infinity.
IrValue PtxOperations::fast_power(llvm::FunctionCallee of_positive, IrValue base,
                                  IrValue exponent) {
  ir_.clearFastMathFlags();
  const auto number = [&](double value) { return llvm::ConstantFP::get(base->getType(), value); };
  const auto is_whole = [&](IrValue value) {
    return ir_.CreateFCmpOEQ(ir_.CreateUnaryIntrinsic(Intrinsic::trunc, value), value);
  };
  IrValue size = ir_.CreateUnaryIntrinsic(Intrinsic::fabs, base);
  IrValue is_one =
      ir_.CreateOr(ir_.CreateFCmpOEQ(size, number(1)), ir_.CreateFCmpOEQ(exponent, number(0)));
  IrValue power =
      ir_.CreateSelect(is_one, number(1), ir_.CreateCall(of_positive, {size, exponent}));
  IrValue with_sign = ir_.CreateSelect(is_whole(ir_.CreateFMul(exponent, number(0.5))), power,
                                       ir_.CreateCopySign(power, base));
  IrValue has_no_root =
      ir_.CreateAnd(ir_.CreateFCmpOLT(base, number(0)), ir_.CreateFCmpONE(size, number(HUGE_VAL)));
  return ir_.CreateSelect(
      is_whole(exponent), with_sign,
      ir_.CreateSelect(has_no_root, llvm::ConstantFP::getQNaN(base->getType()), power));
}

IrValue PtxOperations::float_to_integer(IrValue value, llvm::Type* to, bool is_signed) {
  using namespace llvm::PatternMatch;
  // From f32 to 32 bits, cvt has the language's meaning, and can round on the way.
  if (value->getType()->isFloatTy() && to->isIntegerTy(32)) {
    if (IrValue source = nullptr;
        match(value, m_Intrinsic<Intrinsic::roundeven>(m_Value(source)))) {
      return ir_.CreateIntrinsic(is_signed ? Intrinsic::nvvm_f2i_rn : Intrinsic::nvvm_f2ui_rn,
                                 {source});
    }
    return ir_.CreateIntrinsic(is_signed ? Intrinsic::nvvm_f2i_rz : Intrinsic::nvvm_f2ui_rz,
                               {value});
  }
  return ir_.CreateIntrinsic(is_signed ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat,
                             {to, value->getType()}, {value});
}

// The instructions for small floats convert two lanes, the first in the low byte or nibble.

IrValue PtxOperations::encode(EncodeOp op, IrValue value, unsigned lanes) {
  constexpr std::array by_encoding{Intrinsic::nvvm_ff_to_e4m3x2_rn, Intrinsic::nvvm_ff_to_e5m2x2_rn,
                                   Intrinsic::nvvm_ff_to_e2m1x2_rn_satfinite,
                                   Intrinsic::nvvm_ff_to_ue8m0x2_rp_satfinite};
  const Encoding encoding = op.getEncoding();
  if (encoding == Encoding::ue8m0) value = ir_.CreateUnaryIntrinsic(Intrinsic::fabs, value);
  if (encoding == Encoding::e2m1) {
    value = ir_.CreateSelect(ir_.CreateFCmpUNO(value, value),
                             llvm::Constant::getNullValue(value->getType()), value);
  }
  const auto lane = [&](uint64_t number) {
    return lanes == 1 ? value : ir_.CreateExtractElement(value, number);
  };
  IrValue first = lane(0);
  IrValue pair =
      ir_.CreateIntrinsic(by_encoding.at(static_cast<size_t>(encoding)), {lane(1), first});
  if (encoding == Encoding::e2m1)
    pair = ir_.CreateAnd(ir_.CreateOr(pair, ir_.CreateShl(pair, 4)), 0x0F0F);
  return ir_.CreateBitCast(ir_.CreateTrunc(pair, ir_.getIntNTy(8 * lanes)), type(op.getType()));
}

IrValue PtxOperations::decode(DecodeOp op, IrValue codes, unsigned lanes) {
  constexpr std::array by_encoding{Intrinsic::nvvm_e4m3x2_to_f16x2_rn,
                                   Intrinsic::nvvm_e5m2x2_to_f16x2_rn,
                                   Intrinsic::nvvm_e2m1x2_to_f16x2_rn};
  IrValue pair =
      ir_.CreateZExt(ir_.CreateBitCast(codes, ir_.getIntNTy(8 * lanes)), ir_.getInt16Ty());
  if (op.getEncoding() == Encoding::e2m1)
    pair = ir_.CreateAnd(ir_.CreateOr(pair, ir_.CreateLShr(pair, 4)), 0xFF);
  IrValue halves =
      ir_.CreateIntrinsic(by_encoding.at(static_cast<size_t>(op.getEncoding())), {pair});
  return ir_.CreateFPExt(lanes == 1 ? ir_.CreateExtractElement(halves, uint64_t{0}) : halves,
                         type(op.getType()));
}

IrValue PtxOperations::emit_native(Operation* op, ArrayRef<IrValue> x, unsigned lanes) {
  if (auto small = dyn_cast<EncodeOp>(op)) return encode(small, x[0], lanes);
  if (auto small = dyn_cast<DecodeOp>(op)) return decode(small, x[0], lanes);
  if (ir_.getFastMathFlags().approxFunc() && x[0]->getType()->isFloatTy()) {
    if (IrValue result = approximate(ir_, op, x)) return result;
  }
  // The exact form differs only in how it scales a subnormal.
  if (isa<math::RsqrtOp>(op) && is_never_subnormal(x[0])) return approximate(ir_, op, x);
  if (IrValue result = kept_in_branch(ir_, op, x)) return result;
  auto builtin = dyn_cast<BuiltinOp>(op);
  if (builtin && builtin.getFunction() == Builtin::dot4) {
    return ir_.CreateIntrinsic(
        builtin.getIsSigned() ? Intrinsic::nvvm_idp4a_s_s : Intrinsic::nvvm_idp4a_u_u, x);
  }
  if (builtin && builtin.getFunction() == Builtin::byte_permute) {
    // The top bit of each selector would copy a sign.
    return ir_.CreateIntrinsic(Intrinsic::nvvm_prmt, {x[0], x[1], ir_.CreateAnd(x[2], 0x7777)});
  }
  return nullptr;
}

IrValue PtxOperations::ballot(IrValue members, IrValue vote) {
  if (vote == ir_.getTrue()) return members;
  return ir_.CreateIntrinsic(Intrinsic::nvvm_vote_ballot_sync, {members, vote});
}

IrValue PtxOperations::shuffle(IrValue members, IrValue value, IrValue source) {
  const auto exchange = [&](IrValue word) {
    return ir_.CreateIntrinsic(
        Intrinsic::nvvm_shfl_sync_idx_i32,
        {members, ir_.CreateZExtOrTrunc(word, ir_.getInt32Ty()), source, ir_.getInt32(31)});
  };
  llvm::IntegerType* bits = ir_.getIntNTy(value->getType()->getScalarSizeInBits());
  IrValue sent = ir_.CreateBitCast(value, bits);
  IrValue received = ir_.CreateZExtOrTrunc(exchange(sent), bits);
  if (bits->getBitWidth() == 64) {
    IrValue high = ir_.CreateZExt(exchange(ir_.CreateLShr(sent, 32)), bits);
    received = ir_.CreateOr(received, ir_.CreateShl(high, 32));
  }
  return ir_.CreateBitCast(received, value->getType());
}

void PtxOperations::barrier(Sync scope, IrValue members, bool aligned) {
  if (scope == Sync::plane) {
    ir_.CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {members});
    return;
  }
  const auto fence = [&] {
    if (scope != Sync::storage) return;
    ir_.CreateFence(llvm::AtomicOrdering::AcquireRelease,
                    ir_.getContext().getOrInsertSyncScopeID("device"));
  };
  fence();
  ir_.CreateIntrinsic(aligned ? Intrinsic::nvvm_barrier_cta_sync_aligned_all
                              : Intrinsic::nvvm_barrier_cta_sync_all,
                      {ir_.getInt32(0)});
  fence();
}

void PtxOperations::print(PrintOp op, ArrayRef<IrValue> values) {
  llvm::Type* word = ir_.getInt64Ty();
  IrValue arguments =
      stack_slot(ir_, llvm::ArrayType::get(word, std::max<size_t>(values.size(), 1)));
  for (auto [number, value] : llvm::enumerate(values))
    ir_.CreateStore(value, ir_.CreateConstGEP1_64(word, arguments, number));
  const llvm::FunctionCallee vprintf = ir_.GetInsertBlock()->getModule()->getOrInsertFunction(
      "vprintf", ir_.getInt32Ty(), ir_.getPtrTy(), ir_.getPtrTy());
  ir_.CreateCall(vprintf, {ir_.CreateGlobalString(op.getFormat(), "format"), arguments});
}

IrValues PtxOperations::inline_ptx(InlinePtxOp op, ArrayRef<IrValue> values) {
  // PTX has no 8-bit registers, so bytes travel in 16 bits.
  const auto in_register = [&](Type scalar) -> llvm::Type* {
    return constraint_for(scalar) == 'h' ? ir_.getInt16Ty() : type(scalar);
  };
  std::string constraints;
  for (const Type result : op.getResultTypes())
    constraints += {'=', '&', constraint_for(result), ','};
  IrValues operands;
  for (auto [operand, value] : llvm::zip_equal(op.getValues(), values)) {
    operands.push_back(ir_.CreateZExtOrBitCast(value, in_register(operand.getType())));
    constraints += {constraint_for(operand.getType()), ','};
  }

  IrValues results = emit_assembly(ir_, op.getText(), constraints + "~{memory}",
                                   llvm::map_to_vector(op.getResultTypes(), in_register), operands);
  for (auto [result, wanted] : llvm::zip_equal(results, op.getResultTypes()))
    result = ir_.CreateTruncOrBitCast(result, type(wanted));
  return results;
}

} // namespace cube::ir
