// One unit is one invocation, and the passes have left only what SPIR-V has, so the kernel
// translates operation for operation. Branches and loops pass values on in variables.

#include "codegen/spirv/binary.hpp"
#include "codegen/spirv/matrices.hpp"
#include "codegen/spirv/operations.hpp"
#include "codegen/spirv/passes/passes.hpp"
#include "codegen/spirv/spirv.hpp"
#include "ir/errors.hpp"
#include "passes/atomics.hpp"
#include "passes/regions.hpp"

#include <llvm/Support/ScopedPrinter.h>

namespace cube::ir {
namespace {

using spirv::Capability;
using spirv::Scope;
using spirv::StorageClass;

enum ExtraSlot : uint8_t {
  zero_slot,
  spare_slot,
  first_cube_slot,
  cube_count_slot = 5,
  extra_slots = 8
};

unsigned nesting_in(Operation* op) {
  unsigned deepest = 0;
  for (mlir::Region& region : op->getRegions())
    for (Operation& inner : region.getOps()) deepest = std::max(deepest, nesting_in(&inner) + 1);
  return deepest;
}

/// Past its limit, Mesa's software driver ignores conditions.
void check_nesting(KernelOp kernel, Operation* module, const TargetInfo& target) {
  const unsigned limit = target.vulkan.is_mesa_software ? 76 : 1023;
  // The module and the function do not count.
  const unsigned depth = nesting_in(module) - 2;
  if (depth <= limit) return;
  throw Error(located(kernel, llvm::formatv("blocks, exits and assertions are nested {0} deep, but "
                                            "{1} offers {2}; put them in a cube_for",
                                            depth, target.name, limit)
                                  .str()));
}

/// Whether another unit's access to a buffer may conflict with one's own.
bool may_change(KernelOp kernel, Value memory) {
  return !kernel.getDisjoint() || is_written(memory);
}

/// Whether a barrier may come after an access to a buffer that changes. If not, barriers need to
/// order only shared memory, which does not wait for the loads that are on their way.
bool orders_buffers(KernelOp kernel) {
  bool has_access = any_operation(kernel, [](Operation* op) {
    auto barrier = dyn_cast<BarrierOp>(op);
    return barrier && barrier.getScope() == Sync::storage;
  });
  for (Operation& outer : *kernel.getBody()) {
    has_access |= any_operation(&outer, [&](Operation* op) {
      const auto access = Access::of(op);
      return access && access->space() == Space::global && may_change(kernel, access->memory);
    });
    if (has_access && contains<BarrierOp>(&outer)) return true;
  }
  return false;
}

class SpirvEmitter {
public:
  SpirvEmitter(KernelOp kernel, const TargetInfo& target, Binary& binary)
      : kernel_(kernel), target_(target), binary_(binary), out_(kernel.getLoc(), binary.entry),
        operations_(out_, target) {}

  Operation* emit() {
    binary_.uses_planes =
        target_.features.plane_dim > 1 && llvm::any_of(collect(kernel_), is_plane_operation);
    read_arguments();
    operations_.set_unknown_zero(extras_[zero_slot]);
    emit(*kernel_.getBody());
    out_.execution_mode(spirv::ExecutionMode::LocalSize,
                        {static_cast<int32_t>(kernel_.units()), 1, 1});
    operations_.set_float_modes();
    if (binary_.uses_planes) out_.need(Capability::GroupNonUniform);
    if (binary_.uses_planes && target_.vulkan.planes_reconverge) {
      out_.need(spirv::Extension::SPV_KHR_subgroup_uniform_control_flow);
      out_.execution_mode(spirv::ExecutionMode::SubgroupUniformControlFlowKHR, {});
    }
    if (target_.has_lines) out_.need(spirv::Extension::SPV_KHR_non_semantic_info);
    return out_.finish();
  }

private:
  using Attributes = SmallVector<mlir::NamedAttribute, 3>;

  Type word() { return out_.getI32Type(); }
  Type address_type() { return out_.getI64Type(); }

  void lay_out_arguments() {
    const auto arguments = kernel_.getBody()->getArguments();
    for (const mlir::BlockArgument argument : arguments) {
      const bool is_wide =
          isa<MemoryType>(argument.getType()) || lane_bits(argument.getType()) == 64;
      if (!argument.use_empty())
        binary_.arguments.push_back({argument.getArgNumber(), is_wide ? 8U : 4U});
    }
    const auto add_if = [&](bool is_used, unsigned extra, unsigned bytes = 4) {
      if (is_used)
        binary_.arguments.push_back({static_cast<unsigned>(arguments.size()) + extra, bytes});
    };
    add_if(contains<OpaqueOp, CastOp>(kernel_), zero_slot);
    add_if(llvm::any_of(collect<LoadOp>(kernel_), [](LoadOp load) { return load.getGuard(); }),
           spare_slot, 8);
    for (unsigned extra = first_cube_slot; extra < extra_slots; ++extra)
      add_if(kernel_.getSplitGrid(), extra);
    // The widest come first, so that all are aligned.
    llvm::sort(binary_.arguments, [](auto a, auto b) {
      return std::pair(b.bytes, a.slot) < std::pair(a.bytes, b.slot);
    });
  }

  void read_arguments() {
    lay_out_arguments();
    SmallVector<Type> types;
    SmallVector<uint32_t> offsets;
    uint32_t bytes = 0;
    for (const Binary::Argument argument : binary_.arguments) {
      types.push_back(out_.getIntegerType(8 * argument.bytes));
      offsets.push_back(std::exchange(bytes, bytes + argument.bytes));
    }
    const auto pushed = [&](ArrayRef<Type> members, size_t number) {
      const Type block =
          spirv::StructType::get(members, ArrayRef(offsets).take_front(members.size()));
      return out_.load(out_.element(out_.global("arguments", block, StorageClass::PushConstant),
                                    members[number], out_.word(number)));
    };
    binary_.arguments_in_memory = bytes > target_.vulkan.push_constant_bytes;
    const Value block = binary_.arguments_in_memory ? pushed(address_type(), 0) : Value();
    for (auto [number, argument] : llvm::enumerate(binary_.arguments)) {
      const Value bits = block ? out_.load(pointer_to(types[number], plus(block, offsets[number])),
                                           aligned(argument.bytes, false))
                               : pushed(types, number);
      if (argument.slot < kernel_.getBody()->getNumArguments()) {
        const Value parameter = kernel_.getBody()->getArgument(argument.slot);
        values_[parameter] = from_bits(parameter, bits);
      } else {
        extras_.at(argument.slot - kernel_.getBody()->getNumArguments()) = bits;
      }
    }
  }

  Value from_bits(Value parameter, Value bits) {
    const Type type = parameter.getType();
    if (isa<MemoryType>(type)) return bits;
    const Type held = operations_.held(type, *parameter.user_begin());
    if (type.isInteger(1)) return out_.op("INotEqual", held, {bits, out_.word(0)});
    if (held != type)
      return out_.op("BitwiseAnd", held, {bits, out_.word(llvm::maxUIntN(lane_bits(type)))});
    return is_float(type) ? out_.op("Bitcast", held, bits) : bits;
  }

  Values get(ValueRange values) {
    return llvm::map_to_vector<6>(values, [&](Value value) { return values_.lookup(value); });
  }

  void set(ValueRange values, ValueRange emitted) {
    for (auto [value, result] : llvm::zip_equal(values, emitted)) values_[value] = result;
  }

  /// Emits a block, and gives its terminator's operands.
  Values emit(Block& block) {
    for (Operation& op : block) {
      if (op.hasTrait<mlir::OpTrait::IsTerminator>()) return get(op.getOperands());
      const mlir::Location outer = out_.getLoc();
      if (target_.has_lines) out_.setLoc(op.getLoc());
      set(op.getResults(), emit(&op));
      out_.setLoc(outer);
    }
    return {};
  }

  Values emit(Operation* op) {
    return llvm::TypeSwitch<Operation*, Values>(op)
        .Case<scf::IfOp, LoopOp, StoreOp, BarrierOp, CooperativeMmaOp>(
            [&](auto known) { return translate(known); })
        .Case<UnitPosOp, CubePosOp, CubeCountOp, ArrayOp, SharedOp, TableOp, LoadOp, AtomicOp,
              BallotOp, ShuffleOp>([&](auto known) { return Values{translate(known)}; })
        .Case([&](OpaqueOp hidden) { return Values{operations_.hide(values_[hidden.getValue()])}; })
        .Case([&](AddressOp address) { return get(address.getMemory()); })
        .Default([&](Operation* /*op*/) {
          return Values{operations_.emit(op, get(op->getOperands()))};
        });
  }

  // Control flow

  Values variables_for(Operation* op) {
    return llvm::map_to_vector<6>(
        op->getResultTypes(), [&](Type type) { return out_.variable(operations_.held(type, op)); });
  }
  void assign(ValueRange variables, ValueRange values) {
    for (auto [variable, value] : llvm::zip_equal(variables, values)) out_.store(variable, value);
  }
  Values read(ValueRange variables) {
    return llvm::map_to_vector<6>(variables, [&](Value variable) { return out_.load(variable); });
  }

  Values translate(scf::IfOp op) {
    const Values results = variables_for(op);
    const auto otherwise = [&] { assign(results, emit(*op.elseBlock())); };
    const bool has_else = op.elseBlock() != nullptr &&
                          (!results.empty() || !op.elseBlock()->without_terminator().empty());
    out_.when(
        values_[op.getCondition()], [&] { assign(results, emit(*op.thenBlock())); },
        has_else ? llvm::function_ref<void()>(otherwise) : nullptr);
    return read(results);
  }

  Values translate(LoopOp op) {
    const Values carried = variables_for(op);
    assign(carried, get(op.getInits()));
    out_.repeat([&] {
      set(op.carried(), read(carried));
      const Values next = emit(*op.getBody());
      assign(carried, ValueRange(next).drop_front());
      return next[0];
    });
    return read(carried);
  }

  // Memory

  Value plus(Value a, uint64_t b) {
    return b == 0 ? a : out_.op("IAdd", a.getType(), {a, out_.number(a.getType(), b)});
  }

  Value pointer_to(Type type, Value address) {
    return out_.op("ConvertUToPtr",
                   spirv::PointerType::get(type, StorageClass::PhysicalStorageBuffer), address);
  }

  /// `bytes` is 0 where the pointer's type gives the alignment. Barriers order only the accesses
  /// that are `seen_by_others`.
  Attributes aligned(unsigned bytes, bool seen_by_others) {
    using enum spirv::MemoryAccess;
    const auto access = (bytes != 0 ? Aligned : None) | (seen_by_others ? NonPrivatePointer : None);
    Attributes attributes;
    if (access != None)
      attributes.push_back(out_.attribute<spirv::MemoryAccessAttr>("memory_access", access));
    if (bytes != 0)
      attributes.emplace_back("alignment", out_.getI32IntegerAttr(static_cast<int32_t>(bytes)));
    return attributes;
  }

  Attributes attributes_of(const Access& access) {
    if (access.space() != Space::global)
      return aligned(0, has_barrier_ && access.space() == Space::shared);
    return aligned(access.align, orders_buffers_ && may_change(kernel_, access.memory));
  }

  Value pointer_of(const Access& access) {
    const auto [offset, displacement] = split_displacement(access.offset);
    Value bytes = values_[offset];
    if (access.space() == Space::global) {
      if (bytes.getType() != address_type()) bytes = out_.op("SConvert", address_type(), bytes);
      if (bytes_of(access.type) < 4) {
        out_.need(bytes_of(access.type) == 1 ? Capability::StorageBuffer8BitAccess
                                             : Capability::StorageBuffer16BitAccess);
      }
      const Value start = out_.op("IAdd", address_type(), {values_[access.memory], bytes});
      Value address = plus(start, displacement);
      if (access.guard())
        address = out_.op("Select", address_type(),
                          {values_[access.guard()], address, extras_[spare_slot]});
      return pointer_to(access.type, address);
    }
    auto shared = access.memory.getDefiningOp<SharedOp>();
    const uint64_t skipped = displacement + (shared ? shared.getStart().value_or(0) : 0);
    const unsigned size = bytes_of(access.type);
    // A driver finds no displacement behind a shift. The rest may be below zero.
    const uint64_t after = shared && skipped % size == 0 ? skipped : 0;
    bytes = plus(operations_.resized(bytes, word()), skipped - after);
    const Value index = plus(out_.op(after != 0 ? "ShiftRightArithmetic" : "ShiftRightLogical",
                                     word(), {bytes, out_.word(llvm::Log2_32(size))}),
                             after / size);
    return out_.element(values_[access.memory], access.type, index);
  }

  Type words(uint64_t bytes, unsigned word_bytes) {
    const auto count =
        static_cast<unsigned>(llvm::divideCeil(std::max<uint64_t>(bytes, 1), word_bytes));
    return spirv::ArrayType::get(out_.getIntegerType(8 * word_bytes), count);
  }

  Value translate(ArrayOp op) { return out_.variable(words(op.getBytes(), 4)); }

  /// Drivers move a variable that nothing writes to their constant memory.
  Value translate(TableOp op) {
    const ArrayRef<int8_t> bytes = op.getBytes();
    SmallVector<int32_t> contents(bytes.size() / 4 + 1);
    std::memcpy(contents.data(), bytes.data(), bytes.size());
    return out_.variable(words(4 * contents.size(), 4), out_.getI32ArrayAttr(contents));
  }

  Value translate(SharedOp /*op*/) {
    return out_.global("shared_memory",
                       words(kernel_.getSharedBytes().value_or(0), shared_word_bytes(kernel_)),
                       StorageClass::Workgroup);
  }

  static Access access_of(Operation* op) {
    return *Access::of(op); // NOLINT(*-optional-access): op is an access
  }

  Value translate(LoadOp op) {
    const Access access = access_of(op);
    const Type held = operations_.held(access.type, op);
    const Value loaded =
        operations_.resized(out_.load(pointer_of(access), attributes_of(access)), held);
    if (!access.guard()) return loaded;
    return out_.op("Select", held,
                   {values_[access.guard()], loaded, out_.constant(out_.getZeroAttr(held))});
  }

  Values translate(StoreOp op) {
    const Access access = access_of(op);
    const Value value = operations_.resized(values_[op.getValue()], access.type);
    out_.store(pointer_of(access), value, attributes_of(access));
    return {};
  }

  mlir::NamedAttribute scope(StringRef name, Scope value) {
    return out_.attribute<spirv::ScopeAttr>(name, value);
  }

  Value translate(AtomicOp op) {
    const Access access = access_of(op);
    if (lane_bits(access.type) == 64) out_.need(Capability::Int64Atomics);
    const auto relaxed = [&](StringRef name) {
      return out_.attribute<spirv::MemorySemanticsAttr>(name, spirv::MemorySemantics::None);
    };
    const auto seen_by = scope(
        "memory_scope", access.space() == Space::shared ? Scope::Workgroup : Scope::QueueFamily);
    Values operands{pointer_of(access)};
    if (op.getUpdate() != Update::load) operands.push_back(values_[op.getValue()]);
    if (op.getUpdate() == Update::compare_exchange) {
      operands.push_back(values_[op.getExpected()]);
      return out_.op("AtomicCompareExchange", access.type, operands,
                     {seen_by, relaxed("equal_semantics"), relaxed("unequal_semantics")});
    }
    const bool is_signed = op.getIsSigned();
    // clang-format off
    const auto by_update = std::to_array<StringRef>({
        atomic_load_stand_in, "AtomicExchange", "AtomicExchange", "", "AtomicIAdd", "AtomicISub",
        is_signed ? "AtomicSMin" : "AtomicUMin", is_signed ? "AtomicSMax" : "AtomicUMax",
        "AtomicAnd", "AtomicOr", "AtomicXor"});
    // clang-format on
    StringRef name = by_update.at(static_cast<size_t>(op.getUpdate()));
    if (is_float(access.type)) {
      out_.need(Capability::AtomicFloat32AddEXT);
      out_.need(spirv::Extension::SPV_EXT_shader_atomic_float_add);
      name = "EXT.AtomicFAdd";
    }
    return out_.op(name, access.type, operands, {seen_by, relaxed("semantics")});
  }

  // Units that work together

  Values translate(BarrierOp op) {
    const bool is_plane = op.getScope() == Sync::plane;
    if (is_plane && !binary_.uses_planes) return {};
    const Scope meets = is_plane ? Scope::Subgroup : Scope::Workgroup;
    using enum spirv::MemorySemantics;
    const auto orders = out_.attribute<spirv::MemorySemanticsAttr>(
        "memory_semantics", AcquireRelease | WorkgroupMemory | MakeAvailable | MakeVisible |
                                (orders_buffers_ ? UniformMemory : None));
    // Mesa 22.3 does not wait at a control barrier whose own memory scope is wider than the cube.
    const auto fence = [&] {
      if (op.getScope() == Sync::storage)
        out_.op("MemoryBarrier", {}, {}, {scope("memory_scope", Scope::QueueFamily), orders});
    };
    fence();
    out_.op("ControlBarrier", {}, {},
            {scope("execution_scope", meets), scope("memory_scope", meets), orders});
    fence();
    return {};
  }

  Values translate(CooperativeMmaOp op) {
    const CooperativeMma* mma = find_mma(target_.cooperative_mmas, op.operand_type());
    if (mma == nullptr)
      throw Error(located(op, target_.name + " lacks these cooperative matrices"));
    return emit_mma(out_, *mma, get(op.getLeft()), get(op.getRight()), get(op.getAccumulator()));
  }

  Value translate(BallotOp op) {
    const Value vote = values_[op.getVote()];
    const Type mask = op.getType();
    if (!binary_.uses_planes)
      return out_.op("Select", mask, {vote, out_.number(mask, 1), out_.number(mask, 0)});
    out_.need(Capability::GroupNonUniformBallot);
    const Value votes = out_.op("GroupNonUniformBallot", with_width(word(), 4), vote,
                                scope("execution_scope", Scope::Subgroup));
    if (target_.features.plane_dim <= 32) return operations_.resized(out_.lane(votes, 0), mask);
    return out_.op("Bitcast", mask,
                   out_.op("CompositeConstruct", with_width(word(), 2),
                           {out_.lane(votes, 0), out_.lane(votes, 1)}));
  }

  Value translate(ShuffleOp op) {
    if (!binary_.uses_planes) return values_[op.getValue()];
    out_.need(Capability::GroupNonUniformShuffle);
    return out_.op("GroupNonUniformShuffle", word(), get(op->getOperands()),
                   scope("execution_scope", Scope::Subgroup));
  }

  // Topology

  /// Vulkan does not say which invocations make a subgroup, so planes number their own units.
  Value translate(UnitPosOp /*op*/) {
    if (!binary_.uses_planes) return out_.input("LocalInvocationIndex", word());
    const Value first = out_.op(
        "IMul", word(), {out_.input("SubgroupId", word()), out_.word(target_.features.plane_dim)});
    return out_.op("IAdd", word(), {first, out_.input("SubgroupLocalInvocationId", word())});
  }

  Value position(unsigned axis, Type type) {
    Value value = out_.lane(out_.input("WorkgroupId", with_width(word(), 3)), axis);
    if (kernel_.getSplitGrid())
      value = out_.op("IAdd", word(), {value, extras_.at(first_cube_slot + axis)});
    return operations_.resized(value, type);
  }

  Value count(unsigned axis, Type type) {
    return operations_.resized(
        !kernel_.getSplitGrid()
            ? out_.lane(out_.input("NumWorkgroups", with_width(word(), 3)), axis)
            : extras_.at(cube_count_slot + axis),
        type);
  }

  Value translate(CubePosOp op) {
    const Type type = op.getType();
    if (op.getAxis() != Axis::all) return position(static_cast<unsigned>(op.getAxis()), type);
    Value number = position(2, type);
    for (const unsigned axis : {1U, 0U}) {
      number = out_.op("IMul", type, {number, count(axis, type)});
      number = out_.op("IAdd", type, {number, position(axis, type)});
    }
    return number;
  }

  Value translate(CubeCountOp op) {
    const Type type = op.getType();
    if (op.getAxis() != Axis::all) return count(static_cast<unsigned>(op.getAxis()), type);
    Value product = count(0, type);
    for (const unsigned axis : {1U, 2U})
      product = out_.op("IMul", type, {product, count(axis, type)});
    return product;
  }

  KernelOp kernel_;
  const TargetInfo& target_;
  Binary& binary_;
  SpirvWriter out_;
  SpirvOperations operations_;
  llvm::DenseMap<Value, Value> values_;
  std::array<Value, extra_slots> extras_;
  bool has_barrier_ = contains<BarrierOp>(kernel_);
  bool orders_buffers_ = orders_buffers(kernel_);
};

} // namespace

Binary emit_spirv(KernelOp kernel, const TargetInfo& target, Observer observe) {
  Binary binary;
  binary.entry = entry_name(kernel);
  SpirvEmitter emitter(kernel, target, binary);
  Operation* module = emitter.emit();
  check_nesting(kernel, module, target);
  const bool has_fma = target.vulkan.fma_instruction;
  binary.bytes = serialize_spirv(module, target.has_lines, has_fma);
  if (!observe) return binary;
  // SPIRV-Tools from before 2026 may not know that instruction, nor all cooperative matrices.
  const std::string text = disassemble_spirv(binary.bytes);
  if ((has_fma || contains<CooperativeMmaOp>(kernel)) && text.empty()) {
    observe({Stage::Kind::code, "code", "mlir", [&] { return llvm::to_string(*module) + '\n'; },
             [&] { return listing_of(module); }});
  } else {
    observe({Stage::Kind::code, "code", "spvasm", [&] { return std::string(text); },
             [&] { return listing_of_spirv(text); }});
    validate_spirv(binary.bytes);
  }
  return binary;
}

} // namespace cube::ir
