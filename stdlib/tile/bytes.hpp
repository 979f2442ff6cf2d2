#pragma once

// Unsigned bytes as `f16` or `bf16`, at one permutation and one operation for each pair.

#include <cube/core.hpp>

namespace cube::detail {

/// The factor that `bytes_less` leaves out.
template <class F>
inline constexpr f32 byte_unit = std::is_same_v<F, f16> ? 1 : 64;

/// The least `F` whose last digit is 1.
template <class F>
inline constexpr f32 whole_base = std::is_same_v<F, f16> ? 1024 : 128;

/// Without it, each operation is rounded by hand, so weights are better decoded in `f32`.
template <class F>
bool has_arithmetic() {
  return std::is_same_v<F, f16> ? features().f16_arithmetic : features().bf16_arithmetic;
}

/// Each byte as the low half of an `F`.
template <class F>
Var<Vector<F>> bytes_under(const Var<Vector<u32>>& words, u32 high_byte) {
  std::vector<Var<u32>> pairs;
  pairs.reserve(std::size_t{2} * words.width());
  for (u32 i = 0; i < 2 * words.width(); ++i)
    pairs.push_back(byte_permute(words[i / 2], high_byte, i % 2 == 0 ? 0x4140 : 0x4342));
  return bit_cast<F>(concat(pairs));
}

/// `whole_base + byte`, for bytes under `whole_base`.
template <class F>
Var<Vector<F>> raised_bytes(const Var<Vector<u32>>& words) {
  return bytes_under<F>(words, F(whole_base<F>).bits() >> 8U);
}

/// `(byte - zero) / byte_unit`, exactly, for a whole `zero` from 0 to 255. `bf16` needs subnormals.
template <class F>
Var<Vector<F>> bytes_less(const Var<Vector<u32>>& words, const Var<f32>& zero) {
  const FastMath exact(false);
  if constexpr (std::is_same_v<F, f16>) {
    return raised_bytes<F>(words) - cast<F>(whole_base<F> + zero);
  } else {
    // The first 256 numbers of `bf16` are the multiples of 2^-133.
    const u32 lanes = 4 * words.width();
    return fma(bytes_under<F>(words, 0), splat(Var<F>(F(0x1p127F)), lanes),
               splat(cast<F>(zero * -0x1p-6F), lanes));
  }
}

} // namespace cube::detail
