#include "support/reference_float.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

template <class S>
constexpr std::size_t codes =
    std::is_same_v<S, e2m1> ? 16 : (std::is_same_v<S, e2m3> || std::is_same_v<S, e3m2> ? 64 : 256);

template <class S>
S with_code(std::size_t code) {
  return S::from_bits(static_cast<u8>(code));
}

/// Every value of `S`, every tie between two of them, the neighbours of those, and random bits.
template <class S, class From>
std::vector<From> boundaries() {
  std::vector<From> values = random_bits<From>(2000, 4);
  for (std::size_t code = 0; code < codes<S>; ++code) {
    const auto value = static_cast<f64>(with_code<S>(code));
    const auto next = static_cast<f64>(with_code<S>((code + 1) % codes<S>));
    for (const f64 point : {value, (value + next) / 2, value * 1.03125, value * 1.125, value * 2}) {
      if (std::is_integral_v<From> && !(std::abs(point) < 0x1p62)) continue;
      const auto bits = std::bit_cast<BitsOf<From>>(static_cast<From>(point));
      for (const int nudge : {-1, 0, 1})
        values.push_back(std::bit_cast<From>(
            static_cast<BitsOf<From>>(bits + static_cast<BitsOf<From>>(nudge))));
    }
  }
  values.resize(values.size() / 2 * 2);
  return values;
}

/// In pairs, since the hardware converts those.
template <class S, class From>
void narrow_and_widen(Slice<f32> out, Slice<const Vector<From>> in) {
  const auto i = absolute_pos();
  cube_if (i < in.len()) out.as<f32>(in.width())[i] = cast<S>(in[i]);
}

template <class S, class From>
void check_narrowing() {
  INFO("from ", std::string(name_of(dtype_of<From>)));
  const auto in = boundaries<S, From>();
  const auto wanted = tabulate<f32>(in.size(), [&](std::size_t i) {
    return reference::convert<f32>(reference::convert<S>(in[i]));
  });
  for (const u32 width : {1U, 2U}) {
    CHECK_SAME((run<narrow_and_widen<S, From>, f32>(Grid::cover(in.size()), in.size(),
                                                    device().upload(in).vectorized(width))),
               wanted);
  }
  if constexpr (std::is_arithmetic_v<From>)
    CHECK_SAME(tabulate<f32>(in.size(), [&](std::size_t i) { return S(in[i]); }), wanted);
}

template <class S>
Var<S> from_code(const Var<u8>& code) {
  if constexpr (std::is_same_v<S, e2m1>) {
    return bit_cast<e2m1>(code)[0];
  } else {
    return bit_cast<S>(code);
  }
}

} // namespace

TEST_CASE_TEMPLATE("every code of a small float has APFloat's value", S, e4m3, e5m2, e2m1, ue8m0,
                   e2m3, e3m2) {
  const auto wanted = tabulate<f32>(
      codes<S>, [](std::size_t code) { return reference::convert<f32>(with_code<S>(code)); });
  CHECK_SAME(tabulate<f32>(codes<S>, with_code<S>), wanted);
  check_both_ways<f32>([](auto code) { return cast<f32>(from_code<S>(code)); }, wanted,
                       iota<u8>(codes<S>));
  check_both_ways<i16>(
      [](auto code) { return cast<i16>(from_code<S>(code)); },
      tabulate<i16>(codes<S>,
                    [&](std::size_t code) { return reference::convert<i16>(wanted[code]); }),
      iota<u8>(codes<S>));
}

TEST_CASE_TEMPLATE("a small float rounds as APFloat does at every boundary, and saturates", S, e4m3,
                   e5m2, e2m1, ue8m0, e2m3, e3m2) {
  check_narrowing<S, f32>();
  check_narrowing<S, f64>();
  check_narrowing<S, f16>();
  check_narrowing<S, bf16>();
  check_narrowing<S, i64>();
}

TEST_CASE("small floats round once, with ties to even") {
  check_both_ways<u8>(
      [](auto x) { return bit_cast<u8>(cast<e4m3>(x)); }, {0x39, 0x38, 0x7E, 0xFE, 0x7F},
      std::vector{1.0625001, 1.0625, 1e9, -Limits<f64>::infinity(), -Limits<f64>::quiet_NaN()});
  check_both_ways<f32>([](auto x) { return cast<e5m2>(x); }, {8, 57344},
                       std::vector{9.0F, infinity});
  check_both_ways<f32>([](auto x) { return cast<ue8m0>(x); }, {0.5, 4, 0x1p-127F},
                       std::vector{0.3F, 4.0F, 0.0F});
}

TEST_CASE("small floats compare, and widen without a cast") {
  const std::vector x{e4m3(-0.0), e4m3(2), e4m3(-3)};
  CHECK_SAME(map_loaded<bool>([](auto a) { return a == 0 || a < -2; }, x), {true, false, true});
  CHECK_SAME(map_loaded<f16>([](auto a, auto b) { return a + b; }, x, std::vector(3, f16(0.5))),
             {f16(0.5), f16(2.5), f16(-2.5)});
}

TEST_CASE("e2m1 is stored in pairs, the first in the low half") {
  const auto kernel = [](Slice<Vector<e2m1x2>> pairs, Slice<Vector<f32>> values) {
    const Var<Vector<f32>> old = bit_cast<e2m1>(pairs[0]);
    pairs[0] = bit_cast<e2m1x2>(cast<e2m1>(values[0]));
    values[0] = old;
  };
  const auto pairs = device().upload({e2m1x2(e2m1(0.5), e2m1(-6)), e2m1x2::from_bits(0x32)});
  const auto values = device().upload({1.0F, 5.0F, -100.0F, test::nan});
  launch<kernel>(device(), one_cube(), pairs.vectorized(2), values.vectorized(4));
  CHECK_SAME(values.read(), {0.5, -6, 1, 1.5});
  CHECK_SAME(pairs.as<u8>().read(), {0x62, 0x0F});
  CHECK(pairs.read()[0].second() == e2m1(4));
}
