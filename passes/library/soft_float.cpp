#include "passes/library/soft_float.hpp"

namespace cube::ir::soft {
namespace {

double power_of_two(int64_t exponent) { return std::ldexp(1.0, static_cast<int>(exponent)); }

/// Rounds a significand with two extra bits, of which the last says that more follows. Gives bits.
Expr join(const Format& format, const Expr& significand, const Expr& exponent) {
  const Expr field = exponent + format.bias;
  const Expr dropped = at_most(at_least(-field + 1, 0), format.mantissa + 3) + 2;
  const Expr under_half = (field.like(1) << (dropped - 1)) - 1;
  const Expr rounded = (significand + under_half + (significand >> dropped & 1)) >> dropped;
  const Expr lower_field = at_most(at_least(field, 1), 2 * format.bias + 1) - 1;
  return ((lower_field << format.mantissa) + rounded).apply<arith::MinUIOp>(format.infinity);
}

/// Rounds an integer result that is at most a half too large or too small, as `excess` tells.
Expr join_nearly(const Format& format, const Expr& result, const Expr& excess,
                 const Expr& exponent) {
  const Expr floor = result - (excess < 0).to(result.type());
  return join(format, floor << 1 | excess.is_not(0).to(result.type()), exponent);
}

Expr nearest_integer(const Expr& x) {
  return (x + 0.5).apply<math::FloorOp>().to(x.bits().type(), /*is_signed=*/true);
}

/// The result of a product or a quotient, where those three conditions do not decide it.
Expr with_special_cases(const Expr& a, const Expr& b, const Expr& finite, const Expr& is_zero,
                        const Expr& is_infinite) {
  const Format format(a.type());
  const Expr is_nan =
      (magnitude(a) > format.infinity) | (magnitude(b) > format.infinity) | (is_zero & is_infinite);
  const Expr bits = select(is_infinite, format.infinity, select(is_zero, 0, finite));
  return (select(is_nan, ~format.sign, bits) | ((a.bits() ^ b.bits()) & format.sign)).as(a.type());
}

Expr multiply_integers(const Expr& a, const Expr& b) {
  const Format format(a.type());
  const Parts left = split(a);
  const Parts right = split(b);
  const unsigned spare = format.bits - format.mantissa - 1;
  const Expr x = left.significand << spare;
  const Expr y = right.significand << spare;
  const Expr high = builtin(Builtin::mul_hi, {x, y});
  const Expr carry = high >> (format.bits - 1);
  const Expr dropped = carry + (spare - 3);
  const Expr rest = (high & ((high.like(1) << dropped) - 1)) | x * y;
  const Expr product = join(format, high >> dropped | rest.is_not(0).to(high.type()),
                            left.exponent + right.exponent + carry);
  return with_special_cases(a, b, product, magnitude(a).is(0) | magnitude(b).is(0),
                            magnitude(a).is(format.infinity) | magnitude(b).is(format.infinity));
}

/// The guess is close enough that its remainder fits a word, and so wrapping products give it.
Expr divide_integers(const Expr& a, const Expr& b) {
  const Format format(a.type());
  const Parts top = split(a);
  const Parts bottom = split(b);
  const Expr is_smaller = (top.significand < bottom.significand).to(top.exponent.type());
  const Expr dividend = top.significand << is_smaller;
  const Expr divisor = bottom.significand.to(a.type());
  Expr inverse = guess_reciprocal(divisor);
  for (unsigned digits = 21; digits + 4 < format.mantissa; digits *= 2)
    inverse = mad(inverse, mad(-divisor, inverse, 1), inverse);

  const auto excess_of = [&](const Expr& quotient) {
    return (dividend << (format.mantissa + 1)) - quotient * bottom.significand;
  };
  Expr quotient =
      nearest_integer(dividend.to(a.type()) * inverse * power_of_two(format.mantissa + 1));
  quotient = quotient + nearest_integer(excess_of(quotient).to(a.type(), true) * inverse);
  const Expr bits = join_nearly(format, quotient, excess_of(quotient),
                                top.exponent - bottom.exponent - is_smaller);
  return with_special_cases(a, b, bits, magnitude(a).is(0) | magnitude(b).is(format.infinity),
                            magnitude(a).is(format.infinity) | magnitude(b).is(0));
}

} // namespace

Format::Format(Type type)
    : bits(lane_bits(type)), mantissa(bits == 32 ? 23 : 52), bias(bits == 32 ? 127 : 1023),
      sign(uint64_t{1} << (bits - 1)), infinity(sign - (uint64_t{1} << mantissa)),
      least_normal(uint64_t{1} << mantissa) {}

Expr magnitude(const Expr& x) { return x.bits() & ~Format(x.type()).sign; }

Expr flip_sign(const Expr& x, const Expr& from) {
  return (x.bits() ^ (from.bits() & Format(x.type()).sign)).as(x.type());
}

Parts split(const Expr& x) {
  const Format format(x.type());
  const Expr zeros = magnitude(x).apply<math::CountLeadingZerosOp>();
  const Expr shift = at_least(zeros - (format.bits - format.mantissa - 1), 0);
  const Expr normal = magnitude(x) << shift;
  return {(normal & (format.least_normal - 1)) | format.least_normal,
          (normal >> format.mantissa) - shift - format.bias};
}

Expr fraction(const Parts& parts, Type type) {
  const Format format(type);
  return (parts.significand + static_cast<uint64_t>(format.bias - 1) * format.least_normal)
      .as(type);
}

Expr mad(const Expr& a, const Expr::Operand& b, const Expr::Operand& c) {
  return a.apply<math::FmaOp>(b, c);
}

Expr high_half(const Expr& x) {
  const uint64_t unit = uint64_t{1} << (Format(x.type()).mantissa / 2 + 1);
  return ((x.bits() + unit / 2) & ~(unit - 1)).as(x.type());
}

bool may_guess(Operation* op) {
  auto loose = dyn_cast<arith::ArithFastMathInterface>(op);
  return loose && loose.getFastMathFlagsAttr() &&
         loose.getFastMathFlagsAttr().getValue() != arith::FastMathFlags::none;
}

Expr multiply(const Expr& a, const Expr& b) {
  const Format format(a.type());
  const Expr product = a * b;
  const Expr is_normal =
      (magnitude(product) - (format.least_normal + 1)).below(format.infinity - format.least_normal);
  const Expr has_zero = magnitude(a).is(0) | magnitude(b).is(0);
  return unless_unusual(is_normal | has_zero, product, [&] { return multiply_integers(a, b); });
}

// The guess's remainder is computed exactly, and gives a correction that is known within a small
// margin. If both ends of the margin round alike, that is the quotient. For about one division in
// 50,000 they do not, and that one is done with integers, as are those of extreme numbers.
Expr divide(const Expr& a, const Expr& b) {
  constexpr double margin = 0x1p-19;
  const Format format(a.type());
  const Expr x = magnitude(a).as(a.type());
  const Expr y = magnitude(b).as(a.type());
  const Expr inverse = guess_reciprocal(y);
  const Expr quotient = x * inverse;
  const Expr q_high = high_half(quotient);
  const Expr q_low = quotient - q_high;
  const Expr y_high = -high_half(y);
  const Expr y_low = -y - y_high;
  const Expr rest =
      mad(q_low, y_low, mad(q_low, y_high, mad(q_high, y_low, mad(q_high, y_high, x))));
  const Expr more = mad(rest, inverse * (1 + margin), quotient);
  const Expr less = mad(rest, inverse * (1 - margin), quotient);

  const auto is_within = [&](const Expr& value, int64_t orders) {
    return (value.bits() - static_cast<uint64_t>(format.bias - orders) * format.least_normal)
        .below(static_cast<uint64_t>(2 * orders) * format.least_normal);
  };
  const int64_t orders = format.bias * 5 / 16;
  const Expr is_sure =
      more.is(less) & (is_within(x, orders) | x.bits().is(0)) & is_within(y, orders);
  return unless_unusual(is_sure, flip_sign(more, (a.bits() ^ b.bits()).as(a.type())),
                        [&] { return divide_integers(a, b); });
}

Expr square_root(const Expr& x) {
  const Format format(x.type());
  const Parts parts = split(x);
  const Expr square = parts.significand << (parts.exponent & 1);
  const Expr scaled = square.to(x.type()) * power_of_two(-int64_t{format.mantissa});
  Expr inverse = guess<math::RsqrtOp>(scaled);
  for (unsigned digits = 21; digits + 4 < format.mantissa; digits *= 2)
    inverse = mad(inverse * 0.5, mad(-scaled * inverse, inverse, 1), inverse);

  const auto excess_of = [&](const Expr& root) {
    return (square << (format.mantissa + 2)) - root * root;
  };
  Expr root = nearest_integer(scaled * inverse * power_of_two(format.mantissa + 1));
  root = root + nearest_integer(excess_of(root).to(x.type(), true) * inverse *
                                power_of_two(-int64_t{format.mantissa} - 2));
  const Expr bits =
      join_nearly(format, root, excess_of(root), parts.exponent.apply<arith::ShRSIOp>(1));
  const Expr is_its_own = magnitude(x).is(0) | x.bits().is(format.infinity);
  return select(is_its_own, x.bits(),
                select(x.bits().below(format.infinity), bits, bits.like(~format.sign)))
      .as(x.type());
}

// Long division in units of half of `b`'s last place. It is modulo twice the divisor, to keep the
// quotient's last bit.
Expr remainder(const Expr& a, const Expr& b, bool to_nearest) {
  Builder& ops = a.ops();
  const Format format(a.type());
  const unsigned room = format.bits - format.mantissa - 3;
  const Parts top = split(a);
  const Parts bottom = split(b);
  const Expr divisor = bottom.significand << 1;
  const Expr places = top.exponent - bottom.exponent + 1;

  LoopOp loop = ops.loop({}, nullptr, Values{top.significand, at_least(places, 0)});
  {
    const Builder::InsertionGuard guard(ops);
    ops.setInsertionPointToEnd(loop.getBody());
    const Expr step = at_most(a.with(loop.carried()[1]), room);
    const Expr left = a.with(loop.carried()[1]) - step;
    ops.make<NextOp>(
        left > 0,
        Values{(a.with(loop.carried()[0]) << step).apply<arith::RemUIOp>(divisor << 1), left});
  }
  const Expr twice = a.with(loop.getResult(0));
  const Expr is_odd = twice >= divisor;
  Expr rest = select(is_odd, twice - divisor, twice);
  Expr sign = a.bits() & format.sign;
  if (to_nearest) {
    const Expr goes_up = (rest << 1) + is_odd.to(rest.type()) > divisor;
    rest = select(goes_up, divisor - rest, rest);
    sign = select(goes_up, sign ^ format.sign, sign);
  }
  const Expr shift = rest.apply<math::CountLeadingZerosOp>() - room;
  const Expr bits = select(rest.is(0), 0, join(format, rest << shift, bottom.exponent + 1 - shift));
  const Expr is_a = (places < 0) | magnitude(a).is(0) | magnitude(b).is(format.infinity);
  const Expr is_nan =
      (magnitude(a) >= format.infinity) | (magnitude(b) > format.infinity) | magnitude(b).is(0);
  return select(is_nan, ~format.sign, select(is_a, a.bits(), bits | sign)).as(a.type());
}

} // namespace cube::ir::soft
