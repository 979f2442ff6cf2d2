// f32 has more than twice the digits of f16 and bf16, so computing + - * / and sqrt in f32 and
// narrowing gives the correctly rounded result. Narrowing anything else in two steps would round
// twice. There the first step rounds to odd: an inexact result gets its lowest bit set, so that it
// can never look like a tie to the second step.

#include "passes/float_codes.hpp"
#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

using FloatPredicate = arith::CmpFPredicate;

bool is_narrow(Type type) { return is_float(type) && lane_bits(type) < 32; }

const FloatFormat& format_of(Type type) {
  return element_of(type).isF16() ? cube::detail::f16_format : cube::detail::bf16_format;
}

bool has_casts(Type type, const TargetInfo& target) {
  return element_of(type).isF16() ? target.f16_casts : target.bf16_casts;
}

bool has_casts(Encoding encoding, const TargetInfo& target) {
  if (encoding == Encoding::e2m3 || encoding == Encoding::e3m2) return false;
  return encoding == Encoding::e4m3 || encoding == Encoding::e5m2 ? target.features.fp8_casts
                                                                  : target.microscaling_casts;
}

class Emulator {
public:
  Emulator(Operation* op, const TargetInfo& target) : ops_(op), target_(target) {}

  Value cast(CastOp op) {
    const Type to = element_of(op);
    if (is_narrow(to)) return narrow(ready_to_narrow(op.getValue(), op.getIsSigned()), to);
    return ops_.convert(widen(op.getValue()), to, op.getIsSigned());
  }

  Value encode(EncodeOp op) {
    const Value value = ready_to_narrow(op.getValue(), op.getIsSigned());
    if (has_casts(op.getEncoding(), target_))
      return ops_.make<EncodeOp>(op.getType(), op.getEncoding(), value);
    return ops_.convert(encode_float(ops_, value, op.getEncoding()), ops_.getI8Type());
  }

  Value decode(DecodeOp op) {
    return decode_float(ops_, ops_.convert(op.getValue(), ops_.getI32Type()), op.getEncoding());
  }

  Value operation(Operation* op) {
    const Type type = element_of(op->getResult(0));
    if (isa<arith::NegFOp, math::AbsFOp, math::CopySignOp>(op)) return change_sign(op);
    const Values wide = llvm::map_to_vector(op->getOperands(), [&](Value x) { return widen(x); });
    if (isa<math::FmaOp>(op)) {
      // A product of bf16 values may leave f32's range.
      const bool needs_f64 = type.isBF16() && target_.features.f64_arithmetic;
      return narrow(needs_f64 ? to_odd_f32(odd_fma(wide, ops_.getF64Type()))
                              : odd_fma(wide, ops_.getF32Type()),
                    type);
    }
    Operation* copy = ops_.clone(*op);
    copy->setOperands(wide);
    if (!is_float(type)) return copy->getResult(0);
    copy->getResult(0).setType(wide[0].getType());
    return narrow(copy->getResult(0), type);
  }

private:
  Value compare(FloatPredicate predicate, Value a, Value b) {
    return ops_.fold<arith::CmpFOp>(predicate, a, b);
  }

  Value change_sign(Operation* op) {
    const Type type = element_of(op->getResult(0));
    const uint64_t sign = uint64_t{1} << format_of(type).sign_bit;
    const Value bits = ops_.bits(op->getOperand(0));
    Value result = ops_.both(bits, ~sign);
    if (isa<arith::NegFOp>(op)) {
      result = ops_.fold<arith::XOrIOp>(bits, ops_.integer(bits.getType(), sign));
    } else if (isa<math::CopySignOp>(op)) {
      result = ops_.either(result, ops_.both(ops_.bits(op->getOperand(1)), sign));
    }
    return ops_.reinterpret(result, type);
  }

  Value widen(Value value) {
    if (has_casts(value.getType(), target_)) return ops_.convert(value, ops_.getF32Type());
    return decode_float(ops_, ops_.convert(ops_.bits(value), ops_.getI32Type()),
                        format_of(value.getType()));
  }

  Value narrow(Value value, Type to) {
    if (has_casts(to, target_)) return ops_.convert(value, to);
    return ops_.reinterpret(
        ops_.convert(encode_float(ops_, value, format_of(to)), ops_.getI16Type()), to);
  }

  /// An f32 that narrows as `value`, of any type, would.
  Value ready_to_narrow(Value value, bool is_signed) {
    if (is_narrow(value.getType())) return widen(value);
    if (!is_float(value.getType())) value = exact_enough(value, is_signed);
    return element_of(value).isF64() ? to_odd_f32(value) : value;
  }

  /// Turns a result that was rounded to nearest into one that was rounded to odd.
  Value make_odd(Value nearest, Value is_inexact, Value is_too_large) {
    const Value bits = ops_.bits(nearest);
    const Value truncated = ops_.sub(bits, ops_.convert(is_too_large, element_of(bits)));
    return ops_.reinterpret(ops_.select(is_inexact, ops_.either(truncated, 1), bits),
                            element_of(nearest));
  }

  Value to_odd_f32(Value value) {
    const Value nearest = ops_.convert(value, ops_.getF32Type());
    const Value back = ops_.convert(nearest, ops_.getF64Type());
    return make_odd(nearest, compare(FloatPredicate::ONE, back, value),
                    compare(FloatPredicate::OGT, ops_.fold<math::AbsFOp>(back),
                            ops_.fold<math::AbsFOp>(value)));
  }

  /// `x[0] * x[1] + x[2]` as a `type`, rounded to odd. The product is exact, and Knuth's two-sum
  /// gives the error of the addition.
  Value odd_fma(ArrayRef<Value> x, Type type) {
    const auto wide = [&](Value value) { return ops_.convert(value, type); };
    const auto plus = [&](Value a, Value b) { return ops_.fold<arith::AddFOp>(a, b); };
    const auto minus = [&](Value a, Value b) { return ops_.fold<arith::SubFOp>(a, b); };
    const Value product = ops_.fold<arith::MulFOp>(wide(x[0]), wide(x[1]));
    const Value addend = wide(x[2]);
    const Value sum = plus(product, addend);
    const Value added = minus(sum, product);
    const Value error = plus(minus(product, minus(sum, added)), minus(addend, added));
    const Value signs = ops_.fold<arith::XOrIOp>(ops_.bits(sum), ops_.bits(error));
    return make_odd(sum, compare(FloatPredicate::ONE, error, ops_.zero(error.getType())),
                    ops_.compare(Predicate::slt, signs, 0));
  }

  /// An integer as an f32 that narrows as the integer would.
  Value exact_enough(Value value, bool is_signed) {
    const Value nearest = ops_.convert(value, ops_.getF32Type(), is_signed);
    if (lane_bits(value.getType()) <= 16) return nearest;
    // This saturates only where the integer is next to a power of 2, and narrows to that.
    const Value back = ops_.convert(nearest, element_of(value), is_signed);
    const auto size = [&](Value x) { return is_signed ? ops_.fold<math::AbsIOp>(x) : x; };
    return make_odd(nearest, ops_.compare(Predicate::ne, back, value),
                    ops_.compare(Predicate::ugt, size(back), size(value)));
  }

  Builder ops_;
  const TargetInfo& target_;
};

bool computes_narrow(Operation* op) {
  const bool computes =
      isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) || isa<BuiltinOp>(op);
  return computes && !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op) &&
         is_narrow(op->getOperand(0).getType());
}

} // namespace

bool is_native_narrow_arithmetic(Operation* op, const TargetInfo& target) {
  if (auto decode = dyn_cast<DecodeOp>(op)) {
    // A ue8m0 widens with a shift.
    return decode.getEncoding() != Encoding::ue8m0 && has_casts(decode.getEncoding(), target);
  }
  if (auto encode = dyn_cast<EncodeOp>(op))
    return has_casts(encode.getEncoding(), target) && element_of(encode.getValue()).isF32();
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp, arith::CmpFOp,
             arith::MinNumFOp, arith::MaxNumFOp, math::FmaOp, math::AbsFOp>(op) &&
         computes_narrow(op) &&
         (element_of(op->getOperand(0)).isF16() ? target.features.f16_arithmetic
                                                : target.features.bf16_arithmetic);
}

LogicalResult emulate_floats(KernelOp kernel, const TargetInfo& target) {
  for (Operation* op : collect(kernel)) {
    if (is_native_narrow_arithmetic(op, target)) continue;
    if (auto cast = dyn_cast<CastOp>(op)) {
      if (is_narrow(cast.getValue().getType()) || is_narrow(cast.getType()))
        replace(op, Emulator(op, target).cast(cast));
    } else if (auto encode = dyn_cast<EncodeOp>(op)) {
      replace(op, Emulator(op, target).encode(encode));
    } else if (auto decode = dyn_cast<DecodeOp>(op)) {
      replace(op, Emulator(op, target).decode(decode));
    } else if (computes_narrow(op)) {
      replace(op, Emulator(op, target).operation(op));
    }
  }
  return mlir::success();
}

} // namespace cube::ir
