// Signed and unsigned integers together.

#include "support/test.hpp"

using namespace test;

TEST_CASE_TEMPLATE("signed and unsigned integers compare as numbers", Types, std::pair<i32, u32>,
                   std::pair<i8, u64>, std::pair<i64, u64>, std::pair<i16, u16>) {
  using S = typename Types::first_type;
  using U = typename Types::second_type;
  std::vector<S> left;
  std::vector<U> right;
  for (const S s : {Limits<S>::min(), S{-1}, S{0}, S{1}, Limits<S>::max()}) {
    for (const U u : {U{0}, U{1}, static_cast<U>(Limits<S>::max()), Limits<U>::max()}) {
      left.push_back(s);
      right.push_back(u);
    }
  }
  const auto all_ways = [](auto s, auto u) {
    Var<u32> bits;
    for (const Var<bool>&holds :
         {s<u, s <= u, s> u, s >= u, s == u, s != u, u > s, u >= s, u < s, u <= s, u == s, u != s})
      bits = bits * 2 + holds;
    return bits;
  };
  check_both_ways<u32>(
      all_ways,
      tabulate<u32>(left.size(),
                    [&](std::size_t i) {
                      if (std::cmp_equal(left[i], right[i])) return 0b010110U * 65;
                      return (std::cmp_less(left[i], right[i]) ? 0b110001U : 0b001101U) * 65;
                    }),
      left, right);
}

TEST_CASE("an i32 bounds absolute_pos, and steps back from it") {
  const auto kernel = [](Slice<i32> out, Var<i32> n, Var<i32> step) {
    cube_if (absolute_pos() < n) out[absolute_pos() + step + 1] += 1;
    cube_for (i, range(absolute_pos(), n, cube_dim())) out[i] += 10;
  };
  CHECK_SAME((run<kernel, i32>(one_cube(2), 4, 3, -1)), {11, 11, 10, 0});
  CHECK_SAME((run<kernel, i32>(one_cube(2), 4, -3, -1)), {0, 0, 0, 0});
  CHECK_REFUSED("cast one bound", run_body<i32>(one_cube(), 1, [](Slice<i32> out) {
                  cube_for (i, range(absolute_pos(), out[0], -1)) out[i] = 1;
                }));
}

TEST_CASE("a range that is written with a negative bound counts an i32") {
  const auto kernel = [](Slice<i32> out, Comptime<int> radius) {
    cube_for (d, range(-1, 2)) out[unit_pos() + 1 + d] = d * 10 - cast<i32>(d < 0);
    cube_for (d, range(-radius, radius + 1).unroll()) out[3] += abs(d);
    cube_for (i, range(std::max(1, -4) + 1, -1, -1)) out[4] = out[4] * 10 + i + 1;
    cube_for (i, range(2, 0, -1)) static_assert(std::is_same_v<decltype(i), const Var<usize>&>);
  };
  CHECK_SAME((run<kernel, i32>(one_cube(), 5, 3)), {-11, 0, 10, 12, 321});
  CHECK_REFUSED("write range<i32>", run_body<i32>(one_cube(), 1, [](Slice<i32> out) {
                  const int first = -1;
                  cube_for (d, range(first, 2)) out[0] += 1;
                }));
}
