// An `async` store moves its bytes at once, but they count as unwritten until the unit has waited
// for them. For races it is a write both when it starts and when it lands.

#include "runtime/devices/check/interpreter.hpp"

namespace cube::ir {

void Interpreter::start_load(StoreOp op, uint32_t unit, const Region& region, std::byte* place) {
  std::fill_n(region.bytes->written(place), bytes_of(op.getValue().getType()), false);
  Loads& loads = loads_[unit];
  loads.pending.push_back({op, region.bytes, place, loads.groups});
}

void Interpreter::run(LoadCommitOp /*op*/, const Units& active) {
  for (const uint32_t unit : active) ++loads_[unit].groups;
}

void Interpreter::run(LoadWaitOp op, const Units& active) {
  for (const uint32_t unit : active) {
    auto& [pending, groups] = loads_[unit];
    for (; !pending.empty() && pending.front().group + op.getPending() < groups;
         pending.pop_front()) {
      Load& load = pending.front();
      const unsigned bytes = bytes_of(load.op.getValue().getType());
      const std::span written(load.bytes->written(load.place), bytes);
      if (llvm::is_contained(written, true)) {
        fault(load.op, unit,
              "this element is overwritten before its load_async has landed; call load_commit and "
              "load_wait first");
      }
      std::ranges::fill(written, true);
      check_no_race(load.op, unit, Space::shared, std::bit_cast<uint64_t>(load.place), bytes);
    }
  }
}

} // namespace cube::ir
