#pragma once

// Convolution in one and two dimensions, as neural networks mean it: the filter is not flipped.

#include <cube/cube.hpp>

namespace cube {

/// A `Shape` here has a number for each spatial axis, or one for all.
struct ConvolutionOptions {
  /// The step between the filter's positions in the input.
  Shape stride = {1};
  /// Zeros before the first element, and after the last unless there is `end_padding`.
  Shape padding = {0};
  /// With it, `padding` is only at the start of each axis.
  std::optional<Shape> end_padding = {};
  /// The step between the filter's taps.
  Shape dilation = {1};
  /// The input's and the output's channels are cut into so many parts, which do not mix.
  std::size_t groups = 1;
  /// Lets the tensor cores take `f32`, as in `MatmulOptions`.
  bool tf32 = false;
  /// Chooses the kernel with `autotune`.
  bool tune = false;
};

namespace detail {

CUBE_API Shape convolution_shape(const Shape& input, const Shape& weights,
                                 const ConvolutionOptions& options);
CUBE_API void convolve(const Stream& stream, const AnyMatrix& input, const AnyMatrix& weights,
                       const AnyNumbers& output, const ConvolutionOptions& options,
                       const AnyEpilogue* epilogue);

} // namespace detail

/// `input` is batch x spatial axes x channels, and `weights` are output channels x spatial axes x
/// the channels of a group, each with any strides. The output is row-major, with its channels last.
/// Types and sums are those of `matmul`.
template <class T, class C>
void convolve(const Stream& stream, const TensorBuffer<T>& input, const TensorBuffer<T>& weights,
              const Buffer<C>& output, const ConvolutionOptions& options = {}) {
  detail::convolve(stream, detail::any_matrix(input), detail::any_matrix(weights), output, options,
                   nullptr);
}

/// The same with an epilogue of one sum, as `matmul` takes it. A position's `column` is the output
/// channel, and its `row` counts the output's pixels through all images.
template <class T, class C, class Epilogue, class... Arguments>
void convolve(const Stream& stream, const TensorBuffer<T>& input, const TensorBuffer<T>& weights,
              const Buffer<C>& output, const ConvolutionOptions& options,
              const Epilogue& /*epilogue*/, const Arguments&... arguments) {
  detail::check_epilogue<Epilogue>();
  static_assert(!detail::takes_two_sums<Epilogue>, "only matmul takes an epilogue of two sums");
  const detail::BoundEpilogue<decltype(detail::sum_parameter<T>(+Epilogue{})), C, Epilogue,
                              decltype(detail::further_parameters(+Epilogue{})), Arguments...>
      bound(arguments...);
  detail::convolve(stream, detail::any_matrix(input), detail::any_matrix(weights), output, options,
                   &bound);
}

/// The output in a new tensor: of the input's type, or of `SumOf<T>` for 8-bit operands.
template <class T>
auto convolve(const Stream& stream, const TensorBuffer<T>& input, const TensorBuffer<T>& weights,
              const ConvolutionOptions& options = {}) {
  using C = std::conditional_t<sizeof(T) == 1, SumOf<T>, T>;
  return detail::filled<C>(
      stream, detail::convolution_shape(input.shape(), weights.shape(), options),
      [&](const Buffer<C>& output) { cube::convolve(stream, input, weights, output, options); });
}

} // namespace cube
