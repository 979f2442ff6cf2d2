#pragma once

// A pipeline brings tiles of tensors to shared memory, ahead of the planes that use them. It takes
// the best way that the device has: TMA from a producer role, cp.async, or plain loads.

#include <cube/core.hpp>

namespace cube {

/// A tile of a tensor: a coordinate for each leading axis, and then the tile's row and column among
/// the tiles. What lies outside the tensor is zero.
using TileIndex = std::vector<Var<usize>>;

struct PipelineOptions {
  /// The steps that shared memory has room for, up to 8.
  u32 stages = 2;
  /// How many of the steps that were taken last are still in use.
  u32 held = 1;
  /// The cubes that should fit one multiprocessor; see `keep_resident`.
  u32 resident = 1;
};

namespace detail {

/// What a kernel is specialized on for a `TileSource`.
struct SourceForm {
  u32 rows;
  u32 columns;
  u32 rank;
  /// The elements that are copied as one vector, without TMA.
  u32 width;
};

CUBE_API SourceForm source_form(const Memory& memory, const Shape& shape, const Shape& strides,
                                u32 element_bytes, u32 rows, u32 columns);
/// Whether a pipeline on this device has a producer role.
inline bool has_producer(const Features& features) {
  return features.async_copies && features.roles;
}

/// A `TileSource` without its type. It has `bytes` or a `map`.
struct AnySource {
  DType type;
  SourceForm form;
  std::vector<Var<usize>> shape;
  std::vector<Var<usize>> strides;
  std::optional<Slice<const u8>> bytes;
  std::optional<MapBytes> map;
};

struct AnyFeed {
  AnySource source;
  std::function<TileIndex(const Var<u32>& step)> index;
};

class CUBE_API AnyPipeline {
public:
  AnyPipeline(const Var<u32>& steps, const PipelineOptions& options, std::vector<AnyFeed> feeds,
              Where where);
  AnyPipeline(const AnyPipeline&) = delete;
  AnyPipeline& operator=(const AnyPipeline&) = delete;
  ~AnyPipeline();

  void run(const std::function<void()>& body, Where where);
  /// A tile of each feed.
  std::vector<TileBytes> take(Where where);

private:
  class State;
  std::unique_ptr<State> state_;
};

} // namespace detail

/// A tensor that a pipeline cuts into tiles along its last two axes. Its argument is a
/// `tile_source`.
template <class T>
class TileSource {
public:
  explicit TileSource(detail::AnySource source) : source_(std::move(source)) {}

  /// The shape of a tile.
  [[nodiscard]] u32 rows() const { return source_.form.rows; }
  [[nodiscard]] u32 columns() const { return source_.form.columns; }
  /// An extent of the tensor, in elements.
  [[nodiscard]] Var<usize> shape(u32 axis, detail::Where where = detail::Where::current()) const {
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
  TileSourceArgument(const Features& features, TensorBuffer<T> tensor, u32 rows, u32 columns)
      : tensor_(std::move(tensor)),
        form_(detail::source_form(memory_of(tensor_.buffer()), tensor_.shape(), tensor_.strides(),
                                  sizeof(T), rows, columns)) {
    // A corner past the end must still fit TMA's 32 bits.
    const bool is_small = std::ranges::max(tensor_.shape()) < std::size_t{1} << 30U;
    if (detail::has_producer(features) && is_mappable(tensor_) && is_small && rows <= 256)
      map_ = tensor_map(tensor_, rows, columns);
  }

private:
  friend struct Parameter<TileSource<T>>;

  TensorBuffer<T> tensor_;
  detail::SourceForm form_;
  std::optional<TensorMapArgument<T>> map_;
};

/// A tensor of two or more axes and any strides, in tiles of `rows` x `columns`, for a kernel on
/// this device.
template <class T>
TileSourceArgument<T> tile_source(const Device& device, const TensorBuffer<T>& tensor, u32 rows,
                                  u32 columns) {
  return {device.features(), tensor, rows, columns};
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

/// Which tile of a source each step of a pipeline gets. `index` runs ahead of the steps, and is the
/// same for all units, so it reads nothing that changes.
template <class T>
struct Feed {
  TileSource<T> source;
  std::function<TileIndex(const Var<u32>& step)> index;
};

template <class T, class Index>
Feed(TileSource<T>, Index) -> Feed<T>;

/// The cube for a kernel with a pipeline, of which so many planes compute.
CUBE_API CubeDim pipeline_dim(const Device& device, u32 planes);

/// Brings a tile of each feed for each of `steps`, which all units of the cube agree on. It is made
/// outside any traced block, in a cube of `pipeline_dim`.
template <class... Ts>
class TilePipeline {
  using Where = detail::Where;

public:
  /// Like a `Var<u32>`, with the line that it is written on.
  struct Steps {
    template <detail::Numeric X>
    Steps(const X& steps, Where at = Where::current()) : count(cast<u32>(steps, at)), where(at) {}

    Var<u32> count;
    Where where;
  };

  TilePipeline(const Steps& steps, const PipelineOptions& options, const Feed<Ts>&... feeds)
      : any_(steps.count, options, {{source_of(feeds.source), feeds.index}...}, steps.where) {}

  /// Runs `body`. From here on the cube is only the planes that compute, also for `cube_dim` and
  /// `sync_cube`.
  void run(const std::function<void()>& body, Where where = Where::current()) {
    any_.run(body, where);
  }

  /// Waits for the next step, and gives its tiles to read. Those from `held` steps before are given
  /// back, so their `mma_async`s must have ended. All units call this together.
  std::tuple<Tile<Ts>...> take(Where where = Where::current()) {
    const std::vector<detail::TileBytes> tiles = any_.take(where);
    auto next = tiles.begin();
    return {Tile<Ts>(*next++)...};
  }

private:
  detail::AnyPipeline any_;
};

template <class Steps, class... Ts>
TilePipeline(Steps, PipelineOptions, Feed<Ts>...) -> TilePipeline<Ts...>;

} // namespace cube
