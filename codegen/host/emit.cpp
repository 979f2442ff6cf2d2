#include "codegen/host/emitter.hpp"
#include "codegen/host/host.hpp"
#include "codegen/llvm/machine.hpp"
#include "ir/errors.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace cube::ir {

HostEmitter::HostEmitter(KernelOp kernel, const TargetInfo& target, llvm::Module& module)
    : kernel_(kernel), units_(target.features.plane_dim), spreads_(kernel, units_),
      ir_(module.getContext()), operations_(ir_, target),
      phases_(ir_, llvm::divideCeil(kernel.units(), units_), has_cube_barrier(kernel)),
      function_(declare(module)) {}

uint64_t HostEmitter::emit() {
  ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "entry", function_));
  load_arguments();
  emit_count(ir_, function_->getArg(first_cube), function_->getArg(last_cube), [&](IrValue cube) {
    cube_ = cube;
    phases_.run([&](IrValue plane) {
      first_unit_ = ir_.CreateNUWMul(plane, ir_.getInt32(units_));
      if (kernel_.units() % units_ != 0) {
        mask_ = ir_.CreateICmpULT(spread_out(first_unit_, 1), splat(ir_.getInt32(kernel_.units())));
      }
      emit(*kernel_.getBody());
    });
  });
  ir_.CreateRetVoid();
  phases_.spill(function_->getArg(scratch), scratch_bytes_);
  return scratch_bytes_;
}

llvm::Function* HostEmitter::declare(llvm::Module& module) {
  llvm::Type* pointer = ir_.getPtrTy();
  auto* type = llvm::FunctionType::get(
      ir_.getVoidTy(), {pointer, pointer, ir_.getInt64Ty(), ir_.getInt64Ty(), pointer, pointer},
      false);
  auto* function =
      llvm::Function::Create(type, llvm::Function::ExternalLinkage, module.getName(), module);
  for (const Argument own : {scratch, shared})
    function->addParamAttr(own, llvm::Attribute::NoAlias);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  for (const char* attribute : {"min-legal-vector-width", "prefer-vector-width"}) {
    function->addFnAttr(attribute, std::to_string(units_ * 32));
  }
  return function;
}

void HostEmitter::load_arguments() {
  for (const mlir::BlockArgument argument : kernel_.getBody()->getArguments()) {
    llvm::Type* type =
        isa<MemoryType>(argument.getType()) ? ir_.getPtrTy() : operations_.type(argument.getType());
    IrValue slot =
        ir_.CreateConstGEP1_32(ir_.getInt64Ty(), function_->getArg(slots), argument.getArgNumber());
    values_[argument] = {type->isIntegerTy(1)
                             ? ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getInt8Ty(), slot))
                             : ir_.CreateLoad(type, slot)};
  }
  for (unsigned axis = 0; axis < 3; ++axis) {
    IrValue slot = ir_.CreateConstGEP1_32(ir_.getInt32Ty(), function_->getArg(cube_count), axis);
    counts_.push_back(ir_.CreateZExt(ir_.CreateLoad(ir_.getInt32Ty(), slot), ir_.getInt64Ty()));
  }
}

IrValue HostEmitter::splat(IrValue scalar) { return ir_.CreateVectorSplat(units_, scalar); }

IrValue HostEmitter::spread_out(IrValue first, int64_t stride) {
  if (stride == 0) return splat(first);
  SmallVector<llvm::Constant*> steps;
  for (int64_t unit = 0; unit < units_; ++unit) {
    steps.push_back(ir_.getInt(APInt(64, static_cast<uint64_t>(unit * stride))
                                   .trunc(first->getType()->getIntegerBitWidth())));
  }
  return ir_.CreateAdd(splat(first), llvm::ConstantVector::get(steps));
}

IrValues HostEmitter::get(Value value, bool varying) {
  IrValues lanes = values_.lookup(value);
  const Spread spread = spreads_[value];
  if (!varying || spread.varying) return lanes;
  for (IrValue& lane : lanes) lane = spread_out(lane, spread.stride);
  return lanes;
}

IrValue HostEmitter::scalar(Value value) { return values_.lookup(value)[0]; }

IrValue HostEmitter::wide(Value value) { return get(value, true)[0]; }

IrValues HostEmitter::gather(ValueRange values, ValueRange like) {
  IrValues lanes;
  for (auto [value, model] : llvm::zip_equal(values, like))
    lanes.append(get(value, spreads_[model].varying));
  return lanes;
}

void HostEmitter::scatter(ValueRange values, ArrayRef<IrValue> lanes) {
  for (const Value value : values) {
    values_[value] = IrValues(lanes.take_front(width_of(value)));
    lanes = lanes.drop_front(width_of(value));
  }
}

IrValue HostEmitter::live_and(IrValue condition) {
  return mask_ != nullptr ? ir_.CreateAnd(mask_, condition) : condition;
}

IrValue HostEmitter::live() { return mask_ != nullptr ? mask_ : splat(ir_.getTrue()); }

void HostEmitter::emit(Block& block) {
  for (Operation& op : block) {
    if (op.hasTrait<mlir::OpTrait::IsTerminator>()) return;
    scatter(op.getResults(), emit(&op));
  }
}

IrValues HostEmitter::emit(Operation* op) {
  return llvm::TypeSwitch<Operation*, IrValues>(op)
      .Case<scf::IfOp, LoopOp, arith::ConstantOp, CubePosOp, CubeCountOp, ArrayOp, SharedOp,
            BallotOp, ShuffleOp, BarrierOp, PrintOp, ConcatOp, SplatOp, ExtractOp>(
          [&](auto known) { return translate(known); })
      .Case([&](RetireOp /*op*/) { return IrValues(); })
      .Case<LoadOp, StoreOp, AtomicOp>([&](Operation* access) { return translate_access(access); })
      .Case([&](UnitPosOp /*op*/) { return IrValues{first_unit_}; })
      .Case([&](InlinePtxOp /*op*/) -> IrValues {
        throw Error(located(op, "inline PTX needs an NVIDIA GPU"));
      })
      .Default([&](Operation* /*op*/) {
        const bool varying = spreads_[op->getResult(0)].varying;
        const auto operand = [&](Value value) { return get(value, varying)[0]; };
        return IrValues{operations_.emit(op, llvm::map_to_vector(op->getOperands(), operand),
                                         varying ? units_ : 1)};
      });
}

IrValues HostEmitter::translate(arith::ConstantOp op) {
  return llvm::to_vector_of<IrValue, 4>(operations_.constant_lanes(op));
}

IrValues HostEmitter::translate(SplatOp op) {
  return IrValues(width_of(op), get(op.getValue(), spreads_[op].varying)[0]);
}

IrValues HostEmitter::translate(ExtractOp op) {
  return IrValues(
      ArrayRef(get(op.getVector(), spreads_[op].varying)).slice(op.getStart(), width_of(op)));
}

IrValues HostEmitter::translate(ConcatOp op) {
  IrValues lanes;
  for (const Value part : op.getParts()) lanes.append(get(part, spreads_[op].varying));
  return lanes;
}

IrValues HostEmitter::translate(CubePosOp op) {
  IrValue position = cube_;
  if (op.getAxis() != Axis::all) {
    const auto axis = static_cast<unsigned>(op.getAxis());
    for (unsigned faster = 0; faster < axis; ++faster)
      position = ir_.CreateUDiv(position, counts_[faster]);
    position = ir_.CreateURem(position, counts_[axis]);
  }
  return {ir_.CreateTrunc(position, operations_.type(op.getType()))};
}

IrValues HostEmitter::translate(CubeCountOp op) {
  IrValue count = op.getAxis() == Axis::all
                      ? ir_.CreateMul(ir_.CreateMul(counts_[0], counts_[1]), counts_[2])
                      : counts_[static_cast<unsigned>(op.getAxis())];
  return {ir_.CreateTrunc(count, operations_.type(op.getType()))};
}

IrValues HostEmitter::emit_side(scf::IfOp op, Block* side) {
  if (side == nullptr) return {};
  emit(*side);
  return gather(side->getTerminator()->getOperands(), op.getResults());
}

IrValues HostEmitter::translate(scf::IfOp op) {
  if (!spreads_.diverges(op)) {
    return emit_branch(
        ir_, scalar(op.getCondition()), [&] { return emit_side(op, op.thenBlock()); },
        [&] { return emit_side(op, op.elseBlock()); });
  }
  const auto masked_side = [&](Block* side, IrValue takes) {
    if (side == nullptr) return IrValues();
    const llvm::SaveAndRestore narrowed(mask_, live_and(takes));
    return emit_guarded(ir_, ir_.CreateOrReduce(mask_), [&] { return emit_side(op, side); });
  };
  IrValue condition = wide(op.getCondition());
  IrValues results = masked_side(op.thenBlock(), condition);
  const IrValues others = masked_side(op.elseBlock(), ir_.CreateNot(condition));
  for (auto [result, other] : llvm::zip_equal(results, others))
    result = ir_.CreateSelect(condition, result, other);
  return results;
}

IrValues HostEmitter::translate(LoopOp op) {
  if (spreads_.diverges(op)) return translate_divergent(op);
  emit_loop(ir_, gather(op.getInits(), op.carried()), [&](IrValues& carried) {
    scatter(op.carried(), carried);
    emit(*op.getBody());
    carried = gather(op.next().getValues(), op.carried());
    return scalar(op.next().getGo());
  });
  return gather(op.next().getValues(), op.getResults());
}

IrValues HostEmitter::translate_divergent(LoopOp op) {
  IrValues state = gather(op.getInits(), op.getResults());
  const size_t lanes = state.size();
  state.append(gather(op.getInits(), op.carried()));
  state.push_back(live());
  state = emit_loop(ir_, state, [&](IrValues& now) {
    const llvm::SaveAndRestore inside(mask_, now.back());
    scatter(op.carried(), ArrayRef(now).drop_front(lanes));
    emit(*op.getBody());
    IrValues next = gather(op.next().getValues(), op.getResults());
    for (auto [result, old] : llvm::zip(next, now)) result = ir_.CreateSelect(mask_, result, old);
    next.append(gather(op.next().getValues(), op.carried()));
    next.push_back(live_and(wide(op.next().getGo())));
    now = next;
    return ir_.CreateOrReduce(now.back());
  });
  state.truncate(lanes);
  return state;
}

IrValues HostEmitter::translate(BallotOp op) {
  return {ir_.CreateZExt(ir_.CreateBitCast(live_and(wide(op.getVote())), ir_.getIntNTy(units_)),
                         ir_.getInt64Ty())};
}

IrValues HostEmitter::translate(ShuffleOp op) {
  if (spreads_[op.getValue()].uniform()) return {scalar(op.getValue())};
  IrValue values = wide(op.getValue());
  if (spreads_[op.getSource()].uniform())
    return {ir_.CreateExtractElement(values, scalar(op.getSource()))};
  return {operations_.permute(values, wide(op.getSource()))};
}

/// The units of a plane run in step, so they need no barrier among themselves.
IrValues HostEmitter::translate(BarrierOp op) {
  if (op.getScope() == Sync::storage) ir_.CreateFence(llvm::AtomicOrdering::AcquireRelease);
  if (op.getScope() != Sync::plane) phases_.barrier();
  if (op.getScope() == Sync::storage) ir_.CreateFence(llvm::AtomicOrdering::AcquireRelease);
  return {};
}

IrValues HostEmitter::translate(PrintOp op) {
  const llvm::FunctionCallee print = function_->getParent()->getOrInsertFunction(
      "printf", llvm::FunctionType::get(ir_.getInt32Ty(), ir_.getPtrTy(), /*isVarArg=*/true));
  for_each_live(ir_, live(), [&](IrValue unit) {
    IrValues arguments{ir_.CreateGlobalString(op.getFormat(), "format")};
    for (const Value value : op.getValues())
      arguments.push_back(ir_.CreateExtractElement(wide(value), unit));
    ir_.CreateCall(print, arguments);
  });
  return {};
}

Binary emit_host(KernelOp kernel, const TargetInfo& target, Observer observe) {
  Binary binary;
  binary.entry = entry_name(kernel);
  Machine machine(target, binary.entry);
  binary.scratch_bytes = HostEmitter(kernel, target, machine.module()).emit();
  machine.optimize(observe);
  if (observe) observe({Stage::Kind::code, "code", "s", [&] { return machine.assembly(); }});
  binary.bytes = machine.object();
  return binary;
}

} // namespace cube::ir
