#pragma once

// The `<cmath>` functions on f32 lanes. The polynomials are minimax fits on the ranges that their
// comments give.

#include "passes/library/soft_float.hpp"

namespace cube::ir::library {

using soft::flip_sign;
using soft::guess_reciprocal;
using soft::mad;
using soft::magnitude;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr uint64_t infinity_bits = 0x7F800000;

/// The unrounded sum of two floats, for twice the digits.
struct Pair {
  Pair(const Expr& leading, const Expr& rest) : high(leading), low(rest) {}
  Pair(const Expr& x) : high(x), low(x.like(0)) {}
  /// A constant with the type of `like`.
  Pair(const Expr& like, double value)
      : high(like.like(value)), low(like.like(value - static_cast<float>(value))) {}

  /// `high` is the rounded product, even if that overflows.
  Pair operator*(const Pair& other) const;
  Pair operator+(const Pair& other) const;
  Pair operator-() const { return {-high, -low}; }
  [[nodiscard]] Expr rounded() const { return high + low; }

  Expr high;
  Expr low;
};

/// The lowest power comes first.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients);
/// `x + x^3 * polynomial(x^2)`.
Expr odd_polynomial(const Expr& x, std::initializer_list<double> coefficients);
inline Expr abs(const Expr& x) { return x.apply<math::AbsFOp>(); }
inline Expr sqrt(const Expr& x) { return x.apply<math::SqrtOp>(); }
/// `x * 2^exponent`, for exponents from -250 to 250.
Expr scale(const Expr& x, const Expr& exponent);

/// `2^exponent * (1 + fraction)`.
struct Power {
  Expr fraction;
  Expr exponent;

  [[nodiscard]] Expr value() const { return scale(fraction + 1, exponent); }
};

Power exp_parts(const Pair& x);
Power exp2_parts(const Expr& x);
/// For arguments from -100 to 100.
Power exp_parts_in_range(const Expr& x);
/// For positive finite arguments.
Pair log_pair(const Expr& x);
/// `|sin(pi * x)|`.
Expr abs_sin_pi(const Expr& x);

using Unary = Expr(const Expr&);
using Binary = Expr(const Expr&, const Expr&);

Unary exp, exp2, expm1, log, log2, log10, log1p, sinh, cosh, tanh, asinh, acosh, atanh;
Unary sin, cos, tan, asin, acos, atan;
Unary rsqrt, cbrt, erf, erfc, tgamma, lgamma;
Binary pow, atan2, hypot;

} // namespace cube::ir::library
