#pragma once

#include <cube/dsl/slice.hpp>

#include <numeric>

namespace cube {
namespace detail {

constexpr u32 panel_bytes_for(u32 row_bytes) { return std::gcd(row_bytes, 128U); }

/// A tile without its type. It lies in panels: each holds up to 128 bytes of every row. Within a
/// panel, the 16-byte pieces of a row are permuted by the row's number, so that eight rows of one
/// column fall into different banks.
struct CUBE_API TileBytes {
  /// The first of `count` tiles.
  static TileBytes allocate(Count count, Count rows, Count columns, u32 element_bytes, Where where);

  /// Of `count` tiles like this, one after the other.
  [[nodiscard]] TileBytes among(u32 count, const Index& number) const;
  [[nodiscard]] TileBytes part(Count part_rows, Count part_columns, u32 element_bytes,
                               const Index& down, const Index& across) const;
  /// The place of vector `index` in a row.
  [[nodiscard]] Slot element(DType type, const Index& row, const Index& index, Count width) const;

  /// From the start of `memory`. It takes a row as it is stored, even if the tile is transposed.
  [[nodiscard]] Var<u32> offset(const Var<u32>& row, const Var<u32>& byte) const;

  Slice<u8> memory;
  Var<u32> start;
  /// Where the rows start within their first panel.
  Var<u32> skipped_bytes;
  u32 rows;
  u32 row_bytes;
  u32 panel_bytes;
  u32 panel_stride;
  bool is_transposed = false;
};

} // namespace detail

/// A matrix in shared memory, laid out as `Matrix::load`, `copy_async` and `mma_async` want it. Its
/// rows come in eights, and each is a multiple of 16 bytes. Copies name the same memory.
template <class T>
class Tile {
  static_assert(Element<T> && !is_vector<T> && detail::Stored<T>::lanes == 1,
                "a Tile holds scalars");
  using Where = detail::Where;
  using Index = detail::Index;
  using Count = detail::Count;

public:
  Tile(Count rows, Count columns, Where where = Where::current())
      : bytes_(detail::TileBytes::allocate(1, rows, columns, sizeof(T), where)) {}
  explicit Tile(const detail::TileBytes& bytes) : bytes_(bytes) {}
  Tile(const Tile&) = default;
  ~Tile() = default;
  /// Its shape is settled while tracing, so a traced branch could not change it.
  Tile& operator=(const Tile&) = delete;

  /// The number of rows.
  [[nodiscard]] u32 rows() const { return bytes_.is_transposed ? stored_columns() : bytes_.rows; }
  /// The number of columns.
  [[nodiscard]] u32 columns() const {
    return bytes_.is_transposed ? bytes_.rows : stored_columns();
  }
  /// The bytes of all its elements.
  [[nodiscard]] u32 size_bytes() const { return bytes_.rows * bytes_.row_bytes; }

  /// An element's place, guarded as a slice's is.
  Var<T>& operator()(Index row, Index column) const {
    return detail::place<Var<T>>(bytes_.element(dtype_of<T>, row, column, 1), row.where);
  }
  /// The place of vector `index` in a row. `width` is a power of 2, and at most 16 bytes.
  [[nodiscard]] Var<Vector<T>>& vector(Index row, Index index, Count width) const {
    return detail::place<Var<Vector<T>>>(bytes_.element(dtype_of<T>, row, index, width), row.where);
  }

  /// Cuts the tile into parts of `part_rows` x `part_columns`, and gives one. Out of bounds, an
  /// index counts as 0.
  [[nodiscard]] Tile part(Count part_rows, Count part_columns, Index down, Index across = 0) const {
    return Tile(bytes_.part(part_rows, part_columns, sizeof(T), down, across));
  }

  /// The same memory, with rows and columns exchanged.
  [[nodiscard]] Tile transposed() const {
    Tile result = *this;
    result.bytes_.is_transposed = !bytes_.is_transposed;
    return result;
  }

  /// The same stored rows, as elements `U`.
  template <class U>
  [[nodiscard]] Tile<U> as() const {
    return Tile<U>(bytes_);
  }

private:
  friend const detail::TileBytes& bytes_of(const Tile& tile) { return tile.bytes_; }

  [[nodiscard]] u32 stored_columns() const { return bytes_.row_bytes / u32{sizeof(T)}; }

  detail::TileBytes bytes_;
};

/// Several tiles of one shape, such as the stages of a pipeline.
template <class T>
class Tiles {
  using Count = detail::Count;

public:
  Tiles(Count count, Count rows, Count columns, detail::Where where = detail::Where::current())
      : first_(detail::TileBytes::allocate(count, rows, columns, sizeof(T), where)),
        count_(static_cast<u32>(count.value)) {}

  /// Out of bounds, the first.
  Tile<T> operator[](detail::Index number) const { return Tile<T>(first_.among(count_, number)); }

private:
  detail::TileBytes first_;
  u32 count_;
};

} // namespace cube
