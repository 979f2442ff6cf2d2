// Guards mean the same where the compiler has hoisted, merged or unrolled them.

#include "support/test.hpp"

using namespace test;

namespace {

constexpr u32 length = 48;

/// A unit's loop, and the index `start + slope * counter` in it.
template <class T>
struct Walk {
  CUBE_MEMBERS((T, first), (T, limit), (T, start), (T, slope));
};

template <class T>
void walk(Slice<u32> out, Slice<const u32> in, Slice<const Walk<T>> walks, Comptime<int> fixed_step,
          Var<i32> step) {
  const Var<Walk<T>> own = walks[absolute_pos()];
  const Slice<u32> row = out.slice(absolute_pos() * length, (absolute_pos() + 1) * length);
  Var<u32> sum = 0;
  const auto body = [&](const Var<T>& counter) {
    const Var<T> i = own.start + own.slope * counter;
    sum = sum * 3 + in[i - 1] + in[i + 2];
    row[counter] = sum;
  };
  if (fixed_step != 0) {
    cube_for (counter, range<T>(own.first, own.limit, static_cast<int>(fixed_step))) body(counter);
  } else {
    cube_for (counter, range<T>(own.first, own.limit, cast<T>(step))) body(counter);
  }
  row[0] ^= sum;
}

template <class T>
std::vector<u32> walk_on_host(const std::vector<u32>& in, const std::vector<Walk<T>>& walks,
                              int step) {
  using Bits = std::make_unsigned_t<T>;
  const auto read = [&](Bits i) { return i < length ? in[i] : 0; };
  std::vector<u32> out;
  for (const Walk<T>& own : walks) {
    std::array<u32, length> row{};
    u32 sum = 0;
    for (T counter = own.first; step > 0 ? counter < own.limit : counter > own.limit;
         counter += static_cast<T>(step)) {
      const auto place = static_cast<Bits>(counter);
      const Bits i = static_cast<Bits>(own.start) + static_cast<Bits>(own.slope) * place;
      sum = sum * 3 + read(i - 1) + read(i + 2);
      if (place < length) row.at(place) = sum;
    }
    row[0] ^= sum;
    out.insert(out.end(), row.begin(), row.end());
  }
  return out;
}

/// Most stay in bounds or just leave them. Some have both ends in bounds, and wrap between.
template <class T>
std::vector<Walk<T>> random_walks(std::size_t count, int step) {
  std::mt19937_64 random(7);
  const auto between = [&](int least, int most) {
    return static_cast<T>(std::uniform_int_distribution(least, most)(random));
  };
  const auto quarter = static_cast<T>(T{1} << (8 * sizeof(T) - 2));
  return tabulate<Walk<T>>(count, [&](std::size_t n) {
    Walk<T> own{between(std::is_signed_v<T> ? -1 : 0, 3), between(0, 18), between(0, length),
                between(-3, 3)};
    if (step < 0) std::swap(own.first, own.limit);
    if (n % 8 == 0) own.slope = quarter;
    if (n % 8 == 1) own.slope += static_cast<T>(u64{1} << 32U);
    return own;
  });
}

struct alignas(16) Pair {
  CUBE_MEMBERS((u32, a), (u32, b), (u64, c));
};

void shift_pairs(Slice<Pair> out, Slice<const Pair> in, Var<i32> by) {
  const Var<i32> i = cast<i32>(unit_pos());
  out[i] = in[i + by];
  out[i].a = out[i].b + 1;
  out[i].b = out[i].a + 1;
}

} // namespace

TEST_CASE_TEMPLATE("a loop's guards hold for any linear index", T, i32, u32, i64, u64) {
  if (!has(!on_check(), "accesses out of bounds")) return;
  constexpr u32 units = 1024;
  const std::vector<u32> in = random_bits<u32>(length, 1);
  for (const auto& [fixed, step] : {std::pair{1, 1}, {3, 3}, {-2, -2}, {0, 2}, {0, -1}}) {
    if (step < 0 && !std::is_signed_v<T>) continue;
    CAPTURE(fixed);
    CAPTURE(step);
    const auto walks = random_walks<T>(units, step);
    // A cube of one unit gets hoisted guards on a CPU with any step.
    const u32 dim = fixed != 0 ? 64 : 1;
    const auto got = run<walk<T>, u32>({CubeCount{units / dim}, CubeDim{dim}}, units * length,
                                       device().upload(in), device().upload(walks), fixed, step);
    CHECK_SAME(got, walk_on_host(in, walks, step));
  }
}

TEST_CASE("the members of a struct out of bounds read as zero, and keep their order") {
  if (!has(!on_check(), "accesses out of bounds")) return;
  const Buffer<Pair> in = device().upload(std::vector<Pair>{{1, 2, 3}, {4, 5, 6}});
  const std::vector<Pair> out = run<shift_pairs, Pair>(one_cube(8), 4, in, -1);
  const std::vector<u64> b{0, 2, 5, 0};
  CHECK_SAME(tabulate<u64>(4, [&](std::size_t i) { return out[i].a - 1; }), b);
  CHECK_SAME(tabulate<u64>(4, [&](std::size_t i) { return out[i].b - 2; }), b);
  CHECK_SAME(tabulate<u64>(4, [&](std::size_t i) { return out[i].c; }),
             std::vector<u64>{0, 3, 6, 0});
}

TEST_CASE("a signed loop that strides by the grid visits each index once") {
  constexpr auto kernel = [](Slice<u32> out, Var<i32> first, Var<i32> limit, Var<i32> step) {
    cube_for (i, range(first + cast<i32>(absolute_pos_x()), limit, step))
      out[cast<u32>(i) % 1024] += 1;
  };
  constexpr i32 most = Limits<i32>::max();
  for (const auto& [first, limit, step] : {std::array{0, 1000, 128},
                                           {-300, 700, 128},
                                           {-900, -5, 128},
                                           {800, 3, -128},
                                           {most - 1000, most, 128}}) {
    std::vector<u32> wanted(1024);
    for (i64 unit = 0; unit < 128; ++unit)
      for (i64 i = first + unit; step > 0 ? i < limit : i > limit; i += step)
        ++wanted[static_cast<u32>(i) % 1024];
    CHECK_SAME((run<kernel, u32>(one_cube(128), 1024, first, limit, step)), wanted);
  }
}
