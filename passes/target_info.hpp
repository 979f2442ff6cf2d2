#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace cube::ir {

/// What a target does in hardware with one narrow float type.
struct NarrowSupport {
  /// Converts to and from f32.
  bool casts = false;
  /// Adds, subtracts, multiplies, fuses and compares, two lanes at a time.
  bool arithmetic = false;
};

/// All that the compiler knows about a target. Passes ask this, never for the target's name.
struct TargetInfo {
  enum class Backend : unsigned char { ptx, host };
  Backend backend = Backend::host;
  std::string name;

  /// LLVM's names for the machine.
  std::string triple;
  std::string processor;
  std::string features;

  unsigned plane_dim = 1;
  unsigned max_cube_dim = 1024;
  /// Cubes on each axis of one launch. The runtime splits a larger grid.
  std::array<uint32_t, 3> max_cube_count{UINT32_MAX, UINT32_MAX, UINT32_MAX};
  /// The widest vector that an operation may work on.
  unsigned max_lanes = 1;
  /// The widest load or store.
  unsigned max_access_bytes = 16;
  NarrowSupport f16;
  NarrowSupport bf16;
};

} // namespace cube::ir
