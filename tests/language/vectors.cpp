#include "support/test.hpp"

using namespace test;

namespace {

constexpr std::size_t units = 37;
constexpr std::array widths{1U, 2U, 3U, 4U, 6U, 8U, 16U};

/// Vectors through arithmetic, a comparison, a select, a branch and a loop.
template <class T>
void mixed(Slice<Vector<T>> out, Slice<const Vector<T>> in, Var<T> bias) {
  const auto i = absolute_pos();
  Var<Vector<T>> sum = splat(bias, in.width());
  cube_for (k, range(0, i % 3)) sum += in[i];
  cube_if (i % 2 == 0) sum = select(in[i] > 4, sum * 2, bias);
  out[i] = sum;
}

void narrow(Slice<Vector<f16>> out, Slice<const Vector<f32>> in) {
  out[absolute_pos()] = cast<f16>(in[absolute_pos()]);
}

void pick_and_put(Slice<Vector<i32>> data, Slice<i32> picked) {
  const auto i = absolute_pos();
  const auto lane = cast<i32>(i % (data.width() + 2)) - 1;
  Var<Vector<i32>> v = data[i];
  picked[i] = v[lane] + data[i][lane];
  v[lane] = -1;
  v[0] += 1000;
  data[i] = v;
  data[i][lane] *= 2;
}

template <class T>
void reductions(Slice<T> out, Slice<const Vector<T>> in) {
  const auto i = absolute_pos();
  const Var<Vector<T>> v = in[i];
  const std::array<Var<T>, 6> results{reduce_sum(v),
                                      reduce_min(v),
                                      reduce_max(v),
                                      dot(v, v),
                                      reduce_product(select(v > 5, splat<T>(2, v.width()), 1)),
                                      cast<T>(all(v > 0)) + cast<T>(any(v > 5)) * 2};
  for (std::size_t k = 0; k < results.size(); ++k) out[i * results.size() + k] = results.at(k);
}

template <class To, class From>
void recast(Slice<Vector<To>> out, Slice<const Vector<From>> in) {
  out[absolute_pos()] = bit_cast<To>(in[absolute_pos()]);
}

template <class To, class From>
void check_bit_cast(std::size_t width) {
  const auto bytes = random_bits<u8>(units * width * sizeof(From), 5);
  const auto out = device().zeros<u8>(bytes.size());
  launch<recast<To, From>>(device(), one_cube(units),
                           out.as<To>().vectorized(width * sizeof(From) / sizeof(To)),
                           device().upload(bytes).template as<From>().vectorized(width));
  CHECK_SAME(out.read(), bytes);
}

template <class F>
void lengths(Slice<F> magnitudes, Slice<Vector<F>> directions, Slice<const Vector<F>> in) {
  magnitudes[unit_pos()] = magnitude(in[unit_pos()]);
  directions[unit_pos()] = normalize(in[unit_pos()]);
}

template <class T>
std::vector<T> small_numbers(std::size_t count) {
  return tabulate<T>(count, [](std::size_t i) { return i * 5 % 7; });
}

} // namespace

TEST_CASE_TEMPLATE("a vector of any width computes as its lanes do", T, u8, i16, f16, bf16, f32,
                   f64) {
  for (const u32 width : widths) {
    CAPTURE(width);
    const auto in = small_numbers<T>(units * width);
    const auto out = device().zeros<T>(in.size());
    launch<mixed<T>>(device(), one_cube(units), out.vectorized(width),
                     device().upload(in).vectorized(width), 3);
    CHECK_SAME(out.read(), tabulate<T>(in.size(), [&](std::size_t at) {
                 const auto x = static_cast<f64>(in[at]);
                 const f64 sum = 3 + x * static_cast<f64>(at / width % 3);
                 if (at / width % 2 != 0) return sum;
                 return x > 4 ? sum * 2 : 3;
               }));
  }
}

TEST_CASE("a cast works lane by lane") {
  for (const u32 width : {6U, 8U, 64U}) {
    const auto in = random_between<f32>(units * width, -100, 100);
    const auto out = device().zeros<f16>(in.size());
    launch<narrow>(device(), one_cube(units), out.vectorized(width),
                   device().upload(in).vectorized(width));
    CHECK_SAME(out.read(), std::vector<f16>(in.begin(), in.end()));
  }
}

TEST_CASE("a run-time lane is read and written, and a missing one is zero") {
  for (const u32 width : {1U, 4U, 6U}) {
    CAPTURE(width);
    auto wanted = iota<i32>(units * width, 1);
    const auto data = device().upload(wanted);
    const auto picked = device().zeros<i32>(units);
    const auto start = [&] {
      launch<pick_and_put>(device(), one_cube(units), data.vectorized(width), picked);
    };
    if (on_check()) {
      CHECK_REFUSED("out of bounds", start());
      continue;
    }
    start();
    std::vector<i32> wanted_picks(units);
    for (std::size_t i = 0; i < units; ++i) {
      const std::size_t lane = i % (width + 2) - 1;
      if (lane < width) wanted_picks[i] = 2 * std::exchange(wanted[i * width + lane], -1);
      wanted[i * width] += 1000;
      if (lane < width) wanted[i * width + lane] *= 2;
    }
    CHECK_SAME(picked.read(), wanted_picks);
    CHECK_SAME(data.read(), wanted);
  }
}

TEST_CASE("units may write neighbouring lanes of one vector in memory") {
  const auto out = run_body<u32>(
      one_cube(4), 4, [](Slice<u32> a) { a.as<u32>(4)[0][unit_pos()] = unit_pos() + 1; });
  CHECK_SAME(out, {1, 2, 3, 4});
}

TEST_CASE_TEMPLATE("reductions cover every lane", T, i32, f16, f32) {
  for (const u32 width : {1U, 3U, 16U}) {
    CAPTURE(width);
    const auto in = small_numbers<i32>(units * width);
    std::vector<T> wanted;
    for (std::size_t i = 0; i < units; ++i) {
      std::array<i32, 6> row{0, 99, 0, 0, 1, 0};
      for (const i32 x : std::span(in).subspan(i * width, width)) {
        row = {row[0] + x,     std::min(row[1], x),      std::max(row[2], x),
               row[3] + x * x, row[4] * (x > 5 ? 2 : 1), 0};
      }
      row[5] = (row[1] > 0 ? 1 : 0) + (row[2] > 5 ? 2 : 0);
      for (const i32 x : row) wanted.push_back(static_cast<T>(x));
    }
    const auto vectors = device().upload(small_numbers<T>(in.size())).vectorized(width);
    CHECK_SAME((run<reductions<T>, T>(one_cube(units), wanted.size(), vectors)), wanted);
  }
}

TEST_CASE("a float sum adds its lanes from first to last") {
  const auto sum = [](auto big) {
    return reduce_sum(concat(std::vector<Var<f32>>{big, 1, -big, 1}));
  };
  check_both_ways<f32>(sum, {1}, std::vector{1e30F});
}

TEST_CASE("bit_cast changes the width and keeps the bytes") {
  check_bit_cast<u8, u32>(1);
  check_bit_cast<u8, u64>(3);
  check_bit_cast<u32, f16>(6);
  check_bit_cast<i64, i8>(8);
  check_bit_cast<i32, f32>(4);
  check_both_ways<u8>([](auto x) { return bit_cast<u8>(x)[2]; }, {0x33},
                      std::vector<u32>{0x44332211});
}

TEST_CASE_TEMPLATE("magnitude and normalize", F, f16, bf16, f32, f64) {
  const auto check = [](u32 width, const std::vector<f32>& in, const std::vector<f32>& magnitudes,
                        const std::vector<f32>& directions) {
    const auto got_magnitudes = device().zeros<F>(magnitudes.size());
    const auto got_directions = device().zeros<F>(in.size());
    launch<lengths<F>>(device(), one_cube(magnitudes.size()), got_magnitudes,
                       got_directions.vectorized(width),
                       device().upload(std::vector<F>(in.begin(), in.end())).vectorized(width));
    for (const auto& [got, wanted] : {std::pair(got_magnitudes.read(), magnitudes),
                                      std::pair(got_directions.read(), directions)}) {
      for (std::size_t i = 0; i < got.size(); ++i) {
        const auto value = static_cast<f32>(got[i]);
        CHECK((std::isnan(wanted[i]) ? std::isnan(value)
                                     : std::abs(value - wanted[i]) <= 0.01F * std::abs(wanted[i])));
      }
    }
  };
  const f32 none = test::nan;
  check(1, {-1, 23.1F, -1.4F, 5.1F}, {1, 23.1F, 1.4F, 5.1F}, {-1, 1, -1, 1});
  check(1, {-1, 0, 1, 5}, {1, 0, 1, 5}, {-1, none, 1, 1});
  check(2, {-1, 0, 1, 5}, {1, 5.099F}, {-1, 0, 0.196F, 0.981F});
  check(4, {-1, 0, 1, 5}, {5.196F}, {-0.192F, 0, 0.192F, 0.962F});
  check(4, {0, 0, 0, 0}, {0}, {none, none, none, none});
  check(2, {0, 0, 1, 0}, {0, 1}, {none, none, 1, 0});
}

TEST_CASE("a vector is made from braces") {
  CHECK_SAME(run_body<f32>(one_cube(), 6,
                           [](Slice<f32> out) {
                             Var<Vector<f32>> v = {1, cast<f16>(unit_pos()) + 2, 0.5};
                             out.as<f32>(3)[0] = v;
                             v = {v[2], v[0], v[1]};
                             out.as<f32>(3)[1] = v;
                           }),
             {1, 2, 0.5, 0.5, 1, 2});
}
