#pragma once

// From MLIR's SPIR-V dialect to a module's words, and from those to text.

#include "ir/dialect.hpp"

namespace cube::ir {

void load_spirv_dialect(mlir::MLIRContext& context);

/// The dialect has no atomic load. This operation has the same operands, and stands for it.
inline constexpr llvm::StringLiteral atomic_load_stand_in = "AtomicIDecrement";

/// The bytes of a `spirv.module`, for a device that `has_fma` if it has `VK_KHR_shader_fma`.
std::string serialize_spirv(Operation* module, bool has_lines = false, bool has_fma = false);

/// Throws an `InternalError` unless the module is valid for Vulkan 1.2.
void validate_spirv(StringRef bytes);

std::string disassemble_spirv(StringRef bytes);

} // namespace cube::ir
