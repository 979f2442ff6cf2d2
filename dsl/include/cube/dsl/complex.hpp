#pragma once

// `std::complex` on the device. Products and quotients follow the plain formulas, as in CUDA's
// cuComplex.h: they do not recover an infinity from NaN parts.

#include <cube/dsl/compound.hpp>
#include <cube/dsl/math.hpp>

#include <complex>

namespace cube {

template <class F>
struct detail::Parts<std::complex<F>> : PartsAs<std::array<F, 2>> {};

template <class F>
class Var<std::complex<F>> : public detail::HeldAs<std::complex<F>, std::array<F, 2>> {
  static_assert(std::is_same_v<F, f32> || std::is_same_v<F, f64>,
                "a complex number has parts of f32 or f64");
  using Base = detail::HeldAs<std::complex<F>, std::array<F, 2>>;
  using Real = Var<F>;

public:
  Var() = default;
  Var(const std::complex<F>& value) : Var(value.real(), value.imag()) {}
  Var(const Real& re, const Real& im) {
    real(re);
    imag(im);
  }
  template <detail::Numeric X>
  Var(const X& re) : Var(Real(re), 0) {}
  explicit Var(const detail::Maker& make) : Base(make) {}

  /// The real part of a complex number.
  [[nodiscard]] Real real() const { return this->held_[0]; }
  /// Its imaginary part.
  [[nodiscard]] Real imag() const { return this->held_[1]; }
  void real(const Real& value) { this->held_[0] = value; }
  void imag(const Real& value) { this->held_[1] = value; }

private:
  friend Var operator-(const Var& z) { return {-z.real(), -z.imag()}; }
  friend Var operator+(const Var& a, const Var& b) {
    return {a.real() + b.real(), a.imag() + b.imag()};
  }
  friend Var operator-(const Var& a, const Var& b) {
    return {a.real() - b.real(), a.imag() - b.imag()};
  }
  friend Var operator*(const Var& a, const Var& b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }
  /// The divisor is scaled to about 1, so that its norm stays in range.
  friend Var operator/(const Var& a, const Var& b) {
    const Real size = max(abs(b.real()), abs(b.imag()));
    const Var unit = b / size;
    return a / size * conj(unit) / norm(unit);
  }

  // A real operand has no imaginary zero, which would change the sign of another or make NaN.
  template <detail::Numeric X>
  friend Var operator+(const Var& z, const X& x) {
    return {z.real() + x, z.imag()};
  }
  template <detail::Numeric X>
  friend Var operator+(const X& x, const Var& z) {
    return z + x;
  }
  template <detail::Numeric X>
  friend Var operator-(const Var& z, const X& x) {
    return {z.real() - x, z.imag()};
  }
  template <detail::Numeric X>
  friend Var operator-(const X& x, const Var& z) {
    return -z + x;
  }
  template <detail::Numeric X>
  friend Var operator*(const Var& z, const X& factor) {
    return {z.real() * factor, z.imag() * factor};
  }
  template <detail::Numeric X>
  friend Var operator*(const X& factor, const Var& z) {
    return z * factor;
  }
  template <detail::Numeric X>
  friend Var operator/(const Var& z, const X& divisor) {
    return {z.real() / divisor, z.imag() / divisor};
  }

#define CUBE_DETAIL_UPDATE(symbol)                                                                 \
  template <std::convertible_to<Var> X>                                                            \
  friend Var& operator symbol## = (Var & z, const X& other) {                                      \
    return z = z symbol other;                                                                     \
  }

  // clang-format off
  CUBE_DETAIL_UPDATE(+) CUBE_DETAIL_UPDATE(-) CUBE_DETAIL_UPDATE(*) CUBE_DETAIL_UPDATE(/)
#undef CUBE_DETAIL_UPDATE

  friend Var<bool> operator==(const Var& a, const Var& b) {
    return (a.real() == b.real()) & (a.imag() == b.imag());
  }
  // clang-format on
  friend Var<bool> operator!=(const Var& a, const Var& b) { return !(a == b); }

  friend Real real(const Var& z) { return z.real(); }
  friend Real imag(const Var& z) { return z.imag(); }
  friend Var conj(const Var& z) { return {z.real(), -z.imag()}; }
  friend Real norm(const Var& z) { return z.real() * z.real() + z.imag() * z.imag(); }
  friend Real arg(const Var& z) { return atan2(z.imag(), z.real()); }
};

/// The magnitude of a complex number.
template <class F>
Var<F> abs(const Var<std::complex<F>>& z, detail::Where where = detail::Where::current()) {
  return hypot(z.real(), z.imag(), where);
}

/// `radius * exp(i * angle)`.
template <detail::Numeric R, class F>
Var<std::complex<F>> polar(const R& radius, const Var<F>& angle,
                           detail::Where where = detail::Where::current()) {
  return {radius * cos(angle, where), radius * sin(angle, where)};
}

/// The exponential of a complex number.
template <class F>
Var<std::complex<F>> exp(const Var<std::complex<F>>& z,
                         detail::Where where = detail::Where::current()) {
  Var<std::complex<F>> result = polar(exp(z.real(), where), z.imag(), where);
  result.imag(select(z.imag() == 0, z.imag(), result.imag(), where));
  return result;
}

/// The root whose real part is not negative.
template <class F>
Var<std::complex<F>> sqrt(const Var<std::complex<F>>& z,
                          detail::Where where = detail::Where::current()) {
  const Var<F> larger = sqrt(abs(z, where) / 2 + abs(z.real()) / 2, where);
  const Var<F> smaller = select(larger == 0, 0, abs(z.imag()) / (2 * larger), where);
  const Var<bool> is_left = z.real() < 0;
  return {select(is_left, smaller, larger), copysign(select(is_left, larger, smaller), z.imag())};
}

/// Its principal logarithm.
template <class F>
Var<std::complex<F>> log(const Var<std::complex<F>>& z,
                         detail::Where where = detail::Where::current()) {
  return {log(abs(z, where), where), arg(z)};
}

} // namespace cube
