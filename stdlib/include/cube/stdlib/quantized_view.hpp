#pragma once

// Quantized views, as a kernel builds them.

#include <cube/stdlib/quant_scheme.hpp>
#include <cube/stdlib/view.hpp>

namespace cube {

/// What a quantized view reads. Each view here has an entry for every element.
///
/// It is a parameter too, whose argument is a `QuantizedTensor`; a kernel may then change a part.
struct QuantizedParts {
  /// How it is quantized.
  QuantScheme scheme;
  /// The values' bits, unsigned; see `packed_fields`.
  View<const u32> fields;
  /// The blocks' scales, or else the tensor's; see `stored_scales` and `block_scale_layout`.
  std::optional<View<const f32>> scales = {};
  /// For the affine mode.
  std::optional<View<const i8>> zero_points = {};
  /// For the lookup mode. Without it, the scheme's table is compiled into the kernel.
  std::optional<Slice<const f32>> table = {};
  /// The factor of a scheme with two levels.
  std::optional<Var<f32>> global = {};
  /// The whole scale. With it, `scales` and `global` are never read.
  std::optional<Var<f32>> scale = {};
};

/// The fields of `bits` in each word, from the lowest on.
CUBE_API View<const u32> packed_fields(const View<const u32>& words, u32 bits);
CUBE_API View<const u32> packed_fields(const View<const u8>& bytes, u32 bits);

/// The scales of `type` that `bytes` hold.
CUBE_API View<const f32> stored_scales(const Slice<const u8>& bytes, ScaleType type);

/// The elements, dequantized as they are read. Throws if the scheme needs a part that is missing.
/// `converted<F>()` and `vectorized(width)` give it any float type.
CUBE_API View<const f32> quantized_view(const QuantizedParts& parts);

} // namespace cube
