#pragma once

// Random kernels that are free of races, and whose results the language fixes bit for bit.

#include <cube/core.hpp>

#include <functional>

namespace fuzz {

using namespace cube;

// clang-format off
enum class Kind : u8 {
  compute, convert, lanes, assign, array, buffer, atomic, plane, shared, exit,
  branch, loop, uniform_branch, uniform_loop, index, promotion,
  function, table, choice, signs, float_atomic,
};
// clang-format on

/// A statement makes its own choices from its seed, among the variables that are in scope, so a
/// program stays valid when any statement is taken out.
struct Statement {
  Kind kind;
  u64 seed;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;

  bool operator==(const Statement&) const = default;
};

struct Program {
  u64 seed = 0;
  Grid grid;
  std::vector<Statement> body;
  /// Of the device under test. The program avoids what that lacks or leaves open.
  Features features;
  bool is_indirect = false;
  /// Plants a miscompile: signed `>>` loses its sign.
  bool planted = false;

  bool operator==(const Program& other) const {
    return seed == other.seed && planted == other.planted && body == other.body;
  }
  [[nodiscard]] std::size_t units() const {
    return std::size_t{grid.count.x} * grid.dim.x * grid.dim.y;
  }
};

/// Words that each unit has to itself in the output. The first is a hash of all that it computed.
inline constexpr std::size_t words_per_unit = 8;
inline constexpr std::size_t input_words = 512;
inline constexpr std::size_t total_words = 4;

Program generate(u64 seed);

/// `program` with more statements between its own, on `usize` and on operands of mixed widths.
Program with_mixed_widths(Program program);

/// `program` with functions, tables, variables that an index picks, mixed signs, the floats of 6
/// bits, atomics on floats, and perhaps an indirect grid. One statement in `rarity` becomes a
/// function.
Program with_functions(Program program, u64 rarity);

std::size_t count_statements(const std::vector<Statement>& body);

/// The smallest program found by taking statements out of `program` while it `fails`.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

void kernel(Slice<u64> out, Slice<const u64> in, Slice<Atomic<u64>> totals,
            Comptime<Program> program);

} // namespace fuzz
