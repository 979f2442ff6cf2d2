#include "stdlib/quant/scales.hpp"
#include "stdlib/quant/weight_state.hpp"

namespace cube {

using namespace detail;

namespace {

/// Row `r` of a matrix in the output's half is row `r / shared_by` of one in the input.
void interleave(Slice<const Vector<u8>> even, Slice<const Vector<u8>> odd, Slice<Vector<u8>> out,
                Extent across, Extent rows, Extent shared_by, Var<usize> stored_rows) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= out.len()) cube_terminate;
  const Var<usize> row = i / across / 2;
  const Var<usize> from =
      (row / rows * stored_rows + row % rows / shared_by) * across.value() + i % across;
  out[i] = select(i / across % 2 == 0, even[from], odd[from]);
}

class Interleaver {
public:
  Interleaver(const Stream& stream, const Shape& shape)
      : stream_(stream), rows_(shape.rbegin()[1]), all_rows_(volume(shape) / shape.back()) {}

  /// For parts with one row for each `shared_by` of the weights. With `is_single`, all matrices
  /// share them.
  [[nodiscard]] Buffer<u8> operator()(const Buffer<u8>& even, const Buffer<u8>& odd,
                                      std::size_t shared_by = 1, bool is_single = false) const {
    if (even.size() == 0) return even;
    const std::size_t stored_rows = is_single ? 0 : divide_up(rows_, shared_by);
    const std::size_t bytes =
        is_single ? even.size() : even.size() / (all_rows_ / rows_ * stored_rows);
    Buffer<u8> out = stream_.empty<u8>(2 * all_rows_ * bytes);
    const std::size_t width = std::gcd(std::gcd<std::size_t>(bytes, 16),
                                       memory_of(even).address | memory_of(odd).address);
    const auto extent = [&](std::size_t size) { return ExtentArgument(size, out.size(), 1); };
    launch<interleave>(stream_, grid_for(stream_, out.size() / width), even.vectorized(width),
                       odd.vectorized(width), out.vectorized(width), extent(bytes / width),
                       extent(rows_), extent(shared_by), stored_rows);
    return out;
  }

private:
  const Stream& stream_;
  std::size_t rows_;
  std::size_t all_rows_;
};

[[noreturn]] void refuse(const std::string& cause) { throw Error("interleave_rows " + cause); }

void multiply_levels(Slice<const u8> scales, Slice<const u8> global, Slice<f32> whole,
                     Comptime<QuantScheme> scheme) {
  const Var<usize> i = absolute_pos();
  cube_if (i < whole.len())
    whole[i] = effective_scale(stored_scales(scales, scheme->scale_type())[i],
                               load_global(global, scheme))[0];
}

/// Each block's scale times the global factor, as the bytes of `f32`s.
Buffer<u8> whole_scales(const Stream& stream, const QuantizedTensor& tensor) {
  const Buffer<f32> whole = stream.empty<f32>(state_of(tensor).layout.blocks);
  launch<multiply_levels>(stream, grid_for(stream, whole.size()), tensor.scales(),
                          tensor.buffers().global, whole, tensor.scheme());
  return whole.as<u8>();
}

/// Each row gets scales of its own.
QuantizedTensor interleaved(const Stream& stream, const QuantizedTensor& even,
                            const QuantizedTensor& odd, const Shape& shape) {
  const QuantScheme& scheme = even.scheme();
  const Shape block = scheme.block();
  if (scheme.packed_axis() != 0 || block.size() > 2)
    refuse("takes values that are packed along rows, in blocks of one or two axes");
  QuantizedBuffers first = even.buffers();
  QuantizedBuffers second = odd.buffers();
  ScaleType type = scheme.scale_type();
  std::optional<ScaleType> global = scheme.global_type();
  if (global && first.global.read() != second.global.read()) {
    first.scales = whole_scales(stream, even);
    second.scales = whole_scales(stream, odd);
    first.global = stream.empty<u8>(0);
    type = ScaleType::f32;
    global.reset();
  }
  const Interleaver rows(stream, even.shape());
  const std::size_t shared_by = block.empty()       ? shape.rbegin()[1]
                                : block.size() == 2 ? block[0]
                                                    : 1;
  const QuantizedBuffers buffers{
      rows(first.values, second.values),
      rows(first.scales, second.scales, shared_by, block.empty()), first.global,
      rows(first.zero_points, second.zero_points, shared_by, block.empty())};
  // Without its own level, a scheme's one scale would become a global factor.
  QuantScheme own = QuantScheme{}
                        .with_value(scheme.value())
                        .with_store(scheme.store())
                        .with_mode(scheme.mode())
                        .per_block({block.empty() ? shape.back() : block.back()}, type);
  if (!scheme.table().empty()) own = own.with_table({scheme.table().begin(), scheme.table().end()});
  if (global) own = own.per_tensor(*global);
  return {stream, buffers, shape, own};
}

} // namespace

WeightTensor interleave_rows(const Stream& stream, const WeightTensor& even,
                             const WeightTensor& odd) {
  Shape shape = even.shape();
  if (shape != odd.shape() || shape.size() < 2 || even.size() == 0) {
    refuse("takes matrices of one shape with elements, not " + to_string(shape) + " and " +
           to_string(odd.shape()));
  }
  if (!have_one_format(even, odd))
    refuse("takes weights of one format, not " + even.format_name() + " and " + odd.format_name());
  const WeightState& first = state_of(even);
  const WeightState& second = state_of(odd);
  const std::vector<u32> order = column_order_of(even);
  if (order != column_order_of(odd)) refuse("takes weights with one order of columns");

  const Interleaver rows(stream, shape);
  shape.rbegin()[1] *= 2;
  WeightTensor result = [&]() -> WeightTensor {
    if (const auto* quantized = std::get_if<QuantizedTensor>(&first.stored))
      return interleaved(stream, *quantized, std::get<QuantizedTensor>(second.stored), shape);
    const Buffer<u8> bytes = rows(first.buffers()[0], second.buffers()[0]);
    if (const auto* blocks = std::get_if<BlockSource>(&first.stored))
      return {bytes, shape, blocks->format};
    return std::get<Floats>(first.stored).visit([&]<class F>(const Buffer<F>& /*even*/) {
      return WeightTensor(TensorBuffer(bytes.as<F>(), shape));
    });
  }();
  return order.empty() ? result : result.with_column_order(stream.device(), order);
}

} // namespace cube
