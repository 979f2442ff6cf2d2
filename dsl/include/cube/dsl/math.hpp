#pragma once

// Math on traced values, lane by lane. Host numbers take the type of the traced operands.

#include <cube/dsl/convert.hpp>

namespace cube {
namespace detail {

template <Op Operation, class... Xs>
auto call(Where where, const Xs&... operands) {
  static_assert((Numeric<Xs> && ...),
                "this function takes numbers and vectors; call it on each member");
  using T = Common<Xs...>;
  constexpr bool works_on_bits = Operation >= Op::count_ones && Operation <= Op::byte_permute;
  // `abs` takes an `int` in C++, where the others are templates.
  constexpr DType wide = Operation == Op::abs && is_signed(dtype_of<T>)
                             ? promoted(dtype_of<T>, {cpp_type<Xs>()...})
                             : promoted_argument<T, Xs...>;
  return apply<Operation, T, works_on_bits ? dtype_of<T> : wide>({operand(operands)...}, where);
}

} // namespace detail

#define CUBE_DETAIL_UNARY(name, op)                                                                \
  template <class T>                                                                               \
  auto name(const Var<T>& x, detail::Where where = detail::Where::current()) {                     \
    return detail::call<detail::Op::op>(where, x);                                                 \
  }                                                                                                \
  template <class T, DType Wide>                                                                   \
  auto name(const detail::Promoted<T, Wide>& x, detail::Where where = detail::Where::current()) {  \
    return detail::call<detail::Op::op>(where, x);                                                 \
  }

#define CUBE_DETAIL_BINARY(name, op)                                                               \
  template <class A, class B>                                                                      \
    requires detail::TracedOperands<A, B>                                                          \
  auto name(const A& a, const B& b, detail::Where where = detail::Where::current()) {              \
    return detail::call<detail::Op::op>(where, a, b);                                              \
  }

#define CUBE_DETAIL_TERNARY(name, op)                                                              \
  template <class A, class B, class C>                                                             \
    requires detail::TracedOperands<A, B, C>                                                       \
  auto name(const A& a, const B& b, const C& c, detail::Where where = detail::Where::current()) {  \
    return detail::call<detail::Op::op>(where, a, b, c);                                           \
  }

// clang-format off
/// The magnitude.
CUBE_DETAIL_UNARY(abs, abs)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(fabs, abs)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(floor, floor)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(ceil, ceil)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(trunc, trunc)
/// Ties go away from zero.
CUBE_DETAIL_UNARY(round, round)
/// Ties go to the even neighbour.
CUBE_DETAIL_UNARY(round_even, round_even)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(isnan, isnan)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(isinf, isinf)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(isfinite, isfinite)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(signbit, signbit)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(sqrt, sqrt)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(exp, exp)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(exp2, exp2)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(log, log)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(log2, log2)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(log10, log10)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(sin, sin)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(cos, cos)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(tan, tan)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(tanh, tanh)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(erf, erf)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(erfc, erfc)
/// `1 / sqrt(x)`.
CUBE_DETAIL_UNARY(rsqrt, rsqrt)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(cbrt, cbrt)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(expm1, expm1)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(log1p, log1p)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(asin, asin)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(acos, acos)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(atan, atan)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(sinh, sinh)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(cosh, cosh)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(asinh, asinh)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(acosh, acosh)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(atanh, atanh)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(tgamma, tgamma)
/// As in `<cmath>`.
CUBE_DETAIL_UNARY(lgamma, lgamma)
/// The bits in the opposite order.
CUBE_DETAIL_UNARY(reverse_bits, reverse_bits)
/// `round_even`.
CUBE_DETAIL_UNARY(rint, round_even)
/// `round_even`.
CUBE_DETAIL_UNARY(nearbyint, round_even)

/// Ignores a NaN operand, and takes -0 as less than +0. So does `max`.
CUBE_DETAIL_BINARY(min, min)
/// The greater, as `min` gives the lesser.
CUBE_DETAIL_BINARY(max, max)
/// `min`.
CUBE_DETAIL_BINARY(fmin, min)
/// `max`.
CUBE_DETAIL_BINARY(fmax, max)
/// As in `<cmath>`.
CUBE_DETAIL_BINARY(fmod, rem)
/// As in `<cmath>`.
CUBE_DETAIL_BINARY(copysign, copysign)
/// As in `<cmath>`.
CUBE_DETAIL_BINARY(pow, pow)
/// As in `<cmath>`.
CUBE_DETAIL_BINARY(atan2, atan2)
/// As in `<cmath>`.
CUBE_DETAIL_BINARY(hypot, hypot)
/// As in `<cmath>`.
CUBE_DETAIL_BINARY(remainder, remainder)
/// `a / b`, correctly rounded on every device and under `FastMath` too.
CUBE_DETAIL_BINARY(div_exact, div_exact)
/// `a * b`, correctly rounded and with subnormals on every device. It never fuses.
CUBE_DETAIL_BINARY(mul_exact, mul_exact)
/// The upper half of the product at twice the width.
CUBE_DETAIL_BINARY(mul_hi, mul_hi)
/// A sum that is clamped to the type's range.
CUBE_DETAIL_BINARY(saturating_add, add_sat)
/// A difference that is clamped to the type's range.
CUBE_DETAIL_BINARY(saturating_sub, sub_sat)

/// As in `<cmath>`.
CUBE_DETAIL_TERNARY(fma, fma)
/// `clamp(x, low, high)`. NaN stays NaN.
CUBE_DETAIL_TERNARY(clamp, clamp)
// clang-format on

/// Stores `sin(x)` and `cos(x)`.
template <class T>
void sincos(const Var<T>& x, Var<T>* sine, Var<T>* cosine,
            detail::Where where = detail::Where::current()) {
  const Var<T> angle(x, where);
  *sine = sin(angle, where);
  *cosine = cos(angle, where);
}

// Counts of bits are u32, whatever the operand. Those of zero give its width.
#define CUBE_DETAIL_COUNT(name)                                                                    \
  template <class T>                                                                               \
  auto name(const Var<T>& x, detail::Where where = detail::Where::current()) {                     \
    return cast<u32>(detail::call<detail::Op::name>(where, x), where);                             \
  }                                                                                                \
  template <class T, DType Wide>                                                                   \
  auto name(const detail::Promoted<T, Wide>& x, detail::Where where = detail::Where::current()) {  \
    const auto count = detail::apply<detail::Op::name, T, Wide>({detail::operand(x)}, where);      \
    return cast<u32>(static_cast<const Var<T>&>(count), where);                                    \
  }

/// The number of bits that are set.
CUBE_DETAIL_COUNT(count_ones)
/// The number of zeros above the highest bit that is set.
CUBE_DETAIL_COUNT(leading_zeros)
/// The number of zeros below the lowest bit that is set.
CUBE_DETAIL_COUNT(trailing_zeros)
#undef CUBE_DETAIL_COUNT

/// `sum` plus the products of the four bytes of `a` and `b`: signed ones for i32, unsigned for u32.
template <class A, class B, class C = int>
  requires detail::TracedOperands<A, B, C>
auto dot4(const A& a, const B& b, const C& sum = 0,
          detail::Where where = detail::Where::current()) {
  static_assert(sizeof(Lane<detail::Common<A, B, C>>) == 4,
                "dot4 takes four bytes in an i32 or a u32; use bit_cast");
  return detail::call<detail::Op::dot4>(where, a, b, sum);
}

/// Byte `i` of the result is the byte of `low` (0 to 3) or `high` (4 to 7) that the low three bits
/// of nibble `i` of `selectors` name.
template <class A, class B, class C>
  requires detail::TracedOperands<A, B, C>
auto byte_permute(const A& low, const B& high, const C& selectors,
                  detail::Where where = detail::Where::current()) {
  static_assert(std::is_same_v<Lane<detail::Common<A, B, C>>, u32>,
                "byte_permute takes u32; use bit_cast");
  return detail::call<detail::Op::byte_permute>(where, low, high, selectors);
}

/// While it lives, float operations may be approximated, fused and reordered, and signed zeros and
/// subnormals may be lost. Results can then differ between devices. Casts stay exact.
class FastMath {
public:
  FastMath() : FastMath(true) {}
  /// With `false`, operations are exact again while it lives.
  explicit FastMath(bool is_on) : before_(detail::builder::set_fast_math(is_on)) {}
  ~FastMath() { detail::builder::set_fast_math(before_); }
  FastMath(const FastMath&) = delete;
  FastMath& operator=(const FastMath&) = delete;

private:
  bool before_;
};

// Where `std` is in use, its templates for equal types would win over the general ones above.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and template parameters
#define CUBE_DETAIL_BEAT_STD(Same, ...)                                                            \
  template <__VA_ARGS__>                                                                           \
  auto min(const Same& a, const Same& b, detail::Where where = detail::Where::current()) {         \
    return detail::call<detail::Op::min>(where, a, b);                                             \
  }                                                                                                \
  template <__VA_ARGS__>                                                                           \
  auto max(const Same& a, const Same& b, detail::Where where = detail::Where::current()) {         \
    return detail::call<detail::Op::max>(where, a, b);                                             \
  }                                                                                                \
  template <__VA_ARGS__>                                                                           \
  auto clamp(const Same& x, const Same& low, const Same& high,                                     \
             detail::Where where = detail::Where::current()) {                                     \
    return detail::call<detail::Op::clamp>(where, x, low, high);                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define CUBE_DETAIL_PROMOTED detail::Promoted<T, Wide>

CUBE_DETAIL_BEAT_STD(Var<T>, class T)
CUBE_DETAIL_BEAT_STD(detail::Product<T>, class T)
CUBE_DETAIL_BEAT_STD(CUBE_DETAIL_PROMOTED, class T, DType Wide)

#undef CUBE_DETAIL_PROMOTED
#undef CUBE_DETAIL_BEAT_STD
#undef CUBE_DETAIL_TERNARY
#undef CUBE_DETAIL_BINARY
#undef CUBE_DETAIL_UNARY

} // namespace cube
