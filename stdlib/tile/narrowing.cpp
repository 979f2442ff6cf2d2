#include "stdlib/tile/narrowing.hpp"

#include <cmath>

namespace cube::detail {
namespace {

/// Whether each weight is a multiple of 2^-24, as the subnormals of `f16` are.
bool is_on_f16_grid(const AnyOperand& weights) {
  if (weights.blocks) {
    const auto* entry = gguf_entry_of(weights.blocks->format);
    return entry != nullptr && entry->second != GgufType::mxfp4;
  }
  if (!weights.tensor)
    return weights.stored && (weights.stored == DType::f16 || is_integer(*weights.stored));
  const QuantScheme& scheme = weights.tensor->scheme();
  return scheme.is_integer() && scheme.mode() != QuantMode::lookup && !scheme.global_type() &&
         (scheme.scale_type() == ScaleType::f16 || scheme.scale_type() == ScaleType::ue4m3);
}

/// Under a layout, blocks are not known. A buffer has none, and eight weights stand for one.
std::size_t block_length(const AnyOperand& weights) {
  if (weights.blocks) return weights.blocks->format.values;
  if (!weights.tensor) return weights.stored ? 8 : 1;
  const Shape block = weights.tensor->scheme().block();
  return block.empty() ? 0 : block.back();
}

} // namespace

Narrowing Narrowing::of(const AnyOperand& weights, DType type) {
  if (!weights.view || weights.stored == type || is_on_f16_grid(weights)) return {};
  const auto group = static_cast<u32>(std::gcd<std::size_t>(block_length(weights), 32));
  if (type == DType::f16) return {.exponent = 8, .least_exponent = -14 - 8, .group = group};
  return {.least_exponent = -126, .group = group};
}

Var<Vector<f32>> Narrowing::prepared(const Var<Vector<f32>>& weights) const {
  if (group == 0) return weights;
  const u32 lanes = std::gcd(group, weights.width());
  std::vector<Var<Vector<f32>>> parts;
  for (u32 first = 0; first < weights.width(); first += lanes) {
    const Var<Vector<f32>> part = lanes_of(weights, first, lanes);
    const Var<f32> largest = features().subnormals
                                 ? reduce_max(abs(part))
                                 : bit_cast<f32>(reduce_max(bit_cast<u32>(part) & 0x7FFFFFFF));
    const Var<bool> is_lost = is_under(largest, std::ldexp(1.0, least_exponent));
    Var<Vector<f32>> scaled =
        exponent == 0 ? part : Var<Vector<f32>>(part * std::ldexp(1.0F, exponent));
    scaled[0] = select(is_lost, INFINITY, scaled[0]);
    parts.push_back(scaled);
  }
  return concat(parts);
}

Var<f32> Narrowing::raised(const Var<f32>& factor) const {
  return exponent == 0 ? factor : Var<f32>(factor * std::ldexp(1.0F, exponent));
}

Var<f32> Narrowing::restored(const Var<f32>& sum) const {
  return exponent == 0 ? sum : Var<f32>(sum * std::ldexp(1.0F, -exponent));
}

Var<bool> is_under(const Var<f32>& x, f64 limit) {
  const auto bits = std::bit_cast<u32>(static_cast<f32>(std::min(limit, 0x1p127)));
  return bit_cast<u32>(x) * 2 - 1 < std::max(bits, 1U) * 2 - 1;
}

} // namespace cube::detail
