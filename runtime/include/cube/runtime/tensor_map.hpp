#pragma once

#include <cube/dsl/async.hpp>
#include <cube/runtime/tensor.hpp>

namespace cube {

/// The places of a filter's first tap along one axis of an image.
struct FilterPlaces {
  /// The first is so far before the image, up to 128.
  std::size_t padding = 0;
  /// Their number. The last is within 127 of the image's last.
  std::size_t count = 1;
  /// From one to the next, up to 8.
  std::size_t stride = 1;
};

namespace detail {

/// Why the tensor can have no map; null if it can.
CUBE_API const char* obstacle_to_map(const Memory& memory, const Shape& shape, const Shape& strides,
                                     u32 element_bytes);

CUBE_API MappedTensor map_tensor(const Memory& memory, const Shape& shape, const Shape& strides,
                                 u32 element_bytes, u32 rows, u32 columns);

/// Why an axis of this size can have no im2col map; null if it can.
CUBE_API const char* obstacle_to_places(std::size_t size, const FilterPlaces& places);

CUBE_API MappedTensor map_patches(MappedTensor map, const FilterPlaces& down,
                                  const FilterPlaces& across);

} // namespace detail

/// The argument for a `TensorMap`; see `tensor_map`.
template <class T>
class TensorMapArgument {
public:
  TensorMapArgument(Buffer<T> buffer, const detail::MappedTensor& map, u32 columns)
      : buffer_(std::move(buffer)), map_(map), columns_(columns) {}

private:
  template <class P>
  friend struct Parameter;

  Buffer<T> buffer_;
  detail::MappedTensor map_;
  u32 columns_;
};

/// Whether the tensor has 2 to 5 axes, none empty, and rows that are contiguous and start at
/// multiples of 16 bytes.
template <class T>
bool is_mappable(const TensorBuffer<T>& tensor) {
  return detail::obstacle_to_map(memory_of(tensor.buffer()), tensor.shape(), tensor.strides(),
                                 sizeof(T)) == nullptr;
}

/// A map for copies of `rows` x `columns` along the tensor's last two axes, to or from a `Tile` of
/// that shape, with its swizzle. `rows` is at most 256.
template <class T>
TensorMapArgument<T> tensor_map(const TensorBuffer<T>& tensor, u32 rows, u32 columns) {
  return {tensor.buffer(),
          detail::map_tensor(memory_of(tensor.buffer()), tensor.shape(), tensor.strides(),
                             sizeof(T), rows, columns),
          columns};
}

/// A map for the patches of a convolution, from a tensor of images x height x width x channels. The
/// corner of a copy has six coordinates: the image, the place down and across, the first channel,
/// and the tap's offsets down and across, each up to 255. Its `rows` are those of the places that
/// follow, across, down and into the next image.
template <class T>
TensorMapArgument<T> im2col_map(const TensorBuffer<T>& tensor, u32 rows, u32 columns,
                                const FilterPlaces& down, const FilterPlaces& across) {
  const detail::MappedTensor tiled = detail::map_tensor(memory_of(tensor.buffer()), tensor.shape(),
                                                        tensor.strides(), sizeof(T), rows, columns);
  return {tensor.buffer(), detail::map_patches(tiled, down, across), columns};
}

template <class T>
struct Parameter<TensorMap<T>> {
  using Argument = TensorMapArgument<std::remove_const_t<T>>;

  static void bind(Binder& binder, const Argument& argument) {
    binder.comptime(
        std::tuple(argument.map_.coordinates(), argument.map_.box[1], argument.columns_));
    binder.add_tensor_map(memory_of(argument.buffer_), argument.map_, !std::is_const_v<T>);
  }
  static TensorMap<T> declare(const Argument& argument) {
    return TensorMap<T>({cube::declare<Var<u64>>(0), argument.map_.coordinates(),
                         argument.map_.box[1], argument.columns_});
  }
};

} // namespace cube
