#include "stdlib/tile/source.hpp"
#include "dsl/callback_body.hpp"
#include "ir/fragment_layout.hpp"

namespace cube::detail {
namespace {

constexpr u32 vector_bytes = 16;

/// The tile's first element. Any tile outside the tensor becomes one that is just outside, so that
/// nothing wraps.
std::vector<Var<usize>> corner_of(const AnySource& source, const TileIndex& index, Where where) {
  const SourceForm& form = source.form;
  if (index.size() != form.rank) {
    builder::refuse((source.map && form.rank == 6
                         ? "an im2col map takes 6 coordinates"
                         : "the tensor has " + std::to_string(form.rank) + " axes") +
                        ", and the TileIndex " + std::to_string(index.size()),
                    where);
  }
  if (source.shape.empty()) return index;
  std::vector<Var<usize>> corner;
  for (u32 axis = 0; axis < form.rank; ++axis) {
    const u32 size = axis + 1 == form.rank ? form.columns : axis + 2 == form.rank ? form.rows : 1;
    corner.emplace_back(min(index[axis], (source.shape[axis] + (size - 1)) / size) * size);
  }
  return corner;
}

u32 vector_size(const AnySource& source) {
  return source.form.width * static_cast<u32>(size_of(source.type));
}

u32 vectors_in_row(const AnySource& source) { return source.form.columns / source.form.width; }
u32 vectors_in_tile(const AnySource& source) { return source.form.rows * vectors_in_row(source); }

u32 words_in_vector(const AnySource& source) {
  return source.computed ? source.computed->words : std::max(vector_size(source) / 4, 1U);
}

/// A vector's row in a tile, and its column counted in vectors.
struct Place {
  Var<u32> row;
  Var<u32> column;
};

/// Of a unit's `i`th vector.
Place own_place(const AnySource& source, u32 i) {
  const u32 each_row = vectors_in_row(source);
  if (cube_dim() % each_row == 0)
    return {unit_pos() / each_row + i * (cube_dim() / each_row), unit_pos() % each_row};
  const Var<u32> number = unit_pos() + i * cube_dim();
  return {number / each_row, number % each_row};
}

/// Calls `use` with a zero of the type that a tensor's vectors are moved in, and their lanes.
template <class Use>
void with_pieces(const AnySource& source, Use use) {
  const u32 bytes = vector_size(source);
  if (bytes >= 4) return use(u32(), bytes / 4);
  if (bytes == 2) return use(u16(), 1U);
  use(u8(), 1U);
}

/// The vectors of one tile of a tensor. Offsets and strides count vectors.
class TensorTile {
public:
  TensorTile(const AnySource& source, const TileIndex& index, Where where)
      : source_(source), where_(where) {
    const std::vector<Var<usize>> corner = corner_of(source, index, where);
    const u32 rank = source.form.rank;
    const u32 width = source.form.width;
    down_ = source.strides[rank - 2] / width;
    across_ = width == 1 ? source.strides.back() : 1;
    first_ = corner.back() / width * across_;
    Var<bool> exists = true;
    for (u32 axis = 0; axis + 1 < rank; ++axis) {
      first_ += corner[axis] * (source.strides[axis] / width);
      exists &= corner[axis] < source.shape[axis];
    }
    const auto left = [&](u32 axis, u32 most) {
      return cast<u32>(min(source.shape[axis] - min(corner[axis], source.shape[axis]), most));
    };
    rows_ = select(exists, left(rank - 2, source.form.rows), 0);
    columns_ = left(rank - 1, source.form.columns) / width;
  }

  [[nodiscard]] Var<bool> is_whole() const {
    return (rows_ == source_.form.rows) & (columns_ == vectors_in_row(source_));
  }
  [[nodiscard]] Var<bool> contains(const Place& at) const {
    return (at.row < rows_) & (at.column < columns_);
  }

  template <class Piece>
  [[nodiscard]] const Var<Vector<Piece>>& vector(const Place& at, u32 lanes) const {
    const auto all =
        source_.bytes.value().unchecked().as<Piece>(lanes); // NOLINT(*-optional-access)
    return all[{first_ + at.row * down_ + at.column * across_, where_}];
  }

private:
  const AnySource& source_;
  Where where_;
  Var<usize> first_;
  Var<usize> down_;
  Var<usize> across_;
  /// What the tensor has of the tile.
  Var<u32> rows_;
  Var<u32> columns_;
};

/// What a computed source's function takes.
TileIndex coordinates_of(const AnySource& source, TileIndex index, const Place& at, Where where) {
  if (index.size() < 2) builder::refuse("a TileIndex has two coordinates or more", where);
  index[index.size() - 2] = index[index.size() - 2] * source.form.rows + at.row;
  index.back() = index.back() * vectors_in_row(source) + at.column;
  return index;
}

Var<Vector<u32>> compute(const ComputedVectors& vectors, const TileIndex& at, Where where) {
  Var<Vector<u32>> words = splat<u32>(0, vectors.words);
  trace_function(where, [&] { words = vectors.read(at); });
  return words;
}

template <class Visit>
void each_place_in_a_loop(const AnySource& source, Visit visit) {
  cube_for (i, range(unit_pos(), vectors_in_tile(source), cube_dim()))
    visit(Place{i / vectors_in_row(source), i % vectors_in_row(source)});
}

} // namespace

SourceForm source_form(const Memory& memory, const Shape& shape, const Shape& strides,
                       u32 element_bytes, u32 rows, u32 columns, u32 cubes) {
  if (shape.size() < 2)
    throw Error("tile_source takes a tensor of two or more axes, not " + to_string(shape));
  if (rows == 0 || rows % 8 != 0 || columns == 0 ||
      u64{columns} * element_bytes % vector_bytes != 0) {
    throw Error(
        "a tile is stored in eights of rows, each a multiple of 16 bytes, so it cannot be " +
        std::to_string(rows) + " x " + std::to_string(columns));
  }
  if (cubes == 0 || rows / 8 % cubes != 0)
    throw Error("the cubes that share a tile each copy as many of its eights of rows");
  // The widest vectors that start where every row does, and end with it.
  u64 all = vector_bytes | memory.address | shape.back() * element_bytes;
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis)
    if (shape[axis] != 1) all |= strides[axis] * element_bytes;
  const u32 bytes = 1U << std::countr_zero(all);
  const u32 width = strides.back() == 1 ? bytes / element_bytes : 1;
  return {rows, columns, static_cast<u32>(shape.size()), std::max(width, 1U), cubes};
}

void copy_by_tma(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                 const Barrier& full, Where where) {
  const auto [rows, columns, rank, width, cubes] = source.form;
  std::vector<Var<usize>> corner = corner_of(source, index, where);
  const Var<u32> own = cube_pos_cluster() % cubes;
  corner[rank - 2] += own * (rows / cubes);
  const TileBytes part =
      tile.part(rows / cubes, columns, static_cast<u32>(size_of(source.type)), {own, where}, 0);
  const std::vector<Index> coordinates(corner.begin(), corner.end());
  const Var<u32> all = (1U << cubes) - 1;
  const MapBytes& map = source.map.value(); // NOLINT(*-optional-access)
  copy_in(map, coordinates, part, source.type, full, cubes > 1 ? &all : nullptr, where);
}

void copy_by_units(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                   Where where) {
  if (const auto& vectors = source.computed) {
    return each_place_in_a_loop(source, [&](const Place& at) {
      vectors->store(compute(*vectors, coordinates_of(source, index, at, where), where), tile,
                     at.row, at.column);
    });
  }
  const TensorTile from(source, index, where);
  with_pieces(source, [&]<class Piece>(Piece /*zero*/, u32 lanes) {
    const auto to = [&](const Place& at) -> auto& {
      return Tile<Piece>(tile).vector({at.row, where}, at.column, lanes);
    };
    const auto copy = [&](const Place& at) {
      load_async(to(at), from.vector<Piece>(at, lanes), where);
    };
    const auto copy_with_edges = [&] {
      each_place_in_a_loop(source, [&](const Place& at) {
        cube_if (from.contains(at))
          copy(at);
        cube_else
          to(at) = 0;
      });
    };
    constexpr u32 most_unrolled = 16;
    const u32 each = vectors_in_tile(source) / cube_dim();
    if (vectors_in_tile(source) % cube_dim() != 0 || each > most_unrolled) return copy_with_edges();
    cube_if (from.is_whole()) {
      for (u32 i = 0; i < each; ++i) copy(own_place(source, i));
    } cube_else {
      copy_with_edges();
    }
  });
}

bool StagedTile::suits(const AnySource& source) {
  constexpr u32 most_words = 64;
  const bool is_async = !source.computed && features().async_loads && vector_size(source) >= 4;
  return !source.map && !is_async && plane_dim() == ir::warp_units &&
         vectors_in_tile(source) % cube_dim() == 0 &&
         vectors_in_tile(source) / cube_dim() * words_in_vector(source) <= most_words;
}

StagedTile::StagedTile(const AnySource& source, Where where)
    : source_(source), where_(where),
      vectors_(vectors_in_tile(source) / cube_dim(), splat<u32>(0, words_in_vector(source))) {}

void StagedTile::fetch(const TileIndex& index) {
  if (const auto& computed = source_.computed) {
    for (u32 i = 0; i < vectors_.size(); ++i) {
      const TileIndex at = coordinates_of(source_, index, own_place(source_, i), where_);
      vectors_[i] = i == 0 ? compute(*computed, at, where_) : computed->read(at);
    }
    return;
  }
  const TensorTile from(source_, index, where_);
  with_pieces(source_, [&]<class Piece>(Piece /*zero*/, u32 lanes) {
    for (u32 i = 0; i < vectors_.size(); ++i) {
      const Place at = own_place(source_, i);
      vectors_[i] = 0;
      cube_if (from.contains(at)) vectors_[i] = cast<u32>(from.vector<Piece>(at, lanes));
    }
  });
}

void StagedTile::store(const TileBytes& tile) const {
  for (u32 i = 0; i < vectors_.size(); ++i) {
    const Place at = own_place(source_, i);
    if (source_.computed) {
      source_.computed->store(vectors_[i], tile, at.row, at.column);
      continue;
    }
    with_pieces(source_, [&]<class Piece>(Piece /*zero*/, u32 lanes) {
      Tile<Piece>(tile).vector({at.row, where_}, at.column, lanes) = cast<Piece>(vectors_[i]);
    });
  }
}

} // namespace cube::detail
