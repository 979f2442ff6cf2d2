// Calibration for blocks of any shape and size. A large block is shared among several units, and
// their maxima are reduced again by the same kernel.

#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"

#include <cube/stdlib/quantize.hpp>

namespace cube {

using namespace detail;

namespace {

constexpr std::size_t elements_per_unit = 256;

/// Unit `block * shares + share` takes every `shares`th element of its block.
template <class F>
void block_maxima(Slice<const F> input, Slice<f32> maxima, TracedTiling tiling,
                  Var<usize> block_size, Var<usize> shares) {
  const Var<usize> unit = absolute_pos();
  cube_if (unit >= maxima.len()) cube_terminate;

  const std::size_t rank = tiling.dims.size();
  std::vector<Var<usize>> corner(rank);
  Var<usize> block = unit / shares;
  for (std::size_t axis = rank; axis-- > 0;) {
    corner[axis] = block % tiling.blocks_along(axis) * tiling.extents[axis];
    block /= tiling.blocks_along(axis);
  }

  Var<f32> maximum = 0;
  cube_for (member, range(unit % shares, block_size, shares)) {
    Var<usize> rest = member;
    Var<usize> element = 0;
    Var<usize> stride = 1;
    Var<bool> exists = true;
    for (std::size_t axis = rank; axis-- > 0;) {
      const Var<usize> coordinate = corner[axis] + (axis == 0 ? rest : rest % tiling.extents[axis]);
      exists &= coordinate < tiling.dims[axis];
      element += coordinate * stride;
      stride *= tiling.dims[axis];
      rest /= tiling.extents[axis];
    }
    cube_if (exists) maximum = max(maximum, finite_maximum(cast<f32>(input[element])));
  }
  maxima[unit] = maximum;
}

void maxima_to_scales(Slice<const f32> maxima, Slice<f32> scales, Comptime<QuantScheme> scheme) {
  const Var<usize> block = absolute_pos();
  // An empty tensor has a scale but no maximum.
  cube_if (block < scales.len())
    scales[block] = scale_for(View<const f32>(maxima).read_checked(block), scheme);
}

template <class F>
Buffer<f32> find_maxima(const Stream& stream, const Buffer<F>& input, const Tiling& tiling) {
  const std::size_t shares = divide_up(tiling.block_size(), elements_per_unit);
  const Buffer<f32> maxima = stream.device().empty<f32>(tiling.blocks() * shares);
  launch<block_maxima<F>>(stream, Grid::cover(maxima.size()), input, maxima, tiling,
                          tiling.block_size(), shares);
  return shares == 1 ? maxima : find_maxima(stream, maxima, Tiling{{maxima.size()}, {shares}});
}

} // namespace

Buffer<f32> calibrate(const Stream& stream, const Floats& input, const Shape& shape,
                      const QuantScheme& scheme) {
  const QuantLayout layout(shape, scheme);
  layout.check_size("elements", input.size(), layout.elements);
  const Buffer<f32> maxima =
      input.visit([&](const auto& typed) { return find_maxima(stream, typed, layout.tiling); });
  Buffer<f32> scales = stream.device().empty<f32>(layout.blocks);
  launch<maxima_to_scales>(stream, Grid::cover(scales.size()), maxima, scales, scheme);
  return scales;
}

} // namespace cube
