#pragma once

// A quantized tensor's layout as a kernel sees it.

#include "stdlib/quant/layout.hpp"

#include <cube/core.hpp>

namespace cube {
namespace detail {

struct TracedTiling {
  std::vector<Var<usize>> dims;
  std::vector<Var<usize>> extents;

  [[nodiscard]] Var<usize> blocks_along(std::size_t axis) const;
  /// The block that an element lies in.
  [[nodiscard]] Var<usize> block_of(const Var<usize>& element) const;
};

/// What a kernel is specialized on. Sizes stay run-time values, so most shapes share a kernel.
struct QuantFacts {
  QuantScheme scheme;
  u32 per_word;
  u32 flat_block;
  u32 per_tensor;
  u32 flat_words;
};

struct Addressing : QuantFacts {
  Var<usize> elements;
  Var<usize> columns;
  TracedTiling tiling;

  [[nodiscard]] Var<usize> words_per_row() const;
  /// The index of an element's scale.
  [[nodiscard]] Var<usize> scale_of(const Var<usize>& element) const;
  /// An element's number if each row were padded to whole words.
  [[nodiscard]] Var<usize> field_of(const Var<usize>& element) const;
};

} // namespace detail

template <>
struct Parameter<detail::TracedTiling> {
  static void bind(Binder& binder, const detail::Tiling& tiling);
  static detail::TracedTiling declare(const detail::Tiling& tiling);
};

template <>
struct Parameter<detail::Addressing> {
  static void bind(Binder& binder, const detail::QuantLayout& layout);
  static detail::Addressing declare(const detail::QuantLayout& layout);
};

} // namespace cube
