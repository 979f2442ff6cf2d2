#pragma once

// The slow way to a sum of quantized weights, in `f32`. The kernels for tensor cores take it for
// the sums that are not finite; see tile/narrowing.hpp.

#include "stdlib/matmul/operand.hpp"

namespace cube {
namespace detail {

/// Its argument is a `Problem` with a view.
template <class T>
struct ExactSums {
  /// Writes the sums of `count` columns, in so many `rows`. Rows are counted through all batches,
  /// and what lies outside the output is left out. A whole plane calls it.
  void write(const Output& out, const Var<usize>& first_row, const Var<usize>& rows,
             const Var<usize>& first_column, u32 count, u32 rows_at_once) const {
    const Var<usize> end = min(first_row + rows, out.all_rows());
    const u32 width = out.takes_two ? 2 : 1;
    cube_for (column, range(first_column, min(first_column + count, out.columns), width)) {
      cube_for (row, range(first_row, end, rows_at_once)) {
        Run sums;
        for (u32 beside = 0; beside < width; ++beside) {
          std::vector<MatmulPosition> positions;
          positions.reserve(rows_at_once);
          for (u32 i = 0; i < rows_at_once; ++i)
            positions.push_back(out.position(min(row + i, end - 1), column + beside));
          sums.emplace_back(sums_at(positions));
        }
        cube_if (unit_pos_plane() < min(end - row, rows_at_once))
          out.write(sums, out.position(row + unit_pos_plane(), column));
      }
    }
  }

  /// The same for some rows of one batch.
  void write_tile(const Output& out, const MatmulPosition& first, u32 rows, u32 columns) const {
    write(out, first.batch * out.rows + first.row, min(out.rows - min(first.row, out.rows), rows),
          first.column, columns, 4);
  }

  /// The unit's `sum` of the element that it numbers `own`, which is computed again unless it is
  /// finite. A whole plane calls it.
  template <class Number, class Position>
  [[nodiscard]] Var<f32> repaired(Var<f32> sum, const Var<Number>& own, Position position) const {
    Var<u64> lost = plane_ballot(!isfinite(sum));
    cube_while (lost != 0) {
      const Var<u32> unit = trailing_zeros(lost);
      const Var<f32> again = plane_broadcast(sums_at({position(plane_shuffle(own, unit))}), 0);
      sum = select(unit_pos_plane() == unit, again, sum);
      lost &= lost - 1;
    }
    return sum;
  }

  /// The plane's `i`th unit gets the sum at the `i`th position. They have one column.
  [[nodiscard]] Var<f32> sums_at(const std::vector<MatmulPosition>& positions) const {
    const auto read = [](const MatmulOperand<T>& operand, const Var<usize>& batch,
                         const Var<usize>& line, const Var<usize>& k) {
      return (operand.runs_along ? operand.read(batch, line, k) : operand.read(batch, k, line))
          .template as<f32>();
    };
    std::vector<Var<f32>> sums(positions.size());
    cube_for (k, range(unit_pos_plane(), k_size / b.width, plane_dim())) {
      const Var<Vector<f32>> weights = read(b, positions[0].batch, positions[0].column, k);
      for (std::size_t i = 0; i < sums.size(); ++i)
        sums[i] += dot(read(a, positions[i].batch, positions[i].row, k), weights);
    }
    Var<f32> own;
    for (u32 i = 0; i < sums.size(); ++i)
      own = select(unit_pos_plane() == i, plane_sum(sums[i]), own);
    return own;
  }

  /// Their vectors lie along K, and have one width.
  MatmulOperand<T> a;
  MatmulOperand<T> b;
  Var<usize> k_size;
};

/// The argument for optional `ExactSums`: the problem, if its kernel gives whole sums of a view.
inline std::optional<Problem> exact_sums_of(const Problem& problem) {
  return problem.weights.view && problem.parts == 1 ? std::optional(problem) : std::nullopt;
}

/// Whether any of a plane's sums is not finite.
inline Var<bool> any_is_lost(const Matrix<f32>& sums) {
  Var<f32> zero;
  for (u32 i = 0; i < sums.size(); ++i) zero += sums.get(i) * 0;
  return plane_any(isnan(zero));
}

} // namespace detail

template <class T>
struct Parameter<detail::ExactSums<T>> {
  static void bind(Binder& binder, const detail::Problem& problem) {
    for (const detail::OperandArgument& operand : operands_of(problem))
      binder.bind<detail::MatmulOperand<T>>(operand);
    binder.bind<Var<usize>>(problem.k());
  }
  static detail::ExactSums<T> declare(const detail::Problem& problem) {
    const auto operands = operands_of(problem);
    return {cube::declare<detail::MatmulOperand<T>>(operands[0]),
            cube::declare<detail::MatmulOperand<T>>(operands[1]), cube::declare<Var<usize>>(0)};
  }

private:
  static std::array<detail::OperandArgument, 2> operands_of(const detail::Problem& problem) {
    const detail::OperandArgument a(problem.a, nullptr, 4);
    const u32 width = a.runs_along && problem.weights.is_transposed ? a.width : 1;
    return {{{problem.a, nullptr, width}, {problem.b, &problem.weights, width}}};
  }
};

} // namespace cube
