// Where a plane's memory lies, and which kind of access reaches it.

#include "codegen/host/emitter.hpp"
#include "codegen/host/host.hpp"
#include "codegen/host/mma.hpp"
#include "codegen/llvm/effects.hpp"
#include "passes/linear.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/Support/SaveAndRestore.h>

namespace cube::ir {
namespace {

constexpr uint64_t array_alignment = 16;

/// The size of the scalars that all accesses of `array` use, or 0 if they differ.
unsigned common_scalar_bytes(ArrayOp array) {
  unsigned bytes = 0;
  for (Operation* user : array->getUsers()) {
    // A fragment is accessed only by words.
    if (isa<ArrayMmaOp>(user)) return 4;
    const auto access = Access::of(user);
    if (!access) return 0;
    const unsigned size = bytes_of(element_of(access->type));
    if ((bytes != 0 && size != bytes) || access->align < size) return 0;
    bytes = size;
  }
  return bytes;
}

/// Whether neighbouring units will mostly have neighbouring values, as with a position that is
/// clamped or wrapped at an edge. A stride that is known only at run time may be 1 for scalars, and
/// is taken for a row's length if the access `is_wide`.
// NOLINTNEXTLINE(misc-no-recursion): the steps are limited
bool is_mostly_strided(Value value, const Uniformity& spreads, bool is_wide, unsigned& steps) {
  constexpr unsigned most_steps = 32;
  if (!spreads[value].varying) return true;
  Operation* op = value.getDefiningOp();
  if (op == nullptr || ++steps > most_steps) return false;
  const auto holds_for = [&](Value x) { return is_mostly_strided(x, spreads, is_wide, steps); };
  if (is_wide && isa<arith::MulIOp>(op) && !constant_of(op->getOperand(1))) return false;
  if (isa<arith::SelectOp>(op)) {
    // A choice between two numbers that all units share is a step of a search.
    const auto sides = op->getOperands().drop_front();
    return !llvm::all_of(sides, [&](Value x) { return spreads[x].uniform(); }) &&
           llvm::all_of(sides, holds_for);
  }
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp,
             arith::MinUIOp, arith::MaxUIOp, arith::RemSIOp, arith::RemUIOp, CastOp>(op) &&
         llvm::all_of(op->getOperands(), holds_for);
}

/// Whether it takes a part of each unit's element, so that there are gaps between the units.
bool takes_part(const Access& access) {
  auto product = split_displacement(access.offset).first.getDefiningOp<arith::MulIOp>();
  const auto scale = product ? constant_of(product.getRhs()) : std::nullopt;
  return scale && scale->sgt(bytes_of(access.type));
}

} // namespace

IrValues HostEmitter::translate(ArrayOp op) {
  interleaved_[op] = common_scalar_bytes(op);
  const uint64_t bytes = llvm::alignTo(op.getBytes(), array_alignment) * units_;
  // A call ends before another plane runs, so all planes can use the same bytes.
  if (callee_scratch_ != nullptr)
    return {ir_.CreatePtrAdd(callee_scratch_, ir_.getInt64(phases_.reserve(bytes)))};
  return {phases_.part(ir_, phases_.reserve(bytes), bytes, phases_.plane())};
}

IrValues HostEmitter::translate(ArrayMmaOp op) {
  IrValues memory = gather(op.getOperands(), op.getOperands());
  memory.push_back(ir_.CreatePtrAdd(function_->getArg(scratch), ir_.getInt64(mma_scratch_)));
  emit_mma(ir_, target_, op, memory);
  return {};
}

IrValues HostEmitter::translate(SharedOp op) {
  return {ir_.CreatePtrAdd(function_->getArg(shared), ir_.getInt64(op.getStart().value_or(0)))};
}

IrValues HostEmitter::translate_access(Operation* op) {
  const Access access = *Access::of(op); // NOLINT(*-optional-access): op is a load or a store
  unsigned steps = 0;
  if (isa<AtomicOp>(op) || access.space() == Space::local || !spreads_[access.offset].varying ||
      pieces_.splits() || takes_part(access) ||
      !is_mostly_strided(access.offset, spreads_, bytes_of(access.type) >= 16, steps))
    return access_guarded(op, access);
  const int64_t bytes = bytes_of(access.type);
  IrValue offsets = wide(access.offset);
  IrValue first = ir_.CreateExtractElement(offsets, uint64_t{0});
  IrValue is_adjacent = live_and(ir_.CreateICmpEQ(offsets, spread_out(first, bytes)));
  if (access.guard()) is_adjacent = ir_.CreateAnd(is_adjacent, wide(access.guard()));
  const auto as_one = [&] {
    const llvm::SaveAndRestore<IrValue> all_live(mask_, nullptr);
    return access_plane(op, access, {scalar(access.memory), first, bytes}, 0,
                        width_of(access.type));
  };
  return emit_branch(ir_, ir_.CreateAndReduce(is_adjacent), as_one,
                     [&] { return access_guarded(op, access); });
}

IrValues HostEmitter::access_guarded(Operation* op, const Access& access) {
  const Value guard = access.guard();
  // AVX-512's gather is quicker than a load for each unit, and takes the guard as its mask.
  if (operations_.has_avx512() && isa<LoadOp>(op) && access.space() != Space::local &&
      spreads_[access.offset].varying && width_of(access.type) == 1 && bytes_of(access.type) >= 4) {
    llvm::Type* type = operations_.type(access.type, units_);
    return {ir_.CreateMaskedGather(
        type, ir_.CreatePtrAdd(scalar(access.memory), wide(access.offset)), llvm::Align(1),
        guard ? live_and(wide(guard)) : mask_, llvm::Constant::getNullValue(type))};
  }
  const auto unguarded = [&] { return access_any(op, access, Guard::passed); };
  if (!guard || spreads_[guard].uniform())
    return emit_guarded(
        ir_,
        guard ? ir_.CreateBinaryIntrinsic(llvm::Intrinsic::expect, scalar(guard), ir_.getTrue())
              : nullptr,
        unguarded);
  // A large kernel does without a second form for when all guards pass.
  const bool has_one_form = mask_ != nullptr || pieces_.splits();
  const Guard kind = has_one_form ? Guard::in_mask : Guard::failed;
  const auto guarded = [&] {
    const llvm::SaveAndRestore narrowed(mask_, live_and(wide(guard)));
    return access_any(op, access, kind);
  };
  return has_one_form ? guarded() : emit_likely(ir_, surely_all(guard), unguarded, guarded);
}

IrValues HostEmitter::access_any(Operation* op, const Access& access, Guard guard) {
  const bool is_guarded = guard != Guard::passed;
  if (auto atomic = dyn_cast<AtomicOp>(op)) return access_atomic(atomic);
  if (access.space() == Space::local) return access_array(op, access, is_guarded);
  const auto is_uniform = [&](Value operand) { return spreads_[operand].uniform(); };
  if (llvm::all_of(op->getOperands(), is_uniform)) return access_once(op, access);
  const Spread spread = spreads_[access.offset];
  PlaneAccess::Place place{
      .base = scalar(access.memory), .offset = scalar(access.offset), .stride = {}};
  if (!spread.varying) place.stride = spread.stride;
  place.is_compact = guard == Guard::failed;
  if (!place.is_compact) place.rows = rows_of(op, access);
  // One unit is live and within the memory, so its neighbours are at worst in the margin.
  place.is_private = access.space() == Space::shared && !is_guarded &&
                     place.stride == bytes_of(access.type) &&
                     bytes_of(access.type) * units_ <= shared_margin;
  // Outside loops, the planes and cubes that this thread runs next read on from here.
  if (access.space() == Space::global && !pieces_.splits() && !op->getParentOfType<LoopOp>())
    place.ahead = target_.prefetch_distance;
  return access_plane(op, access, place, 0, width_of(access.type));
}

IrValues HostEmitter::access_once(Operation* op, const Access& access) {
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

IrValues HostEmitter::access_plane(Operation* op, const Access& access, PlaneAccess::Place place,
                                   unsigned start, unsigned width) {
  const llvm::Align align(llvm::MinAlign(access.align, bytes_of(element_of(access.type))));
  place.is_compact |= pieces_.splits();
  PlaneAccess plane(ir_, {units_, operations_.type(access.type, 1), width, align}, place, mask_);
  auto store = dyn_cast<StoreOp>(op);
  if (!store) return plane.load();
  plane.store(ArrayRef(get(store.getValue(), true)).slice(start, width));
  return {};
}

IrValues HostEmitter::access_array(Operation* op, const Access& access, bool guard_varies) {
  auto array = access.memory.getDefiningOp<ArrayOp>();
  const unsigned bytes = interleaved_.lookup(array);
  const auto stride =
      static_cast<int64_t>(bytes != 0 ? bytes : llvm::alignTo(array.getBytes(), array_alignment));
  const bool is_uniform = spreads_[access.offset].uniform();
  IrValue offset = get(access.offset, !is_uniform)[0];
  if (bytes != 0) offset = ir_.CreateMul(offset, llvm::ConstantInt::get(offset->getType(), units_));

  PlaneAccess::Place place{scalar(access.memory), offset, stride, is_uniform && !guard_varies};
  if (!is_uniform) {
    place.offset = ir_.CreateAdd(
        offset, spread_out(llvm::ConstantInt::get(offset->getType()->getScalarType(), 0), stride));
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

IrValues HostEmitter::access_atomic(AtomicOp op) {
  // One thread runs a whole cube, so it has shared memory to itself.
  std::optional<StringRef> scope;
  if (op.getMemory().getType().getSpace() == Space::global) scope = "";
  llvm::Type* type = operations_.type(op.getType(), units_);
  IrValue base = scalar(op.getMemory());
  IrValue values = op.getValue() ? wide(op.getValue()) : nullptr;
  IrValue expected = op.getExpected() ? wide(op.getExpected()) : nullptr;
  // Loading each offset is quicker than taking it from a register, which LLVM would do instead.
  IrValue offsets = wide(op.getOffset());
  IrValue staged = stack_slot(ir_, offsets->getType());
  llvm::Type* index = offsets->getType()->getScalarType();
  // After wider stores than these, the loads stall on Intel's processors.
  const unsigned piece = std::min(units_, 128 / index->getScalarSizeInBits());
  for (unsigned unit = 0; unit < units_; unit += piece)
    ir_.CreateStore(ir_.CreateShuffleVector(offsets, llvm::createSequentialMask(unit, piece, 0)),
                    ir_.CreateConstGEP1_32(index, staged, unit), /*isVolatile=*/true);
  IrValue results = stack_slot(ir_, type);
  ir_.CreateStore(llvm::Constant::getNullValue(type), results);
  const auto update = [&](IrValue unit) {
    const auto own = [&](IrValue all) {
      return all != nullptr ? ir_.CreateExtractElement(all, unit) : nullptr;
    };
    IrValue offset = ir_.CreateLoad(index, ir_.CreateGEP(index, staged, unit), /*isVolatile=*/true);
    IrValue address = ir_.CreatePtrAdd(base, ir_.CreateSExt(offset, ir_.getInt64Ty()));
    IrValue value = own(values);
    IrValue old = emit_atomic(ir_, op, address, value, own(expected), scope);
    ir_.CreateStore(old, ir_.CreateGEP(type->getScalarType(), results, unit));
  };
  if (mask_ != nullptr || scope) {
    for_each_live(ir_, live(), update);
  } else {
    for (unsigned unit = 0; unit < units_; ++unit) update(ir_.getInt64(unit));
  }
  return {ir_.CreateLoad(type, results)};
}

} // namespace cube::ir
