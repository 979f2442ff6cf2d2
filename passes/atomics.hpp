#pragma once

#include "passes/expr.hpp"

namespace cube::ir {

/// What `op` leaves in memory that held `old`.
Expr updated(AtomicOp op, const Expr& old);

/// The widest atomic on shared memory, and at least 4. SPIR-V has that memory as such words.
unsigned shared_word_bytes(KernelOp kernel);

} // namespace cube::ir
