#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

namespace cube::ir {

/// Runs `work` on a thread with a stack of up to 1 GiB, of which only the part that it touches
/// takes memory, and passes on what it throws. Some of LLVM's analyses recurse once for each
/// instruction of a chain.
void with_deep_stack(llvm::function_ref<void()> work);

} // namespace cube::ir
