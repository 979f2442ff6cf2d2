#pragma once

// Few queries leave a device idle, so their keys are split among cubes. A second kernel merges the
// splits, unless they are one cluster.

#include "stdlib/attention/rows.hpp"

namespace cube::detail {

/// Each split's output, and its greatest score beside the total of its weights.
struct Partial {
  BOOST_HANA_DEFINE_STRUCT(Partial, (Slice<f32>, sums), (Slice<Vector<f32>>, statistics));
};

using PartialArgument = std::optional<std::tuple<Buffer<f32>, Buffer<Vector<f32>>>>;

/// Where a cube's rows go.
template <class F>
struct RowResults {
  void write(const Var<u32>& row, const Var<u32>& column, const Var<f32>& value) const {
    if (!partial) return out.write(rows.place(row, column), cast<F>(value));
    partial->sums[index_of(row) * columns + column] = value;
  }
  /// `greatest` counts in powers of `exp(unit)`.
  void write_total(const Var<u32>& row, const Var<f32>& greatest, const Var<f32>& total,
                   f32 unit) const {
    if (partial) partial->statistics[index_of(row)] = Var<Vector<f32>>{greatest, total};
    if (!partial && rows.batch.log_sums)
      (*rows.batch.log_sums)[index_of(row)] = greatest * unit + log(total);
  }
  [[nodiscard]] Var<usize> index_of(const Var<u32>& row) const {
    return rows.index(row) * splits + rows.split;
  }

  const RowBlock& rows;
  const View<F, Coordinates>& out;
  const std::optional<Partial>& partial;
  Var<u32> splits;
  u32 columns;
};

/// The splits for so many `cubes` without them, where a multiprocessor holds so many `resident`
/// and each should have `least_keys`.
std::size_t splits_for(const AttentionJob& job, std::size_t cubes, std::size_t resident,
                       std::size_t least_keys, const Features& features);

/// Room for so many splits of each row.
PartialArgument partial_for(const Stream& stream, const AttentionJob& job, std::size_t splits);

/// For a cluster whose cubes have written their splits of these rows. Calls `write(row, column,
/// value)` for a share of the output.
void merge_in_cluster(
    const RowBlock& rows, const Partial& partial, u32 columns, f32 unit,
    const std::function<void(const Var<u32>&, const Var<u32>&, const Var<f32>&)>& write);

/// Calls `attend(partial)`, and merges what that leaves. Its scores count in powers of `exp(unit)`.
void run_in_splits(const Stream& stream, const AttentionJob& job, std::size_t splits, f32 unit,
                   const std::function<void(const PartialArgument&)>& attend);

} // namespace cube::detail
