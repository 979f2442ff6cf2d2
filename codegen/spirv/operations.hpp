#pragma once

#include "codegen/spirv/writer.hpp"
#include "passes/target_info.hpp"

namespace cube::ir {

/// Translates the operations that only compute. Lanes of 8 and 16 bits, floats too, are held in the
/// low bits of an i32 whose others are zero.
class SpirvOperations {
public:
  SpirvOperations(SpirvWriter& out, const TargetInfo& target) : out_(out), target_(target) {}

  /// The type that holds a value. Refuses `user` if the device has none.
  Type held(Type type, Operation* user);
  /// `x` has the translated operands.
  Value emit(Operation* op, ValueRange x);
  /// An unsigned integer as one of another width.
  Value resized(Value value, Type to);
  /// `value`, computed with a zero that the driver does not know.
  Value hide(Value value);
  void set_unknown_zero(Value zero) { zero_ = zero; }
  /// Tells the device how to round the floats that were used.
  void set_float_modes();

private:
  Value constant(arith::ConstantOp op, Type type);
  Value cast(CastOp op, Value value, Type to);
  Value cast_integer(CastOp op, Value value, Type to);
  Value cast_f16(Value value, Type to);
  Value rearrange(Operation* op, ValueRange x, Type type);

  SpirvWriter& out_;
  const TargetInfo& target_;
  std::set<int32_t> float_widths_;
  Value zero_;
};

} // namespace cube::ir
