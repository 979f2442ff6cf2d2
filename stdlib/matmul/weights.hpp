#pragma once

// Weights that go from memory straight to the tensor cores' registers, as the left factor.
//
// `mma` wants four units to hold each row's depth in interleaved pairs. But a sum does not care for
// the order of its terms. So of each 128 weights of a row a unit takes the 32 that lie together in
// memory, and the other factor is first arranged in the order that this makes.

#include "stdlib/matmul/output.hpp"

namespace cube {
namespace detail {

inline constexpr u32 weight_step = 128;

/// How a unit reads its 32 weights of a step.
template <class F>
class WeightReader {
public:
  using Words = std::vector<Var<u32>>;

  virtual ~WeightReader() = default;

  /// The whole cube calls this before it decodes.
  virtual void prepare() {}
  /// Only loads, if it can, so that nothing waits for memory yet.
  [[nodiscard]] virtual Words fetch(const Var<usize>& row, const Var<u32>& step) const = 0;
  /// The first or the second 16.
  [[nodiscard]] virtual Var<Vector<F>> decode(const Words& fetched, const Var<u32>& step,
                                              u32 half) const = 0;
  /// Applies what the decoded weights lack to a sum of their products.
  [[nodiscard]] virtual Var<f32> scaled(const Var<f32>& sum) const { return sum; }
};

/// The parameter. Its argument is a `Problem`.
template <class F>
using Weights = std::shared_ptr<WeightReader<F>>;

/// The steps of some rows that a unit has asked memory for. Rows `2 i` and `2 i + 1` are its two of
/// the `i`th 16 in a `Matrix`.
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

  /// Calls `use(weights, number)` for each 64 of depth, where `number` counts those from the start.
  template <class Use>
  void for_each(Use use) {
    const u32 reach = stride_ * static_cast<u32>(slots_.size());
    cube_for (base, range(first_, end_, reach)) {
      for (u32 slot = 0; slot < slots_.size(); ++slot) {
        const Var<u32> step = base + slot * stride_;
        cube_if ((slot == 0) | (step < end_)) {
          use(decoded(slot, step, 0), 2 * step);
          const Matrix<F> second = decoded(slot, step, 1);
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

  [[nodiscard]] Matrix<F> decoded(u32 slot, const Var<u32>& step, u32 half) const {
    const auto count = static_cast<u32>(rows_.size());
    Matrix<F> weights(MatrixUse::left, 8 * count, weight_step / 2);
    for (u32 i = 0; i < count; ++i) {
      const Var<Vector<F>> lanes = reader_.decode(slots_[slot][i], step, half);
      for (u32 pair = 0; pair < 8; ++pair) {
        const u32 word = (pair / 2 * (count / 2) + i / 2) * 4 + pair % 2 * 2 + i % 2;
        weights.set(2 * word, lanes_of(lanes, 2 * pair, 2));
      }
    }
    return weights;
  }

  const WeightReader<F>& reader_;
  std::vector<Var<usize>> rows_;
  Var<u32> first_;
  Var<u32> end_;
  u32 stride_;
  std::vector<std::vector<std::vector<Var<u32>>>> slots_;
};

/// Why the problem's right factor cannot be read so; null if it can.
const char* obstacle_to_weights(const Problem& problem);

/// The rows of all batches of the left factor, as 16-bit numbers with their depth in the weights'
/// order and padded with zeros to whole steps. They are row-major if `fragment_rows` is 0. Else
/// each 64 of depth is a right `Matrix` of so many columns: 8 elements of each unit, then the
/// next 8.
Buffer<u16> arranged(const Stream& stream, const Problem& problem, u32 fragment_rows);

} // namespace detail

template <class F>
struct Parameter<detail::Weights<F>> {
  static void bind(Binder& binder, const detail::Problem& problem);
  static detail::Weights<F> declare(const detail::Problem& problem);
};

} // namespace cube
