#pragma once

// A loop never ends if it comes back to a state that it has been in: the same units, memory and
// variables. Variables that decide nothing in the loop, such as a count of tries, are left out.

#include "ir/dialect.hpp"

namespace cube::ir {

/// The variables and results of `loop` that may reach its conditions or its accesses.
SmallVector<Value> deciding_values(LoopOp loop);

/// Mixes two words. A sum of these over a state's parts stands for that state.
inline uint64_t mixed(uint64_t place, uint64_t value) { return llvm::hash_combine(place, value); }

/// Brent's search for a cycle, in the hashes of one run of a loop.
class CycleFinder {
public:
  bool has_seen(uint64_t state) {
    if (++steps_ > 1 && state == saved_) return true;
    if (std::has_single_bit(steps_)) saved_ = state;
    return false;
  }

private:
  uint64_t steps_ = 0;
  uint64_t saved_ = 0;
};

} // namespace cube::ir
