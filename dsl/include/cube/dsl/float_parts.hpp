#pragma once

// The `<cmath>` functions that take floats apart and put them together. All are exact.

#include <cube/dsl/math.hpp>

#include <limits>

namespace cube {
namespace detail {

template <class T>
struct FloatBits {
  static_assert(is_real(dtype_of<T>), "this function needs floats; convert with cast<f32>(x)");
  static constexpr std::size_t bytes = sizeof(Lane<T>);
  using Bits = std::conditional_t<bytes == 2, u16, std::conditional_t<bytes == 4, u32, u64>>;
  static constexpr f64 least_normal =
      dtype_of<T> == DType::f16 ? 0x1p-14 : (bytes == 8 ? 0x1p-1022 : 0x1p-126);

  /// The float that it is taken apart as, with that one's fields.
  using Wide = std::conditional_t<bytes == 8, f64, f32>;
  using WideBits = std::conditional_t<bytes == 8, u64, u32>;
  static constexpr i32 mantissa = bytes == 8 ? 52 : 23;
  static constexpr i32 bias = bytes == 8 ? 1023 : 127;
};

/// 2^n, which must be a normal number.
template <class T, class I>
auto power_of_two(const Var<I>& n) {
  using Format = FloatBits<T>;
  return bit_cast<typename Format::Wide>(cast<typename Format::WideBits>(n + Format::bias)
                                         << Format::mantissa);
}

} // namespace detail

/// As in `<cmath>`.
template <class T>
auto isnormal(const Var<T>& x, detail::Where where = detail::Where::current()) {
  const Var<T> magnitude = abs(x, where);
  return isfinite(magnitude) & (magnitude >= detail::FloatBits<T>::least_normal);
}

/// As in `<cmath>`.
template <class A, class B>
  requires detail::TracedOperands<A, B>
auto fdim(const A& a, const B& b, detail::Where where = detail::Where::current()) {
  const Var<detail::Common<A, B>> left(a, where);
  return select(left <= b, 0, left - b);
}

/// The exponent of `x`; the least i32 for zero and NaN, and the greatest for infinity.
template <class T>
auto ilogb(const Var<T>& x, detail::Where where = detail::Where::current()) {
  using Format = detail::FloatBits<T>;
  const auto value = cast<typename Format::Wide>(x, where);
  const auto doubled = bit_cast<typename Format::WideBits>(value) << 1;
  const auto field = cast<i32>(doubled >> (Format::mantissa + 1));
  constexpr i32 field_bits = 8 * i32{sizeof(typename Format::Wide)} - Format::mantissa - 1;
  const auto exponent =
      select(field == 0, field_bits - cast<i32>(leading_zeros(doubled)), field) - Format::bias;
  return select(isinf(value), INT32_MAX,
                select(isnan(value) | (doubled == 0), INT32_MIN, exponent));
}

/// As in `<cmath>`.
template <class T>
Var<T> logb(const Var<T>& x, detail::Where where = detail::Where::current()) {
  const Var<T> value(x, where);
  return select(value == 0, -std::numeric_limits<f64>::infinity(),
                select(isfinite(value), cast<Lane<T>>(ilogb(value)), abs(value)));
}

/// `x` times 2^`exponent`, rounded once.
template <class T, detail::Numeric N>
Var<T> ldexp(const Var<T>& x, const N& exponent, detail::Where where = detail::Where::current()) {
  using Format = detail::FloatBits<T>;
  constexpr i32 most = Format::bias;
  constexpr i32 least = 1 - Format::bias;
  Var<detail::ShapedLike<typename Format::Wide, T>> value = cast<typename Format::Wide>(x, where);
  Var<detail::ShapedLike<i32, T>> left = exponent;
  // The steps down stop a whole significand short of the subnormals, so that only the last rounds.
  for (int i = 0; i < 2; ++i) {
    const auto step =
        select(left > most, most, select<i32>(left < least, least + Format::mantissa + 1, 0));
    value = mul_exact(value, detail::power_of_two<T>(step));
    left = left - step;
  }
  return cast<Lane<T>>(mul_exact(value, detail::power_of_two<T>(clamp(left, least, most))));
}

/// As in `<cmath>`.
template <class T, detail::Numeric N>
Var<T> scalbn(const Var<T>& x, const N& exponent, detail::Where where = detail::Where::current()) {
  return ldexp(x, exponent, where);
}

/// Gives a fraction from 0.5 up to 1, and sets `exponent`.
template <class T>
Var<T> frexp(const Var<T>& x, Var<detail::ShapedLike<i32, T>>* exponent,
             detail::Where where = detail::Where::current()) {
  const Var<T> value(x, where);
  const auto power = select(isfinite(value) & (value != 0), ilogb(value) + 1, 0);
  *exponent = power;
  return ldexp(value, -power);
}

/// Gives the fraction, and sets `whole`.
template <class T>
Var<T> modf(const Var<T>& x, Var<T>* whole, detail::Where where = detail::Where::current()) {
  const Var<T> value(x, where);
  *whole = trunc(value);
  return copysign(select(isinf(value), 0, value - trunc(value)), value);
}

/// As in `<cmath>`.
template <class A, class B>
  requires detail::TracedOperands<A, B>
auto nextafter(const A& from, const B& toward, detail::Where where = detail::Where::current()) {
  using T = detail::Common<A, B>;
  using Bits = typename detail::FloatBits<T>::Bits;
  const Var<T> x(from, where);
  const Var<T> y(toward, where);
  const auto bits = bit_cast<Bits>(x);
  const auto stepped = bit_cast<Lane<T>>(select((x < y) == signbit(x), bits - 1, bits + 1));
  const auto least = copysign(bit_cast<Lane<T>>(Var<Bits>(1)), y);
  return select(isnan(x) | isnan(y), x + y, select(x == y, y, select(x == 0, least, stepped)));
}

/// `round`, and then a `cast`, which saturates.
template <class T>
auto lround(const Var<T>& x, detail::Where where = detail::Where::current()) {
  return cast<i64>(round(x, where));
}

/// `rint`, and then a `cast`, which saturates.
template <class T>
auto lrint(const Var<T>& x, detail::Where where = detail::Where::current()) {
  return cast<i64>(round_even(x, where));
}

} // namespace cube
