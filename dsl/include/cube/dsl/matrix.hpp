#pragma once

// Small matrices that a plane holds in its registers, and their matmul on the tensor cores.

#include <cube/dsl/convert.hpp>
#include <cube/dsl/tile.hpp>
#include <cube/dsl/vector.hpp>

namespace cube {

enum class MatrixOrder : u8 { row_major, column_major };

namespace detail {

/// A matrix without its type.
struct CUBE_API Fragment {
  Fragment(DType element, MatrixUse part, Count height, Count width, Where where);

  [[nodiscard]] u32 per_word() const { return 4 / static_cast<u32>(size_of(type)); }
  [[nodiscard]] u32 size() const { return static_cast<u32>(words.size()) * per_word(); }
  /// The row and the column of the unit's element `i`.
  [[nodiscard]] std::pair<Var<u32>, Var<u32>> position(u32 i, Where where) const;
  void check_element(u32 i, Where where) const;
  void check_shape(u32 other_rows, u32 other_columns, Where where) const;
  /// Gives false if each element must be loaded apart.
  bool load_at_once(const TileBytes& tile, Where where);

  DType type;
  MatrixUse use;
  u32 rows;
  u32 columns;
  std::vector<Var<u32>> words;
};

CUBE_API void mma(const Fragment& left, const Fragment& right, Fragment& sums, Where where);

} // namespace detail

/// The type that products of `T` are summed in.
template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, i32,
                                 std::conditional_t<std::is_same_v<T, f64>, f64, f32>>;

/// A matrix that a whole plane holds, each unit some of its elements. For an accumulator of M x N,
/// M is a multiple of 16 and N of 8; the K of the operands is a multiple of 32 bytes.
template <class T>
class Matrix {
  static_assert(std::is_same_v<T, f16> || std::is_same_v<T, bf16> || std::is_same_v<T, f32> ||
                    std::is_same_v<T, i8> || std::is_same_v<T, i32> || std::is_same_v<T, e4m3> ||
                    std::is_same_v<T, e5m2>,
                "a Matrix is an operand of f16, bf16, f32, i8, e4m3 or e5m2, or an accumulator of "
                "f32 or i32");
  using Where = detail::Where;
  static constexpr u32 per_word = 4 / sizeof(T);

public:
  /// Zeros.
  Matrix(MatrixUse use, detail::Count rows, detail::Count columns, Where where = Where::current())
      : own_(dtype_of<T>, use, rows, columns, where) {}
  Matrix(const Matrix&) = default;
  ~Matrix() = default;

  /// Takes the elements of a matrix of the same use and shape.
  Matrix& operator=(const Matrix& other) & {
    if (this == &other) return *this;
    if (own_.use != other.own_.use)
      detail::builder::refuse("a Matrix is assigned one of another use", Where());
    own_.check_shape(other.rows(), other.columns(), Where());
    std::copy(other.own_.words.begin(), other.own_.words.end(), own_.words.begin());
    return *this;
  }

  [[nodiscard]] u32 rows() const { return own_.rows; }
  [[nodiscard]] u32 columns() const { return own_.columns; }

  /// The number of elements that each unit holds.
  [[nodiscard]] u32 size() const { return own_.size(); }
  /// Where the unit's element `i` lies.
  [[nodiscard]] Var<u32> row(u32 i, Where where = Where::current()) const {
    return own_.position(i, where).first;
  }
  [[nodiscard]] Var<u32> column(u32 i, Where where = Where::current()) const {
    return own_.position(i, where).second;
  }

  [[nodiscard]] Var<T> get(u32 i, Where where = Where::current()) const {
    own_.check_element(i, where);
    return bit_cast<T>(splat(own_.words[i / per_word], 1))[i % per_word];
  }
  /// Sets the unit's elements from `first` on. Several units may hold one element of an operand,
  /// and must then agree on it.
  void set(u32 first, const Var<Vector<T>>& values, Where where = Where::current()) {
    const u32 count = values.width();
    own_.check_element(first + count - 1, where);
    if (first % per_word == 0 && count % per_word == 0) {
      const Var<Vector<u32>> words = bit_cast<u32>(values);
      for (u32 i = 0; i < count / per_word; ++i) own_.words[first / per_word + i] = words[i];
      return;
    }
    for (u32 i = first; i < first + count; ++i) {
      Var<Vector<T>> lanes = bit_cast<T>(splat(own_.words[i / per_word], 1));
      lanes[i % per_word] = values[i - first];
      own_.words[i / per_word] = bit_cast<u32>(lanes)[0];
    }
  }

  /// Sets each element to `make(row, column)`.
  template <class Make>
  void generate(Make make, Where where = Where::current()) {
    for (u32 first = 0; first < size(); first += per_word) {
      std::vector<Var<T>> lanes;
      for (u32 i = first; i < first + per_word; ++i)
        lanes.emplace_back(make(row(i, where), column(i, where)));
      set(first, concat(lanes), where);
    }
  }
  void fill(const Var<T>& value, Where where = Where::current()) {
    generate([&](const Var<u32>& /*row*/, const Var<u32>& /*column*/) { return value; }, where);
  }
  /// Calls `visit(row, column, value)` for the unit's elements.
  template <class Visit>
  void for_each(Visit visit, Where where = Where::current()) const {
    for (u32 i = 0; i < size(); ++i) visit(row(i, where), column(i, where), get(i, where));
  }

  /// `stride` counts the elements from one row, or column, to the next.
  void load(const Slice<const T>& from, const Var<usize>& stride,
            MatrixOrder order = MatrixOrder::row_major, Where where = Where::current()) {
    generate([&](const Var<u32>& y,
                 const Var<u32>& x) -> Var<T> { return from[{index(y, x, stride, order), where}]; },
             where);
  }
  /// From a tile of the same shape. All units of the plane must be active.
  void load(const Tile<T>& from, Where where = Where::current()) {
    own_.check_shape(from.rows(), from.columns(), where);
    if (own_.load_at_once(bytes_of(from), where)) return;
    generate([&](const Var<u32>& y, const Var<u32>& x) -> Var<T> { return from({y, where}, x); },
             where);
  }

  /// Only an accumulator is stored. Each element is converted as by `cast<U>`.
  template <class U>
  void store(const Slice<U>& to, const Var<usize>& stride,
             MatrixOrder order = MatrixOrder::row_major, Where where = Where::current()) const {
    check_sums(where);
    for_each(
        [&](const Var<u32>& y, const Var<u32>& x, const Var<T>& sum) {
          to[{index(y, x, stride, order), where}] = cast<U>(sum, where);
        },
        where);
  }
  template <class U>
  void store(const Tile<U>& to, Where where = Where::current()) const {
    check_sums(where);
    own_.check_shape(to.rows(), to.columns(), where);
    for_each([&](const Var<u32>& y, const Var<u32>& x,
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
  void check_sums(Where where) const {
    if (own_.use != MatrixUse::sums)
      detail::builder::refuse("only an accumulator, which has MatrixUse::sums, is stored", where);
  }

  detail::Fragment own_;
};

/// `sums += left * right`. All units of the plane must be active. Products are exact, but for those
/// of `f32`, whose operands are first rounded to tf32's 11 digits. The order and the rounding of
/// float sums are the device's.
template <class T>
void mma(const Matrix<T>& left, const Matrix<T>& right, Matrix<SumOf<T>>& sums,
         detail::Where where = detail::Where::current()) {
  detail::mma(fragment_of(left), fragment_of(right), fragment_of(sums), where);
}

} // namespace cube
