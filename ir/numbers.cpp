#include "ir/float_mode.hpp"

#include <cube/ir/number.hpp>

#include <array>
#include <charconv>
#include <cmath>

namespace cube::detail {
namespace {

template <class Fn>
auto visit(Number number, Fn&& fn) {
  if (number.type == DType::f64) return fn(std::bit_cast<double>(number.bits));
  if (number.type == DType::i64) return fn(static_cast<i64>(number.bits));
  return fn(number.bits);
}

std::optional<u64> encode_real(Number number, const FloatFormat& format) {
  const double value = visit(number, [](auto given) { return sticky_double(given); });
  if (std::isnan(value) && format.sign_bit == 31)
    return std::bit_cast<u32>(static_cast<f32>(value));
  const unsigned code = format.encode(value);
  const bool is_infinite = (code & ((1U << format.sign_bit) - 1)) == format.overflow();
  if (is_infinite && !std::isinf(value)) return std::nullopt;
  return code;
}

u64 encode_double(Number number) {
  if (number.type == DType::f64) return number.bits;
  const DefaultFloatMode mode;
  return visit(number, [](auto value) {
    // This keeps the conversion between the two changes of mode.
    const volatile auto given = value;
    const volatile auto rounded = static_cast<double>(given);
    return std::bit_cast<u64>(double{rounded});
  });
}

/// A small float saturates, so the range is checked before it is rounded.
template <class F>
std::optional<u64> encode_small(Number number) {
  return visit(number, [](auto value) -> std::optional<u64> {
    const auto wide = static_cast<double>(value);
    const bool too_large = std::abs(wide) > static_cast<double>(F(HUGE_VAL));
    if (too_large || (std::is_same_v<F, ue8m0> && wide < 0)) return std::nullopt;
    return F(value).bits();
  });
}

std::optional<u64> encode_integer(Number number, DType type) {
  if (number.type == DType::f64) {
    const auto value = std::bit_cast<double>(number.bits);
    const bool is_fraction = number.bits << 1U != 0 && std::abs(value) < 1;
    if (is_fraction || value != std::trunc(value) || value < -0x1p63 || value >= 0x1p64)
      return std::nullopt;
    number = value < 0 ? Number::of(static_cast<i64>(value)) : Number::of(static_cast<u64>(value));
  }
  const u64 mask = type == DType::boolean ? 1 : ~u64{0} >> (64 - info(type).bits);
  const u64 largest = is_signed(type) ? mask >> 1U : mask;
  const bool negative = number.type == DType::i64 && static_cast<i64>(number.bits) < 0;
  const bool fits = negative ? is_signed(type) && ~number.bits <= largest : number.bits <= largest;
  if (!fits) return std::nullopt;
  return number.bits & mask;
}

} // namespace

std::optional<u64> encode(Number number, DType type) {
  switch (type) {
  case DType::f16: return encode_real(number, f16_format);
  case DType::bf16: return encode_real(number, bf16_format);
  case DType::f32: return encode_real(number, f32_format);
  case DType::f64: return encode_double(number);
  case DType::e4m3: return encode_small<e4m3>(number);
  case DType::e5m2: return encode_small<e5m2>(number);
  case DType::e2m1: return encode_small<e2m1>(number);
  case DType::ue8m0: return encode_small<ue8m0>(number);
  case DType::e2m3: return encode_small<e2m3>(number);
  case DType::e3m2: return encode_small<e3m2>(number);
  default: return encode_integer(number, type);
  }
}

std::string to_string(Number number) {
  return visit(number, [](auto value) {
    std::array<char, 32> text{};
    return std::string(text.data(),
                       std::to_chars(text.data(), text.data() + text.size(), value).ptr);
  });
}

} // namespace cube::detail
