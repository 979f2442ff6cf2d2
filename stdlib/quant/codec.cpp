#include "stdlib/quant/codec.hpp"

#include <limits>

namespace cube::detail {
namespace {

/// Calls `use` with a zero of the element type that stores `type`.
template <class Use>
auto with_element(ScaleType type, Use use) {
  constexpr std::array elements{DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::ue8m0};
  return dispatch<f32, f16, bf16, e4m3, ue8m0>(elements.at(static_cast<std::size_t>(type)), use);
}

} // namespace

Var<f32> finite_maximum(const Var<Vector<f32>>& x) {
  // As integers, magnitudes keep their order, and infinity and NaN come after them all.
  const auto magnitude = bit_cast<u32>(x) & 0x7FFFFFFF;
  return bit_cast<f32>(reduce_max(select(magnitude < 0x7F800000, magnitude, 0)));
}

Var<f32> scale_for(const Var<f32>& maximum, const QuantScheme& scheme) {
  const Var<f32> quotient =
      div_exact(select(bit_cast<u32>(maximum) == 0, 1.0F, maximum), -scheme.min_value());
  // A quotient that underflows becomes the least positive number, so nothing is divided by zero.
  return bit_cast<f32>(max(bit_cast<u32>(quotient), 1));
}

Var<f32> load_scale(const Slice<const u8>& scales, const Var<usize>& index, ScaleType type) {
  return with_element(type, [&]<class S>(S /*zero*/) -> Var<f32> { return scales.as<S>()[index]; });
}

void store_scale(const Slice<u8>& scales, const Var<usize>& index, const Var<f32>& scale,
                 ScaleType type) {
  with_element(type, [&]<class S>(S /*zero*/) {
    // Devices differ in the NaN that a cast gives, so one is chosen here.
    scales.as<S>()[index] =
        select(isnan(scale), std::numeric_limits<f32>::quiet_NaN(), cast<S>(scale));
  });
}

Var<Vector<u32>> encode_words(const Var<Vector<f32>>& x, const Var<Vector<f32>>& scale,
                              const QuantScheme& scheme) {
  const u32 bits = scheme.bits();
  // The cast saturates infinity and takes NaN to zero.
  const auto values =
      clamp(cast<i32>(round_even(div_exact(x, scale))), scheme.min_value(), scheme.max_value());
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
