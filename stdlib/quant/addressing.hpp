#pragma once

// A quantized tensor's layout as a kernel sees it.

#include "stdlib/quant/layout.hpp"

namespace cube {
namespace detail {

/// The members are those of `QuantLayout`. Sizes stay run-time values, so most shapes share a
/// kernel.
struct Addressing {
  QuantScheme scheme;
  u32 per_word;
  bool flat_words;
  Shape block;
  Extents dims;
  /// 1 for flat words.
  Extent packed_extent;
  Extent packed_stride;

  /// From an element's index to its block's.
  [[nodiscard]] SharedLayout scale_layout() const {
    return block.empty() ? tensor_scale_layout(dims[0]) : block_scale_layout(dims, block);
  }
  [[nodiscard]] Var<usize> words_along() const {
    return (packed_extent.value() + (per_word - 1)) / per_word;
  }
};

} // namespace detail

template <>
struct Parameter<detail::Addressing> {
  static void bind(Binder& binder, const detail::QuantLayout& layout) {
    binder.comptime(layout.scheme);
    binder.comptime(layout.flat_words);
    binder.comptime(layout.block);
    // Field numbers count the padding, so they are what `usize` must hold.
    binder.bind<Var<usize>>(fields(layout));
    for_each_extent(layout, [&](const ExtentArgument& extent) { binder.bind<Extent>(extent); });
  }

  static detail::Addressing declare(const detail::QuantLayout& layout) {
    cube::declare<Var<usize>>(fields(layout));
    Extents all;
    for_each_extent(layout, [&](const ExtentArgument& extent) {
      all.push_back(cube::declare<Extent>(extent));
    });
    return {layout.scheme,
            layout.per_word,
            layout.flat_words,
            layout.block,
            {all.begin() + 2, all.end()},
            all[0],
            all[1]};
  }

private:
  static std::size_t fields(const detail::QuantLayout& layout) {
    return layout.words * layout.per_word;
  }

  /// Only the factors that decide how vectors are read become comptime.
  template <class Use>
  static void for_each_extent(const detail::QuantLayout& layout, Use use) {
    use({layout.flat_words ? 1 : layout.packed_extent, fields(layout), layout.per_word});
    use({layout.flat_words ? 1 : layout.packed_stride, fields(layout), 1});
    for (std::size_t axis = 0; axis < layout.dims.size(); ++axis) {
      const bool is_row = axis != 0 && axis + 1 == layout.dims.size();
      use({layout.dims[axis], fields(layout), is_row ? layout.block.back() : 1});
    }
  }
};

} // namespace cube
