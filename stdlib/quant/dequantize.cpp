#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quantize.hpp>

#include <numeric>

namespace cube {
namespace {

constexpr std::size_t store_bytes = 16;
constexpr u32 reads_per_unit = 4;

/// Copies a view. A unit issues all its reads before it uses one, to hide their latency.
template <class F>
void copy_view(View<const Vector<F>> input, Slice<F> output) {
  const Slice<Vector<F>> vectors = output.template as<F>(input.width());
  const Var<usize> first = cube_pos() * (cube_dim() * reads_per_unit) + unit_pos();
  const Var<usize> last = first + (reads_per_unit - 1) * cube_dim();
  cube_if (last < vectors.len()) {
    std::vector<Var<Vector<F>>> values;
    values.reserve(reads_per_unit);
    for (u32 i = 0; i < reads_per_unit; ++i) values.push_back(input.read(first + i * cube_dim()));
    for (u32 i = 0; i < reads_per_unit; ++i) vectors[first + i * cube_dim()] = values[i];
  } cube_else {
    cube_for (i, range(first, vectors.len(), cube_dim())) vectors[i] = input.read(i);
  }
}

} // namespace

void dequantize(const Stream& stream, const QuantizedTensor& input, const detail::Floats& output) {
  layout_of(input).check_size("elements", output.size(), input.size());
  const auto width = static_cast<u32>(std::gcd(store_bytes / size_of(output.type), input.size()));
  const Grid grid = Grid::cover(detail::divide_up(input.size() / width, reads_per_unit));
  output.visit([&]<class F>(const Buffer<F>& typed) {
    launch<copy_view<F>>(stream, grid, input.view(width), typed);
  });
}

} // namespace cube
