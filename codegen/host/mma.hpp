#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// Generated code calls this `bool()` before it uses AMX, which Linux grants only on request.
inline constexpr llvm::StringLiteral amx_request = "cube_request_amx";

/// The memory in which an `mma` packs its operands and keeps their product.
uint64_t mma_scratch_bytes(ArrayMmaOp op);

/// `memory` is the left operand, the right one, the accumulator and that scratch memory.
void emit_mma(llvm::IRBuilder<>& ir, const TargetInfo& target, ArrayMmaOp op,
              ArrayRef<IrValue> memory);

} // namespace cube::ir
