#pragma once

// Operations on whole fragments, which need no knowledge of where a unit's elements lie. All units
// of the plane must be active. A function that they take may be traced once or for each element,
// so one that changes host variables is refused.

#include <cube/dsl/matrix.hpp>
#include <cube/dsl/plane.hpp>

namespace cube {
namespace detail {

using Along = Fragment::Along;

/// What `PerRow` and `PerColumn` are.
template <class T, Along Axis>
class PerLine {
  static_assert(std::is_same_v<T, f32> || std::is_same_v<T, f64> || std::is_same_v<T, i32> ||
                    std::is_same_v<T, u32>,
                "a PerRow or a PerColumn holds f32, f64, i32 or u32; convert with cast<f32>(x)");

public:
  /// Zeros.
  explicit PerLine(Count length, Where where = Where::current())
      : own_(dtype_of<T>, Axis, length, where) {}
  PerLine(Count length, const Var<T>& value, Where where = Where::current())
      : PerLine(length, where) {
    own_.each([&](Cursor at) { own_.bits(at).set(value); }, where);
  }

  /// Each element is converted as by `cast`. Those that the slice is too short for are zero.
  template <class U>
  void load(const Slice<U>& from, Where where = Where::current()) {
    builder::require_whole_plane(where);
    own_.each(
        [&](Cursor at) {
          const Var<u32> index = index_of(at, where);
          Var<T> value;
          cube_if (index < from.len()) value = cast<T>(from[{index, where}], where);
          own_.bits(at).set(value);
        },
        where);
  }

  /// Each element is converted as by `cast`. Those that the slice is too short for are left out.
  template <class U>
  void store(const Slice<U>& to, Where where = Where::current()) const {
    builder::require_whole_plane(where);
    const Var<u32> unit = unit_pos_plane(where);
    const Var<u32> copy = Axis == Along::rows ? unit % own_.group(where) : unit / own_.group(where);
    own_.each(
        [&](Cursor at) {
          const Var<u32> index = index_of(at, where);
          cube_if ((copy == 0) & (index < to.len()))
            to[{index, where}] = cast<U>(own_.bits(at).template get<T>(), where);
        },
        where);
  }

private:
  friend const Fragment& fragment_of(const PerLine& line) { return line.own_; }

  [[nodiscard]] Var<u32> index_of(Cursor at, Where where) const {
    const auto [row, column] = own_.position(at, where);
    return Axis == Along::rows ? row : column;
  }

  Fragment own_;
};

template <class F>
struct FragmentTraits {
  static_assert(never<F>, "elementwise takes one to three of Matrix, PerRow and PerColumn, and "
                          "then a function; capture other values in the function");
};
template <class T>
struct FragmentTraits<Matrix<T>> {
  using Element = T;
  static constexpr bool has_rows = true;
  static constexpr bool has_columns = true;
};
template <class T, Along Axis>
struct FragmentTraits<PerLine<T, Axis>> {
  using Element = T;
  static constexpr bool has_rows = Axis == Along::rows;
  static constexpr bool has_columns = Axis == Along::columns;
};

struct FragmentShape {
  MatrixUse use;
  u32 rows;
  u32 columns;
};

/// The shape that these have together, if they can be combined into elements of `result`.
CUBE_API FragmentShape common_shape(std::initializer_list<const Fragment*> all, DType result,
                                    Where where);
CUBE_API void check_accumulator(const Fragment& matrix, const char* name, Where where);

template <class F>
auto element_at(const F& fragment, Cursor at) {
  return fragment_of(fragment).bits(at).template get<typename FragmentTraits<F>::Element>();
}

template <class Fn, class... Fs>
auto elementwise(Where where, Fn fn, const Fs&... fragments) {
  using Result = decltype(fn(element_at(fragments, {})...));
  static_assert(Traced<Result>,
                "the function gives a traced value; write Var<f32>(0) for a number");
  using T = ElementOf<Result>;
  const FragmentShape shape = common_shape({&fragment_of(fragments)...}, dtype_of<T>, where);
  auto result = [&] {
    if constexpr (!(FragmentTraits<Fs>::has_columns || ...))
      return PerLine<T, Along::rows>(shape.rows, where);
    else if constexpr (!(FragmentTraits<Fs>::has_rows || ...))
      return PerLine<T, Along::columns>(shape.columns, where);
    else
      return Matrix<T>(shape.use, shape.rows, shape.columns, where);
  }();
  const Fragment& own = fragment_of(result);
  own.each(
      [&](Cursor at) {
        const Var<T> value = fn(element_at(fragments, at)...);
        own.bits(at).set(value);
      },
      where);
  return result;
}

/// Each unit combines what it holds of a row or column, and then units exchange that in a
/// butterfly.
template <Along Kept, class T, class Combine>
PerLine<T, Kept> reduce_lines(const Matrix<T>& matrix, Combine combine, Where where) {
  constexpr bool keeps_rows = Kept == Along::rows;
  const Fragment& all = fragment_of(matrix);
  check_accumulator(all, "a reduction", where);
  const PerLine<T, Kept> result(keeps_rows ? all.rows : all.columns, where);
  const u32 group = all.group(where);
  const auto reduce = [&](Held line) {
    const auto at = [&](Held other) {
      return keeps_rows ? Cursor{line, other} : Cursor{other, line};
    };
    Var<T> total = element_at(matrix, at({}));
    all.each(
        keeps_rows ? Along::columns : Along::rows, 1,
        [&](Held other) { total = combine(total, element_at(matrix, at(other))); }, where);
    for (u32 mask = keeps_rows ? 1 : group; mask < (keeps_rows ? group : plane_dim()); mask *= 2)
      total = combine(total, plane_shuffle_xor(total, {mask, where}));
    fragment_of(result).bits(at({})).set(total);
  };
  all.each(Kept, 0, reduce, where);
  return result;
}

} // namespace detail

/// A value for each row of an accumulator. `elementwise` broadcasts it along the row.
template <class T>
using PerRow = detail::PerLine<T, detail::Along::rows>;
/// A value for each column of an accumulator.
template <class T>
using PerColumn = detail::PerLine<T, detail::Along::columns>;

/// `fn` of the elements at each position. The arguments are matrices of one use and shape, and
/// with accumulators also `PerRow`s and `PerColumn`s. The result has the axes that any of them has.
template <class A, class Fn>
auto elementwise(const A& a, Fn fn, detail::Where where = detail::Where::current()) {
  return detail::elementwise(where, fn, a);
}
template <class A, class B, class Fn>
auto elementwise(const A& a, const B& b, Fn fn, detail::Where where = detail::Where::current()) {
  return detail::elementwise(where, fn, a, b);
}
template <class A, class B, class C, class Fn>
auto elementwise(const A& a, const B& b, const C& c, Fn fn,
                 detail::Where where = detail::Where::current()) {
  return detail::elementwise(where, fn, a, b, c);
}

/// The matrix where `keeps(row, column)`, and `other` elsewhere.
template <class T, class Keeps>
Matrix<T> masked(const Matrix<T>& matrix, const std::type_identity_t<Var<T>>& other, Keeps keeps,
                 detail::Where where = detail::Where::current()) {
  detail::builder::require_whole_plane(where);
  Matrix<T> result = matrix;
  const detail::Fragment& own = fragment_of(result);
  own.each(
      [&](detail::Cursor at) {
        const auto [row, column] = own.position(at, where);
        const detail::ElementBits bits = own.bits(at);
        bits.set<T>(select(keeps(row, column), bits.get<T>(), other, where));
      },
      where);
  return result;
}

/// Combines each row of an accumulator. `combine(a, b)` is commutative and associative, as the
/// order is the device's.
template <class T, class Combine>
PerRow<T> reduce_rows(const Matrix<T>& matrix, Combine combine,
                      detail::Where where = detail::Where::current()) {
  return detail::reduce_lines<detail::Along::rows>(matrix, combine, where);
}
/// The same along each column.
template <class T, class Combine>
PerColumn<T> reduce_columns(const Matrix<T>& matrix, Combine combine,
                            detail::Where where = detail::Where::current()) {
  return detail::reduce_lines<detail::Along::columns>(matrix, combine, where);
}

#define CUBE_DETAIL_LINES(name, reduce, combined)                                                  \
  template <class T>                                                                               \
  auto name(const Matrix<T>& matrix, detail::Where where = detail::Where::current()) {             \
    return reduce(matrix, [](const Var<T>& a, const Var<T>& b) { return combined; }, where);       \
  }

/// The sum of each row.
CUBE_DETAIL_LINES(row_sum, reduce_rows, a + b)
/// The greatest of each row.
CUBE_DETAIL_LINES(row_max, reduce_rows, max(a, b))
/// The least of each row.
CUBE_DETAIL_LINES(row_min, reduce_rows, min(a, b))
/// The sum of each column.
CUBE_DETAIL_LINES(column_sum, reduce_columns, a + b)
/// The greatest of each column.
CUBE_DETAIL_LINES(column_max, reduce_columns, max(a, b))
/// The least of each column.
CUBE_DETAIL_LINES(column_min, reduce_columns, min(a, b))
#undef CUBE_DETAIL_LINES

/// An accumulator as the left operand of the next matmul, converted as by `cast<U>`. It stays in
/// registers, and for 16-bit elements even in the same units.
template <class U, class T>
Matrix<U> as_operand(const Matrix<T>& accumulator, detail::Where where = detail::Where::current()) {
  detail::check_accumulator(fragment_of(accumulator), "as_operand", where);
  Matrix<U> result(MatrixUse::left, accumulator.rows(), accumulator.columns(), where);
  detail::to_left_operand(fragment_of(accumulator), fragment_of(result), where);
  return result;
}

} // namespace cube
