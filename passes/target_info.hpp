#pragma once

#include "ir/cooperative_mma.hpp"

#include <cube/ir/features.hpp>

#include <array>
#include <cstdint>
#include <string>

namespace cube::ir {

/// What a Vulkan device has beyond what cube requires of all.
struct VulkanFeatures {
  /// Whether buffers are read and written in pieces of 8 and of 16 bits.
  bool storage_8 = false;
  bool storage_16 = false;
  bool atomic_float_add = false;
  /// Whether it has `OpFmaKHR`, which always rounds once, for all its float types.
  bool fma_instruction = false;
  /// Whether it promises that a plane meets again after a branch, when the cube does not.
  bool planes_reconverge = false;
  /// Whether it can be told to keep the subnormals of f32, and of f64.
  bool subnormals_32 = false;
  bool subnormals_64 = false;
  /// That driver has faults of its own; see codegen/spirv/passes/driver_faults.cpp.
  bool is_mesa_software = false;
  unsigned push_constant_bytes = 128;
};

/// All that the compiler knows about a target. Passes ask this, never for the target's name.
struct TargetInfo {
  /// Sets `cooperative_mmas`, and the features that tell of them.
  void offer(std::vector<CooperativeMma> mmas) {
    cooperative_mmas = std::move(mmas);
    features.mma_f16 = find_mma(cooperative_mmas, DType::f16) != nullptr;
    features.mma_bf16 = find_mma(cooperative_mmas, DType::bf16) != nullptr;
    features.mma_i8 = find_mma(cooperative_mmas, DType::i8) != nullptr;
  }

  enum class Backend : unsigned char { ptx, spirv, host, interpreter };
  Backend backend = Backend::host;
  std::string name;

  /// LLVM's names for the machine.
  std::string triple;
  std::string processor;
  std::string attributes;

  /// Narrow arithmetic in hardware covers + - * fma, min, max and comparisons, on two lanes.
  Features features;
  /// Cubes on each axis of one launch. The runtime splits a larger grid.
  std::array<uint32_t, 3> max_cube_count{UINT32_MAX, UINT32_MAX, UINT32_MAX};
  /// The widest vector that an operation may work on.
  unsigned max_lanes = 1;
  /// The widest load or store.
  unsigned max_access_bytes = 16;
  /// Whether the hardware converts these to and from f32.
  bool f16_casts = false;
  /// Whether a CPU has an instruction for `fma`.
  bool has_fma = true;
  /// Whether it has the builtin `scalb`, which is `x * 2^y` for a whole `y`, on f32.
  bool has_scalb = false;
  /// Whether a CPU shuffles and multiplies bytes in whole registers, as with AVX2; and with VNNI.
  bool has_byte_lanes = false;
  bool has_vnni = false;
  /// Whether it has AVX-512 BF16, and AMX for `bf16` and bytes.
  bool has_bf16_dot = false;
  bool has_amx = false;
  /// How many bytes ahead a CPU prefetches what it streams.
  unsigned prefetch_distance = 4096;
  /// Whether it has `cube.array_mma`.
  bool has_array_mma = false;
  bool bf16_casts = false;
  /// Whether it converts `e2m1`, and rounds to `ue8m0`.
  bool microscaling_casts = false;
  /// Whether it has `cube.load_matrix`.
  bool loads_matrices = false;
  /// Whether a kernel may start before the one before it has ended.
  bool has_dependent_launch = false;
  /// With any of these, it has `cube.cooperative_mma` in place of `cube.mma`.
  std::vector<CooperativeMma> cooperative_mmas;
  /// Whether the code names the C++ line of each instruction.
  bool has_lines = false;
  VulkanFeatures vulkan;
};

} // namespace cube::ir
