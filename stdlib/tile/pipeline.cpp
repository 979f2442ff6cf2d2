// Step `n` lies in stage `n % stages`.
//
// A producer brings the feeds that have a map, through a ring. The cube's own units bring the
// others: once all have come to take step `n`, the stage of step `n - held` is empty, and they
// start the step that comes next there. A feed that goes through registers is loaded one step
// ahead.

#include "dsl/callback_body.hpp"
#include "ir/registers.hpp"
#include "ir/trace/pipelines.hpp"
#include "ir/trace/tiles.hpp"
#include "stdlib/tile/source.hpp"

#include <cube/stdlib/pipeline.hpp>
#include <cube/stdlib/ring.hpp>

namespace cube {
namespace detail {
namespace {

constexpr u32 most_stages = 8;
/// The producer is one unit, but registers move only between warpgroups.
constexpr u32 producer_planes = 4;

PipelineOptions checked(const PipelineOptions& options, Where where) {
  builder::declare_pipeline(where);
  if (options.held < 1 || options.held > options.stages || options.stages > most_stages) {
    builder::refuse("a pipeline has 1 to 8 stages, and holds from 1 to all of them; not " +
                        std::to_string(options.held) + " of " + std::to_string(options.stages),
                    where);
  }
  return options;
}

u32 computing_planes(Where where) {
  const u32 planes = cube_dim(where) / plane_dim(where);
  const u32 others = has_producer(features(where)) ? producer_planes : 0;
  if (cube_dim(where) % plane_dim(where) != 0 || planes <= others)
    builder::refuse("a kernel with a pipeline needs a cube of pipeline_dim(device, planes)", where);
  return planes - others;
}

Var<u32> following(const Var<u32>& stage, u32 stages) {
  return select(stage == stages - 1, 0, stage + 1);
}

/// Goes through the steps, of one tile after the other if there is a scheduler.
class StepCursor {
public:
  StepCursor(const std::optional<TileScheduler>& scheduler, const StepsOfTile& steps)
      : scheduler_(scheduler), steps_of_(steps) {
    if (scheduler) {
      tiles_ = scheduler->count();
      tile_ = (*scheduler)[0];
    }
    count_steps();
  }

  /// Calls `visit(tile, step)` unless the steps are over, and goes on to the next.
  template <class Visit>
  void next(Visit visit) {
    cube_if ((step_ < steps_) & (number_ < tiles_)) {
      visit(tile_, step_);
      step_ += 1;
      if (scheduler_) {
        cube_if (step_ == steps_) {
          step_ = 0;
          number_ += 1;
          tile_ = (*scheduler_)[number_];
          count_steps();
        }
      }
    }
  }

private:
  void count_steps() {
    cube_if (number_ < tiles_) steps_ = steps_of_(tile_);
  }

  const std::optional<TileScheduler>& scheduler_;
  const StepsOfTile& steps_of_;
  Var<u32> steps_;
  Var<u32> tiles_ = 1;
  Var<u32> number_;
  MatmulPosition tile_;
  Var<u32> step_;
};

} // namespace

class AnyPipeline::State {
public:
  State(const TileScheduler* scheduler, StepsOfTile steps, const Var<i64>& all_steps,
        const PipelineOptions& options, std::vector<AnyFeed> feeds, Where where)
      : steps_(std::move(steps)), options_(checked(options, where)),
        planes_(computing_planes(where)), where_(where), left_(all_steps), taken_(options.held) {
    if (scheduler != nullptr) scheduler_.emplace(*scheduler);
    channels_.reserve(feeds.size());
    for (AnyFeed& feed : feeds) {
      check(feed);
      const SourceForm& form = feed.source.form;
      const TileBytes first =
          TileBytes::allocate(options.stages, form.rows, form.columns,
                              static_cast<u32>(size_of(feed.source.type)), where);
      if (feed.source.map) tma_bytes_ += first.rows * first.row_bytes;
      multicasts_ |= feed.source.map && form.cubes > 1;
      channels_.push_back({std::move(feed), first});
    }
    if (tma_bytes_ != 0) ring_.emplace(options.stages, planes_, multicasts_, where);
  }

  void run(const std::function<void()>& body, Where where) {
    if (options_.resident != 1) keep_resident(options_.resident, where);
    const auto [few, many] = registers();
    if (has_producer(features())) {
      builder::begin_producer(producer_planes, few, where);
      if (ring_)
        cube_if (unit_pos_role() == 0) produce(*ring_);
      if (multicasts_) sync_cluster(where);
      builder::end_role();
    }
    builder::begin_consumers(planes_, many, where);
    start_own_loads();
    is_running_ = true;
    body();
    is_running_ = false;
    finish(where);
  }

  std::vector<TileBytes> take(Where where) {
    check_is_running("take()", where);
    if (ring_) take_from_producer(*ring_, where);
    if (async_ || staged_) take_own(where);
    std::vector<TileBytes> tiles;
    tiles.reserve(channels_.size());
    for (const Channel& channel : channels_)
      tiles.push_back(tile(channel, channel.feed.source.map ? taken_[0] : own_stage_));
    own_stage_ = following(own_stage_, options_.stages);
    left_ -= 1;
    return tiles;
  }

  void release(Where where) {
    check_is_running("release()", where);
    if (!ring_) return;
    release_from(*ring_, 0, where);
    holding_ = 0;
  }

private:
  struct Channel {
    AnyFeed feed;
    /// That of the first stage.
    TileBytes tile;
    std::optional<StagedTile> staged = {};

    [[nodiscard]] bool is_async() const { return !feed.source.map && !staged; }
  };

  [[nodiscard]] u32 lookahead() const { return options_.stages - options_.held; }
  [[nodiscard]] TileBytes tile(const Channel& channel, const Var<u32>& stage) const {
    return channel.tile.among(options_.stages, stage);
  }

  void check_is_running(const std::string& call, Where where) const {
    if (is_running_) return;
    builder::refuse("this " + call + " is outside its pipeline's run(); move it into that function",
                    where);
  }

  /// The devices evaluate a feed's index at different times and in different units.
  void check(const AnyFeed& feed) const {
    if (feed.takes_tile && !scheduler_)
      builder::refuse("a Feed takes a tile and a step only in a pipeline with a TileScheduler",
                      where_);
    if (const u32 cubes = feed.source.form.cubes; cubes != 1 && cubes != cluster_dim()) {
      builder::refuse("a source is shared by " + std::to_string(cubes) +
                          " cubes, and the cluster has " + std::to_string(cluster_dim()),
                      where_);
    }
    builder::begin_if(condition(left_ != 0), where_);
    builder::freeze_reads(true, where_);
    trace_function(where_, [&] {
      const TileIndex index = feed.index(scheduler_ ? (*scheduler_)[0] : MatmulPosition(), 0);
      for (const Var<usize>& coordinate : index)
        builder::require_uniform(slot_of(coordinate), where_);
      if (feed.source.computed)
        cube_if (Var<bool>(false)) (void)feed.source.computed->read(index);
    });
    builder::freeze_reads(false, where_);
    builder::begin_else();
    builder::end_if();
  }

  /// What the producer and the consumers keep; 0 where registers cannot move.
  [[nodiscard]] std::pair<u32, u32> registers() const {
    const u32 few = scheduler_ && options_.resident == 1 ? 40 : 24;
    const u32 each = ir::starting_registers(cube_dim(), options_.resident);
    if (!has_producer(features()) || planes_ % 4 != 0 || each <= few) return {0, 0};
    return {few, std::min((each + (each - few) * producer_planes / planes_) / 8 * 8, 248U)};
  }

  void produce(StageRing& ring) const {
    const auto bring = [&](const MatmulPosition& at) {
      cube_for (step, range(steps_(at))) {
        const auto copy = [&](const Var<u32>& stage, const Barrier& full) {
          for (const Channel& channel : channels_)
            if (channel.feed.source.map)
              copy_by_tma(channel.feed.source, channel.feed.index(at, step), tile(channel, stage),
                          full, where_);
        };
        ring.fill(tma_bytes_, copy, where_);
      }
    };
    scheduler_ ? scheduler_->for_each(bring, where_) : bring({});
  }

  /// TMA fills the stage again, and is ordered after the units' reads only by a proxy fence.
  void release_from(const StageRing& ring, u32 age, Where where) const {
    std::vector<Slot> memories;
    for (const Channel& channel : channels_)
      if (channel.feed.source.map) memories.push_back(slots_of(channel.tile.memory).memory);
    builder::proxy_fence(memories, where);
    sync_plane(where);
    for (u32 i = options_.held; i-- > age;) signal_empty(ring, taken_[i], holding_ > i, where);
  }

  /// Past the end it gives the last step again, so that the kernel comes to its assertion.
  void take_from_producer(StageRing& ring, Where where) {
    cube_if (options_.unchecked | (left_ > 0)) {
      release_from(ring, options_.held - 1, where);
      std::copy_backward(taken_.begin(), taken_.end() - 1, taken_.end());
      taken_[0] = ring.take(where);
      holding_ = min(holding_ + 1, options_.held);
    }
  }

  void start_own_loads() {
    for (Channel& channel : channels_) {
      if (StagedTile::suits(channel.feed.source))
        channel.staged.emplace(channel.feed.source, where_);
      if (channel.staged && !staged_) staged_.emplace(scheduler_, steps_);
      if (channel.is_async() && !async_) async_.emplace(scheduler_, steps_);
    }
    if (async_)
      cube_for (step, range<u32>(0, lookahead())) load_next();
    fetch_next();
  }

  /// Every step is one group of loads, even past the end.
  void load_next() {
    if (!async_) return;
    async_->next([&](const MatmulPosition& at, const Var<u32>& step) {
      for (const Channel& channel : channels_)
        if (channel.is_async())
          copy_by_units(channel.feed.source, channel.feed.index(at, step), tile(channel, filled_),
                        where_);
    });
    load_commit();
    filled_ = following(filled_, options_.stages);
  }

  void fetch_next() {
    if (!staged_) return;
    staged_->next([&](const MatmulPosition& at, const Var<u32>& step) {
      for (Channel& channel : channels_)
        if (auto& staged = channel.staged) staged->fetch(channel.feed.index(at, step));
    });
  }

  void take_own(Where where) {
    if (lookahead() == 0) {
      sync_role(where);
      load_next();
    }
    for (const Channel& channel : channels_)
      if (channel.staged) channel.staged->store(tile(channel, own_stage_));
    fetch_next();
    if (async_) load_wait(std::max(lookahead(), 1U) - 1, where);
    publish_tiles(where);
    sync_role(where);
    if (lookahead() != 0) load_next();
  }

  /// No copy may outlast the cube, nor an arrival the cube that it goes to.
  void finish(Where where) {
    const Var<i64> untaken = left_;
    if (ring_ && !options_.unchecked) {
      auto& ring = *ring_;
      cube_while (left_ > 0) {
        take_from_producer(ring, where);
        left_ -= 1;
      }
    }
    if (async_) load_wait(0, where);
    if (multicasts_) sync_cluster(where);
    if (options_.unchecked) return;
    assert_that(where, "", untaken >= 0,
                "a pipeline's take() is called more often than it has steps");
    // The steps that one tile leaves would go to the next.
    if (scheduler_)
      assert_that(where, "", untaken == 0,
                  "a pipeline with a scheduler needs a take() for each step of each tile, and a "
                  "function gives each tile at least one step");
  }

  std::optional<TileScheduler> scheduler_;
  StepsOfTile steps_;
  PipelineOptions options_;
  u32 planes_;
  Where where_;
  std::vector<Channel> channels_;
  bool is_running_ = false;
  /// The steps that have not been taken.
  Var<i64> left_;

  u32 tma_bytes_ = 0;
  bool multicasts_ = false;
  std::optional<StageRing> ring_;
  /// The ring's stages that were taken last, the newest first. So many of them are held.
  std::vector<Var<u32>> taken_;
  Var<u32> holding_;

  /// The next steps that the cube's own units load, to shared memory and to registers.
  std::optional<StepCursor> async_;
  std::optional<StepCursor> staged_;
  /// The stages that they fill and take next.
  Var<u32> filled_;
  Var<u32> own_stage_;
};

AnyPipeline::AnyPipeline(const TileScheduler* scheduler, const Var<u32>& steps,
                         const PipelineOptions& options, std::vector<AnyFeed> feeds, Where where)
    : state_(std::make_unique<State>(
          scheduler, [steps](const MatmulPosition& /*tile*/) { return steps; },
          cast<i64>(steps) * (scheduler != nullptr ? scheduler->count() : Var<u32>(1)), options,
          std::move(feeds), where)) {}

AnyPipeline::AnyPipeline(const TileScheduler& scheduler, const StepsOfTile& steps,
                         const PipelineOptions& options, std::vector<AnyFeed> feeds, Where where) {
  const auto at_least_one = [steps](const MatmulPosition& tile) -> Var<u32> {
    return max(steps(tile), 1U);
  };
  builder::begin_if(condition(scheduler.count() != 0), where);
  builder::freeze_reads(true, where);
  trace_function(where, [&] { builder::require_uniform(slot_of(steps(scheduler[0])), where); });
  builder::freeze_reads(false, where);
  builder::begin_else();
  builder::end_if();
  // Without its checks, a pipeline need only know whether there are any.
  Var<i64> all = scheduler.count();
  if (!options.unchecked) {
    all = 0;
    scheduler.for_each([&](const MatmulPosition& tile) { all += at_least_one(tile); }, where);
  }
  state_ = std::make_unique<State>(&scheduler, at_least_one, all, options, std::move(feeds), where);
}

AnyPipeline::~AnyPipeline() = default;

void AnyPipeline::run(const std::function<void()>& body, Where where) { state_->run(body, where); }

std::vector<TileBytes> AnyPipeline::take(Where where) { return state_->take(where); }

void AnyPipeline::release(Where where) { state_->release(where); }

} // namespace detail

CubeDim pipeline_dim(const Device& device, u32 planes) {
  const Features& features = device.features();
  const u32 others = detail::has_producer(features) ? detail::producer_planes : 0;
  return CubeDim{(std::size_t{planes} + others) * features.plane_dim};
}

} // namespace cube
