#pragma once

#include <llvm/IR/Function.h>

namespace cube::ir {

/// `wgmma` reads a left factor in registers for as long as it runs, which LLVM does not know. This
/// gives it copies of the registers that could be written meanwhile, and makes a product wait that
/// would overwrite its own.
void guard_wgmma_operands(llvm::Function& function);

} // namespace cube::ir
