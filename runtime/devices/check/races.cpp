#include "runtime/devices/check/races.hpp"

namespace cube::ir {
namespace {

bool writes(Operation* op) {
  auto atomic = dyn_cast<AtomicOp>(op);
  return atomic ? atomic.getUpdate() != Update::load : isa<StoreOp>(op);
}

bool conflict(Operation* a, Operation* b) {
  return (writes(a) || writes(b)) && (!isa<AtomicOp>(a) || !isa<AtomicOp>(b));
}

template <class Clock>
void join(Clock& into, const Clock& other) {
  for (const auto& [cube, time] : other) into[cube] = std::max(into.lookup(cube), time);
}

} // namespace

void RaceFinder::start_cube(uint64_t cube, unsigned units) {
  cube_ = cube;
  now_ = cube_synced_ = 0;
  plane_synced_.assign(llvm::divideCeil(units, plane_dim_), 0);
  shared_.clear();
  for (Clock* clock : {&acquired_, &seen_, &released_}) clock->clear();
}

void RaceFinder::sync_storage() {
  sync_cube();
  join(acquired_, seen_);
  released_ = acquired_;
  released_[cube_] = now_;
}

void RaceFinder::hand_over(AtomicOp op, uint64_t address) {
  if (released_.empty() && left_at_.empty()) return;
  Clock& left = left_at_[address];
  if (op.getUpdate() == Update::store) left.clear();
  join(seen_, left);
  if (op.getUpdate() != Update::load) join(left, released_);
}

bool RaceFinder::is_ordered(const Stamp& earlier, unsigned unit) const {
  if (earlier.cube != cube_) return earlier.time < acquired_.lookup(earlier.cube);
  const unsigned plane = unit / plane_dim_;
  return earlier.unit == unit || earlier.time < cube_synced_ ||
         (earlier.unit / plane_dim_ == plane && earlier.time < plane_synced_[plane]);
}

std::optional<RaceFinder::Stamp> RaceFinder::access(Operation* op, unsigned unit, Space space,
                                                    uint64_t address, unsigned bytes) {
  Pages& pages = space == Space::shared ? shared_ : global_;
  const Stamp stamp{op, cube_, unit, now_};
  for (uint64_t cell = address / granule_; cell * granule_ < address + bytes; ++cell) {
    History& history = pages[cell / page_size].at(cell % page_size);
    for (const Stamp& earlier : history) {
      if (earlier.op != nullptr && conflict(earlier.op, op) && !is_ordered(earlier, unit))
        return earlier;
    }
    // A stamp can go if whatever races with it also races with the new one. Else the older of two
    // stays, so that two different units are remembered.
    const auto is_covered = [&](const Stamp& old) {
      return old.op == nullptr || (is_ordered(old, unit) && old.op->getName() == op->getName() &&
                                   writes(old.op) == writes(op));
    };
    if (isa<StoreOp>(op)) {
      history = {stamp};
    } else {
      history.at(is_covered(history[1]) ? 1 : 2) = stamp;
    }
  }
  return std::nullopt;
}

} // namespace cube::ir
