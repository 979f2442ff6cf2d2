#pragma once

// The forms of addresses and loads that ptxas makes the fewest instructions of.

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// `index * scale + displacement`, where `index` is the sum of some terms, and is signed.
struct Offset {
  SmallVector<Value, 2> terms;
  uint64_t scale;
  uint64_t displacement;
};

/// Takes constants out of an offset, so that `a[i - 1]` and `a[i + 1]` share an address.
Offset split_offset(KernelOp kernel, Value offset);

/// Whether `emit_predicated_load` can do this load, if its buffer is read-only.
bool suits_predicate(LoadOp load);

/// Gives zero unless `guard`. Around a branch, LLVM would copy the value's users into both sides.
IrValue emit_predicated_load(llvm::IRBuilder<>& ir, llvm::Type* type, IrValue address,
                             IrValue guard);

/// Whether an atomic that is out of bounds had better go to spare bytes than be skipped. ptxas
/// branches around one and moves its operand's load there, which then waits for the index's load.
bool suits_sink(AtomicOp atomic);

void emit_prefetch(llvm::IRBuilder<>& ir, IrValue address, IrValue bytes);

} // namespace cube::ir
