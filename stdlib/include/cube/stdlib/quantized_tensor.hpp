#pragma once

#include <cube/stdlib/quant_scheme.hpp>
#include <cube/stdlib/view.hpp>

namespace cube {
namespace detail {

struct QuantLayout;

/// A view of f32 vectors as one of another float type.
template <class T>
class NarrowedSource final : public ViewSource<T> {
public:
  explicit NarrowedSource(const View<const Vector<f32>>& wide) : wide_(wide) {}

  [[nodiscard]] Var<usize> shape() const override { return wide_.shape(); }
  [[nodiscard]] u32 width() const override { return wide_.width(); }
  [[nodiscard]] Var<T> read(const Var<usize>& position, Guards guards) const override {
    const auto value = cast<Lane<T>>(guards == Guards::kept ? wide_.read(position)
                                                            : wide_.read_unchecked(position));
    if constexpr (is_vector<T>) {
      return value;
    } else {
      return value[0];
    }
  }

private:
  View<const Vector<f32>> wide_;
};

} // namespace detail

class QuantizedView;

/// Packed values and their scales on a device. Copies share the memory.
class CUBE_API QuantizedTensor {
public:
  /// A tensor with unspecified contents, for `quantize` to fill.
  static QuantizedTensor empty(const Device& device, const Shape& shape, const QuantScheme& scheme);

  /// A tensor of stored bytes. Their sizes must be those that the shape and the scheme give.
  QuantizedTensor(Buffer<u8> values, Buffer<u8> scales, const Shape& shape,
                  const QuantScheme& scheme);

  [[nodiscard]] const QuantScheme& scheme() const;
  /// The shape before quantization.
  [[nodiscard]] const Shape& shape() const;
  /// The number of elements.
  [[nodiscard]] std::size_t size() const;

  /// Little-endian `u32` words; field `i` of a word starts at bit `i * bits`.
  [[nodiscard]] const Buffer<u8>& values() const { return values_; }
  /// In words. The last word of a row is padded with zeros.
  [[nodiscard]] const Shape& values_shape() const;
  /// Scales of the scheme's type, row-major.
  [[nodiscard]] const Buffer<u8>& scales() const { return scales_; }
  [[nodiscard]] const Shape& scales_shape() const;

  /// The argument for a `View<const F>`, or for a `View<const Vector<F>>` of `width` lanes. The
  /// width must divide the number of elements.
  [[nodiscard]] QuantizedView view(u32 width = 1) const;

private:
  friend const detail::QuantLayout& layout_of(const QuantizedTensor& tensor) {
    return *tensor.layout_;
  }

  Buffer<u8> values_;
  Buffer<u8> scales_;
  std::shared_ptr<const detail::QuantLayout> layout_;
};

/// A quantized tensor as a kernel argument: its elements in row-major order, dequantized as they
/// are read.
class CUBE_API QuantizedView {
public:
  void bind(Binder& binder) const;

  template <class T>
  [[nodiscard]] View<T> declare() const {
    static_assert(
        std::is_const_v<T> && detail::is_real(dtype_of<T>),
        "a quantized tensor is read as a View<const F> or a View<const Vector<F>> of floats");
    return View<T>(std::make_shared<detail::NarrowedSource<std::remove_const_t<T>>>(
        declare_f32(is_vector<T>)));
  }

private:
  friend class QuantizedTensor;
  QuantizedView(QuantizedTensor tensor, u32 width) : tensor_(std::move(tensor)), width_(width) {}

  [[nodiscard]] View<const Vector<f32>> declare_f32(bool as_vectors) const;

  QuantizedTensor tensor_;
  u32 width_;
};

} // namespace cube
