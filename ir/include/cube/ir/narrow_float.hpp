#pragma once

// The floats narrower than f32, on the host. They convert and compare; arithmetic is for kernels.
// Nothing here depends on the thread's rounding mode, or on whether it flushes subnormals.

#include <bit>
#include <compare>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace cube {
namespace detail {

/// The same number. The processor's own conversion may take a subnormal for zero.
constexpr double widened(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  if (magnitude >= 1U << 23U) return value;
  return std::bit_cast<double>(std::uint64_t{bits >> 31U} << 63U |
                               std::bit_cast<std::uint64_t>(magnitude * 0x1p-149) << 1U >> 1U);
}

/// A double that rounds to every narrower float as `value` itself would. Bits that a double cannot
/// hold are folded into the lowest bit that it can, which keeps a near-tie from becoming a tie.
template <class T>
constexpr double sticky_double(T value) {
  if constexpr (std::integral<T> && sizeof(T) == 8) {
    const auto rounded = static_cast<double>(value);
    if (rounded > -0x1p53 && rounded < 0x1p53) return rounded;
    constexpr T low = 0x7FF;
    return static_cast<double>((value & ~low) | ((value & low) != 0 ? low + 1 : 0));
  } else if constexpr (std::is_same_v<T, float>) {
    return widened(value);
  } else {
    return static_cast<double>(value);
  }
}

/// A sign, an exponent and a mantissa, with subnormals.
struct FloatFormat {
  unsigned sign_bit;
  unsigned mantissa;
  /// The code of the largest finite value. Infinity, if there is one, and then NaNs follow it.
  unsigned largest;
  bool has_infinity;
  /// The code that a NaN becomes.
  unsigned nan;

  [[nodiscard]] constexpr unsigned bias() const { return (1U << (sign_bit - mantissa - 1)) - 1; }
  /// The code that a number too large becomes. Floats of 8 bits and fewer saturate.
  [[nodiscard]] constexpr unsigned overflow() const { return sign_bit < 8 ? largest : largest + 1; }

  /// Rounds to nearest even.
  [[nodiscard]] constexpr unsigned encode(double value) const {
    constexpr std::uint64_t one = 1;
    const std::uint64_t least_normal = 1024 - bias(); // as a double's exponent field
    const auto source = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t exponent = source >> 52U & 0x7FFU;
    const std::uint64_t fraction = source & ((one << 52U) - 1);
    if (exponent == 0x7FF && fraction != 0) return nan;

    const std::uint64_t below = exponent < least_normal ? least_normal - exponent : 0;
    const std::uint64_t shift = 52 - mantissa + below;
    std::uint64_t code = 0;
    if (shift < 55) {
      const std::uint64_t digits = fraction | one << 52U;
      code = (digits + (one << (shift - 1)) - 1 + (digits >> shift & 1U)) >> shift;
      code += (exponent + below - least_normal) << mantissa;
      if (code > largest) code = overflow();
    }
    return static_cast<unsigned>(source >> 63U << sign_bit | code);
  }

  [[nodiscard]] constexpr float decode(unsigned code) const {
    const std::uint32_t sign = code >> sign_bit << 31U;
    const std::uint32_t magnitude = code & ((1U << sign_bit) - 1);
    if (magnitude > largest) {
      return std::bit_cast<float>(
          sign | (has_infinity && magnitude == largest + 1 ? 0x7F800000U : 0x7FC00000U));
    }
    const std::uint32_t moved = magnitude << (23U - mantissa);
    if (magnitude >> mantissa != 0 || bias() == 127)
      return std::bit_cast<float>(sign | (moved + ((127U - bias()) << 23U)));
    const float step = std::bit_cast<float>((128U - bias() - mantissa) << 23U);
    const auto size = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * step);
    return std::bit_cast<float>(sign | size << 1U >> 1U);
  }
};

inline constexpr FloatFormat f32_format{31, 23, 0x7F7FFFFF, true, 0x7FC00000};
inline constexpr FloatFormat f16_format{15, 10, 0x7BFF, true, 0x7E00};
inline constexpr FloatFormat bf16_format{15, 7, 0x7F7F, true, 0x7FC0};
inline constexpr FloatFormat e4m3_format{7, 3, 0x7E, false, 0x7F};
inline constexpr FloatFormat e5m2_format{7, 2, 0x7B, true, 0x7F};
inline constexpr FloatFormat e2m3_format{5, 3, 0x1F, false, 0};
inline constexpr FloatFormat e3m2_format{5, 2, 0x1F, false, 0};
inline constexpr FloatFormat e2m1_format{3, 1, 0x7, false, 0};

/// The powers of two from 2^-127 to 2^127, and NaN.
struct PowerFormat {
  /// Rounds the magnitude up.
  static constexpr unsigned encode(double value) {
    constexpr std::uint64_t fraction = (std::uint64_t{1} << 52U) - 1;
    const std::uint64_t magnitude = std::bit_cast<std::uint64_t>(value) << 1U >> 1U;
    if (magnitude > std::uint64_t{0x7FF} << 52U) return 0xFF;
    const auto code = static_cast<int>((magnitude + fraction) >> 52U) - (1023 - 127);
    if (code < 0) return 0;
    return code > 0xFE ? 0xFE : static_cast<unsigned>(code);
  }

  static constexpr float decode(unsigned code) {
    if (code == 0) return std::bit_cast<float>(1U << 22U);
    return std::bit_cast<float>(code == 0xFF ? 0x7FC00000U : code << 23U);
  }
};

/// `Self` is incomplete here, and has no members of its own.
template <class Self, class Bits, auto Format>
class NarrowFloat {
public:
  /// Rounds once. `f16` and `bf16` overflow to infinity, and the others saturate.
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr explicit NarrowFloat(T value) // NOLINT(bugprone-crtp-constructor-accessibility)
      : bits_(static_cast<Bits>(Format.encode(sticky_double(value)))) {}
  constexpr NarrowFloat() = default; // NOLINT(bugprone-crtp-constructor-accessibility)

  static constexpr Self from_bits(Bits bits) { return std::bit_cast<Self>(bits); }
  [[nodiscard]] constexpr Bits bits() const { return bits_; }

  constexpr explicit operator float() const { return Format.decode(bits_); }
  constexpr explicit operator double() const { return widened(static_cast<float>(*this)); }

  friend constexpr bool operator==(Self a, Self b) { return double(a) == double(b); }
  friend constexpr std::partial_ordering operator<=>(Self a, Self b) {
    return double(a) <=> double(b);
  }

private:
  Bits bits_ = 0;
};

} // namespace detail

/// IEEE binary16.
struct f16 : detail::NarrowFloat<f16, std::uint16_t, detail::f16_format> {
  using NarrowFloat::NarrowFloat;
};

/// The upper half of an f32.
struct bf16 : detail::NarrowFloat<bf16, std::uint16_t, detail::bf16_format> {
  using NarrowFloat::NarrowFloat;
};

/// 8 bits, up to 448, with NaN and no infinity.
struct e4m3 : detail::NarrowFloat<e4m3, std::uint8_t, detail::e4m3_format> {
  using NarrowFloat::NarrowFloat;
};

/// 8 bits, up to 57344: the upper half of an f16.
struct e5m2 : detail::NarrowFloat<e5m2, std::uint8_t, detail::e5m2_format> {
  using NarrowFloat::NarrowFloat;
};

/// 6 bits, up to 7.5, in the low bits of a byte. It has no NaN and no infinity.
struct e2m3 : detail::NarrowFloat<e2m3, std::uint8_t, detail::e2m3_format> {
  using NarrowFloat::NarrowFloat;
};

/// The same, up to 28.
struct e3m2 : detail::NarrowFloat<e3m2, std::uint8_t, detail::e3m2_format> {
  using NarrowFloat::NarrowFloat;
};

/// 4 bits: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign. Memory holds it as `e2m1x2`.
struct e2m1 : detail::NarrowFloat<e2m1, std::uint8_t, detail::e2m1_format> {
  using NarrowFloat::NarrowFloat;
};

/// A power of two in 8 bits. It alone rounds upward.
struct ue8m0 : detail::NarrowFloat<ue8m0, std::uint8_t, detail::PowerFormat{}> {
  using NarrowFloat::NarrowFloat;
};

/// Two `e2m1` in a byte, the first in the low half. In a kernel, `bit_cast<e2m1>` gives them.
class e2m1x2 {
public:
  constexpr e2m1x2() = default;
  constexpr e2m1x2(e2m1 first, e2m1 second)
      : bits_(static_cast<std::uint8_t>((first.bits() & 0xFU) | unsigned{second.bits()} << 4U)) {}

  /// The pair that a byte holds.
  static constexpr e2m1x2 from_bits(std::uint8_t bits) { return std::bit_cast<e2m1x2>(bits); }
  /// Its byte.
  [[nodiscard]] constexpr std::uint8_t bits() const { return bits_; }
  /// The value in the low four bits.
  [[nodiscard]] constexpr e2m1 first() const { return e2m1::from_bits(bits_ & 0xFU); }
  /// The value in the high four bits.
  [[nodiscard]] constexpr e2m1 second() const { return e2m1::from_bits(bits_ >> 4U); }

  bool operator==(const e2m1x2&) const = default;

private:
  std::uint8_t bits_ = 0;
};

} // namespace cube
