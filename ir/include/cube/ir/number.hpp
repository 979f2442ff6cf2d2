#pragma once

#include <cube/ir/elements.hpp>

#include <optional>
#include <string>

namespace cube::detail {

/// A host number of any type, kept exactly.
struct Number {
  /// `i64`, `u64`, `f64` or `boolean`.
  DType type = DType::u64;
  u64 bits = 0;

  template <class T>
  static constexpr Number of(T value) {
    if constexpr (std::is_enum_v<T>) {
      return of(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (std::is_same_v<T, bool>) {
      return {DType::boolean, value ? 1U : 0U};
    } else if constexpr (std::signed_integral<T>) {
      return {DType::i64, static_cast<u64>(i64{value})};
    } else if constexpr (std::integral<T> || std::is_same_v<T, usize>) {
      return {DType::u64, static_cast<u64>(value)};
    } else if constexpr (std::is_same_v<T, e2m1x2>) {
      return {DType::u64, value.bits()};
    } else if constexpr (std::is_same_v<T, float>) {
      return {DType::f64, std::bit_cast<u64>(widened(value))};
    } else {
      return {DType::f64, std::bit_cast<u64>(static_cast<double>(value))};
    }
  }
};

/// The bits of `number` as a `type`, or nothing if it does not fit. A float type takes any number
/// within its range, and rounds it.
CUBE_API std::optional<u64> encode(Number number, DType type);

CUBE_API std::string to_string(Number number);

} // namespace cube::detail
