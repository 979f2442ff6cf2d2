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

/// `parts` are what the view reads.
template <class Source, class Parts>
void launch_copy(const Stream& stream, const ViewArgument<Source>& input, const Parts& parts,
                 const detail::Floats& output) {
  if (output.size() != detail::volume(input.shape())) {
    throw Error("a view of shape " + detail::to_string(input.shape()) +
                " does not fill a buffer of " + std::to_string(output.size()));
  }
  for (const auto& part : parts) {
    detail::refuse_overlap(output.bytes, part, "dequantize",
                           "an output that does not overlap its input");
  }
  const auto width = static_cast<u32>(std::gcd(store_bytes / size_of(output.type), output.size()));
  const Grid grid = detail::grid_for(stream, output.size() / width);
  output.visit([&]<class F>(const Buffer<F>& typed) {
    launch<copy_view<F>>(stream, grid, input.vectorized(width), typed);
  });
}

} // namespace

void dequantize(const Stream& stream, const QuantizedTensor& input, const detail::Floats& output) {
  state_of(input).layout.check_size("elements", output.size(), input.size());
  dequantize(stream, input.view(), output);
}

void dequantize(const Stream& stream, const QuantizedViewArgument& input,
                const detail::Floats& output) {
  launch_copy(stream, input, detail::parts_of(source_of(input).tensor.buffers()), output);
}

void dequantize(const Stream& stream, const BlockViewArgument& input,
                const detail::Floats& output) {
  launch_copy(stream, input, std::array{source_of(input).bytes}, output);
}

void dequantize(const Stream& stream, const WeightViewArgument& input,
                const detail::Floats& output) {
  launch_copy(stream, input, state_of(source_of(input).tensor).buffers(), output);
}

} // namespace cube
