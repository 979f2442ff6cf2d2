// f32 has more than twice the digits of f16 and bf16, so computing + - * / and sqrt in f32 and
// narrowing gives the correctly rounded result. Narrowing anything else in two steps would round
// twice. There the first step rounds to odd: an inexact result gets its lowest bit set, so that it
// can never look like a tie to the second step.

#include "passes/passes.hpp"
#include "passes/regions.hpp"

namespace cube::ir {
namespace {

using FloatPredicate = arith::CmpFPredicate;

constexpr uint64_t f32_mantissa = 23;
constexpr uint64_t f32_bias = 127;
constexpr uint64_t f32_infinity = 0x7F800000;

bool is_narrow(Type type) { return is_float(type) && lane_bits(type) < 32; }

NarrowSupport support(Type type, const TargetInfo& target) {
  return element_of(type).isF16() ? target.f16 : target.bf16;
}

struct Format {
  explicit Format(Type type)
      : Format(llvm::cast<mlir::FloatType>(element_of(type)).getFloatSemantics()) {}
  explicit Format(const llvm::fltSemantics& semantics)
      : mantissa(APFloat::semanticsPrecision(semantics) - 1),
        bias(static_cast<uint64_t>(1 - APFloat::semanticsMinExponent(semantics))),
        sign_bit(APFloat::semanticsSizeInBits(semantics) - 1),
        infinity(APFloat::getInf(semantics).bitcastToAPInt().getZExtValue()) {}

  /// The distance between subnormals.
  [[nodiscard]] double quantum() const {
    return std::ldexp(1.0, 1 - static_cast<int>(bias + mantissa));
  }

  uint64_t mantissa;
  uint64_t bias;
  uint64_t sign_bit;
  uint64_t infinity;
};

class Emulator {
public:
  Emulator(Operation* op, const TargetInfo& target) : ops_(op), target_(target) {}

  Value cast(Value value, Type to, bool is_signed) {
    if (is_narrow(value.getType())) value = widen(value);
    if (!is_narrow(to)) return ops_.convert(value, to, is_signed);
    if (!is_float(value.getType())) value = exact_enough(value, is_signed);
    if (element_of(value).isF64()) value = to_odd_f32(value);
    return narrow(value, to);
  }

  Value operation(Operation* op) {
    const Type type = element_of(op->getResult(0));
    if (isa<arith::NegFOp, math::AbsFOp, math::CopySignOp>(op)) return change_sign(op);
    const Values wide = llvm::map_to_vector(op->getOperands(), [&](Value x) { return widen(x); });
    if (isa<math::FmaOp>(op)) return narrow(to_odd_f32(odd_fma(wide)), type);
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
  Value as_f32(Value bits) { return ops_.reinterpret(bits, ops_.getF32Type()); }

  Value change_sign(Operation* op) {
    const Type type = element_of(op->getResult(0));
    const uint64_t sign = uint64_t{1} << Format(type).sign_bit;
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
    if (support(value.getType(), target_).casts) return ops_.convert(value, ops_.getF32Type());
    const Format format(value.getType());
    const Value code = ops_.convert(ops_.bits(value), ops_.getI32Type());
    const uint64_t shift = f32_mantissa - format.mantissa;
    if (format.bias == f32_bias) return as_f32(ops_.shift_left(code, shift));

    const Value magnitude = ops_.both(code, (uint64_t{1} << format.sign_bit) - 1);
    const Value moved = ops_.shift_left(magnitude, shift);
    const Value steps = ops_.convert(magnitude, ops_.getF32Type(), /*is_signed=*/true);
    const Value small =
        ops_.fold<arith::MulFOp>(steps, ops_.real(steps.getType(), format.quantum()));
    Value bits = ops_.add(moved, (f32_bias - format.bias) << f32_mantissa);
    bits = ops_.select(ops_.compare(Predicate::ult, magnitude, uint64_t{1} << format.mantissa),
                       ops_.bits(small), bits);
    bits = ops_.select(ops_.compare(Predicate::uge, magnitude, format.infinity),
                       ops_.either(moved, f32_infinity), bits);
    return as_f32(ops_.either(bits, ops_.shift_left(ops_.shift_right(code, format.sign_bit), 31)));
  }

  /// Rounds an f32 to nearest even.
  Value narrow(Value value, Type to) {
    if (support(to, target_).casts) return ops_.convert(value, to);
    const Format format(to);
    const Value bits = ops_.bits(value);
    const Type integer = bits.getType();
    const Value magnitude = ops_.both(bits, 0x7FFFFFFF);
    const uint64_t shift = f32_mantissa - format.mantissa;
    const Value half = ops_.add(ops_.both(ops_.shift_right(magnitude, shift), 1),
                                (uint64_t{1} << (shift - 1)) - 1);
    Value code = ops_.shift_right(ops_.add(magnitude, half), shift);
    if (format.bias != f32_bias) {
      code = ops_.sub(code, ops_.integer(integer, (f32_bias - format.bias) << format.mantissa));
      code = ops_.combine(Combiner::min, false, code, ops_.integer(integer, format.infinity));
      // Adding a number whose last place is the quantum lets the adder round a subnormal.
      const Value anchor = ops_.real(value.getType(), std::ldexp(format.quantum(), f32_mantissa));
      const Value sum = ops_.fold<arith::AddFOp>(as_f32(magnitude), anchor);
      const uint64_t least_normal = (f32_bias - format.bias + 1) << f32_mantissa;
      code = ops_.select(ops_.compare(Predicate::ult, magnitude, least_normal),
                         ops_.sub(ops_.bits(sum), ops_.bits(anchor)), code);
    }
    const uint64_t nan = format.infinity | uint64_t{1} << (format.mantissa - 1);
    code = ops_.select(ops_.compare(Predicate::ugt, magnitude, f32_infinity),
                       ops_.integer(integer, nan), code);
    code = ops_.either(code, ops_.shift_left(ops_.shift_right(bits, 31), format.sign_bit));
    return ops_.reinterpret(ops_.convert(code, ops_.getIntegerType(lane_bits(to))), to);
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

  /// `x[0] * x[1] + x[2]` in f64, rounded to odd. The product is exact, and Knuth's two-sum gives
  /// the error of the addition.
  Value odd_fma(ArrayRef<Value> x) {
    const auto wide = [&](Value value) { return ops_.convert(value, ops_.getF64Type()); };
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

  /// An integer as a float that narrows as the integer would.
  Value exact_enough(Value value, bool is_signed) {
    const unsigned bits = lane_bits(value.getType());
    if (bits <= 16) return ops_.convert(value, ops_.getF32Type(), is_signed);
    if (bits == 64) {
      constexpr uint64_t low = 0x7FF;
      constexpr uint64_t exact = uint64_t{1} << 53U;
      const Value sticky =
          ops_.both(ops_.either(value, ops_.add(ops_.both(value, low), low)), ~low);
      const Value is_small = is_signed
                                 ? ops_.compare(Predicate::ult, ops_.add(value, exact), 2 * exact)
                                 : ops_.compare(Predicate::ult, value, exact);
      value = ops_.select(is_small, value, sticky);
    }
    return ops_.convert(value, ops_.getF64Type(), is_signed);
  }

  Builder ops_;
  const TargetInfo& target_;
};

bool computes_narrow(Operation* op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         !isa<arith::ConstantOp, arith::SelectOp, arith::BitcastOp>(op) &&
         is_narrow(op->getOperand(0).getType());
}

} // namespace

bool is_native_narrow_arithmetic(Operation* op, const TargetInfo& target) {
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp, arith::CmpFOp,
             arith::MinNumFOp, arith::MaxNumFOp, math::FmaOp, math::AbsFOp>(op) &&
         computes_narrow(op) && support(op->getOperand(0).getType(), target).arithmetic;
}

LogicalResult emulate_floats(KernelOp kernel, const TargetInfo& target) {
  for (Operation* op : collect(kernel)) {
    if (auto cast = dyn_cast<CastOp>(op)) {
      if (!is_narrow(cast.getValue().getType()) && !is_narrow(cast.getType())) continue;
      replace(op, Emulator(op, target).cast(cast.getValue(), element_of(cast), cast.getIsSigned()));
    } else if (computes_narrow(op) && !is_native_narrow_arithmetic(op, target)) {
      replace(op, Emulator(op, target).operation(op));
    }
  }
  return mlir::success();
}

} // namespace cube::ir
