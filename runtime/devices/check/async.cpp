// mbarriers and TMA. A copy moves its bytes as it starts; the clocks say who may rely on that.

#include "ir/errors.hpp"
#include "runtime/devices/check/interpreter.hpp"
#include "runtime/stream/assertions.hpp"

#include <cube/runtime/binder.hpp>

namespace cube::ir {
namespace {

/// The call may have been another cube's.
[[noreturn]] void blame(const Mbarrier::Call& call, const std::string& message) {
  throw Error(located(call.op, message + ", in " + cube::detail::unit_name(call.cube, call.unit)));
}

/// To a tile's next row. The innermost axis comes first.
void advance(llvm::MutableArrayRef<int64_t> corner, const cube::detail::MappedTensor& map) {
  size_t axis = 1;
  for (; map.is_im2col() && axis < 3; ++axis) {
    corner[axis] += map.steps.at(axis - 1);
    if (corner[axis] < static_cast<int64_t>(map.shape.at(axis)) + map.upper.at(axis - 1)) return;
    corner[axis] = map.lower.at(axis - 1);
  }
  ++corner[axis];
}

} // namespace

Mbarrier& Interpreter::mbarrier(Operation* op, uint32_t unit, uint32_t address) {
  const auto found = mbarriers_.find(address);
  if (found == mbarriers_.end())
    fault(op, unit,
          "this Barrier has not been set up; all units of the cluster must come to its line");
  return found->second;
}

void Interpreter::check_bytes(const Mbarrier& barrier) const {
  if (!barrier.has_too_many_bytes()) return;
  blame(barrier.byte_counter(),
        "a wrong byte count: " + barrier.counts() +
            "; give expect_bytes the size of all its copies, before arrive");
}

void Interpreter::run(MbarrierInitOp op, const Units& active) {
  for (const uint32_t unit : active) {
    for (uint32_t i = 0; i < op.getCount(); ++i) {
      mbarriers_.insert_or_assign(word(op.getBarrier(), unit) + 8 * i,
                                  Mbarrier(grid_.races.clocks, op.getArrivals()));
    }
  }
}

void Interpreter::run(MbarrierArriveOp op, const Units& active) {
  for (const uint32_t unit : active) {
    Interpreter& owner = op.getCube() ? *grid_.cubes.at(word(op.getCube(), unit)) : *this;
    if (&owner != this) owner.visits_[agent(unit)] = {{op, cube_, unit}, grid_.races.clocks.now()};
    Mbarrier& barrier = owner.mbarrier(op, unit, word(op.getBarrier(), unit));
    if (!barrier.arrive(agent(unit))) {
      fault(op, unit,
            "an arrival too many, or a wrong byte count: " + barrier.counts() + " before this one");
    }
    check_bytes(barrier);
  }
  ++grid_.memory_hash;
}

void Interpreter::run(MbarrierExpectOp op, const Units& active) {
  for (const uint32_t unit : active) {
    mbarrier(op, unit, word(op.getBarrier(), unit))
        .expect({op, cube_, unit}, word(op.getBytes(), unit));
  }
}

void Interpreter::run(MbarrierCompleteOp op, const Units& active) {
  for (const uint32_t unit : active) {
    Mbarrier& barrier = mbarrier(op, unit, word(op.getBarrier(), unit));
    barrier.complete({op, cube_, unit}, agent(unit), word(op.getBytes(), unit));
    check_bytes(barrier);
  }
  ++grid_.memory_hash;
}

bool Interpreter::may_pass(MbarrierWaitOp op, const Units& active) {
  return llvm::all_of(active, [&](uint32_t unit) {
    return mbarrier(op, unit, word(op.getBarrier(), unit)).has_ended(word(op.getPhase(), unit));
  });
}

void Interpreter::run(MbarrierWaitOp op, const Units& active) {
  const uint64_t* addresses = row(op.getBarrier());
  for (ArrayRef<uint32_t> rest = active; !rest.empty();) {
    const ArrayRef<uint32_t> alike =
        rest.take_while([&](uint32_t unit) { return addresses[unit] == addresses[rest[0]]; });
    Mbarrier& barrier = mbarrier(op, alike[0], word(op.getBarrier(), alike[0]));
    for (const uint32_t unit : alike) {
      if (!barrier.could_return_early(agent(unit))) continue;
      fault(op, unit,
            llvm::formatv("a wrong phase: this returns after phase {0}, but nothing makes it wait "
                          "for phase {1} first, and only a phase's lowest bit counts",
                          barrier.phase() - 1, barrier.phase() - 2));
    }
    grid_.races.clocks.acquire(agent(0), alike, barrier.finish_wait());
    rest = rest.drop_front(alike.size());
  }
}

/// Calls `visit(offset in the tile, address in the tensor, bytes inside the tensor, its flags)`.
template <class Op, class Visit>
void Interpreter::for_each_piece(Op op, uint32_t unit, Visit visit) {
  const Tile tile = tile_of(op.getTile(), unit);
  const auto& map = *std::bit_cast<const cube::detail::MappedTensor*>(row(op.getMap())[unit]);
  const CheckedBytes* buffer = grid_.buffers.at(map.address);
  SmallVector<int64_t> corner;
  for (const Value coordinate : llvm::reverse(op.getCorner()))
    corner.push_back(static_cast<int32_t>(word(coordinate, unit)));
  std::array<int64_t, 4> offsets{};
  if (map.is_im2col()) {
    offsets = {0, corner[0], corner[1], 0};
    corner.erase(corner.begin(), corner.begin() + 2);
    for (const size_t axis : {1U, 2U}) {
      if (static_cast<uint64_t>(offsets.at(axis)) > 255 || corner[axis] < map.lower.at(axis - 1) ||
          (corner[axis] - map.lower.at(axis - 1)) % map.steps.at(axis - 1) != 0 ||
          corner[axis] >= static_cast<int64_t>(map.shape.at(axis)) + map.upper.at(axis - 1))
        fault(op, unit,
              "out of bounds: an im2col copy starts at one of its map's places, each a multiple of "
              "the stride less the padding, with offsets from 0 to 255");
    }
  }
  const int64_t first_byte = corner[0] * map.element_bytes;
  const auto row_end = static_cast<int64_t>(map.shape[0] * map.element_bytes);
  if (first_byte % piece_bytes != 0) {
    fault(op, unit,
          llvm::formatv("a misaligned copy: it starts at byte {0} of a row, and TMA needs a "
                        "multiple of 16",
                        first_byte));
  }
  if (isa<TensorStoreOp>(op) && *llvm::min_element(corner) < 0)
    fault(op, unit, "out of bounds: a copy to a tensor cannot start at a negative coordinate");
  const bool may_race =
      !kernel_.getDisjoint() || llvm::any_of(op.getMap().getUsers(), llvm::IsaPred<TensorStoreOp>);

  for (unsigned line = 0; line < tile.type.getRows(); ++line, advance(corner, map)) {
    bool is_inside = true;
    uint64_t line_address = map.address;
    for (size_t axis = 1; axis < corner.size(); ++axis) {
      const auto place = static_cast<uint64_t>(corner[axis] + offsets.at(axis % 4));
      is_inside &= place < map.shape.at(axis);
      line_address += place * map.stride_bytes.at(axis - 1);
    }
    for (unsigned byte = 0; byte < tile.type.row_bytes(); byte += piece_bytes) {
      const int64_t column = first_byte + byte;
      const auto inside = static_cast<unsigned>(
          is_inside && column >= 0 ? std::clamp<int64_t>(row_end - column, 0, piece_bytes) : 0);
      auto* place = std::bit_cast<std::byte*>(line_address + static_cast<uint64_t>(column));
      if (inside != 0 && may_race)
        check_no_race(op, unit, Space::global, std::bit_cast<uint64_t>(place), inside);
      visit(tile.offset(line, byte), place, inside,
            inside != 0 && buffer != nullptr ? buffer->written(place) : nullptr);
    }
  }
}

void Interpreter::run(TensorLoadOp op, const Units& active) {
  const TileType type = op.getTile().getType();
  const Value memory = op.getTile().getDefiningOp<TileOp>().getMemory();
  for (const uint32_t unit : active) {
    for (auto [place_in_cluster, owner] : llvm::enumerate(grid_.cubes)) {
      if (op.getCubes() ? (word(op.getCubes(), unit) >> place_in_cluster & 1U) == 0
                        : owner.get() != this)
        continue;
      Mbarrier& barrier = owner->mbarrier(op, unit, word(op.getBarrier(), unit));
      Region& region = owner->regions_.find(memory)->second;
      for_each_piece(op, unit,
                     [&](size_t offset, const std::byte* from, unsigned inside, const bool* flags) {
                       std::byte* to = touch_piece(op, unit, region, offset, barrier.copy_event());
                       std::fill(std::copy_n(from, inside, to), to + piece_bytes, std::byte());
                       std::fill_n(region.bytes->written(to), piece_bytes, true);
                       if (flags != nullptr) std::copy_n(flags, inside, region.bytes->written(to));
                     });
      barrier.land({op, cube_, unit}, uint64_t{type.getRows()} * type.row_bytes());
      check_bytes(barrier);
    }
  }
  ++grid_.memory_hash;
}

void Interpreter::run(TensorStoreOp op, const Units& active) {
  Region& region = regions_.find(op.getTile().getDefiningOp<TileOp>().getMemory())->second;
  for (const uint32_t unit : active) {
    const Event event = start_store(op, unit);
    for_each_piece(op, unit, [&](size_t offset, std::byte* to, unsigned inside, bool* flags) {
      const std::byte* from = touch_piece(op, unit, region, offset, event);
      std::copy_n(from, inside, to);
      if (flags != nullptr) std::copy_n(region.bytes->written(from), inside, flags);
    });
  }
  ++grid_.memory_hash;
}

template <class Op>
void Interpreter::copy_bulk(Op op, uint32_t unit, Event event) {
  const Region& buffer = regions_.at(op.getBuffer());
  Region& shared = regions_.find(op.getShared())->second;
  for (uint32_t byte = 0; byte < word(op.getBytes(), unit); byte += piece_bytes) {
    std::byte* far = buffer.start + row(op.getBufferOffset())[unit] + byte;
    if (buffer.may_race)
      check_no_race(op, unit, Space::global, std::bit_cast<uint64_t>(far), piece_bytes);
    std::byte* near = touch_piece(op, unit, shared, word(op.getSharedOffset(), unit) + byte, event);
    bool* near_flags = shared.bytes->written(near);
    bool* far_flags = buffer.bytes != nullptr ? buffer.bytes->written(far) : nullptr;
    if constexpr (std::is_same_v<Op, BulkLoadOp>) {
      std::copy_n(far, piece_bytes, near);
      std::fill_n(near_flags, piece_bytes, true);
      if (far_flags != nullptr) std::copy_n(far_flags, piece_bytes, near_flags);
    } else {
      std::copy_n(near, piece_bytes, far);
      if (far_flags != nullptr) std::copy_n(near_flags, piece_bytes, far_flags);
    }
  }
  ++grid_.memory_hash;
}

void Interpreter::run(BulkLoadOp op, const Units& active) {
  for (const uint32_t unit : active) {
    if (word(op.getBytes(), unit) == 0) continue;
    Mbarrier& barrier = mbarrier(op, unit, word(op.getBarrier(), unit));
    copy_bulk(op, unit, barrier.copy_event());
    barrier.land({op, cube_, unit}, word(op.getBytes(), unit));
    check_bytes(barrier);
  }
}

void Interpreter::run(BulkStoreOp op, const Units& active) {
  for (const uint32_t unit : active) copy_bulk(op, unit, start_store(op, unit));
}

Event Interpreter::start_store(Operation* op, uint32_t unit) {
  const auto [queue, is_new] = stores_.try_emplace(unit);
  if (is_new) queue->second.agent = grid_.races.clocks.add_agent();
  return enqueue(queue->second, op);
}

Event Interpreter::enqueue(AsyncQueue& queue, Operation* op) {
  ++queue.started;
  queue.last = op;
  queue.pending.push_back({op, grid_.races.clocks.tick()});
  return {queue.agent, queue.pending.back().time};
}

void Interpreter::drain(AsyncQueue& queue, unsigned pending, std::span<const uint32_t> units) {
  if (queue.pending.size() <= pending) return;
  Clock ended;
  for (; queue.pending.size() > pending; queue.pending.pop_front())
    ended.raise(queue.agent, queue.pending.front().time + 1);
  grid_.races.clocks.acquire(agent(0), units, ended);
}

void Interpreter::run(CopyWaitOp op, const Units& active) {
  for (auto& [unit, queue] : stores_)
    if (llvm::binary_search(active, unit)) drain(queue, op.getPending(), {&unit, 1});
}

void Interpreter::run(ProxyFenceOp op, const Units& active) {
  if (op.is_idle()) return;
  for (const uint32_t unit : active) grid_.races.clocks.fence(agent(unit));
}

void Interpreter::check_may_go_on(const Strand& strand) {
  if (strand.spins_at) {
    fault(strand.frames.back().op, strand.active[0],
          "this loop never ends, since nothing that it reads changes; it must not wait for "
          "another unit or a later cube, which may run only afterwards");
  }
  auto wait = dyn_cast<MbarrierWaitOp>(strand.next);
  if (!wait) return;
  const Mbarrier& barrier =
      mbarrier(wait, strand.active[0], word(wait.getBarrier(), strand.active[0]));
  if (!barrier.waits_for_bytes()) return;
  blame(barrier.byte_counter(), "a wrong byte count: " + barrier.counts() + ", so the wait at " +
                                    line_of(wait) + " is a deadlock");
}

std::string Interpreter::awaited_by(const Strand& strand) {
  auto wait = dyn_cast<MbarrierWaitOp>(strand.next);
  if (!wait) return "waits for units that do not come";
  const uint32_t unit =
      *llvm::find_if(strand.active, [&](uint32_t one) { return !may_pass(wait, {one}); });
  return llvm::formatv("waits for phase {0} of a barrier whose {1}",
                       static_cast<int32_t>(word(wait.getPhase(), unit)),
                       mbarrier(wait, unit, word(wait.getBarrier(), unit)).counts());
}

// Another cube may get the shared memory as soon as this one ends.
void Interpreter::check_end() {
  check_warpgroups();
  for (const auto& [address, barrier] : mbarriers_) {
    if (const Mbarrier::Call* copy = barrier.unawaited_copy())
      blame(*copy,
            "the cube may end before this copy has landed; wait for its phase of the barrier");
  }
  for (const auto& [unit, queue] : stores_) {
    if (!queue.pending.empty())
      fault(queue.last, unit,
            "the cube may end before this copy has read its tile; call copy_wait()");
  }
  for (const auto& [visitor, visit] : visits_) {
    const Event arrival{visitor, visit.second};
    if (llvm::none_of(llvm::seq(units_), [&](uint32_t unit) {
          return grid_.races.clocks.precedes(arrival, agent(unit));
        }))
      blame(visit.first,
            "the other cube may have ended before this arrival; end with sync_cluster()");
  }
}

} // namespace cube::ir
