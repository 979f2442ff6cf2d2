#pragma once

// Small matrices that a plane holds in its registers, and their matmul on the tensor cores.

#include <cube/dsl/control.hpp>
#include <cube/dsl/fragment.hpp>

namespace cube {

/// Whether a matrix's rows or its columns are contiguous in memory.
enum class MatrixOrder : u32 { row_major, column_major };

/// The rows and columns that memory has from a matrix's first element on, at the edge of a tensor.
struct MatrixExtent {
  /// So many rows exist.
  Var<usize> rows;
  /// So many columns exist.
  Var<usize> columns;
};

/// The type that products of `T` are summed in.
template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, i32,
                                 std::conditional_t<std::is_same_v<T, f64>, f64, f32>>;

/// A matrix that a whole plane holds, each unit some of its elements. For an accumulator of M x N,
/// M is a multiple of 16 and N of 8; the K of the operands is a multiple of 8 and of 32 bytes.
template <class T>
class Matrix {
  static_assert(std::is_same_v<T, f16> || std::is_same_v<T, bf16> || std::is_same_v<T, f32> ||
                    std::is_same_v<T, f64> || std::is_same_v<T, i8> || std::is_same_v<T, u8> ||
                    std::is_same_v<T, i32> || std::is_same_v<T, u32> || std::is_same_v<T, e4m3> ||
                    std::is_same_v<T, e5m2>,
                "a Matrix is an operand of f16, bf16, f32, f64, i8, u8, e4m3 or e5m2, or an "
                "accumulator of f32, f64, i32 or u32; convert with cast<f32>(x)");
  using Where = detail::Where;
  using Cursor = detail::Cursor;

public:
  /// Zeros.
  Matrix(MatrixUse use, detail::Count rows, detail::Count columns, Where where = Where::current())
      : own_(dtype_of<T>, use, rows, columns, where) {}
  Matrix(const Matrix&) = default;
  ~Matrix() = default;
  /// Takes the elements of a matrix of the same use and shape.
  Matrix& operator=(const Matrix& other) & = default;

  /// The number of rows.
  [[nodiscard]] u32 rows() const { return own_.rows; }
  /// The number of columns.
  [[nodiscard]] u32 columns() const { return own_.columns; }

  /// The number of elements that each unit holds.
  [[nodiscard]] u32 size() const { return own_.size; }
  /// Where the unit's element `i` lies.
  [[nodiscard]] Var<u32> row(u32 i, Where where = Where::current()) const {
    return own_.position(own_.cursor(i, where), where).first;
  }
  /// The column of one of this unit's elements.
  [[nodiscard]] Var<u32> column(u32 i, Where where = Where::current()) const {
    return own_.position(own_.cursor(i, where), where).second;
  }

  /// One of this unit's elements.
  [[nodiscard]] Var<T> get(u32 i, Where where = Where::current()) const {
    return own_.bits(own_.cursor(i, where)).template get<T>();
  }
  /// Sets the unit's elements from `first` on. Several units may hold one element of an operand,
  /// and must then agree on it.
  void set(u32 first, const Var<Vector<T>>& values, Where where = Where::current()) {
    const u32 count = values.width();
    const u32 per_word = own_.per_word();
    (void)own_.cursor(first + count - 1, where);
    if (per_word > 1 && first % per_word == 0 && count % per_word == 0) {
      const Var<Vector<u32>> words = bit_cast<u32>(values);
      for (u32 i = 0; i < count / per_word; ++i) own_.words[first / per_word + i] = words[i];
      return;
    }
    for (u32 i = 0; i < count; ++i)
      own_.bits(own_.cursor(first + i, where)).template set<T>(values[i]);
  }

  /// Sets each element to `make(row, column)`.
  template <class Make>
  void generate(Make make, Where where = Where::current()) {
    for (u32 first = 0; first < size(); first += own_.per_word()) {
      std::vector<Var<T>> lanes;
      for (u32 i = first; i < first + own_.per_word(); ++i)
        lanes.emplace_back(make(row(i, where), column(i, where)));
      set(first, concat(lanes), where);
    }
  }
  /// Sets every element.
  void fill(const Var<T>& value, Where where = Where::current()) {
    take([&](const Var<u32>& /*row*/, const Var<u32>& /*column*/) { return value; }, where);
  }
  /// Calls `visit(row, column, value)` for the unit's elements.
  template <class Visit>
  void for_each(Visit visit, Where where = Where::current()) const {
    for (u32 i = 0; i < size(); ++i) visit(row(i, where), column(i, where), get(i, where));
  }

  /// `stride` counts the elements from one row, or column, to the next.
  void load(const Slice<const T>& from, const Var<usize>& stride,
            MatrixOrder order = MatrixOrder::row_major, Where where = Where::current()) {
    take([&](const Var<u32>& y,
             const Var<u32>& x) -> Var<T> { return from[{index(y, x, stride, order), where}]; },
         where);
  }
  /// What lies beyond the extent is zero.
  void load(const Slice<const T>& from, const Var<usize>& stride, const MatrixExtent& extent,
            MatrixOrder order = MatrixOrder::row_major, Where where = Where::current()) {
    const auto element = [&](const Var<u32>& y, const Var<u32>& x) {
      Var<T> value;
      cube_if ((y < extent.rows) & (x < extent.columns))
        value = from[{index(y, x, stride, order), where}];
      return value;
    };
    in_runs(
        from, stride, extent, order,
        [&](u32 first, const Var<Vector<T>>& run) { set(first, Var<Vector<T>>(run), where); },
        [&] { take(element, where); }, where);
  }
  /// From a tile of the same shape. All units of the plane must be active.
  void load(const Tile<T>& from, Where where = Where::current()) {
    own_.check_shape(from.rows(), from.columns(), where);
    if (own_.load_at_once(bytes_of(from), where)) return;
    take([&](const Var<u32>& y, const Var<u32>& x) -> Var<T> { return from({y, where}, x); },
         where);
  }

  /// Only an accumulator is stored. Each element is converted as by `cast<U>`.
  template <class U>
  void store(const Slice<U>& to, const Var<usize>& stride,
             MatrixOrder order = MatrixOrder::row_major, Where where = Where::current()) const {
    give([&](const Var<u32>& y, const Var<u32>& x,
             const Var<T>& sum) { to[{index(y, x, stride, order), where}] = cast<U>(sum, where); },
         where);
  }
  /// What lies beyond the extent is left out.
  template <class U>
  void store(const Slice<U>& to, const Var<usize>& stride, const MatrixExtent& extent,
             MatrixOrder order = MatrixOrder::row_major, Where where = Where::current()) const {
    const auto element = [&](const Var<u32>& y, const Var<u32>& x, const Var<T>& sum) {
      cube_if ((y < extent.rows) & (x < extent.columns))
        to[{index(y, x, stride, order), where}] = cast<U>(sum, where);
    };
    const auto move = [&](u32 first, Var<Vector<U>>& run) {
      std::vector<Var<T>> lanes;
      lanes.reserve(run.width());
      for (u32 i = 0; i < run.width(); ++i) lanes.push_back(get(first + i, where));
      run = cast<U>(concat(lanes), where);
    };
    in_runs(to, stride, extent, order, move, [&] { give(element, where); }, where);
  }
  /// All units of the plane must be active.
  template <class U>
  void store(const Tile<U>& to, Where where = Where::current()) const {
    own_.check_shape(to.rows(), to.columns(), where);
    if (own_.store_at_once(bytes_of(to), dtype_of<U>, where)) return;
    give([&](const Var<u32>& y, const Var<u32>& x,
             const Var<T>& sum) { to({y, where}, x) = cast<U>(sum, where); },
         where);
  }

private:
  friend const detail::Fragment& fragment_of(const Matrix& matrix) { return matrix.own_; }
  friend detail::Fragment& fragment_of(Matrix& matrix) { return matrix.own_; }

  static Var<usize> index(const Var<u32>& y, const Var<u32>& x, const Var<usize>& stride,
                          MatrixOrder order) {
    return order == MatrixOrder::row_major ? y * stride + x : x * stride + y;
  }

  /// If the matrix is unrolled and lies wholly in aligned memory, calls `move(first, place)` for
  /// each run of neighbouring elements, without guards. Else it calls `otherwise`.
  template <class U, class Move, class Otherwise>
  void in_runs(const Slice<U>& memory, const Var<usize>& stride, const MatrixExtent& extent,
               MatrixOrder order, Move move, Otherwise otherwise, Where where) const {
    const bool by_rows = order == MatrixOrder::row_major;
    const u32 run = own_.run_length(by_rows, where);
    if (run == 0) return otherwise();
    const auto runs = memory.template as<std::remove_const_t<U>>(run, where);
    const Var<usize> last = index(rows() - 1, columns() - 1, min(stride, memory.len()), order);
    const Var<bool> is_aligned(detail::builder::is_aligned(slots_of(runs), where));
    cube_if ((extent.rows >= rows()) & (extent.columns >= columns()) & (last < memory.len()) &
             is_aligned & (stride % run == 0)) {
      const decltype(runs) aligned(
          detail::builder::assume_aligned(slots_of(runs.unchecked()), where));
      for (u32 first = 0; first < size(); first += run) {
        const Var<u32> y = row(first, where) / (by_rows ? 1 : run);
        const Var<u32> x = column(first, where) / (by_rows ? run : 1);
        move(first, aligned[{index(y, x, stride / run, order), where}]);
      }
    } cube_else {
      otherwise();
    }
  }

  /// `generate` and `for_each` for functions that may be traced once, as the body of a loop.
  template <class Make>
  void take(Make make, Where where) {
    if (own_.is_unrolled()) return generate(make, where);
    own_.each(
        [&](Cursor at) {
          const auto [y, x] = own_.position(at, where);
          const Var<T> value = make(y, x);
          own_.bits(at).set(value);
        },
        where);
  }
  template <class Visit>
  void give(Visit visit, Where where) const {
    if (own_.use != MatrixUse::sums)
      detail::builder::refuse("only an accumulator, which has MatrixUse::sums, is stored", where);
    own_.each(
        [&](Cursor at) {
          const auto [y, x] = own_.position(at, where);
          visit(y, x, own_.bits(at).template get<T>());
        },
        where);
  }

  detail::Fragment own_;
};

/// `sums += left * right`. All units of the plane must be active. Products are exact, but for those
/// of `f64`, and of `f32`, whose operands are first rounded to tf32's 11 digits. The order and the
/// rounding of float sums are the device's.
template <class T, class U>
void mma(const Matrix<T>& left, const Matrix<U>& right, Matrix<SumOf<T>>& sums,
         detail::Where where = detail::Where::current()) {
  static_assert(std::is_same_v<T, U> || (std::is_integral_v<T> && std::is_integral_v<U>),
                "the operands of mma have one type, or are i8 and u8; convert one of them");
  detail::mma(fragment_of(left), fragment_of(right), fragment_of(sums), where);
}

} // namespace cube
