#pragma once

#include <cube/ir/error.hpp>

#include <bit>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace cube {
namespace detail {

/// A double that rounds to every narrower float as `value` itself would. Bits that a double cannot
/// hold are folded into the lowest bit that it can, which keeps a near-tie from becoming a tie.
template <class T>
constexpr double sticky_double(T value) {
  if constexpr (std::integral<T> && sizeof(T) == 8) {
    const auto rounded = static_cast<double>(value);
    if (rounded > -0x1p53 && rounded < 0x1p53) return rounded;
    constexpr T low = 0x7FF;
    return static_cast<double>((value & ~low) | ((value & low) != 0 ? low + 1 : 0));
  } else {
    return static_cast<double>(value);
  }
}

/// A 16-bit IEEE-style float on the host. It converts and compares; arithmetic is for kernels.
template <class Self, int MantissaBits>
class NarrowFloat {
public:
  constexpr NarrowFloat() = default;

  /// Rounds once, to nearest even. Overflow gives infinity.
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr explicit NarrowFloat(T value) : bits_(encode(sticky_double(value))) {}

  static constexpr Self from_bits(std::uint16_t bits) { return std::bit_cast<Self>(bits); }
  [[nodiscard]] constexpr std::uint16_t bits() const { return bits_; }

  constexpr explicit operator float() const {
    const std::uint32_t sign = (bits_ & 0x8000U) << 16U;
    const std::uint32_t moved = (bits_ & 0x7FFFU) << (23U - mantissa_bits);
    if ((bits_ & infinity) == infinity) return std::bit_cast<float>(sign | moved | 0x7F800000U);
    // The product corrects the exponent's bias, and normalizes a subnormal.
    return std::bit_cast<float>(sign | moved) * std::bit_cast<float>((254U - bias) << 23U);
  }
  constexpr explicit operator double() const { return static_cast<float>(*this); }

  friend constexpr bool operator==(Self a, Self b) { return float(a) == float(b); }
  friend constexpr auto operator<=>(Self a, Self b) { return float(a) <=> float(b); }

private:
  static constexpr unsigned mantissa_bits = MantissaBits;
  static constexpr unsigned bias = (1U << (14U - mantissa_bits)) - 1;
  static constexpr unsigned infinity = 0x7FFFU >> mantissa_bits << mantissa_bits;

  static constexpr std::uint16_t encode(double value) {
    constexpr std::uint64_t one = 1;
    constexpr std::uint64_t least_normal = 1024 - bias; // as a double's exponent field
    const auto source = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t exponent = source >> 52U & 0x7FFU;
    const std::uint64_t fraction = source & ((one << 52U) - 1);
    const std::uint64_t below = exponent < least_normal ? least_normal - exponent : 0;
    const std::uint64_t shift = 52 - mantissa_bits + below;

    std::uint64_t code = 0;
    if (exponent == 0x7FF && fraction != 0) {
      code = infinity | 1U << (mantissa_bits - 1);
    } else if (shift < 55) {
      const std::uint64_t digits = fraction | one << 52U;
      code = (digits + (one << (shift - 1)) - 1 + (digits >> shift & 1U)) >> shift;
      code += (exponent + below - least_normal) << mantissa_bits;
      if (code > infinity) code = infinity;
    }
    return static_cast<std::uint16_t>(source >> 63U << 15U | code);
  }

  std::uint16_t bits_ = 0;
};

} // namespace detail

/// IEEE binary16.
struct CUBE_API f16 : detail::NarrowFloat<f16, 10> {
  using NarrowFloat::NarrowFloat;
};

/// The upper half of an f32.
struct CUBE_API bf16 : detail::NarrowFloat<bf16, 7> {
  using NarrowFloat::NarrowFloat;
};

} // namespace cube
