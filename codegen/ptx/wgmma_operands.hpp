#pragma once

#include <llvm/IR/Function.h>

namespace cube::ir {

/// wgmma reads a left operand in registers for as long as it runs, which LLVM does not know. This
/// gives it copies of the registers that could be written meanwhile, and makes a wgmma wait that
/// would overwrite its own.
void guard_wgmma_operands(llvm::Function& function);

/// It knows calls by these attributes: one that starts and commits a group of wgmmas, and a wait.
llvm::Attribute wgmma_note(llvm::LLVMContext& context);
llvm::Attribute wgmma_wait_note(llvm::LLVMContext& context, unsigned pending);

} // namespace cube::ir
