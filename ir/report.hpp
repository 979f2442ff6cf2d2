#pragma once

#include <cstdint>

namespace cube::ir {

/// The 64-bit word through which a kernel tells the host of a failed assertion: its number, from 1,
/// above the unit's absolute position. It is zero while none has failed.
struct Report {
  static constexpr unsigned unit_bits = 48;
  static constexpr std::uint64_t most_assertions = 0xFFFF;
};

/// The 64-bit words through which a kernel without `printf` prints. The first counts the others
/// that were asked for, in its low half. Each line is its format's number, then its values.
struct PrintLog {
  static constexpr std::uint32_t capacity = (1U << 17U) - 1;
};

} // namespace cube::ir
