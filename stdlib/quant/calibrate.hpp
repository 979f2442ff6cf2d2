#pragma once

#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quantize.hpp>

namespace cube::detail {

/// The words that calibration works in. The first is the largest of the wanted scales. Then each
/// block has its two `Extremes` and its wanted scale.
struct Statistics {
  static constexpr u32 per_block = 3;
  static constexpr std::size_t words(std::size_t blocks) { return 1 + per_block * blocks; }
};

/// Stores the global factor: the one given, or else the one for the first word of `statistics`.
void write_global(const Stream& stream, const QuantState& output, const Buffer<u32>& statistics,
                  std::optional<f32> given);

inline Var<usize> record_of(const Var<usize>& block) { return block * Statistics::per_block + 1; }

/// Stores the scales of another tool's rule, from the blocks' `Extremes` in `statistics`.
void write_scales_by_rule(const Stream& stream, const Buffer<u32>& statistics,
                          const QuantState& output, const Calibration& calibration);

void clear_statistics(const Stream& stream, const Buffer<u32>& statistics);

/// Stores all of `output` but its values, for blocks of any shape and size.
void write_scales(const Stream& stream, const Floats& input, const QuantState& output,
                  const Calibration& calibration);

/// Calibrates and quantizes with each block in registers, and gives true; or gives false if the
/// blocks do not suit that.
bool quantize_fused(const Stream& stream, const Floats& input, const QuantState& output,
                    std::optional<f32> global);

} // namespace cube::detail
