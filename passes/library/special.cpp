// Roots, the error function and the gamma function.

#include "passes/library/library.hpp"

#include <numbers>

namespace cube::ir::library {
namespace {

Expr is_zero_or_not_finite(const Expr& x) { return ~(magnitude(x) - 1).below(infinity_bits - 1); }

Expr is_pole(const Expr& x) { return (x.bits() < 0) & x.apply<math::FloorOp>().is(x); }

/// `log |gamma(x)|`, by Stirling's formula for `gamma(1 + |x|)`. That is `x * gamma(x)`, and for
/// negative `x` it is `pi / |sin(pi * x) * gamma(x)|`.
Pair log_gamma(const Expr& x) {
  using std::numbers::pi;
  const Expr a = magnitude(x).as(x.type());
  const Pair next = Pair(a) + x.like(1);
  const Expr inverse = guess_reciprocal(at_most(next.high, 0x1p60));
  Pair logarithm = log_pair(next.high) + x.like(-1);
  logarithm.low = mad(next.low, inverse, logarithm.low);
  const Pair growth = (Pair(a) + x.like(0.5)) * logarithm;
  const Expr series =
      polynomial(inverse, {1.2721818e-09, 0.0833332092, 1.88716763e-06, -0.00278532435,
                           -1.59194587e-05, 0.000993432128, -0.000592063006, 0.00012624517});
  const Pair factorial = growth + Pair(x, std::log(2 * pi) / 2 - 0.5) + series;

  const Expr reflects = x < -0x1p-30;
  const Pair reflected = Pair(x, std::log(pi)) + -factorial;
  const Pair result = Pair(select(reflects, reflected.high, factorial.high),
                           select(reflects, reflected.low, factorial.low)) +
                      -log_pair(select(reflects, abs_sin_pi(a), a));
  const Expr overflows = magnitude(x).is(0) | magnitude(x).is(infinity_bits) | is_pole(x);
  return {select(overflows, infinity, select(a > 0x1p100, a * logarithm.high, result.high)),
          result.low};
}

} // namespace

Expr rsqrt(const Expr& x) {
  const Expr is_tiny = magnitude(x) < 0x800000;
  // A subnormal's bits are its value times 2^149.
  const Expr root = soft::guess<math::RsqrtOp>(select(is_tiny, magnitude(x).to(x.type()) * 2, x));
  const Expr others = select(magnitude(x).is(0), flip_sign(x.like(infinity), x),
                             select(x.is(infinity), 0, x.like(nan)));
  return select(is_zero_or_not_finite(x) | (x.bits() < 0), others,
                select(is_tiny, root * 0x1p75, root));
}

Expr cbrt(const Expr& x) {
  const soft::Parts parts = soft::split(x);
  const Expr third = (parts.exponent + 300) / 3 - 100;
  const Expr cube = scale(soft::fraction(parts, x.type()), parts.exponent - third * 3);
  Expr root = polynomial(cube, {0.681686163, 0.36452651, -0.0433097817, 0.00231319945});
  for (int step = 0; step < 2; ++step)
    root = mad(mad(cube, guess_reciprocal(root * root), -root), 1.0 / 3, root);
  return select(is_zero_or_not_finite(x), x, flip_sign(scale(root, third), x));
}

Expr hypot(const Expr& x, const Expr& y) {
  const Expr exponent = (at_least(magnitude(x), magnitude(y)) >> 23) - 127;
  const Expr a = scale(x, -exponent);
  const Expr b = scale(y, -exponent);
  return select(abs(x).is(infinity) | abs(y).is(infinity), infinity,
                scale(sqrt(mad(a, a, b * b)), exponent));
}

Expr erf(const Expr& x) {
  const Expr a = abs(x);
  const Expr small = mad(a,
                         polynomial(a * a, {0.128379166, -0.376126289, 0.112836242, -0.0268555488,
                                            0.00519168237, -0.0008038347, 7.9342346e-05}),
                         a);
  // The logarithm of erfc, from 0.89 to 4.
  const Power rest = exp_parts_in_range(polynomial(
      at_most(a, 4) - 1, {-1.84960556, -2.63896775, -0.843099713, -0.0415589996, 0.00989478827,
                          -0.00166759861, 1.35419414e-05, 5.14183448e-05}));
  const Expr power = ((rest.exponent + 127) << 23).as(x.type());
  return flip_sign(select(a < 0.89, small, mad(-rest.fraction, power, -power + 1)), x);
}

// `erfc(a) * exp(a * a) * (1 + 2 * a)` stays near 1, and is smooth in `(a - 2) / (a + 2)`.
Expr erfc(const Expr& x) {
  const Expr a = at_most(abs(x), 10.4);
  const Expr smooth =
      polynomial((a - 2) / (a + 2),
                 {0.276978403, -0.0927638337, -0.16603215, 0.16405116, -0.054197073, -0.00802687556,
                  0.00861544348, 0.00121533975, -0.0012466542, -0.000302173925, 5.56385967e-05});
  const Expr factor = (smooth + 1) / mad(a, 2, 1);
  const Power power = exp_parts(Pair(-a) * a);
  const Expr tail = scale(mad(factor, power.fraction, factor), power.exponent);
  return select(x < 0, -tail + 2, tail);
}

Expr tgamma(const Expr& x) {
  const Expr size = exp_parts(log_gamma(x)).value();
  const Expr half = abs(x).apply<math::FloorOp>() * 0.5;
  return select(is_pole(x) & (x < -0.5), nan,
                select(half.apply<math::FloorOp>().is(half), flip_sign(size, x), size));
}

Expr lgamma(const Expr& x) {
  // From 0.75 to 2.6, the zeros at 1 and 2 are factored out.
  const Expr near_zeros = polynomial(
      x - 1.5, {0.483128965, -0.145959899, 0.0629097, -0.031307701, 0.0168296881, -0.00944732502,
                0.00521847745, -0.0030151247, 0.00263479096, -0.00193536957, -0.00025461131,
                0.000934904499, 0.000589530217, -0.00112498458, 0.000376126991});
  const Expr is_near = (x > 0.75) & (x < 2.6);
  return select(x.is(1), 0, select(is_near, (x - 1) * (x - 2) * near_zeros, log_gamma(x).high));
}

} // namespace cube::ir::library
