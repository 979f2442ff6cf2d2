#include "support/test.hpp"

using namespace test;

namespace {

/// Counts the iterations of a range and sums its counters. `copies` is 1 for a plain loop.
template <class T>
void walk(Slice<i64> out, Slice<const T> begin, Slice<const T> end, Slice<const i32> step,
          Comptime<int> copies) {
  const auto i = absolute_pos();
  cube_if (i >= step.len()) cube_terminate;
  Var<i64> iterations = 0;
  Var<i64> sum = 0;
  cube_for (k, range(begin[i], end[i], step[i]).unroll(copies)) {
    iterations += 1;
    sum += cast<i64>(k);
  }
  out[2 * i] = iterations;
  out[2 * i + 1] = sum;
}

u32 collatz_steps(u32 n) {
  u32 steps = 0;
  for (; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  return steps;
}

/// Exits at three levels. `copies` is 0 to unroll the inner loop fully.
void nested_exits(Slice<u32> out, Comptime<int> copies) {
  const Var<u32> u = cast<u32>(absolute_pos());
  Var<u32> sum = 0;
  cube_for (i, range(0, u % 7)) {
    const auto inner = range<u32>(0, 6);
    cube_for (j, copies == 0 ? inner.unroll() : inner.unroll(copies)) {
      cube_if ((u + j) % 3 == 0) cube_continue;
      cube_if (j > u % 5 + i) cube_break;
      cube_if (u % 11 == j + i + 4) {
        out[u] = 1000 + sum;
        cube_terminate;
      }
      sum += j + 1;
    }
    cube_if (sum > 20) cube_break;
    sum += 2;
  }
  out[u] = sum;
}

u32 nested_exits_on_host(u32 u) {
  u32 sum = 0;
  for (u32 i = 0; i < u % 7; ++i) {
    for (u32 j = 0; j < 6; ++j) {
      if ((u + j) % 3 == 0) continue;
      if (j > u % 5 + i) break;
      if (u % 11 == j + i + 4) return 1000 + sum;
      sum += j + 1;
    }
    if (sum > 20) break;
    sum += 2;
  }
  return sum;
}

} // namespace

TEST_CASE("a loop may end when its counter wraps") {
  const auto count_down = [](auto n) {
    Var<u32> hash = 1;
    cube_for (i, range<i32>(n % 5, 1, -1)) hash = hash * 1185921 + 7;
    return hash;
  };
  const auto iterations = iota<i32>(10);
  check_both_ways<u32>(count_down,
                       tabulate<u32>(10,
                                     [](std::size_t n) {
                                       u32 hash = 1;
                                       for (std::size_t i = n % 5; i > 1; --i)
                                         hash = hash * 1185921 + 7;
                                       return hash;
                                     }),
                       iterations);
}

TEST_CASE("an if chain takes one of its branches") {
  const auto out = run_body<i32>(one_cube(4), 4, [](Slice<i32> a) {
    const auto u = unit_pos();
    Var<i32> x = 0;
    cube_if (u == 0) {
      x = 10;
    } cube_else cube_if (u & 1) {
      x = 20;
    } cube_else {
      x = 30;
    }
    a[u] = x;
  });
  CHECK_SAME(out, {10, 20, 30, 20});
}

TEST_CASE("units leave a while loop at different times") {
  const auto out = run_body<u32>(Grid::cover(300, CubeDim{50}), 300, [](Slice<u32> a) {
    Var<u32> n = cast<u32>(absolute_pos()) + 1;
    Var<u32> steps = 0;
    cube_while (n != 1) {
      n = select(n % 2 == 0, n / 2, 3 * n + 1);
      ++steps;
    }
    a[absolute_pos()] = steps;
  });
  CHECK_SAME(out, tabulate<u32>(
                      300, [](std::size_t i) { return collatz_steps(static_cast<u32>(i) + 1); }));
}

TEST_CASE("rows of units leave a while loop at different times") {
  // A CPU takes two rows at once where each is a plane.
  for (const u32 across : {4U, 8U, 16U}) {
    CAPTURE(across);
    const Grid grid{CubeCount{32 / across, 3}, CubeDim{across, 4}};
    const auto out = run_body<u32>(grid, 32 * 12 - 5, [](Slice<u32> a) {
      const Var<usize> place = absolute_pos_y() * 32 + absolute_pos_x();
      Var<u32> n = cast<u32>(place) + 1;
      Var<u32> steps = 0;
      cube_while (n != 1) {
        n = select(n % 2 == 0, n / 2, 3 * n + 1);
        ++steps;
      }
      cube_if (place < a.len()) a[place] = steps;
    });
    CHECK_SAME(out, tabulate<u32>(out.size(), [](std::size_t i) {
                 return collatz_steps(static_cast<u32>(i) + 1);
               }));
  }
}

TEST_CASE("continue in a while loop tests the condition again, and break leaves an endless one") {
  const auto out = run_body<i32>(one_cube(), 2, [](Slice<i32> a) {
    Var<i32> i = 0;
    cube_while (i < 6) {
      ++i;
      cube_if (i % 2 == 0) cube_continue;
      a[0] += i;
    }
    cube_while (true) {
      cube_if (++a[1] == 4) cube_break;
    }
  });
  CHECK_SAME(out, {9, 4});
}

TEST_CASE_TEMPLATE("a range never wraps, whatever its bounds and step", T, u8, i8, u32, i32) {
  constexpr i64 most = Limits<T>::max();
  constexpr i64 least = std::is_signed_v<T> ? -most - 1 : 0;
  std::vector<T> begins;
  std::vector<T> ends;
  std::vector<i32> steps;
  std::vector<i64> wanted;
  const std::array<std::pair<i64, i64>, 7> bounds{{{0, 10},
                                                   {10, 0},
                                                   {5, 5},
                                                   {most - 9, most},
                                                   {most, most - 9},
                                                   {least + 9, least},
                                                   {least, least + 100}}};
  for (const auto& [begin, end] : bounds) {
    for (const i32 step : {1, 2, 7, 300, -1, -4, -300, 0, Limits<i32>::max(), Limits<i32>::min()}) {
      begins.push_back(static_cast<T>(begin));
      ends.push_back(static_cast<T>(end));
      steps.push_back(step);
      i64 iterations = 0;
      i64 sum = 0;
      for (i64 k = begin; step > 0 ? k < end : step < 0 && k > end; k += step, ++iterations)
        sum += k;
      wanted.insert(wanted.end(), {iterations, sum});
    }
  }
  for (const int copies : {1, 3, 4}) {
    CAPTURE(copies);
    const auto out =
        run<walk<T>, i64>(Grid::cover(steps.size()), wanted.size(), device().upload(begins),
                          device().upload(ends), device().upload(steps), copies);
    CHECK_SAME(out, wanted);
  }
}

TEST_CASE("a negative step counts down") {
  const auto sum_down = [](auto step) {
    Var<i32> sum = 0;
    cube_for (i, range<i32>(88, -1, step)) sum += i + 1;
    return sum;
  };
  check_both_ways<i32>(sum_down, {540}, std::vector{-8});
  const auto out = run_body<u32>(one_cube(), 2, [](Slice<u32> a) {
    cube_for (i, range(5, 0, -2)) a[0] = a[0] * 10 + cast<u32>(i);
    cube_for (i, range<u8>(250, 255, 3).unroll()) a[1] = a[1] * 1000 + i;
  });
  CHECK_SAME(out, {531, 250253});
}

TEST_CASE("a range's bounds are read once, and the counter has their type") {
  const auto out = run_body<i32>(one_cube(), 1, [](Slice<i32> a) {
    Var<i16> end = 3;
    cube_for (i, range(end)) {
      static_assert(std::is_same_v<decltype(i), const Var<i16>&>);
      end += 1;
    }
    cube_for (i, range(0, 1)) static_assert(std::is_same_v<decltype(i), const Var<usize>&>);
    a[0] = end;
  });
  CHECK_SAME(out, {6});
}

TEST_CASE("a break that is never taken leaves all unrolled iterations") {
  const auto iterations = [](auto stop) {
    Var<i32> count = 0;
    cube_for (i, range<i32>(0, 5).unroll()) {
      cube_if (i == stop) cube_break;
      ++count;
    }
    return count;
  };
  check_both_ways<i32>(iterations, {5, 2, 0}, std::vector{99, 2, 0});
}

TEST_CASE("continue works beside a break that is not taken") {
  const auto odd_digits = [](auto stop) {
    Var<i32> digits = 0;
    cube_for (i, range<i32>(0, 10)) {
      cube_if (i == stop) cube_break;
      cube_if (i % 2 == 0) cube_continue;
      digits = digits * 10 + i;
    }
    return digits;
  };
  check_both_ways<i32>(odd_digits, {13579, 13}, std::vector{99, 5});
}

TEST_CASE("loop variables that take each other's values are updated together") {
  const auto rotate = [](auto iterations) {
    Var<i32> a = 1;
    Var<i32> b = 2;
    Var<i32> c = 3;
    cube_for (i, range(iterations)) {
      const auto old = a;
      a = b;
      c = old;
    }
    return a * 100 + b * 10 + c;
  };
  check_both_ways<i32>(rotate, {123, 221, 222}, std::vector{0, 1, 2});
}

TEST_CASE("exits leave nested loops, however those are unrolled") {
  const auto wanted =
      tabulate<u32>(400, [](std::size_t u) { return nested_exits_on_host(static_cast<u32>(u)); });
  for (const int copies : {1, 0, 4}) {
    CAPTURE(copies);
    CHECK_SAME((run<nested_exits, u32>(Grid::cover(400, CubeDim{100}), 400, copies)), wanted);
  }
}

TEST_CASE("an inner range may depend on an unrolled counter") {
  const auto out = run_body<u32>(one_cube(), 1, [](Slice<u32> a) {
    cube_for (i, range<u32>(0, 4).unroll()) {
      cube_for (j, range(0, i).unroll()) a[0] = a[0] * 10 + j + 1;
    }
  });
  CHECK_SAME(out, {112123});
}

TEST_CASE("nothing runs after an exit") {
  const auto out = run_body<i32>(one_cube(), 3, [](Slice<i32> a) {
    cube_for (i, range(0, 3)) {
      a[0] += 1;
      cube_break;
      a[1] = 1;
    }
    cube_terminate;
    a[2] = 1;
  });
  CHECK_SAME(out, {1, 0, 0});
}

TEST_CASE("idle units do not trap") {
  const auto divide = [](auto divisor) {
    Var<i32> result = -1;
    cube_if (divisor != 0) result = Limits<i32>::min() / divisor + 100 % divisor;
    return result;
  };
  check_both_ways<i32>(divide, {-(1 << 29), -1, -1, -1}, std::vector{4, 0, 0, 0});
}

TEST_CASE("a loop that strides by the grid gives each unit its own iterations, at the ends of its "
          "type too") {
  const auto kernel = [](Slice<u32> out, Slice<const u32> in, Var<u32> start, Var<u32> end,
                         Var<u32> step) {
    Var<u32> hash;
    cube_for (i, range(start + unit_pos(), end, step)) hash = 31 * hash + in[i % 1024] + i;
    out[unit_pos()] = hash;
  };
  const auto in = random_bits<u32>(1024, 1);
  for (const auto& [start, end, step] : {std::array{0U, 1000U, 100U},
                                         {5, 1004, 100},
                                         {0, 99, 100},
                                         {0, 100, 100},
                                         {0, 300, 7},
                                         {0, 300, 0},
                                         {~0U - 50, 400, 100},
                                         {~0U - 450, ~0U, 100},
                                         {~0U - 450, ~0U - 100, 100},
                                         {3, ~0U, 1U << 31U}}) {
    INFO(start, " to ", end, " by ", step);
    CHECK_SAME((run<kernel, u32>(one_cube(100), 100, device().upload(in), start, end, step)),
               tabulate<u32>(100, [&](std::size_t unit) {
                 u32 hash = 0;
                 for (u64 i = static_cast<u32>(start + unit); i < end && step != 0; i += step)
                   hash = 31 * hash + in[i % 1024] + static_cast<u32>(i);
                 return hash;
               }));
  }
}
