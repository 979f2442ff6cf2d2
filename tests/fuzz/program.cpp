#include "program.hpp"

#include <random>

namespace fuzz {
namespace {

std::vector<Statement> generate_body(std::mt19937_64& random,
                                     int depth) { // NOLINT(misc-no-recursion)
  using enum Kind;
  constexpr std::array plain{compute, compute, compute, compute, compute, convert, convert,
                             lanes,   assign,  assign,  assign,  array,   buffer,  atomic,
                             plane,   plane,   shared,  shared,  exit};
  constexpr std::array nesting{branch, branch, loop, loop, uniform_branch, uniform_loop};
  std::vector<Statement> body(depth == 0 ? 8 + random() % 12 : 1 + random() % 5);
  for (Statement& statement : body) {
    const bool nests = depth < 3 && random() % 4 == 0;
    statement.kind =
        nests ? nesting.at(random() % nesting.size()) : plain.at(random() % plain.size());
    statement.seed = random();
    if (nests) statement.body = generate_body(random, depth + 1);
    if ((statement.kind == branch || statement.kind == uniform_branch) && random() % 2 == 0) {
      statement.otherwise = generate_body(random, depth + 1);
    }
  }
  return body;
}

void mix_in(std::vector<Statement>& body, std::mt19937_64& random) { // NOLINT(misc-no-recursion)
  for (std::size_t i = body.size(); i-- > 0;) {
    mix_in(body[i].body, random);
    mix_in(body[i].otherwise, random);
    if (random() % 2 == 0) continue;
    const Kind kind = random() % 4 == 0 ? Kind::promotion : Kind::index;
    body.insert(body.begin() + static_cast<std::ptrdiff_t>(i), {kind, random(), {}, {}});
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
void add_functions(std::vector<Statement>& body, std::mt19937_64& random, u64 rarity, int depth) {
  using enum Kind;
  constexpr std::array kinds{table, choice, signs, float_atomic, exit};
  for (std::size_t i = body.size(); i-- > 0;) {
    const bool wraps = depth < 2 && random() % rarity == 0;
    if (wraps) body[i] = {function, random(), {body[i], {compute, random(), {}, {}}}, {}};
    add_functions(body[i].body, random, rarity, depth + (wraps ? 1 : 0));
    add_functions(body[i].otherwise, random, rarity, depth);
    if (random() % 4 != 0) continue;
    const Kind kind = kinds.at(random() % (kinds.size() - (depth == 0 ? 1 : 0)));
    body.insert(body.begin() + static_cast<std::ptrdiff_t>(i), {kind, random(), {}, {}});
  }
}

/// Tries to drop or to unwrap each statement of `body`, and gives whether one went.
bool shrink_body(std::vector<Statement>& body,
                 const std::function<bool()>& fails) { // NOLINT(misc-no-recursion)
  bool shrunk = false;
  for (std::size_t i = body.size(); i-- > 0;) {
    const std::vector<Statement> before = body;
    const auto fails_with = [&](const std::vector<Statement>& replacement) {
      const auto place = body.erase(body.begin() + static_cast<std::ptrdiff_t>(i));
      body.insert(place, replacement.begin(), replacement.end());
      if (fails()) return true;
      body = before;
      return false;
    };
    if (fails_with({}) || (!before[i].body.empty() && fails_with(before[i].body)) ||
        (!before[i].otherwise.empty() && fails_with(before[i].otherwise))) {
      shrunk = true;
      continue;
    }
    shrunk |= shrink_body(body[i].body, fails);
    shrunk |= shrink_body(body[i].otherwise, fails);
  }
  return shrunk;
}

} // namespace

Program generate(u64 seed) {
  std::mt19937_64 random(seed);
  const std::array dims{CubeDim{1},  CubeDim{7},  CubeDim{32},   CubeDim{8, 5},
                        CubeDim{64}, CubeDim{33}, CubeDim{16, 6}};
  Program program;
  program.seed = seed;
  program.grid.dim = dims.at(random() % dims.size());
  program.grid.count = CubeCount{1 + random() % 3};
  program.body = generate_body(random, 0);
  return program;
}

Program with_mixed_widths(Program program) {
  std::mt19937_64 random(~program.seed);
  mix_in(program.body, random);
  return program;
}

Program with_functions(Program program, u64 rarity) {
  std::mt19937_64 random(program.seed * 3);
  program.is_indirect = random() % 4 == 0;
  add_functions(program.body, random, rarity, 0);
  return program;
}

std::size_t count_statements(const std::vector<Statement>& body) { // NOLINT(misc-no-recursion)
  std::size_t count = body.size();
  for (const Statement& statement : body)
    count += count_statements(statement.body) + count_statements(statement.otherwise);
  return count;
}

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  while (shrink_body(program.body, [&] { return fails(program); })) {
  }
  return program;
}

} // namespace fuzz
