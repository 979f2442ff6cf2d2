#pragma once

// Habits from CUDA and C++ that cannot be traced. Each would be a long list of candidates that do
// not match, and is here one message that names the fix.

#include <cube/dsl/slice.hpp>

#include <cmath>

namespace cube {

#define CUBE_DETAIL_NO_POINTER(Other)                                                              \
  static_assert(detail::never<Other>,                                                              \
                "a Slice is not a pointer; write s[i + n], or s.slice(n, s.len()) for s + n")

template <class T, detail::Numeric N>
Slice<T> operator+(const Slice<T>& slice, const N& /*offset*/) {
  CUBE_DETAIL_NO_POINTER(N);
  return slice;
}
template <class T, detail::Numeric N>
Slice<T> operator+(const N& /*offset*/, const Slice<T>& slice) {
  CUBE_DETAIL_NO_POINTER(N);
  return slice;
}
template <class T, detail::Numeric N>
Slice<T>& operator+=(Slice<T>& slice, const N& /*offset*/) {
  CUBE_DETAIL_NO_POINTER(N);
  return slice;
}
template <class T>
auto& operator*(const Slice<T>& slice) {
  CUBE_DETAIL_NO_POINTER(T);
  return slice[0];
}

#undef CUBE_DETAIL_NO_POINTER

namespace detail {

#define CUBE_DETAIL_NO_HOST_UPDATE(symbol)                                                         \
  template <HostNumber A, Traced B>                                                                \
  A& operator symbol(A& host, const B& /*traced*/) {                                               \
    static_assert(never<A>,                                                                        \
                  "a host variable cannot take a traced value; declare it as Var<T>, such as "     \
                  "Var<f32> sum = 0");                                                             \
    return host;                                                                                   \
  }

// clang-format off
CUBE_DETAIL_NO_HOST_UPDATE(+=) CUBE_DETAIL_NO_HOST_UPDATE(-=) CUBE_DETAIL_NO_HOST_UPDATE(*=)
CUBE_DETAIL_NO_HOST_UPDATE(/=) CUBE_DETAIL_NO_HOST_UPDATE(%=) CUBE_DETAIL_NO_HOST_UPDATE(&=)
CUBE_DETAIL_NO_HOST_UPDATE(|=) CUBE_DETAIL_NO_HOST_UPDATE(^=) CUBE_DETAIL_NO_HOST_UPDATE(<<=)
CUBE_DETAIL_NO_HOST_UPDATE(>>=)
// clang-format on

#undef CUBE_DETAIL_NO_HOST_UPDATE

    /// Takes a traced argument of a `std::` function. The conversion makes cube's own function the
    /// better match where both are in sight.
    struct TracedArgument {
  template <Traced X>
  TracedArgument(const X& /*traced*/) {
    static_assert(never<X>, "the functions of std:: take host numbers; leave out std::, as in "
                            "sqrt(x), to get cube's own");
  }
};

struct HostArgument {
  template <HostNumber X>
  HostArgument(const X& /*number*/) {}
};

struct AnyArgument {
  template <Numeric X>
  AnyArgument(const X& /*number*/) {}
};

} // namespace detail
} // namespace cube

// No valid program picks one of these overloads, so they change nothing about `std`.
// NOLINTBEGIN(bugprone-std-namespace-modification)
namespace std {

#define CUBE_DETAIL_ONE(name) float name(cube::detail::TracedArgument);
#define CUBE_DETAIL_TWO(name)                                                                      \
  float name(cube::detail::TracedArgument, cube::detail::AnyArgument);                             \
  float name(cube::detail::HostArgument, cube::detail::TracedArgument);

// clang-format off
CUBE_DETAIL_ONE(abs) CUBE_DETAIL_ONE(fabs) CUBE_DETAIL_ONE(floor) CUBE_DETAIL_ONE(ceil)
CUBE_DETAIL_ONE(trunc) CUBE_DETAIL_ONE(round) CUBE_DETAIL_ONE(rint) CUBE_DETAIL_ONE(nearbyint)
CUBE_DETAIL_ONE(lround) CUBE_DETAIL_ONE(lrint) CUBE_DETAIL_ONE(isnan) CUBE_DETAIL_ONE(isinf)
CUBE_DETAIL_ONE(isfinite) CUBE_DETAIL_ONE(signbit) CUBE_DETAIL_ONE(sqrt) CUBE_DETAIL_ONE(cbrt)
CUBE_DETAIL_ONE(exp) CUBE_DETAIL_ONE(exp2) CUBE_DETAIL_ONE(expm1) CUBE_DETAIL_ONE(log)
CUBE_DETAIL_ONE(log2) CUBE_DETAIL_ONE(log10) CUBE_DETAIL_ONE(log1p) CUBE_DETAIL_ONE(sin)
CUBE_DETAIL_ONE(cos) CUBE_DETAIL_ONE(tan) CUBE_DETAIL_ONE(asin) CUBE_DETAIL_ONE(acos)
CUBE_DETAIL_ONE(atan) CUBE_DETAIL_ONE(sinh) CUBE_DETAIL_ONE(cosh) CUBE_DETAIL_ONE(tanh)
CUBE_DETAIL_ONE(asinh) CUBE_DETAIL_ONE(acosh) CUBE_DETAIL_ONE(atanh) CUBE_DETAIL_ONE(erf)
CUBE_DETAIL_ONE(erfc) CUBE_DETAIL_ONE(tgamma) CUBE_DETAIL_ONE(lgamma)
CUBE_DETAIL_TWO(pow) CUBE_DETAIL_TWO(atan2) CUBE_DETAIL_TWO(hypot) CUBE_DETAIL_TWO(fmod)
CUBE_DETAIL_TWO(fmin) CUBE_DETAIL_TWO(fmax) CUBE_DETAIL_TWO(copysign) CUBE_DETAIL_TWO(remainder)
CUBE_DETAIL_TWO(ldexp) CUBE_DETAIL_TWO(fdim)
    // clang-format on
    float fma(cube::detail::TracedArgument, cube::detail::AnyArgument, cube::detail::AnyArgument);
float fma(cube::detail::HostArgument, cube::detail::TracedArgument, cube::detail::AnyArgument);

#undef CUBE_DETAIL_TWO
#undef CUBE_DETAIL_ONE

} // namespace std
// NOLINTEND(bugprone-std-namespace-modification)
