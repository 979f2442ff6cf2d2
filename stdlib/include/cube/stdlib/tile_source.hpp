#pragma once

// What a pipeline takes its tiles from: a tensor, or a function.

#include <cube/core.hpp>

namespace cube {

/// A tile of a tensor: a coordinate for each leading axis, and then the tile's row and column among
/// the tiles. What lies outside the tensor is zero.
using TileIndex = std::vector<Var<usize>>;

namespace detail {

/// What a kernel is specialized on for a `TileSource`.
struct SourceForm {
  u32 rows;
  u32 columns;
  u32 rank;
  /// The elements that are copied as one vector, without TMA.
  u32 width;
  /// The cubes that share each copy.
  u32 cubes = 1;
};

/// How a computed source gets a vector, as so many words, and then stores those.
struct ComputedVectors {
  u32 words;
  std::function<Var<Vector<u32>>(const TileIndex& at)> read;
  std::function<void(const Var<Vector<u32>>& words, const TileBytes& tile, const Var<u32>& row,
                     const Var<u32>& column)>
      store;
};

CUBE_API SourceForm source_form(const Memory& memory, const Shape& shape, const Shape& strides,
                                u32 element_bytes, u32 rows, u32 columns, u32 cubes);
/// Whether a pipeline on this device has a producer role.
inline bool has_producer(const Features& features) {
  return features.async_copies && features.roles;
}

/// A `TileSource` without its type. It has `bytes` or a `map`, or is `computed`.
struct AnySource {
  DType type;
  SourceForm form;
  std::vector<Var<usize>> shape;
  std::vector<Var<usize>> strides;
  std::optional<Slice<const u8>> bytes;
  std::optional<MapBytes> map;
  std::optional<ComputedVectors> computed = {};
};

} // namespace detail

/// A tensor that a pipeline cuts into tiles along its last two axes. Its argument is a
/// `tile_source`, or the kernel makes it with `computed_source` or `mapped_source`.
template <class T>
class TileSource {
public:
  explicit TileSource(detail::AnySource source) : source_(std::move(source)) {}

  /// The shape of a tile.
  [[nodiscard]] u32 rows() const { return source_.form.rows; }
  /// The columns of a tile.
  [[nodiscard]] u32 columns() const { return source_.form.columns; }
  /// An extent of the tensor, in elements.
  [[nodiscard]] Var<usize> shape(u32 axis, detail::Where where = detail::Where::current()) const {
    if (source_.shape.empty())
      detail::builder::refuse("a computed source has no shape, nor has a mapped one", where);
    if (axis < source_.form.rank) return {source_.shape[axis], where};
    detail::builder::refuse("a tensor of rank " + std::to_string(source_.form.rank) +
                                " has no axis " + std::to_string(axis),
                            where);
  }

private:
  friend const detail::AnySource& source_of(const TileSource& typed) { return typed.source_; }

  detail::AnySource source_;
};

/// The argument for a `TileSource`; see `tile_source`.
template <class T>
class TileSourceArgument {
public:
  TileSourceArgument(const Features& features, TensorBuffer<T> tensor, u32 rows, u32 columns,
                     u32 cubes)
      : tensor_(std::move(tensor)),
        form_(detail::source_form(memory_of(tensor_.buffer()), tensor_.shape(), tensor_.strides(),
                                  sizeof(T), rows, columns, cubes)) {
    // A corner past the end must still fit TMA's 32 bits.
    const bool is_small = std::ranges::max(tensor_.shape()) < std::size_t{1} << 30U;
    if (detail::has_producer(features) && is_mappable(tensor_) && is_small && rows / cubes <= 256)
      map_ = tensor_map(tensor_, rows / cubes, columns);
  }

private:
  friend struct Parameter<TileSource<T>>;

  TensorBuffer<T> tensor_;
  detail::SourceForm form_;
  std::optional<TensorMapArgument<T>> map_;
};

/// A tensor of two or more axes and any strides, in tiles of `rows` x `columns`, for a kernel on
/// this device. If all `cubes` of a cluster take the same tiles at each step, TMA copies those
/// once.
template <class T>
TileSourceArgument<T> tile_source(const Device& device, TensorBuffer<T> tensor, u32 rows,
                                  u32 columns, u32 cubes = 1) {
  return {device.features(), std::move(tensor), rows, columns, cubes};
}

/// Tiles of `rows` x `columns` whose elements `read(at)` gives, as vectors of `width` lanes of any
/// type. `at` is the leading coordinates, the row, and the column counted in vectors. Each unit
/// reads some vectors a step ahead, and converts them as by `cast<T>` only when they are needed.
template <class T, class Read>
TileSource<T> computed_source(u32 rows, u32 columns, u32 width, Read read,
                              detail::Where where = detail::Where::current()) {
  using Given = detail::ElementOf<std::invoke_result_t<Read&, const TileIndex&>>;
  using U = Lane<Given>;
  static_assert(is_vector<Given>, "a computed source gives vectors; use splat(x, 1) for one lane");
  if (!std::has_single_bit(width) || width * sizeof(T) > 16)
    detail::builder::refuse("a computed source's vectors are 1, 2, 4, 8 or 16 bytes of its tiles",
                            where);
  const u32 lanes = std::max<u32>(width, 4 / sizeof(U));
  detail::ComputedVectors vectors{
      lanes * u32{sizeof(U)} / 4,
      [=](const TileIndex& at) {
        const Var<Vector<U>> values = read(at);
        if (values.width() != width) {
          detail::builder::refuse("this source's width is " + std::to_string(width) +
                                      ", and its function gives " + std::to_string(values.width()) +
                                      " lanes",
                                  where);
        }
        return Var<Vector<u32>>(bit_cast<u32>(concat(std::vector(lanes / width, values))));
      },
      [=](const Var<Vector<u32>>& words, const detail::TileBytes& tile, const Var<u32>& row,
          const Var<u32>& column) {
        Tile<T>(tile).vector({row, where}, column, width) =
            cast<T>(lanes_of(bit_cast<U>(words), 0, width), where);
      }};
  return TileSource<T>(
      {dtype_of<T>, {rows, columns, 0, width}, {}, {}, {}, {}, std::move(vectors)});
}

/// The tiles of a map, such as an `im2col_map`. Its `TileIndex` is the corner of a copy, which
/// counts elements. It needs the features `async_copies` and `roles`.
template <class T>
TileSource<T> mapped_source(const TensorMap<const T>& map,
                            detail::Where where = detail::Where::current()) {
  if (!detail::has_producer(features(where)))
    detail::builder::refuse("a mapped_source needs the features async_copies and roles", where);
  return TileSource<T>(
      {dtype_of<T>, {map.rows(), map.columns(), map.rank(), 1}, {}, {}, {}, bytes_of(map)});
}

template <class T>
struct Parameter<TileSource<T>> {
  using Sizes = std::vector<Var<usize>>;

  static void bind(Binder& binder, const TileSourceArgument<T>& argument) {
    binder.comptime(std::pair(argument.form_, argument.map_.has_value()));
    binder.bind<Sizes>(argument.tensor_.shape());
    if (argument.map_) return binder.bind<TensorMap<const T>>(*argument.map_);
    binder.bind<Sizes>(argument.tensor_.strides());
    binder.bind<Slice<const u8>>(argument.tensor_.buffer().template as<u8>());
  }

  static TileSource<T> declare(const TileSourceArgument<T>& argument) {
    const TensorBuffer<T>& tensor = argument.tensor_;
    detail::AnySource source{
        dtype_of<T>, argument.form_, cube::declare<Sizes>(tensor.shape()), {}, {}, {}};
    if (argument.map_) {
      source.map.emplace(bytes_of(cube::declare<TensorMap<const T>>(*argument.map_)));
    } else {
      source.strides = cube::declare<Sizes>(tensor.strides());
      source.bytes.emplace(cube::declare<Slice<const u8>>(tensor.buffer()));
    }
    return TileSource<T>(std::move(source));
  }
};

} // namespace cube
