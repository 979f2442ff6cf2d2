#pragma once

// Effects that every LLVM target spells the same way.

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// One unit's atomic, relaxed. `scope` is LLVM's name for who may see it; none is for memory that
/// one thread has to itself. If the
/// `adder_flushes`, the device's own sum of floats would lose subnormals. Gives the old value.
IrValue emit_atomic(llvm::IRBuilder<>& ir, AtomicOp op, IrValue address, IrValue value,
                    IrValue expected, std::optional<StringRef> scope, bool adder_flushes = false);

/// Stack memory for a `type`.
llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& ir, llvm::Type* type);

} // namespace cube::ir
