// Where units meet: barriers, planes and memory.

#include "ir/errors.hpp"
#include "runtime/devices/check/interpreter.hpp"
#include "runtime/stream/assertions.hpp"

namespace cube::ir {
namespace {

const char* kind_of(Operation* access) {
  if (isa<AtomicOp>(access)) return "atomic";
  return isa<StoreOp>(access) ? "write" : "read";
}

} // namespace

unsigned access_granule(KernelOp kernel) {
  unsigned granule = 8;
  kernel.walk([&](Operation* op) {
    const auto access = Access::of(op);
    if (!access || access->space() == Space::local ||
        (kernel.getDisjoint() && !is_written(access->memory)))
      return;
    granule = std::min({granule, access->align, bytes_of(element_of(access->type))});
  });
  return granule;
}

void Interpreter::check_no_barrier_missed(const Units& units) const {
  for (const uint32_t unit : units) {
    if (missed_barrier_[unit] == nullptr) continue;
    fault(missed_barrier_[unit], unit,
          "units disagree on a barrier: others wait here for one that goes past it or to another");
  }
}

void Interpreter::run(BarrierOp op, const Units& active) {
  if (op.getScope() == Sync::plane) {
    for (const uint32_t unit : active) races_.sync_plane(unit / plane_dim_);
    return;
  }
  check_no_barrier_missed(active);
  // A unit that is elsewhere may be on its way to terminate, which counts as arriving.
  for (uint32_t unit = 0; unit < units_; ++unit) {
    if (!terminated_[unit] && !llvm::binary_search(active, unit)) missed_barrier_[unit] = op;
  }
  op.getScope() == Sync::storage ? races_.sync_storage() : races_.sync_cube();
}

void Interpreter::run(BallotOp op, const Units& active) {
  SmallVector<uint64_t> ballots(llvm::divideCeil(units_, plane_dim_));
  const uint64_t* votes = row(op.getVote());
  for (const uint32_t unit : active)
    ballots[unit / plane_dim_] |= votes[unit] << (unit % plane_dim_);
  for (const uint32_t unit : active) row(op)[unit] = ballots[unit / plane_dim_];
}

void Interpreter::run(ShuffleOp op, const Units& active) {
  for (const uint32_t unit : active) {
    const auto source = static_cast<uint32_t>(unit - unit % plane_dim_ + row(op.getSource())[unit]);
    if (!llvm::binary_search(active, source)) {
      fault(op, unit,
            llvm::formatv("a shuffle from an inactive unit: unit {0} is not here", source));
    }
    for (unsigned lane = 0; lane < width_of(op); ++lane)
      row(op, lane)[unit] = row(op.getValue(), lane)[source];
  }
}

void Interpreter::bind_buffer(Value memory, uint64_t address, Allocations& buffers) {
  Region& region = regions_[memory];
  if (address == 0) return;
  region.bytes = buffers.at(address);
  region.start = std::bit_cast<std::byte*>(address);
  region.size =
      region.bytes == nullptr
          ? PTRDIFF_MAX
          : static_cast<size_t>(region.bytes->data() + region.bytes->size() - region.start);
  region.may_race = !kernel_.getDisjoint() || is_written(memory);
}

void Interpreter::allocate(Value memory, size_t size, size_t copies) {
  CheckedBytes* bytes =
      own_memory_.emplace_back(std::make_unique<CheckedBytes>(size * copies)).get();
  const bool is_shared = isa<SharedOp>(memory.getDefiningOp());
  regions_[memory] = {bytes, bytes->data(), is_shared ? 0 : size, size, is_shared};
}

void Interpreter::forget_contents(Value memory, const Units& units) {
  const Region& region = regions_.at(memory);
  for (const uint32_t unit : units)
    std::fill_n(region.bytes->written(region.start + unit * region.unit_stride), region.size,
                false);
}

void Interpreter::check_guard(Operation* op, Value guard, uint32_t unit) {
  if (!guard || row(guard)[unit] != 0) return;
  if (auto check = guard.getDefiningOp<InBoundsOp>()) {
    // An index that is below zero, or has wrapped there, is shown so.
    const auto index = static_cast<int64_t>(row(check.getIndex())[unit]);
    fault(op, unit,
          llvm::formatv("out of bounds: a {0} at index {1}, where the length is {2}", kind_of(op),
                        index, row(check.getLength())[unit]));
  }
  for (const Value part : guard.getDefiningOp()->getOperands()) check_guard(op, part, unit);
}

uint64_t Interpreter::updated(AtomicOp op, uint64_t old, uint32_t unit) {
  uint64_t value = row(op.getValue())[unit];
  const auto combined = [&](Combiner combiner) {
    return evaluator_for(combiner, op.getType(), op.getIsSigned())(old, value, 0);
  };
  switch (op.getUpdate()) {
  case Update::load: return old;
  case Update::store:
  case Update::swap: return value;
  case Update::compare_exchange: return old == row(op.getExpected())[unit] ? value : old;
  case Update::sub:
    value = op.getType().isF32() ? value ^ 0x80000000U : -value;
    return combined(Combiner::add);
  case Update::add: return combined(Combiner::add);
  case Update::min: return combined(Combiner::min);
  case Update::max: return combined(Combiner::max);
  case Update::bit_and: return old & value;
  case Update::bit_or: return old | value;
  case Update::bit_xor: return old ^ value;
  }
  llvm_unreachable("every update is handled");
}

void Interpreter::write(std::byte* place, uint64_t value, unsigned bytes) {
  const auto held = [&] {
    uint64_t bits = 0;
    std::memcpy(&bits, place, bytes);
    return mixed(std::bit_cast<uint64_t>(place), bits);
  };
  memory_hash_ -= held();
  std::memcpy(place, &value, bytes);
  memory_hash_ += held();
}

void Interpreter::access(Operation* op, const Access& access, const Units& active) {
  const Region region = regions_.at(access.memory);
  const unsigned lane_bytes = bytes_of(element_of(access.type));
  const unsigned bytes = bytes_of(access.type);
  auto store = dyn_cast<StoreOp>(op);
  auto atomic = dyn_cast<AtomicOp>(op);
  const bool reads = !store && (!atomic || atomic.getUpdate() != Update::store);
  const uint64_t* offsets = row(access.offset);
  uint64_t* values = row(store ? store.getValue() : op->getResult(0));
  for (const uint32_t unit : active) {
    check_guard(op, access.guard(), unit);
    if (offsets[unit] > region.size || bytes > region.size - offsets[unit])
      fault(op, unit, "out of bounds: this lies past the end of its memory");
    std::byte* place = region.start + unit * region.unit_stride + offsets[unit];
    const auto address = std::bit_cast<uint64_t>(place);
    if (atomic && address % bytes != 0)
      fault(op, unit, "a misaligned atomic; view the memory from a multiple of its size");

    if (const auto other = region.may_race ? races_.access(op, unit, access.space(), address, bytes)
                                           : std::nullopt) {
      fault(op, unit,
            llvm::formatv(
                "a data race in {0} memory: nothing orders the {1} at {2} by {3} before this {4}",
                access.space() == Space::shared ? "shared" : "buffer", kind_of(other->op),
                line_of(other->op), cube::detail::unit_name(other->cube, other->unit),
                kind_of(op)));
    }
    if (region.bytes != nullptr) {
      bool* written = region.bytes->written(place);
      if (reads && std::find(written, written + bytes, false) != written + bytes)
        fault(op, unit, "a read of uninitialized memory");
      std::fill_n(written, bytes, true);
    }

    for (size_t lane = 0; lane < width_of(access.type); ++lane) {
      uint64_t& value = values[lane * units_ + unit];
      if (store) {
        write(place + lane * lane_bytes, value, lane_bytes);
      } else {
        value = 0;
        std::memcpy(&value, place + lane * lane_bytes, lane_bytes);
      }
    }
    if (atomic) {
      write(place, updated(atomic, values[unit], unit), bytes);
      if (access.space() == Space::global) races_.hand_over(atomic, address);
    }
  }
}

} // namespace cube::ir
