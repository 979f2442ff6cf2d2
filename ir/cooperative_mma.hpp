#pragma once

// A Vulkan driver chooses the shapes of its cooperative matrices, and which unit holds what.

#include "ir/fragment_layout.hpp"

#include <array>
#include <vector>

namespace cube::ir {

/// The matmul that a driver has for operands of one type. It sums in `f32` or `i32`.
struct CooperativeMma {
  [[nodiscard]] Position shape(MatrixUse use) const {
    return {use == MatrixUse::right ? depth : rows, use == MatrixUse::left ? depth : columns};
  }
  [[nodiscard]] u32 element_bytes(MatrixUse use) const {
    return use == MatrixUse::sums ? 4 : static_cast<u32>(size_of(operand));
  }
  [[nodiscard]] const std::vector<Position>& layout(MatrixUse use) const {
    return layouts.at(static_cast<std::size_t>(use));
  }

  /// Whether each matrix is a whole block of our fragments, and a unit's part of it whole words.
  [[nodiscard]] bool suits(u32 plane_dim) const;
  /// Whether the layouts have all of each matrix and nothing else, in whole words.
  [[nodiscard]] bool has_layouts(u32 plane_dim) const;

  DType operand;
  u32 rows;
  u32 columns;
  u32 depth;
  /// For each use, the positions of unit 0's elements, then those of unit 1's, and so on. Several
  /// units may hold one element.
  std::array<std::vector<Position>, 3> layouts = {};
};

inline constexpr std::array matrix_uses{MatrixUse::left, MatrixUse::right, MatrixUse::sums};

/// Null if there is none for this type.
const CooperativeMma* find_mma(const std::vector<CooperativeMma>& all, DType operand);

/// What NVIDIA's driver has, and what AMD describes for RDNA 3 with planes of 32.
std::vector<CooperativeMma> nvidia_mmas();
std::vector<CooperativeMma> rdna3_mmas();

} // namespace cube::ir
