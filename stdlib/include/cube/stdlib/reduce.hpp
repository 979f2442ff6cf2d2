#pragma once

// Kernels that work along one axis of a tensor. Their outputs are row-major. They compute in 32
// bits, or in 64 if the input or the output has those; each result is converted as by `cast`.

#include <cube/core.hpp>

namespace cube {

/// `min` and `max` ignore NaN, unless there is nothing else.
enum class ReduceKind : u32 { sum, mean, min, max };

/// Whether a running sum includes the element that it stands at.
enum class ScanKind : u32 { inclusive, exclusive };

/// For `rms_norm` and `layer_norm`.
template <class T>
struct NormOptions {
  /// A factor for each position of the axis.
  std::optional<Buffer<T>> weight = {};
  /// Added last.
  std::optional<Buffer<T>> bias = {};
  /// Added to the mean square, under its root. It is finite, and not negative.
  f32 epsilon = 1e-5F;
};

/// What `reduce` and `scan` return for a tensor of `T`: integers have 64 bits.
template <class T>
using ReducedOf = std::conditional_t<!std::is_integral_v<T>, T,
                                     std::conditional_t<std::is_signed_v<T>, i64, u64>>;

namespace detail {

struct AnyNumbers {
  template <class T>
  AnyNumbers(const Buffer<T>& buffer) : bytes(buffer.template as<u8>()), type(dtype_of<T>) {}

  Buffer<u8> bytes;
  DType type;
};

/// A tensor, and the axis to work along.
struct AnyAxis {
  template <class T>
  AnyAxis(const TensorBuffer<T>& tensor, std::size_t along)
      : numbers(tensor.buffer()), shape(tensor.shape()), strides(tensor.strides()), axis(along) {}

  AnyNumbers numbers;
  Shape shape;
  Shape strides;
  std::size_t axis;
};

enum class Normalization : u32 { softmax, rms, layer };

/// Throws if there is no such axis.
CUBE_API Shape shape_without(const Shape& shape, std::size_t axis);
/// Throws unless the buffer that `what` names has so many elements.
CUBE_API void check_size(const char* what, std::size_t size, std::size_t wanted);
CUBE_API void reduce(const Stream& stream, ReduceKind kind, const AnyAxis& input,
                     const AnyNumbers& output);
CUBE_API void argmax(const Stream& stream, const AnyAxis& input, const Buffer<i64>& output);
CUBE_API void scan(const Stream& stream, ScanKind kind, const AnyAxis& input,
                   const AnyNumbers& output);
/// Fails an assertion if one of `sums`, which `sum_into` has made, has wrapped.
CUBE_API void check_no_wrap(const Stream& stream, const AnyAxis& input, const AnyNumbers& sums,
                            const std::function<void(const AnyNumbers&)>& sum_into);
CUBE_API void normalize(const Stream& stream, Normalization kind, const AnyAxis& input,
                        const AnyNumbers& output, const std::optional<AnyNumbers>& weight,
                        const std::optional<AnyNumbers>& bias, f32 epsilon);

/// A new row-major tensor that `fill(buffer)` writes.
template <class T, class Fill>
TensorBuffer<T> filled(const Stream& stream, const Shape& shape, Fill fill) {
  const auto buffer = stream.empty<T>(
      std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
  fill(buffer);
  return {buffer, shape};
}

} // namespace detail

/// `output` has an element for each position of the other axes. Of an empty axis, the sum is 0, the
/// mean is NaN, and the others are refused.
template <class T, class U>
void reduce(const Stream& stream, ReduceKind kind, const TensorBuffer<T>& input, std::size_t axis,
            const Buffer<U>& output) {
  detail::reduce(stream, kind, {input, axis}, output);
}

template <class T>
TensorBuffer<ReducedOf<T>> reduce(const Stream& stream, ReduceKind kind,
                                  const TensorBuffer<T>& input, std::size_t axis) {
  const auto into = [&](const detail::AnyNumbers& output) {
    detail::reduce(stream, kind, {input, axis}, output);
  };
  auto result =
      detail::filled<ReducedOf<T>>(stream, detail::shape_without(input.shape(), axis), into);
  if (kind == ReduceKind::sum) detail::check_no_wrap(stream, {input, axis}, result.buffer(), into);
  return result;
}

/// The first position of the greatest number; 0 if all are NaN.
template <class T>
void argmax(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
            const Buffer<i64>& output) {
  detail::argmax(stream, {input, axis}, output);
}

template <class T>
TensorBuffer<i64> argmax(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis) {
  return detail::filled<i64>(
      stream, detail::shape_without(input.shape(), axis),
      [&](const Buffer<i64>& output) { argmax(stream, input, axis, output); });
}

// The rest give an element for each of the input's. The output may be the input's own buffer.

/// Running sums.
template <class T, class U>
void scan(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
          const Buffer<U>& output, ScanKind kind = ScanKind::inclusive) {
  detail::scan(stream, kind, {input, axis}, output);
}

template <class T>
TensorBuffer<ReducedOf<T>> scan(const Stream& stream, const TensorBuffer<T>& input,
                                std::size_t axis, ScanKind kind = ScanKind::inclusive) {
  const auto into = [&](const detail::AnyNumbers& output) {
    detail::scan(stream, kind, {input, axis}, output);
  };
  auto result = detail::filled<ReducedOf<T>>(stream, input.shape(), into);
  detail::check_no_wrap(stream, {input, axis}, result.buffer(), into);
  return result;
}

/// `exp(x)` over its sum along the axis.
template <class T, class U>
void softmax(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
             const Buffer<U>& output) {
  detail::normalize(stream, detail::Normalization::softmax, {input, axis}, output, {}, {}, 0);
}

template <class T>
TensorBuffer<T> softmax(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis) {
  return detail::filled<T>(stream, input.shape(),
                           [&](const Buffer<T>& output) { softmax(stream, input, axis, output); });
}

/// `x / sqrt(mean(x * x) + epsilon) * weight + bias`.
template <class T, class U>
void rms_norm(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
              const Buffer<U>& output, const NormOptions<std::type_identity_t<T>>& options = {}) {
  detail::normalize(stream, detail::Normalization::rms, {input, axis}, output, options.weight,
                    options.bias, options.epsilon);
}

template <class T>
TensorBuffer<T> rms_norm(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                         const NormOptions<std::type_identity_t<T>>& options = {}) {
  return detail::filled<T>(stream, input.shape(), [&](const Buffer<T>& output) {
    rms_norm(stream, input, axis, output, options);
  });
}

/// `rms_norm` of `x - mean(x)`.
template <class T, class U>
void layer_norm(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                const Buffer<U>& output, const NormOptions<std::type_identity_t<T>>& options = {}) {
  detail::normalize(stream, detail::Normalization::layer, {input, axis}, output, options.weight,
                    options.bias, options.epsilon);
}

template <class T>
TensorBuffer<T> layer_norm(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis,
                           const NormOptions<std::type_identity_t<T>>& options = {}) {
  return detail::filled<T>(stream, input.shape(), [&](const Buffer<T>& output) {
    layer_norm(stream, input, axis, output, options);
  });
}

} // namespace cube
