#pragma once

// The right operand on a CPU, where each unit reads columns of its own along K.

#include "stdlib/matmul/operand.hpp"

namespace cube {
namespace detail {

/// A part of K, which starts at a multiple of `sum_part_bytes / sizeof(Sum)` and is no longer.
struct ColumnPart {
  const Var<usize>& batch;
  /// The unit's. Those past the last give any values.
  const std::vector<Var<usize>>& columns;
  const Var<usize>& first;
  const Var<u32>& length;
};

template <class Sum>
struct Columns {
  /// Gets some values of each column, from `k` on within the part.
  using Use = std::function<void(const Var<u32>& k, const std::vector<Var<Vector<Sum>>>& values)>;

  /// Goes through the part in order.
  std::function<void(const ColumnPart& part, const Use& use)> for_each;
};

/// Whether the columns are dense, in blocks or quantized in a way that is read 16 bytes at a time.
bool has_packed_columns(const Problem& problem);
void bind_packed_columns(Binder& binder, const Problem& problem);
Columns<f32> declare_packed_columns(const Problem& problem);

/// The parameter for a problem's `Columns`.
template <class T, class Sum>
struct ColumnsOf : Columns<Sum> {};

} // namespace detail

template <class T, class Sum>
struct Parameter<detail::ColumnsOf<T, Sum>> {
  static void bind(Binder& binder, const detail::Problem& problem) {
    const bool is_packed = detail::has_packed_columns(problem);
    binder.comptime(is_packed);
    if (is_packed) return detail::bind_packed_columns(binder, problem);
    binder.bind<detail::MatmulOperand<T>>(operand_of(problem));
  }

  static detail::ColumnsOf<T, Sum> declare(const detail::Problem& problem) {
    if constexpr (std::is_same_v<Sum, f32>) {
      if (detail::has_packed_columns(problem)) return {detail::declare_packed_columns(problem)};
    }
    const auto b = cube::declare<detail::MatmulOperand<T>>(operand_of(problem));
    return {{[b](const detail::ColumnPart& part, const auto& use) {
      cube_for (k, range(0, part.length, b.width)) {
        std::vector<Var<Vector<Sum>>> values;
        for (const Var<usize>& column : part.columns) {
          const auto loaded = b.runs_along ? b.read(part.batch, column, (part.first + k) / b.width)
                                           : b.read(part.batch, part.first + k, column);
          values.push_back(loaded.template as<Sum>());
        }
        use(k, values);
      }
    }}};
  }

private:
  static detail::OperandArgument operand_of(const detail::Problem& problem) {
    const bool runs_along = detail::OperandArgument(problem.b, &problem.weights, 1).runs_along;
    return {problem.b, &problem.weights, runs_along ? 8U : 1U};
  }
};

} // namespace cube
