#pragma once

#include <cube/core.hpp>

namespace cube {

/// The mbarriers of stages that a producer fills and consumers drain, in turn. Each unit keeps its
/// own place. It needs the feature `async_copies`.
class StageRing {
  using Where = detail::Where;

public:
  /// A stage is empty once `readers` planes have released it: of this cube, or of each cube of the
  /// cluster if the ring `spans_cluster`. All units of the cluster must come to this line.
  StageRing(u32 stages, u32 readers, bool spans_cluster = false, Where where = Where::current())
      : stages_(stages), cubes_(spans_cluster ? cluster_dim(where) : 1), full_(stages, 1, where),
        empty_(stages, readers * cubes_, where) {}

  /// One unit waits for an empty stage, and calls `copy(stage, barrier)` to bring so many bytes.
  template <class Copy>
  void fill(const Var<u32>& bytes, Copy copy, Where where = Where::current()) {
    const Barrier full = full_[stage_];
    empty_[stage_].wait(phase_ - 1, where);
    full.expect_bytes(bytes, where);
    full.arrive(where);
    copy(std::as_const(stage_), full);
    advance();
  }

  /// Waits for the next stage to be full, and gives its number.
  Var<u32> take(Where where = Where::current()) {
    const Var<u32> stage = stage_;
    full_[stage].wait(phase_, where);
    advance();
    return stage;
  }

  /// A whole plane gives a stage back, after its reads and its `mma_async`s have ended.
  void release(const Var<u32>& stage, Where where = Where::current()) const {
    publish_tiles(where);
    sync_plane(where);
    signal_empty(*this, stage, true, where);
  }

private:
  friend void signal_empty(const StageRing& ring, const Var<u32>& stage, const Var<bool>& wanted,
                           Where where) {
    const Barrier empty = ring.empty_[{stage, where}];
    cube_if (wanted & (unit_pos_plane() < ring.cubes_))
      ring.cubes_ == 1 ? empty.arrive(where) : empty.arrive_at(unit_pos_plane(), where);
  }

  void advance() {
    const Var<bool> wraps = stage_ == stages_ - 1;
    stage_ = select(wraps, 0, stage_ + 1);
    phase_ += cast<u32>(wraps);
  }

  u32 stages_;
  u32 cubes_;
  Barriers full_;
  Barriers empty_;
  Var<u32> stage_;
  Var<u32> phase_;
};

} // namespace cube
