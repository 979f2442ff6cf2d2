// Calls of a few functions in every place, which Vulkan turns into the iterations of a loop.

#include "support/test.hpp"

using namespace test;

namespace {

constexpr u32 units = 24;

Var<u32> scrambled(Var<u32> x, u32 key) {
  cube_noinline_function (u32) {
    cube_if (x % 5 == 0) cube_return(x + key);
    cube_return((x ^ x >> 3U) * 0x2545'F491U + key);
  }
}

/// It has two results, writes memory, and calls another.
void record(const Slice<u32>& to, Var<u32>& x, Var<Vector<u64>>& wide) {
  cube_noinline_function (void) {
    to[unit_pos()] = to[unit_pos()] * 3 + x;
    wide = wide * 7 + cast<u64>(scrambled(x, 1));
    x = scrambled(x, 2) + cast<u32>(wide[1] >> 9U);
  }
}

/// Each statement follows from its place, since the tracer runs a body several times.
struct Program {
  static u64 hash(u64 x) {
    x = (x ^ x >> 31U) * 0x9E37'79B9'7F4A'7C15;
    return x ^ x >> 29U;
  }

  void block(u64 place, int depth) { // NOLINT(misc-no-recursion)
    // This outlives the calls of the block.
    const Var<u32> before = x.at(place % 3) * 3;
    for (u64 i = 0; i < (depth == 0 ? 8 : 1 + place % 3); ++i)
      statement(hash(place + i + 1), depth);
    x.at(place / 3 % 3) += before;
  }

  void statement(u64 place, int depth) { // NOLINT(misc-no-recursion)
    Var<u32>& a = x.at(place / 16 % 3);
    const Var<u32> b = x.at(place / 64 % 3) + 1;
    const u64 kind = place % (depth < 3 ? 13 : 7);
    if (kind < 3) {
      a += scrambled(b, place % 2 == 0 ? 9 : static_cast<u32>(place >> 40U));
    } else if (kind < 5) {
      record(place / 256 % 3 == 0 ? other : out, a, wide);
    } else if (kind == 5) {
      const Array<u32> own(2);
      own[0] = a;
      own[1] = scrambled(b, 4);
      a = own[scrambled(a, 5) % 2];
    } else if (kind == 6) {
      a ^= b >> 1U;
    } else if (kind < 9) {
      cube_if (b % 3 != 0) block(hash(place), depth + 1);
    } else if (kind < 11) {
      cube_if (scrambled(b, 6) % 2 == 0)
        block(hash(place), depth + 1);
      cube_else
        block(hash(~place), depth + 1);
    } else if (kind == 11) {
      cube_for (i, range(b % 3)) block(hash(place), depth + 1);
    } else if (depth != 0 || place / 256 % 2 == 0) {
      cube_function (void) {
        block(hash(place), depth + 1);
        cube_if (a % 4 == 0) cube_return();
        block(hash(~place), depth + 1);
      }
    } else {
      other[unit_pos()] += a;
      sync_cube();
      a += other[units - 1 - unit_pos()];
      sync_cube();
    }
  }

  Slice<u32> out;
  Slice<u32> other;
  std::array<Var<u32>, 3> x;
  Var<Vector<u64>> wide;
};

void random_calls(Slice<u32> out, Comptime<u64> seed) {
  const Shared<u32> other(units);
  other[unit_pos()] = 0;
  Program program{out, other, {unit_pos(), unit_pos() * 7, unit_pos() + 100}, {1, 2}};
  program.block(Program::hash(seed), 0);
  const auto& [x, y, z] = program.x;
  out[unit_pos()] += x + 3 * y + 5 * z + other[unit_pos()] + cast<u32>(program.wide[0] >> 5U);
}

void chase(const Slice<u32>& out) {
  cube_function (void) {
    for (u32 i = 0; i < 100; ++i) out[0] = out[out[0] % 8] + i;
  }
}

void chase_often(Slice<u32> out, Comptime<u32> calls, Comptime<bool> meets) {
  cube_for (call, range<u32>(0, calls).unroll()) {
    cube_if (out[1] != call) chase(out);
    if (meets) sync_cube();
  }
}

} // namespace

TEST_CASE("calls in branches and loops agree with the check device") {
  const Device check = Device::open("check");
  for (u64 seed = 1; seed <= 24; ++seed) {
    CAPTURE(seed);
    const Buffer<u32> wanted = check.zeros<u32>(units);
    launch<random_calls>(check, one_cube(units), wanted, seed);
    CHECK_SAME((run<random_calls, u32>(one_cube(units), units, seed)), wanted.read());
  }
}

TEST_CASE("SPIR-V holds a function once, unless barriers lie between its calls") {
  const auto code = [](u32 calls, bool meets) {
    return inspect<chase_often>(Target{"spirv"}, one_cube(64), describe<u32>(8), calls, meets)
        .code();
  };
  CHECK(code(20, false).size() < 2 * code(1, false).size());
  CHECK_REFUSED("with no barrier or plane operation between them", code(200, true));
}
