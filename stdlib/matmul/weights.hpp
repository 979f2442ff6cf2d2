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

/// The transposed sums of a cube's planes, which are `config.split` sets that each cover its
/// columns.
class PartialSums {
public:
  /// In whole lines of 128 bytes.
  static u32 size(const MatmulConfig& config) {
    return static_cast<u32>(
        divide_up(std::size_t{config.split} * config.rows * (config.columns + 4), 32) * 32);
  }

  explicit PartialSums(const MatmulConfig& config) : config_(config), all_(size(config)) {}

  void store(const Matrix<f32>& sums, const Var<u32>& set, const Var<u32>& first_column) const {
    sums.for_each([&](const Var<u32>& column, const Var<u32>& row, const Var<f32>& sum) {
      cube_if ((config_.rows >= 8) | (row < config_.rows))
        at(set, row, first_column + column) = sum;
    });
  }

  /// Adds them up and writes them. The cubes of a cluster add theirs through `shares`. All their
  /// units call it. `finish(sum, i, position)` gets the sum at `position(i)`, and gives what is
  /// written.
  template <class ColumnAt, class Finish>
  void write(const Output& out, ColumnAt column_at, const std::optional<Slice<f32>>& shares,
             Finish finish) const {
    const u32 columns = config_.columns;
    const u32 parts = config_.parts;
    sync_cube();
    const Var<u32> count = cast<u32>(out.all_rows()) * columns;
    const auto own_sum = [&](const Var<u32>& i) {
      Var<f32> sum;
      for (u32 set = 0; set < config_.split; ++set) sum += at(set, i / columns, i % columns);
      return sum;
    };
    const Var<u32> part = cast<u32>(cube_pos()) % parts;
    if (shares) {
      cube_for (i, range(unit_pos(), count, cube_dim()))
        (*shares)[cube_pos() * count + i] = own_sum(i);
      sync_cluster();
    }
    const auto position = [&](const Var<u32>& i) {
      return out.position(i / columns, column_at(i % columns));
    };
    cube_for (first, range((plane_pos() * parts + part) * 32, count, cube_dim() * parts)) {
      const Var<u32> i = min(first + unit_pos_plane(), count - 1);
      Var<f32> sum = shares ? Var<f32>() : own_sum(i);
      for (u32 other = 0; shares && other < parts; ++other)
        sum += (*shares)[(cube_pos() - part + other) * count + i];
      sum = finish(sum, i, position);
      cube_if (first + unit_pos_plane() < count) out.write({sum}, position(i));
    }
  }

private:
  [[nodiscard]] Var<f32>& at(const Var<u32>& set, const Var<u32>& row,
                             const Var<u32>& column) const {
    return all_.unchecked()[(set * config_.rows + row) * (config_.columns + 4) + column];
  }

  MatmulConfig config_;
  Shared<f32> all_;
};

/// The `finish` for sums of what a reader has decoded.
template <class F>
auto finish_with(const WeightReader<F>& reader, const ExactSums<F>& exact) {
  return [&](const Var<f32>& sum, const Var<u32>& i, const auto& position) {
    return exact.repaired(reader.scaled(sum), i, position);
  };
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
