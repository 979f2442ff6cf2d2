#include "codegen/llvm/operations.hpp"

#include <cube/ir/error.hpp>

namespace cube::ir {
namespace {

using llvm::Instruction;
namespace Intrinsic = llvm::Intrinsic;

/// A `switch` over operation types that gives a constant for each.
template <class T>
class Table {
public:
  explicit Table(Operation* op) : op_(op) {}
  template <class Op>
  Table& on(T value) {
    if (isa<Op>(op_)) result_ = value;
    return *this;
  }
  [[nodiscard]] std::optional<T> found() const { return result_; }

private:
  Operation* op_;
  std::optional<T> result_;
};

std::optional<Instruction::BinaryOps> instruction_for(Operation* op) {
  return Table<Instruction::BinaryOps>(op)
      .on<arith::AddIOp>(Instruction::Add)
      .on<arith::SubIOp>(Instruction::Sub)
      .on<arith::MulIOp>(Instruction::Mul)
      .on<arith::DivSIOp>(Instruction::SDiv)
      .on<arith::DivUIOp>(Instruction::UDiv)
      .on<arith::RemSIOp>(Instruction::SRem)
      .on<arith::RemUIOp>(Instruction::URem)
      .on<arith::AndIOp>(Instruction::And)
      .on<arith::OrIOp>(Instruction::Or)
      .on<arith::XOrIOp>(Instruction::Xor)
      .on<arith::ShLIOp>(Instruction::Shl)
      .on<arith::ShRSIOp>(Instruction::AShr)
      .on<arith::ShRUIOp>(Instruction::LShr)
      .on<arith::AddFOp>(Instruction::FAdd)
      .on<arith::SubFOp>(Instruction::FSub)
      .on<arith::MulFOp>(Instruction::FMul)
      .on<arith::DivFOp>(Instruction::FDiv)
      .found();
}

std::optional<Intrinsic::ID> intrinsic_for(Operation* op) {
  return Table<Intrinsic::ID>(op)
      .on<arith::MinSIOp>(Intrinsic::smin)
      .on<arith::MinUIOp>(Intrinsic::umin)
      .on<arith::MaxSIOp>(Intrinsic::smax)
      .on<arith::MaxUIOp>(Intrinsic::umax)
      // Unlike minnum, these two settle signed zeros and signalling NaNs.
      .on<arith::MinNumFOp>(Intrinsic::minimumnum)
      .on<arith::MaxNumFOp>(Intrinsic::maximumnum)
      .on<math::CtPopOp>(Intrinsic::ctpop)
      .on<math::AbsFOp>(Intrinsic::fabs)
      .on<math::CopySignOp>(Intrinsic::copysign)
      .on<math::FmaOp>(Intrinsic::fma)
      .on<math::SqrtOp>(Intrinsic::sqrt)
      .on<math::FloorOp>(Intrinsic::floor)
      .on<math::CeilOp>(Intrinsic::ceil)
      .on<math::TruncOp>(Intrinsic::trunc)
      .on<math::RoundOp>(Intrinsic::round)
      .on<math::RoundEvenOp>(Intrinsic::roundeven)
      .found();
}

llvm::CmpInst::Predicate predicate_for(arith::CmpIPredicate predicate) {
  using P = llvm::CmpInst;
  constexpr std::array in_upstream_order{P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT, P::ICMP_SLE,
                                         P::ICMP_SGT, P::ICMP_SGE, P::ICMP_ULT, P::ICMP_ULE,
                                         P::ICMP_UGT, P::ICMP_UGE};
  return in_upstream_order.at(static_cast<size_t>(predicate));
}

llvm::CmpInst::Predicate predicate_for(arith::CmpFPredicate predicate) {
  using P = llvm::CmpInst;
  constexpr std::array in_upstream_order{P::FCMP_FALSE, P::FCMP_OEQ, P::FCMP_OGT, P::FCMP_OGE,
                                         P::FCMP_OLT,   P::FCMP_OLE, P::FCMP_ONE, P::FCMP_ORD,
                                         P::FCMP_UEQ,   P::FCMP_UGT, P::FCMP_UGE, P::FCMP_ULT,
                                         P::FCMP_ULE,   P::FCMP_UNE, P::FCMP_UNO, P::FCMP_TRUE};
  return in_upstream_order.at(static_cast<size_t>(predicate));
}

llvm::Type* in_lanes(llvm::Type* scalar, unsigned lanes) {
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

IrValues merge(llvm::IRBuilder<>& ir, const IrValues& a, llvm::BasicBlock* from_a,
               const IrValues& b, llvm::BasicBlock* from_b) {
  IrValues merged;
  for (auto [left, right] : llvm::zip_equal(a, b)) {
    llvm::PHINode* phi = ir.CreatePHI(left->getType(), 2);
    phi->addIncoming(left, from_a);
    phi->addIncoming(right, from_b);
    merged.push_back(phi);
  }
  return merged;
}

} // namespace

llvm::Type* Operations::float_type(Type like, unsigned lanes) {
  const llvm::fltSemantics& format =
      llvm::cast<mlir::FloatType>(element_of(like)).getFloatSemantics();
  return in_lanes(llvm::Type::getFloatingPointTy(ir_.getContext(), format), lanes);
}

llvm::Type* Operations::type(Type like, unsigned lanes) {
  const Type element = element_of(like);
  const bool only_stored = (element.isF16() && !target_.features.f16_arithmetic) ||
                           (element.isBF16() && !target_.features.bf16_arithmetic);
  if (is_float(element) && !only_stored) return float_type(element, lanes);
  return in_lanes(ir_.getIntNTy(lane_bits(element)), lanes);
}

SmallVector<llvm::Constant*> Operations::constant_lanes(arith::ConstantOp op) {
  const auto translate = [&](mlir::Attribute lane) {
    const auto real = dyn_cast<mlir::FloatAttr>(lane);
    const APInt bits =
        real ? real.getValue().bitcastToAPInt() : llvm::cast<mlir::IntegerAttr>(lane).getValue();
    return llvm::ConstantExpr::getBitCast(ir_.getInt(bits), type(op.getType(), 1));
  };
  const auto lanes = dyn_cast<mlir::DenseElementsAttr>(op.getValue());
  if (!lanes) return {translate(op.getValue())};
  return llvm::map_to_vector(lanes.getValues<mlir::Attribute>(), translate);
}

IrValue Operations::cast(CastOp op, IrValue value, unsigned lanes) {
  const Type from = op.getValue().getType();
  const Type to = op.getType();
  if (is_float(from)) value = ir_.CreateBitCast(value, float_type(from, lanes));
  if (!is_float(to)) {
    return is_float(from) ? float_to_integer(value, type(to, lanes), op.getIsSigned())
                          : ir_.CreateIntCast(value, type(to, lanes), op.getIsSigned());
  }
  llvm::Type* real = float_type(to, lanes);
  if (is_float(from)) return ir_.CreateBitCast(ir_.CreateFPCast(value, real), type(to, lanes));
  return op.getIsSigned() ? ir_.CreateSIToFP(value, real) : ir_.CreateUIToFP(value, real);
}

llvm::FunctionCallee Operations::declare_pure(StringRef symbol, llvm::Type* type, size_t operands) {
  const SmallVector<llvm::Type*> parameters(operands, type);
  llvm::FunctionCallee callee = ir_.GetInsertBlock()->getModule()->getOrInsertFunction(
      symbol, llvm::FunctionType::get(type, parameters, false));
  auto* function = llvm::cast<llvm::Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  return callee;
}

IrValue Operations::builtin(BuiltinOp op, ArrayRef<IrValue> x) {
  llvm::Type* type = x[0]->getType();
  const unsigned bits = type->getScalarSizeInBits();
  const bool is_signed = op.getIsSigned();
  const auto widened = [&](IrValue value, bool keep_sign) {
    return ir_.CreateIntCast(value, type->getWithNewBitWidth(2 * bits), keep_sign);
  };
  switch (op.getFunction()) {
  case Builtin::mul_exact: return ir_.CreateFMul(x[0], x[1]);
  case Builtin::div_exact: return ir_.CreateFDiv(x[0], x[1]);
  case Builtin::reverse_bits: return ir_.CreateUnaryIntrinsic(Intrinsic::bitreverse, x[0]);
  case Builtin::add_sat:
    return ir_.CreateBinaryIntrinsic(is_signed ? Intrinsic::sadd_sat : Intrinsic::uadd_sat, x[0],
                                     x[1]);
  case Builtin::sub_sat:
    return ir_.CreateBinaryIntrinsic(is_signed ? Intrinsic::ssub_sat : Intrinsic::usub_sat, x[0],
                                     x[1]);
  case Builtin::mul_hi: {
    IrValue left = widened(x[0], is_signed);
    return ir_.CreateTrunc(ir_.CreateLShr(ir_.CreateMul(left, widened(x[1], is_signed)), bits),
                           type);
  }
  default: return call_library(op, stringifyBuiltin(op.getFunction()), x);
  }
}

IrValue Operations::emit(Operation* op, ArrayRef<IrValue> x, unsigned lanes) {
  const llvm::IRBuilderBase::FastMathFlagGuard strict_again(ir_);
  if (auto loose = dyn_cast<arith::ArithFastMathInterface>(op);
      loose && loose.getFastMathFlagsAttr() &&
      loose.getFastMathFlagsAttr().getValue() != arith::FastMathFlags::none) {
    llvm::FastMathFlags flags = llvm::FastMathFlags::getFast();
    flags.setNoNaNs(false);
    flags.setNoInfs(false);
    ir_.setFastMathFlags(flags);
  }
  if (IrValue native = emit_native(op, x, lanes)) return native;
  if (const auto code = instruction_for(op)) return ir_.CreateBinOp(*code, x[0], x[1]);
  if (const auto id = intrinsic_for(op)) return ir_.CreateIntrinsic(*id, {x[0]->getType()}, x);
  return llvm::TypeSwitch<Operation*, IrValue>(op)
      .Case([&](CastOp cast_op) { return cast(cast_op, x[0], lanes); })
      .Case([&](arith::BitcastOp bits) {
        return ir_.CreateBitCast(x[0], type(bits.getType(), lanes));
      })
      .Case([&](arith::CmpIOp compare) {
        return ir_.CreateICmp(predicate_for(compare.getPredicate()), x[0], x[1]);
      })
      .Case([&](arith::CmpFOp compare) {
        return ir_.CreateFCmp(predicate_for(compare.getPredicate()), x[0], x[1]);
      })
      .Case([&](arith::SelectOp /*op*/) { return ir_.CreateSelect(x[0], x[1], x[2]); })
      .Case([&](arith::NegFOp /*op*/) { return ir_.CreateFNeg(x[0]); })
      .Case([&](math::AbsIOp /*op*/) {
        return ir_.CreateBinaryIntrinsic(Intrinsic::abs, x[0], ir_.getFalse());
      })
      .Case([&](math::CountLeadingZerosOp /*op*/) {
        return ir_.CreateBinaryIntrinsic(Intrinsic::ctlz, x[0], ir_.getFalse());
      })
      .Case([&](math::CountTrailingZerosOp /*op*/) {
        return ir_.CreateBinaryIntrinsic(Intrinsic::cttz, x[0], ir_.getFalse());
      })
      .Case([&](BuiltinOp function) { return builtin(function, x); })
      .Case([&](arith::RemFOp /*op*/) { return call_library(op, "fmod", x); })
      .Case([&](math::PowFOp /*op*/) { return call_library(op, "pow", x); })
      .Default([&](Operation* /*op*/) {
        if (isa<math::MathDialect>(op->getDialect()))
          return call_library(op, op->getName().stripDialect(), x);
        throw InternalError("no back end takes " + op->getName().getStringRef().str());
      });
}

IrValue emit_extreme(llvm::IRBuilder<>& ir, bool is_min, IrValue a, IrValue b) {
  llvm::Type* type = a->getType();
  llvm::Type* bits = type->getWithNewType(ir.getIntNTy(type->getScalarSizeInBits()));
  IrValue ordered = ir.CreateSelect(is_min ? ir.CreateFCmpOLT(a, b) : ir.CreateFCmpOGT(a, b), a, b);
  // Equal numbers differ at most in the sign of a zero.
  IrValue equal = ir.CreateBinOp(is_min ? Instruction::Or : Instruction::And,
                                 ir.CreateBitCast(a, bits), ir.CreateBitCast(b, bits));
  IrValue numbers = ir.CreateSelect(ir.CreateFCmpOEQ(a, b), ir.CreateBitCast(equal, type), ordered);
  return ir.CreateSelect(ir.CreateFCmpUNO(b, b), a, numbers);
}

llvm::BasicBlock* new_block(llvm::IRBuilder<>& ir, const llvm::Twine& name) {
  return llvm::BasicBlock::Create(ir.getContext(), name, ir.GetInsertBlock()->getParent());
}

IrValues emit_branch(llvm::IRBuilder<>& ir, IrValue condition, llvm::function_ref<IrValues()> then,
                     llvm::function_ref<IrValues()> otherwise) {
  llvm::BasicBlock* then_block = new_block(ir, "then");
  llvm::BasicBlock* else_block = new_block(ir, "else");
  llvm::BasicBlock* end = new_block(ir, "endif");
  ir.CreateCondBr(condition, then_block, else_block);
  const auto side = [&](llvm::BasicBlock*& block, llvm::function_ref<IrValues()> body) {
    block->moveAfter(ir.GetInsertBlock());
    ir.SetInsertPoint(block);
    IrValues values = body();
    block = ir.GetInsertBlock();
    ir.CreateBr(end);
    return values;
  };
  const IrValues a = side(then_block, then);
  const IrValues b = side(else_block, otherwise);
  end->moveAfter(else_block);
  ir.SetInsertPoint(end);
  return merge(ir, a, then_block, b, else_block);
}

IrValues emit_likely(llvm::IRBuilder<>& ir, IrValue condition, llvm::function_ref<IrValues()> then,
                     llvm::function_ref<IrValues()> otherwise) {
  return emit_branch(ir, ir.CreateBinaryIntrinsic(llvm::Intrinsic::expect, condition, ir.getTrue()),
                     then, otherwise);
}

IrValues emit_guarded(llvm::IRBuilder<>& ir, IrValue condition,
                      llvm::function_ref<IrValues()> body) {
  if (condition == nullptr) return body();
  IrValues values;
  const auto zeros = [&] {
    for (IrValue& value : values) value = llvm::Constant::getNullValue(value->getType());
    return values;
  };
  return emit_branch(ir, condition, [&] { return values = body(); }, zeros);
}

IrValues emit_loop(llvm::IRBuilder<>& ir, IrValues inits,
                   llvm::function_ref<IrValue(IrValues&)> body) {
  llvm::BasicBlock* before = ir.GetInsertBlock();
  llvm::BasicBlock* head = new_block(ir, "loop");
  ir.CreateBr(head);
  ir.SetInsertPoint(head);
  SmallVector<llvm::PHINode*> phis;
  for (IrValue& value : inits) {
    phis.push_back(ir.CreatePHI(value->getType(), 2));
    phis.back()->addIncoming(value, before);
    value = phis.back();
  }
  IrValue go = body(inits);
  for (auto [phi, next] : llvm::zip_equal(phis, inits)) phi->addIncoming(next, ir.GetInsertBlock());
  llvm::BasicBlock* end = new_block(ir, "endloop");
  ir.CreateCondBr(go, head, end);
  ir.SetInsertPoint(end);
  return inits;
}

void emit_count(llvm::IRBuilder<>& ir, IrValue first, IrValue last,
                llvm::function_ref<void(IrValue)> body) {
  emit_loop(ir, {first}, [&](IrValues& counter) {
    body(counter[0]);
    counter[0] = ir.CreateNUWAdd(counter[0], llvm::ConstantInt::get(first->getType(), 1));
    return ir.CreateICmpULT(counter[0], last);
  });
}

} // namespace cube::ir
