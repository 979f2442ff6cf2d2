#include "support/test.hpp"

using namespace test;

namespace {

/// Every pair of awkward values, then random ones.
template <class T>
std::pair<std::vector<T>, std::vector<T>> operand_pairs() {
  const std::array<T, 10> awkward{0,
                                  1,
                                  2,
                                  7,
                                  static_cast<T>(-1),
                                  static_cast<T>(-7),
                                  8 * sizeof(T),
                                  8 * sizeof(T) + 1,
                                  Limits<T>::min(),
                                  Limits<T>::max()};
  auto left = random_bits<T>(1000, 1);
  auto right = random_bits<T>(1000, 2);
  for (std::size_t i = 0; i < 100; ++i) {
    left[i] = awkward.at(i / 10);
    right[i] = awkward.at(i % 10);
  }
  return {left, right};
}

template <class T, class R = T, class Fn, class Host>
void check_binary(const char* name, Fn fn, Host host) {
  INFO(std::string(name));
  const auto pairs = operand_pairs<T>();
  const auto wanted = tabulate<R>(
      pairs.first.size(), [&](std::size_t i) { return host(pairs.first[i], pairs.second[i]); });
  check_both_ways<R>(fn, wanted, pairs.first, pairs.second);
}

template <class T>
u64 raw(T value) {
  return static_cast<BitsOf<T>>(value);
}

template <class T>
void divide_by_cube(Slice<T> out, Slice<const T> dividends, Slice<const T> divisors) {
  out[2 * absolute_pos()] = dividends[absolute_pos()] / divisors[cube_pos()];
  out[2 * absolute_pos() + 1] = dividends[absolute_pos()] % divisors[cube_pos()];
}

} // namespace

TEST_CASE_TEMPLATE("integer operations have one result for all operands", T, i8, u8, i16, u16, i32,
                   u32, i64, u64) {
  constexpr u64 bits = 8 * sizeof(T);
  const auto traps = [](T a, T b) {
    return b == 0 || (std::is_signed_v<T> && a == Limits<T>::min() && b == T(-1));
  };
  check_binary<T>(
      "wrapping", [](auto a, auto b) { return (a + b) * (a - b) - (-a ^ (~b & (a | 5))); },
      [](T a, T b) {
        return (raw(a) + raw(b)) * (raw(a) - raw(b)) - (-raw(a) ^ (~raw(b) & (raw(a) | 5U)));
      });
  check_binary<T>(
      "/", [](auto a, auto b) { return a / b; }, [&](T a, T b) { return traps(a, b) ? a : a / b; });
  check_binary<T>(
      "%", [](auto a, auto b) { return a % b; }, [&](T a, T b) { return traps(a, b) ? 0 : a % b; });
  check_binary<T>(
      "shifts", [](auto a, auto b) { return (a << b) ^ (a >> b); },
      [](T a, T b) {
        const auto count = raw(b) % std::max(u64{bits}, u64{32});
        return (raw(a) << count) ^ raw(static_cast<T>(a >> count));
      });
  check_binary<T>(
      "min, max and abs", [](auto a, auto b) { return min(a, b) * 3 + max(a, b) + abs(a) * 5; },
      [](T a, T b) {
        return raw(std::min(a, b)) * 3 + raw(std::max(a, b)) +
               (std::cmp_less(a, 0) ? -raw(a) : raw(a)) * 5;
      });
  check_binary<T, u8>(
      "comparisons",
      [](auto a, auto b) {
        Var<u8> flags = 0;
        for (const Var<bool>& flag : {a == b, a != b, (a < b), a <= b, (a > b), a >= b})
          flags = flags * 2 + flag;
        return flags;
      },
      [](T a, T b) {
        return 32 * (a == b) + 16 * (a != b) + 8 * (a < b) + 4 * (a <= b) + 2 * (a > b) + (a >= b);
      });
}

TEST_CASE("a constant divisor or count follows the same rules") {
  const std::vector<i32> x{-9, 9, Limits<i32>::min()};
  check_both_ways<i32>([](auto a) { return a / 0 + a % 0; }, x, x);
  check_both_ways<i32>([](auto a) { return a / -1; }, {9, -9, Limits<i32>::min()}, x);
  check_both_ways<i32>([](auto a) { return a / 4 * 10 + a % 2; }, {-21, 21, -(1 << 30)}, x);
  check_both_ways<i32>([](auto a) { return a >> 33; }, {-5, 4, -(1 << 30)}, x);
}

TEST_CASE_TEMPLATE("a divisor that all units share follows the same rules", T, i16, u16, i32, u32) {
  constexpr std::size_t units = 128;
  auto [numbers, divisors] = operand_pairs<T>();
  for (std::size_t i = 100; i < divisors.size(); ++i)
    divisors[i] = static_cast<T>(divisors[i] >> i % (8 * sizeof(T)));
  // A reciprocal is most likely to be off at a multiple, and beside one.
  const auto dividends = tabulate<T>(units * divisors.size(), [&](std::size_t i) {
    const i64 any = numbers[i % units < 10 ? i % units * 10 : i % numbers.size()];
    const i64 divisor = divisors[i / units];
    if (i % units < 32 || divisor == 0) return static_cast<T>(any);
    return static_cast<T>(any - any % divisor + static_cast<i64>(i % 3) - 1);
  });
  const auto wanted = tabulate<T>(2 * dividends.size(), [&](std::size_t i) {
    const i64 dividend = dividends[i / 2];
    const i64 divisor = divisors[i / 2 / units] == 0 ? 1 : divisors[i / 2 / units];
    return static_cast<T>(i % 2 == 0 ? dividend / divisor : dividend % divisor);
  });
  const Buffer<T> out = device().empty<T>(wanted.size());
  launch<divide_by_cube<T>>(device(), Grid::cover(dividends.size(), CubeDim{units}), out,
                            device().upload(dividends), device().upload(divisors));
  CHECK_SAME(out.read(), wanted);
}

TEST_CASE("a position that goes below zero divides as a signed number") {
  const auto out = run_body<i32>(
      one_cube(8), 8, [](Slice<i32> a) { a[unit_pos()] = (cast<i32>(unit_pos()) - 64) / 32; });
  CHECK_SAME(out, {-2, -1, -1, -1, -1, -1, -1, -1});
}

TEST_CASE("arithmetic on positions gives each unit its own answer") {
  // The host back end keeps such values as one scalar and a stride, where it can prove that it may.
  const auto mix = [](auto i, auto narrow) {
    return (i / 8) ^ (i % 16 << 4U) ^ ((i + 3) / 4 << 8U) ^ (i * 6 / 2 << 3U) ^ ((i & 12U) << 11U) ^
           ((i * 4 >> 2U) << 13U) ^ (i % 24 << 17U) ^ ((1000 - i) / 16 << 20U) ^
           (narrow(i * 5 + 250) << 24U) ^ (narrow(i + 252) << 1U);
  };
  const auto wanted = tabulate<u32>(
      720, [&](std::size_t i) { return mix(static_cast<u32>(i), [](u32 x) { return x & 255U; }); });
  for (const u32 units : {16U, 20U, 48U, 360U}) {
    CAPTURE(units);
    const auto out = run_body<u32>(Grid::cover(720, CubeDim{units}), 720, [](Slice<u32> a) {
      a[absolute_pos()] = decltype(mix){}(cast<u32>(absolute_pos()),
                                          [](const Var<u32>& x) { return cast<u32>(cast<u8>(x)); });
    });
    CHECK_SAME(out, wanted);
  }
}

TEST_CASE("a usize constant past 32 bits keeps its value") {
  const auto out = run_body<u64>(one_cube(), 2, [](Slice<u64> a) {
    a[0] = absolute_pos() + 5'000'000'000;
    a[1] = (absolute_pos() + 13) & ~std::size_t{3};
  });
  CHECK_SAME(out, {5'000'000'000, 12});
}

TEST_CASE_TEMPLATE("bit counts, high products and saturation", T, i8, u8, i16, u16, i32, u32, i64,
                   u64) {
  __extension__ using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  __extension__ using Signed = __int128;
  constexpr unsigned bits = 8 * sizeof(T);
  check_binary<T, u32>(
      "counts",
      [](auto a, auto /*b*/) {
        return count_ones(a) + leading_zeros(a) * 100 + trailing_zeros(a) * 10000;
      },
      [](T a, T /*b*/) {
        const auto x = static_cast<BitsOf<T>>(a);
        return std::popcount(x) + std::countl_zero(x) * 100 + std::countr_zero(x) * 10000;
      });
  check_binary<T>(
      "reverse_bits", [](auto a, auto /*b*/) { return reverse_bits(a); },
      [](T a, T /*b*/) {
        u64 reversed = 0;
        for (unsigned i = 0; i < bits; ++i) reversed = reversed << 1U | (raw(a) >> i & 1U);
        return reversed;
      });
  check_binary<T>(
      "mul_hi", [](auto a, auto b) { return mul_hi(a, b); },
      [](T a, T b) { return Wide{a} * b >> bits; });
  const auto saturated = [](Signed x) {
    return std::clamp<Signed>(x, Limits<T>::min(), Limits<T>::max());
  };
  check_binary<T>(
      "saturating_add", [](auto a, auto b) { return saturating_add(a, b); },
      [&](T a, T b) { return saturated(Signed{a} + b); });
  check_binary<T>(
      "saturating_sub", [](auto a, auto b) { return saturating_sub(a, b); },
      [&](T a, T b) { return saturated(Signed{a} - b); });
}

TEST_CASE_TEMPLATE("count_ones and reverse_bits work on vectors", T, i8, u8, i16, u16, i32, u32,
                   i64, u64) {
  const auto kernel = [](Slice<Vector<u32>> counts, Slice<Vector<T>> data) {
    counts[unit_pos()] = count_ones(data[unit_pos()]);
    data[unit_pos()] = reverse_bits(data[unit_pos()]);
  };
  const auto of = [](std::array<u64, 4> bytes, unsigned shift) {
    return tabulate<T>(4, [&](std::size_t i) { return bytes.at(i) << shift; });
  };
  for (const u32 width : {1U, 2U, 4U}) {
    const auto counts = device().zeros<u32>(4);
    const auto data = device().upload(of({0xE2, 0x80, 0xFF, 0xC1}, 0));
    launch<kernel>(device(), one_cube(4 / width), counts.vectorized(width), data.vectorized(width));
    CHECK_SAME(counts.read(), {4, 1, 8, 3});
    CHECK_SAME(data.read(), of({0x47, 0x01, 0xFF, 0x83}, 8 * sizeof(T) - 8));
  }
}

TEST_CASE("packed bytes are multiplied and permuted") {
  check_both_ways<u32>([](auto a, auto b) { return dot4(a, b, 1); }, {255 * 2 + 3 * 128 + 5 + 1},
                       std::vector<u32>{0xFF030001}, std::vector<u32>{0x02800705});
  check_both_ways<i32>([](auto a, auto b) { return dot4(a, b); }, {-1 * 2 + 3 * -128 + 5},
                       std::vector{-0x00FCFFFF}, std::vector{0x02800705});
  check_both_ways<u32>(
      [](auto low, auto selectors) { return byte_permute(low, 0xF7F6F5F4, selectors); },
      {0xF7A0F4A3, 0xF7A0A1F4}, std::vector<u32>(2, 0xA3A2A1A0),
      std::vector<u32>{0x7043, 0xFFFFF89C});
}

TEST_CASE_TEMPLATE("dot4 is exact for all bytes, also beside bytes that are known to be small", T,
                   i32, u32) {
  using Byte = std::conditional_t<std::is_signed_v<T>, i8, u8>;
  std::vector<T> a = random_bits<T>(200, 1);
  std::vector<T> b = random_bits<T>(200, 2);
  a[0] = a[1] = b[2] = static_cast<T>(0xFFFFFFFF);
  b[0] = b[3] = a[3] = static_cast<T>(0x80808080);
  const auto wanted = [&](T mask_a, T mask_b) {
    return tabulate<T>(a.size(), [&](std::size_t i) {
      const auto x = std::bit_cast<std::array<Byte, 4>>(a[i] & mask_a);
      const auto y = std::bit_cast<std::array<Byte, 4>>(b[i] & mask_b);
      return std::inner_product(x.begin(), x.end(), y.begin(), i64{b[i]});
    });
  };
  constexpr T small = 0x7F7F7F7F;
  CHECK_SAME(map_loaded<T>([](auto x, auto y) { return dot4(x, y, y); }, a, b), wanted(~T{}, ~T{}));
  CHECK_SAME(map_loaded<T>([](auto x, auto y) { return dot4(y, x & T{small}, y); }, a, b),
             wanted(small, ~T{}));
  CHECK_SAME(
      map_loaded<T>([](auto x, auto y) { return dot4(x & T{small}, y & T{small}, y); }, a, b),
      wanted(small, small));
}

TEST_CASE("a chain of dot4 is exact where its sum passes 16 bits") {
  const std::vector<i32> codes(40, -1);
  const auto extremes =
      tabulate<i32>(40, [](std::size_t i) { return i % 2 == 0 ? 0x7F7F7F7F : 0x80808080U; });
  const auto check = [&]<i32 greatest>(std::integral_constant<i32, greatest> /*byte*/) {
    const auto chain = [](auto x, auto y) {
      auto sum = dot4(x & greatest * 0x01010101, y, 7);
      for (int i = 1; i < 20; ++i) sum = dot4(x & greatest * 0x01010101, y, sum);
      return sum;
    };
    CHECK_SAME(map_loaded<i32>(chain, codes, extremes), tabulate<i32>(40, [](std::size_t i) {
                 return 7 + 80 * greatest * (i % 2 == 0 ? 127 : -128);
               }));
  };
  check(std::integral_constant<i32, 15>());
  check(std::integral_constant<i32, 64>());
  check(std::integral_constant<i32, 65>());
}

TEST_CASE_TEMPLATE("negating the least integer wraps, and stays so when it is widened", T, i8, i16,
                   i32) {
  const std::vector<T> x{Limits<T>::min(), -5};
  check_both_ways<i64>([](auto a) { return cast<i64>(cast<T>(-a)); }, {Limits<T>::min(), 5}, x);
  check_both_ways<i32>([](auto a) { return cast<i32>(cast<T>(abs(a))); }, {Limits<T>::min(), 5}, x);
}

TEST_CASE("an operand may be computed from the next one, long before") {
  const auto kernel = [](Slice<u32> out, Var<u32> limit) {
    const Var<u32> begin = unit_pos() * 8;
    const Var<u32> end = min(begin + 8, limit);
    cube_for (i, range(limit % 3)) out[unit_pos()] += begin ^ (end + i);
    sync_cube();
    out[unit_pos()] = select(out[unit_pos()] % 2 == 0, end, begin);
  };
  CHECK_SAME((run<kernel, u32>(one_cube(4), 4, 19)), {8, 16, 16, 24});
  // Some drivers' ptxas needs the operands of this selection apart.
  CHECK_CONTAINS(inspect<kernel>(Target{"sm_90a"}, one_cube(4), describe<u32>(4), 19).code(),
                 "%same0");
}

TEST_CASE("a negation is shifted before it is added, also by ptxas") {
  check_both_ways([](Var<i32> x, Var<i32> y) { return (-abs(x) >> 27) + y; },
                  std::vector<i32>{4, 5, 3}, std::vector<i32>{224, 0, -(1 << 27) - 1},
                  std::vector<i32>{5, 5, 5});
}

TEST_CASE("the usual tests of overflow hold, also on NVIDIA's Vulkan") {
  check_both_ways([](Var<u32> x, Var<u32> y) { return cast<u32>(UINT32_MAX / x < y); },
                  std::vector<u32>{0, 1, 0}, std::vector<u32>{65535, 65536, 1},
                  std::vector<u32>{65537, 65536, UINT32_MAX});
  check_both_ways([](Var<u32> x, Var<u32> y) { return cast<u32>(x * y / x != y); },
                  std::vector<u32>{0, 1, 0}, std::vector<u32>{65535, 65536, 1},
                  std::vector<u32>{65537, 65536, UINT32_MAX});
  check_both_ways(
      [](Var<u32> x, Var<u32> y) {
        const Var<u32> sum = x + y;
        return select(sum < x, UINT32_MAX, sum);
      },
      std::vector<u32>{131072, UINT32_MAX, 7}, std::vector<u32>{0, 1U << 31U, 3},
      std::vector<u32>{131072, 1U << 31U, 4});
}
