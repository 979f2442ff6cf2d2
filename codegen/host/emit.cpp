#include "codegen/host/emitter.hpp"
#include "codegen/host/host.hpp"
#include "codegen/host/mma.hpp"
#include "codegen/llvm/effects.hpp"
#include "codegen/llvm/machine.hpp"
#include "ir/errors.hpp"

namespace cube::ir {

namespace {

/// See `Pieces`.
constexpr uint64_t piece_cost = 1500;

/// Two planes at once hide each other's latency and share the scalar work. That suits a kernel
/// which does not tell planes apart, has registers to spare, and keeps its values as regular. Its
/// loops make up for a few accesses outside them that are not, as when each plane is a row.
unsigned units_at_once(KernelOp kernel, unsigned plane_dim) {
  constexpr unsigned most_operations = 400;
  constexpr unsigned most_carried = 5;
  constexpr unsigned most_scattered = 3;
  unsigned size = 0;
  const auto rules_out = [&](Operation* op) {
    return ++size > most_operations || isa<BallotOp, ShuffleOp, ArrayMmaOp>(op) ||
           llvm::any_of(op->getResults(), [](Value result) { return width_of(result) != 1; });
  };
  if (kernel.units() % (2 * plane_dim) != 0 || any_operation(kernel, rules_out)) return plane_dim;
  const Uniformity one(kernel, plane_dim);
  const Uniformity two(kernel, 2 * plane_dim);
  const auto varies = [&](Value value) { return one[value].varying; };
  const auto suffers = [&](Value value) { return two[value].varying != varies(value); };
  const bool has_loops = contains<LoopOp>(kernel);
  unsigned scattered = 0;
  const auto objects = [&](Operation* op) {
    if (auto loop = dyn_cast<LoopOp>(op))
      return llvm::count_if(loop.carried(), varies) > most_carried;
    if (!has_loops || op->getParentOfType<LoopOp>()) return llvm::any_of(op->getResults(), suffers);
    const auto access = Access::of(op);
    return access && suffers(access->offset) && ++scattered > most_scattered;
  };
  return any_operation(kernel, objects) ? plane_dim : 2 * plane_dim;
}

} // namespace

HostEmitter::HostEmitter(KernelOp kernel, const TargetInfo& target, llvm::Module& module)
    : kernel_(kernel), target_(target), units_(units_at_once(kernel, target.features.plane_dim)),
      spreads_(kernel, units_), ir_(module.getContext()), operations_(ir_, target),
      function_(declare(module)), lines_(kernel, target, *function_),
      phases_(ir_, function_->getArg(scratch), llvm::divideCeil(kernel.units(), units_),
              cooperates_ && has_cube_barrier(kernel)),
      pieces_(kernel, ir_, piece_cost, is_cube_barrier) {}

uint64_t HostEmitter::emit() {
  ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "entry", function_));
  uint64_t mma_bytes = 0;
  kernel_.walk([&](ArrayMmaOp op) { mma_bytes = std::max(mma_bytes, mma_scratch_bytes(op)); });
  mma_scratch_ =
      phases_.reserve(llvm::divideCeil(mma_bytes, phases_.has_barriers() ? phases_.planes() : 1));
  load_arguments();
  emit_cubes();
  ir_.CreateRetVoid();
  phases_.spill();
  pieces_.extract(/*joins_results=*/false);
  return phases_.scratch_bytes();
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
  // LLVM refines an estimate in a way that makes NaN of zero and of infinity.
  function->addFnAttr("reciprocal-estimates", "none");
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
  const auto made = earlier_.find(value);
  IrValues lanes =
      made != earlier_.end() ? recall(value, made->second) : IrValues(values_.lookup(value));
  const Spread spread = spreads_[value];
  if (!varying || spread.varying) return lanes;
  for (IrValue& lane : lanes) lane = spread_out(lane, spread.stride);
  return lanes;
}

IrValue HostEmitter::scalar(Value value) { return get(value, false)[0]; }

IrValue HostEmitter::wide(Value value) { return get(value, true)[0]; }

IrValues HostEmitter::gather(ValueRange values, ValueRange like) {
  IrValues lanes;
  for (auto [value, model] : llvm::zip_equal(values, like))
    lanes.append(get(value, spreads_[model].varying));
  return lanes;
}

void HostEmitter::scatter(ValueRange values, ArrayRef<IrValue> lanes) {
  for (const Value value : values) {
    values_[value].assign(lanes.take_front(width_of(value)));
    lanes = lanes.drop_front(width_of(value));
  }
}

IrValue HostEmitter::live_and(IrValue condition) {
  return mask_ != nullptr ? ir_.CreateAnd(mask_, condition) : condition;
}

IrValue HostEmitter::live() { return mask_ != nullptr ? mask_ : splat(ir_.getTrue()); }

void HostEmitter::emit(Block& block) {
  pieces_.emit(block, [&](Operation* op) { scatter(op->getResults(), emit(op)); });
}

IrValues HostEmitter::emit(Operation* op) {
  return lines_.at(op, ir_, [&] { return translate_any(op); });
}

IrValues HostEmitter::translate_any(Operation* op) {
  return llvm::TypeSwitch<Operation*, IrValues>(op)
      .Case<scf::IfOp, LoopOp, arith::ConstantOp, CubePosOp, CubeCountOp, ArrayOp, SharedOp,
            BallotOp, ShuffleOp, BarrierOp, PrintOp, ConcatOp, SplatOp, ExtractOp, CallOp,
            ArrayMmaOp>([&](auto known) { return translate(known); })
      .Case<RetireOp, FunctionOp>([](Operation* /*op*/) { return IrValues(); })
      .Case(
          [&](TableOp table) { return IrValues{declare_table(*function_->getParent(), table, 0)}; })
      .Case<LoadOp, StoreOp, AtomicOp>([&](Operation* access) { return translate_access(access); })
      .Case([&](UnitPosOp /*op*/) { return IrValues{first_unit_}; })
      .Case([&](InlinePtxOp /*op*/) -> IrValues {
        throw Error(located(op, "inline PTX needs an NVIDIA GPU"));
      })
      .Default([&](Operation* /*op*/) {
        if (is_intrinsic(op) || isa<TileOp>(op))
          throw Error(located(op, "the CPU lacks " + op->getName().getStringRef().str()));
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
  return {ir_.CreateTrunc(cube_pos_[static_cast<unsigned>(op.getAxis())],
                          operations_.type(op.getType()))};
}

IrValues HostEmitter::translate(CubeCountOp op) {
  IrValue count = op.getAxis() == Axis::all
                      ? ir_.CreateMul(ir_.CreateMul(counts_[0], counts_[1]), counts_[2])
                      : counts_[static_cast<unsigned>(op.getAxis())];
  return {ir_.CreateTrunc(count, operations_.type(op.getType()))};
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
  if (observe) {
    const std::string text = machine.assembly();
    observe({Stage::Kind::code, "code", "s", [&] { return std::string(text); },
             [&] { return listing_of_assembly(text); }});
  }
  binary.bytes = machine.object();
  return binary;
}

} // namespace cube::ir
