#pragma once

// A pipeline brings tiles to shared memory, ahead of the planes that use them. It takes the best
// way that the device has: TMA from a producer role, cp.async, or loads that wait in registers.

#include <cube/stdlib/scheduler.hpp>
#include <cube/stdlib/tile_source.hpp>

namespace cube {

/// How a `TilePipeline` uses shared memory and registers.
struct PipelineOptions {
  /// The steps that shared memory has room for, up to 8.
  u32 stages = 2;
  /// How many of the steps that were taken last are still in use.
  u32 held = 1;
  /// The cubes that should fit one multiprocessor; see `keep_resident`.
  u32 resident = 1;
  /// Promises that `take()` is called exactly once for each step, which spares its checks.
  bool unchecked = false;
};

namespace detail {

struct AnyFeed {
  AnySource source;
  std::function<TileIndex(const MatmulPosition& tile, const Var<u32>& step)> index;
  bool takes_tile;
};

using StepsOfTile = std::function<Var<u32>(const MatmulPosition& tile)>;

class CUBE_API AnyPipeline {
public:
  /// `scheduler` may be null.
  AnyPipeline(const TileScheduler* scheduler, const Var<u32>& steps, const PipelineOptions& options,
              std::vector<AnyFeed> feeds, Where where);
  AnyPipeline(const TileScheduler& scheduler, const StepsOfTile& steps,
              const PipelineOptions& options, std::vector<AnyFeed> feeds, Where where);
  AnyPipeline(const AnyPipeline&) = delete;
  AnyPipeline& operator=(const AnyPipeline&) = delete;
  ~AnyPipeline();

  void run(const std::function<void()>& body, Where where);
  /// A tile of each feed.
  std::vector<TileBytes> take(Where where);
  void release(Where where);

private:
  class State;
  std::unique_ptr<State> state_;
};

} // namespace detail

/// Which tile of a source each step of a pipeline gets: `index(step)`, or with a scheduler also
/// `index(tile, step)`. It runs ahead of the steps, and is the same for all units, so it reads
/// nothing that changes.
template <class T>
class Feed {
public:
  template <class Index>
  Feed(const TileSource<T>& source, Index index)
      : any_{source_of(source), {}, !std::is_invocable_v<Index&, const Var<u32>&>} {
    any_.index = [index]([[maybe_unused]] const MatmulPosition& tile, const Var<u32>& step) {
      if constexpr (std::is_invocable_v<Index&, const Var<u32>&>)
        return index(step);
      else
        return index(tile, step);
    };
  }

private:
  friend const detail::AnyFeed& feed_of(const Feed& feed) { return feed.any_; }

  detail::AnyFeed any_;
};

/// The cube for a kernel with a pipeline, of which so many planes compute.
CUBE_API CubeDim pipeline_dim(const Device& device, u32 planes);

/// Brings a tile of each feed for each of `steps`, which all units of the cube agree on. It is made
/// outside any traced block, in a cube of `pipeline_dim`.
template <class... Ts>
class TilePipeline {
  using Where = detail::Where;

public:
  /// A scheduler, with the line that it is written on.
  struct Scheduled {
    Scheduled(const TileScheduler& own, Where at = Where::current()) : tiles(own), where(at) {}

    /// Internal.
    const TileScheduler& tiles;
    /// Internal.
    Where where;
  };

  /// Like a `Var<u32>`, with the line that it is written on.
  struct Steps {
    template <detail::Numeric X>
    Steps(const X& steps, Where at = Where::current()) : count(cast<u32>(steps, at)), where(at) {}

    /// Internal.
    Var<u32> count;
    /// Internal.
    Where where;
  };

  TilePipeline(const Steps& steps, const PipelineOptions& options, const Feed<Ts>&... feeds)
      : any_(nullptr, steps.count, options, {feed_of(feeds)...}, steps.where) {}
  /// So many steps for each of the scheduler's tiles, so that it runs ahead into the next tile.
  TilePipeline(const TileScheduler& scheduler, const Steps& steps, const PipelineOptions& options,
               const Feed<Ts>&... feeds)
      : any_(&scheduler, steps.count, options, {feed_of(feeds)...}, steps.where) {}

  /// The same with `steps(tile)` for each, which is at least 1. Like a feed's index, it runs ahead.
  template <std::invocable<const MatmulPosition&> Count>
  TilePipeline(const Scheduled& scheduler, Count steps, const PipelineOptions& options,
               const Feed<Ts>&... feeds)
      : any_(scheduler.tiles, steps, options, {feed_of(feeds)...}, scheduler.where) {}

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

  /// Gives back all tiles that are held, sooner than `take` would. All units call this together.
  void release(Where where = Where::current()) { any_.release(where); }

private:
  detail::AnyPipeline any_;
};

template <class Steps, class... Ts>
TilePipeline(Steps, PipelineOptions, Feed<Ts>...) -> TilePipeline<Ts...>;
template <class Steps, class... Ts>
TilePipeline(TileScheduler, Steps, PipelineOptions, Feed<Ts>...) -> TilePipeline<Ts...>;

} // namespace cube
