#include "stdlib/quant/scales.hpp"

namespace cube {
namespace {

constexpr u32 magnitude_mask = 0x7FFFFFFF;
constexpr u32 infinity_bits = 0x7F800000;

/// Calls `use` with a zero of the element type that stores `type`.
template <class Use>
auto with_element(ScaleType type, Use use) {
  constexpr std::array elements{DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::ue8m0};
  return dispatch<f32, f16, bf16, e4m3, ue8m0>(elements.at(static_cast<std::size_t>(type)), use);
}

/// `a + b` of two magnitudes. Tiny ones are added at a size where none is subnormal.
Var<f32> exact_sum(const Var<f32>& a, const Var<f32>& b) {
  if (features().subnormals) return a + b;
  const Var<bool> is_tiny = max(bit_cast<u32>(a), bit_cast<u32>(b)) < std::bit_cast<u32>(0x1p-60F);
  const Var<f32> up = select<f32>(is_tiny, 0x1p64F, 1);
  return mul_exact(mul_exact(a, up) + mul_exact(b, up), select<f32>(is_tiny, 0x1p-64F, 1));
}

} // namespace

View<const f32> stored_scales(const Slice<const u8>& bytes, ScaleType type) {
  return with_element(type, [&]<class S>(S /*zero*/) {
    return View<const S>(bytes.as<S>()).template converted<f32>();
  });
}

namespace detail {

Extremes::Extremes(const Var<Vector<f32>>& x, const QuantScheme& scheme) {
  const auto bits = bit_cast<u32>(x);
  const auto magnitudes = bits & magnitude_mask;
  const auto finite = [&] { return select(magnitudes < infinity_bits, magnitudes, 0); };
  if (scheme.mode() == QuantMode::affine) {
    above = reduce_max(select(bits == magnitudes, finite(), 0));
    below = reduce_max(select(bits == magnitudes, 0, finite()));
    return;
  }
  above = reduce_max(magnitudes);
  cube_if (above >= infinity_bits) above = reduce_max(finite());
}

void Extremes::include(const Extremes& other) {
  above = max(above, other.above);
  below = max(below, other.below);
}

void Extremes::share(u32 group, const QuantScheme& scheme) {
  for (u32 distance = 1; distance < group; distance *= 2) {
    above = max(above, plane_shuffle_xor(above, distance));
    if (scheme.mode() == QuantMode::affine) below = max(below, plane_shuffle_xor(below, distance));
  }
}

Var<f32> bounded(const Var<f32>& scale) {
  const Var<u32> bits = bit_cast<u32>(scale) & magnitude_mask;
  return bit_cast<f32>(select(bits == infinity_bits, infinity_bits - 1, max(bits, 1)));
}

Var<f32> wanted_scale(const Extremes& extremes, const QuantScheme& scheme) {
  const Var<f32> above = bit_cast<f32>(extremes.above);
  const f32 steps = scheme.max_value() - scheme.min_value();
  const Var<f32> scale =
      scheme.mode() == QuantMode::affine
          ? exact_sum(div_exact(above, steps), div_exact(bit_cast<f32>(extremes.below), steps))
          : div_exact(above, largest_value(scheme));
  return bounded(
      bit_cast<f32>(select((extremes.above | extremes.below) == 0,
                           std::bit_cast<u32>(scale_of_zeros(scheme)), bit_cast<u32>(scale))));
}

Var<f32> global_for(const Var<f32>& largest, const QuantScheme& scheme) {
  return round_up(bounded(div_exact(largest, global_divisor(scheme.scale_type()))),
                  scheme.global_type().value_or(ScaleType::f32));
}

Var<Vector<f32>> effective_scale(const Var<Vector<f32>>& stored,
                                 const std::optional<Var<f32>>& global) {
  if (!global) return stored;
  const auto product = bit_cast<u32>(mul_exact(*global, stored));
  return bit_cast<f32>(select((product & magnitude_mask) == infinity_bits, product - 1, product));
}

BlockScale::BlockScale(const Var<f32>& wanted, const Var<u32>& below,
                       const std::optional<Var<f32>>& global, const QuantScheme& scheme)
    : stored(round_up(global ? bounded(div_exact(wanted, *global)) : wanted, scheme.scale_type())),
      divisor(global ? bounded(effective_scale(stored, global)[0]) : stored) {
  if (scheme.mode() != QuantMode::affine) return;
  const auto steps = static_cast<i32>(scheme.max_value() - scheme.min_value());
  zero = min(cast<i32>(round_even(div_exact(bit_cast<f32>(below), divisor))), steps) +
         static_cast<i32>(scheme.min_value());
}

void BlockScale::store(const Slice<u8>& scales, const Slice<u8>& zero_points,
                       const Var<usize>& index, const QuantScheme& scheme) const {
  store_scale(scales, index, stored, scheme.scale_type());
  if (scheme.mode() == QuantMode::affine) zero_points[index] = cast<u8>(zero);
}

void store_scale(const Slice<u8>& scales, const Var<usize>& index, const Var<f32>& scale,
                 ScaleType type) {
  with_element(type, [&]<class S>(S /*zero*/) {
    // Devices differ in the NaN that a cast gives, so one is chosen here.
    scales.as<S>()[index] =
        select(isnan(scale), std::numeric_limits<f32>::quiet_NaN(), cast<S>(scale));
  });
}

Var<f32> scale_in(const Var<Vector<u32>>& words, u32 number, ScaleType type) {
  return with_element(type,
                      [&]<class S>(S /*zero*/) { return cast<f32>(bit_cast<S>(words)[number]); });
}

std::optional<Var<f32>> load_global(const Slice<const u8>& bytes, const QuantScheme& scheme) {
  const std::optional<ScaleType> type = scheme.global_type();
  if (!type) return std::nullopt;
  return stored_scales(bytes, *type).read_unchecked(0);
}

} // namespace detail
} // namespace cube
