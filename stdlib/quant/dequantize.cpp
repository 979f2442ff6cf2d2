#include "stdlib/quant/layout.hpp"
#include "stdlib/quant/weight_state.hpp"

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

void check_apart(const detail::Floats& output, const detail::Region& input) {
  refuse_overlap(output.bytes, input, "dequantize", "an output that does not overlap its input");
}

} // namespace

void dequantize(const Stream& stream, const QuantizedTensor& input, const detail::Floats& output) {
  state_of(input).layout.check_size("elements", output.size(), input.size());
  for (const detail::Region& part : detail::parts_of(input.buffers())) check_apart(output, part);
  launch_copy(stream, input.view(), output);
}

void dequantize(const Stream& stream, const ViewArgument<detail::BlockSource>& input,
                const detail::Floats& output) {
  if (output.size() != detail::volume(input.shape())) {
    throw Error("a view of shape " + detail::to_string(input.shape()) +
                " does not fill a buffer of " + std::to_string(output.size()));
  }
  check_apart(output, source_of(input).bytes);
  launch_copy(stream, input, output);
}

void dequantize(const Stream& stream, const WeightTensor& input, const detail::Floats& output) {
  if (output.size() != input.size()) {
    throw Error("weights of shape " + detail::to_string(input.shape()) +
                " do not fill a buffer of " + std::to_string(output.size()));
  }
  for (const Buffer<u8>& part : state_of(input).buffers()) check_apart(output, part);
  launch_copy(stream, input.view(), output);
}

} // namespace cube
