#pragma once

// Quantizing and dequantizing on a device. The bytes are the same on every device.

#include <cube/stdlib/quantized_tensor.hpp>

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

/// Each block's scale before rounding: its largest finite magnitude over the value type's.
CUBE_API Buffer<f32> calibrate(const Stream& stream, const detail::Floats& input,
                               const Shape& shape, const QuantScheme& scheme);

/// Calibrates, and fills `output`.
CUBE_API void quantize(const Stream& stream, const detail::Floats& input,
                       const QuantizedTensor& output);

/// Fills `output` using the caller's scales, one for each block, which are rounded up first.
CUBE_API void quantize(const Stream& stream, const detail::Floats& input, const Buffer<f32>& scales,
                       const QuantizedTensor& output);

/// Calibrates, and gives a new tensor.
template <Quantizable F>
QuantizedTensor quantize(const Stream& stream, const Buffer<F>& input, const Shape& shape,
                         const QuantScheme& scheme) {
  const QuantizedTensor output = QuantizedTensor::empty(stream.device(), shape, scheme);
  quantize(stream, input, output);
  return output;
}

CUBE_API void dequantize(const Stream& stream, const QuantizedTensor& input,
                         const detail::Floats& output);

template <Quantizable F = f32>
Buffer<F> dequantize(const Stream& stream, const QuantizedTensor& input) {
  const Buffer<F> output = stream.device().empty<F>(input.size());
  dequantize(stream, input, output);
  return output;
}

} // namespace cube
