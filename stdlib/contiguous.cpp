#include "stdlib/shapes.hpp"

#include <cube/stdlib/tensor_ops.hpp>

#include <ranges>

namespace cube::detail {
namespace {

struct Axis {
  std::size_t extent;
  std::size_t stride;
  std::size_t output_stride = 0;
};

/// The fewest axes that reach the same elements.
std::vector<Axis> merged_axes(const Shape& shape, const Shape& strides) {
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && axes.back().stride == shape[i] * strides[i]) {
      axes.back() = {axes.back().extent * shape[i], strides[i]};
    } else {
      axes.push_back({shape[i], strides[i]});
    }
  }
  if (axes.empty()) axes.push_back({1, 1});
  std::size_t stride = 1;
  for (auto& axis : std::views::reverse(axes))
    axis.output_stride = std::exchange(stride, stride * axis.extent);
  return axes;
}

template <class T>
void gather(View<const Vector<T>> input, Slice<T> output) {
  const Slice<Vector<T>> vectors = output.template as<T>(input.width());
  cube_if (absolute_pos() < vectors.len())
    vectors[absolute_pos()] = input.read_unchecked(absolute_pos());
}

struct Tiling {
  u32 side;
  u32 width;
};

/// Each cube transposes one square tile in shared memory, so that both its reads and its writes are
/// whole rows. The input's rows lie along axis `n - 2` of the three lists, and the output's along
/// `n - 1`.
template <class T>
void transpose(Slice<const T> input, Slice<T> output, std::vector<Extent> counts,
               std::vector<Var<usize>> strides, std::vector<Var<usize>> output_strides,
               Var<usize> input_row, Var<usize> output_row, Comptime<Tiling> tiling) {
  using Word = std::conditional_t<sizeof(T) == 8, u64, u32>;
  const u32 side = tiling->side;
  const u32 width = tiling->width;
  const std::size_t last = counts.size() - 1;
  const Coordinates at = flat_layout(counts)->map({cube_pos()});
  // Strides count vectors, but for the two that are 1.
  Var<usize> from = at[last - 1] * (side / width) + at[last] * side * strides[last];
  Var<usize> to = at[last] * (side / width) + at[last - 1] * side * output_strides[last - 1];
  for (std::size_t axis = 0; axis + 1 < last; ++axis) {
    from += at[axis] * strides[axis];
    to += at[axis] * output_strides[axis];
  }
  const Var<usize> input_left = input_row - at[last - 1] * side;
  const Var<usize> output_left = output_row - at[last] * side;

  const Shared<Word> tile(side * (side + 1));
  const Var<u32> column = unit_pos() % (side / width);
  const u32 rows_at_once = cube_dim() / (side / width);
  const auto row = [&](u32 iteration) -> Var<u32> {
    return unit_pos() / (side / width) + iteration * rows_at_once;
  };
  std::vector<Var<Vector<T>>> rows;
  for (u32 iteration = 0; iteration < side / rows_at_once; ++iteration) {
    rows.push_back(splat<T>(0, width));
    cube_if ((row(iteration) < output_left) & (column * width < input_left))
      rows.back() =
          input.unchecked().template as<T>(width)[from + row(iteration) * strides[last] + column];
  }
  for (u32 iteration = 0; iteration < rows.size(); ++iteration) {
    for (u32 lane = 0; lane < width; ++lane)
      tile[(column * width + lane) * (side + 1) + row(iteration)] = rows[iteration][lane];
  }
  sync_cube();
  for (u32 iteration = 0; iteration < rows.size(); ++iteration) {
    std::vector<Var<T>> lanes(width);
    for (u32 lane = 0; lane < width; ++lane)
      lanes[lane] = cast<T>(tile[row(iteration) * (side + 1) + column * width + lane]);
    cube_if ((row(iteration) < input_left) & (column * width < output_left))
      output.unchecked().template as<T>(
          width)[to + row(iteration) * output_strides[last - 1] + column] = concat(lanes);
  }
}

template <class T>
void launch_transpose(const Stream& stream, const Buffer<T>& input, const Buffer<T>& output,
                      std::vector<Axis> axes, std::size_t input_row_axis) {
  std::swap(axes[input_row_axis], axes[axes.size() - 2]);
  const Axis input_row = axes[axes.size() - 2];
  const Axis output_row = axes.back();
  std::size_t width = std::gcd(16 / sizeof(T), std::gcd(input_row.extent, output_row.extent));
  for (const Axis& axis : axes) {
    if (&axis != &axes[axes.size() - 2]) width = std::gcd(width, axis.stride);
  }
  const Features& features = stream.device().features();
  const u32 side = sizeof(T) < 8 && features.max_shared_bytes >= 32 * 1024 ? 64 : 32;
  const u32 units = std::min(
      {256U, std::bit_floor(features.max_cube_dim), side * side / static_cast<u32>(width)});

  Shape counts;
  Shape strides;
  Shape output_strides;
  for (const Axis& axis : axes) {
    counts.push_back(counts.size() + 2 < axes.size() ? axis.extent : divide_up(axis.extent, side));
    strides.push_back(axis.stride / width);
    output_strides.push_back(axis.output_stride / width);
  }
  const std::size_t cubes = volume(counts);
  std::vector<ExtentArgument> divisors;
  for (const std::size_t count : counts) divisors.emplace_back(count, cubes, 1);
  launch<transpose<T>>(stream, Grid::cover(cubes * units, CubeDim{units}), input, output, divisors,
                       strides, output_strides, input_row.extent, output_row.extent,
                       Tiling{side, static_cast<u32>(width)});
}

template <class T>
void copy_axes(const Stream& stream, const Buffer<T>& input, const Buffer<T>& output,
               const std::vector<Axis>& axes) {
  // Shorter rows would leave most of a tile idle.
  constexpr std::size_t shortest_row = 8;
  const auto row =
      std::find_if(axes.begin(), axes.end(), [](const Axis& axis) { return axis.stride == 1; });
  if (row < axes.end() - 1 && std::min(row->extent, axes.back().extent) >= shortest_row)
    return launch_transpose(stream, input, output, axes,
                            static_cast<std::size_t>(row - axes.begin()));

  Shape shape;
  Shape strides;
  for (const Axis& axis : axes) {
    shape.push_back(axis.extent);
    strides.push_back(axis.stride);
  }
  const auto width = static_cast<u32>(std::gcd(16 / sizeof(T), output.size()));
  const bool is_run = axes.size() == 1 && strides[0] == 1;
  launch<gather<T>>(
      stream, grid_for(stream, output.size() / width),
      view_of(TensorBuffer(is_run ? input.slice(0, output.size()) : input, shape, strides))
          .vectorized(width),
      output);
}

} // namespace

void into_contiguous(const Stream& stream, const Buffer<u8>& input, const Shape& shape,
                     const Shape& strides, std::size_t element_bytes, const Buffer<u8>& output) {
  if (output.size() != volume(shape) * element_bytes) {
    throw Error("a tensor of shape " + to_string(shape) + " needs " +
                std::to_string(volume(shape)) + " elements, but the buffer has " +
                std::to_string(output.size() / element_bytes));
  }
  if (output.size() == 0) return;
  refuse_overlap(output, {input, element_bytes, shape, strides}, "into_contiguous",
                 "an output that does not overlap its input");
  constexpr std::array by_size{DType::u8, DType::u16, DType::u32, DType::u64};
  dispatch<u8, u16, u32, u64>(by_size.at(static_cast<std::size_t>(std::countr_zero(element_bytes))),
                              [&]<class T>(T /*zero*/) {
                                copy_axes(stream, input.as<T>(), output.as<T>(),
                                          merged_axes(shape, strides));
                              });
}

} // namespace cube::detail
