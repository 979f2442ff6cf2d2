#pragma once

#include "runtime/devices/check/clocks.hpp"
#include "runtime/devices/check/spin.hpp"

#include <deque>

namespace cube::ir {

/// Unit numbers, in order.
using Units = std::vector<uint32_t>;

/// Work that ends in the order in which it was started: a plane's `mma_async`s, or a unit's TMA
/// stores. It is an agent of its own, which precedes those who have waited for it.
struct AsyncQueue {
  struct Entry {
    Operation* op;
    uint32_t time;
  };

  Agent agent = 0;
  uint32_t started = 0;
  Operation* last = nullptr;
  std::deque<Entry> pending = {};
};

/// Units that go through each operation together, and where they are. A strand is a whole cube, or
/// one plane if the kernel has asynchronous work, for which planes wait apart.
struct Strand {
  /// A branch or a loop that the strand is in.
  struct Frame {
    Operation* op;
    /// The units of the branch's other side, or those that have left the loop.
    Units others = {};
    /// Those that have left only this iteration.
    Units continued = {};
    /// The sides or iterations that are over.
    uint64_t passes = 0;
    CycleFinder cycles = {};
  };

  uint32_t first = 0;
  uint32_t end = 0;
  Units active = {};
  /// Null at the end of a block.
  Operation* next = nullptr;
  std::vector<Frame> frames = {};
  bool is_finished = false;

  /// Whether it has arrived at the barrier that is `next`, and whether all others have too.
  bool has_arrived = false;
  bool is_released = false;
  /// Whether it has let the others run before the wait that is `next`.
  bool has_yielded = false;
  /// While memory has this hash, its innermost loop only repeats itself.
  std::optional<uint64_t> spins_at = {};
  AsyncQueue mmas = {};
};

} // namespace cube::ir
