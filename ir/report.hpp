#pragma once

#include <cstdint>

namespace cube::ir {

/// The 64-bit word through which a kernel tells the host of a failed assertion: its number, from 1,
/// above the unit's absolute position. It is zero while none has failed.
struct Report {
  static constexpr unsigned unit_bits = 48;
  static constexpr std::uint64_t most_assertions = 0xFFFF;
};

} // namespace cube::ir
