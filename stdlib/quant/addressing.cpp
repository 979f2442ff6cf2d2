#include "stdlib/quant/addressing.hpp"

namespace cube {

using namespace detail;

namespace {

using Sizes = std::vector<Var<usize>>;

QuantFacts facts_of(const QuantLayout& layout) {
  return {layout.scheme, layout.per_word, layout.flat_block, layout.per_tensor ? 1U : 0U,
          layout.flat_words ? 1U : 0U};
}

} // namespace

Var<usize> TracedTiling::blocks_along(std::size_t axis) const {
  return (dims[axis] + extents[axis] - 1) / extents[axis];
}

Var<usize> TracedTiling::block_of(const Var<usize>& element) const {
  Var<usize> rest = element;
  Var<usize> block = 0;
  Var<usize> stride = 1;
  for (std::size_t axis = dims.size() - 1; axis > 0; --axis) {
    block += rest % dims[axis] / extents[axis] * stride;
    stride *= blocks_along(axis);
    rest /= dims[axis];
  }
  return block + rest / extents[0] * stride;
}

Var<usize> Addressing::words_per_row() const { return (columns + (per_word - 1)) / per_word; }

Var<usize> Addressing::scale_of(const Var<usize>& element) const {
  if (per_tensor != 0) return 0;
  return flat_block != 0 ? element / flat_block : tiling.block_of(element);
}

Var<usize> Addressing::field_of(const Var<usize>& element) const {
  if (flat_words != 0) return element;
  return element / columns * words_per_row() * per_word + element % columns;
}

void Parameter<TracedTiling>::bind(Binder& binder, const Tiling& tiling) {
  binder.bind<Sizes>(tiling.dims);
  binder.bind<Sizes>(tiling.extents);
}

TracedTiling Parameter<TracedTiling>::declare(const Tiling& tiling) {
  return {cube::declare<Sizes>(tiling.dims), cube::declare<Sizes>(tiling.extents)};
}

void Parameter<Addressing>::bind(Binder& binder, const QuantLayout& layout) {
  binder.comptime(facts_of(layout));
  // Field numbers count the padding, so they are what `usize` must hold.
  binder.bind<Var<usize>>(layout.words * layout.per_word);
  binder.bind<Var<usize>>(layout.elements);
  binder.bind<Var<usize>>(layout.columns);
  binder.bind<TracedTiling>(layout.tiling);
}

Addressing Parameter<Addressing>::declare(const QuantLayout& layout) {
  cube::declare<Var<usize>>(layout.words * layout.per_word);
  return {facts_of(layout), cube::declare<Var<usize>>(layout.elements),
          cube::declare<Var<usize>>(layout.columns), cube::declare<TracedTiling>(layout.tiling)};
}

} // namespace cube
