#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quantize.hpp>

namespace cube {
namespace {

constexpr std::size_t store_bytes = 16;

template <class F>
void copy_view(View<const Vector<F>> input, Slice<F> output) {
  const Slice<Vector<F>> vectors = output.template as<F>(input.width());
  const Var<usize> i = absolute_pos();
  cube_if (i < vectors.len()) vectors[i] = input.read_unchecked(i);
}

template <class Source>
void launch_copy(const Stream& stream, const ViewArgument<Source>& input,
                 const detail::Floats& output) {
  const auto width = static_cast<u32>(std::gcd(store_bytes / size_of(output.type), output.size()));
  const Grid grid = detail::grid_for(stream, output.size() / width);
  output.visit([&]<class F>(const Buffer<F>& typed) {
    launch<copy_view<F>>(stream, grid, input.vectorized(width), typed);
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
