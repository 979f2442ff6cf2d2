#include "runtime/devices/check/races.hpp"

namespace cube::ir {
namespace {

bool conflict(Operation* a, Operation* b) {
  return (writes(a) || writes(b)) && (!isa<AtomicOp>(a) || !isa<AtomicOp>(b));
}

template <class CubeClock>
void join(CubeClock& into, const CubeClock& other) {
  for (const auto& [cube, time] : other) into[cube] = std::max(into.lookup(cube), time);
}

} // namespace

bool overwrites(Operation* access) {
  return isa<StoreOp, StoreMatrixOp, TensorStoreOp, BulkStoreOp>(access);
}

bool writes(Operation* access) {
  auto atomic = dyn_cast<AtomicOp>(access);
  return atomic ? atomic.getUpdate() != Update::load : overwrites(access);
}

const char* kind_of(Operation* access) {
  if (isa<TensorLoadOp, TensorStoreOp, BulkLoadOp, BulkStoreOp>(access)) return "copy";
  if (isa<MmaAsyncOp>(access)) return "mma_async";
  if (isa<AtomicOp>(access)) return "atomic";
  return overwrites(access) ? "write" : "read";
}

void RaceFinder::start_cluster(ArrayRef<uint64_t> cubes, bool is_asynchronous) {
  numbers_.assign(cubes.begin(), cubes.end());
  cubes_.assign(cubes.size(), RunningCube());
  for (RunningCube& cube : cubes_) cube.plane_synced.resize(llvm::divideCeil(units_, plane_dim_));
  shared_.clear();
  clocks.start(is_asynchronous ? static_cast<unsigned>(cubes.size()) * units_ : 0);
}

void RaceFinder::sync_plane(uint64_t cube, unsigned plane) {
  const unsigned first = plane * plane_dim_;
  cubes_[member(cube)].plane_synced[plane] = clocks.tick();
  clocks.meet(agent(cube, first), std::min(plane_dim_, units_ - first));
}

void RaceFinder::sync_cube(uint64_t cube) {
  cubes_[member(cube)].synced = clocks.tick();
  clocks.meet(agent(cube, 0), units_);
}

void RaceFinder::sync_storage(uint64_t cube) {
  sync_cube(cube);
  RunningCube& own = cubes_[member(cube)];
  join(own.acquired, own.seen);
  own.released = own.acquired;
  own.released[cube] = own.synced;
}

void RaceFinder::hand_over(AtomicOp op, uint64_t cube, uint64_t address) {
  RunningCube& own = cubes_[member(cube)];
  if (own.released.empty() && left_at_.empty()) return;
  CubeClock& left = left_at_[address];
  if (op.getUpdate() == Update::store) left.clear();
  join(own.seen, left);
  if (op.getUpdate() != Update::load) join(left, own.released);
}

bool RaceFinder::is_ordered(const Stamp& earlier, uint64_t cube, unsigned unit) const {
  if (member(earlier.cube) < cubes_.size() &&
      clocks.precedes({agent(earlier.cube, earlier.unit), earlier.time}, agent(cube, unit)))
    return true;
  const RunningCube& own = cubes_[member(cube)];
  if (earlier.cube != cube) return earlier.time < own.acquired.lookup(earlier.cube);
  const unsigned plane = unit / plane_dim_;
  return earlier.time < own.synced ||
         (earlier.unit / plane_dim_ == plane && earlier.time < own.plane_synced[plane]);
}

void RaceFinder::visit_conflicts(uint64_t address, bool is_write,
                                 llvm::function_ref<void(const Stamp&)> visit) {
  const auto page = shared_.find(address / granule_ / page_size);
  if (page == shared_.end()) return;
  for (History& history :
       std::span(page->second).subspan(address / granule_ % page_size, 16 / granule_)) {
    for (const Stamp& earlier : history)
      if (earlier.op != nullptr && (is_write || writes(earlier.op))) visit(earlier);
    if (is_write) history = {};
  }
}

std::optional<RaceFinder::Stamp> RaceFinder::access(Operation* op, uint64_t cube, unsigned unit,
                                                    Space space, uint64_t address, unsigned bytes) {
  Pages& pages = space == Space::shared ? shared_ : global_;
  const Stamp stamp{op, cube, unit, clocks.now()};
  for (uint64_t cell = address / granule_; cell * granule_ < address + bytes; ++cell) {
    History& history = pages[cell / page_size].at(cell % page_size);
    for (const Stamp& earlier : history) {
      if (earlier.op != nullptr && conflict(earlier.op, op) && !is_ordered(earlier, cube, unit))
        return earlier;
    }
    // A stamp can go if whatever races with it also races with the new one. Else the older of two
    // stays, so that two different units are remembered.
    const auto is_covered = [&](const Stamp& old) {
      return old.op == nullptr ||
             (is_ordered(old, cube, unit) && old.op->getName() == op->getName() &&
              writes(old.op) == writes(op));
    };
    if (overwrites(op)) {
      history = {stamp};
    } else {
      history.at(is_covered(history[1]) ? 1 : 2) = stamp;
    }
  }
  return std::nullopt;
}

} // namespace cube::ir
