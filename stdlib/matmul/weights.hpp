#pragma once

// What the kernels share whose weights go straight to registers.

#include "stdlib/matmul/exact.hpp"
#include "stdlib/tile/weights.hpp"

namespace cube::detail {

/// The steps of some rows that a unit has asked memory for.
template <class F>
class WeightQueue {
public:
  /// It goes from step `first` up to `end`, by `stride`.
  WeightQueue(const WeightReader<F>& reader, std::vector<Var<usize>> rows, const Var<u32>& first,
              const Var<u32>& end, u32 stride, u32 lookahead)
      : reader_(reader), rows_(std::move(rows)), first_(first), end_(end), stride_(stride),
        slots_(lookahead) {
    for (u32 slot = 0; slot < lookahead; ++slot) {
      for (const Var<usize>& row : rows_)
        slots_[slot].push_back(reader.fetch(row, min(first + slot * stride, end - 1)));
    }
  }

  /// Calls `use(weights, number)` for each 64 of K, where `number` counts those from the start.
  template <class Use>
  void for_each(Use use) {
    const u32 reach = stride_ * static_cast<u32>(slots_.size());
    cube_for (base, range(first_, end_, reach)) {
      for (u32 slot = 0; slot < slots_.size(); ++slot) {
        const Var<u32> step = base + slot * stride_;
        cube_if ((slot == 0) | (step < end_)) {
          use(reader_.matrix(slots_[slot], step, 0), 2 * step);
          const Matrix<F> second = reader_.matrix(slots_[slot], step, 1);
          cube_if (step + reach < end_) refill(slot, step + reach);
          use(second, 2 * step + 1);
        }
      }
    }
  }

private:
  void refill(u32 slot, const Var<u32>& step) {
    for (std::size_t i = 0; i < rows_.size(); ++i)
      std::ranges::copy(reader_.fetch(rows_[i], step), slots_[slot][i].begin());
  }

  const WeightReader<F>& reader_;
  std::vector<Var<usize>> rows_;
  Var<u32> first_;
  Var<u32> end_;
  u32 stride_;
  std::vector<RowWords> slots_;
};

inline u32 partial_sums(const MatmulConfig& config) {
  return config.split * config.rows * (config.columns + 4);
}

/// Adds up and writes the transposed `sums` of a cube's first `config.planes` planes, which are
/// `config.split` sets that each cover its columns. The whole cube calls it.
template <class F, class ColumnAt>
void write_partial_sums(const Matrix<f32>& sums, const WeightReader<F>& weights,
                        const ExactSums<F>& exact, const Output& out, const MatmulConfig& config,
                        const Var<usize>& first_column, ColumnAt column_at) {
  const u32 groups = config.planes / config.split;
  const u32 stride = config.columns + 4;
  sync_cube();
  const Shared<f32> partial(partial_sums(config));
  const Var<u32> start =
      plane_pos() / groups * (config.rows * stride) + plane_pos() % groups * sums.rows();
  cube_if (plane_pos() < config.planes)
    sums.store(partial.slice(start, partial.len()), stride, MatrixOrder::column_major);
  sync_cube();
  const Var<u32> count = cast<u32>(out.all_rows()) * config.columns;
  const auto position = [&](const Var<u32>& i) {
    return out.position(i / config.columns, first_column + column_at(i % config.columns));
  };
  cube_for (first, range(plane_pos() * 32, count, cube_dim())) {
    const Var<u32> i = min(first + unit_pos_plane(), count - 1);
    Var<f32> sum;
    for (u32 part = 0; part < config.split; ++part)
      sum += partial[(part * config.rows + i / config.columns) * stride + i % config.columns];
    sum = weights.scaled(sum);
    Var<u64> lost = plane_ballot(!isfinite(sum));
    cube_while (lost != 0) {
      const Var<u32> unit = trailing_zeros(lost);
      const Var<f32> again = plane_broadcast(exact.sums_at({position(plane_shuffle(i, unit))}), 0);
      sum = select(unit_pos_plane() == unit, again, sum);
      lost &= lost - 1;
    }
    cube_if (first + unit_pos_plane() < count) out.write({sum}, position(i));
  }
}

/// The row of the weights for a column of the output, or for its last one.
inline Var<usize> weight_row(const Output& out, const Var<usize>& column) {
  Var<usize> row = min(column, out.columns - 1);
  if (out.group) row += *out.group * out.columns;
  return row;
}

/// Why the problem's right operand cannot be read so; null if it can.
const char* obstacle_to_weights(const Problem& problem);

/// The rows of all batches of the left operand, as 16-bit numbers with K in the weights'
/// order and padded with zeros to whole steps. They are row-major if `fragment_rows` is 0. Else
/// each 64 of K is a right `Matrix` of so many columns: 8 elements of each unit, then the
/// next 8.
Buffer<u16> arranged(const Stream& stream, const Problem& problem, u32 fragment_rows);

} // namespace cube::detail
