#pragma once

// Programmatic dependent launch. A kernel starts while the one before it in its stream is being
// retired, and waits for that before it first reads or writes a buffer. No kernel lets the next one
// start sooner: cubes that wait would crowd onto the multiprocessors that happen to be free.

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// How many of a kernel's outermost operations may run before the wait.
size_t count_before_buffers(ArrayRef<Operation*> operations);

/// Every thread comes here, so that a kernel never ends before an earlier one.
void wait_for_earlier_kernels(llvm::IRBuilder<>& ir);

} // namespace cube::ir
