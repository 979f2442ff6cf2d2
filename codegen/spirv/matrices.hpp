#pragma once

#include "codegen/spirv/writer.hpp"
#include "ir/cooperative_mma.hpp"

namespace cube::ir {

/// The type of one of a matmul's matrices. The module gets what that needs.
spirv::CooperativeMatrixType matrix_type(SpirvWriter& out, const CooperativeMma& mma,
                                         MatrixUse use);

/// `cube.cooperative_mma`, of the words of its three matrices.
Values emit_mma(SpirvWriter& out, const CooperativeMma& mma, ValueRange left, ValueRange right,
                ValueRange accumulator);

} // namespace cube::ir
