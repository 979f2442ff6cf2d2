#include "ir/fragment_layout.hpp"

namespace cube::ir {

Position atom_of(MatrixUse use, u32 element_bytes) {
  const u32 k = 32 / std::min(element_bytes, 4U);
  return {use == MatrixUse::right ? k : 16, use == MatrixUse::left ? k : 8};
}

FragmentLayout::FragmentLayout(u32 plane_dim, MatrixUse use, u32 height, u32 width,
                               u32 element_bytes)
    : group(plane_dim == warp_units ? 4 : std::min(plane_dim, 8U)), rows{height}, columns{width},
      has_atoms_(plane_dim == warp_units && height != 1 && width != 1), use_(use) {
  const auto by_group = [&](u32 extent) -> FragmentAxis {
    const u32 groups = plane_dim / group;
    return {.count = extent / groups, .step = groups, .per_group = 1};
  };
  const auto by_member = [&](u32 extent, u32 run) -> FragmentAxis {
    return {.count = extent / group, .run = run, .step = run * group, .per_member = run};
  };
  const bool is_warp = plane_dim == warp_units;
  const u32 run = !is_warp ? 1 : use == MatrixUse::sums ? 2 : std::max(4 / element_bytes, 1U);
  if (use != MatrixUse::right) {
    if (height != 1) rows = by_group(height);
    if (width != 1) columns = by_member(width, run);
  } else if (is_warp) {
    rows = by_member(height, run);
    columns = by_group(width);
  } else {
    columns = by_member(width, run);
  }
}

Position FragmentLayout::crossing(u32 i) const {
  if (!has_atoms_) return {i / columns.count, i % columns.count};
  if (use_ == MatrixUse::sums) {
    const u32 across = columns.count / 2;
    return {i / 4 / across * 2 + i / 2 % 2, i / 4 % across * 2 + i % 2};
  }
  if (use_ == MatrixUse::left) {
    const u32 word = i / columns.run;
    const u32 down = rows.count / 2;
    return {word / 4 % down * 2 + word % 2,
            (word / 4 / down * 2 + word / 2 % 2) * columns.run + i % columns.run};
  }
  const u32 word = i / rows.run;
  return {(word / 2 / columns.count * 2 + word % 2) * rows.run + i % rows.run,
          word / 2 % columns.count};
}

u32 FragmentLayout::number(Position crossing) const {
  const auto [y, x] = crossing;
  if (!has_atoms_) return y * columns.count + x;
  if (use_ == MatrixUse::sums) return (y / 2 * (columns.count / 2) + x / 2) * 4 + y % 2 * 2 + x % 2;
  if (use_ == MatrixUse::left) {
    const u32 k = x / columns.run;
    const u32 word = (k / 2 * (rows.count / 2) + y / 2) * 4 + k % 2 * 2 + y % 2;
    return word * columns.run + x % columns.run;
  }
  const u32 k = y / rows.run;
  return ((k / 2 * columns.count + x) * 2 + k % 2) * rows.run + y % rows.run;
}

Position FragmentLayout::position(u32 unit, Position crossing) const {
  const auto along = [&](const FragmentAxis& axis, u32 n) {
    return axis.at(n) + unit / group * axis.per_group + unit % group * axis.per_member;
  };
  return {along(rows, crossing.row), along(columns, crossing.column)};
}

} // namespace cube::ir
