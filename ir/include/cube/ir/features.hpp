#pragma once

#include <cstdint>

namespace cube {

/// What a device offers. What it lacks in hardware is emulated, unless a member says otherwise.
struct Features {
  /// Units in a plane.
  std::uint32_t plane_dim = 1;
  /// The most units in a cube.
  std::uint32_t max_cube_dim = 1024;
  /// The most shared memory in a cube.
  std::uint32_t max_shared_bytes = 0;
  /// `major * 10 + minor` on an NVIDIA GPU, else 0.
  std::uint32_t compute_capability = 0;
  /// Whether the hardware computes with `f16`.
  bool f16_arithmetic = false;
  /// Whether the hardware computes with `bf16`.
  bool bf16_arithmetic = false;
  /// Whether the hardware converts `e4m3` and `e5m2`.
  bool fp8_casts = false;
  /// Without it, `inline_ptx` is refused.
  bool inline_ptx = false;
};

} // namespace cube
