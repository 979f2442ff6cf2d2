#include "stdlib/quant/layout.hpp"

#include <algorithm>
#include <numeric>

namespace cube::detail {
namespace {

std::size_t volume(const Shape& shape) {
  // An empty tensor's other axes are multiplied too, so they must be as sound as any.
  constexpr double most_elements = 0x1p60;
  double bound = 1;
  for (const std::size_t dim : shape) bound *= static_cast<double>(std::max<std::size_t>(dim, 1));
  if (bound > most_elements)
    throw Error("the shape " + to_string(shape) + " has too many elements");
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

u32 bytes_of(ScaleType type) {
  if (type == ScaleType::f32) return 4;
  return type == ScaleType::f16 || type == ScaleType::bf16 ? 2 : 1;
}

} // namespace

std::size_t Tiling::blocks() const {
  std::size_t count = 1;
  for (std::size_t axis = 0; axis < dims.size(); ++axis)
    count *= divide_up(dims[axis], extents[axis]);
  return count;
}

std::size_t Tiling::block_size() const { return volume(extents); }

QuantLayout::QuantLayout(const Shape& tensor_shape, const QuantScheme& tensor_scheme)
    : scheme(tensor_scheme), shape(tensor_shape), values_shape(shape),
      scales_shape(shape.size(), 1), elements(volume(shape)),
      columns(shape.empty() ? 1 : shape.back()), per_word(32 / scheme.bits()),
      scale_bytes(bytes_of(scheme.scale_type())), per_tensor(scheme.block().empty()),
      flat_words(columns % per_word == 0) {
  Shape block = scheme.block();
  if (block.size() > shape.size()) {
    throw Error("the block " + to_string(block) + " has more axes than the shape " +
                to_string(shape));
  }
  if (!shape.empty()) values_shape.back() = divide_up(columns, per_word);
  words = volume(values_shape);

  if (per_tensor) {
    tiling = {{elements}, {std::max<std::size_t>(elements, 1)}};
  } else {
    block.insert(block.begin(), shape.size() - block.size(), 1);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      scales_shape[axis] = divide_up(shape[axis], block[axis]);
      const std::size_t extent = std::clamp<std::size_t>(shape[axis], 1, block[axis]);
      if (!tiling.dims.empty() && tiling.extents.back() == 1 && shape[axis] % extent == 0) {
        tiling.dims.back() *= shape[axis];
        tiling.extents.back() = extent;
      } else {
        tiling.dims.push_back(shape[axis]);
        tiling.extents.push_back(extent);
      }
    }
    const bool is_flat =
        tiling.dims.size() == 1 && tiling.extents[0] == block.back() && columns % block.back() == 0;
    flat_block = is_flat ? static_cast<u32>(block.back()) : 0;
    scale_run = std::gcd(columns, block.back());
  }
  blocks = volume(scales_shape);
}

void QuantLayout::check_size(const char* what, std::size_t size, std::size_t expected) const {
  if (size == expected) return;
  throw Error("a tensor of shape " + to_string(shape) + " (" + scheme.name() + ") needs " +
              std::to_string(expected) + ' ' + what + ", but the buffer has " +
              std::to_string(size));
}

} // namespace cube::detail
