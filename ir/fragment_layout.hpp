#pragma once

// Which unit holds which elements of a fragment.
//
// A plane of 32 has the layout of NVIDIA's `mma.sync`. Its atom is an accumulator of 16 x 8 with 32
// bytes of K, of which unit `4 * g + t` holds:
//
//   accumulator  rows g and g + 8, columns 2t and 2t + 1       4 words
//   left         rows g and g + 8, words t and t + 4 of K      4 words
//   right        column g, words t and t + 4 of K              2 words
//
// An accumulator's atoms follow each other along the rows. An operand's go through all its rows or
// columns before the next part of K. With `f64`, each of those words is two.
//
// Any other plane is a grid of units, up to 8 across, that repeats over an accumulator or a left
// operand. Of a right operand, a unit holds all of K for its columns.
//
// So a unit always holds the crossings of some rows and some columns. An accumulator of one column
// stands for a value for each row, which all units that have the row hold; one row likewise.

#include <cube/ir/builder.hpp>

namespace cube::ir {

inline constexpr u32 warp_units = 32;
inline constexpr u32 longest_fragment = 256;

struct Position {
  bool operator==(const Position&) const = default;

  u32 row;
  u32 column;
};

/// The rows and columns that a fragment's are multiples of.
Position atom_of(MatrixUse use, u32 element_bytes);

/// The rows, or the columns, that a unit holds. Its `n`th is at
/// `n / run * step + n % run + unit / group * per_group + unit % group * per_member`.
struct FragmentAxis {
  /// Of unit 0.
  [[nodiscard]] u32 at(u32 n) const { return n / run * step + n % run; }

  u32 count;
  u32 run = 1;
  u32 step = 1;
  u32 per_group = 0;
  u32 per_member = 0;
};

class FragmentLayout {
public:
  FragmentLayout(u32 plane_dim, MatrixUse use, u32 height, u32 width, u32 element_bytes);

  /// The elements of each unit.
  [[nodiscard]] u32 size() const { return rows.count * columns.count; }
  /// Which of a unit's rows and columns cross at its element `i`.
  [[nodiscard]] Position crossing(u32 i) const;
  /// The inverse of `crossing`.
  [[nodiscard]] u32 number(Position crossing) const;
  /// Where a unit's element lies in the matrix.
  [[nodiscard]] Position position(u32 unit, Position crossing) const;
  [[nodiscard]] Position element(u32 unit, u32 i) const { return position(unit, crossing(i)); }

  u32 group;
  FragmentAxis rows;
  FragmentAxis columns;

private:
  /// Without atoms, a unit's elements are numbered row by row.
  bool has_atoms_;
  MatrixUse use_;
};

} // namespace cube::ir
