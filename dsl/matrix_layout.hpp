#pragma once

// Which unit holds which elements of a matrix.
//
// A plane of 32 has the layout of NVIDIA's `mma.sync`, in atoms of 16 x 8 sums and 32 bytes of
// depth. Unit `4 * g + t` holds:
//
//   sums   rows g and g + 8, columns 2t and 2t + 1                      4 words
//   left   rows g and g + 8, words t and t + 4 of the depth             4 words
//   right  column g, words t and t + 4 of the depth                     2 words
//
// Atoms of sums follow each other along the rows. Those of factors go through all rows or columns
// before they go deeper.
//
// Any other plane is a grid of units, up to 8 across, that repeats over the sums. A unit holds the
// whole depth of its rows and of its columns, so a product needs no shuffle.

#include <cube/dsl/matrix.hpp>
#include <cube/dsl/topology.hpp>

namespace cube::detail {

inline constexpr u32 atom_rows = 16;
inline constexpr u32 atom_columns = 8;
inline constexpr u32 atom_words = 8;

inline bool has_atoms() { return plane_dim(Where()) == 32; }
inline u32 units_across() { return std::min(plane_dim(Where()), atom_columns); }
inline u32 units_down() { return plane_dim(Where()) / units_across(); }

inline std::string shape_of(const Fragment& matrix) {
  return std::to_string(matrix.rows) + " x " + std::to_string(matrix.columns);
}

} // namespace cube::detail
