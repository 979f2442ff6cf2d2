// Kernels that read a block once, keep it in registers while they find its scale, and write its
// values. A global factor takes a pass of its own before that.

#include "stdlib/quant/calibrate.hpp"
#include "stdlib/quant/codec.hpp"
#include "stdlib/quant/scales.hpp"

namespace cube::detail {
namespace {

/// More would not stay in one unit's registers.
constexpr std::size_t longest_share = 128;

struct Outputs {
  BOOST_HANA_DEFINE_STRUCT(Outputs, (Slice<u8>, values), (Slice<u8>, scales),
                           (Slice<u8>, zero_points), (Slice<const u8>, global),
                           (Slice<const f32>, tables));
};

auto outputs_of(const QuantState& state) {
  const auto& [values, scales, global, zero_points] = state.buffers;
  return std::tie(values, scales, zero_points, global, state.tables);
}

/// A `group` of neighbouring units shares each block, and each takes `lanes` elements.
struct Rows {
  QuantScheme scheme;
  u32 group;
  u32 lanes;
};

template <class F>
void quantize_rows(Slice<const F> input, Outputs out, Comptime<Rows> rows) {
  const QuantScheme& scheme = rows->scheme;
  const Slice<const Vector<F>> shares = input.template as<F>(rows->lanes);
  const Var<usize> share = absolute_pos();
  const auto global = load_global(out.global, scheme);
  // All units stay, so that planes are whole.
  const Var<bool> is_there = share < shares.len();
  const auto x = cast<f32>(shares.unchecked()[min(share, shares.len() - 1)]);
  Extremes extremes(x, scheme);
  extremes.share(rows->group, scheme);
  const BlockScale scale(wanted_scale(extremes, scheme), extremes.below, global, scheme);
  const Codec codec(scheme, out.tables.unchecked());
  const auto write = [&](const Fields& fields) {
    cube_if (is_there) {
      cube_if (share % rows->group == 0)
        scale.store(out.scales.unchecked(), out.zero_points.unchecked(), share / rows->group,
                    scheme);
      codec.store(out.values.unchecked(), share, fields);
    }
  };
  const auto write_any = [&] { write(codec.quantize(x, scale.divisor, scale.zero)); };
  if (plane_dim() >= 32 || !codec.always_divides()) return write_any();
  // A CPU would copy all fields where the rare way meets the usual one.
  cube_if (plane_all(scale.divisor < codec.safe_divisor()))
    write(codec.quantize_safe(x, scale.divisor, scale.zero));
  cube_else
    write_any();
}

/// Finds the largest of the scales that `quantize_rows` will want. A unit takes several shares, so
/// that few atomics are needed.
template <class F>
void survey_rows(Slice<const F> input, Slice<Atomic<u32>> largest, Comptime<Rows> rows,
                 Comptime<u32> iterations) {
  const QuantScheme& scheme = rows->scheme;
  const Slice<const Vector<F>> shares = input.template as<F>(rows->lanes);
  Var<u32> most = 0;
  cube_for (iteration, range<u32>(0, iterations).unroll(1)) {
    const Var<usize> share = (cube_pos() * iterations + iteration) * cube_dim() + unit_pos();
    const Var<bool> is_there = share < shares.len();
    Extremes extremes(cast<f32>(shares.unchecked()[select(is_there, share, 0)]), scheme);
    extremes.share(rows->group, scheme);
    most = max(most, select(is_there, bit_cast<u32>(wanted_scale(extremes, scheme)), 0));
  }
  most = plane_max(most);
  cube_if (unit_pos_plane() == 0) largest[0].fetch_max(most);
}

/// One cube takes each block of `rows` x `columns`, in vectors of `lanes`.
struct Tiles {
  QuantScheme scheme;
  u32 rows;
  u32 columns;
  u32 lanes;
};

/// `row_length` counts vectors.
template <class F>
void quantize_tiles(Slice<const F> input, Outputs out, Var<usize> height, Var<usize> row_length,
                    Extent tiles_across, Comptime<Tiles> tiles) {
  const QuantScheme& scheme = tiles->scheme;
  const u32 across = tiles->columns / tiles->lanes;
  const u32 rows_at_once = cube_dim() / across;
  const Var<usize> column = cube_pos() % tiles_across * across + unit_pos() % across;
  const Var<usize> top = cube_pos() / tiles_across * tiles->rows + unit_pos() / across;
  const auto for_each_vector = [&](auto visit) {
    for (u32 iteration = 0; iteration < tiles->rows / rows_at_once; ++iteration) {
      const Var<usize> row = top + iteration * rows_at_once;
      cube_if ((row < height) & (column < row_length)) visit(iteration, row * row_length + column);
    }
  };
  std::vector<Var<Vector<F>>> held(tiles->rows / rows_at_once, splat<F>(0, tiles->lanes));
  for_each_vector([&](u32 iteration, const Var<usize>& index) {
    held[iteration] = input.unchecked().template as<F>(tiles->lanes)[index];
  });
  Extremes extremes(cast<f32>(concat(held)), scheme);
  extremes.share(plane_dim(), scheme);

  const u32 planes = cube_dim() / plane_dim();
  const Shared<Vector<u32>> found(planes, 2);
  cube_if (unit_pos_plane() == 0)
    found[plane_pos()] = concat(std::vector{extremes.above, extremes.below});
  sync_cube();
  for (u32 first = 0; first < planes; first += plane_dim()) {
    const Var<Vector<u32>> other = found[(first + unit_pos_plane()) % planes];
    extremes.include({other[0], other[1]});
  }
  extremes.share(std::min(planes, plane_dim()), scheme);

  const BlockScale scale(wanted_scale(extremes, scheme), extremes.below,
                         load_global(out.global, scheme), scheme);
  cube_if (unit_pos() == 0) scale.store(out.scales, out.zero_points, cube_pos(), scheme);
  const Codec codec(scheme, out.tables.unchecked());
  for_each_vector([&](u32 iteration, const Var<usize>& index) {
    codec.store(out.values.unchecked(), index,
                codec.quantize(cast<f32>(held[iteration]), scale.divisor, scale.zero));
  });
}

/// On a GPU, neighbouring units must read neighbouring bytes, so each takes a part of a block. A
/// CPU's narrow planes transpose in registers, and there a unit takes the whole block. That is too
/// much code where a quotient takes many instructions.
std::optional<Rows> rows_for(const QuantLayout& layout, const Features& features) {
  const std::size_t length = layout.block[0];
  if (layout.dims[0] % length != 0 || length % layout.per_word != 0) return std::nullopt;
  constexpr std::size_t least_share = 16;
  const bool is_short = features.plane_dim < 32 && !features.exact_division;
  u32 group = 1;
  while ((features.plane_dim >= 32 || is_short) && group < features.plane_dim &&
         length / group / 2 >= least_share &&
         length % (std::size_t{2} * group * layout.per_word) == 0) {
    group *= 2;
  }
  if (length / group > (is_short ? 2 * least_share : longest_share)) return std::nullopt;
  return Rows{layout.scheme, group, static_cast<u32>(length / group)};
}

bool try_rows(const Stream& stream, const Floats& input, const QuantState& output,
              std::optional<f32> global) {
  const std::optional<Rows> rows = rows_for(output.layout, stream.device().features());
  if (!rows) return false;
  const std::size_t shares = output.layout.blocks * rows->group;
  input.visit([&]<class F>(const Buffer<F>& typed) {
    if (rows->scheme.global_type()) {
      constexpr u32 iterations = 8;
      if (!global) {
        clear_statistics(stream, output.scratch);
        launch<survey_rows<F>>(stream, grid_for(stream, divide_up(shares, iterations)), typed,
                               output.scratch, *rows, iterations);
      }
      write_global(stream, output, output.scratch, global);
    }
    launch<quantize_rows<F>>(stream, grid_for(stream, shares), typed, outputs_of(output), *rows);
  });
  return true;
}

bool try_tiles(const Stream& stream, const Floats& input, const QuantState& output,
               std::optional<f32> global) {
  const QuantLayout& layout = output.layout;
  const Features& features = stream.device().features();
  const std::size_t rows = layout.block[0];
  const std::size_t columns = layout.block[1];
  const u32 lanes = std::max(layout.per_word, layout.dims[1] % 8 == 0 && columns >= 8 ? 8U : 4U);
  const std::size_t units =
      std::min<std::size_t>({512, std::bit_floor(features.max_cube_dim), rows * columns / lanes});
  if (!std::has_single_bit(rows * columns) || columns < lanes || layout.dims[1] % lanes != 0 ||
      units < std::max<std::size_t>(features.plane_dim, columns / lanes) ||
      rows * columns / units > longest_share || (layout.scheme.global_type() && !global)) {
    return false;
  }
  if (global) write_global(stream, output, output.scratch, global);
  const Tiles tiles{layout.scheme, static_cast<u32>(rows), static_cast<u32>(columns), lanes};
  input.visit([&]<class F>(const Buffer<F>& typed) {
    launch<quantize_tiles<F>>(stream, Grid::cover(layout.blocks * units, CubeDim{units}), typed,
                              outputs_of(output), layout.dims[0], layout.dims[1] / lanes,
                              ExtentArgument(divide_up(layout.dims[1], columns), layout.blocks, 1),
                              tiles);
  });
  return true;
}

} // namespace

bool quantize_fused(const Stream& stream, const Floats& input, const QuantState& output,
                    std::optional<f32> global) {
  const QuantLayout& layout = output.layout;
  if (!layout.flat_words || layout.elements == 0) return false;
  if (layout.block.size() == 1) return try_rows(stream, input, output, global);
  return layout.block.size() == 2 && try_tiles(stream, input, output, global);
}

} // namespace cube::detail
