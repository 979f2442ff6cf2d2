#pragma once

// LLVM's fatal errors, which by default end the process, as exceptions.

#include <llvm/ADT/STLFunctionalExtras.h>

namespace cube::ir {

void throw_on_fatal_errors();

/// Runs LLVM's passes, and throws their fatal error. What they had allocated is lost.
///
/// An exception cannot be trusted to pass their frames: an empty function has the address of the
/// next, and the linker's unwind table may keep the empty one's entry.
void run_guarded(llvm::function_ref<void()> passes);

} // namespace cube::ir
