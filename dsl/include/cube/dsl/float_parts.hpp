#pragma once

// The `<cmath>` functions that take floats apart and put them together. All are exact.

#include <cube/dsl/math.hpp>

namespace cube {
namespace detail {

template <class T>
struct FloatBits {
  static_assert(is_real(dtype_of<T>), "this function needs floats; convert with cast<f32>(x)");
  static constexpr std::size_t bytes = sizeof(Lane<T>);
  using Bits = std::conditional_t<bytes == 2, u16, std::conditional_t<bytes == 4, u32, u64>>;
  static constexpr f64 least_normal =
      dtype_of<T> == DType::f16 ? 0x1p-14 : (bytes == 8 ? 0x1p-1022 : 0x1p-126);
};

/// 2^n, for n from -1022 to 1023.
template <class I>
auto power_of_two(const Var<I>& n) {
  return bit_cast<f64>(cast<u64>(n + 1023) << 52);
}

} // namespace detail

template <class T>
auto isnormal(const Var<T>& x, detail::Where where = detail::Where::current()) {
  const Var<T> magnitude = abs(x, where);
  return isfinite(magnitude) & (magnitude >= detail::FloatBits<T>::least_normal);
}

template <class A, class B>
  requires detail::TracedOperands<A, B>
auto fdim(const A& a, const B& b, detail::Where where = detail::Where::current()) {
  const Var<detail::Common<A, B>> left(a, where);
  return select(left <= b, 0, left - b);
}

/// The exponent of `x`; the least i32 for zero and NaN, and the greatest for infinity.
template <class T>
auto ilogb(const Var<T>& x, detail::Where where = detail::Where::current()) {
  const auto magnitude = cast<f64>(abs(x, where));
  const auto is_tiny = magnitude < detail::FloatBits<f64>::least_normal;
  const auto field = cast<i32>(bit_cast<u64>(select(is_tiny, magnitude * 0x1p64, magnitude)) >> 52);
  return select(isinf(magnitude), INT32_MAX,
                select(magnitude > 0, field - select<i32>(is_tiny, 1023 + 64, 1023), INT32_MIN));
}

template <class T>
Var<T> logb(const Var<T>& x, detail::Where where = detail::Where::current()) {
  const Var<T> magnitude = abs(x, where);
  return select(magnitude == 0, -1 / magnitude,
                select(isfinite(magnitude), cast<Lane<T>>(ilogb(magnitude)), magnitude));
}

/// `x` times 2^`exponent`, rounded once.
template <class T, detail::Numeric N>
Var<T> ldexp(const Var<T>& x, const N& exponent, detail::Where where = detail::Where::current()) {
  static_assert(detail::FloatBits<T>::bytes > 0);
  Var<detail::ShapedLike<f64, T>> value = cast<f64>(x, where);
  Var<detail::ShapedLike<i32, T>> left = exponent;
  // The steps down stop 53 places short of the subnormals, so that only the last one rounds.
  for (int i = 0; i < (sizeof(Lane<T>) == 8 ? 2 : 0); ++i) {
    const auto step = select(left > 1023, 1023, select<i32>(left < -1022, -1022 + 53, 0));
    value = value * detail::power_of_two(step);
    left = left - step;
  }
  return cast<Lane<T>>(value * detail::power_of_two(clamp(left, -1022, 1023)));
}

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

// These round as their names say, and then saturate as `cast` does.
template <class T>
auto lround(const Var<T>& x, detail::Where where = detail::Where::current()) {
  return cast<i64>(round(x, where));
}

template <class T>
auto lrint(const Var<T>& x, detail::Where where = detail::Where::current()) {
  return cast<i64>(round_even(x, where));
}

} // namespace cube
