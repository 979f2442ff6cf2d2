// Step `n` lies in stage `n % stages`.
//
// With a producer, two mbarriers for each stage say that it is full and that it is empty. Without
// one, the cube's own units load: once all have come to take step `n`, the stage of step
// `n - held` is empty, and they start the step that comes next there.

#include "dsl/function_body.hpp"
#include "ir/trace/pipelines.hpp"
#include "stdlib/tile/ring.hpp"
#include "stdlib/tile/source.hpp"

namespace cube {
namespace detail {
namespace {

constexpr u32 most_stages = 8;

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

} // namespace

class AnyPipeline::State {
public:
  State(const Var<u32>& steps, const PipelineOptions& options, std::vector<AnyFeed> feeds,
        Where where)
      : steps_(steps), options_(checked(options, where)), feeds_(std::move(feeds)),
        planes_(computing_planes(where)), where_(where) {
    for (const AnyFeed& feed : feeds_) {
      check_index(feed);
      const AnySource& source = feed.source;
      tiles_.push_back(TileBytes::allocate(options.stages, source.form.rows, source.form.columns,
                                           static_cast<u32>(size_of(source.type)), where));
      if (source.map)
        tma_bytes_ += tiles_.back().rows * tiles_.back().row_bytes;
      else
        has_loads_ = true;
    }
    if (!has_producer(features(where))) return;
    const u32 writers = has_loads_ ? producer_planes * plane_dim() : 1;
    ring_.emplace(Signals{Barriers(options.stages, writers, where),
                          Barriers(options.stages, planes_, where)});
  }

  void run(const std::function<void()>& body, Where where) {
    if (options_.resident != 1) keep_resident(options_.resident, where);
    const auto [few, many] = registers();
    if (ring_) {
      builder::begin_producer(producer_planes, few, where);
      produce(*ring_);
      builder::end_role();
    }
    builder::begin_consumers(planes_, many, where);
    if (!ring_)
      cube_for (step, range<u32>(0, lookahead())) load(step);
    is_running_ = true;
    body();
    is_running_ = false;
    finish(where);
  }

  std::vector<TileBytes> take(Where where) {
    if (!is_running_)
      builder::refuse("this take() is outside its pipeline's run(); move it into that function",
                      where);
    ring_ ? take_from_producer(*ring_, where) : take_own(where);
    std::vector<TileBytes> tiles;
    tiles.reserve(tiles_.size());
    for (std::size_t i = 0; i < tiles_.size(); ++i) tiles.push_back(tile(i, taken_));
    taken_ += 1;
    return tiles;
  }

private:
  struct Signals {
    Barriers full;
    Barriers empty;
  };

  [[nodiscard]] u32 lookahead() const { return options_.stages - options_.held; }
  [[nodiscard]] Var<u32> stage(const Var<u32>& step) const { return step % options_.stages; }
  [[nodiscard]] Var<u32> phase(const Var<u32>& step) const { return step / options_.stages; }
  [[nodiscard]] TileBytes tile(std::size_t feed, const Var<u32>& step) const {
    return tiles_[feed].among(options_.stages, stage(step));
  }

  /// The devices evaluate a feed's index at different times and in different units.
  void check_index(const AnyFeed& feed) const {
    builder::begin_if(condition(steps_ != 0), where_);
    builder::freeze_reads(true, where_);
    trace_function(where_, [&] {
      for (const Var<usize>& coordinate : feed.index(0))
        builder::require_uniform(slot_of(coordinate), where_);
    });
    builder::freeze_reads(false, where_);
    builder::begin_else();
    builder::end_if();
  }

  /// Registers move only between warpgroups, and a producer that loads needs its own.
  [[nodiscard]] std::pair<u32, u32> registers() const {
    if (!ring_ || has_loads_ || planes_ % 4 != 0) return {0, 0};
    constexpr u32 few = 24;
    const u32 each = starting_registers(planes_ + producer_planes, options_.resident);
    if (each <= few) return {0, 0};
    return {few, std::min((each + (each - few) * producer_planes / planes_) / 8 * 8, 248U)};
  }

  void start_loads(const Var<u32>& step, u32 planes) const {
    for (std::size_t i = 0; i < feeds_.size(); ++i) {
      if (feeds_[i].source.map) continue;
      copy_by_units(feeds_[i].source, feeds_[i].index(step), tile(i, step), unit_pos_role(),
                    planes * plane_dim(), where_);
    }
  }

  void produce(const Signals& ring) const {
    cube_if (has_loads_ | (unit_pos_role() == 0)) {
      cube_for (step, range(steps_)) {
        const Barrier full = ring.full[stage(step)];
        ring.empty[stage(step)].wait(phase(step) - 1, where_);
        if (tma_bytes_ != 0)
          cube_if (unit_pos_role() == 0) start_tma(step, full);
        if (has_loads_) {
          start_loads(step, producer_planes);
          load_commit();
          load_wait();
          publish_tiles();
        }
        full.arrive(where_);
      }
    }
  }

  void start_tma(const Var<u32>& step, const Barrier& full) const {
    full.expect_bytes(tma_bytes_, where_);
    for (std::size_t i = 0; i < feeds_.size(); ++i)
      if (feeds_[i].source.map)
        copy_by_tma(feeds_[i].source, feeds_[i].index(step), tile(i, step), full, where_);
  }

  void take_from_producer(const Signals& ring, Where where) const {
    publish_tiles(where);
    sync_plane(where);
    cube_if ((taken_ >= options_.held) & (unit_pos_plane() == 0))
      ring.empty[stage(taken_ - options_.held)].arrive(where);
    // Past the end it waits for the last step again, so that the kernel comes to its assertion.
    const Var<u32> step = min(taken_, steps_ - 1);
    cube_if (steps_ != 0) ring.full[stage(step)].wait(phase(step), where);
  }

  /// Every step is one group of loads, even past the end.
  void load(const Var<u32>& step) const {
    cube_if (step < steps_) start_loads(step, planes_);
    load_commit();
  }

  void take_own(Where where) const {
    if (lookahead() != 0) load_wait(lookahead() - 1, where);
    sync_role(where);
    load(taken_ + lookahead());
    if (lookahead() != 0) return;
    load_wait(0, where);
    sync_role(where);
  }

  /// No copy may outlast the cube.
  void finish(Where where) {
    if (ring_) {
      cube_while (taken_ < steps_) {
        take_from_producer(*ring_, where);
        taken_ += 1;
      }
    } else {
      load_wait(0, where);
    }
    assert_that(where, "", taken_ <= steps_,
                "a pipeline's take() is called more often than it has steps");
  }

  Var<u32> steps_;
  PipelineOptions options_;
  std::vector<AnyFeed> feeds_;
  u32 planes_;
  Where where_;
  /// The first stage of each feed.
  std::vector<TileBytes> tiles_;
  u32 tma_bytes_ = 0;
  bool has_loads_ = false;
  std::optional<Signals> ring_;
  bool is_running_ = false;
  Var<u32> taken_;
};

AnyPipeline::AnyPipeline(const Var<u32>& steps, const PipelineOptions& options,
                         std::vector<AnyFeed> feeds, Where where)
    : state_(std::make_unique<State>(steps, options, std::move(feeds), where)) {}

AnyPipeline::~AnyPipeline() = default;

void AnyPipeline::run(const std::function<void()>& body, Where where) { state_->run(body, where); }

std::vector<TileBytes> AnyPipeline::take(Where where) { return state_->take(where); }

} // namespace detail

CubeDim pipeline_dim(const Device& device, u32 planes) {
  const Features& features = device.features();
  const u32 others = detail::has_producer(features) ? detail::producer_planes : 0;
  return CubeDim{(std::size_t{planes} + others) * features.plane_dim};
}

} // namespace cube
