#pragma once

// Scales in a kernel. Magnitudes are compared by their bits, and multiplied and divided exactly, so
// a device that flushes subnormals gives the same answer.

#include "stdlib/quant/layout.hpp"

namespace cube::detail {

/// The bits of the largest finite magnitudes above and below zero. Only the affine mode tells them
/// apart; otherwise `above` has both.
struct Extremes {
  Extremes() = default;
  Extremes(const Var<u32>& high, const Var<u32>& low) : above(high), below(low) {}
  Extremes(const Var<Vector<f32>>& x, const QuantScheme& scheme);

  void include(const Extremes& other);
  /// Includes those of the `group` of neighbouring units, which is a power of 2.
  void share(u32 group, const QuantScheme& scheme);

  Var<u32> above;
  Var<u32> below;
};

/// `scale`'s magnitude, kept from zero and from infinity.
Var<f32> bounded(const Var<f32>& scale);

/// The scale that a block asks for.
Var<f32> wanted_scale(const Extremes& extremes, const QuantScheme& scheme);

/// The global factor, rounded to its type, from the largest of the wanted scales.
Var<f32> global_for(const Var<f32>& largest, const QuantScheme& scheme);

/// `global * stored`, kept from infinity.
Var<Vector<f32>> effective_scale(const Var<Vector<f32>>& stored,
                                 const std::optional<Var<f32>>& global);

/// How one block is quantized.
struct BlockScale {
  BlockScale(const Var<f32>& wanted, const Var<u32>& below, const std::optional<Var<f32>>& global,
             const QuantScheme& scheme);

  /// Writes the scale and the zero point of block `index`.
  void store(const Slice<u8>& scales, const Slice<u8>& zero_points, const Var<usize>& index,
             const QuantScheme& scheme) const;

  Var<f32> stored;
  /// What the elements are divided by.
  Var<f32> divisor;
  Var<i32> zero;
};

/// `scale` is a value of `type`, as `round_up` gives.
void store_scale(const Slice<u8>& scales, const Var<usize>& index, const Var<f32>& scale,
                 ScaleType type);

/// The scheme's global factor, if it has one.
std::optional<Var<f32>> load_global(const Slice<const u8>& bytes, const QuantScheme& scheme);

/// One of the scales that these words hold.
Var<f32> scale_in(const Var<Vector<u32>>& words, u32 number, ScaleType type);

} // namespace cube::detail
