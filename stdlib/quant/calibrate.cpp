// Calibration for blocks of any shape and size. Several units share a large block.

#include "stdlib/quant/calibrate.hpp"
#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"
#include "stdlib/quant/scales.hpp"

namespace cube::detail {
namespace {

constexpr std::size_t elements_per_unit = 256;
constexpr u32 candidates = search_factors.size();

/// The argument for `Shares`.
struct Sharing {
  const QuantLayout& layout;
  /// Units for each block.
  std::size_t shares;
};

/// Unit `block * shares + share` takes every `shares`th element of its block.
struct Shares {
  Addressing at;
  /// The block's extents, as far as the tensor has them, and the blocks along each axis.
  Extents spans;
  Extents counts;
  Extent count;

  template <class Visit>
  void for_each(const Var<usize>& unit, Visit visit) const {
    const Coordinates corner = flat_layout(counts)->map({unit / count});
    const SharedLayout within = flat_layout(spans);
    cube_for (member, range(unit % count, within->shape()[0].value(), count.value())) {
      Coordinates point = within->map({member});
      for (std::size_t axis = 0; axis < point.size(); ++axis)
        point[axis] += corner[axis] * spans[axis].value();
      cube_if (is_inside(point, at.dims, 1)) visit(plain_layout(at.dims)->map(point)[0]);
    }
  }
};

Shape spans_of(const QuantLayout& layout) {
  Shape spans;
  for (const std::size_t dim : layout.dims) {
    const std::size_t most = layout.block.empty() ? SIZE_MAX : layout.block[spans.size()];
    spans.push_back(std::clamp<std::size_t>(dim, 1, most));
  }
  return spans;
}

std::vector<ExtentArgument> extents_of(const Sharing& sharing) {
  const QuantLayout& layout = sharing.layout;
  const Shape spans = spans_of(layout);
  const std::size_t largest = std::max(volume(spans), layout.blocks * sharing.shares);
  std::vector<ExtentArgument> all{{sharing.shares, largest, 1}};
  for (const std::size_t span : spans) all.emplace_back(span, largest, 1);
  for (std::size_t axis = 0; axis < spans.size(); ++axis)
    all.emplace_back(divide_up(layout.dims[axis], spans[axis]), largest, 1);
  return all;
}

} // namespace
} // namespace cube::detail

template <>
struct cube::Parameter<cube::detail::Shares> {
  static void bind(Binder& binder, const detail::Sharing& sharing) {
    binder.bind<detail::Addressing>(sharing.layout);
    binder.bind<Extents>(extents_of(sharing));
  }
  static detail::Shares declare(const detail::Sharing& sharing) {
    const auto at = cube::declare<detail::Addressing>(sharing.layout);
    const auto all = cube::declare<Extents>(extents_of(sharing));
    const auto counts = all.end() - static_cast<std::ptrdiff_t>(at.dims.size());
    return {at, {all.begin() + 1, counts}, {counts, all.end()}, all[0]};
  }
};

namespace cube::detail {
namespace {

void publish(const Slice<Atomic<u32>>& statistics, const Var<usize>& block,
             const Extremes& extremes) {
  statistics[record_of(block)].fetch_max(extremes.above);
  cube_if (extremes.below != 0) statistics[record_of(block) + 1].fetch_max(extremes.below);
}

template <class F>
void block_extremes(Slice<const F> input, Slice<Atomic<u32>> statistics, Shares members,
                    Var<usize> units) {
  const Var<usize> unit = absolute_pos();
  cube_if (unit >= units) cube_terminate;
  Extremes extremes;
  members.for_each(unit, [&](const Var<usize>& element) {
    extremes.include({cast<f32>(input[element]), members.at.scheme});
  });
  publish(statistics, unit / members.count, extremes);
}

/// The same for one block, at the speed of memory.
template <class F>
void tensor_extremes(Slice<const F> input, Slice<Atomic<u32>> statistics,
                     Comptime<QuantScheme> scheme) {
  constexpr u32 width = 32 / sizeof(F);
  const Slice<const Vector<F>> vectors = input.template as<F>(width);
  Extremes extremes;
  cube_for (i, range(absolute_pos(), vectors.len(), cube_count() * cube_dim()))
    extremes.include({cast<f32>(vectors[i]), scheme});
  const Var<usize> rest = vectors.len() * width + absolute_pos();
  cube_if (rest < input.len()) extremes.include({cast<f32>(input[rest]), scheme});
  extremes.share(plane_dim(), scheme);
  cube_if (unit_pos_plane() == 0) publish(statistics, 0, extremes);
}

void state_range(Slice<u32> statistics, Var<f32> least, Var<f32> greatest,
                 Comptime<QuantScheme> scheme) {
  const Extremes extremes(concat(std::vector{least, greatest}), scheme);
  statistics[1] = extremes.above;
  statistics[2] = extremes.below;
}

void want_scales(Slice<u32> statistics, std::optional<Slice<const f32>> given,
                 Comptime<QuantScheme> scheme) {
  const Var<usize> block = absolute_pos();
  Var<f32> wanted = 0;
  cube_if (block < statistics.len() / Statistics::per_block) {
    const Var<usize> record = record_of(block);
    wanted = given ? bounded((*given)[block])
                   : wanted_scale({statistics[record], statistics[record + 1]}, scheme);
    statistics[record + 2] = bit_cast<u32>(wanted);
  }
  if (!scheme->global_type()) return;
  const Var<u32> largest = plane_max(select(isnan(wanted), 0, bit_cast<u32>(wanted)));
  cube_if (unit_pos_plane() == 0) statistics.as<Atomic<u32>>()[0].fetch_max(largest);
}

void copy_wanted(Slice<const u32> statistics, Slice<f32> scales) {
  const Var<usize> block = absolute_pos();
  cube_if (block < scales.len()) scales[block] = bit_cast<f32>(statistics[record_of(block) + 2]);
}

void finish_global(Slice<const u32> statistics, std::optional<Var<f32>> given, Slice<u8> global,
                   Comptime<QuantScheme> scheme) {
  const ScaleType type = scheme->global_type().value_or(ScaleType::f32);
  store_scale(global, 0,
              given ? round_up(*given, type) : global_for(bit_cast<f32>(statistics[0]), scheme),
              type);
}

BlockScale candidate(const Slice<const u32>& statistics, const Var<usize>& block,
                     const Var<f32>& factor, const Slice<const u8>& global,
                     const QuantScheme& scheme) {
  const Var<usize> record = record_of(block);
  return {bounded(mul_exact(bit_cast<f32>(statistics[record + 2]), factor)), statistics[record + 1],
          load_global(global, scheme), scheme};
}

Var<f32> search_factor(const Var<u32>& number) {
  return concat(std::vector<Var<f32>>(search_factors.begin(), search_factors.end()))[number];
}

/// Each share of a block has a unit for each candidate.
template <class F>
void block_errors(Slice<const F> input, Slice<const u32> statistics, Slice<const u8> global,
                  Slice<const f32> tables, Slice<u64> errors, Shares members) {
  cube_if (absolute_pos() >= errors.len()) cube_terminate;
  const QuantScheme& scheme = members.at.scheme;
  const Var<usize> unit = absolute_pos() / candidates;
  const Var<usize> block = unit / members.count;
  const BlockScale scale = candidate(
      statistics, block, search_factor(cast<u32>(absolute_pos() % candidates)), global, scheme);
  const Var<f32> first = candidate(statistics, block, 1, global, scheme).divisor;
  const Var<f32> weight =
      mul_exact(div_exact(scale.divisor, first), search_steps / largest_value(scheme));
  const Codec codec(scheme, tables);
  Var<u64> sum = 0;
  members.for_each(unit, [&](const Var<usize>& element) {
    const Var<f32> x = cast<f32>(input[element]);
    const Var<f32> quotient = div_exact(x, scale.divisor);
    const Var<f32> miss =
        codec.decode(codec.encode(quotient, scale.zero), scale.zero)[0] - quotient;
    const Var<u64> steps = min(cast<u32>(abs(miss) * weight), static_cast<u32>(2 * search_steps));
    cube_if (isfinite(x)) sum = saturating_add(sum, steps * steps);
  });
  errors[absolute_pos()] = sum;
}

void choose_scales(Slice<const u32> statistics, Slice<const u8> global,
                   std::optional<Slice<const u64>> errors, Var<usize> shares, Slice<u8> scales,
                   Slice<u8> zero_points, Comptime<QuantScheme> scheme) {
  const Var<usize> block = absolute_pos();
  cube_if (block >= statistics.len() / Statistics::per_block) cube_terminate;
  Var<f32> factor = 1;
  if (errors) {
    Var<Vector<u64>> sums = splat<u64>(0, candidates);
    cube_for (share, range(shares))
      sums = saturating_add(sums, errors->as<u64>(candidates)[block * shares + share]);
    const Var<u64> least = reduce_min(sums);
    for (u32 i = candidates; i-- > 0;)
      factor = select(sums[i] == least, search_factors.at(i), factor);
  }
  candidate(statistics, block, factor, global, scheme).store(scales, zero_points, block, scheme);
}

Grid one_unit() { return {CubeCount{1}, CubeDim{1}}; }

Sharing sharing_of(const QuantLayout& layout, std::size_t most_shares) {
  return {layout, std::min(divide_up(volume(spans_of(layout)), elements_per_unit), most_shares)};
}

void find_extremes(const Stream& stream, const Floats& input, const QuantLayout& layout,
                   const Buffer<u32>& statistics) {
  input.visit([&]<class F>(const Buffer<F>& typed) {
    if (layout.blocks == 1) {
      const Grid grid = grid_for(stream, layout.elements / elements_per_unit + 1);
      return launch<tensor_extremes<F>>(stream, grid, typed, statistics, layout.scheme);
    }
    const Sharing sharing = sharing_of(layout, SIZE_MAX);
    const std::size_t units = layout.blocks * sharing.shares;
    launch<block_extremes<F>>(stream, grid_for(stream, units), typed, statistics, sharing, units);
  });
}

void find_wanted(const Stream& stream, const Floats& input, const QuantLayout& layout,
                 const Calibration& calibration, const Buffer<u32>& statistics) {
  clear_statistics(stream, statistics);
  if (const auto& range = calibration.range) {
    launch<state_range>(stream, one_unit(), statistics, range->first, range->second, layout.scheme);
  } else if (!calibration.scales || layout.scheme.mode() == QuantMode::affine) {
    find_extremes(stream, input, layout, statistics);
  }
  launch<want_scales>(stream, grid_for(stream, layout.blocks), statistics, calibration.scales,
                      layout.scheme);
}

void clear_words(Slice<u32> words) {
  cube_if (absolute_pos() < words.len()) words[absolute_pos()] = 0;
}

} // namespace

void clear_statistics(const Stream& stream, const Buffer<u32>& statistics) {
  launch<clear_words>(stream, grid_for(stream, statistics.size()), statistics);
}

void write_global(const Stream& stream, const QuantState& output, const Buffer<u32>& statistics,
                  std::optional<f32> given) {
  launch<finish_global>(stream, one_unit(), statistics, given, output.buffers.global,
                        output.layout.scheme);
}

void write_scales(const Stream& stream, const Floats& input, const QuantState& output,
                  const Calibration& calibration) {
  const QuantLayout& layout = output.layout;
  const QuantizedBuffers& buffers = output.buffers;
  const Buffer<u32> statistics =
      layout.blocks == 1 ? output.scratch : stream.empty<u32>(Statistics::words(layout.blocks));
  if (calibration.rule != ScaleRule::round_up) {
    clear_statistics(stream, statistics);
    find_extremes(stream, input, layout, statistics);
    return write_scales_by_rule(stream, statistics, output, calibration);
  }
  find_wanted(stream, input, layout, calibration, statistics);
  if (layout.scheme.global_type()) write_global(stream, output, statistics, calibration.global);

  // One unit sums a block's shares, so they must be few.
  const Sharing sharing = sharing_of(layout, 4096);
  std::optional<Buffer<u64>> errors;
  if (calibration.search) {
    const Buffer<u64> sums = stream.empty<u64>(layout.blocks * sharing.shares * candidates);
    input.visit([&]<class F>(const Buffer<F>& typed) {
      launch<block_errors<F>>(stream, grid_for(stream, sums.size()), typed, statistics,
                              buffers.global, output.tables, sums, sharing);
    });
    errors = sums;
  }
  launch<choose_scales>(stream, grid_for(stream, layout.blocks), statistics, buffers.global, errors,
                        sharing.shares, buffers.scales, buffers.zero_points, layout.scheme);
}

} // namespace cube::detail

cube::Buffer<cube::f32> cube::calibrate(const Stream& stream, const detail::Floats& input,
                                        const Shape& shape, const QuantScheme& scheme) {
  using namespace detail;
  const QuantLayout layout(shape, scheme);
  layout.check_size("elements", input.size(), layout.elements);
  const Buffer<u32> statistics = stream.empty<u32>(Statistics::words(layout.blocks));
  find_wanted(stream, input, layout, {}, statistics);
  Buffer<f32> scales = stream.empty<f32>(layout.blocks);
  launch<copy_wanted>(stream, grid_for(stream, scales.size()), statistics, scales);
  return scales;
}
