#include "stdlib/tile/source.hpp"

namespace cube::detail {
namespace {

constexpr u32 vector_bytes = 16;

/// The tile's first element. Any tile outside the tensor becomes one that is just outside, so that
/// nothing wraps.
std::vector<Var<usize>> corner_of(const AnySource& source, const TileIndex& index, Where where) {
  const SourceForm& form = source.form;
  if (index.size() != form.rank) {
    builder::refuse("the tensor has " + std::to_string(form.rank) + " axes, and the TileIndex " +
                        std::to_string(index.size()),
                    where);
  }
  std::vector<Var<usize>> corner;
  for (u32 axis = 0; axis < form.rank; ++axis) {
    const u32 size = axis + 1 == form.rank ? form.columns : axis + 2 == form.rank ? form.rows : 1;
    corner.emplace_back(min(index[axis], (source.shape[axis] + (size - 1)) / size) * size);
  }
  return corner;
}

/// `Bits` stands for any element of its size.
template <class Bits>
void copy_vectors(const AnySource& source, const std::vector<Var<usize>>& corner,
                  const Tile<Bits>& tile, const Var<u32>& unit, u32 units, Where where) {
  const auto [rows, columns, rank, width] = source.form;
  // Offsets and strides count vectors.
  const auto stride = [&, width = width](u32 axis) -> Var<usize> {
    return source.strides[axis] / width;
  };
  const Var<usize> across = width == 1 ? source.strides.back() : 1;
  Var<usize> first = corner.back() / width * across;
  Var<bool> exists = true;
  for (u32 axis = 0; axis + 1 < rank; ++axis) {
    first += corner[axis] * stride(axis);
    exists &= corner[axis] < source.shape[axis];
  }
  const auto left = [&](u32 axis) {
    return source.shape[axis] - min(corner[axis], source.shape[axis]);
  };
  const Var<usize> rows_left = select(exists, left(rank - 2), 0);
  const Var<usize> columns_left = left(rank - 1);

  const auto vectors =
      source.bytes.value().unchecked().as<Bits>(width); // NOLINT(*-optional-access)
  const u32 each_row = columns / width;
  const u32 count = rows * each_row;
  const auto copy = [&, rank = rank, width = width](const Var<u32>& row, const Var<u32>& column) {
    load_async(tile.vector({row, where}, column, width),
               vectors[{first + row * stride(rank - 2) + column * across, where}], where);
  };
  const auto copy_with_edges = [&, width = width] {
    cube_for (i, range(unit, count, units)) {
      const Var<u32> row = i / each_row;
      const Var<u32> column = i % each_row;
      cube_if ((row < rows_left) & (column * width < columns_left))
        copy(row, column);
      cube_else
        tile.vector(row, column, width) = 0;
    }
  };
  constexpr u32 most_unrolled = 16;
  if (units % each_row != 0 || count % units != 0 || count / units > most_unrolled)
    return copy_with_edges();
  cube_if ((rows_left >= rows) & (columns_left >= columns)) {
    for (u32 i = 0; i < count / units; ++i)
      copy(unit / each_row + i * (units / each_row), unit % each_row);
  } cube_else {
    copy_with_edges();
  }
}

} // namespace

SourceForm source_form(const Memory& memory, const Shape& shape, const Shape& strides,
                       u32 element_bytes, u32 rows, u32 columns) {
  if (shape.size() < 2)
    throw Error("tile_source takes a tensor of two or more axes, not " + to_string(shape));
  if (rows == 0 || rows % 8 != 0 || columns == 0 ||
      u64{columns} * element_bytes % vector_bytes != 0) {
    throw Error(
        "a tile is stored in eights of rows, each a multiple of 16 bytes, so it cannot be " +
        std::to_string(rows) + " x " + std::to_string(columns));
  }
  // The widest vectors that start where every row does, and end with it.
  u64 bytes = std::gcd(u64{vector_bytes}, memory.address);
  bytes = std::gcd(bytes, shape.back() * element_bytes);
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis)
    if (shape[axis] != 1) bytes = std::gcd(bytes, strides[axis] * element_bytes);
  const u32 width = strides.back() == 1 ? static_cast<u32>(bytes) / element_bytes : 1;
  return {rows, columns, static_cast<u32>(shape.size()), std::max(width, 1U)};
}

void copy_by_tma(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                 const Barrier& full, Where where) {
  const std::vector<Var<usize>> corner = corner_of(source, index, where);
  const std::vector<Index> coordinates(corner.begin(), corner.end());
  const MapBytes& map = source.map.value(); // NOLINT(*-optional-access)
  copy_in(map, coordinates, tile, source.type, full, nullptr, where);
}

void copy_by_units(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                   const Var<u32>& unit, u32 units, Where where) {
  const std::vector<Var<usize>> corner = corner_of(source, index, where);
  const auto copy = [&]<class Bits>(const Tile<Bits>& typed) {
    copy_vectors(source, corner, typed, unit, units, where);
  };
  switch (size_of(source.type)) {
  case 1: return copy(Tile<u8>(tile));
  case 2: return copy(Tile<u16>(tile));
  case 4: return copy(Tile<u32>(tile));
  default: return copy(Tile<u64>(tile));
  }
}

} // namespace cube::detail
