#pragma once

// What an operation costs to compile, in plain additions. Limits and the splitting of large kernels
// go by this, since a load or a library function takes LLVM and the drivers many times as long.

#include "ir/dialect.hpp"

namespace cube::ir {

/// Whether it is `exp`, `sin` or another function that takes many instructions.
bool is_library_function(Operation* op);

/// Without the operations in its regions. Each lane counts, as it will once vectors are split.
uint64_t own_cost(Operation* op);
uint64_t total_cost(Operation* root);

} // namespace cube::ir
