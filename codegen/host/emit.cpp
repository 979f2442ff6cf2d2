// A plane is one SIMD register, and the function loops over cubes and their planes.
//
// A value that `Uniformity` finds regular is kept as one scalar, the first unit's. A varying one is
// a register with a lane for each unit. A cube vector is one such value for each of its lanes.
// Where units disagree on a branch or a loop, all of them go through it, and a mask says which are
// live. Idle units compute on, since no operation traps; they do not touch memory. A block runs
// only if one of its units is live, so uniform accesses need no mask.

#include "codegen/host/access.hpp"
#include "codegen/host/host.hpp"
#include "codegen/host/operations.hpp"
#include "codegen/llvm/machine.hpp"
#include "passes/uniformity.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace cube::ir {
namespace {

constexpr uint64_t scratch_alignment = 64;

/// The size of the scalars that all accesses of `array` use, or 0 if they differ.
unsigned common_scalar_bytes(ArrayOp array) {
  unsigned bytes = 0;
  for (Operation* user : array->getUsers()) {
    const auto access = Access::of(user);
    if (!access) return 0;
    const unsigned size = bytes_of(element_of(access->type));
    if ((bytes != 0 && size != bytes) || access->align < size) return 0;
    bytes = size;
  }
  return bytes;
}

class HostEmitter {
public:
  HostEmitter(KernelOp kernel, const TargetInfo& target, llvm::Module& module)
      : kernel_(kernel), units_(target.plane_dim), spreads_(kernel, units_),
        ir_(module.getContext()), operations_(ir_, target), function_(declare(module)) {}

  /// Emits the function, and gives the scratch memory that it needs.
  uint64_t emit() {
    ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "entry", function_));
    load_arguments();
    count_up(function_->getArg(2), function_->getArg(3), 1, [&](IrValue cube) {
      cube_ = cube;
      count_up(ir_.getInt32(0), ir_.getInt32(kernel_.units()), units_, [&](IrValue unit) {
        first_unit_ = unit;
        if (kernel_.units() % units_ != 0) {
          mask_ = ir_.CreateICmpULT(spread_out(unit, 1), splat(ir_.getInt32(kernel_.units())));
        }
        emit(*kernel_.getBody());
      });
    });
    ir_.CreateRetVoid();
    return scratch_bytes_;
  }

private:
  llvm::Function* declare(llvm::Module& module) {
    llvm::Type* pointer = ir_.getPtrTy();
    auto* type = llvm::FunctionType::get(
        ir_.getVoidTy(), {pointer, pointer, ir_.getInt64Ty(), ir_.getInt64Ty(), pointer}, false);
    auto* function =
        llvm::Function::Create(type, llvm::Function::ExternalLinkage, module.getName(), module);
    function->addParamAttr(4, llvm::Attribute::NoAlias);
    function->addFnAttr(llvm::Attribute::NoUnwind);
    for (const char* attribute : {"min-legal-vector-width", "prefer-vector-width"}) {
      function->addFnAttr(attribute, std::to_string(units_ * 32));
    }
    return function;
  }

  void load_arguments() {
    for (const mlir::BlockArgument argument : kernel_.getBody()->getArguments()) {
      llvm::Type* type = isa<MemoryType>(argument.getType()) ? ir_.getPtrTy()
                                                             : operations_.type(argument.getType());
      IrValue slot =
          ir_.CreateConstGEP1_32(ir_.getInt64Ty(), function_->getArg(0), argument.getArgNumber());
      values_[argument] = {type->isIntegerTy(1)
                               ? ir_.CreateIsNotNull(ir_.CreateLoad(ir_.getInt8Ty(), slot))
                               : ir_.CreateLoad(type, slot)};
    }
    for (unsigned axis = 0; axis < 3; ++axis) {
      IrValue slot = ir_.CreateConstGEP1_32(ir_.getInt32Ty(), function_->getArg(1), axis);
      counts_.push_back(ir_.CreateZExt(ir_.CreateLoad(ir_.getInt32Ty(), slot), ir_.getInt64Ty()));
    }
  }

  void count_up(IrValue first, IrValue last, unsigned step,
                llvm::function_ref<void(IrValue)> body) {
    emit_loop(ir_, {first}, [&](IrValues& counter) {
      body(counter[0]);
      counter[0] = ir_.CreateNUWAdd(counter[0], llvm::ConstantInt::get(first->getType(), step));
      return ir_.CreateICmpULT(counter[0], last);
    });
  }

  // Forms of values

  IrValue splat(IrValue scalar) { return ir_.CreateVectorSplat(units_, scalar); }

  /// The register `first + unit * stride`.
  IrValue spread_out(IrValue first, int64_t stride) {
    if (stride == 0) return splat(first);
    SmallVector<llvm::Constant*> steps;
    for (int64_t unit = 0; unit < units_; ++unit) {
      steps.push_back(ir_.getInt(APInt(64, static_cast<uint64_t>(unit * stride))
                                     .trunc(first->getType()->getIntegerBitWidth())));
    }
    return ir_.CreateAdd(splat(first), llvm::ConstantVector::get(steps));
  }

  /// A value's lanes, as registers if `varying`, else as they are kept.
  IrValues get(Value value, bool varying) {
    IrValues lanes = values_.lookup(value);
    const Spread spread = spreads_[value];
    if (!varying || spread.varying) return lanes;
    for (IrValue& lane : lanes) lane = spread_out(lane, spread.stride);
    return lanes;
  }
  IrValue scalar(Value value) { return values_.lookup(value)[0]; }
  IrValue wide(Value value) { return get(value, true)[0]; }

  /// The lanes of all `values`, each in the form of its counterpart in `like`.
  IrValues gather(ValueRange values, ValueRange like) {
    IrValues lanes;
    for (auto [value, model] : llvm::zip_equal(values, like))
      lanes.append(get(value, spreads_[model].varying));
    return lanes;
  }

  void scatter(ValueRange values, ArrayRef<IrValue> lanes) {
    for (const Value value : values) {
      values_[value] = IrValues(lanes.take_front(width_of(value)));
      lanes = lanes.drop_front(width_of(value));
    }
  }

  IrValue live_and(IrValue condition) {
    return mask_ != nullptr ? ir_.CreateAnd(mask_, condition) : condition;
  }

  // Operations

  void emit(Block& block) {
    for (Operation& op : block) {
      if (op.hasTrait<mlir::OpTrait::IsTerminator>()) return;
      scatter(op.getResults(), emit(&op));
    }
  }

  IrValues emit(Operation* op) {
    return llvm::TypeSwitch<Operation*, IrValues>(op)
        .Case<scf::IfOp, LoopOp, arith::ConstantOp, CubePosOp, CubeCountOp, ArrayOp, ConcatOp,
              SplatOp, ExtractOp>([&](auto known) { return translate(known); })
        .Case<LoadOp, StoreOp>([&](Operation* access) { return translate_access(access); })
        .Case([&](UnitPosOp /*op*/) { return IrValues{first_unit_}; })
        .Default([&](Operation* /*op*/) {
          const bool varying = spreads_[op->getResult(0)].varying;
          const auto operand = [&](Value value) { return get(value, varying)[0]; };
          return IrValues{operations_.emit(op, llvm::map_to_vector(op->getOperands(), operand),
                                           varying ? units_ : 1)};
        });
  }

  IrValues translate(arith::ConstantOp op) {
    return llvm::to_vector_of<IrValue, 4>(operations_.constant_lanes(op));
  }
  IrValues translate(SplatOp op) {
    return IrValues(width_of(op), get(op.getValue(), spreads_[op].varying)[0]);
  }

  IrValues translate(ExtractOp op) {
    return IrValues(
        ArrayRef(get(op.getVector(), spreads_[op].varying)).slice(op.getStart(), width_of(op)));
  }

  IrValues translate(ConcatOp op) {
    IrValues lanes;
    for (const Value part : op.getParts()) lanes.append(get(part, spreads_[op].varying));
    return lanes;
  }

  IrValues translate(CubePosOp op) {
    IrValue position = cube_;
    if (op.getAxis() != Axis::all) {
      const auto axis = static_cast<unsigned>(op.getAxis());
      for (unsigned faster = 0; faster < axis; ++faster)
        position = ir_.CreateUDiv(position, counts_[faster]);
      position = ir_.CreateURem(position, counts_[axis]);
    }
    return {ir_.CreateTrunc(position, operations_.type(op.getType()))};
  }

  IrValues translate(CubeCountOp op) {
    IrValue count = op.getAxis() == Axis::all
                        ? ir_.CreateMul(ir_.CreateMul(counts_[0], counts_[1]), counts_[2])
                        : counts_[static_cast<unsigned>(op.getAxis())];
    return {ir_.CreateTrunc(count, operations_.type(op.getType()))};
  }

  // Control flow

  IrValues emit_side(scf::IfOp op, Block* side) {
    if (side == nullptr) return {};
    emit(*side);
    return gather(side->getTerminator()->getOperands(), op.getResults());
  }

  IrValues translate(scf::IfOp op) {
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

  IrValues translate(LoopOp op) {
    if (spreads_.diverges(op)) return translate_divergent(op);
    emit_loop(ir_, gather(op.getInits(), op.carried()), [&](IrValues& carried) {
      scatter(op.carried(), carried);
      emit(*op.getBody());
      carried = gather(op.next().getValues(), op.carried());
      return scalar(op.next().getGo());
    });
    return gather(op.next().getValues(), op.getResults());
  }

  /// The loop runs until no unit is live. Besides the carried values it carries the mask and the
  /// results, which stop changing for a unit that has left.
  IrValues translate_divergent(LoopOp op) {
    IrValues state = gather(op.getInits(), op.getResults());
    const size_t lanes = state.size();
    state.append(gather(op.getInits(), op.carried()));
    state.push_back(mask_ != nullptr ? mask_ : splat(ir_.getTrue()));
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

  // Memory

  IrValues translate(ArrayOp op) {
    const uint64_t start = scratch_bytes_;
    scratch_bytes_ += llvm::alignTo(op.getBytes(), scratch_alignment) * units_;
    interleaved_[op] = common_scalar_bytes(op);
    return {ir_.CreatePtrAdd(function_->getArg(4), ir_.getInt64(start))};
  }

  IrValues translate_access(Operation* op) {
    const Access access = *Access::of(op); // NOLINT(*-optional-access): op is a load or a store
    const bool guard_varies = access.guard() && !spreads_[access.guard()].uniform();
    const llvm::SaveAndRestore guarded(mask_,
                                       guard_varies ? live_and(wide(access.guard())) : mask_);
    return emit_guarded(
        ir_, access.guard() && !guard_varies ? scalar(access.guard()) : nullptr, [&] {
          if (access.space() == Space::local) return access_array(op, access, guard_varies);
          const auto is_uniform = [&](Value operand) { return spreads_[operand].uniform(); };
          if (llvm::all_of(op->getOperands(), is_uniform)) return access_once(op, access);
          const Spread spread = spreads_[access.offset];
          PlaneAccess::Place place{
              .base = scalar(access.memory), .offset = scalar(access.offset), .stride = {}};
          if (!spread.varying) place.stride = spread.stride;
          return access_plane(op, access, place, 0, width_of(access.type));
        });
  }

  IrValues access_once(Operation* op, const Access& access) {
    llvm::Type* type = operations_.type(access.type, 1);
    IrValue start = ir_.CreatePtrAdd(scalar(access.memory),
                                     ir_.CreateSExt(scalar(access.offset), ir_.getInt64Ty()));
    IrValues loaded;
    for (unsigned lane = 0; lane < width_of(access.type); ++lane) {
      IrValue address = ir_.CreateConstGEP1_32(type, start, lane);
      if (auto store = dyn_cast<StoreOp>(op)) {
        ir_.CreateAlignedStore(get(store.getValue(), false)[lane], address, llvm::Align(1));
      } else {
        loaded.push_back(ir_.CreateAlignedLoad(type, address, llvm::Align(1)));
      }
    }
    return loaded;
  }

  /// Moves `width` lanes of the value, from lane `start` on.
  IrValues access_plane(Operation* op, const Access& access, const PlaneAccess::Place& place,
                        unsigned start, unsigned width) {
    const llvm::Align align(llvm::MinAlign(access.align, bytes_of(element_of(access.type))));
    PlaneAccess plane(ir_, {units_, operations_.type(access.type, 1), width, align}, place, mask_);
    auto store = dyn_cast<StoreOp>(op);
    if (!store) return plane.load();
    plane.store(ArrayRef(get(store.getValue(), true)).slice(start, width));
    return {};
  }

  /// The arrays of a plane's units are interleaved scalar by scalar, so that a uniform index moves
  /// one register. Arrays that are read in several sizes lie one after the other instead.
  IrValues access_array(Operation* op, const Access& access, bool guard_varies) {
    auto array = access.memory.getDefiningOp<ArrayOp>();
    const unsigned bytes = interleaved_.lookup(array);
    const auto stride = static_cast<int64_t>(
        bytes != 0 ? bytes : llvm::alignTo(array.getBytes(), scratch_alignment));
    const bool is_uniform = spreads_[access.offset].uniform();
    IrValue offset = get(access.offset, !is_uniform)[0];
    if (bytes != 0)
      offset = ir_.CreateMul(offset, llvm::ConstantInt::get(offset->getType(), units_));

    PlaneAccess::Place place{scalar(access.memory), offset, stride, is_uniform && !guard_varies};
    if (!is_uniform) {
      place.offset = ir_.CreateAdd(
          offset,
          spread_out(llvm::ConstantInt::get(offset->getType()->getScalarType(), 0), stride));
      place.stride.reset();
    }
    if (bytes == 0) return access_plane(op, access, place, 0, width_of(access.type));
    IrValues loaded;
    for (unsigned lane = 0; lane < width_of(access.type); ++lane) {
      place.base =
          ir_.CreatePtrAdd(scalar(access.memory), ir_.getInt64(uint64_t{lane} * bytes * units_));
      loaded.append(access_plane(op, access, place, lane, 1));
    }
    return loaded;
  }

  KernelOp kernel_;
  unsigned units_;
  Uniformity spreads_;
  llvm::IRBuilder<> ir_;
  HostOperations operations_;
  llvm::Function* function_;
  llvm::DenseMap<Value, IrValues> values_;
  llvm::DenseMap<Operation*, unsigned> interleaved_;
  uint64_t scratch_bytes_ = 0;
  IrValues counts_;
  IrValue cube_ = nullptr;
  IrValue first_unit_ = nullptr;
  /// The live units, or null if all are.
  IrValue mask_ = nullptr;
};

} // namespace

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
