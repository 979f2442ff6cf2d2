#include "passes/library/library.hpp"

#include <numbers>

namespace cube::ir::library {
namespace {

using std::numbers::pi;

/// `|x|` as `quadrant * pi / 2 + rest`, with a rest from -pi / 4 to pi / 4.
struct Angle {
  Expr quadrant;
  Pair rest;
};

/// Multiplies by the 96 digits of 2 / pi that matter at `x`'s exponent. The earlier ones only add
/// whole turns.
Angle reduce(const Expr& x) {
  constexpr std::array<uint32_t, 8> digits{0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                           0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  const Expr bits = magnitude(x);
  const Type wide = x.ops().getI64Type();
  const Expr place = at_least((bits >> 23) - 120, 0);
  const auto word = [&](size_t number) {
    Expr chosen = bits.like(digits.at(number));
    for (size_t skipped = 1; skipped < 5; ++skipped)
      chosen = select(place >= 32 * skipped, digits.at(number + skipped), chosen);
    return chosen;
  };
  const auto times_window = [&](size_t number) {
    const Expr window = word(number) << (place & 31) | word(number + 1) >> 1 >> (~place & 31);
    return window.to(wide) * ((bits & 0x7FFFFF) | 0x800000).to(wide);
  };
  // In quadrants, with 62 bits after the point.
  const Expr turned = (times_window(0) << 32) + times_window(1) + (times_window(2) >> 32);
  const auto piece = [&](const Expr& field, double unit) {
    return Pair(field.to(bits.type()).to(x.type(), true) * unit);
  };
  const Pair fraction = piece((turned << 2).apply<arith::ShRSIOp>(42), 0x1p-22) +
                        piece(turned >> 20 & 0xFFFFF, 0x1p-42) + piece(turned & 0xFFFFF, 0x1p-62);
  const Pair rest = fraction * Pair(x, pi / 2);
  const Expr is_small = abs(x) < pi / 4;
  return {select(is_small, 0, ((turned + (uint64_t{1} << 61U)) >> 62).to(bits.type())),
          {select(is_small, abs(x), select(bits >= infinity_bits, nan, rest.high)),
           select(is_small, 0, rest.low)}};
}

/// The sine of `quadrant * pi / 2 + x`.
Expr sine(const Expr& quadrant, const Pair& x) {
  const Expr z = x.high * x.high;
  const Expr odd = polynomial(z, {-0.166666672, 0.00833338033, -0.000198534763, 2.83680288e-06});
  const Expr even = polynomial(z, {-0.5, 0.0416666456, -0.00138873013, 2.44306702e-05});
  const Expr size = select((quadrant & 1).is(0), x.high + mad(x.high * z, odd, x.low),
                           mad(z, even, -x.high * x.low) + 1);
  return flip_sign(size, (quadrant << 30).as(z.type()));
}

/// `quarters * pi / 2 + x`, for 0, 1 or 2 quarters.
Expr add_quarters(const Expr& quarters, const Expr& x) {
  const Pair quarter(x, pi / 2);
  return quarters * quarter.high + mad(quarters, quarter.low, x);
}

constexpr double asin_split = 0.62;

/// `asin(|x|)`, or past `asin_split`, where that is too steep for a polynomial, `acos(|x|)`.
Expr asin_or_acos(const Expr& x) {
  const Expr is_steep = abs(x) > asin_split;
  const Expr angle = odd_polynomial(select(is_steep, sqrt(mad(abs(x), -0.5, 0.5)), abs(x)),
                                    {0.16666688, 0.0749865472, 0.0449276529, 0.0275587868,
                                     0.0369911231, -0.022269845, 0.0629038364});
  return select(is_steep, angle * 2, angle);
}

} // namespace

Expr sin(const Expr& x) {
  const Angle angle = reduce(x);
  return flip_sign(sine(angle.quadrant, angle.rest), x);
}

Expr cos(const Expr& x) {
  const Angle angle = reduce(x);
  return sine(angle.quadrant + 1, angle.rest);
}

Expr tan(const Expr& x) {
  const Angle angle = reduce(x);
  return flip_sign(sine(angle.quadrant, angle.rest) / sine(angle.quadrant + 1, angle.rest), x);
}

Expr abs_sin_pi(const Expr& x) {
  const Expr fraction = abs(x - x.apply<math::RoundEvenOp>());
  const Expr is_high = fraction > 0.25;
  return sine(is_high.to(x.bits().type()), Pair(x, pi) * select(is_high, fraction - 0.5, fraction));
}

Expr asin(const Expr& x) {
  const Expr angle = asin_or_acos(x);
  return flip_sign(select(abs(x) > asin_split, add_quarters(x.like(1), -angle), angle), x);
}

Expr acos(const Expr& x) {
  const Expr angle = flip_sign(asin_or_acos(x), x);
  const Expr is_steep = abs(x) > asin_split;
  return add_quarters(select(is_steep, select(x < 0, 2, x.like(0)), x.like(1)),
                      select(is_steep, angle, -angle));
}

Expr atan(const Expr& x) { return atan2(x, x.like(1)); }

Expr atan2(const Expr& y, const Expr& x) {
  const Expr smaller = at_most(magnitude(x), magnitude(y));
  const Expr larger = at_least(magnitude(x), magnitude(y));
  const Expr slope = select(smaller.is(larger), larger.is_not(0).to(x.type()),
                            smaller.as(x.type()) / larger.as(x.type()));
  const Expr angle =
      odd_polynomial(slope, {-0.333333015, 0.199986264, -0.142650917, 0.109566577, -0.084164612,
                             0.0581781045, -0.0313945562, 0.011029073, -0.00181875599});
  const Expr is_steep = magnitude(y) > magnitude(x);
  const Expr is_left = x.bits() < 0;
  const Expr turned = add_quarters(select(is_steep, 1, select(is_left, 2, x.like(0))),
                                   select(is_steep ^ is_left, -angle, angle));
  return select(larger > infinity_bits, nan, flip_sign(turned, y));
}

} // namespace cube::ir::library
