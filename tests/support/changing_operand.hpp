#pragma once

#include <cube/cube.hpp>

namespace test {

/// Four planes add up products of 64 x 64 by 64 x 64. Iteration `k` has a left factor of `k + 1`,
/// which changes while its product runs, and the right factor is all ones.
inline void changing_operand(cube::Slice<cube::f32> c, cube::Var<cube::u32> iterations) {
  using namespace cube;
  const Tile<bf16> right(64, 64);
  cube_for (i, range(unit_pos(), 64 * 64, cube_dim())) right(i / 64, i % 64) = bf16(1.0F);
  publish_tiles();
  sync_cube();
  Matrix<f32> sums(MatrixUse::sums, 16, 64);
  Matrix<bf16> left(MatrixUse::left, 16, 64);
  left.fill(bf16(1.0F));
  mma_async(left, right, sums, false);
  cube_for (k, range(1, iterations)) {
    left.fill(cast<bf16>(k + 1));
    mma_async(left, right, sums);
    mma_wait(sums, 1);
  }
  mma_wait(sums);
  sums.store(c.slice(plane_pos() * (16 * 64), c.len()), 64);
}

} // namespace test
