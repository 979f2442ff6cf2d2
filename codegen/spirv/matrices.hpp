#pragma once

#include "codegen/spirv/writer.hpp"

namespace cube::ir {

/// `cube.mma` as cooperative matrices. Vulkan does not say which elements an invocation holds; a
/// target has the feature only if they are those of `cube.mma`, in that order.
Values emit_mma(SpirvWriter& out, MmaType operand, ValueRange words);

} // namespace cube::ir
