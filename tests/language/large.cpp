// Kernels that are large enough for the compiler to treat them apart.

#include "support/test.hpp"

using namespace test;

namespace {

constexpr u32 units = 20;
constexpr u32 rounds = 200;

/// Its pieces share an array, lie in a loop and a branch, and read and write out of bounds.
void long_kernel(Slice<u32> out, Slice<const u32> in, Comptime<bool> strays) {
  const Shared<u32> shared(units);
  const Array<u32> own(4);
  for (u32 i = 0; i < 4; ++i) own[i] = i;
  Var<u32> x = unit_pos();
  cube_for (pass, range(2)) {
    cube_if (unit_pos() % 3 != 0) {
      for (u32 round = 0; round < rounds; ++round) {
        x = x * 5 + in[x % (strays ? 70U : 64U)] + own[x % 4];
        own[round % 4] = x >> 3;
        out[unit_pos() + (strays ? round % 2 * units : 0)] = x;
      }
    }
    shared[unit_pos()] = x;
    sync_cube();
    x += shared[units - 1 - unit_pos()];
    sync_cube();
  }
  out[unit_pos()] += x;
}

std::vector<u32> long_on_host(std::vector<u32> in, bool strays) {
  in.resize(70);
  std::vector<u32> x = iota<u32>(units);
  std::vector<u32> out(std::size_t{2} * units);
  std::vector<std::array<u32, 4>> own(units, {0, 1, 2, 3});
  for (int pass = 0; pass < 2; ++pass) {
    for (u32 u = 0; u < units; ++u) {
      for (u32 round = 0; round < rounds && u % 3 != 0; ++round) {
        x[u] = x[u] * 5 + in[x[u] % (strays ? 70U : 64U)] + own[u].at(x[u] % 4);
        own[u].at(round % 4) = x[u] >> 3U;
        out[u + (strays ? round % 2 * units : 0)] = x[u];
      }
    }
    x = tabulate<u32>(units, [&](std::size_t u) { return x[u] + x[units - 1 - u]; });
  }
  return tabulate<u32>(units, [&](std::size_t u) { return out[u] + x[u]; });
}

/// Values, variables, arrays and constants from between the exits are used after later ones.
void many_returns(Slice<u32> out, const Var<u32>& pass) {
  cube_function (void) {
    std::vector<Var<u32>> values;
    std::optional<Array<u32>> array;
    std::optional<Var<u32>> bound;
    values.reserve(100);
    for (u32 i = 0; i < 100; ++i) {
      values.emplace_back(unit_pos() + i);
      cube_if (unit_pos() % 2 == 0) values[i / 2] += 1;
      if (i == 10) array.emplace(2).operator[](pass) = 7;
      if (i == 20) bound.emplace(Var<u32>(2) + 1);
      cube_if (unit_pos() == i + pass) cube_return();
    }
    cube_for (i, range(*bound).unroll())
      out[unit_pos()] += (*array)[pass] + values[12] + values[60];
  }
}

void many_exits(Slice<u32> out) {
  cube_for (pass, range<u32>(2)) many_returns(out, pass);
}

/// Loads of four sizes, of which some are out of bounds if the slices are short.
void many_loads(Slice<u64> out, Slice<const u8> bytes, Slice<const f32> floats,
                Slice<const Vector<u64>> pairs) {
  Var<u64> sum;
  for (u32 i = 0; i < 130; ++i) {
    const Var<Vector<u64>> pair = pairs[unit_pos() + i];
    sum = sum * 3 + bytes[unit_pos() + i] + bytes.as<u16>()[i] + cast<u64>(floats[unit_pos() * i]) +
          (pair[0] ^ pair[1]);
  }
  out[unit_pos()] = sum;
}

} // namespace

TEST_CASE("a kernel that is split into functions gives the same answer") {
  if (!has(!contains(device().model(), "llvmpipe"), "a driver that compiles large kernels quickly"))
    return;
  const std::vector<u32> in = random_bits<u32>(64, 1);
  const bool strays = !on_check();
  CHECK_SAME((run<long_kernel, u32>(one_cube(units), units, device().upload(in), strays)),
             long_on_host(in, strays));
  CHECK(contains(inspect<long_kernel>(Target{"sm_80"}, one_cube(units), describe<u32>(1),
                                      describe<u32>(1), true)
                     .code(),
                 "call.uni"));
}

TEST_CASE("a very large branch is folded too") {
  constexpr u32 steps = 9000;
  const auto kernel = [](Slice<u32> out, Slice<const u32> in) {
    const Var<u32> one = 1;
    cube_if (unit_pos() < in[0]) {
      Var<u32> x = unit_pos();
      for (u32 i = 0; i < steps; ++i) {
        x = (x * one ^ x >> 3U) + i;
        if (i % 500 == 0) x += in[0] + out[unit_pos()];
        if (i % 1500 == 0) out[unit_pos()] = x;
      }
      out[unit_pos()] = x;
    }
  };
  const std::vector<u32> wanted = tabulate<u32>(4, [](std::size_t unit) {
    auto x = static_cast<u32>(unit);
    for (u32 i = 0, stored = 0; i < steps; ++i) {
      x = (x ^ x >> 3U) + i;
      if (i % 500 == 0) x += 3 + stored;
      if (i % 1500 == 0) stored = x;
    }
    return unit < 3 ? x : 0;
  });
  CHECK_SAME((run<kernel, u32>(one_cube(4), 4, device().upload(std::vector{3U}))), wanted);
  const std::string ir =
      inspect<kernel>(Target{"sm_80"}, one_cube(4), describe<u32>(4), describe<u32>(1))
          .optimized_ir();
  CHECK(!contains(ir, "cube.var"));
  CHECK(ir.find("arith.muli") == ir.rfind("arith.muli"));
}

TEST_CASE("a block may have many exits") {
  CHECK_SAME((run<many_exits, u32>(one_cube(104), 104)), tabulate<u32>(104, [](std::size_t u) {
               const std::size_t passes = (u >= 100 ? 1U : 0U) + (u == 0 || u > 100 ? 1U : 0U);
               return passes * 3 * (7 + 2 * u + 72 + (u % 2 == 0 ? 2 : 0));
             }));
}

TEST_CASE("library functions of many lanes give what those of one do") {
  const auto kernel = [](Slice<f32> out, Slice<const f32> in) {
    const Var<Vector<f32>> x = in.as<f32>(160)[unit_pos()];
    out.as<f32>(160)[unit_pos()] = atan2(tanh(x), x + 1);
  };
  const std::vector<f32> in = random_between<f32>(320, -3, 3);
  CHECK_SAME((run<kernel, f32>(one_cube(2), in.size(), device().upload(in))),
             map_loaded<f32>([](auto x) { return atan2(tanh(x), x + 1); }, in));
}

TEST_CASE("hundreds of guarded loads give zero past the end, also of empty slices") {
  for (const std::size_t size : {2600U, 100U, 0U}) {
    if (on_check() && size < 2600) continue;
    CAPTURE(size);
    const std::vector<u8> bytes = random_bits<u8>(size, 1);
    const std::vector<f32> floats = iota<f32>(size);
    const std::vector<u64> words = random_bits<u64>(size, 2);
    const auto at = [](const auto& all, std::size_t i) {
      return i < all.size() ? static_cast<u64>(all[i]) : 0;
    };
    CHECK_SAME(
        (run<many_loads, u64>(one_cube(units), units, device().upload(bytes),
                              device().upload(floats), device().upload(words).vectorized(2))),
        tabulate<u64>(units, [&](std::size_t u) {
          u64 sum = 0;
          for (std::size_t i = 0; i < 130; ++i) {
            sum = sum * 3 + at(bytes, u + i) + at(bytes, 2 * i) + 256 * at(bytes, 2 * i + 1) +
                  at(floats, u * i) + (at(words, 2 * (u + i)) ^ at(words, 2 * (u + i) + 1));
          }
          return sum;
        }));
  }
  const auto code =
      inspect<many_loads>(Target{"spirv"}, one_cube(units), describe<u64>(units), describe<u8>(100),
                          describe<f32>(100), describe<u64>(100).vectorized(2))
          .code();
  CHECK(contains(code, "OpSelect %ulong"));
}

TEST_CASE("a target refuses what it would take over a minute for, and names the cause") {
  here(3);
  const auto kernel = [](Slice<f32> out, Comptime<u32> sines, Comptime<u32> loops) {
    Var<f32> x = out[0];
    for (u32 i = 0; i < sines; ++i) x = sin(x);
    for (u32 i = 0; i < loops; ++i)
      cube_while (x > 1) x -= 3;
    out[0] = x;
  };
  const auto refusal_of = [&](const char* target, u32 sines, u32 loops) {
    return refusal(
        [&] { (void)inspect<kernel>(Target{target}, one_cube(), describe<f32>(1), sines, loops); });
  };
  const std::string message = refusal_of("sm_80", 3000, 0);
  CHECK_CONTAINS(message, "of the size that sm_80 compiles in a minute");
  CHECK_CONTAINS(message, "3000 lanes of library math");
  CHECK_CONTAINS(message, "large.cpp:" + std::to_string(marked_line));
  CHECK_CONTAINS(refusal_of("spirv", 0, 3000), "3000 loops");
  // Neither is too much alone.
  CHECK_CONTAINS(refusal_of("sm_80", 1000, 1000), "1000 lanes of library math");
}
