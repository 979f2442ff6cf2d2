#pragma once

// Math on traced values, lane by lane. Host numbers take the type of the traced operands.

#include <cube/dsl/var.hpp>

namespace cube {
namespace detail {

template <Op Operation, class... Xs>
auto call(Where where, const Xs&... operands) {
  return apply<Operation, Common<Xs...>>({operand(operands)...}, where);
}

} // namespace detail

#define CUBE_DETAIL_UNARY(name, op)                                                                \
  template <class T>                                                                               \
  auto name(const Var<T>& x, detail::Where where = detail::Where::current()) {                     \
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
CUBE_DETAIL_UNARY(abs, abs)
CUBE_DETAIL_UNARY(fabs, abs)
CUBE_DETAIL_UNARY(floor, floor)
CUBE_DETAIL_UNARY(ceil, ceil)
CUBE_DETAIL_UNARY(trunc, trunc)
/// Ties go away from zero.
CUBE_DETAIL_UNARY(round, round)
/// Ties go to the even neighbour.
CUBE_DETAIL_UNARY(round_even, round_even)
CUBE_DETAIL_UNARY(isnan, isnan)
CUBE_DETAIL_UNARY(isinf, isinf)
CUBE_DETAIL_UNARY(isfinite, isfinite)
CUBE_DETAIL_UNARY(signbit, signbit)
CUBE_DETAIL_UNARY(sqrt, sqrt)
CUBE_DETAIL_UNARY(exp, exp)
CUBE_DETAIL_UNARY(exp2, exp2)
CUBE_DETAIL_UNARY(log, log)
CUBE_DETAIL_UNARY(log2, log2)
CUBE_DETAIL_UNARY(log10, log10)
CUBE_DETAIL_UNARY(sin, sin)
CUBE_DETAIL_UNARY(cos, cos)
CUBE_DETAIL_UNARY(tan, tan)
CUBE_DETAIL_UNARY(tanh, tanh)
CUBE_DETAIL_UNARY(erf, erf)

/// Ignores a NaN operand, and takes -0 as less than +0. So does `max`.
CUBE_DETAIL_BINARY(min, min)
CUBE_DETAIL_BINARY(max, max)
CUBE_DETAIL_BINARY(fmin, min)
CUBE_DETAIL_BINARY(fmax, max)
CUBE_DETAIL_BINARY(fmod, rem)
CUBE_DETAIL_BINARY(copysign, copysign)
CUBE_DETAIL_BINARY(pow, pow)
CUBE_DETAIL_BINARY(atan2, atan2)

CUBE_DETAIL_TERNARY(fma, fma)
/// `clamp(x, low, high)`. NaN stays NaN.
CUBE_DETAIL_TERNARY(clamp, clamp)
// clang-format on

// Where `std` is in use, its templates for equal types would win over the general ones above.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template's name
#define CUBE_DETAIL_BEAT_STD(Same)                                                                 \
  template <class T>                                                                               \
  Var<T> min(const Same<T>& a, const Same<T>& b, detail::Where where = detail::Where::current()) { \
    return detail::call<detail::Op::min>(where, a, b);                                             \
  }                                                                                                \
  template <class T>                                                                               \
  Var<T> max(const Same<T>& a, const Same<T>& b, detail::Where where = detail::Where::current()) { \
    return detail::call<detail::Op::max>(where, a, b);                                             \
  }                                                                                                \
  template <class T>                                                                               \
  Var<T> clamp(const Same<T>& x, const Same<T>& low, const Same<T>& high,                          \
               detail::Where where = detail::Where::current()) {                                   \
    return detail::call<detail::Op::clamp>(where, x, low, high);                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

CUBE_DETAIL_BEAT_STD(Var)
CUBE_DETAIL_BEAT_STD(detail::Product)

#undef CUBE_DETAIL_BEAT_STD
#undef CUBE_DETAIL_TERNARY
#undef CUBE_DETAIL_BINARY
#undef CUBE_DETAIL_UNARY

} // namespace cube
