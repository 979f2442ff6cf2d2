#pragma once

// Weights that go from memory straight to the tensor cores' registers, as the left operand.
//
// `mma` wants four units to hold each row's elements in interleaved pairs. But a sum does not care
// for the order of its terms. So of each 128 weights of a row a unit takes the 32 that lie together
// in memory, and the other operand is first arranged in the order that this makes.

#include "stdlib/matmul/exact.hpp"

namespace cube {
namespace detail {

inline constexpr u32 weight_step = 128;

/// What a unit holds of a step: of one row, and of each of its rows.
using Words = std::vector<Var<u32>>;
using RowWords = std::vector<Words>;

inline Words joined(const Var<Vector<u32>>& nibbles, const Words& scales) {
  Words words{nibbles[0], nibbles[1], nibbles[2], nibbles[3]};
  std::ranges::copy(scales, std::back_inserter(words));
  return words;
}

/// The unit's number among the four that share a row.
inline Var<u32> quarter() { return unit_pos_plane() % 4; }

/// How a unit reads its 32 weights of a step.
template <class F>
class WeightReader {
public:
  virtual ~WeightReader() = default;

  /// The whole cube calls this before it decodes.
  virtual void prepare() {}
  /// Only loads, if it can, so that nothing waits for memory yet.
  [[nodiscard]] virtual Words fetch(const Var<usize>& row, const Var<u32>& step) const = 0;
  /// For `NibbleRows`, what `fetch` gives after the nibbles.
  [[nodiscard]] virtual Words fetch_scales(const Var<usize>& /*row*/,
                                           const Var<u32>& /*step*/) const {
    return {};
  }
  /// The first or the second 16.
  [[nodiscard]] virtual Var<Vector<F>> decode(const Words& fetched, const Var<u32>& step,
                                              u32 half) const = 0;
  /// The other operand's 16 numbers that those meet. `eight(i)` reads the `i`th 8 of the step.
  [[nodiscard]] virtual Var<Vector<F>>
  partners(u32 half, const std::function<Var<Vector<F>>(const Var<u32>&)>& eight) const {
    const Var<u32> first = 4 * quarter() + 2 * half;
    return concat(std::vector{eight(first), eight(first + 1)});
  }
  /// Applies what the decoded weights lack to a sum of their products. If that is then not
  /// finite, it must be computed again.
  [[nodiscard]] virtual Var<f32> scaled(const Var<f32>& sum) const { return sum; }

  /// Half a step. Rows `2 i` and `2 i + 1` are the unit's two of the `i`th 16.
  [[nodiscard]] Matrix<F> matrix(const RowWords& rows, const Var<u32>& step, u32 half) const {
    const auto count = static_cast<u32>(rows.size());
    Matrix<F> weights(MatrixUse::left, 8 * count, weight_step / 2);
    for (u32 i = 0; i < count; ++i) {
      const Var<Vector<F>> lanes = decode(rows[i], step, half);
      for (u32 pair = 0; pair < 8; ++pair) {
        const u32 word = (pair / 2 * (count / 2) + i / 2) * 4 + pair % 2 * 2 + i % 2;
        weights.set(2 * word, lanes_of(lanes, 2 * pair, 2));
      }
    }
    return weights;
  }
};

/// The parameter. Its argument is a `Problem`.
template <class F>
using Weights = std::shared_ptr<WeightReader<F>>;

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
                        ColumnAt column_at) {
  const u32 groups = config.planes / config.split;
  const u32 stride = config.columns + 4;
  sync_cube();
  const Shared<f32> partial(partial_sums(config));
  const Var<u32> start =
      plane_pos() / groups * (config.rows * stride) + plane_pos() % groups * sums.rows();
  cube_if (plane_pos() < config.planes)
    sums.store(partial.slice(start, partial.len()), stride, MatrixOrder::column_major);
  sync_cube();
  const Var<u32> count = cast<u32>(out.batches * out.rows) * config.columns;
  const auto position = [&](const Var<u32>& i) {
    return out.position(i / config.columns,
                        cube_pos() * config.columns + column_at(i % config.columns));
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

/// Weights whose rows are 128 bytes of nibbles for each two steps, each after a `gap`.
struct NibbleRows {
  TensorBuffer<u8> bytes;
  u32 gap;
  /// The shared memory that their reader takes.
  u32 table_bytes;
};

std::optional<NibbleRows> nibble_rows(const Problem& problem);

/// Why the problem's right operand cannot be read so; null if it can.
const char* obstacle_to_weights(const Problem& problem);

/// The rows of all batches of the left operand, as 16-bit numbers with K in the weights'
/// order and padded with zeros to whole steps. They are row-major if `fragment_rows` is 0. Else
/// each 64 of K is a right `Matrix` of so many columns: 8 elements of each unit, then the
/// next 8.
Buffer<u16> arranged(const Stream& stream, const Problem& problem, u32 fragment_rows);

} // namespace detail

template <class F>
struct Parameter<detail::Weights<F>> {
  static void bind(Binder& binder, const detail::Problem& problem);
  static detail::Weights<F> declare(const detail::Problem& problem);
};

} // namespace cube
