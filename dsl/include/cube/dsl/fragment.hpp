#pragma once

// A `Matrix` without its type. In a plane of 32 units a unit's elements are variables, and work on
// them is unrolled, so that they stay in registers. In any other plane they are an array, and that
// work is a loop, so that it compiles quickly.

#include <cube/dsl/convert.hpp>
#include <cube/dsl/tile.hpp>
#include <cube/dsl/vector.hpp>

#include <functional>
#include <optional>

namespace cube::detail {

/// The number of one of the rows, or of the columns, that a unit holds.
struct Held {
  u32 fixed = 0;
  /// In a loop, this is added.
  const Var<u32>* counter = nullptr;
};

/// One of a unit's elements.
struct Cursor {
  Held row;
  Held column;
};

/// Where an element's bits are.
struct ElementBits {
  template <class T>
  [[nodiscard]] Var<T> get() const {
    if constexpr (sizeof(T) == 8)
      return bit_cast<T>(concat(std::vector{*low, *high}))[0];
    else
      return bit_cast<T>(splat(*low, 1))[lane];
  }

  template <class T>
  void set(const Var<T>& value) const {
    if constexpr (sizeof(T) == 8) {
      const Var<Vector<u32>> halves = bit_cast<u32>(value);
      *low = halves[0];
      *high = halves[1];
    } else if constexpr (sizeof(T) == 4) {
      *low = bit_cast<u32>(value);
    } else if (!is_packed) {
      *low = bit_cast<std::conditional_t<sizeof(T) == 1, u8, u16>>(value);
    } else {
      Var<Vector<T>> lanes = bit_cast<T>(splat(*low, 1));
      lanes[lane] = value;
      *low = bit_cast<u32>(lanes)[0];
    }
  }

  Var<u32>* low;
  /// Only for 64 bits.
  Var<u32>* high;
  u32 lane;
  /// Whether other elements share the word.
  bool is_packed;
};

struct CUBE_API Fragment {
  using Position = std::pair<Var<u32>, Var<u32>>;
  enum class Along : u32 { rows, columns };

  /// Zeros.
  Fragment(DType element, MatrixUse part, Count height, Count width, Where where);
  /// Zeros for each of an accumulator's rows, or of its columns.
  Fragment(DType element, Along along, Count length, Where where);
  Fragment(const Fragment&) = default;
  Fragment& operator=(const Fragment& other);
  ~Fragment() = default;

  [[nodiscard]] bool is_unrolled() const { return !array.has_value(); }
  [[nodiscard]] u32 per_word() const {
    return is_unrolled() ? std::max(4 / static_cast<u32>(size_of(type)), 1U) : 1;
  }

  /// Visits the rows or the columns that a unit holds, from its `first` on. A visit may be
  /// repeated.
  void each(Along along, u32 first, const std::function<void(Held)>& visit, Where where) const;
  void each(const std::function<void(Cursor)>& visit, Where where) const;
  [[nodiscard]] Cursor cursor(u32 i, Where where) const;
  /// The element's row and column in the matrix.
  [[nodiscard]] Position position(Cursor at, Where where) const;
  /// A value for each row takes no notice of the cursor's column, and the reverse.
  [[nodiscard]] ElementBits bits(Cursor at) const;
  /// So many consecutive elements of a unit are neighbours along a row, or a column. An array gives
  /// 0.
  [[nodiscard]] u32 run_length(bool along_rows, Where where) const;
  /// The units in a run of so many hold the same rows, and such runs the same columns.
  [[nodiscard]] u32 group(Where where) const;

  void check_shape(u32 other_rows, u32 other_columns, Where where) const;
  /// Gives false if each element must be loaded apart.
  bool load_at_once(const TileBytes& tile, Where where);
  [[nodiscard]] bool store_at_once(const TileBytes& tile, DType element, Where where) const;

  DType type;
  MatrixUse use;
  u32 rows;
  u32 columns;
  /// The elements of each unit.
  u32 size = 0;
  /// One of these has them.
  mutable std::vector<Var<u32>> words;
  std::optional<Array<u32>> array;
  Where made_at;

private:
  void allocate(Where where);
};

/// Gives `to`, which is a left operand, the elements of an accumulator.
CUBE_API void to_left_operand(const Fragment& from, Fragment& to, Where where);
CUBE_API void mma(const Fragment& left, const Fragment& right, Fragment& sums, Where where);

} // namespace cube::detail
