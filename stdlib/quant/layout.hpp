#pragma once

#include <cube/stdlib/quant_scheme.hpp>

namespace cube::detail {

constexpr std::size_t divide_up(std::size_t a, std::size_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

/// A row-major box cut into blocks, with the axes that no block spans merged into one.
struct Tiling {
  Shape dims;
  /// Never larger than the dims, nor zero.
  Shape extents;

  [[nodiscard]] std::size_t blocks() const;
  [[nodiscard]] std::size_t block_size() const;
};

/// Where the values and the scales of a quantized tensor lie.
struct QuantLayout {
  /// Throws if the scheme does not suit the shape.
  QuantLayout(const Shape& tensor_shape, const QuantScheme& tensor_scheme);

  /// Throws unless a buffer, which `what` names, has `expected` items.
  void check_size(const char* what, std::size_t size, std::size_t expected) const;

  [[nodiscard]] std::size_t values_bytes() const { return words * sizeof(u32); }
  [[nodiscard]] std::size_t scales_bytes() const { return blocks * scale_bytes; }

  QuantScheme scheme;
  Shape shape;
  Shape values_shape;
  Shape scales_shape;
  Tiling tiling;
  std::size_t elements;
  std::size_t columns;
  std::size_t words;
  std::size_t blocks;
  u32 per_word;
  u32 scale_bytes;
  bool per_tensor;
  /// Whether no row is padded, so that the words are one run.
  bool flat_words;
  /// If the elements are one run of whole blocks, a block's length; else 0.
  u32 flat_block = 0;
  /// A row is made of runs of this many elements that each have one scale. 0 for any number.
  std::size_t scale_run = 0;
};

} // namespace cube::detail
