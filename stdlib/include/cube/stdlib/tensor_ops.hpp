#pragma once

// Kernels that fill, convert and rearrange whole buffers.

#include <cube/stdlib/grid_for.hpp>
#include <cube/stdlib/view_argument.hpp>

#include <numeric>

namespace cube {
namespace detail {

/// Strides count elements of `element_bytes`.
CUBE_API void into_contiguous(const Stream& stream, const Buffer<u8>& input, const Shape& shape,
                              const Shape& strides, std::size_t element_bytes,
                              const Buffer<u8>& output);

/// Calls `whole(i)` for the unit's vector of `width`, and `single(i)` for the scalars after the
/// last.
template <class Whole, class Single>
void for_each_share(const Var<usize>& scalars, u32 width, Whole whole, Single single) {
  const Var<usize> i = absolute_pos();
  cube_if (i < scalars / width) {
    whole(i);
  } cube_else cube_if (i == scalars / width) {
    cube_for (rest, range(i * width, scalars)) single(rest);
  }
}

template <class... Ts>
inline constexpr u32 share_width = static_cast<u32>(16 / std::max({sizeof(Ts)...}));

template <class T>
void fill_kernel(Slice<T> output, Var<T> value) {
  for_each_share(
      output.len(), share_width<T>,
      [&](const Var<usize>& i) { output.template as<T>(share_width<T>)[i] = value; },
      [&](const Var<usize>& i) { output[i] = value; });
}

template <class From, class To>
void convert_kernel(Slice<const From> input, Slice<To> output) {
  constexpr u32 width = share_width<From, To>;
  for_each_share(
      output.len(), width,
      [&](const Var<usize>& i) {
        output.template as<To>(width)[i] = cast<To>(input.template as<From>(width)[i]);
      },
      [&](const Var<usize>& i) { output[i] = cast<To>(input[i]); });
}

template <class T>
void identity_kernel(Slice<T> output, Extent columns) {
  const Var<usize> i = absolute_pos();
  cube_if (i < output.len()) output[i] = cast<T>(i / columns == i % columns);
}

} // namespace detail

/// Copies the tensor's elements to `output` in row-major order. The two must not overlap.
template <class T>
void into_contiguous(const Stream& stream, const TensorBuffer<T>& input,
                     const Buffer<Lane<T>>& output) {
  detail::into_contiguous(stream, input.buffer().template as<u8>(), input.shape(), input.strides(),
                          sizeof(Lane<T>), output.template as<u8>());
}

template <class T>
TensorBuffer<Lane<T>> into_contiguous(const Stream& stream, const TensorBuffer<T>& input) {
  const auto output = stream.empty<Lane<T>>(input.size() * input.buffer().width());
  into_contiguous(stream, input, output);
  return {output, input.shape()};
}

/// `value` is a host number that fits `T`.
template <class T, class Number>
void fill(const Stream& stream, const Buffer<T>& output, const Number& value) {
  using F = Lane<T>;
  const Buffer<F> scalars = output.template as<F>();
  launch<detail::fill_kernel<F>>(
      stream, detail::grid_for(stream, scalars.size() / detail::share_width<F> + 1), scalars,
      value);
}

/// `cast<To>` of each element. The two buffers may overlap.
template <class From, class To>
void convert(const Stream& stream, const Buffer<From>& input, const Buffer<To>& output) {
  auto from = input.template as<Lane<From>>();
  const auto to = output.template as<Lane<To>>();
  if (from.size() != to.size()) {
    throw Error("convert needs buffers of one size, not " + std::to_string(from.size()) + " and " +
                std::to_string(to.size()));
  }
  const bool is_in_place =
      sizeof(Lane<From>) == sizeof(Lane<To>) && memory_of(from).address == memory_of(to).address;
  if (!is_in_place && detail::overlap(from, to)) {
    const auto given = std::exchange(from, stream.empty<Lane<From>>(from.size()));
    stream.copy(given, from);
  }
  launch<detail::convert_kernel<Lane<From>, Lane<To>>>(
      stream, detail::grid_for(stream, to.size() / detail::share_width<Lane<From>, Lane<To>> + 1),
      from, to);
}

template <class To, class From>
Buffer<To> convert(const Stream& stream, const Buffer<From>& input) {
  const Buffer<To> output = stream.empty<To>(input.size() * input.width());
  convert(stream, input, output);
  return output;
}

/// Fills a row-major matrix with ones on its diagonal and zeros elsewhere.
template <class T>
void fill_identity(const Stream& stream, const Buffer<T>& output, std::size_t columns) {
  if (output.size() != 0 && (columns == 0 || output.size() % columns != 0)) {
    throw Error("a buffer of " + std::to_string(output.size()) + " elements has no rows of " +
                std::to_string(columns));
  }
  launch<detail::identity_kernel<T>>(stream, detail::grid_for(stream, output.size()), output,
                                     ExtentArgument(columns, output.size(), 1));
}

} // namespace cube
