#include "stdlib/quant/weight_state.hpp"
#include "stdlib/shapes.hpp"

namespace cube {

using namespace detail;

WeightTensor copy_rows(const Stream& stream, const WeightTensor& weights, std::size_t begin,
                       std::size_t end) {
  const Shape& whole = weights.shape();
  if (whole.size() != 2 || begin >= end || end > whole[0]) {
    throw Error("copy_rows takes some rows of a matrix, not those from " + std::to_string(begin) +
                " up to " + std::to_string(end) + " of " + to_string(whole));
  }
  const Shape shape{end - begin, whole[1]};
  // Each row of a part serves so many rows of the weights.
  const auto rows_of = [&](const Buffer<u8>& part, std::size_t shared_by) {
    const std::size_t each = part.size() / divide_up(whole[0], shared_by);
    const Buffer<u8> from = part.slice(begin / shared_by * each, divide_up(end, shared_by) * each);
    Buffer<u8> to = stream.empty<u8>(from.size());
    stream.copy(from, to);
    return to;
  };
  const WeightState& state = state_of(weights);
  WeightTensor result = [&]() -> WeightTensor {
    if (const auto* blocks = std::get_if<BlockSource>(&state.stored))
      return {rows_of(blocks->bytes, 1), shape, blocks->format};
    if (const auto* dense = std::get_if<Floats>(&state.stored)) {
      return dense->visit([&]<class F>(const Buffer<F>& typed) {
        const Buffer<u8> bytes = typed.slice(0, volume(whole)).template as<u8>();
        return WeightTensor(TensorBuffer(rows_of(bytes, 1).template as<F>(), shape));
      });
    }
    const auto& tensor = std::get<QuantizedTensor>(state.stored);
    const Shape block = tensor.scheme().block();
    const std::size_t shared_by = block.empty() ? whole[0] : block.size() == 2 ? block[0] : 1;
    if (tensor.scheme().packed_axis() != 0)
      throw Error("copy_rows takes values that are packed along rows");
    if (begin % shared_by != 0 && shared_by < whole[0]) {
      throw Error("these weights share their scales among " + std::to_string(shared_by) +
                  " rows, so copy_rows cannot start at row " + std::to_string(begin));
    }
    const QuantizedBuffers& all = tensor.buffers();
    return QuantizedTensor(stream,
                           {rows_of(all.values, 1), rows_of(all.scales, shared_by),
                            rows_of(all.global, whole[0]), rows_of(all.zero_points, shared_by)},
                           shape, tensor.scheme());
  }();
  return state.order ? result.with_column_order(stream.device(), state.order->columns.read())
                     : result;
}

} // namespace cube
