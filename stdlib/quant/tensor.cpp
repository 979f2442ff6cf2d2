#include "stdlib/quant/layout.hpp"

namespace cube {

QuantizedTensor QuantizedTensor::empty(const Stream& stream, const Shape& shape,
                                       const QuantScheme& scheme) {
  const auto [values, scales, global, zero_points] = detail::QuantLayout(shape, scheme).sizes;
  return {stream,
          {stream.empty<u8>(values), stream.empty<u8>(scales), stream.empty<u8>(global),
           stream.empty<u8>(zero_points)},
          shape,
          scheme};
}

QuantizedTensor QuantizedTensor::upload(const Device& device, const QuantizedBytes& bytes,
                                        const Shape& shape, const QuantScheme& scheme) {
  return {device,
          {device.upload(bytes.values), device.upload(bytes.scales), device.upload(bytes.global),
           device.upload(bytes.zero_points)},
          shape,
          scheme};
}

QuantizedTensor::QuantizedTensor(const Stream& stream, const QuantizedBuffers& buffers,
                                 const Shape& shape, const QuantScheme& scheme) {
  const detail::QuantLayout layout(shape, scheme);
  layout.check_sizes(buffers);
  const detail::TableOrder order(scheme.table());
  std::vector<f32> tables(scheme.table().begin(), scheme.table().end());
  tables.insert(tables.end(), order.limits.begin(), order.limits.end());
  for (const u32 field : order.fields) tables.push_back(std::bit_cast<f32>(field));
  const bool needs_scratch = layout.blocks == 1 || scheme.global_type();
  state_ = std::make_shared<detail::QuantState>(detail::QuantState{
      layout, buffers, stream.device().upload(tables), stream.empty<u32>(needs_scratch ? 4 : 0)});
}

const QuantScheme& QuantizedTensor::scheme() const { return state_->layout.scheme; }
const Shape& QuantizedTensor::shape() const { return state_->layout.shape; }
std::size_t QuantizedTensor::size() const { return state_->layout.elements; }
const QuantizedBuffers& QuantizedTensor::buffers() const { return state_->buffers; }
const Shape& QuantizedTensor::values_shape() const { return state_->layout.values_shape; }
const Shape& QuantizedTensor::scales_shape() const { return state_->layout.scales_shape; }

QuantizedBytes QuantizedTensor::read() const {
  const auto& [values, scales, global, zero_points] = buffers();
  return {values.read(), scales.read(), global.read(), zero_points.read()};
}

QuantizedViewArgument QuantizedTensor::view(u32 width) const {
  return {{*this}, {shape(), std::nullopt, width}};
}

} // namespace cube
