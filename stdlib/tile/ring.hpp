#pragma once

// What the kernels with a producer and consumers share.

#include <cube/core.hpp>

namespace cube::detail {

/// The producer is one unit, in a role of its own.
inline constexpr u32 producer_planes = 4;

/// The registers of each unit before any move between roles.
inline u32 starting_registers(u32 planes, u32 resident) {
  return std::min(2048 / planes / resident, 248U) / 8 * 8;
}

/// The registers that the producer and the consumers keep, with `resident` cubes a multiprocessor.
inline std::pair<u32, u32> role_registers(u32 consumer_planes, u32 resident) {
  const u32 planes = consumer_planes + producer_planes;
  const u32 each = starting_registers(planes, resident);
  const u32 producer = resident == 1 ? 40 : 24;
  return {producer,
          std::min((each * planes - producer * producer_planes) / consumer_planes / 8 * 8, 232U)};
}

/// Stages that a producer fills and consumers drain, in turn. Each unit keeps its own place.
class Ring {
public:
  /// A stage is free once `readers` planes of each cube in the cluster have released it.
  Ring(u32 stages, u32 readers)
      : stages_(stages), full_(stages, 1), free_(stages, readers * cluster_dim()) {}

  /// Waits for a free stage, and calls `copy(stage, barrier)` to bring so many bytes.
  template <class Copy>
  void fill(u32 bytes, Copy copy) {
    free_[stage_].wait(phase_ - 1);
    full_[stage_].expect_bytes(bytes);
    full_[stage_].arrive();
    copy(stage_, full_[stage_]);
    advance();
  }

  /// Waits for the next stage to be full, and gives its number.
  Var<u32> take() {
    const Var<u32> stage = stage_;
    full_[stage].wait(phase_);
    advance();
    return stage;
  }

  /// A whole plane calls this. It does nothing unless it is `wanted`.
  void release(const Var<u32>& stage, const Var<bool>& wanted = true) const {
    cube_if (wanted & (unit_pos_plane() < cluster_dim())) free_[stage].arrive_at(unit_pos_plane());
  }

private:
  void advance() {
    const Var<bool> wraps = stage_ == stages_ - 1;
    stage_ = select(wraps, 0, stage_ + 1);
    phase_ += cast<u32>(wraps);
  }

  u32 stages_;
  Barriers full_;
  Barriers free_;
  Var<u32> stage_;
  Var<u32> phase_;
};

} // namespace cube::detail
