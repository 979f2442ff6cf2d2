// Reductions. Where a few long lines would leave the device idle, each is cut into parts, and a
// second launch reduces those.

#include "stdlib/reduce/line.hpp"

namespace cube::detail {
namespace {

constexpr u32 items = 4;

/// Calls `visit(vector, position)` for the unit's vectors in this cube's part of the line, and
/// `end_tile()` after each tile.
template <class S>
void for_each_in_part(
    const Line& line, const Inputs<S>& input,
    const std::function<void(const Var<Vector<S>>&, const Var<usize>&)>& visit,
    const std::function<void()>& end_tile = [] {}) {
  cube_for (tile, range(cube_pos_y(), line.tiles(), cube_count_y())) {
    const auto values = line.read(input, tile);
    for (u32 item = 0; item < values.size(); ++item) {
      cube_if (line.has(line.position(tile, item))) visit(values[item], line.position(tile, item));
    }
    end_tile();
  }
}

/// The sum of this cube's part of the line, with each element times `factor`.
template <class S>
Var<S> sum_of_part(const Line& line, const Inputs<S>& input, const std::optional<Var<S>>& factor) {
  TileSums<S> sums(line.plan);
  for_each_in_part<S>(
      line, input,
      [&](const Var<Vector<S>>& x, const Var<usize>& /*position*/) {
        sums.part += factor ? Var<Vector<S>>(x * *factor) : x;
      },
      [&] { sums.end_tile(); });
  return line.total(sums.total(), plus);
}

/// The sum over `divisor`. A sum that overflows is taken again, of numbers that are scaled down.
template <class S>
Var<S> mean_of_part(const Line& line, const Inputs<S>& input, const Var<S>& divisor) {
  Var<S> mean = sum_of_part<S>(line, input, std::nullopt) / divisor;
  if constexpr (is_real(dtype_of<S>)) {
    if (size_of(input.type) < sizeof(S) && input.type != DType::bf16) return mean;
    const Var<S> down = 0x1p-62;
    const Var<bool> overflows = !isfinite(mean);
    cube_if (line.for_any_line(overflows))
      mean = select(overflows, sum_of_part<S>(line, input, down) / (divisor * down), mean);
  }
  return mean;
}

/// What `max` ignores, or `min` unless it is `for_max`.
template <class S>
S ignored(bool for_max) {
  using Limits = std::numeric_limits<S>;
  return Limits::has_quiet_NaN ? Limits::quiet_NaN() : for_max ? Limits::lowest() : Limits::max();
}

template <class S>
Var<S> extreme_of_part(const Line& line, const Inputs<S>& input, bool is_max) {
  const auto combine = [&](const Var<Vector<S>>& a, const Var<Vector<S>>& b) {
    return is_max ? greater_of(a, b) : lesser_of(a, b);
  };
  Var<Vector<S>> lanes = splat<S>(ignored<S>(is_max), line.plan.width);
  for_each_in_part<S>(line, input, [&](const Var<Vector<S>>& x, const Var<usize>& /*position*/) {
    lanes = combine(lanes, x);
  });
  return line.total(lanes, combine);
}

template <class S>
void reduce_lines(Inputs<S> input, Outputs<S> output, LineSizes sizes, Var<S> divisor,
                  Comptime<ReduceKind> kind) {
  const Line line(sizes, cube_pos_x(), sizeof(S));
  const Var<S> total = kind == ReduceKind::sum ? sum_of_part<S>(line, input, std::nullopt)
                       : kind == ReduceKind::mean
                           ? mean_of_part(line, input, divisor)
                           : extreme_of_part(line, input, kind == ReduceKind::max);
  cube_if (line.exists & (line.member == 0))
    output.write(line.index(cube_pos_y(), cube_count_y()), total);
}

/// The greatest number so far, and its first position.
template <class S>
struct Best {
  void include(const Var<S>& other, const Var<i64>& at) {
    const Var<bool> has_none = value != value;
    const Var<bool> wins =
        (other > value) | (has_none & (other == other)) | ((other == value) & (at < position));
    value = select(wins, other, value);
    position = select(wins, at, position);
  }

  static constexpr i64 nowhere = INT64_MAX;
  Var<S> value = ignored<S>(true);
  Var<i64> position = nowhere;
};

/// The first launch of two also gives `greatest`, and the second takes `earlier` positions.
template <class S>
void argmax_lines(Inputs<S> input, std::optional<Slice<const i64>> earlier,
                  std::optional<Slice<S>> greatest, Slice<i64> positions, LineSizes sizes) {
  const Line line(sizes, cube_pos_x(), sizeof(i64));
  Best<S> best;
  for_each_in_part<S>(line, input, [&](const Var<Vector<S>>& x, const Var<usize>& position) {
    for (u32 lane = 0; lane < x.width(); ++lane)
      best.include(x[lane], earlier ? (*earlier)[line.index(position) * x.width() + lane]
                                    : cast<i64>(position * x.width() + lane));
  });
  for (u32 distance = 1; distance < line.plan.group; distance *= 2) {
    const Var<S> other = line.exchange<S>(best.value, distance)[0];
    best.include(other, line.exchange<i64>(best.position, distance)[0]);
  }
  cube_if (line.exists & (line.member == 0)) {
    const Var<usize> index = line.index(cube_pos_y(), cube_count_y());
    if (greatest) (*greatest)[index] = best.value;
    positions[index] =
        greatest ? best.position : select(best.position == Best<S>::nowhere, 0, best.position);
  }
}

void compare_sums(Inputs<f32> sums, Slice<const f32> rough) {
  const Var<usize> i = absolute_pos();
  cube_if (i < rough.len())
    cube_assert(abs(sums.read(i, 1)[0] - rough[i]) < 0x1p63F,
                "a sum of integers does not fit 64 bits; give a buffer of f64 for the result");
}

/// The numbers are those of any device, so that sums do not depend on it.
std::size_t parts_for(const LineShape& shape, const LinePlan& plan) {
  constexpr std::size_t enough_cubes = 1024;
  return std::max<std::size_t>(std::min(enough_cubes / shape.cubes(plan), shape.tiles(plan) / 4),
                               1);
}

Grid grid_of(const LineShape& shape, const LinePlan& plan, std::size_t parts) {
  return {CubeCount{shape.cubes(plan), parts}, CubeDim{plan.units}};
}

/// Gives nothing if there are no lines.
std::optional<LineShape> checked(const Stream& stream, const AnyAxis& input,
                                 const AnyNumbers& output, bool needs_elements) {
  check_size("result", output, volume(shape_without(input.shape, input.axis)));
  if (output.bytes.size() == 0) return std::nullopt;
  if (needs_elements && input.shape[input.axis] == 0)
    throw Error("axis " + std::to_string(input.axis) + " of " + to_string(input.shape) +
                " is empty, so it has no least or greatest element");
  return LineShape::of(stream, input, output.bytes, false);
}

} // namespace

void reduce(const Stream& stream, ReduceKind kind, const AnyAxis& input, const AnyNumbers& output) {
  if (kind == ReduceKind::mean && is_integer(input.numbers.type))
    throw Error("a mean needs floats; convert the integers, or take their sum");
  std::optional<LineShape> shape = checked(stream, input, output, kind > ReduceKind::mean);
  if (!shape) return;
  const bool is_mean = kind == ReduceKind::mean;
  const DType result = kind <= ReduceKind::mean ? output.type : input.numbers.type;
  const DType wide = wide_type(input.numbers.type, result, stream.device().features());
  with_wide_type(wide, [&]<class S>(S /*zero*/) {
    const auto run = [&](const AnyNumbers& to, std::size_t parts, f64 divisor) {
      const LinePlan plan = shape->plan(stream, items);
      launch<reduce_lines<S>>(stream, grid_of(*shape, plan, parts), shape->numbers, to,
                              sizes_of(*shape, plan), is_mean ? divisor : 1, kind);
    };
    auto divisor = static_cast<f64>(shape->length);
    if (const std::size_t parts = parts_for(*shape, shape->plan(stream, items)); parts > 1) {
      // The parts of a mean are divided by a power of 2, which is exact and keeps them finite.
      const auto power = static_cast<f64>(std::bit_ceil(shape->length));
      const Buffer<S> partial = stream.empty<S>(shape->lines() * parts);
      run(partial, parts, power);
      divisor /= power;
      shape = {partial, shape->outer, parts, shape->inner};
    }
    run(output, 1, divisor);
  });
}

// Sums in floats are off by far less than a wrap is.
void check_no_wrap(const Stream& stream, const AnyAxis& input, const AnyNumbers& sums,
                   const std::function<void(const AnyNumbers&)>& sum_into) {
  const DType type = input.numbers.type;
  const u64 safe_length = size_of(type) == 8 ? 1 : u64{1} << (64 - 8 * size_of(type));
  if (!is_integer(type) || input.shape[input.axis] <= safe_length) return;
  const Buffer<f32> rough = stream.empty<f32>(sums.bytes.size() / sizeof(u64));
  sum_into(rough);
  launch<compare_sums>(stream, grid_for(stream, rough.size()), sums, rough);
}

void argmax(const Stream& stream, const AnyAxis& input, const Buffer<i64>& output) {
  std::optional<LineShape> shape = checked(stream, input, output, true);
  if (!shape) return;
  const DType type = input.numbers.type;
  with_wide_type(wide_type(type, type, stream.device().features()), [&]<class S>(S /*zero*/) {
    std::optional<Buffer<i64>> earlier;
    const auto run = [&](const std::optional<Buffer<S>>& greatest, const Buffer<i64>& to,
                         std::size_t parts) {
      const LinePlan plan = shape->plan(stream, items);
      launch<argmax_lines<S>>(stream, grid_of(*shape, plan, parts), shape->numbers, earlier,
                              greatest, to, sizes_of(*shape, plan));
    };
    if (const std::size_t parts = parts_for(*shape, shape->plan(stream, items)); parts > 1) {
      const Buffer<S> greatest = stream.empty<S>(shape->lines() * parts);
      const Buffer<i64> positions = stream.empty<i64>(greatest.size());
      run(greatest, positions, parts);
      earlier = positions;
      shape = {greatest, shape->outer, parts, shape->inner};
    }
    run(std::nullopt, output, 1);
  });
}

} // namespace cube::detail
