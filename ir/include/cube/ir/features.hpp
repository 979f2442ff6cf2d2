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
  /// The largest buffer, if there is memory for it.
  std::uint64_t max_buffer_bytes = UINT64_MAX;
  /// `major * 10 + minor` on a CUDA device, else 0.
  std::uint32_t compute_capability = 0;
  /// The multiprocessors of a CUDA device, the threads of the CPU, else 1.
  std::uint32_t processors = 1;
  /// Whether the hardware computes with `f16`.
  bool f16_arithmetic = false;
  /// Whether the hardware computes with `bf16`.
  bool bf16_arithmetic = false;
  /// Whether the hardware converts `e4m3` and `e5m2`.
  bool fp8_casts = false;
  /// Whether the hardware rounds a quotient correctly. Without it, `/` takes some 16 instructions.
  bool exact_division = true;
  /// Without it, `inline_ptx` is refused.
  bool inline_ptx = false;
  /// Whether a cube that has started goes on while others wait for it in a loop.
  bool cubes_progress = true;
  /// Without it, a kernel that has an `f64` is refused.
  bool f64_arithmetic = true;
  /// Without it, `exp`, `sin` and the other library functions of `f64` are refused.
  bool f64_math = true;
  /// Without it, 64-bit atomics are refused.
  bool atomics_64 = true;
  /// Without it, `fma` and fused sums of `f32` and `f64` may round the product too.
  bool fused_fma = true;
  /// Without it, arithmetic and comparisons may take a subnormal `bf16`, `f32` or `f64` for zero.
  /// Casts, `mul_exact` and `div_exact` never do.
  bool subnormals = true;

  /// Whether `mma` has hardware for these operands. Those of `f32` are rounded to tf32.
  bool mma_f16 = false;
  /// The same for `bf16`.
  bool mma_bf16 = false;
  /// The same for `f32`.
  bool mma_tf32 = false;
  /// The same for `i8`.
  bool mma_i8 = false;
  /// Also for `u8` with `i8`.
  bool mma_u8 = false;
  /// Whether `mma` has hardware for `f64`.
  bool mma_f64 = false;
  /// Without it, `load_async` copies at once.
  bool async_loads = false;
  /// Without it, `copy_async`, `TensorMap` and `Barrier` are refused.
  bool async_copies = false;
  /// Without it, `mma_async` is an `mma` that ends at once.
  bool async_mma = false;
  /// Without it, a grid with clusters of several cubes is refused.
  bool clusters = false;
  /// Without it, a `cube_role` is refused unless it is the whole cube.
  bool roles = false;
};

} // namespace cube
