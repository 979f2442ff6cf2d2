#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// The operations of one thread of an NVIDIA GPU, with libdevice for library math.
class PtxOperations final : public Operations {
public:
  using Operations::Operations;

  /// `members` has a bit for each thread of the warp that takes part.
  IrValue ballot(IrValue members, IrValue vote);
  IrValue shuffle(IrValue members, IrValue value, IrValue source);
  /// `aligned` promises that all threads of each warp arrive together.
  void barrier(Sync scope, IrValue members, bool aligned);
  void print(PrintOp op, ArrayRef<IrValue> values);
  IrValues inline_ptx(InlinePtxOp op, ArrayRef<IrValue> values);

private:
  IrValue encode(EncodeOp op, IrValue value, unsigned lanes);
  IrValue decode(DecodeOp op, IrValue codes, unsigned lanes);
  IrValue fast_power(llvm::FunctionCallee of_positive, IrValue base, IrValue exponent);
  IrValue call_library(Operation* op, StringRef name, ArrayRef<IrValue> x) override;
  IrValue float_to_integer(IrValue value, llvm::Type* to, bool is_signed) override;
  IrValue emit_native(Operation* op, ArrayRef<IrValue> x, unsigned lanes) override;
};

} // namespace cube::ir
