// Exponentials and logarithms, and the arithmetic that all of the library shares.

#include "passes/library/library.hpp"

#include <numbers>

namespace cube::ir::library {
namespace {

using std::numbers::ln2;

/// So few digits of ln 2 that a product with an exponent is exact.
constexpr double ln2_high = 0x1.62E4p-1;
/// Adding this rounds to an integer, which is then the sum's low bits.
constexpr double rounder = 0x1.8p23;

/// Exact if `|a| >= |b|`.
Pair ordered_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  return {sum, b - (sum - a)};
}

/// From -0.42 to 0.42.
Expr small_expm1(const Expr& x) {
  return mad(
      x * x,
      polynomial(x, {0.5, 0.166666657, 0.041666273, 0.00833349861, 0.0013953856, 0.000198223555}),
      x);
}

Power reduced_exp(const Expr& x, const Expr::Operand& low) {
  const Expr shifted = mad(x, std::numbers::log2e, rounder);
  const Expr whole = shifted - rounder;
  return {small_expm1(mad(whole, -ln2_high, x) + mad(whole, ln2_high - ln2, low)),
          shifted.bits() - x.like(rounder).bits()};
}

/// `finite` where `x` is positive and finite, else the logarithm's special value.
Expr log_cases(const Expr& x, const Expr& finite) {
  const Expr others = select(magnitude(x).is(0), -infinity, select(x.bits() < 0, nan, x));
  return select((x.bits() - 1).below(infinity_bits - 1), finite, others);
}

/// `e^|x| / 2 + factor * e^-|x| / 2`.
Expr hyperbolic(const Expr& x, double factor) {
  const Power power = exp_parts(abs(x));
  const Expr half = scale(power.fraction + 1, power.exponent - 1);
  return half + guess_reciprocal(at_most(half, 0x1p30)) * (factor / 4);
}

/// For the inverse hyperbolic functions, which are `log(2 x)` where their formula overflows.
Expr log1p_or_large(const Expr& x, const Expr& argument) {
  const Expr is_large = x > 0x1p30;
  return log1p(select(is_large, x, argument)) + select(is_large, ln2, x.like(0));
}

} // namespace

Pair Pair::operator*(const Pair& other) const {
  const Expr product = high * other.high;
  const Expr a = soft::high_half(high);
  const Expr b = soft::high_half(other.high);
  const Expr error =
      mad(high - a, other.high - b, mad(high - a, b, mad(a, other.high - b, mad(a, b, -product))));
  return {product, mad(high, other.low, mad(low, other.high, error))};
}

Pair Pair::operator+(const Pair& other) const {
  const Expr sum = high + other.high;
  const Expr added = sum - high;
  return ordered_sum(sum, (high - (sum - added)) + (other.high - added) + (low + other.low));
}

Expr polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  Expr sum = x.like(*std::rbegin(coefficients));
  for (const double coefficient : llvm::drop_begin(llvm::reverse(coefficients)))
    sum = mad(sum, x, coefficient);
  return sum;
}

Expr odd_polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  const Expr square = x * x;
  return mad(x, square * polynomial(square, coefficients), x);
}

Expr scale(const Expr& x, const Expr& exponent) {
  const auto power = [&](const Expr& n) { return ((n + 127) << 23).as(x.type()); };
  const Expr half = exponent.apply<arith::ShRSIOp>(1);
  return x * power(half) * power(exponent - half);
}

Power exp_parts_in_range(const Expr& x) { return reduced_exp(x, 0); }

Power exp_parts(const Pair& x) {
  constexpr double limit = 110;
  return reduced_exp(at_least(at_most(x.high, limit), -limit),
                     select(abs(x.high) < limit, x.low, x.low.like(0)));
}

// With s = (m - 1) / (m + 1), the logarithm of m is 2 atanh(s).
Pair log_pair(const Expr& x) {
  const soft::Parts parts = soft::split(x);
  const Expr fraction = soft::fraction(parts, x.type());
  const Expr is_high = fraction > std::numbers::sqrt2;
  const Expr exponent = (parts.exponent + is_high.to(parts.exponent.type())).to(x.type(), true);
  const Expr top = select(is_high, fraction * 0.5, fraction) - 1;
  const Pair bottom = ordered_sum(x.like(2), top);
  const Expr inverse = guess_reciprocal(bottom.high);
  const Expr s = top * inverse;
  const Pair back = bottom * s;
  const Expr s_low = (top - back.high - back.low) * inverse;
  const Expr z = s * s;
  const Expr tail = mad(s * z, polynomial(z, {0.666666627, 0.400009722, 0.284987926, 0.242788225}),
                        mad(z, 2, 2) * s_low);
  const Pair head = ordered_sum(exponent * ln2_high, s * 2);
  return ordered_sum(head.high, head.low + mad(exponent, ln2 - ln2_high, tail));
}

Expr exp(const Expr& x) { return exp_parts(x).value(); }

Power exp2_parts(const Expr& x) {
  const Expr limited = at_least(at_most(x, 160), -160);
  const Expr shifted = limited + rounder;
  return {small_expm1((limited - (shifted - rounder)) * ln2),
          shifted.bits() - x.like(rounder).bits()};
}

Expr exp2(const Expr& x) { return exp2_parts(x).value(); }

Expr expm1(const Expr& x) {
  const Power power = exp_parts(at_least(x, -20));
  const Expr one = scale(x.like(1), -at_most(power.exponent, 60));
  const Expr large = scale(power.fraction + (x.like(1) - one), power.exponent);
  return select(abs(x) < 0x1p-25, x, select(abs(x) < 0.42, small_expm1(x), large));
}

Expr log(const Expr& x) { return log_cases(x, log_pair(x).high); }

Expr log2(const Expr& x) {
  return log_cases(x, (log_pair(x) * Pair(x, std::numbers::log2e)).rounded());
}

Expr log10(const Expr& x) {
  return log_cases(x, (log_pair(x) * Pair(x, std::numbers::log10e)).rounded());
}

Expr log1p(const Expr& x) {
  const Pair sum = Pair(x) + x.like(1);
  const Pair near = log_pair(sum.high);
  const Expr finite =
      near.high + mad(sum.low, guess_reciprocal(at_most(sum.high, 0x1p60)), near.low);
  return select(abs(x) < 0x1p-25, x, log_cases(x + 1, finite));
}

Expr pow(const Expr& x, const Expr& y) {
  const Expr base = magnitude(x).as(x.type());
  Pair logarithm = log_pair(base);
  logarithm.high = log_cases(base, logarithm.high);
  const Expr size = select(base.is(1) & y.is(y), 1, exp_parts(logarithm * y).value());
  const auto is_whole = [](const Expr& z) { return z.apply<math::FloorOp>().is(z); };
  const Expr is_odd = is_whole(y) & ~is_whole(y * 0.5);
  const Expr is_complex = (x < 0) & (x > -infinity) & ~is_whole(y);
  return select(y.is(0) | x.is(1), 1,
                select(is_complex, nan, select(is_odd, flip_sign(size, x), size)));
}

Expr cosh(const Expr& x) { return hyperbolic(x, 1); }

Expr sinh(const Expr& x) {
  const Expr small =
      odd_polynomial(abs(x), {0.166666672, 0.00833331142, 0.000198426351, 2.78392577e-06});
  return flip_sign(select(abs(x) < 1, small, hyperbolic(x, -1)), x);
}

Expr tanh(const Expr& x) {
  const Expr small = odd_polynomial(
      abs(x), {-0.333332568, 0.133307382, -0.0536798649, 0.0204421431, -0.00548460428});
  const Expr power = exp_parts_in_range(at_most(abs(x), 10) * 2).value();
  return flip_sign(select(abs(x) < 0.655, small, mad(guess_reciprocal(power + 1), -2, 1)), x);
}

Expr asinh(const Expr& x) {
  const Expr a = abs(x);
  return flip_sign(log1p_or_large(a, a + a * a / (sqrt(mad(a, a, 1)) + 1)), x);
}

Expr acosh(const Expr& x) {
  const Expr above = x - 1;
  return select(x < 1, nan, log1p_or_large(x, above + sqrt(mad(above, above, above * 2))));
}

Expr atanh(const Expr& x) {
  const Expr a = abs(x);
  const Expr twice = a * 2;
  const Expr ratio = select(a < 0.5, twice * a, twice) / (-a + 1);
  return flip_sign(select(a > 1, nan, log1p(select(a < 0.5, twice + ratio, ratio)) * 0.5), x);
}

} // namespace cube::ir::library
