#include "dsl/operands.hpp"

namespace cube::detail {
namespace {

using Place = std::pair<Var<u32>, Var<u32>>;

/// Along each axis, units differ by their group or by their place in it.
Var<u32> coordinate(const ir::FragmentLayout& layout, u32 ir::Position::* axis, u32 first) {
  if (layout.per_group.*axis != 0)
    return unit_pos_plane() / layout.group * layout.per_group.*axis + first;
  if (layout.per_member.*axis == 0) return first;
  return unit_pos_plane() % layout.group * layout.per_member.*axis + first;
}

void check_kind(DType type, MatrixUse use, i64 rows, i64 columns, Where where) {
  if (use == MatrixUse::sums ? size_of(type) != 4 : type == DType::i32)
    builder::refuse("an accumulator is f32 or i32, and an operand is not i32", where);
  const auto [row_step, column_step] = ir::atom_of(use, static_cast<u32>(size_of(type)));
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > ir::longest_fragment ||
      rows % row_step != 0 || columns % column_step != 0) {
    builder::refuse("this Matrix is a multiple of " + std::to_string(row_step) + " x " +
                        std::to_string(column_step) + " up to 256 x 256, so it cannot be " +
                        std::to_string(rows) + " x " + std::to_string(columns),
                    where);
  }
  if (cube_dim(where) % plane_dim(where) != 0) {
    builder::refuse("a Matrix needs whole planes; use a cube of a multiple of " +
                        std::to_string(plane_dim(where)) + " units",
                    where);
  }
}

} // namespace

Fragment::Fragment(DType element, MatrixUse part, Count height, Count width, Where where)
    : type(element), use(part), rows(static_cast<u32>(height.value)),
      columns(static_cast<u32>(width.value)) {
  check_kind(type, use, height.value, width.value, where);
  words.resize(layout_of(*this, where).size / per_word());
}

Place Fragment::position(u32 i, Where where) const {
  check_element(i, where);
  const ir::FragmentLayout layout = layout_of(*this, where);
  const ir::Position first = layout.element(i);
  return {coordinate(layout, &ir::Position::row, first.row),
          coordinate(layout, &ir::Position::column, first.column)};
}

void Fragment::check_element(u32 i, Where where) const {
  plane_dim(where);
  if (i < size()) return;
  builder::refuse("a unit holds " + std::to_string(size()) +
                      " elements of this Matrix, so it has no element " + std::to_string(i),
                  where);
}

void Fragment::check_shape(u32 other_rows, u32 other_columns, Where where) const {
  if (rows == other_rows && columns == other_columns) return;
  builder::refuse("a Matrix of " + shape_of(*this) + " meets one of " + std::to_string(other_rows) +
                      " x " + std::to_string(other_columns) + "; use a tile's part()",
                  where);
}

bool Fragment::load_at_once(const TileBytes& tile, Where where) {
  const bool is_left = use == MatrixUse::left;
  const bool transposes = is_left == tile.is_transposed;
  if (use == MatrixUse::sums) return false;
  if (builder::has_load_matrix(where) && (!transposes || per_word() == 2)) {
    builder::load_matrix(tile_operand(tile, type), fragment_operand(*this), where);
    return true;
  }
  if (transposes) return false;
  const auto size = static_cast<u32>(size_of(type));
  for (u32 i = 0; i < words.size(); ++i) {
    const auto [row, column] = position(i * per_word(), where);
    words[i] = tile.memory.as<
        u32>()[(is_left ? tile.offset(row, column * size) : tile.offset(column, row * size)) / 4];
  }
  return true;
}

} // namespace cube::detail
