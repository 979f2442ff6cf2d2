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
// columns before the next part of K.
//
// Any other plane is a grid of units, up to 8 across, that repeats over the accumulator. A unit
// holds all of K for its rows and its columns, so `mma` needs no shuffle.

#include <cube/ir/builder.hpp>

namespace cube::ir {

inline constexpr u32 warp_units = 32;
inline constexpr u32 longest_fragment = 256;

struct Position {
  u32 row;
  u32 column;
};

/// The rows and columns that a fragment's are multiples of.
Position atom_of(MatrixUse use, u32 element_bytes);

/// Element `i` of a unit is at `element(i) + unit / group * per_group + unit % group * per_member`.
class FragmentLayout {
public:
  FragmentLayout(u32 plane_dim, MatrixUse use, u32 rows, u32 columns, u32 element_bytes);

  /// Of unit 0.
  [[nodiscard]] Position element(u32 i) const;
  [[nodiscard]] Position element(u32 unit, u32 i) const;

  /// The elements of each unit.
  u32 size = 0;
  u32 group;
  Position per_group{};
  Position per_member{};

private:
  u32 plane_dim_;
  MatrixUse use_;
  Position shape_;
  u32 per_word_;
};

} // namespace cube::ir
