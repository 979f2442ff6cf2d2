#pragma once

#include <llvm/IR/Function.h>

namespace cube::ir {

/// LLVM hoists all that does not change out of a loop, however many registers that takes. Where a
/// loop around other loops would hold too many such integers, this computes them again at their
/// uses, or before the inner loop that uses them.
void rematerialize(llvm::Function& function);

} // namespace cube::ir
