#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// The quotient or the remainder that `op` asks for, of registers of integers. CPUs divide those
/// only one by one. Null for 64 bits.
IrValue emit_division(llvm::IRBuilder<>& ir, Operation* op, IrValue a, IrValue b);

} // namespace cube::ir
