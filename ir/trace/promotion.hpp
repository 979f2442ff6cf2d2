#pragma once

// A promoted variable has two values: the one of its own type, which wraps, and the one that C++
// computes in a wider type. Whatever can tell them apart gets C++'s. Where the wrap may have been
// meant, a `cube.require` asks for a proof that the two are equal.

#include "ir/trace/tracer.hpp"

namespace cube::ir {

/// What may have taken a promoted value out of its own type; see `Cell::growth`.
namespace growth {
constexpr u8 sum = 1;
/// For a type of 32 bits or more, only with a factor as large as those of hashes. For a float, with
/// one that could make it overflow.
constexpr u8 product = 2;
/// `-`, `~` or `<<`.
constexpr u8 difference = 4;
constexpr u8 any = sum | product | difference;
/// Something else, which no one relies on.
constexpr u8 other = 8;
/// A part of it made no sense in the narrow type, so no wrap in it was meant.
constexpr u8 meant_wide = 16;
} // namespace growth

/// A use of a value that sees more than its low bits.
struct Use {
  const char* verb;
  /// The growth after which a wrap may have been meant: for 8 and 16 bits, and for more.
  u8 narrow_doubts;
  u8 wide_doubts = 0;
  /// Whether a negative value would give another result as an unsigned one.
  bool sees_sign = true;
  /// The bounds within which both values give one result, if they are not the narrow type's.
  enum class Tolerance : u8 { none, zero_test, low_bits } tolerance = Tolerance::none;
};

constexpr Use as_index{"used as an index", growth::any, 0, false};

/// A plain operand with the value that `operand` has in C++. Its type may be the wider one.
Operand unpromoted(Tracer& tracer, Operand operand, const Use& use);
/// The same for a conversion to `type`. If that keeps only low bits, it is the narrow value.
Operand unpromoted(Tracer& tracer, Operand operand, DType type, bool is_added = false);

} // namespace cube::ir
