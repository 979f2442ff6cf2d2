#pragma once

// Values and scales to and from their stored bits, in a kernel.

#include <cube/core.hpp>
#include <cube/stdlib/quant_scheme.hpp>

namespace cube::detail {

/// The largest magnitude among the finite lanes, or zero.
Var<f32> finite_maximum(const Var<Vector<f32>>& x);

/// The scale, not yet rounded, of a block with this largest magnitude.
Var<f32> scale_for(const Var<f32>& maximum, const QuantScheme& scheme);

Var<f32> load_scale(const Slice<const u8>& scales, const Var<usize>& index, ScaleType type);
/// `scale` is a value of `type`, as `round_up` gives.
void store_scale(const Slice<u8>& scales, const Var<usize>& index, const Var<f32>& scale,
                 ScaleType type);

/// Whole words of `x / scale`.
Var<Vector<u32>> encode_words(const Var<Vector<f32>>& x, const Var<Vector<f32>>& scale,
                              const QuantScheme& scheme);

/// The value in a word's field.
Var<f32> decode_field(const Var<u32>& word, u32 field, const QuantScheme& scheme);

} // namespace cube::detail
