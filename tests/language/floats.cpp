#include "support/reference_float.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

/// Every pair of awkward values; then random bits; then numbers close enough to interact.
template <class F>
std::vector<F> operands(std::size_t which) {
  const F tiny = std::bit_cast<F>(BitsOf<F>{1});
  const std::array<F, 10> awkward{F(0.0),       F(-0.0),      F(1), F(-2.5), F(infinity),
                                  F(-infinity), F(test::nan), tiny, F(3),    F(0.1)};
  auto values = random_bits<F>(4000, which);
  for (std::size_t i = 0; i < 100; ++i)
    values[i] = awkward.at((which == 0 ? i / 10 : i * (2 * which - 1)) % 10);
  const auto close = random_between<F>(4000, -4, 4, which + 10);
  values.insert(values.end(), close.begin(), close.end());
  return values;
}

template <class F>
bool is_tiny(F x) {
  const f64 size = std::abs(static_cast<f64>(x));
  return size != 0 && size <= (sizeof(F) == 8 ? Limits<f64>::min() : Limits<f32>::min());
}

/// Whether a row is left out, because the device may flush one of its numbers.
template <class F>
bool may_flush(std::initializer_list<F> numbers) {
  return std::any_of(numbers.begin(), numbers.end(), is_tiny<F>) && !HAS(subnormals);
}

enum class Subnormals : u8 { always, by_feature };

template <class F, class Fn>
void check_exact(reference::Operation operation, Subnormals subnormals, Fn fn) {
  INFO("operation ", static_cast<int>(operation));
  const std::array in{operands<F>(0), operands<F>(1), operands<F>(2)};
  std::array<std::vector<F>, 3> kept;
  std::vector<F> wanted;
  for (std::size_t i = 0; i < in[0].size(); ++i) {
    const F result = reference::compute(operation, in[0][i], in[1][i], in[2][i]);
    if (subnormals == Subnormals::by_feature && may_flush({in[0][i], in[1][i], in[2][i], result}))
      continue;
    wanted.push_back(result);
    for (std::size_t which = 0; which < 3; ++which) kept.at(which).push_back(in.at(which)[i]);
  }
  check_both_ways<F>(fn, wanted, kept[0], kept[1], kept[2]);
}

template <class F>
f64 ulps_apart(F got, long double exact) {
  constexpr int digits = std::is_same_v<F, f16>    ? 11
                         : std::is_same_v<F, bf16> ? 8
                                                   : Limits<F>::digits;
  constexpr int least = std::is_same_v<F, f16> ? -14 : std::is_same_v<F, f64> ? -1022 : -126;
  if (identical(got, static_cast<F>(static_cast<f64>(exact)))) return 0;
  const int exponent = std::max(std::ilogb(exact), least) - digits + 1;
  const auto distance =
      static_cast<f64>(std::ldexp(std::abs(static_cast<f64>(got) - exact), -exponent));
  return std::isnan(distance) ? Limits<f64>::infinity() : distance;
}

/// CUDA's approximation has 11 digits.
bool has_tanh_unit() { return device().features().compute_capability != 0; }

namespace host {
// clang-format off
using std::abs, std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atan2, std::atanh,
    std::cbrt, std::cos, std::cosh, std::erf, std::erfc, std::exp, std::exp2, std::expm1, std::hypot,
    std::lgamma, std::log, std::log10, std::log1p, std::log2, std::pow, std::sin, std::sinh, std::tan,
    std::tanh, std::tgamma;
// clang-format on
long double rsqrt(long double x) { return 1 / std::sqrt(x); }
} // namespace host

/// Run with `--success` to see the errors. Checks the bound that docs/language.md gives. Narrow
/// floats are within one ULP.
template <class F, class Fn, class Host>
void check_ulps(const char* name, f64 bound, f64 low, f64 high, Fn fn, Host host) {
  auto a = operands<F>(0);
  auto b = operands<F>(1);
  const auto in_range = random_between<F>(20000, low, high);
  a.insert(a.end(), in_range.begin(), in_range.end());
  const auto second = random_between<F>(20000, -6, 6, 2);
  b.insert(b.end(), second.begin(), second.end());
  const auto got = map_loaded<F>(fn, a, b);
  f64 worst = 0;
  std::size_t at = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const long double exact = host(static_cast<long double>(static_cast<f64>(a[i])),
                                   static_cast<long double>(static_cast<f64>(b[i])));
    if (may_flush({a[i], b[i], static_cast<F>(static_cast<f64>(exact))})) continue;
    const f64 error = ulps_apart(got[i], exact);
    if (error > worst) std::tie(worst, at) = std::pair(error, i);
  }
  INFO(std::string(name), " of ", show(a[at]), ", ", show(b[at]), " gave ", show(got[at]));
  CHECK(worst <= (sizeof(F) == 2 ? 1 : bound));
}

} // namespace

TEST_CASE_TEMPLATE("basic float operations are correctly rounded", F, f16, bf16, f32, f64) {
  using enum reference::Operation;
  using enum Subnormals;
  check_exact<F>(add, by_feature, [](auto a, auto b, auto) { return a + b; });
  check_exact<F>(subtract, by_feature, [](auto a, auto b, auto) { return a - b; });
  check_exact<F>(multiply, by_feature, [](auto a, auto b, auto) { return a * b; });
  check_exact<F>(multiply, always, [](auto a, auto b, auto) { return mul_exact(a, b); });
  check_exact<F>(divide, by_feature, [](auto a, auto b, auto) { return a / b; });
  check_exact<F>(divide, always, [](auto a, auto b, auto) { return div_exact(a, b); });
  check_exact<F>(remainder, always, [](auto a, auto b, auto) { return fmod(a, b); });
  check_exact<F>(minimum, by_feature, [](auto a, auto b, auto) { return min(a, b); });
  check_exact<F>(maximum, by_feature, [](auto a, auto b, auto) { return max(a, b); });
  if (sizeof(F) == 2 || HAS(fused_fma))
    check_exact<F>(fused, by_feature, [](auto a, auto b, auto c) { return fma(a, b, c); });
}

TEST_CASE_TEMPLATE("exact float functions agree with the host's", F, f16, bf16, f32, f64) {
  auto x = operands<F>(1);
  const auto check = [&](const char* name, auto fn) {
    INFO(std::string(name));
    check_both_ways<F>(
        fn, tabulate<F>(x.size(), [&](std::size_t i) { return fn(static_cast<f64>(x[i])); }), x);
  };
  using std::abs, std::ceil, std::copysign, std::floor, std::round, std::sqrt, std::trunc;
  check("sqrt", [](auto a) { return sqrt(a); });
  check("copysign", [](auto a) { return copysign(a, -1); });
  std::erase_if(x, [](F a) { return may_flush({a}); });
  check("-", [](auto a) { return -a; });
  check("abs", [](auto a) { return abs(a); });
  check("floor", [](auto a) { return floor(a); });
  check("ceil", [](auto a) { return ceil(a); });
  check("trunc", [](auto a) { return trunc(a); });
  check("round", [](auto a) { return round(a); });
  check("round_even", [](auto a) {
    using std::nearbyint;
    return nearbyint(a);
  });
}

TEST_CASE_TEMPLATE("ties, NaN and signed zero follow the table", F, f16, bf16, f32, f64) {
  const auto of = [](std::initializer_list<f32> values) {
    return std::vector<F>(values.begin(), values.end());
  };
  const auto ties = of({0.5, 1.5, 2.5, -0.5, -2.5});
  check_both_ways<F>([](auto a) { return round(a); }, of({1, 2, 3, -1, -3}), ties);
  check_both_ways<F>([](auto a) { return round_even(a); }, of({0, 2, 2, -0.0, -2}), ties);
  const auto special = of({test::nan, -infinity, -0.0, 5});
  check_both_ways<F>([](auto a) { return clamp(a, -1, 1); }, of({test::nan, -1, -0.0, 1}), special);
  const auto classify = [](auto a) {
    return cast<u8>(isnan(a)) + cast<u8>(isinf(a)) * 2 + cast<u8>(isfinite(a)) * 4 +
           cast<u8>(signbit(a)) * 8;
  };
  check_both_ways<u8>(classify, {1, 10, 12, 4}, special);
  const auto compare = [](auto a) {
    return cast<u8>(a == 0) + cast<u8>(a != 0) * 2 + cast<u8>(a < 0) * 4 + cast<u8>(a >= 0) * 8 +
           cast<u8>(cast<bool>(a)) * 16;
  };
  check_both_ways<u8>(compare, {18, 22, 9, 26}, special);
}

TEST_CASE("quotients that lie next to a tie are rounded correctly") {
  // Each dividend is the float nearest to a divisor times a tie between two floats.
  const std::size_t count = on_check() ? 2000 : 200'000;
  const auto divisors = random_between<f32>(count, 1, 2, 1);
  const auto below = random_between<f32>(count, 1, 2, 2);
  auto dividends =
      tabulate<f32>(count, [&](std::size_t i) { return (below[i] + 0x1p-24) * divisors[i]; });
  const auto divide = [](auto a, auto b) { return div_exact(a, b); };
  for (const f32 scale : {1.0F, 0x1p-128F}) {
    for (f32& dividend : dividends) dividend *= scale;
    CHECK_SAME(map_loaded<f32>(divide, dividends, divisors),
               tabulate<f32>(count, [&](std::size_t i) { return dividends[i] / divisors[i]; }));
  }
}

TEST_CASE("a narrow fma rounds once, however small its addend") {
  // The product is halfway between two bf16 values, so the addend decides.
  const std::vector a(2, bf16(1.0625));
  const std::vector c{bf16(0x1p-100), bf16(-0x1p-100)};
  check_both_ways<bf16>([](auto x, auto z) { return x * x + z; }, {bf16(1.1328125), bf16(1.125)}, a,
                        c);
}

TEST_CASE_TEMPLATE("library math is within its bound, and keeps the special cases", F, f16, bf16,
                   f32, f64) {
  if (sizeof(F) == 8 && !HAS(f64_math)) {
    CHECK_REFUSED("exp of f64 needs the feature f64_math",
                  map_loaded<F>([](auto a) { return exp(a); }, operands<F>(0)));
    return;
  }
#define CHECK_ULPS(bound, low, high, call)                                                         \
  check_ulps<F>(                                                                                   \
      #call, bound, low, high, [](auto a, [[maybe_unused]] auto b) { return call; },               \
      [](auto a, [[maybe_unused]] auto b) {                                                        \
        using namespace host;                                                                      \
        return call;                                                                               \
      })
  CHECK_ULPS(2, -90, 90, exp(a));
  CHECK_ULPS(2, -130, 130, exp2(a));
  CHECK_ULPS(1.5, 0, 4, log(a));
  CHECK_ULPS(1.5, 0, 4, log2(a));
  CHECK_ULPS(2.5, 0, 4, log10(a));
  CHECK_ULPS(4, 0, 20, pow(a, b));
  CHECK_ULPS(2, -100, 100, sin(a));
  CHECK_ULPS(2, -100, 100, cos(a));
  CHECK_ULPS(4, -100, 100, tan(a));
  CHECK_ULPS(2, -60, 60, tanh(a));
  CHECK_ULPS(3, -5, 5, atan2(a, b));
  CHECK_ULPS(2, -5, 5, erf(a));
  CHECK_ULPS(5, -5, 12, erfc(a));
  CHECK_ULPS(2, 0, 9, rsqrt(a));
  CHECK_ULPS(4, -9, 9, cbrt(a));
  CHECK_ULPS(2, -3, 3, expm1(a));
  CHECK_ULPS(1.5, -1, 3, log1p(a));
  CHECK_ULPS(2.5, -1, 1, asin(a));
  CHECK_ULPS(2.5, -1, 1, acos(a));
  CHECK_ULPS(2.5, -9, 9, atan(a));
  CHECK_ULPS(3, -95, 95, sinh(a));
  CHECK_ULPS(2.5, -95, 95, cosh(a));
  CHECK_ULPS(3, -9, 9, asinh(a));
  CHECK_ULPS(4, 1, 9, acosh(a));
  CHECK_ULPS(3, -1, 1, atanh(a));
  CHECK_ULPS(3, -9, 9, hypot(a, b));
  CHECK_ULPS(10, -9, 36, tgamma(a));
  CHECK_ULPS(6, 0, 40, lgamma(abs(a)));
  check_both_ways<F>([](auto a) { return pow(a, 2) + tanh(a * -50); }, {F(2)}, std::vector{F(-1)});
}

TEST_CASE("a float whose bits are a bool is the least subnormal, also to ptxas") {
  const auto kernel = [](Slice<f32> out, Slice<const u32> in) {
    out[unit_pos()] = bit_cast<f16>(cast<u16>(in[unit_pos()] != 0));
  };
  const Buffer<u32> in = device().upload(std::vector<u32>{0, 2});
  CHECK_SAME((run<kernel, f32>(one_cube(2), 2, in)), std::vector{0.0F, 0x1p-24F});
  CHECK_CONTAINS(inspect<kernel>(Target{"sm_90a"}, one_cube(2), describe<f32>(2), in).code(),
                 "%same");
}

TEST_CASE("a choice between -1 and -0 keeps the zero's sign, also for ptxas") {
  const auto kernel = [](Slice<f32> out, Slice<const u32> in) {
    out[unit_pos()] = select(in[unit_pos()] != 0, Var<f32>(-1), Var<f32>(-0.0F));
  };
  const Buffer<u32> in = device().upload(std::vector<u32>{0, 2});
  CHECK_SAME((run<kernel, f32>(one_cube(2), 2, in)), std::vector{-0.0F, -1.0F});
  CHECK_FALSE(contains(inspect<kernel>(Target{"sm_90a"}, one_cube(2), describe<f32>(2), in).code(),
                       "selp.f32"));
}

TEST_CASE("a negative number becomes unsigned before it becomes a float, also to ptxas") {
  const auto kernel = [](Slice<f64> out, Slice<const u32> in) {
    const auto unsigned_of = [](Var<i16> x) -> Var<f64> {
      cube_noinline_function (f64) {
        cube_return(cast<f64>(cast<u32>(x)));
      }
    };
    out[0] = unsigned_of(cast<i16>(in[0]));
    out[1] = cast<f64>(cast<u32>(cast<i8>(in[1] >> 8)));
    out[2] = unsigned_of(cast<i16>(in[1] >> 16));
  };
  const Buffer<u32> in = device().upload(std::vector<u32>{0xFFFE, 0x8000FD00});
  CHECK_SAME((run<kernel, f64>(one_cube(), 3, in)), {0x1p32 - 2, 0x1p32 - 3, 0x1p32 - 0x8000});
  const std::string code =
      inspect<kernel>(Target{"sm_90a"}, one_cube(), describe<f64>(3), in).code();
  CHECK_FALSE(contains(code, "ld.param.s"));
  CHECK_FALSE(contains(code, "bfe.s32"));
}

TEST_CASE("FastMath stays close, and ends with its scope") {
  const auto x = random_between<f32>(1000, 0.5, 3);
  const auto loose = map_loaded<f32>(
      [](auto a) {
        const FastMath fast;
        return exp(a) / sqrt(a) + sin(a) * log(a);
      },
      x);
  f64 worst = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const f64 a = x[i];
    worst = std::max(
        worst, std::abs(loose[i] / (std::exp(a) / std::sqrt(a) + std::sin(a) * std::log(a)) - 1));
  }
  CHECK(worst < 1e-5);
  const auto hyperbolic = map_loaded<f32>(
      [](auto a) {
        const FastMath fast;
        return tanh(a);
      },
      x);
  for (std::size_t i = 0; i < x.size(); ++i)
    REQUIRE(std::abs(hyperbolic[i] / std::tanh(x[i]) - 1) < (has_tanh_unit() ? 0x1p-11 : 1e-5));
  const auto exact = [](auto a) {
    {
      const FastMath fast;
      a = div_exact(a, 3);
    }
    return a / 7;
  };
  CHECK_SAME(map_loaded<f32>(exact, x),
             tabulate<f32>(x.size(), [&](std::size_t i) { return x[i] / 3 / 7; }));
}

TEST_CASE("FastMath approximates at the ends of the range too") {
  const std::vector<f32> values{0,        0.5,       1,  2,  3,  40,   1e-30F,   3e38F,
                                infinity, test::nan, -1, -2, -3, -0.5, -infinity};
  const auto x = tabulate<f32>(225, [&](std::size_t i) { return values[i % 15]; });
  const auto y = tabulate<f32>(225, [&](std::size_t i) { return values[i / 15]; });
  const auto check = [&]<class Fn>(const std::string& name, Fn fn) {
    const auto got = map_loaded<f32>(
        [](auto a, auto b) {
          const FastMath fast;
          return Var<f32>(Fn{}(a, b));
        },
        x, y);
    const auto wanted = map_loaded<f32>(fn, x, y);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const f32 relative = name == "tanh(a)" && has_tanh_unit() ? 0x1p-11F : 1e-4F;
      const bool is_close = std::abs(got[i] - wanted[i]) <= relative * std::abs(wanted[i]) + 1e-6F;
      CHECK_MESSAGE((identical(got[i], wanted[i]) || (std::isfinite(wanted[i]) && is_close)), name,
                    " of ", x[i], " and ", y[i], " is ", got[i], ", not ", wanted[i]);
    }
  };
#define CHECK_FAST(...)                                                                            \
  check(#__VA_ARGS__, [](auto a, [[maybe_unused]] auto b) { return __VA_ARGS__; })
  CHECK_FAST(rsqrt(a));
  CHECK_FAST(sqrt(a));
  CHECK_FAST(b / sqrt(a));
  CHECK_FAST(1 / a);
  CHECK_FAST(a / b);
  CHECK_FAST(pow(a, b));
  CHECK_FAST(pow(a, 2));
  CHECK_FAST(exp(a));
  CHECK_FAST(exp2(a));
  CHECK_FAST(log(a));
  CHECK_FAST(log2(a));
  CHECK_FAST(log10(a));
  CHECK_FAST(tanh(a));
  CHECK_FAST(cbrt(a));
  CHECK_FAST(hypot(a, b));
  CHECK_FAST(atan2(a, select(b == 0, 1, b)));
  CHECK_FAST(fmod(a, b));
#undef CHECK_FAST
  const f32 of_subnormal = map_loaded<f32>(
      [](auto a) {
        const FastMath fast;
        return rsqrt(a);
      },
      std::vector{1e-38F})[0];
  CHECK(of_subnormal > 0.99e19F);
}

TEST_CASE_TEMPLATE("min and max ignore a uniform NaN beside a number that cannot be one", F, f32,
                   f64) {
  const auto kernel = [](Slice<F> out, Var<F> x, Var<u32> n) {
    out[0] = min(x, cast<F>(n));
    out[1] = max(cast<F>(n), x);
  };
  CHECK_SAME((run<kernel, F>(one_cube(), 2, test::nan, 3)), {3, 3});
}

TEST_CASE_TEMPLATE("floats are taken apart and put together as the host does it", F, f16, f32,
                   f64) {
  using Host = std::conditional_t<sizeof(F) == 2, f64, F>;
  auto x = operands<F>(0);
  auto y = operands<F>(1);
  const auto check = [&](const char* name, auto fn, auto host) {
    INFO(std::string(name));
    CHECK_SAME(map_loaded<F>(fn, x, y), tabulate<F>(x.size(), [&](std::size_t i) {
                 return host(static_cast<Host>(x[i]), static_cast<Host>(y[i]));
               }));
  };
#define CHECK_AS_HOST(call)                                                                        \
  check(                                                                                           \
      #call, [](auto a, [[maybe_unused]] auto b) { return call; },                                 \
      [](Host a, [[maybe_unused]] Host b) { return std::call; })
  CHECK_AS_HOST(remainder(a, b));
  CHECK_AS_HOST(logb(a));
  CHECK_AS_HOST(ldexp(a, -1050));
  CHECK_AS_HOST(ldexp(a, -130));
  CHECK_AS_HOST(scalbn(a, -17));
  CHECK_AS_HOST(ldexp(a, 2000));
  const auto fraction = [](auto a, auto whole) {
    using std::modf;
    return modf(a, &whole);
  };
  const auto parts = [](auto a, auto /*b*/) {
    using std::frexp, std::ldexp;
    std::conditional_t<std::is_same_v<decltype(a), Host>, int, Var<i32>> exponent = 0;
    const auto mantissa = frexp(a, &exponent);
    return ldexp(mantissa, exponent % 8);
  };
  check("frexp", parts, parts);
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (may_flush({x[i], y[i], static_cast<F>(static_cast<Host>(x[i]) - static_cast<Host>(y[i]))}))
      x[i] = y[i] = F(1);
  }
  check("modf", fraction, fraction);
  CHECK_AS_HOST(fdim(a, b));
  if constexpr (sizeof(F) > 2) CHECK_AS_HOST(nextafter(a, b));
}

TEST_CASE("the small members of cmath") {
  const std::vector x{f16(-2.5), f16::from_bits(1), f16(0), f16(infinity)};
  CHECK_SAME(map_loaded<bool>([](auto a) { return isnormal(a); }, x), {true, false, false, false});
  CHECK_SAME(map_loaded<i32>([](auto a) { return ilogb(a); }, x),
             {1, -24, Limits<i32>::min(), Limits<i32>::max()});
  CHECK_SAME(map_loaded<i64>([](auto a) { return lround(a) / 3 + lrint(a) % 4; }, x),
             {-3, 0, 0, Limits<i64>::max() / 3 + 3});
  CHECK_SAME(map_loaded<u16>([](auto a) { return bit_cast<u16>(nextafter(a, -1)); }, x),
             {0xC0FF, 0, 0x8001, 0x7BFF});
  CHECK_SAME(map_loaded<f16>([](auto a) { return ldexp(splat(a, 2), 1)[1]; }, x),
             {f16(-5), f16::from_bits(2), f16(0), f16(infinity)});
}

TEST_CASE_TEMPLATE("a constant zero is an operand like any other", F, f16, bf16, f32, f64) {
  const std::vector x{F(-0.0), F(-2), F(infinity)};
  const std::vector products{F(-0.0), F(-0.0), F(test::nan)};
  check_both_ways<F>([](auto a) { return a * 0; }, products, x);
  check_both_ways<F>([](auto a) { return mul_exact(a, Var<F>(0)); }, products, x);
  check_both_ways<F>([](auto a) { return a + 0; }, {F(0), F(-2), F(infinity)}, x);
  check_both_ways<F>([](auto a) { return 0 - a; }, {F(0), F(2), F(-infinity)}, x);
}

TEST_CASE("a zero that only the driver computes is an operand like any other") {
  const auto times_zero = [](auto a) {
    const Var<Vector<f64>> zeros = cast<f64>(concat(std::vector{Var<u8>(0), Var<u8>(0)}));
    return mul_exact(cast<f32>(zeros)[1], a);
  };
  check_both_ways<f32>(times_zero, {-0.0F, 0, test::nan}, std::vector{-2.0F, 2.0F, infinity});
}

TEST_CASE("a select against zero keeps that zero's sign") {
  const auto raised = [](auto n) { return select(cast<f32>(n) > -0.0F, cast<f32>(n), -0.0F); };
  check_both_ways<f32>(raised, {-0.0F, 2, -0.0F}, std::vector<i16>{0, 2, -2});
  const auto size = [](auto n) { return abs(select(n == 0, -0.0F, cast<f32>(n))); };
  check_both_ways<f32>(size, {0, 2}, std::vector<u32>{0, 2});
}

TEST_CASE("sincos gives sin and cos, also in place") {
  CHECK_SAME(map_loaded<u32>(
                 [](auto x) {
                   Var<f32> angle = x;
                   Var<f32> cosine;
                   sincos(angle, &angle, &cosine);
                   return angle == sin(x) && cosine == cos(x);
                 },
                 std::vector{0.0F, 1.0F, -40.5F}),
             {1, 1, 1});
}

TEST_CASE("an integer that becomes an f32 is rounded, even if that is widened at once") {
  check_both_ways([](Var<i32> x) { return cast<f64>(cast<f32>(x)); },
                  std::vector<f64>{0x1p24, -0x1p31, 0x1p31},
                  std::vector<i32>{(1 << 24) + 1, -Limits<i32>::max(), Limits<i32>::max()});
}

TEST_CASE_TEMPLATE("a false that becomes a float and is negated is -0, also to ptxas", F, f16,
                   bf16) {
  check_both_ways([](Var<i32> x) { return bit_cast<u16>(-cast<F>(x > 0)); },
                  std::vector<u16>{0x8000, std::bit_cast<u16>(F(-1.0F))}, std::vector<i32>{0, 1});
}

TEST_CASE("a -0 keeps its sign through a loop that is skipped, also on NVIDIA's Vulkan") {
  check_both_ways(
      [](Var<i32> end) {
        Var<f32> last = -0.0F;
        cube_for (i, range(2, end)) last = cast<f32>(i);
        return bit_cast<u32>(last);
      },
      std::vector<u32>{1U << 31U, std::bit_cast<u32>(3.0F)}, std::vector<i32>{2, 4});
}
