#include "support/test.hpp"

#include <numeric>

using namespace test;

namespace {

QuantScheme blocks(QuantValue value, const Shape& block, ScaleType type) {
  return QuantScheme{}.with_value(value).per_block(block, type);
}

/// Ordinary weights, with a stretch of zeros, of tiny values, and of values that break things.
template <class F>
std::vector<F> awkward_weights(std::size_t count) {
  auto values = random_between<f32>(count, -2, 2, count);
  const std::array special{test::nan, infinity, -infinity, 6e4F, Limits<f32>::max(), -0.0F};
  for (std::size_t i = 0; i < count; ++i) {
    if (i / 64 % 8 == 1) values[i] = 0;
    if (i / 64 % 8 == 2) values[i] *= 1e-6F;
    if (i / 64 % 8 == 3) values[i] *= Limits<f32>::denorm_min();
    if (i % 97 == 5) values[i] = special.at(i / 97 % special.size());
  }
  return std::vector<F>(values.begin(), values.end());
}

template <class F>
void check_against_reference(const Shape& shape, const QuantScheme& scheme) {
  const auto input = awkward_weights<F>(
      std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
  INFO(scheme.name(), " on ", input.size(), " elements");
  const auto wanted =
      reference::quantize(std::vector<f32>(input.begin(), input.end()), shape, scheme);
  const QuantizedTensor tensor = quantize(device(), device().upload(input), shape, scheme);
  CHECK_SAME(tensor.scales().read(), wanted.scales);
  CHECK_SAME(tensor.values().read(), wanted.values);
  const auto restored = reference::dequantize(wanted, shape, scheme);
  CHECK_SAME(dequantize<F>(device(), tensor).read(),
             std::vector<F>(restored.begin(), restored.end()));
  CHECK(std::none_of(restored.begin(), restored.end(), [](f32 x) { return std::isnan(x); }));
}

} // namespace

TEST_CASE("the bytes of format version 1 are these") {
  static_assert(quantized_format_version == 1);
  const std::vector<f32> input{-8, 7, 0.5, 1.5, 2.5, -2.5, 8, test::nan, /**/ 0,
                               0,  0, 0,   0,   0,   0,    0, /**/ 0.3F, infinity};
  const QuantizedTensor q4 = quantize(device(), device().upload(input), {18},
                                      blocks(QuantValue::q4f, {8}, ScaleType::f16));
  CHECK_SAME(q4.values().as<u32>().read(), {0x07E22078, 0, 0x77});
  CHECK_SAME(q4.scales().as<f16>().read(), {f16(1), f16(0.125), f16(0.300048828125 / 8)});
  const QuantizedTensor q8 = quantize(device(), device().upload({-254.0F, 3.0F, 1.0F, 100.0F}), {4},
                                      QuantScheme{}.with_value(QuantValue::q8s));
  CHECK_SAME(q8.values().read(), {0x81, 2, 0, 50});
  CHECK_SAME(q8.scales().as<f32>().read(), {2});
}

TEST_CASE_TEMPLATE("blocks along the last axis give the reference's bytes", F, f16, bf16, f32,
                   f64) {
  check_against_reference<F>({37, 64}, blocks(QuantValue::q4f, {32}, ScaleType::f16));
  check_against_reference<F>({37, 64}, blocks(QuantValue::q8s, {32}, ScaleType::f32));
}

TEST_CASE("every value type and scale type gives the reference's bytes") {
  using enum QuantValue;
  check_against_reference<f32>({9, 256}, blocks(q4f, {128}, ScaleType::f32));
  check_against_reference<f32>({9, 96}, blocks(q8s, {16}, ScaleType::f16));
  check_against_reference<f32>({9, 96}, blocks(q8f, {12}, ScaleType::bf16));
  check_against_reference<f32>({9, 96}, blocks(q4s, {16}, ScaleType::ue4m3));
  check_against_reference<f32>({9, 96}, blocks(q2f, {32}, ScaleType::ue8m0));
  check_against_reference<f32>({9, 96}, blocks(q2s, {8}, ScaleType::f32));
}

TEST_CASE("any shape and any block give the reference's bytes") {
  const QuantScheme per_tensor;
  for (const Shape& shape : {Shape{7, 45}, Shape{5, 8}, Shape{3, 1}, Shape{0, 32}, Shape{4, 0}}) {
    check_against_reference<f32>(shape, blocks(QuantValue::q4f, {32}, ScaleType::f16));
    check_against_reference<f32>(shape, per_tensor);
  }
  check_against_reference<f32>({}, per_tensor);
  check_against_reference<f32>({300, 301},
                               per_tensor.with_value(QuantValue::q4s).per_tensor(ScaleType::f16));
  check_against_reference<f32>({3, 1024}, blocks(QuantValue::q8s, {512}, ScaleType::f32));
  check_against_reference<f32>({2, 50, 70}, blocks(QuantValue::q8s, {20, 32}, ScaleType::f16));
  check_against_reference<f32>({4, 6, 16}, blocks(QuantValue::q4f, {2, 16}, ScaleType::f16));
  check_against_reference<f32>({3, 2, 3, 4, 5, 6},
                               blocks(QuantValue::q2f, {2, 1, 3, 2, 4}, ScaleType::f32));
  check_against_reference<f32>({6, 8}, blocks(QuantValue::q8f, {3, 1}, ScaleType::f32));
}

TEST_CASE("a quantized tensor has the shapes of its values and scales") {
  const auto tensor = QuantizedTensor::empty(device(), {3, 40, 70},
                                             blocks(QuantValue::q4f, {16, 32}, ScaleType::f16));
  CHECK(tensor.shape() == Shape{3, 40, 70});
  CHECK(tensor.values_shape() == Shape{3, 40, 9});
  CHECK(tensor.scales_shape() == Shape{3, 3, 3});
  CHECK(QuantizedTensor::empty(device(), {4, 8}, QuantScheme{}).scales_shape() == Shape{1, 1});
  CHECK(tensor.scheme().name() == "q4f, f16 per 16x32");
}

TEST_CASE("no element is off by more than half a step, or one where it is clamped") {
  const auto input = random_between<f32>(4096, -1, 1);
  const QuantScheme scheme = blocks(QuantValue::q8s, {32}, ScaleType::f16);
  const QuantizedTensor tensor = quantize(device(), device().upload(input), {4096}, scheme);
  const auto scales = tensor.scales().as<f16>().read();
  const auto restored = dequantize(device(), tensor).read();
  f32 worst = 0;
  for (std::size_t i = 0; i < input.size(); ++i)
    worst = std::max(worst, std::abs(restored[i] - input[i]) / static_cast<f32>(scales[i / 32]));
  CHECK(worst <= 0.5001F);
}

TEST_CASE("zero blocks come back as zeros, and tiny ones as finite numbers") {
  std::vector<f32> input(64, 0);
  std::fill(input.begin() + 32, input.end(), 1e-6F);
  const auto tensor = quantize(device(), device().upload(input), {64},
                               blocks(QuantValue::q8s, {32}, ScaleType::f16));
  std::fill(input.begin() + 32, input.end(), 17 * 0x1p-24F);
  CHECK_SAME(dequantize(device(), tensor).read(), input);
}

TEST_CASE("calibration can be done apart, or left to the caller") {
  const QuantScheme scheme = blocks(QuantValue::q4f, {4}, ScaleType::f16);
  const auto input = device().upload(std::vector<f32>{1, -4, test::nan, infinity, 0, 0, 0, 0});
  CHECK_SAME(calibrate(device(), input, {8}, scheme).read(), {0.5, 0.125});
  const auto tensor = QuantizedTensor::empty(device(), {8}, scheme);
  quantize(device(), input, device().upload({0.3F, 1.0F}), tensor);
  const f32 stored = 0.300048828125F;
  CHECK_SAME(dequantize(device(), tensor).read(),
             {3 * stored, -8 * stored, 0, 7 * stored, 0, 0, 0, 0});
}

TEST_CASE("a scheme or a binding that makes no sense is refused") {
  const auto input = device().zeros<f32>(64);
  const QuantScheme scheme = blocks(QuantValue::q4f, {32}, ScaleType::f16);
  const auto tensor = QuantizedTensor::empty(device(), {64}, scheme);
  CHECK_REFUSED("needs 96 elements, but the buffer has 64",
                quantize(device(), input, {3, 32}, scheme));
  CHECK_REFUSED("needs 2 scales, but the buffer has 64", quantize(device(), input, input, tensor));
  CHECK_REFUSED("needs 64 elements, but the buffer has 3",
                dequantize(device(), tensor, device().zeros<f32>(3)));
  CHECK_REFUSED("needs 4 bytes of scales",
                QuantizedTensor(tensor.values(), tensor.scales().slice(0, 2), {64}, scheme));
  CHECK_REFUSED("has more axes than the shape",
                quantize(device(), input, {64}, blocks(QuantValue::q4f, {2, 2}, ScaleType::f16)));
  CHECK_REFUSED("extent is from 1", scheme.per_block({0}));
  CHECK_REFUSED("1 to 5 extents", scheme.per_block({}));
  CHECK_REFUSED("has too many elements",
                QuantizedTensor::empty(device(), {1UL << 40U, 1UL << 40U}, scheme));
  CHECK_REFUSED("no view of width 3", tensor.view(3));
}
