#pragma once

// Effects that every LLVM target spells the same way.

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// One unit's atomic, relaxed. `scope` is LLVM's name for who may see it; none is for memory that
/// one thread has to itself. If the
/// `adder_flushes`, the device's own sum of floats would lose subnormals. Gives the old value.
IrValue emit_atomic(llvm::IRBuilder<>& ir, AtomicOp op, IrValue address, IrValue value,
                    IrValue expected, std::optional<StringRef> scope, bool adder_flushes = false);

/// The table's bytes, in one of LLVM's address spaces.
llvm::GlobalVariable* declare_table(llvm::Module& module, TableOp op, unsigned space);

/// The module's global of this name, which starts as zeros and can take any one access.
llvm::GlobalVariable* spare_bytes(llvm::Module& module, StringRef name, unsigned space);

/// A function that is never inlined, and takes values like `arguments`. `body` emits it from its
/// parameters, and gives its results.
llvm::Function* define_function(llvm::IRBuilder<>& ir, ArrayRef<IrValue> arguments,
                                ArrayRef<llvm::Type*> results,
                                llvm::function_ref<IrValues(IrValues)> body);
IrValues emit_call(llvm::IRBuilder<>& ir, llvm::Function* function, ArrayRef<IrValue> arguments);

/// Stack memory for a `type`.
llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& ir, llvm::Type* type);

} // namespace cube::ir
