// Rounding works on f32 bits, so it needs no hardware support for the scale's type.

#include <cube/core.hpp>
#include <cube/stdlib/rounding.hpp>

#include <cmath>

namespace cube {
namespace {

struct ScaleFormat {
  f32 largest;
  /// Low bits of an f32 that the type lacks.
  u32 dropped;
  /// Below `least_normal` the values are multiples of `quantum`. Zero if dropping bits covers that.
  f32 least_normal = 0;
  f32 quantum = 0;
  f32 least = 0;

  [[nodiscard]] u32 dropped_mask() const { return (1U << dropped) - 1; }
};

constexpr u32 magnitude_mask = 0x7FFFFFFF;
constexpr u32 infinity_bits = 0x7F800000;

u32 bits_of(f32 value) { return std::bit_cast<u32>(value); }

ScaleFormat format_of(ScaleType type) {
  switch (type) {
  case ScaleType::f32: return {INFINITY, 0};
  case ScaleType::f16: return {65504.0F, 13, 0x1p-14F, 0x1p-24F};
  case ScaleType::bf16: return {0x1.FEp127F, 16};
  case ScaleType::ue4m3: return {448.0F, 20, 0x1p-6F, 0x1p-9F};
  case ScaleType::ue8m0: return {0x1p127F, 23, 0, 0, 0x1p-127F};
  }
  throw Error("this number is not a ScaleType");
}

} // namespace

f32 round_up(f32 scale, ScaleType type) {
  const ScaleFormat format = format_of(type);
  const u32 bits = bits_of(scale) & magnitude_mask;
  const auto magnitude = std::bit_cast<f32>(bits);
  if (bits > infinity_bits) return magnitude;
  if (bits >= bits_of(format.largest)) return format.largest;
  if (bits <= bits_of(format.least)) return format.least;
  if (bits <= bits_of(format.quantum)) return format.quantum;
  if (bits < bits_of(format.least_normal))
    return std::ceil(magnitude / format.quantum) * format.quantum;
  return std::bit_cast<f32>((bits + format.dropped_mask()) & ~format.dropped_mask());
}

Var<f32> round_up(const Var<f32>& scale, ScaleType type) {
  const ScaleFormat format = format_of(type);
  const Var<u32> bits = bit_cast<u32>(scale) & magnitude_mask;
  if (format.dropped == 0) return bit_cast<f32>(bits);

  Var<u32> result =
      min((bits + format.dropped_mask()) & ~format.dropped_mask(), bits_of(format.largest));
  if (format.quantum != 0) {
    const Var<f32> steps =
        ceil(bit_cast<f32>(max(bits, bits_of(format.quantum))) * (1 / format.quantum));
    result =
        select(bits < bits_of(format.least_normal), bit_cast<u32>(steps * format.quantum), result);
  }
  result = select(bits <= bits_of(format.least), bits_of(format.least), result);
  return bit_cast<f32>(select(bits > infinity_bits, bits, result));
}

} // namespace cube
