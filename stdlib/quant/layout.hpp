#pragma once

// What the kernels and the host reference agree on: sizes, and the constants of a scheme.

#include "stdlib/shapes.hpp"

#include <cube/stdlib/quantized_tensor.hpp>

namespace cube::detail {

/// Where the values and the scales of a quantized tensor lie. A word is a `u32` or a byte.
struct QuantLayout {
  /// Throws if the scheme makes no sense, or does not suit the shape.
  QuantLayout(const Shape& tensor_shape, const QuantScheme& tensor_scheme);

  /// Throws unless a buffer, which `what` names, has `expected` items.
  void check_size(const char* what, std::size_t size, std::size_t expected) const;
  template <class Bytes>
  void check_sizes(const QuantizedData<Bytes>& data) const {
    check_size("bytes of values", data.values.size(), sizes.values);
    check_size("bytes of scales", data.scales.size(), sizes.scales);
    check_size("bytes for its global level", data.global.size(), sizes.global);
    check_size("zero points", data.zero_points.size(), sizes.zero_points);
  }
  /// Throws unless the choices of a `Calibration` go with the scheme and with each other.
  void check_calibration(const std::optional<std::pair<f32, f32>>& range,
                         std::optional<std::size_t> scales, std::optional<f32> global) const;
  /// The same for its rule. `chooses_scales` is whether it has a range, scales or a search.
  void check_rule(ScaleRule rule, bool chooses_scales) const;

  QuantScheme scheme;
  Shape shape;
  Shape values_shape;
  Shape scales_shape;
  QuantizedData<std::size_t> sizes{};
  std::size_t elements;
  std::size_t words = 0;
  std::size_t blocks = 0;
  u32 word_bytes;
  u32 per_word;
  /// The packed axis's extent, and the elements from one of its positions to the next.
  std::size_t packed_extent = 1;
  std::size_t packed_stride = 1;
  /// Whether element `i` is field `i`.
  bool flat_words = false;
  /// The shape and the block, with the axes that no block spans merged. No block without blocks.
  Shape dims;
  Shape block;
};

inline std::array<Region, 4> parts_of(const QuantizedBuffers& buffers) {
  return {buffers.values, buffers.scales, buffers.global, buffers.zero_points};
}

/// A number of `f16` or `bf16` must come back finite in that type. These are the least magnitudes
/// that round to infinity there.
inline constexpr f32 f16_overflow = 65520;
inline constexpr f32 bf16_overflow = 0x1.FFp127F;

/// The scale that a block of zeros wants. Under a global factor it must not be the largest.
f32 scale_of_zeros(const QuantScheme& scheme);

struct QuantState {
  QuantLayout layout;
  QuantizedBuffers buffers;
  /// Under lookup: the table, and then the two lists of `TableOrder`.
  Buffer<f32> tables;
  /// Enough for calibrating one block, or a global factor; see `Statistics`.
  Buffer<u32> scratch;
};

u32 bytes_of(ScaleType type);

/// The larger magnitude of the range of the values.
f32 largest_value(const QuantScheme& scheme);

/// What the largest of the blocks' scales is divided by, to give the global factor.
f32 global_divisor(ScaleType block_type);

/// A table's entries in rising order. A number goes to the first whose limit it is not above.
struct TableOrder {
  explicit TableOrder(std::span<const f32> table);

  std::vector<f32> limits;
  std::vector<u32> fields;
};

/// What the nibbles of GGUF's IQ4_NL and IQ4_XS stand for.
inline constexpr std::array<i8, 16> iq4_table{-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

/// A search tries a block's scale times each of these. Of equal errors the first wins.
inline constexpr std::array search_factors{1.0F, 0.975F, 0.95F, 0.925F, 0.9F,  0.85F, 0.8F, 0.75F,
                                           0.7F, 0.6F,   0.5F,  1.025F, 1.05F, 1.1F,  1.2F, 1.5F};
/// Errors are summed as integers, so that the order does not matter. This many steps make up the
/// block's largest magnitude, and no error counts for more than twice that.
inline constexpr f32 search_steps = 0x1p18F;

} // namespace cube::detail
