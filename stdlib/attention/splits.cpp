#include "stdlib/attention/splits.hpp"

#include <cube/stdlib/select.hpp>

namespace cube::detail {
namespace {

/// The splits that have been merged so far.
struct Merged { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
  void add(const Var<f32>& other_greatest, const Var<f32>& other_total, const Var<f32>& other_sum,
           f32 unit) {
    const Var<f32> most = max(greatest, other_greatest);
    const Var<f32> kept = exp((greatest - origin_for(most)) * unit);
    const Var<f32> added = exp((other_greatest - origin_for(most)) * unit);
    greatest = most;
    total = total * kept + other_total * added;
    sum = sum * kept + other_sum * added;
  }

  [[nodiscard]] Var<f32> value() const { return select(total == 0, 0, sum / total); }
  [[nodiscard]] Var<f32> log_sum(f32 unit) const { return greatest * unit + log(total); }

  Var<f32> greatest = -INFINITY;
  Var<f32> total;
  Var<f32> sum;
};

/// A split's greatest score, the total of its weights, and one column of its output.
using Loaded = Var<Vector<f32>>;

Loaded load(const Partial& partial, const Var<usize>& index, const Var<u32>& columns,
            const Var<u32>& column) {
  const Loaded statistics = partial.statistics.unchecked()[index];
  const Var<f32> value = partial.sums.unchecked()[index * columns + column];
  return concat(std::vector{statistics, splat(value, 1)});
}

/// A cube has a plane's width of one row's columns, and its planes share the splits.
template <class F>
void merge(Partial partial, View<F> out, std::optional<Slice<f32>> log_sums, Var<u32> splits,
           Var<u32> columns, Comptime<f32> unit) {
  constexpr u32 at_once = 8;
  const Var<u32> across = (columns + (plane_dim() - 1)) / plane_dim();
  const Var<usize> row = cube_pos() / across;
  const Var<u32> column = cast<u32>(cube_pos() % across) * plane_dim() + unit_pos_plane();
  const u32 planes = cube_dim() / plane_dim();
  Merged merged;
  cube_for (first, range(plane_pos(), splits, planes * at_once)) {
    std::vector<Loaded> loaded;
    for (u32 i = 0; i < at_once; ++i) {
      const Var<usize> index = row * splits + min(first + i * planes, splits - 1);
      loaded.push_back(load(partial, index, columns, min(column, columns - 1)));
    }
    for (u32 i = 0; i < at_once; ++i) {
      const Var<f32> greatest = select(first + i * planes < splits, loaded[i][0], -INFINITY);
      merged.add(greatest, loaded[i][1], loaded[i][1] * loaded[i][2], unit);
    }
  }
  const Shared<Vector<f32>> all(cube_dim(), 4);
  all[unit_pos()] = Var<Vector<f32>>{merged.greatest, merged.total, merged.sum, 0.0F};
  sync_cube();
  cube_if ((plane_pos() == 0) & (column < columns)) {
    for (u32 plane = 1; plane < planes; ++plane) {
      const Var<Vector<f32>> other = all[plane * plane_dim() + unit_pos()];
      merged.add(other[0], other[1], other[2], unit);
    }
    out.write(row * columns + column, cast<F>(merged.value()));
    if (log_sums)
      cube_if (column == 0) (*log_sums)[row] = merged.log_sum(unit);
  }
}

} // namespace

std::size_t splits_for(const AttentionJob& job, std::size_t cubes, std::size_t resident,
                       std::size_t least_keys, const Features& features) {
  constexpr std::size_t usual_gpu_processors = 64;
  const std::size_t processors = features.compute_capability != 0 || features.plane_dim < 32
                                     ? features.processors
                                     : usual_gpu_processors;
  const std::size_t window = job.options.window;
  const std::size_t keys = std::min(key_capacity(job), window == 0 ? SIZE_MAX : window);
  return std::max<std::size_t>(std::min(processors * resident / cubes, keys / least_keys), 1);
}

PartialArgument partial_for(const Stream& stream, const AttentionJob& job, std::size_t splits) {
  const std::size_t values = volume(job.out.shape) * splits;
  return std::tuple(stream.empty<f32>(values),
                    stream.empty<f32>(values / job.out.shape[3] * 2).vectorized(2));
}

void merge_in_cluster(
    const RowBlock& rows, const Partial& partial, u32 columns, f32 unit,
    const std::function<void(const Var<u32>&, const Var<u32>&, const Var<f32>&)>& write) {
  const u32 splits = cluster_dim();
  sync_cluster();
  cube_for (i, range(rows.split * cube_dim() + unit_pos(),
                     min(rows.remaining(), rows.count) * columns, splits * cube_dim())) {
    const Var<u32> row = i / columns;
    const Var<u32> column = i % columns;
    std::vector<Loaded> loaded;
    loaded.reserve(splits);
    for (u32 split = 0; split < splits; ++split)
      loaded.push_back(load(partial, rows.index(row) * splits + split, columns, column));
    Merged merged;
    for (const Loaded& one : loaded) merged.add(one[0], one[1], one[1] * one[2], unit);
    write(row, column, merged.value());
    if (rows.batch.log_sums)
      cube_if (column == 0) (*rows.batch.log_sums)[rows.index(row)] = merged.log_sum(unit);
  }
}

void run_in_splits(const Stream& stream, const AttentionJob& job, std::size_t splits, f32 unit,
                   const std::function<void(const PartialArgument&)>& attend) {
  if (splits == 1) return attend(std::nullopt);
  const Features& features = stream.device().features();
  const std::size_t columns = job.out.shape[3];
  const std::size_t outputs = volume(job.out.shape) / columns;
  const PartialArgument partial = partial_for(stream, job, splits);
  attend(partial);
  const u32 units = splits <= 8 ? features.plane_dim : tile_units(features);
  dispatch<f16, bf16, f32>(job.q.type, [&]<class F>(F /*zero*/) {
    launch<merge<F>>(stream,
                     {CubeCount{outputs * divide_up(columns, features.plane_dim)}, CubeDim{units}},
                     *partial, typed<F>(job.out), job.options.log_sums, splits, columns, unit);
  });
}

} // namespace cube::detail
