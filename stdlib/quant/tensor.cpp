#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quantized_tensor.hpp>

namespace cube {

QuantizedTensor QuantizedTensor::empty(const Device& device, const Shape& shape,
                                       const QuantScheme& scheme) {
  const detail::QuantLayout layout(shape, scheme);
  return {device.empty<u8>(layout.values_bytes()), device.empty<u8>(layout.scales_bytes()), shape,
          scheme};
}

QuantizedTensor::QuantizedTensor(Buffer<u8> values, Buffer<u8> scales, const Shape& shape,
                                 const QuantScheme& scheme)
    : values_(std::move(values)), scales_(std::move(scales)),
      layout_(std::make_shared<detail::QuantLayout>(shape, scheme)) {
  layout_->check_size("bytes of values", values_.size(), layout_->values_bytes());
  layout_->check_size("bytes of scales", scales_.size(), layout_->scales_bytes());
}

const QuantScheme& QuantizedTensor::scheme() const { return layout_->scheme; }
const Shape& QuantizedTensor::shape() const { return layout_->shape; }
std::size_t QuantizedTensor::size() const { return layout_->elements; }
const Shape& QuantizedTensor::values_shape() const { return layout_->values_shape; }
const Shape& QuantizedTensor::scales_shape() const { return layout_->scales_shape; }

QuantizedView QuantizedTensor::view(u32 width) const {
  if (width < 1 || width > max_vector_width || size() % width != 0) {
    throw Error("a tensor of " + std::to_string(size()) + " elements has no view of width " +
                std::to_string(width) + "; use a width up to " + std::to_string(max_vector_width) +
                " that divides the number");
  }
  return {*this, width};
}

} // namespace cube
