#pragma once

// Moves elements along an axis by indices of any integer type. A `Buffer`, or a tensor of one axis,
// has the indices for every line. Any other tensor has the elements' rank, and on the other axes
// their extent or 1. An index outside the axis fails an assertion.

#include <cube/stdlib/reduce.hpp>

namespace cube {
namespace detail {

/// A tensor of any elements.
struct AnyElements {
  template <class T>
  AnyElements(const TensorBuffer<T>& tensor)
      : bytes(tensor.buffer().template as<u8>()), size(sizeof(Lane<T>)), shape(tensor.shape()),
        strides(tensor.strides()) {}

  Buffer<u8> bytes;
  std::size_t size;
  Shape shape;
  Shape strides;
};

struct AnyIndices {
  template <std::integral I>
  AnyIndices(const TensorBuffer<I>& tensor)
      : numbers(tensor.buffer()), shape(tensor.shape()), strides(tensor.strides()) {}
  template <std::integral I>
  AnyIndices(const Buffer<I>& buffer) : numbers(buffer), shape{buffer.size()}, strides{1} {}

  AnyNumbers numbers;
  Shape shape;
  Shape strides;
};

/// The shape that these indices take from, or give to, a tensor of `shape`.
CUBE_API Shape indexed_shape(const Shape& shape, std::size_t axis, const AnyIndices& indices);
CUBE_API void gather_elements(const Stream& stream, const AnyElements& input, std::size_t axis,
                              const AnyIndices& indices, const Buffer<u8>& output);
CUBE_API void scatter_elements(const Stream& stream, const AnyElements& input, std::size_t axis,
                               const AnyIndices& indices, const AnyElements& output);

} // namespace detail

/// `output[…, j, …] = input[…, indices[…, j, …], …]`. The output is row-major.
template <class T>
void gather(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
            const detail::AnyIndices& indices, const Buffer<T>& output) {
  detail::gather_elements(stream, input, axis, indices, output.template as<u8>());
}

template <class T>
TensorBuffer<T> gather(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                       const detail::AnyIndices& indices) {
  return detail::filled<T>(
      stream, detail::indexed_shape(input.shape(), axis, indices),
      [&](const Buffer<T>& output) { cube::gather(stream, input, axis, indices, output); });
}

/// `output[…, indices[…, j, …], …] = input[…, j, …]`. Of equal indices the last wins, and the
/// output's other elements stay.
template <class T, class U>
void scatter(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
             const detail::AnyIndices& indices, const TensorBuffer<U>& output) {
  static_assert(std::is_same_v<T, U>, "scatter's input and output have one type; convert one");
  detail::scatter_elements(stream, input, axis, indices, output);
}

} // namespace cube
