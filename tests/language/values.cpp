// A kernel means what the same C++ would mean on host values.

#include "support/test.hpp"

using namespace test;

namespace {

struct Pair {
  Var<i32> first;
  Var<i32> second;
};

Var<i32> doubled(Var<i32> x) { return x += x; }
void increment(Var<i32>& x) { ++x; }

/// `a * a - 1` is 2^-11 + 2^-24 when fused, and loses the second term when it is not.
constexpr f32 near_one = 1 + 0x1p-12F;
constexpr f32 fused = 0x1p-11F + 0x1p-24F;
constexpr f32 unfused = 0x1p-11F;

template <class Fn>
void check_rounding(Fn fn, f32 wanted) {
  check_both_ways<f32>(fn, {wanted}, std::vector{near_one}, std::vector{1.0F});
}

} // namespace

TEST_CASE("a value that was read does not see a later store") {
  const auto out = run_body<i32>(one_cube(), 3, [](Slice<i32> a) {
    a[0] = 7;
    auto x = a[0];
    auto y = a[0] * 2;
    a[0] = 0;
    a[1] = x;
    a[2] = y;
  });
  CHECK_SAME(out, {0, 7, 14});
}

TEST_CASE("changing a copy of an element leaves the element alone, and a reference does not") {
  const auto out = run_body<i32>(one_cube(), 3, [](Slice<i32> a) {
    auto x = a[0];
    x += 1;
    a[1] = x;
    auto& place = a[2];
    place += 5;
    increment(a[2]);
  });
  CHECK_SAME(out, {0, 1, 6});
}

TEST_CASE("auto on a product gives an ordinary variable") {
  const auto out = run_body<f32>(one_cube(), 2, [](Slice<f32> a) {
    a[0] = 3;
    auto sum = a[0] * a[0];
    cube_for (i, range(0, 4)) {
      cube_if (i != 1) sum += a[0];
    }
    a[1] = sum;
    sum = a[0] + 1;
    a[0] = sum;
  });
  CHECK_SAME(out, {4, 18});
}

TEST_CASE("variables are copied, swapped and passed as C++ values are") {
  const auto out = run_body<i32>(one_cube(), 9, [](Slice<i32> a) {
    Var<i32> x = 1;
    auto y = x;
    y += 1;
    cube_if (a[0] == 0) std::swap(x, y);
    a[0] = x;
    a[1] = y;
    a[2] = doubled(x);
    increment(x);
    a[3] = x;
    const Pair pair{x, y};
    Pair copy = pair;
    copy.first = 9;
    a[4] = pair.first + copy.first;
    std::array<Var<i32>, 2> array{x, y};
    auto moved = std::move(array);
    moved[0] = 20;
    a[5] = x + moved[0];
    a[6] = x++;
    a[7] = --x;
    std::swap(a[7], a[8]);
  });
  CHECK_SAME(out, {2, 1, 4, 3, 12, 23, 3, 0, 3});
}

TEST_CASE("a product and a plain variable can be swapped") {
  const auto out = run_body<f32>(one_cube(), 2, [](Slice<f32> a) {
    Var<f32> x = 3;
    auto product = x * x;
    using std::swap;
    swap(x, product);
    a[0] = x;
    a[1] = product;
  });
  CHECK_SAME(out, {9, 3});
}

TEST_CASE("the right side of && and || runs only when it is needed") {
  const auto out = run_body<u32>(one_cube(4), 12, [](Slice<u32> a) {
    const auto u = unit_pos();
    const auto step = [&](u32 amount) {
      a[u] += amount;
      return u % 2 == 0;
    };
    a[4 + u] = u < 2 && step(1);
    a[8 + u] = u == 0 || u == 3 || step(10);
  });
  CHECK_SAME(out, {1, 11, 10, 0, /**/ 1, 0, 0, 0, /**/ 1, 0, 1, 1});
}

TEST_CASE("&& guards an unchecked read, and takes a host bool on its right") {
  const auto out = run_body<u32>(one_cube(2), 2, [](Slice<u32> a) {
    const Var<u32> far = unit_pos() * 200'000'000;
    const bool always = true;
    cube_if (!(far < a.len() && a.unchecked()[far] == 0) && always) a[1] = 5;
  });
  CHECK_SAME(out, {0, 5});
}

TEST_CASE("host numbers take the traced operand's type") {
  check_both_ways<f32>([](auto x) { return x * 0.1; }, {3.0F * 0.1F}, std::vector{3.0F});
  check_both_ways<u8>([](auto x) { return x + 200; }, {44}, std::vector<u8>{100});
  check_both_ways<i32>([](auto x) { return 7 - x * 2.0; }, {1}, std::vector{3});
  check_both_ways<f16>([](auto x) { return x + f16(0.5); }, {f16(2.5)}, std::vector{f16(2)});
}

TEST_CASE("a constant keeps all the bits of its type") {
  static constexpr f64 pi = 3.141592653589793;
  check_both_ways<f64>([](auto x) { return x * pi; }, {pi}, std::vector{1.0});
  check_both_ways<u64>([](auto x) { return x + 0xFFFFFFFFFFFFFFFE; }, {Limits<u64>::max()},
                       std::vector<u64>{1});
}

TEST_CASE("operands widen only where no value is lost, and keep their sign") {
  check_both_ways<u16>([](auto a, auto b) { return a - b; }, {745}, std::vector<u16>{1000},
                       std::vector<u8>{255});
  check_both_ways<i32>([](auto a, auto b) { return a + b; }, {254}, std::vector<i8>{-1},
                       std::vector<i32>{255});
  check_both_ways<f32>([](auto a, auto b) { return a + b; }, {2049}, std::vector{f16(2048)},
                       std::vector{1.0F});
  static_assert(std::is_base_of_v<Var<u8>, decltype(Var<u8>() + Var<u8>())>);
  static_assert(std::is_same_v<decltype(Var<u32>() + Var<usize>()), Var<usize>>);
  static_assert(std::is_same_v<decltype(Var<Vector<f16>>() + Var<f32>()), Var<Vector<f32>>>);
  static_assert(std::is_same_v<decltype(Var<i32>() >> Var<u64>()), Var<i32>>);
}

TEST_CASE("a product written as an operand of a sum fuses with it") {
  if (!HAS(fused_fma)) return;
  check_rounding([](auto a, auto one) { return a * a - one; }, fused);
  check_rounding([](auto a, auto one) { return -one + a * a; }, fused);
  check_rounding([](auto a, auto one) { return one - a * a; }, -fused);
  check_rounding([](auto a, auto /*one*/) { return a * a - 1; }, fused);
  check_rounding([](auto a, auto /*one*/) { return 1 - a * a; }, -fused);
  check_rounding([](auto a, auto one) { return one -= a * a; }, -fused);
}

TEST_CASE("of two products the left one fuses") {
  if (!HAS(fused_fma)) return;
  check_rounding([](auto a, auto one) { return a * a - one * one; }, fused);
  check_rounding([](auto a, auto one) { return one * one - a * a; }, -unfused);
}

TEST_CASE("nothing else fuses") {
  check_rounding(
      [](auto a, auto one) {
        auto product = a * a;
        return std::move(product) - one;
      },
      unfused);
  check_rounding(
      [](auto a, auto one) {
        const auto square = [](const auto& x) { return x * x; };
        return square(a) - one;
      },
      unfused);
  check_rounding([](auto a, auto one) { return [&](auto x) { return x - one; }(a * a); }, unfused);
}

TEST_CASE("min, max and clamp win over those of std") {
  const auto fn = [](auto a, auto b) {
    using std::clamp, std::max, std::min;
    return min(a, b) + max(a * a, b * b) + clamp(a, b, b) + max(a, 10);
  };
  check_both_ways<f32>(fn, {2 + 9 + 3 + 10}, std::vector{2.0F}, std::vector{3.0F});
}

TEST_CASE("bools go through memory, select and logic") {
  const std::vector<bool> a{false, true, false, true};
  const std::vector<bool> b{false, false, true, true};
  CHECK_SAME(map_loaded<bool>([](auto x, auto y) { return x ^ !y; }, a, b),
             {true, false, false, true});
  CHECK_SAME(map_loaded<i32>([](auto x, auto y) { return select<i32>(x, 1, -1) + y; }, a, b),
             {-1, 1, 0, 2});
}
