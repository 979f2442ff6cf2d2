#include "ir/cooperative_mma.hpp"

#include <algorithm>

namespace cube::ir {

bool CooperativeMma::suits(u32 plane_dim) const {
  return std::ranges::all_of(matrix_uses, [&](MatrixUse use) {
    const auto [height, width] = shape(use);
    if (std::min(height, width) < 2 || std::max(height, width) > 64) return false;
    const FragmentLayout ours(plane_dim, use, height, width, element_bytes(use));
    return height % ours.rows.step == 0 && width % ours.columns.step == 0 &&
           height * width * element_bytes(use) % (4 * plane_dim) == 0;
  });
}

bool CooperativeMma::has_layouts(u32 plane_dim) const {
  return std::ranges::all_of(matrix_uses, [&](MatrixUse use) {
    const Position all = shape(use);
    std::vector<bool> is_held(std::size_t{all.row} * all.column);
    for (const Position at : layout(use)) {
      if (at.row >= all.row || at.column >= all.column) return false;
      is_held[std::size_t{at.row} * all.column + at.column] = true;
    }
    return std::ranges::count(is_held, false) == 0 &&
           layout(use).size() * element_bytes(use) % (std::size_t{4} * plane_dim) == 0;
  });
}

const CooperativeMma* find_mma(const std::vector<CooperativeMma>& all, DType operand) {
  const auto found = std::ranges::find(all, operand, &CooperativeMma::operand);
  return found != all.end() ? &*found : nullptr;
}

// Each unit holds what it does for `mma.sync`, row by row; a right operand, column by column.
std::vector<CooperativeMma> nvidia_mmas() {
  std::vector<CooperativeMma> all{
      {DType::f16, 16, 8, 16}, {DType::bf16, 16, 16, 16}, {DType::i8, 16, 8, 32}};
  for (CooperativeMma& mma : all) {
    for (const MatrixUse use : matrix_uses) {
      const FragmentLayout ours(warp_units, use, mma.shape(use).row, mma.shape(use).column,
                                mma.element_bytes(use));
      const u32 down = ours.rows.count;
      const u32 across = ours.columns.count;
      for (u32 n = 0; n < warp_units * ours.size(); ++n) {
        const u32 i = n % ours.size();
        mma.layouts.at(static_cast<std::size_t>(use))
            .push_back(ours.position(n / ours.size(), use == MatrixUse::right
                                                          ? Position{i % down, i / down}
                                                          : Position{i / across, i % across}));
      }
    }
  }
  return all;
}

// Both halves of the plane hold all of each operand, and they share an accumulator's rows in turn.
std::vector<CooperativeMma> rdna3_mmas() {
  std::vector<CooperativeMma> all;
  for (const DType type : {DType::f16, DType::bf16, DType::i8}) {
    auto& [left, right, sums] = all.emplace_back(CooperativeMma{type, 16, 16, 16}).layouts;
    for (u32 unit = 0; unit < warp_units; ++unit) {
      for (u32 i = 0; i < 16; ++i) {
        left.push_back({unit % 16, i});
        right.push_back({i, unit % 16});
        if (i % 2 == unit / 16) sums.push_back({i, unit % 16});
      }
    }
  }
  return all;
}

} // namespace cube::ir
