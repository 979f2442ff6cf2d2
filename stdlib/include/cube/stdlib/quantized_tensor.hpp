#pragma once

#include <cube/stdlib/quantized_view.hpp>
#include <cube/stdlib/view_argument.hpp>

namespace cube {

/// All that a quantized tensor stores. The parts that its scheme lacks are empty.
template <class Bytes>
struct QuantizedData {
  /// Row-major words or bytes; field `i` of one starts at bit `i * bits`.
  Bytes values;
  /// Of the scheme's `scale_type`, row-major.
  Bytes scales;
  /// One scale of the scheme's `global_type`.
  Bytes global = {};
  /// An `i8` beside each scale.
  Bytes zero_points = {};

  bool operator==(const QuantizedData&) const = default;
};

/// The stored parts on a device.
using QuantizedBuffers = QuantizedData<Buffer<u8>>;
/// The stored parts on the host.
using QuantizedBytes = QuantizedData<std::vector<u8>>;

namespace detail {
struct QuantState;
struct QuantizedSource;
} // namespace detail

/// The argument for a `View` of a `QuantizedTensor`.
using QuantizedViewArgument = ViewArgument<detail::QuantizedSource>;

/// Packed values and their scales on a device. Copies share the memory.
class CUBE_API QuantizedTensor {
public:
  /// A tensor with unspecified contents, for `quantize` to fill.
  static QuantizedTensor empty(const Stream& stream, const Shape& shape, const QuantScheme& scheme);

  /// A tensor of stored data, whose sizes must be those that the shape and the scheme give.
  QuantizedTensor(const Stream& stream, const QuantizedBuffers& buffers, const Shape& shape,
                  const QuantScheme& scheme);
  /// The same from the host's memory.
  static QuantizedTensor upload(const Device& device, const QuantizedBytes& bytes,
                                const Shape& shape, const QuantScheme& scheme);

  /// How it is quantized.
  [[nodiscard]] const QuantScheme& scheme() const;
  /// The shape before quantization.
  [[nodiscard]] const Shape& shape() const;
  /// The number of elements.
  [[nodiscard]] std::size_t size() const;

  /// All that it stores.
  [[nodiscard]] const QuantizedBuffers& buffers() const;
  /// The bytes of the packed values.
  [[nodiscard]] const Buffer<u8>& values() const { return buffers().values; }
  /// The bytes of the scales.
  [[nodiscard]] const Buffer<u8>& scales() const { return buffers().scales; }
  /// In words or bytes. The last one along the packed axis is padded with zeros.
  [[nodiscard]] const Shape& values_shape() const;
  /// The number of blocks along each axis.
  [[nodiscard]] const Shape& scales_shape() const;
  /// Waits for the device, and gives all that it stores.
  [[nodiscard]] QuantizedBytes read() const;

  /// The argument for a `View<const F>`, or for a `View<const Vector<F>>` of `width` lanes.
  [[nodiscard]] QuantizedViewArgument view(u32 width = 1) const;

private:
  friend const detail::QuantState& state_of(const QuantizedTensor& tensor) {
    return *tensor.state_;
  }

  std::shared_ptr<const detail::QuantState> state_;
};

template <>
struct CUBE_API Parameter<QuantizedParts> {
  static void bind(Binder& binder, const QuantizedTensor& tensor);
  static QuantizedParts declare(const QuantizedTensor& tensor);
};

struct CUBE_API detail::QuantizedSource {
  void bind(Binder& binder) const { binder.bind<QuantizedParts>(tensor); }
  [[nodiscard]] View<const f32> declare() const;

  QuantizedTensor tensor;
};

} // namespace cube
