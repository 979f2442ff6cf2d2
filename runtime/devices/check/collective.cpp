// Where units meet: barriers, planes and memory.

#include "ir/errors.hpp"
#include "runtime/devices/check/interpreter.hpp"
#include "runtime/stream/assertions.hpp"

namespace cube::ir {
namespace {

constexpr const char* disagreement =
    "units disagree on a barrier: others wait here for one that goes past it or to another";

} // namespace

void Interpreter::check_no_barrier_missed(const Units& units) const {
  for (const uint32_t unit : units) {
    if (missed_barrier_[unit] == nullptr) continue;
    fault(missed_barrier_[unit], unit, disagreement);
  }
}

// The scheduler has done the work of any wider barrier.
void Interpreter::run(BarrierOp op, const Units& active) {
  if (op.getScope() != Sync::plane) return;
  for (size_t i = 0; i < active.size(); ++i) {
    const unsigned plane = active[i] / plane_dim_;
    if (i == 0 || active[i - 1] / plane_dim_ != plane) grid_.races.sync_plane(cube_, plane);
  }
}

void Interpreter::arrive_at_barrier(const Strand& strand) {
  check_no_barrier_missed(strand.active);
  // A unit that is elsewhere may be on its way to terminate, which counts as arriving.
  for (uint32_t unit = strand.first; unit < strand.end; ++unit) {
    if (!terminated_[unit] && !llvm::binary_search(strand.active, unit))
      missed_barrier_[unit] = strand.next;
  }
}

void Interpreter::check_agrees(Operation* barrier, const Strand& other) const {
  if (!other.is_finished && other.next != barrier) fault(barrier, other.active[0], disagreement);
  const bool needs_all = isa<RoleBarrierOp>(barrier);
  if (!other.is_finished && !needs_all) return;
  for (uint32_t unit = other.first; unit < other.end; ++unit) {
    const bool is_here = !other.is_finished && llvm::binary_search(other.active, unit);
    if (!is_here && (needs_all || !terminated_[unit])) fault(barrier, unit, disagreement);
  }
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

void Interpreter::bind_buffer(Value memory, uint64_t address) {
  Region& region = regions_[memory];
  if (address == 0) return;
  region.address = address;
  region.bytes = grid_.buffers.at(address);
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
  const auto type = llvm::cast<MemoryType>(memory.getType());
  const bool is_shared = type.getSpace() == Space::shared;
  Region& region = regions_[memory];
  region = {bytes, bytes->data(), is_shared ? 0 : size, size, type.getSpace(), is_shared};
  if (!is_shared) return;
  region.address = llvm::alignTo(shared_bytes_, type.getAlignment());
  shared_bytes_ = region.address + size;
  if (grid_.is_asynchronous &&
      llvm::any_of(memory.getUsers(), llvm::IsaPred<TileOp, BulkLoadOp, BulkStoreOp>))
    region.pieces.resize(llvm::divideCeil(size, piece_bytes));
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
          llvm::formatv("out of bounds: {0} {1} at index {2}, where the length is {3}",
                        isa<AtomicOp>(op) ? "an" : "a", kind_of(op), index,
                        row(check.getLength())[unit]));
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
    value = is_float(op.getType()) ? value ^ uint64_t{1} << (lane_bits(op.getType()) - 1) : -value;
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
  grid_.memory_hash -= held();
  std::memcpy(place, &value, bytes);
  grid_.memory_hash += held();
}

void Interpreter::check_no_race(Operation* op, uint32_t unit, Space space, uint64_t address,
                                unsigned bytes) {
  const auto other = grid_.races.access(op, cube_, unit, space, address, bytes);
  if (!other) return;
  fault(op, unit,
        llvm::formatv(
            "a data race in {0} memory: nothing orders the {1} at {2} by {3} before this {4}",
            space == Space::shared ? "shared" : "buffer", kind_of(other->op), line_of(other->op),
            cube::detail::unit_name(other->cube, other->unit), kind_of(op)));
}

void Interpreter::report_unwritten(Operation* op, uint32_t unit, const Region& region) const {
  for (const auto& [owner, loads] : loads_) {
    for (const Load& load : loads.pending) {
      if (load.bytes != region.bytes) continue;
      fault(op, unit,
            "an element is read before its copy has landed, or is uninitialized: no load_commit, "
            "load_wait and barrier have followed the load_async at " +
                line_of(load.op));
    }
  }
  fault(op, unit,
        region.pieces.empty() || !contains<TensorLoadOp, BulkLoadOp>(kernel_)
            ? "a read of uninitialized memory"
            : "a tile is read before its copy has landed, or its memory is uninitialized");
}

std::byte* Interpreter::touch(Operation* op, uint32_t unit, const Region& region, uint64_t offset,
                              unsigned bytes) {
  auto atomic = dyn_cast<AtomicOp>(op);
  const bool reads = atomic ? atomic.getUpdate() != Update::store : !overwrites(op);
  if (offset > region.size || bytes > region.size - offset)
    fault(op, unit, "out of bounds: this lies past the end of its memory");
  std::byte* place = region.start + unit * region.unit_stride + offset;
  const auto address = std::bit_cast<uint64_t>(place);
  if (atomic && address % bytes != 0)
    fault(op, unit, "a misaligned atomic; view the memory from a multiple of its size");

  if (!region.pieces.empty())
    check_not_in_use(op, unit, region.pieces[offset / piece_bytes], writes(op));
  if (region.may_race) check_no_race(op, unit, region.space, address, bytes);
  if (region.bytes != nullptr) {
    bool* written = region.bytes->written(place);
    if (reads && std::find(written, written + bytes, false) != written + bytes)
      report_unwritten(op, unit, region);
    std::fill_n(written, bytes, true);
  }
  return place;
}

void Interpreter::access(Operation* op, const Access& access, const Units& active) {
  const Region& region = regions_.at(access.memory);
  const unsigned lane_bytes = bytes_of(element_of(access.type));
  const unsigned bytes = bytes_of(access.type);
  auto store = dyn_cast<StoreOp>(op);
  auto atomic = dyn_cast<AtomicOp>(op);
  const uint64_t* offsets = row(access.offset);
  uint64_t* values = row(store ? store.getValue() : op->getResult(0));
  for (const uint32_t unit : active) {
    check_guard(op, access.guard(), unit);
    std::byte* place = touch(op, unit, region, offsets[unit], bytes);
    for (size_t lane = 0; lane < width_of(access.type); ++lane) {
      uint64_t& value = values[lane * units_ + unit];
      if (store) {
        write(place + lane * lane_bytes, value, lane_bytes);
      } else {
        value = 0;
        std::memcpy(&value, place + lane * lane_bytes, lane_bytes);
      }
    }
    if (store && store.getAsync()) start_load(store, unit, region, place);
    if (atomic) {
      write(place, updated(atomic, values[unit], unit), bytes);
      if (access.space() == Space::global)
        grid_.races.hand_over(atomic, cube_, std::bit_cast<uint64_t>(place));
    }
  }
}

} // namespace cube::ir
