#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// A result of `dot4`: `start` plus both halves of `pairs`, which lie from `-bound` to under
/// `bound`.
struct PairSum {
  IrValue start = nullptr;
  IrValue pairs = nullptr;
  uint64_t bound = 0;
};
using PairSums = llvm::DenseMap<IrValue, PairSum>;

/// Lane-by-lane operations on a CPU, with SLEEF for library math.
class HostOperations final : public Operations {
public:
  using Operations::Operations;

  [[nodiscard]] bool has_avx512() const { return target_.features.plane_dim == 16; }

  /// Lane `i` of the result is lane `sources[i]` of `values`.
  IrValue permute(IrValue values, IrValue sources);

private:
  /// Applies a function of registers with so many `lanes`. A uniform value goes through it too, so
  /// that it gets the same result.
  IrValue by_registers(ArrayRef<IrValue> x, unsigned lanes,
                       llvm::function_ref<IrValue(ArrayRef<IrValue>)> function);
  IrValue emit_native(Operation* op, ArrayRef<IrValue> x, unsigned lanes) override;
  /// `dot4` or `byte_permute`, for a target that `has_byte_lanes`.
  IrValue emit_bytes(BuiltinOp op, ArrayRef<IrValue> x);
  IrValue call_c_library(StringRef name, ArrayRef<IrValue> x);
  IrValue call_library(Operation* op, StringRef name, ArrayRef<IrValue> x) override;
  IrValue float_to_integer(IrValue value, llvm::Type* to, bool is_signed) override;

  PairSums pair_sums_;
};

} // namespace cube::ir
