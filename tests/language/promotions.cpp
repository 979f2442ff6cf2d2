// Promotions that plain C++ cannot check for us: of `f16`, and of vectors. idioms/ has the rest.

#include "support/test.hpp"

using namespace test;

TEST_CASE("an f16 beside a host float is a float where that shows") {
  const std::vector thousand{f16(1000)};
  check_both_ways<f32>([](auto h) { return h * 100.0F; }, {100000}, thousand);
  check_both_ways<f32>([](auto h) { return Var<f32>(1) + h * 100.0F; }, {100001}, thousand);
  check_both_ways<f32>([](auto h) { return h + 0.1F; }, {1000.1F}, thousand);
  check_both_ways<i32>([](auto h) { return cast<i32>(h / 0.0078125); }, {128000}, thousand);
  check_both_ways<f16>([](auto h) { return h * 100.0F / 1000.0F; }, {f16(100)}, thousand);
  check_both_ways<f16>([](auto h) { return sqrt(h * 1000.0F); }, {f16(1000)}, thousand);
  check_both_ways<f16>([](auto h) { return h * 0x1p-30F; }, {f16(1000 * 0x1p-30)}, thousand);
  check_both_ways<u8>([](auto h) { return h * 100.0F < h * 200.0F; }, {1}, thousand);
  check_both_ways<f32>([](auto h) { return h * 1.001F; }, {1001.00006F}, std::vector{bf16(1000)});
}

TEST_CASE("an f16 beside a host float stays an f16 where it is stored as one") {
  const auto scale = [](Slice<f16> a) { a[0] = a[0] * 2.0F + 0.5; };
  const std::string ir = inspect<scale>(Target{"sm_90"}, one_cube(), describe<f16>(1)).ir();
  CHECK_CONTAINS(ir, "math.fma");
  CHECK_FALSE(contains(ir, "f32"));
  static_assert(std::is_same_v<decltype(Var<f32>() + 0.5), Var<f32>>);
  static_assert(std::is_same_v<decltype(Var<f16>() + 2), Var<f16>>);
}

TEST_CASE("bytes that are stored as bytes are computed as bytes") {
  const auto mix = [](Slice<u8> a) { a[0] = ((a[1] * 31 + a[2]) ^ 5) + (a[3] >> 1); };
  CHECK_FALSE(contains(inspect<mix>(Target{"sm_90"}, one_cube(), describe<u8>(4)).ir(), "to i32"));
}

TEST_CASE("the lanes of narrow vectors are promoted") {
  const auto average = [](Slice<Vector<u8>> out, Slice<const Vector<u8>> a) {
    out[0] = (a[0] + a[1]) / 2;
    out[1] = min((a[0] & 15) * 16 + (a[1] >> 4), 130);
  };
  const auto in = device().upload(std::vector<u8>{200, 255, 100, 255}).vectorized(2);
  const auto out = device().zeros<u8>(4);
  launch<average>(device(), one_cube(), out.vectorized(2), in);
  CHECK_SAME(out.read(), {150, 255, 130, 130});
  const auto differences = [](Slice<Vector<u8>> a, Slice<const Vector<u8>> b) {
    a[0] = (b[0] - b[1]) / 2;
  };
  CHECK_REFUSED("may wrap and is then divided",
                launch<differences>(device(), one_cube(), out.vectorized(2), in));
}

TEST_CASE("print shows C++'s value") {
  const std::string text = output_of(STDOUT_FILENO, [] {
    run_body<u8>(one_cube(), 1, [](Slice<u8> a) { print("{}", a[0] + 200 + 100); });
  });
  CHECK(text == "300\n");
}
