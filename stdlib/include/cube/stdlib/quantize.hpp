#pragma once

// Quantizing and dequantizing on a device. The bytes are the same on every device.

#include <cube/stdlib/block_view.hpp>
#include <cube/stdlib/quantized_tensor.hpp>
#include <cube/stdlib/tensor_ops.hpp>

namespace cube {

/// The element types that can be quantized. All are computed as f32.
template <class F>
concept Quantizable =
    std::same_as<F, f16> || std::same_as<F, bf16> || std::same_as<F, f32> || std::same_as<F, f64>;

namespace detail {

/// A buffer of floats whose type is known at run time.
struct Floats {
  template <Quantizable F>
  Floats(const Buffer<F>& buffer) : bytes(buffer.template as<u8>()), type(dtype_of<F>) {}

  [[nodiscard]] std::size_t size() const { return bytes.size() / size_of(type); }

  /// Calls `use` with the typed buffer.
  template <class Use>
  auto visit(Use use) const {
    return dispatch<f16, bf16, f32, f64>(type,
                                         [&]<class F>(F /*zero*/) { return use(bytes.as<F>()); });
  }

  Buffer<u8> bytes;
  DType type;
};

} // namespace detail

/// Where the scales come from. By default, from each block's largest finite magnitude.
struct Calibration {
  /// The least and the greatest element, for a scheme without blocks. Those outside it saturate.
  std::optional<std::pair<f32, f32>> range = {};
  /// A scale for each block, as `calibrate` gives them.
  std::optional<Buffer<f32>> scales = {};
  /// The global factor of a scheme with two levels. It saves a pass over the input.
  std::optional<f32> global = {};
  /// Tries 16 scales around each block's, and takes the one with the least squared error.
  bool search = false;
  /// Another than the default gives other tools' bytes, and goes only with `global`.
  ScaleRule rule = ScaleRule::round_up;
};

/// Each block's scale, before it is divided by a global factor and rounded.
CUBE_API Buffer<f32> calibrate(const Stream& stream, const detail::Floats& input,
                               const Shape& shape, const QuantScheme& scheme);

CUBE_API void quantize(const Stream& stream, const detail::Floats& input,
                       const QuantizedTensor& output, const Calibration& calibration = {});

template <Quantizable F>
QuantizedTensor quantize(const Stream& stream, const Buffer<F>& input, const Shape& shape,
                         const QuantScheme& scheme, const Calibration& calibration = {}) {
  const QuantizedTensor output = QuantizedTensor::empty(stream, shape, scheme);
  quantize(stream, input, output, calibration);
  return output;
}

/// A tensor that is not contiguous is copied first.
template <Quantizable F>
QuantizedTensor quantize(const Stream& stream, const TensorBuffer<F>& input,
                         const QuantScheme& scheme, const Calibration& calibration = {}) {
  const TensorBuffer<F> rows = input.is_contiguous() ? input : into_contiguous(stream, input);
  return quantize(stream, rows.buffer().slice(0, rows.size()), rows.shape(), scheme, calibration);
}

/// Decodes every element, row-major.
CUBE_API void dequantize(const Stream& stream, const BlockViewArgument& input,
                         const detail::Floats& output);

CUBE_API void dequantize(const Stream& stream, const QuantizedViewArgument& input,
                         const detail::Floats& output);

CUBE_API void dequantize(const Stream& stream, const QuantizedTensor& input,
                         const detail::Floats& output);

template <Quantizable F = f32>
Buffer<F> dequantize(const Stream& stream, const QuantizedTensor& input) {
  const Buffer<F> output = stream.empty<F>(input.size());
  dequantize(stream, input, output);
  return output;
}

} // namespace cube
