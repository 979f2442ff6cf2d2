#pragma once

#include "codegen/llvm/operations.hpp"
#include "codegen/targets.hpp"

namespace cube::ir {

/// Translates an operation of tile_ops.td other than `cube.tile`, whose users read its operands.
/// `values` has the translation of all earlier values.
IrValues emit_tile_operation(llvm::IRBuilder<>& ir, Operation* op,
                             const llvm::DenseMap<Value, IrValue>& values,
                             const TargetInfo& target);

} // namespace cube::ir
