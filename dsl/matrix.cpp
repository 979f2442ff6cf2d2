#include "dsl/matrix_layout.hpp"

namespace cube::detail {
namespace {

using Place = std::pair<Var<u32>, Var<u32>>;

Place in_atoms(const Fragment& matrix, u32 i) {
  const Var<u32> g = unit_pos_plane() / 4;
  const Var<u32> t = unit_pos_plane() % 4;
  if (matrix.use == MatrixUse::sums) {
    const u32 across = matrix.columns / atom_columns;
    return {g + (i / 4 / across * atom_rows + i / 2 % 2 * 8),
            2 * t + (i / 4 % across * atom_columns + i % 2)};
  }
  const u32 per_word = matrix.per_word();
  const u32 word = i / per_word;
  const auto depth = [&](u32 atom, u32 half) -> Var<u32> {
    return t * per_word + ((atom * atom_words + half * 4) * per_word + i % per_word);
  };
  if (matrix.use == MatrixUse::left) {
    const u32 down = matrix.rows / atom_rows;
    return {g + (word / 4 % down * atom_rows + word % 2 * 8), depth(word / 4 / down, word / 2 % 2)};
  }
  const u32 across = matrix.columns / atom_columns;
  return {depth(word / 2 / across, word % 2), g + word / 2 % across * atom_columns};
}

Place in_grid(const Fragment& matrix, u32 i) {
  const auto row = [](u32 own) -> Var<u32> {
    return unit_pos_plane() / units_across() + own * units_down();
  };
  const auto column = [](u32 own) -> Var<u32> {
    return unit_pos_plane() % units_across() + own * units_across();
  };
  if (matrix.use == MatrixUse::left) return {row(i / matrix.columns), i % matrix.columns};
  if (matrix.use == MatrixUse::right) return {i % matrix.rows, column(i / matrix.rows)};
  const u32 across = matrix.columns / units_across();
  return {row(i / across), column(i % across)};
}

void check_kind(DType type, MatrixUse use, i64 rows, i64 columns, Where where) {
  constexpr i64 longest = 256;
  if (use == MatrixUse::sums ? size_of(type) != 4 : type == DType::i32)
    builder::refuse("sums are f32 or i32, and factors are not i32", where);
  const i64 depth = i64{4} * atom_words / static_cast<i64>(size_of(type));
  const i64 row_step = use == MatrixUse::right ? depth : atom_rows;
  const i64 column_step = use == MatrixUse::left ? depth : atom_columns;
  if (std::min(rows, columns) < 1 || std::max(rows, columns) > longest || rows % row_step != 0 ||
      columns % column_step != 0) {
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
  u32 sharers = plane_dim(where);
  if (!has_atoms() && use != MatrixUse::sums)
    sharers = use == MatrixUse::left ? units_down() : units_across();
  words.resize(rows * columns / sharers / per_word());
}

Place Fragment::position(u32 i, Where where) const {
  check_element(i, where);
  return has_atoms() ? in_atoms(*this, i) : in_grid(*this, i);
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
  const bool turns = is_left == tile.is_transposed;
  if (use == MatrixUse::sums || (turns && (!features(where).inline_ptx || per_word() != 2)))
    return false;
  if (!features(where).inline_ptx) {
    const auto size = static_cast<u32>(size_of(type));
    for (u32 i = 0; i < words.size(); ++i) {
      const auto [row, column] = position(i * per_word(), where);
      words[i] = tile.memory.as<
          u32>()[(is_left ? tile.offset(row, column * size) : tile.offset(column, row * size)) / 4];
    }
    return true;
  }
  // `ldmatrix` fills each word from a block of 8 rows x 16 bytes, and each unit names one row.
  const u32 breadth = is_left ? rows : columns;
  const u32 blocks = breadth % 16 == 0 ? 4 : 2;
  const u32 step = 4 * blocks;
  const Var<u32> block = unit_pos_plane() / 8 % blocks;
  const Var<u32> beside = is_left ? block % 2 : block / 2;
  const Var<u32> deeper = is_left ? block / 2 : block % 2;
  const Var<u32> row = unit_pos_plane() % 8 + 8 * (turns ? deeper : beside);
  const Var<u32> byte = 16 * (turns ? beside : deeper);

  const std::string text =
      std::string("ldmatrix.sync.aligned.m8n8.x") + (blocks == 4 ? "4" : "2") +
      (turns ? ".trans" : "") +
      (blocks == 4 ? ".shared.b16 {%0, %1, %2, %3}, [%4];" : ".shared.b16 {%0, %1}, [%2];");
  for (u32 first = 0; first < words.size(); first += blocks) {
    const u32 across = first / blocks % (breadth / step) * step;
    const u32 atom = first / blocks / (breadth / step);
    const Var<u32> address =
        tile.address(tile.offset(row, byte + (turns ? 2 * across : 32 * atom))) +
        (turns ? 16 * atom : across) * tile.panel_bytes;
    std::vector<Slot> results;
    for (u32 i = first; i < first + blocks; ++i) results.push_back(slot_of(words[i]));
    builder::inline_ptx(text, results, false, std::array{operand(address)}, where);
  }
  return true;
}

} // namespace cube::detail
