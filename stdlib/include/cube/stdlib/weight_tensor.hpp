#pragma once

// One type for a model's weights, however they are stored.

#include <cube/stdlib/quantize.hpp>

namespace cube {
namespace detail {
struct WeightState;
struct WeightSource;
} // namespace detail

/// The argument for a `View` of a `WeightTensor`.
using WeightViewArgument = ViewArgument<detail::WeightSource>;

/// Row-major weights on a device: dense, quantized or in blocks. Copies share the memory.
class CUBE_API WeightTensor {
public:
  /// Of shape `{0}`, on no device.
  WeightTensor() : WeightTensor(Buffer<f32>(), {0}, true) {}
  /// It must be contiguous.
  template <Quantizable F>
  WeightTensor(const TensorBuffer<F>& dense)
      : WeightTensor(dense.buffer(), dense.shape(), dense.is_contiguous()) {}
  WeightTensor(const QuantizedTensor& quantized);
  WeightTensor(const Buffer<u8>& blocks, const Shape& shape, const BlockFormat& format);
  WeightTensor(const Buffer<u8>& blocks, const Shape& shape, GgufType type)
      : WeightTensor(blocks, shape, gguf_format(type)) {}

  /// The tensor whose column `order[j]` is column `j` of this one. Columns lie along the last axis.
  [[nodiscard]] WeightTensor with_column_order(const Device& device,
                                               const std::vector<u32>& order) const;

  /// The extents, outermost first.
  [[nodiscard]] const Shape& shape() const&;
  [[nodiscard]] Shape shape() const&& { return shape(); }
  /// The number of elements.
  [[nodiscard]] std::size_t size() const;
  /// Of its values and scales.
  [[nodiscard]] std::size_t size_bytes() const;
  /// For people, such as `bf16`, `Q4_K` or `q4f affine, f16 per 128, reordered`.
  [[nodiscard]] std::string format_name() const;

  /// The argument for a `View<const F>`, or for a `View<const Vector<F>>` of `width` lanes.
  [[nodiscard]] WeightViewArgument view(u32 width = 1) const;

private:
  friend const detail::WeightState& state_of(const WeightTensor& tensor) { return *tensor.state_; }

  WeightTensor(const detail::Floats& dense, const Shape& shape, bool is_contiguous);

  std::shared_ptr<const detail::WeightState> state_;
};

struct CUBE_API detail::WeightSource {
  void bind(Binder& binder) const;
  [[nodiscard]] View<const f32> declare() const;

  WeightTensor tensor;
};

/// Weights with the rows of `even` and `odd` in turn, such as a gate's and an up projection's for
/// an epilogue of two sums. The two have one shape and format. Nothing is quantized again.
CUBE_API WeightTensor interleave_rows(const Stream& stream, const WeightTensor& even,
                                      const WeightTensor& odd);

/// A copy of matrices of one format and one number of columns, each below the one before, so that
/// one matmul does the work of all. Nothing is quantized again, so global factors must be equal.
CUBE_API WeightTensor stack_rows(const Stream& stream, const std::vector<WeightTensor>& matrices);

/// A copy of a matrix's rows from `begin` up to `end`, in its format. Where rows share their
/// scales, `begin` is the first of such rows.
CUBE_API WeightTensor copy_rows(const Stream& stream, const WeightTensor& weights,
                                std::size_t begin, std::size_t end);

CUBE_API void dequantize(const Stream& stream, const WeightViewArgument& input,
                         const detail::Floats& output);

/// Decodes every element, row-major.
inline void dequantize(const Stream& stream, const WeightTensor& input,
                       const detail::Floats& output) {
  dequantize(stream, input.view(), output);
}

template <Quantizable F = f32>
Buffer<F> dequantize(const Stream& stream, const WeightTensor& input) {
  const Buffer<F> output = stream.empty<F>(input.size());
  dequantize(stream, input, output);
  return output;
}

/// By way of a copy in `f32`.
CUBE_API QuantizedTensor quantize(const Stream& stream, const WeightTensor& input,
                                  const QuantScheme& scheme, const Calibration& calibration = {});

} // namespace cube
