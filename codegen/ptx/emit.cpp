// One unit is one thread, so the kernel translates operation for operation. The hardware may run a
// warp's threads apart, so where planes work together, the threads that the structured control flow
// makes active are tracked as a mask.

#include "codegen/llvm/effects.hpp"
#include "codegen/llvm/lines.hpp"
#include "codegen/llvm/machine.hpp"
#include "codegen/llvm/pieces.hpp"
#include "codegen/ptx/accesses.hpp"
#include "codegen/ptx/assembly.hpp"
#include "codegen/ptx/dependent_launch.hpp"
#include "codegen/ptx/hidden_operands.hpp"
#include "codegen/ptx/libdevice.hpp"
#include "codegen/ptx/operations.hpp"
#include "codegen/ptx/ptx.hpp"
#include "codegen/ptx/rematerialize.hpp"
#include "codegen/ptx/tiles.hpp"
#include "codegen/ptx/wgmma_operands.hpp"
#include "codegen/ptx/workarounds.hpp"
#include "passes/cost.hpp"
#include "passes/uniformity.hpp"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/Support/SaveAndRestore.h>

namespace cube::ir {
namespace {

namespace Intrinsic = llvm::Intrinsic;

constexpr unsigned global_space = 1;
constexpr unsigned shared_space = 3;
constexpr unsigned constant_space = 4;
constexpr unsigned warp = 32;
constexpr unsigned split_parameters = 6;

/// See `Pieces`. Calls would take the registers that a tuned kernel counts on.
uint64_t piece_cost(KernelOp kernel) { return is_tuned(kernel) ? 0 : 3000; }

/// Whether the threads of a warp must know who else is in `op`.
bool needs_members(Operation* op) { return contains<BallotOp, ShuffleOp, BarrierOp>(op); }

class PtxEmitter {
public:
  PtxEmitter(KernelOp kernel, const TargetInfo& target, llvm::Module& module)
      : kernel_(kernel), target_(target), spreads_(kernel, warp), ir_(module.getContext()),
        operations_(ir_, target), function_(declare(module)), lines_(kernel, target, *function_),
        pieces_(kernel, ir_, piece_cost(kernel), [](Operation* op) { return isa<RetireOp>(op); }) {}

  void emit() {
    ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "entry", function_));
    // LLVM moves accesses to noalias memory across barriers.
    const bool shares_writes = contains<BarrierOp, AtomicOp, InlinePtxOp>(kernel_) ||
                               any_operation(kernel_, is_asynchronous);
    const bool predicates = !is_tuned(kernel_) && !pieces_.splits();
    for (const mlir::BlockArgument argument : kernel_.getBody()->getArguments()) {
      llvm::Argument* parameter = function_->getArg(argument.getArgNumber());
      values_[argument] = parameter;
      if (const auto memory = dyn_cast<MemoryType>(argument.getType())) {
        parameter->addAttr(llvm::Attribute::getWithAlignment(ir_.getContext(),
                                                             llvm::Align(memory.getAlignment())));
        if (!kernel_.getDisjoint()) continue;
        const bool is_read_only =
            llvm::all_of(argument.getUsers(), llvm::IsaPred<LoadOp, PrefetchOp>);
        if (!shares_writes || is_read_only) parameter->addAttr(llvm::Attribute::NoAlias);
        // LLVM cannot infer this through assembly.
        if (is_read_only) parameter->addAttr(llvm::Attribute::ReadOnly);
        if (is_read_only && predicates) predicated_.insert(argument);
      } else if (is_tensor_map(argument.getArgNumber())) {
        values_[argument] = tensor_map_address(parameter);
      } else if (argument.getType().isInteger(1)) {
        values_[argument] = ir_.CreateIsNotNull(parameter);
      }
    }
    members_ = ir_.getInt32(~0U);
    if (const unsigned rest = kernel_.units() % warp; rest != 0) {
      IrValue in_last =
          ir_.CreateICmpUGE(translate(UnitPosOp()), ir_.getInt32(kernel_.units() - rest));
      members_ = ir_.CreateSelect(in_last, ir_.getInt32((1U << rest) - 1), members_);
    }
    whole_warp_ = members_;
    SmallVector<Operation*> body(llvm::make_pointer_range(kernel_.getBody()->without_terminator()));
    size_t early = 0;
    if (target_.has_dependent_launch) {
      early = pieces_.splits() ? 0 : count_before_buffers(body);
      emit(ArrayRef(body).take_front(early));
      wait_for_earlier_kernels(ir_);
    }
    emit(ArrayRef(body).drop_front(early));
    ir_.CreateRetVoid();
    // Many pointers take all registers, and can crash the assembler of drivers 575 and 580.
    pieces_.extract(/*joins_results=*/true);
  }

private:
  bool is_tensor_map(size_t argument) {
    return llvm::is_contained(kernel_.getTensorMaps().value_or(ArrayRef<int32_t>()),
                              static_cast<int32_t>(argument));
  }

  /// The map is read where the launch has put it.
  IrValue tensor_map_address(llvm::Argument* parameter) {
    llvm::AttrBuilder attributes(ir_.getContext());
    attributes.addByValAttr(llvm::ArrayType::get(ir_.getInt8Ty(), 128))
        .addAlignmentAttr(64)
        .addAttribute("nvvm.grid_constant");
    parameter->addAttrs(attributes);
    return ir_.CreatePtrToInt(parameter, ir_.getInt64Ty());
  }

  llvm::Function* declare(llvm::Module& module) {
    SmallVector<llvm::Type*> parameters;
    for (const Type type : kernel_.getBody()->getArgumentTypes()) {
      if (isa<MemoryType>(type)) {
        parameters.push_back(ir_.getPtrTy(global_space));
      } else if (is_tensor_map(parameters.size())) {
        parameters.push_back(ir_.getPtrTy());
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
    if (const auto cubes = kernel_.getCluster())
      function->addFnAttr(
          "nvvm.cluster_dim",
          llvm::formatv("{0:$[,]}", llvm::make_range(cubes->begin(), cubes->end())).str());
    if (const auto cubes = kernel_.getResident())
      function->addFnAttr("nvvm.minctasm", std::to_string(*cubes));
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

  void define(Operation* op) {
    set(op->getResults(), lines_.at(op, ir_, [&] { return emit(op); }));
  }

  void emit(ArrayRef<Operation*> operations) {
    pieces_.emit(operations, [&](Operation* op) { define(op); });
  }

  /// Emits a block, and gives its terminator's operands.
  IrValues emit(Block& block) {
    pieces_.emit(block, [&](Operation* op) { define(op); });
    return get(block.getTerminator()->getOperands());
  }

  IrValues emit(Operation* op) {
    return llvm::TypeSwitch<Operation*, IrValues>(op)
        .Case<scf::IfOp, LoopOp, LoadOp, StoreOp, AtomicOp, BarrierOp, RetireOp, PrintOp,
              PrefetchOp, InlinePtxOp, CallOp>([&](auto known) { return translate(known); })
        .Case([](FunctionOp /*op*/) { return IrValues(); })
        .Case([&](TableOp table) {
          return IrValues{declare_table(*function_->getParent(), table, constant_space)};
        })
        .Case([&](OpaqueOp word) {
          return IrValues{emit_pure_assembly(ir_, "mov.b32 $0, $1;", "=r,r", ir_.getInt32Ty(),
                                             values_[word.getValue()])};
        })
        .Case([](TileOp /*op*/) { return IrValues{nullptr}; })
        .Case<arith::ConstantOp, UnitPosOp, CubePosOp, CubeCountOp, ArrayOp, SharedOp, BallotOp,
              ShuffleOp, ConcatOp, SplatOp, ExtractOp, AddressOp, BitcastOp>(
            [&](auto known) { return IrValues{translate(known)}; })
        .Default([&](Operation* /*op*/) {
          if (is_intrinsic(op)) return emit_tile_operation(ir_, op, values_, target_);
          return IrValues{operations_.emit(op, get(op->getOperands()), width_of(op->getResult(0)))};
        });
  }

  IrValues translate(scf::IfOp op) {
    IrValue condition = values_[op.getCondition()];
    std::array sides{members_, members_};
    if (spreads_.diverges(op) && needs_members(op)) {
      sides[0] = operations_.ballot(members_, condition);
      // A thread that has exited is still among the members, and votes for neither side.
      sides[1] = has_retiring_ ? operations_.ballot(members_, ir_.CreateNot(condition))
                               : ir_.CreateXor(members_, sides[0]);
    }
    const auto side = [&](Block* block, IrValue members) {
      const llvm::SaveAndRestore inside(members_, members);
      return block != nullptr ? emit(*block) : IrValues();
    };
    return emit_branch(
        ir_, condition, [&] { return side(op.thenBlock(), sides[0]); },
        [&] { return side(op.elseBlock(), sides[1]); });
  }

  IrValues translate(LoopOp op) {
    const bool loses_members = spreads_.diverges(op) && needs_members(op);
    IrValues state = get(op.getInits());
    if (loses_members) state.push_back(members_);
    state = emit_loop(ir_, state, [&](IrValues& carried) {
      const llvm::SaveAndRestore inside(members_,
                                        loses_members ? carried.pop_back_val() : members_);
      set(op.carried(), carried);
      const IrValues next = emit(*op.getBody());
      carried.assign(next.begin() + 1, next.end());
      if (loses_members) carried.push_back(operations_.ballot(members_, next[0]));
      return next[0];
    });
    state.truncate(op.getNumResults());
    return state;
  }

  IrValues translate(CallOp op) {
    const IrValues arguments = get(op.getValues());
    FunctionOp callee = op.function();
    if (!callees_.contains(callee)) {
      const auto results = llvm::map_to_vector(op.getResultTypes(),
                                               [&](Type type) { return operations_.type(type); });
      llvm::Function* defined =
          define_function(ir_, arguments, results, [&](const IrValues& given) {
            set(callee.getBody()->getArguments(), given);
            return lines_.inside(callee, ir_, [&] { return emit(*callee.getBody()); });
          });
      callees_[callee] = defined;
    }
    return emit_call(ir_, callees_[callee], arguments);
  }

  IrValue translate(BallotOp op) {
    return ir_.CreateZExt(operations_.ballot(members_, values_[op.getVote()]), ir_.getInt64Ty());
  }

  IrValue translate(ShuffleOp op) {
    if (spreads_[op.getValue()].uniform()) return values_[op.getValue()];
    return operations_.shuffle(members_, values_[op.getValue()], values_[op.getSource()]);
  }

  IrValues translate(BarrierOp op) {
    operations_.barrier(op.getScope(), members_, members_ == whole_warp_ && !has_retiring_);
    return {};
  }

  /// A barrier waits for every thread that has not exited.
  IrValues translate(RetireOp /*op*/) {
    ir_.CreateIntrinsic(Intrinsic::nvvm_exit, {});
    return {};
  }

  IrValues translate(PrintOp op) {
    operations_.print(op, get(op.getValues()));
    return {};
  }

  IrValues translate(PrefetchOp op) {
    emit_prefetch(ir_, ir_.CreatePtrAdd(values_[op.getBuffer()], values_[op.getOffset()]),
                  values_[op.getBytes()]);
    return {};
  }

  IrValues translate(InlinePtxOp op) { return operations_.inline_ptx(op, get(op.getValues())); }

  IrValue translate(AddressOp op) {
    return ir_.CreatePtrToInt(values_[op.getMemory()], ir_.getInt64Ty());
  }

  IrValue translate(BitcastOp op) {
    return ir_.CreateBitCast(values_[op.getValue()], operations_.type(op.getType()));
  }

  IrValues translate(AtomicOp op) {
    const bool is_shared = op.getMemory().getType().getSpace() == Space::shared;
    IrValue guard = values_.lookup(op.getGuard());
    IrValue diverted = suits_sink(op) ? std::exchange(guard, nullptr) : nullptr;
    return emit_guarded(ir_, guard, [&] {
      IrValue to = address(op.getMemory(), op.getOffset());
      if (diverted != nullptr)
        to = ir_.CreateSelect(diverted, to,
                              spare_bytes(*function_->getParent(), "sink", global_space));
      return IrValues{emit_atomic(ir_, op, to, values_[op.getValue()],
                                  values_.lookup(op.getExpected()), is_shared ? "block" : "device",
                                  /*adder_flushes=*/!is_shared)};
    });
  }

  /// All shared memory is one array, whose size the launch gives.
  IrValue translate(SharedOp op) {
    llvm::Module& module = *function_->getParent();
    llvm::GlobalVariable* all =
        module.getOrInsertGlobal("shared_memory", llvm::ArrayType::get(ir_.getInt8Ty(), 0), [&] {
          return new llvm::GlobalVariable(module, llvm::ArrayType::get(ir_.getInt8Ty(), 0), false,
                                          llvm::GlobalValue::ExternalLinkage, nullptr,
                                          "shared_memory", nullptr,
                                          llvm::GlobalValue::NotThreadLocal, shared_space);
        });
    all->setAlignment(
        std::max(all->getAlign().valueOrOne(), llvm::Align(op.getType().getAlignment())));
    return ir_.CreatePtrAdd(all, ir_.getInt64(op.getStart().value_or(0)));
  }

  IrValue address(Value memory, Value offset) {
    const auto [terms, scale, displacement] = split_offset(kernel_, offset);
    IrValue start = values_[terms[0]];
    for (const Value term : llvm::drop_begin(terms)) start = ir_.CreateAdd(start, values_[term]);
    start = ir_.CreateSExt(start, ir_.getInt64Ty());
    if (scale != 1) start = ir_.CreateMul(start, ir_.getInt64(scale));
    return ir_.CreatePtrAdd(ir_.CreatePtrAdd(values_[memory], start), ir_.getInt64(displacement));
  }

  /// Emits `access` at its address, under its guard. ptxas takes the square of a kernel's branches,
  /// so a large kernel has none here: a guard that fails sends the access to `spare` bytes.
  IrValues guarded(Operation* op, StringRef spare, llvm::function_ref<IrValues(IrValue)> access) {
    const Access place = *Access::of(op); // NOLINT(*-optional-access): op is a load or a store
    IrValue guard = values_.lookup(place.guard());
    if (guard == nullptr || !pieces_.splits() || place.space() != Space::global)
      return emit_guarded(ir_, guard, [&] { return access(address(place.memory, place.offset)); });
    return access(ir_.CreateSelect(guard, address(place.memory, place.offset),
                                   spare_bytes(*function_->getParent(), spare, global_space)));
  }

  IrValues translate(LoadOp op) {
    if (predicated_.contains(op.getMemory()) && suits_predicate(op)) {
      return {emit_predicated_load(ir_, operations_.type(op.getType()),
                                   address(op.getMemory(), op.getOffset()),
                                   values_[op.getGuard()])};
    }
    return guarded(op, "zeros", [&](IrValue from) -> IrValues {
      IrValue loaded =
          ir_.CreateAlignedLoad(operations_.type(op.getType()), from, llvm::Align(op.getAlign()));
      // LLVM could otherwise use an array's undefined contents to drop a later guard.
      return {op.getMemory().getType().getSpace() == Space::local ? ir_.CreateFreeze(loaded)
                                                                  : loaded};
    });
  }

  /// The load that cp.async can do for a store. It reads later, so nothing may write there.
  LoadOp async_source(StoreOp store) {
    auto load = store.getValue().getDefiningOp<LoadOp>();
    if (!store.getAsync() || !load || load.getMemory().getType().getSpace() != Space::global ||
        !kernel_.getDisjoint() || is_written(load.getMemory()))
      return nullptr;
    const unsigned bytes = bytes_of(load.getType());
    const bool fits = llvm::is_contained({4U, 8U, 16U}, bytes) &&
                      std::min(load.getAlign(), store.getAlign()) >= bytes;
    return fits ? load : nullptr;
  }

  /// With a guard that is false it reads no bytes, and writes zeros.
  IrValues copy_async(LoadOp load, StoreOp store) {
    const unsigned bytes = bytes_of(load.getType());
    IrValue from = address(load.getMemory(), load.getOffset());
    IrValue to =
        ir_.CreatePtrToInt(address(store.getMemory(), store.getOffset()), ir_.getInt32Ty());
    IrValue guard = values_.lookup(load.getGuard());
    if (guard != nullptr) from = ir_.CreateSelect(guard, from, values_[load.getMemory()]);
    Assembly ptx(ir_);
    std::string text = bytes == 16 ? "cp.async.cg" : "cp.async.ca";
    text += ".shared.global [" + ptx.name(to) + "], [";
    text += ptx.name(ir_.CreatePtrToInt(from, ir_.getInt64Ty())) + "], " + std::to_string(bytes);
    if (guard != nullptr)
      text += ", " + ptx.name(ir_.CreateSelect(guard, ir_.getInt32(bytes), ir_.getInt32(0)));
    return ptx.emit(text + ';');
  }

  IrValues translate(StoreOp op) {
    if (const LoadOp source = async_source(op))
      return emit_guarded(ir_, values_.lookup(op.getGuard()),
                          [&] { return copy_async(source, op); });
    return guarded(op, "sink", [&](IrValue to) {
      ir_.CreateAlignedStore(values_[op.getValue()], to, llvm::Align(op.getAlign()));
      return IrValues();
    });
  }

  IrValue translate(ArrayOp op) {
    llvm::AllocaInst* array = stack_slot(ir_, llvm::ArrayType::get(ir_.getInt8Ty(), op.getBytes()));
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
  const TargetInfo& target_;
  Uniformity spreads_;
  llvm::IRBuilder<> ir_;
  PtxOperations operations_;
  llvm::Function* function_;
  Lines lines_;
  Pieces pieces_;
  llvm::DenseMap<Value, IrValue> values_;
  llvm::DenseMap<Operation*, llvm::Function*> callees_;
  /// The buffers whose guarded loads need no branch.
  llvm::DenseSet<Value> predicated_;
  /// The active threads of the warp, and all that it has.
  IrValue members_ = nullptr;
  IrValue whole_warp_ = nullptr;
  bool has_retiring_ = contains<RetireOp>(kernel_);
};

} // namespace

Binary emit_ptx(KernelOp kernel, const TargetInfo& target, Observer observe) {
  Binary binary;
  binary.entry = entry_name(kernel);
  Machine machine(target, binary.entry);
  PtxEmitter(kernel, target, machine.module()).emit();
  link_libdevice(machine.module());
  machine.optimize(observe);
  llvm::for_each(machine.module(), rematerialize);
  llvm::for_each(machine.module(), guard_wgmma_operands);
  llvm::for_each(machine.module(), keep_parameters_loaded);
  llvm::for_each(machine.module(), load_flags_as_bytes);
  binary.bytes = hide_operands(avoid_ptxas_faults(machine.assembly(is_tuned(kernel))));
  llvm::append_range(binary.tensor_maps, kernel.getTensorMaps().value_or(ArrayRef<int32_t>()));
  if (observe)
    observe({Stage::Kind::code, "code", "ptx", [&] { return binary.bytes; },
             [&] { return listing_of_assembly(binary.bytes); }});
  return binary;
}

} // namespace cube::ir
