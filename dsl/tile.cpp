#include <cube/dsl/convert.hpp>
#include <cube/dsl/tile.hpp>

namespace cube::detail {
namespace {

constexpr u32 piece_bytes = 16;
constexpr u32 swizzle_rows = 8;

std::string shape_name(i64 rows, i64 columns) {
  return std::to_string(rows) + " x " + std::to_string(columns);
}

void check_shape(i64 rows, i64 columns, u32 element_bytes, Where where) {
  constexpr i64 longest = 1 << 16;
  if (std::min(rows, columns) > 0 && std::max(rows, columns) <= longest &&
      rows % swizzle_rows == 0 && columns * element_bytes % piece_bytes == 0) {
    return;
  }
  builder::refuse(
      "a tile is stored in eights of rows, each a multiple of 16 bytes, so it cannot be " +
          shape_name(rows, columns),
      where);
}

Var<u32> as_word(const Index& index) {
  return Var<u32>(builder::cast(DType::u32, index.value, index.where));
}

} // namespace

TileBytes TileBytes::allocate(Count count, Count rows, Count columns, u32 element_bytes,
                              Where where) {
  check_shape(rows.value, columns.value, element_bytes, where);
  if (count.value < 1 || count.value > UINT16_MAX)
    builder::refuse("there are 1 to 65535 Tiles, not " + std::to_string(count.value), where);
  const Slice<u8> memory(
      builder::shared_tiles(count.value * rows.value * columns.value * element_bytes, where));
  const u32 row_bytes = static_cast<u32>(columns.value) * element_bytes;
  const u32 panel_bytes = panel_bytes_for(row_bytes);
  const auto height = static_cast<u32>(rows.value);
  return {memory.unchecked(), 0, 0, height, row_bytes, panel_bytes, height * panel_bytes};
}

TileBytes TileBytes::among(u32 count, const Index& number) const {
  TileBytes result = *this;
  result.start +=
      Var<u32>(builder::bounded(number.value, count, number.where)) * (rows * row_bytes);
  return result;
}

TileBytes TileBytes::part(Count part_rows, Count part_columns, u32 element_bytes, const Index& down,
                          const Index& across) const {
  const Where where = down.where;
  const i64 height = (is_transposed ? part_columns : part_rows).value;
  const i64 width = (is_transposed ? part_rows : part_columns).value;
  check_shape(height, width, element_bytes, where);
  TileBytes result = *this;
  result.rows = static_cast<u32>(height);
  result.row_bytes = static_cast<u32>(width) * element_bytes;
  if (rows % result.rows != 0 || row_bytes % result.row_bytes != 0) {
    builder::refuse("a tile that is stored as " + shape_name(rows, row_bytes / element_bytes) +
                        " has no whole number of parts of " + shape_name(height, width),
                    where);
  }
  const Var<u32> below(
      builder::bounded((is_transposed ? across : down).value, rows / result.rows, where));
  const Var<u32> beside(
      builder::bounded((is_transposed ? down : across).value, row_bytes / result.row_bytes, where));
  result.start += below * (result.rows * panel_bytes);
  if (result.row_bytes % panel_bytes == 0 && row_bytes % panel_bytes == 0) {
    result.start += beside * (result.row_bytes / panel_bytes * panel_stride);
  } else {
    result.skipped_bytes += beside * result.row_bytes;
  }
  return result;
}

Var<u32> TileBytes::offset(const Var<u32>& row, const Var<u32>& byte) const {
  const Var<u32> column = skipped_bytes + byte;
  const Var<u32> swizzle = row % swizzle_rows * panel_bytes / 128 * piece_bytes;
  return (column % panel_bytes ^ swizzle) + row * panel_bytes +
         column / panel_bytes * panel_stride + start;
}

Slot TileBytes::element(DType type, const Index& row, const Index& index, Count width) const {
  const Where where = row.where;
  const i64 bytes = width.value * static_cast<i64>(size_of(type));
  if (width.value < 1 || piece_bytes % bytes != 0 || (is_transposed && width.value != 1)) {
    builder::refuse(
        "a tile's vectors are 1, 2, 4, 8 or 16 bytes of a stored row; a transposed tile has none",
        where);
  }
  const Index& down = is_transposed ? index : row;
  const Index& across = is_transposed ? row : index;
  const auto size = static_cast<u32>(bytes);
  const Var<u32> number = offset(as_word(down), as_word(across) * size) / size;
  const Slot place = builder::element(
      builder::reinterpret(slots_of(memory), type, width.value, where), operand(number), where);
  builder::guard(place, across.value, row_bytes / size, where);
  builder::guard(place, down.value, rows, where);
  return place;
}

} // namespace cube::detail
