// One unit is one thread, so the kernel translates operation for operation.

#include "codegen/llvm/machine.hpp"
#include "codegen/llvm/operations.hpp"
#include "codegen/ptx/libdevice.hpp"
#include "codegen/ptx/ptx.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/PatternMatch.h>

namespace cube::ir {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr unsigned global_space = 1;
constexpr unsigned split_parameters = 6;

class PtxOperations final : public Operations {
public:
  using Operations::Operations;

private:
  IrValue call_library(Operation* op, StringRef name, ArrayRef<IrValue> x) override {
    if (!has_libdevice()) {
      refuse(op, name.str() + " on an NVIDIA GPU needs libdevice, which this build of cube lacks; "
                              "install the CUDA toolkit and build cube again");
    }
    llvm::Type* type = x[0]->getType();
    const SmallVector<llvm::Type*> parameters(x.size(), type);
    const std::string symbol = "__nv_" + name.str() + (type->isFloatTy() ? "f" : "");
    llvm::Module* module = ir_.GetInsertBlock()->getModule();
    return ir_.CreateCall(
        module->getOrInsertFunction(symbol, llvm::FunctionType::get(type, parameters, false)), x);
  }

  IrValue float_to_integer(IrValue value, llvm::Type* to, bool is_signed) override {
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
};

class PtxEmitter {
public:
  PtxEmitter(KernelOp kernel, const TargetInfo& target, llvm::Module& module)
      : kernel_(kernel), ir_(module.getContext()), operations_(ir_, target),
        function_(declare(module)) {}

  void emit() {
    ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "entry", function_));
    for (const mlir::BlockArgument argument : kernel_.getBody()->getArguments()) {
      llvm::Argument* parameter = function_->getArg(argument.getArgNumber());
      values_[argument] = parameter;
      if (const auto memory = dyn_cast<MemoryType>(argument.getType())) {
        parameter->addAttr(llvm::Attribute::getWithAlignment(ir_.getContext(),
                                                             llvm::Align(memory.getAlignment())));
        if (kernel_.getDisjoint()) parameter->addAttr(llvm::Attribute::NoAlias);
      } else if (argument.getType().isInteger(1)) {
        values_[argument] = ir_.CreateIsNotNull(parameter);
      }
    }
    emit(*kernel_.getBody());
    ir_.CreateRetVoid();
  }

private:
  llvm::Function* declare(llvm::Module& module) {
    SmallVector<llvm::Type*> parameters;
    for (const Type type : kernel_.getBody()->getArgumentTypes()) {
      if (isa<MemoryType>(type)) {
        parameters.push_back(ir_.getPtrTy(global_space));
      } else {
        parameters.push_back(type.isInteger(1) ? ir_.getInt8Ty() : operations_.type(type));
      }
    }
    if (kernel_.getSplitGrid()) parameters.append(split_parameters, ir_.getInt32Ty());
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(ir_.getVoidTy(), parameters, false),
                               llvm::Function::ExternalLinkage, module.getName(), module);
    function->setCallingConv(llvm::CallingConv::PTX_Kernel);
    function->addFnAttr("nvvm.reqntid", std::to_string(kernel_.units()));
    function->addFnAttr(llvm::Attribute::NoUnwind);
    function->setConvergent();
    return function;
  }

  IrValues get(ValueRange values) {
    return llvm::map_to_vector<4>(values, [&](Value value) { return values_.lookup(value); });
  }

  void set(ValueRange values, ArrayRef<IrValue> emitted) {
    for (auto [value, result] : llvm::zip_equal(values, emitted)) values_[value] = result;
  }

  /// Emits a block, and gives its terminator's operands.
  IrValues emit(Block& block) {
    for (Operation& op : block) {
      if (op.hasTrait<mlir::OpTrait::IsTerminator>()) return get(op.getOperands());
      set(op.getResults(), emit(&op));
    }
    return {};
  }

  IrValues emit(Operation* op) {
    return llvm::TypeSwitch<Operation*, IrValues>(op)
        .Case<scf::IfOp, LoopOp, LoadOp, StoreOp>([&](auto known) { return translate(known); })
        .Case<arith::ConstantOp, UnitPosOp, CubePosOp, CubeCountOp, ArrayOp, ConcatOp, SplatOp,
              ExtractOp>([&](auto known) { return IrValues{translate(known)}; })
        .Default([&](Operation* /*op*/) {
          return IrValues{operations_.emit(op, get(op->getOperands()), width_of(op->getResult(0)))};
        });
  }

  IrValues translate(scf::IfOp op) {
    return emit_branch(
        ir_, values_[op.getCondition()], [&] { return emit(*op.thenBlock()); },
        [&] { return op.elseBlock() != nullptr ? emit(*op.elseBlock()) : IrValues(); });
  }

  IrValues translate(LoopOp op) {
    return emit_loop(ir_, get(op.getInits()), [&](IrValues& carried) {
      set(op.carried(), carried);
      const IrValues next = emit(*op.getBody());
      carried.assign(next.begin() + 1, next.end());
      return next[0];
    });
  }

  /// A constant at the end of the offset is kept apart, to become the instruction's displacement.
  /// What is left of the offset may be a little below zero, so it is widened as signed.
  IrValue address(Value memory, Value offset) {
    uint64_t displacement = 0;
    if (auto sum = offset.getDefiningOp<arith::AddIOp>()) {
      if (const auto constant = constant_of(sum.getRhs()); constant && constant->isNonNegative()) {
        displacement = constant->getZExtValue();
        offset = sum.getLhs();
      }
    }
    IrValue start =
        ir_.CreatePtrAdd(values_[memory], ir_.CreateSExt(values_[offset], ir_.getInt64Ty()));
    return ir_.CreatePtrAdd(start, ir_.getInt64(displacement));
  }

  IrValues translate(LoadOp op) {
    return emit_guarded(ir_, values_.lookup(op.getGuard()), [&]() -> IrValues {
      IrValue loaded = ir_.CreateAlignedLoad(operations_.type(op.getType()),
                                             address(op.getMemory(), op.getOffset()),
                                             llvm::Align(op.getAlign()));
      // LLVM could otherwise use an array's undefined contents to drop a later guard.
      return {op.getMemory().getType().getSpace() == Space::local ? ir_.CreateFreeze(loaded)
                                                                  : loaded};
    });
  }

  IrValues translate(StoreOp op) {
    return emit_guarded(ir_, values_.lookup(op.getGuard()), [&] {
      ir_.CreateAlignedStore(values_[op.getValue()], address(op.getMemory(), op.getOffset()),
                             llvm::Align(op.getAlign()));
      return IrValues();
    });
  }

  IrValue translate(ArrayOp op) {
    llvm::IRBuilder<> top(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    llvm::AllocaInst* array =
        top.CreateAlloca(llvm::ArrayType::get(ir_.getInt8Ty(), op.getBytes()));
    array->setAlignment(llvm::Align(op.getType().getAlignment()));
    return array;
  }

  IrValue translate(arith::ConstantOp op) {
    const auto lanes = operations_.constant_lanes(op);
    return lanes.size() == 1 ? lanes[0] : llvm::ConstantVector::get(lanes);
  }

  IrValue translate(SplatOp op) {
    return ir_.CreateVectorSplat(width_of(op), values_[op.getValue()]);
  }

  IrValue translate(ExtractOp op) {
    IrValue vector = values_[op.getVector()];
    if (width_of(op) == 1) return ir_.CreateExtractElement(vector, op.getStart());
    const auto start = static_cast<int>(op.getStart());
    return ir_.CreateShuffleVector(
        vector, llvm::to_vector(llvm::seq(start, start + static_cast<int>(width_of(op)))));
  }

  IrValue translate(ConcatOp op) {
    IrValue result = llvm::PoisonValue::get(operations_.type(op.getType()));
    uint64_t next = 0;
    for (const Value part : op.getParts()) {
      for (unsigned lane = 0; lane < width_of(part); ++lane) {
        IrValue scalar =
            width_of(part) == 1 ? values_[part] : ir_.CreateExtractElement(values_[part], lane);
        result = ir_.CreateInsertElement(result, scalar, next++);
      }
    }
    return result;
  }

  IrValue translate(UnitPosOp /*op*/) {
    return ir_.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
  }

  IrValue split_parameter(unsigned number) {
    return function_->getArg(kernel_.getBody()->getNumArguments() + number);
  }

  IrValue position(unsigned axis, llvm::Type* type) {
    constexpr std::array registers{Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                   Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                   Intrinsic::nvvm_read_ptx_sreg_ctaid_z};
    IrValue value = ir_.CreateIntrinsic(registers.at(axis), {});
    if (kernel_.getSplitGrid()) value = ir_.CreateAdd(value, split_parameter(axis));
    return ir_.CreateZExt(value, type);
  }

  IrValue count(unsigned axis, llvm::Type* type) {
    constexpr std::array registers{Intrinsic::nvvm_read_ptx_sreg_nctaid_x,
                                   Intrinsic::nvvm_read_ptx_sreg_nctaid_y,
                                   Intrinsic::nvvm_read_ptx_sreg_nctaid_z};
    return ir_.CreateZExt(kernel_.getSplitGrid() ? split_parameter(3 + axis)
                                                 : ir_.CreateIntrinsic(registers.at(axis), {}),
                          type);
  }

  IrValue translate(CubePosOp op) {
    llvm::Type* type = operations_.type(op.getType());
    if (op.getAxis() != Axis::all) return position(static_cast<unsigned>(op.getAxis()), type);
    IrValue number = position(2, type);
    for (const unsigned axis : {1U, 0U}) {
      number = ir_.CreateMul(number, count(axis, type));
      number = ir_.CreateAdd(number, position(axis, type));
    }
    return number;
  }

  IrValue translate(CubeCountOp op) {
    llvm::Type* type = operations_.type(op.getType());
    if (op.getAxis() != Axis::all) return count(static_cast<unsigned>(op.getAxis()), type);
    IrValue product = count(0, type);
    for (const unsigned axis : {1U, 2U}) product = ir_.CreateMul(product, count(axis, type));
    return product;
  }

  KernelOp kernel_;
  llvm::IRBuilder<> ir_;
  PtxOperations operations_;
  llvm::Function* function_;
  llvm::DenseMap<Value, IrValue> values_;
};

} // namespace

Binary emit_ptx(KernelOp kernel, const TargetInfo& target, Observer observe) {
  Binary binary;
  binary.entry = entry_name(kernel);
  Machine machine(target, binary.entry);
  PtxEmitter(kernel, target, machine.module()).emit();
  link_libdevice(machine.module());
  machine.optimize(observe);
  binary.bytes = machine.assembly();
  if (observe) observe({Stage::Kind::code, "code", "ptx", [&] { return binary.bytes; }});
  return binary;
}

} // namespace cube::ir
