#pragma once

// MLIR's drivers, kept from taking the square of a large kernel's size.

#include "ir/dialect.hpp"

#include <mlir/Rewrite/FrozenRewritePatternSet.h>

namespace cube::ir {

/// Applies the patterns and the folders, erases what is unused, and merges equal operations.
void simplify_with(KernelOp kernel, const mlir::FrozenRewritePatternSet& patterns);

} // namespace cube::ir
