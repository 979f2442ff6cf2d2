// Floats are computed as doubles and rounded once, which is exact for + - * / and sqrt of every
// narrower type. Nothing here comes from the passes or the back ends, so they can be compared
// with it.

#include "runtime/devices/check/evaluate.hpp"

#include <cube/ir/elements.hpp>

#include <cmath>

namespace cube::ir {
namespace {

/// An integer type, whose values are kept in words.
struct Width {
  unsigned bits;
  [[nodiscard]] u64 wrap(u64 value) const { return value & llvm::maxUIntN(bits); }
  [[nodiscard]] i64 with_sign(u64 value) const { return llvm::SignExtend64(value, bits); }
  [[nodiscard]] APInt exact(u64 value) const { return {bits, value}; }
};

/// A float type's bits to and from double.
struct Real {
  double (*read)(u64);
  u64 (*write)(double);
};

template <class F, class Bits>
constexpr Real real{
    [](u64 bits) { return static_cast<double>(std::bit_cast<F>(static_cast<Bits>(bits))); },
    [](double value) -> u64 { return std::bit_cast<Bits>(static_cast<F>(value)); }};

Real real_of(Type type) {
  const Type element = element_of(type);
  if (element.isF16()) return real<f16, u16>;
  if (element.isBF16()) return real<bf16, u16>;
  return element.isF32() ? real<f32, u32> : real<f64, u64>;
}

Real real_of(Encoding encoding) {
  constexpr std::array all{real<e4m3, u8>,  real<e5m2, u8>, real<e2m1, u8>,
                           real<ue8m0, u8>, real<e2m3, u8>, real<e3m2, u8>};
  return all.at(static_cast<size_t>(encoding));
}

double minimum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

using RealFunction = double (*)(double, double);

RealFunction real_function(StringRef name) {
#define CUBE_FUNCTION(key, value)                                                                  \
  {                                                                                                \
    key, [](double a, [[maybe_unused]] double b) -> double { return value; }                       \
  }
#define CUBE_LIBRARY(function) CUBE_FUNCTION(#function, std::function(a))
  // clang-format off
  static const llvm::StringMap<RealFunction> functions{
      CUBE_FUNCTION("addf", a + b), CUBE_FUNCTION("subf", a - b), CUBE_FUNCTION("mulf", a * b),
      CUBE_FUNCTION("divf", a / b), CUBE_FUNCTION("div_exact", a / b),
      CUBE_FUNCTION("mul_exact", a * b),
      CUBE_FUNCTION("remf", std::fmod(a, b)), CUBE_FUNCTION("minnumf", minimum(a, b)),
      CUBE_FUNCTION("maxnumf", -minimum(-a, -b)), CUBE_FUNCTION("roundeven", std::nearbyint(a)),
      CUBE_FUNCTION("rsqrt", 1 / std::sqrt(a)), CUBE_FUNCTION("powf", std::pow(a, b)),
      CUBE_FUNCTION("atan2", std::atan2(a, b)), CUBE_FUNCTION("hypot", std::hypot(a, b)),
      CUBE_FUNCTION("remainder", std::remainder(a, b)),
      CUBE_FUNCTION("lgamma", [a] { int sign = 0; return lgamma_r(a, &sign); }()),
      CUBE_LIBRARY(floor), CUBE_LIBRARY(ceil), CUBE_LIBRARY(trunc), CUBE_LIBRARY(round),
      CUBE_LIBRARY(sqrt), CUBE_LIBRARY(cbrt), CUBE_LIBRARY(exp), CUBE_LIBRARY(exp2),
      CUBE_LIBRARY(expm1), CUBE_LIBRARY(log), CUBE_LIBRARY(log2), CUBE_LIBRARY(log10),
      CUBE_LIBRARY(log1p), CUBE_LIBRARY(sin), CUBE_LIBRARY(cos), CUBE_LIBRARY(tan),
      CUBE_LIBRARY(asin), CUBE_LIBRARY(acos), CUBE_LIBRARY(atan), CUBE_LIBRARY(sinh),
      CUBE_LIBRARY(cosh), CUBE_LIBRARY(tanh), CUBE_LIBRARY(asinh), CUBE_LIBRARY(acosh),
      CUBE_LIBRARY(atanh), CUBE_LIBRARY(erf), CUBE_LIBRARY(erfc), CUBE_LIBRARY(tgamma)};
  // clang-format on
#undef CUBE_LIBRARY
#undef CUBE_FUNCTION
  return functions.lookup(name);
}

using IntegerFunction = u64 (*)(Width, u64, u64, u64);

u64 dot4(u64 a, u64 b, u64 sum, bool is_signed) {
  const auto byte = [&](u64 word) {
    return is_signed ? static_cast<u64>(llvm::SignExtend64(word, 8)) : word & 0xFFU;
  };
  for (unsigned shift = 0; shift < 32; shift += 8) sum += byte(a >> shift) * byte(b >> shift);
  return sum;
}

u64 byte_permute(u64 low, u64 high, u64 selectors) {
  u64 result = 0;
  for (unsigned i = 0; i < 4; ++i)
    result |= ((high << 32U | low) >> (8 * (selectors >> (4 * i) & 7U)) & 0xFFU) << (8 * i);
  return result;
}

/// A builtin's name has `s` added if it is signed.
IntegerFunction integer_function(StringRef name) {
#define CUBE_FUNCTION(key, value)                                                                  \
  {                                                                                                \
    key, []([[maybe_unused]] Width w, u64 a, [[maybe_unused]] u64 b, [[maybe_unused]] u64 c) {     \
      return static_cast<u64>(value);                                                              \
    }                                                                                              \
  }
  // clang-format off
  static const llvm::StringMap<IntegerFunction> functions{
      CUBE_FUNCTION("addi", a + b), CUBE_FUNCTION("subi", a - b), CUBE_FUNCTION("muli", a * b),
      CUBE_FUNCTION("divui", a / b), CUBE_FUNCTION("divsi", w.with_sign(a) / w.with_sign(b)),
      CUBE_FUNCTION("remui", a % b), CUBE_FUNCTION("remsi", w.with_sign(a) % w.with_sign(b)),
      CUBE_FUNCTION("andi", a & b), CUBE_FUNCTION("ori", a | b), CUBE_FUNCTION("xori", a ^ b),
      CUBE_FUNCTION("shli", a << b % w.bits), CUBE_FUNCTION("shrui", a >> b % w.bits),
      CUBE_FUNCTION("shrsi", w.with_sign(a) >> b % w.bits),
      CUBE_FUNCTION("minui", std::min(a, b)), CUBE_FUNCTION("maxui", std::max(a, b)),
      CUBE_FUNCTION("minsi", std::min(w.with_sign(a), w.with_sign(b))),
      CUBE_FUNCTION("maxsi", std::max(w.with_sign(a), w.with_sign(b))),
      CUBE_FUNCTION("absi", w.with_sign(a) < 0 ? -a : a),
      CUBE_FUNCTION("ctpop", std::popcount(a)), CUBE_FUNCTION("ctlz", w.exact(a).countl_zero()),
      CUBE_FUNCTION("cttz", w.exact(a).countr_zero()),
      CUBE_FUNCTION("reverse_bits", w.exact(a).reverseBits().getZExtValue()),
      CUBE_FUNCTION("reverse_bitss", w.exact(a).reverseBits().getZExtValue()),
      CUBE_FUNCTION("mul_hi", llvm::APIntOps::mulhu(w.exact(a), w.exact(b)).getZExtValue()),
      CUBE_FUNCTION("mul_his", llvm::APIntOps::mulhs(w.exact(a), w.exact(b)).getZExtValue()),
      CUBE_FUNCTION("add_sat", w.exact(a).uadd_sat(w.exact(b)).getZExtValue()),
      CUBE_FUNCTION("add_sats", w.exact(a).sadd_sat(w.exact(b)).getZExtValue()),
      CUBE_FUNCTION("sub_sat", w.exact(a).usub_sat(w.exact(b)).getZExtValue()),
      CUBE_FUNCTION("sub_sats", w.exact(a).ssub_sat(w.exact(b)).getZExtValue()),
      CUBE_FUNCTION("dot4", dot4(a, b, c, false)), CUBE_FUNCTION("dot4s", dot4(a, b, c, true)),
      CUBE_FUNCTION("byte_permute", byte_permute(a, b, c)),
      // These work on a float's bits, so that a NaN keeps its own.
      CUBE_FUNCTION("select", a != 0 ? b : c), CUBE_FUNCTION("bitcast", a),
      CUBE_FUNCTION("negf", a ^ u64{1} << (w.bits - 1)), CUBE_FUNCTION("absf", a & w.wrap(~u64{0}) >> 1U),
      CUBE_FUNCTION("copysign", b ^ ((a ^ b) & w.wrap(~u64{0}) >> 1U))};
  // clang-format on
#undef CUBE_FUNCTION
  return functions.lookup(name);
}

Evaluator named(StringRef name, Type type) {
  if (const IntegerFunction function = integer_function(name)) {
    return [=, w = Width{lane_bits(type)}](u64 a, u64 b, u64 c) {
      return w.wrap(function(w, a, b, c));
    };
  }
  if (const RealFunction function = real_function(name)) {
    return [=, r = real_of(type)](u64 a, u64 b, u64 /*c*/) {
      return r.write(function(r.read(a), r.read(b)));
    };
  }
  throw InternalError("the check device cannot compute " + name.str());
}

Evaluator fused(Type type) {
  const Real r = real_of(type);
  if (type.isF64())
    return [=](u64 a, u64 b, u64 c) { return r.write(std::fma(r.read(a), r.read(b), r.read(c))); };
  if (type.isF32()) {
    const auto single = [=](u64 bits) { return static_cast<f32>(r.read(bits)); };
    return [=](u64 a, u64 b, u64 c) { return r.write(std::fma(single(a), single(b), single(c))); };
  }
  return [&format = llvm::cast<mlir::FloatType>(type).getFloatSemantics()](u64 a, u64 b, u64 c) {
    APFloat result(format, APInt(16, a));
    result.fusedMultiplyAdd({format, APInt(16, b)}, {format, APInt(16, c)},
                            APFloat::rmNearestTiesToEven);
    return result.bitcastToAPInt().getZExtValue();
  };
}

Evaluator encoder(EncodeOp op) {
  const Real to = real_of(op.getEncoding());
  const Type from = op.getValue().getType();
  if (is_float(from))
    return [=, r = real_of(from)](u64 a, u64 /*b*/, u64 /*c*/) { return to.write(r.read(a)); };
  return
      [=, w = Width{lane_bits(from)}, is_signed = op.getIsSigned()](u64 a, u64 /*b*/, u64 /*c*/) {
        using cube::detail::sticky_double;
        return to.write(is_signed ? sticky_double(w.with_sign(a)) : sticky_double(a));
      };
}

Evaluator caster(CastOp op) {
  return [from = element_of(op.getValue()), to = element_of(op.getType()),
          is_signed = op.getIsSigned()](u64 a, u64 /*b*/, u64 /*c*/) {
    return cast_bits(APInt(lane_bits(from), a), from, to, is_signed).getZExtValue();
  };
}

} // namespace

Evaluator evaluator_for(Operation* op) {
  const Type type = element_of(op->getResult(0));
  const Type operand = element_of(op->getOperand(0));
  return llvm::TypeSwitch<Operation*, Evaluator>(op)
      .Case([&](CastOp cast) { return caster(cast); })
      .Case([&](EncodeOp encode) { return encoder(encode); })
      .Case([&](DecodeOp decode) {
        return [from = real_of(decode.getEncoding())](u64 a, u64 /*b*/, u64 /*c*/) {
          return real<f32, u32>.write(from.read(a));
        };
      })
      .Case([&](math::FmaOp /*op*/) { return fused(type); })
      .Case([&](InBoundsOp /*op*/) {
        return [](u64 a, u64 b, u64 /*c*/) -> u64 { return a < b ? 1 : 0; };
      })
      .Case([&](arith::CmpIOp compare) {
        return [w = Width{lane_bits(operand)},
                predicate = compare.getPredicate()](u64 a, u64 b, u64 /*c*/) -> u64 {
          return arith::applyCmpPredicate(predicate, w.exact(a), w.exact(b)) ? 1 : 0;
        };
      })
      .Case([&](arith::CmpFOp compare) {
        return [r = real_of(operand), predicate = compare.getPredicate()](u64 a, u64 b,
                                                                          u64 /*c*/) -> u64 {
          return arith::applyCmpPredicate(predicate, APFloat(r.read(a)), APFloat(r.read(b))) ? 1
                                                                                             : 0;
        };
      })
      .Case([&](BuiltinOp builtin) {
        return named(stringifyBuiltin(builtin.getFunction()).str() +
                         (builtin.getIsSigned() ? "s" : ""),
                     type);
      })
      .Default([&](Operation* /*op*/) { return named(op->getName().stripDialect(), type); });
}

Evaluator evaluator_for(Combiner combiner, Type type, bool is_signed) {
  const auto by_type = [&](StringRef real, StringRef if_signed, StringRef if_unsigned) {
    const StringRef integer = is_signed ? if_signed : if_unsigned;
    return named(is_float(type) ? real : integer, type);
  };
  switch (combiner) {
  case Combiner::add: return by_type("addf", "addi", "addi");
  case Combiner::mul: return by_type("mulf", "muli", "muli");
  case Combiner::min: return by_type("minnumf", "minsi", "minui");
  case Combiner::max: return by_type("maxnumf", "maxsi", "maxui");
  default: return named(combiner == Combiner::all ? "andi" : "ori", type);
  }
}

} // namespace cube::ir
