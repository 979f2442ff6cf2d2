#include "ir/fragment_layout.hpp"

namespace cube::ir {

Position atom_of(MatrixUse use, u32 element_bytes) {
  const u32 k = 32 / element_bytes;
  return {use == MatrixUse::right ? k : 16, use == MatrixUse::left ? k : 8};
}

FragmentLayout::FragmentLayout(u32 plane_dim, MatrixUse use, u32 rows, u32 columns,
                               u32 element_bytes)
    : group(plane_dim == warp_units ? 4 : std::min(plane_dim, 8U)), plane_dim_(plane_dim),
      use_(use), shape_{rows, columns}, per_word_(4 / element_bytes) {
  if (plane_dim == warp_units) {
    size = rows * columns / plane_dim;
    per_group = use == MatrixUse::right ? Position{0, 1} : Position{1, 0};
    per_member = use == MatrixUse::right  ? Position{per_word_, 0}
                 : use == MatrixUse::left ? Position{0, per_word_}
                                          : Position{0, 2};
    return;
  }
  per_group = {use == MatrixUse::right ? 0U : 1U, 0};
  per_member = {0, use == MatrixUse::left ? 0U : 1U};
  size = (use == MatrixUse::right ? rows : rows / (plane_dim / group)) *
         (use == MatrixUse::left ? columns : columns / group);
}

Position FragmentLayout::element(u32 i) const {
  const auto [rows, columns] = shape_;
  if (plane_dim_ != warp_units) {
    if (use_ == MatrixUse::right) return {i % rows, i / rows * group};
    const u32 step = use_ == MatrixUse::left ? 1 : group;
    return {i / (columns / step) * (plane_dim_ / group), i % (columns / step) * step};
  }
  const u32 down = rows / 16;
  const u32 across = columns / 8;
  if (use_ == MatrixUse::sums)
    return {i / 4 / across * 16 + i / 2 % 2 * 8, i / 4 % across * 8 + i % 2};
  const u32 word = i / per_word_;
  const auto k = [&](u32 atom, u32 half) {
    return (atom * 8 + half * 4) * per_word_ + i % per_word_;
  };
  if (use_ == MatrixUse::left)
    return {word / 4 % down * 16 + word % 2 * 8, k(word / 4 / down, word / 2 % 2)};
  return {k(word / 2 / across, word % 2), word / 2 % across * 8};
}

Position FragmentLayout::element(u32 unit, u32 i) const {
  const Position first = element(i);
  return {first.row + unit / group * per_group.row + unit % group * per_member.row,
          first.column + unit / group * per_group.column + unit % group * per_member.column};
}

} // namespace cube::ir
