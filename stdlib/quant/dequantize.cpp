#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quantize.hpp>

namespace cube {
namespace {

constexpr std::size_t store_bytes = 16;

/// Copies a view. A unit issues all its reads before it uses one, to hide their latency.
template <class F>
void copy_view(View<const Vector<F>> input, Slice<F> output, Comptime<u32> reads) {
  const Slice<Vector<F>> vectors = output.template as<F>(input.width());
  const Var<usize> first = cube_pos() * (cube_dim() * reads) + unit_pos();
  const Var<usize> last = first + (reads - 1) * cube_dim();
  cube_if (last < vectors.len()) {
    std::vector<Var<Vector<F>>> values;
    values.reserve(reads);
    for (u32 i = 0; i < reads; ++i) values.push_back(input.read_unchecked(first + i * cube_dim()));
    for (u32 i = 0; i < reads; ++i) vectors.unchecked()[first + i * cube_dim()] = values[i];
  } cube_else {
    cube_for (i, range(first, vectors.len(), cube_dim())) vectors[i] = input.read_unchecked(i);
  }
}

template <class Source>
void launch_copy(const Stream& stream, const ViewArgument<Source>& input,
                 const detail::Floats& output) {
  const u32 reads_per_unit = detail::tmp("READS", 4);
  const auto width = static_cast<u32>(std::gcd(store_bytes / size_of(output.type), output.size()));
  const Grid grid =
      detail::grid_for(stream, detail::divide_up(output.size() / width, reads_per_unit));
  output.visit([&]<class F>(const Buffer<F>& typed) {
    launch<copy_view<F>>(stream, grid, input.vectorized(width), typed, reads_per_unit);
  });
}

} // namespace

void dequantize(const Stream& stream, const QuantizedTensor& input, const detail::Floats& output) {
  state_of(input).layout.check_size("elements", output.size(), input.size());
  launch_copy(stream, input.view(), output);
}

void dequantize(const Stream& stream, const ViewArgument<detail::BlockSource>& input,
                const detail::Floats& output) {
  if (output.size() != detail::volume(input.shape())) {
    throw Error("a view of shape " + detail::to_string(input.shape()) +
                " does not fill a buffer of " + std::to_string(output.size()));
  }
  launch_copy(stream, input, output);
}

} // namespace cube
