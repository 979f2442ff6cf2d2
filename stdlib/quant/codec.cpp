#include "stdlib/quant/codec.hpp"

#include <limits>

namespace cube::detail {
namespace {

// A normal ue4m3 is the top of an f32, with the exponent's bias 7 in place of 127.
constexpr u32 ue4m3_shift = 20;
constexpr u32 ue4m3_rebias = (127 - 7) << 3U;
constexpr u32 ue4m3_least_normal = 8;
constexpr u32 ue4m3_nan = 0x7F;
constexpr f32 ue4m3_quantum = 0x1p-9F;

constexpr u32 ue8m0_shift = 23;
constexpr u32 ue8m0_nan = 0xFF;
constexpr f32 nan = std::numeric_limits<f32>::quiet_NaN();

} // namespace

Var<f32> finite_maximum(const Var<Vector<f32>>& x) {
  // As integers, magnitudes keep their order, and infinity and NaN come after them all.
  const auto magnitude = bit_cast<u32>(x) & 0x7FFFFFFF;
  return bit_cast<f32>(reduce_max(select(magnitude < 0x7F800000, magnitude, 0)));
}

Var<f32> scale_for(const Var<f32>& maximum, const QuantScheme& scheme) {
  const Var<f32> quotient =
      select(bit_cast<u32>(maximum) == 0, 1.0F, maximum) / -scheme.min_value();
  // A quotient that underflows becomes the least positive number, so nothing is divided by zero.
  return bit_cast<f32>(max(bit_cast<u32>(quotient), 1));
}

Var<f32> load_scale(const Slice<const u8>& scales, const Var<usize>& index, ScaleType type) {
  if (type == ScaleType::f32) return scales.as<f32>()[index];
  if (type == ScaleType::f16) return scales.as<f16>()[index];
  if (type == ScaleType::bf16) return scales.as<bf16>()[index];
  Var<u32> code = scales[index];
  if (type == ScaleType::ue8m0) {
    return select(code == ue8m0_nan, nan,
                  select(code == 0, 0x1p-127F, bit_cast<f32>(code << ue8m0_shift)));
  }
  code &= ue4m3_nan;
  const Var<f32> normal =
      select(code == ue4m3_nan, nan, bit_cast<f32>((code + ue4m3_rebias) << ue4m3_shift));
  return select(code < ue4m3_least_normal, cast<f32>(code) * ue4m3_quantum, normal);
}

void store_scale(const Slice<u8>& scales, const Var<usize>& index, const Var<f32>& scale,
                 ScaleType type) {
  // Devices differ in the NaN that a cast gives, so one is chosen here.
  const auto narrowed = [&]<class F>(F /*type*/) {
    scales.as<u16>()[index] = select(isnan(scale), F(nan).bits(), bit_cast<u16>(cast<F>(scale)));
  };
  const Var<u32> bits = bit_cast<u32>(scale);
  switch (type) {
  case ScaleType::f32: scales.as<f32>()[index] = scale; break;
  case ScaleType::f16: narrowed(f16()); break;
  case ScaleType::bf16: narrowed(bf16()); break;
  case ScaleType::ue8m0: scales[index] = cast<u8>(bits >> ue8m0_shift); break;
  case ScaleType::ue4m3:
    scales[index] = cast<u8>(select(scale < ue4m3_least_normal * ue4m3_quantum,
                                    cast<u32>(scale * (1 / ue4m3_quantum)),
                                    min((bits >> ue4m3_shift) - ue4m3_rebias, ue4m3_nan)));
    break;
  }
}

Var<Vector<u32>> encode_words(const Var<Vector<f32>>& x, const Var<Vector<f32>>& scale,
                              const QuantScheme& scheme) {
  const u32 bits = scheme.bits();
  // The cast saturates infinity and takes NaN to zero.
  const auto values =
      clamp(cast<i32>(round_even(x / scale)), scheme.min_value(), scheme.max_value());
  const auto fields = bit_cast<u32>(values) & ((1U << bits) - 1);
  std::vector<Var<u32>> words(x.width() * bits / 32);
  for (u32 lane = 0; lane < x.width(); ++lane)
    words[lane * bits / 32] |= fields[lane] << (lane * bits % 32);
  return concat(words);
}

Var<f32> decode_field(const Var<u32>& word, u32 field, const QuantScheme& scheme) {
  const u32 bits = scheme.bits();
  return cast<f32>(bit_cast<i32>(word << (32 - (field + 1) * bits)) >> (32 - bits));
}

} // namespace cube::detail
