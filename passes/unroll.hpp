#pragma once

#include "ir/build.hpp"

namespace cube::ir {

/// Replaces a loop with a range by one of `factor` copies, which is a power of 2. The iterations
/// that are left over run without a loop, in a branch for each bit of their count.
void unroll_by(LoopOp loop, uint64_t factor);

/// Replaces a loop without a range, which has so many iterations, by their copies.
void unroll_counted(LoopOp loop, uint64_t iterations);

/// The iterations of a loop without a range, if constants decide them and they are at most `most`.
std::optional<uint64_t> count_iterations(LoopOp loop, uint64_t most);

} // namespace cube::ir
