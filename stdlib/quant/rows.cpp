#include "stdlib/quant/weight_state.hpp"
#include "stdlib/shapes.hpp"

namespace cube {

using namespace detail;

bool detail::have_one_format(const WeightTensor& first, const WeightTensor& second) {
  const WeightState::Stored& other = state_of(second).stored;
  if (first.format_name() != second.format_name()) return false;
  if (const auto* blocks = std::get_if<BlockSource>(&state_of(first).stored))
    return blocks->format.decode == std::get<BlockSource>(other).format.decode;
  const auto* quantized = std::get_if<QuantizedTensor>(&state_of(first).stored);
  return quantized == nullptr ||
         std::ranges::equal(quantized->scheme().table(),
                            std::get<QuantizedTensor>(other).scheme().table());
}

std::vector<u32> detail::column_order_of(const WeightTensor& weights) {
  const auto& order = state_of(weights).order;
  return order ? order->columns.read() : std::vector<u32>();
}

namespace {

[[noreturn]] void refuse_stack(const std::string& cause) { throw Error("stack_rows " + cause); }

/// `part(matrix)` of each, one after the other.
template <class Part>
Buffer<u8> joined(const Stream& stream, const std::vector<WeightTensor>& matrices, Part part) {
  std::size_t size = 0;
  for (const WeightTensor& matrix : matrices) size += part(matrix).size();
  Buffer<u8> all = stream.empty<u8>(size);
  std::size_t start = 0;
  for (const WeightTensor& matrix : matrices) {
    const Buffer<u8> own = part(matrix);
    stream.copy(own, all.slice(start, start + own.size()));
    start += own.size();
  }
  return all;
}

QuantizedTensor stacked_schemes(const Stream& stream, const std::vector<WeightTensor>& matrices,
                                const Shape& shape) {
  const auto tensor_of = [](const WeightTensor& matrix) -> const QuantizedTensor& {
    return std::get<QuantizedTensor>(state_of(matrix).stored);
  };
  const QuantizedTensor& first = tensor_of(matrices[0]);
  const Shape block = first.scheme().block();
  if (first.scheme().packed_axis() != 0) refuse_stack("takes values that are packed along rows");
  if (block.empty())
    refuse_stack("takes no scale for a whole tensor; stack them first, and then quantize");
  for (const WeightTensor& matrix : matrices) {
    if (tensor_of(matrix).scheme() != first.scheme()) refuse_stack("takes weights of one scheme");
    if (block.size() == 2 && &matrix != &matrices.back() && matrix.shape()[0] % block[0] != 0)
      refuse_stack("takes matrices of whole blocks of " + std::to_string(block[0]) + " rows");
    if (tensor_of(matrix).buffers().global.read() != first.buffers().global.read())
      refuse_stack("takes weights with one global factor; stack them first, and then quantize");
  }
  const auto all = [&](Buffer<u8> QuantizedBuffers::* part) {
    return joined(stream, matrices,
                  [&](const WeightTensor& matrix) { return tensor_of(matrix).buffers().*part; });
  };
  const Buffer<u8> global = stream.empty<u8>(first.buffers().global.size());
  stream.copy(first.buffers().global, global);
  return {stream,
          {all(&QuantizedBuffers::values), all(&QuantizedBuffers::scales), global,
           all(&QuantizedBuffers::zero_points)},
          shape,
          first.scheme()};
}

} // namespace

WeightTensor stack_rows(const Stream& stream, const std::vector<WeightTensor>& matrices) {
  if (matrices.empty()) refuse_stack("takes one matrix or more");
  const WeightTensor& first = matrices[0];
  const std::vector<u32> order = column_order_of(first);
  Shape shape{0, 0};
  for (const WeightTensor& matrix : matrices) {
    const Shape& own = matrix.shape();
    if (own.size() != 2) refuse_stack("takes matrices, not a tensor of shape " + to_string(own));
    if (own[1] != first.shape()[1]) {
      refuse_stack("takes matrices with one number of columns, not " + to_string(first.shape()) +
                   " and " + to_string(own));
    }
    if (!have_one_format(first, matrix))
      refuse_stack("takes weights of one format, not " + first.format_name() + " and " +
                   matrix.format_name());
    if (column_order_of(matrix) != order) refuse_stack("takes weights with one order of columns");
    shape = {shape[0] + own[0], own[1]};
  }
  const WeightState::Stored& stored = state_of(first).stored;
  WeightTensor result = [&]() -> WeightTensor {
    if (std::holds_alternative<QuantizedTensor>(stored))
      return stacked_schemes(stream, matrices, shape);
    if (const auto* blocks = std::get_if<BlockSource>(&stored)) {
      const auto bytes_of = [](const WeightTensor& matrix) {
        return state_of(matrix).buffers()[0];
      };
      return {joined(stream, matrices, bytes_of), shape, blocks->format};
    }
    return std::get<Floats>(stored).visit([&]<class F>(const Buffer<F>& /*first*/) {
      const Buffer<u8> bytes = joined(stream, matrices, [](const WeightTensor& matrix) {
        return state_of(matrix).buffers()[0].slice(0, matrix.size() * sizeof(F));
      });
      return WeightTensor(TensorBuffer(bytes.as<F>(), shape));
    });
  }();
  return order.empty() ? result : result.with_column_order(stream.device(), order);
}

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
