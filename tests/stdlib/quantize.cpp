#include "support/seeds.hpp"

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

std::size_t volume(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

template <class F>
void check_against_reference(const std::vector<F>& input, const Shape& shape,
                             const QuantScheme& scheme,
                             const reference::Calibration& choices = {}) {
  INFO(scheme.name(), " on ", detail::to_string(shape),
       std::string(choices.search ? ", searching" : ""));
  const std::vector<f32> floats(input.begin(), input.end());
  const QuantizedBytes wanted = reference::quantize(floats, shape, scheme, choices);
  Calibration calibration{.range = choices.range,
                          .global = choices.global,
                          .search = choices.search,
                          .rule = choices.rule};
  if (choices.scales) calibration.scales = device().upload(*choices.scales);
  const QuantizedTensor tensor =
      quantize(device(), device().upload(input), shape, scheme, calibration);
  const QuantizedBytes got = tensor.read();
  CHECK_SAME(got.global, wanted.global);
  CHECK_SAME(got.scales, wanted.scales);
  CHECK_SAME(got.zero_points, wanted.zero_points);
  CHECK_SAME(got.values, wanted.values);
  const auto restored = reference::dequantize(wanted, shape, scheme);
  CHECK_SAME(dequantize<F>(device(), tensor).read(),
             std::vector<F>(restored.begin(), restored.end()));
  CHECK(std::equal(floats.begin(), floats.end(), restored.begin(), [](f32 before, f32 after) {
    return !std::isfinite(before) || !std::isnan(after);
  }));
}

template <class F>
void check_against_reference(const Shape& shape, const QuantScheme& scheme) {
  check_against_reference(awkward_weights<F>(volume(shape)), shape, scheme);
}

/// Any scheme, with a shape, data and a calibration for it.
class RandomCase {
public:
  explicit RandomCase(u64 seed) : random_(seed) {}

  void check() {
    const std::size_t rank = below(4);
    Shape shape =
        tabulate<std::size_t>(rank, [&](std::size_t) { return one_of({1, 2, 3, 5, 8, 12}); });
    if (rank != 0 && below(2) == 0) shape.back() = one_of({16, 32, 64, 96, 128, 70});
    const QuantScheme scheme = any_scheme(rank);
    reference::Calibration choices{.search = below(5) == 0};
    if (scheme.global_type() && below(4) == 0)
      choices.global = std::ldexp(1.3F, static_cast<int>(below(40)) - 30);
    if (below(6) == 0) {
      choices.scales =
          any_data(volume(QuantizedTensor::empty(device(), shape, scheme).scales_shape()));
      std::replace_if(
          choices.scales->begin(), choices.scales->end(), [](f32 x) { return std::isnan(x); },
          0.0F);
    } else if (scheme.block().empty() && below(3) == 0) {
      choices.range = {-0.3F, 1.0F};
    }
    const std::vector<f32> data = any_data(volume(shape));
    if (below(4) == 0)
      return check_against_reference(std::vector<bf16>(data.begin(), data.end()), shape, scheme,
                                     choices);
    check_against_reference(data, shape, scheme, choices);
  }

private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  std::size_t one_of(std::initializer_list<std::size_t> choices) {
    return std::data(choices)[below(choices.size())];
  }
  ScaleType any_scale() { return static_cast<ScaleType>(below(5)); }

  QuantScheme any_scheme(std::size_t rank) {
    QuantScheme scheme = QuantScheme{}.with_value(static_cast<QuantValue>(below(9)));
    QuantStore store = QuantStore::packed_u32;
    if (scheme.bits() == 8 && below(2) == 0) store = QuantStore::native;
    if (scheme.value() == QuantValue::e2m1 && below(2) == 0) store = QuantStore::packed_native;
    scheme =
        scheme.with_store(store, rank > 1 && below(3) == 0 ? static_cast<u32>(below(rank)) : 0);
    const std::size_t mode = below(4);
    if (mode == 0 && scheme.is_integer()) scheme = scheme.with_mode(QuantMode::affine);
    if (mode == 1) {
      auto table = random_between<f32>(std::size_t{1} << scheme.bits(), -0.7, 0.6, random_());
      if (below(2) == 0) std::sort(table.begin(), table.end());
      scheme = scheme.with_mode(QuantMode::lookup).with_table(table);
    }
    if (rank == 0 || below(5) == 0) return scheme.per_tensor(any_scale());
    const Shape block =
        tabulate<std::size_t>(below(2) == 0 ? 1 : 1 + below(rank),
                              [&](std::size_t) { return one_of({1, 3, 4, 8, 16, 16, 32, 32}); });
    scheme = scheme.per_block(block, any_scale());
    return below(3) == 0 ? scheme.per_tensor(any_scale()) : scheme;
  }

  /// Stretches of ordinary, zero, tiny, subnormal and huge numbers, and of ties, with outliers.
  std::vector<f32> any_data(std::size_t count) {
    constexpr std::array sizes{1.0F, 1.0F, 0.0F, 1e-6F, 1e-38F, 3e-43F, 1e38F, 0.5F};
    const std::array special{test::nan, infinity, -infinity, 6e4F, Limits<f32>::max(), -0.0F};
    auto values = random_between<f32>(count, -3, 3, random_());
    const std::size_t stretch = one_of({7, 32, 64, 100000});
    const bool has_outliers = below(2) == 0;
    f32 size = 1;
    for (std::size_t i = 0; i < count; ++i) {
      if (i % stretch == 0) size = sizes.at(below(sizes.size()));
      values[i] = size * (size == 0.5F ? std::round(values[i] * 5) : values[i]);
      if (has_outliers && below(40) == 0) values[i] = special.at(below(special.size()));
    }
    return values;
  }

  std::mt19937_64 random_;
};

f64 squared_error(const std::vector<f32>& input, const QuantScheme& scheme,
                  const Calibration& calibration = {}) {
  const auto restored = dequantize(device(), quantize(device(), device().upload(input),
                                                      {input.size()}, scheme, calibration))
                            .read();
  f64 sum = 0;
  for (std::size_t i = 0; i < input.size(); ++i) sum += std::pow(restored[i] - input[i], 2);
  return sum;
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

TEST_CASE("every preset gives the reference's bytes, on whole and on partial blocks") {
  for (const auto& [name, scheme] : QuantScheme::presets()) {
    check_against_reference<f32>({scheme.block().size() == 2 ? 130U : 5U, 256}, scheme);
    check_against_reference<bf16>({3, 141}, scheme);
  }
  const QuantScheme tiles = blocks(QuantValue::q4f, {16, 32}, ScaleType::f16);
  check_against_reference<f16>({2, 32, 72}, tiles.with_mode(QuantMode::affine));
}

TEST_CASE("a quotient beside a tie rounds as the reference's does") {
  for (const QuantValue value :
       {QuantValue::q8s, QuantValue::q4s, QuantValue::e4m3, QuantValue::e5m2, QuantValue::e2m1}) {
    const QuantScheme scheme = blocks(value, {8}, ScaleType::f32);
    // The ties of all of them have at most eight digits. Each block has one beside its greatest.
    std::vector<f32> input;
    for (const f32 scale : random_between<f32>(12, 0.5, 4)) {
      for (u32 tie = std::bit_cast<u32>(0x1p-18F); std::bit_cast<f32>(tie) < scheme.max_value();
           tie += 1U << 16U) {
        const u32 near = std::bit_cast<u32>(std::bit_cast<f32>(tie) * scale);
        const auto off = static_cast<u32>(input.size() / 8 % 5) - 2;
        input.insert(input.end(), {scheme.max_value() * scale, -std::bit_cast<f32>(near + off)});
        input.resize(input.size() + 6);
      }
    }
    check_against_reference(input, {input.size()}, scheme);
  }
}

TEST_CASE("random schemes, shapes and awkward values give the reference's bytes") {
  for_each_seed(60, [](u64 seed) { RandomCase(seed).check(); });
}

TEST_CASE("format version 1 has these bytes for the other stores, modes and levels") {
  const auto bytes = [](const std::vector<f32>& input, const Shape& shape,
                        const QuantScheme& scheme) {
    return quantize(device(), device().upload(input), shape, scheme).read();
  };
  CHECK(bytes({6, -0.5F, 3}, {3}, QuantScheme::mxfp4()) == QuantizedBytes{{0x97, 0x05}, {127}});
  CHECK(bytes({2688, 448}, {2}, QuantScheme::nvfp4()) ==
        QuantizedBytes{{0x27}, {0x7E}, {0, 0, 0x80, 0x3F}});
  CHECK(bytes({448, test::nan, -infinity}, {3}, QuantScheme::mxfp8()) ==
        QuantizedBytes{{0x7E, 0x7F, 0xFE}, {127}});
  CHECK(bytes({-2, 0, 2, 0.5F}, {4}, QuantScheme::nf4()) ==
        QuantizedBytes{{0x70, 0xAF, 0, 0}, {0, 0, 0, 0x40}});
  const QuantScheme q4 = QuantScheme{}.with_value(QuantValue::q4f).per_tensor(ScaleType::ue8m0);
  CHECK(bytes({-3, 12, 0}, {3}, q4.with_mode(QuantMode::affine)) ==
        QuantizedBytes{{0x78, 0x0B, 0, 0}, {127}, {}, {0xFB}});
  CHECK(bytes({1, 2, 3, -8}, {2, 2}, q4.with_store(QuantStore::packed_u32, 1)) ==
        QuantizedBytes{{0x31, 0, 0, 0, 0x82, 0, 0, 0}, {127}});
}

TEST_CASE("a search and a zero point each lower the error") {
  const auto input = random_between<f32>(2048, -1, 1);
  for (const QuantScheme& scheme : {QuantScheme::int4(), QuantScheme::nvfp4(), QuantScheme::nf4()})
    CHECK(squared_error(input, scheme, {.search = true}) < 0.95 * squared_error(input, scheme));
  const auto positive = random_between<f32>(2048, 0, 1);
  CHECK(squared_error(positive, QuantScheme::int4().with_mode(QuantMode::affine)) <
        0.4 * squared_error(positive, QuantScheme::int4()));
}

TEST_CASE("a quantized tensor has the shapes of its values and scales") {
  const auto tensor = QuantizedTensor::empty(device(), {3, 40, 70},
                                             blocks(QuantValue::q4f, {16, 32}, ScaleType::f16));
  CHECK(tensor.shape() == Shape{3, 40, 70});
  CHECK(tensor.values_shape() == Shape{3, 40, 9});
  CHECK(tensor.scales_shape() == Shape{3, 3, 3});
  CHECK(QuantizedTensor::empty(device(), {4, 8}, QuantScheme{}).scales_shape() == Shape{1, 1});
  const auto native = QuantizedTensor::empty(device(), {130, 7}, QuantScheme::fp8_block());
  CHECK(native.values_shape() == Shape{130, 7});
  CHECK(native.scales_shape() == Shape{2, 1});
  CHECK(QuantScheme::nvfp4().name() == "e2m1 in pairs, ue4m3 per 16, f32 per tensor");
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
  quantize(device(), input, tensor, {.scales = device().upload({0.3F, 1.0F})});
  const f32 stored = 0.300048828125F;
  CHECK_SAME(dequantize(device(), tensor).read(),
             {3 * stored, -8 * stored, 0, 7 * stored, 0, 0, 0, 0});
  const auto ranged =
      quantize(device(), input, {8}, QuantScheme{}, {.range = std::pair(-1.0F, 1.0F)});
  CHECK_SAME(ranged.scales().as<f32>().read(), {1.0F / 128});
}

TEST_CASE("a scheme or a binding that makes no sense is refused") {
  const auto input = device().zeros<f32>(64);
  const QuantScheme scheme = blocks(QuantValue::q4f, {32}, ScaleType::f16);
  const auto tensor = QuantizedTensor::empty(device(), {64}, scheme);
  CHECK_REFUSED("needs 96 elements, but the buffer has 64",
                quantize(device(), input, {3, 32}, scheme));
  CHECK_REFUSED("needs 2 scales, but the buffer has 64",
                quantize(device(), input, tensor, {.scales = input}));
  CHECK_REFUSED("a range is for the whole tensor",
                quantize(device(), input, tensor, {.range = std::pair(0.0F, 1.0F)}));
  CHECK_REFUSED("has no global level", quantize(device(), input, tensor, {.global = 1.0F}));
  const auto refusal_of = [&](const QuantScheme& other) {
    return refusal([&] { quantize(device(), input, {64}, other); });
  };
  CHECK_CONTAINS(refusal_of(scheme.with_table(iota<f32>(16))), "has a table without lookup");
  CHECK_CONTAINS(refusal_of(QuantScheme::nf4().with_table(iota<f32>(15))),
                 "needs a table of 16 entries, but has 15");
  CHECK_CONTAINS(refusal_of(scheme.with_mode(QuantMode::lookup)),
                 "needs a table of 16 entries, but has 0");
  CHECK_CONTAINS(refusal_of(scheme.with_store(QuantStore::native)), "needs 8-bit values");
  CHECK_CONTAINS(refusal_of(scheme.with_store(QuantStore::packed_native)), "only e2m1");
  CHECK_CONTAINS(refusal_of(scheme.with_store(QuantStore::packed_u32, 1)), "has no axis 1");
  CHECK_CONTAINS(refusal_of(QuantScheme::mxfp8().with_mode(QuantMode::affine)),
                 "need integer values");
  CHECK_REFUSED("a table holds normal numbers", scheme.with_table({1, test::nan}));
  CHECK_REFUSED("needs 4 bytes for its global level",
                QuantizedTensor(device(), tensor.buffers(), {64}, scheme.per_tensor()));
  CHECK_REFUSED("needs 64 elements, but the buffer has 3",
                dequantize(device(), tensor, device().zeros<f32>(3)));
  CHECK_REFUSED(
      "needs 4 bytes of scales",
      QuantizedTensor(device(), {tensor.values(), tensor.scales().slice(0, 2)}, {64}, scheme));
  CHECK_REFUSED("has more axes than the shape",
                quantize(device(), input, {64}, blocks(QuantValue::q4f, {2, 2}, ScaleType::f16)));
  CHECK_REFUSED("extent is from 1", scheme.per_block({0}));
  CHECK_REFUSED("1 to 5 extents", scheme.per_block({}));
  CHECK_REFUSED("has too many elements",
                QuantizedTensor::empty(device(), {1UL << 40U, 1UL << 40U}, scheme));
  CHECK_REFUSED("no view of width 3", tensor.view(3));
}

TEST_CASE("a tensor with strides is quantized as its contiguous copy is") {
  const TensorBuffer stored(device().upload(random_between<f32>(300, -1, 1)), {4, 64});
  const QuantScheme scheme = QuantScheme{}.per_block({4});
  for (const TensorBuffer<f32>& tensor : {stored, transposed(stored)}) {
    const std::vector<f32> values = into_contiguous(device(), tensor).buffer().read();
    CHECK(quantize(device(), tensor, scheme).read() ==
          reference::quantize(values, tensor.shape(), scheme));
  }
}

TEST_CASE("other tools' scale rules give the reference's bytes") {
  const Shape shape{10, 160};
  const auto ordinary = random_between<f32>(1600, -3, 3);
  for (const std::vector<f32>& input : {ordinary, awkward_weights<f32>(1600)}) {
    check_against_reference(input, shape, QuantScheme::nvfp4(), {.rule = ScaleRule::modelopt});
    check_against_reference(input, shape, QuantScheme::nvfp4(),
                            {.global = 1e-4F, .rule = ScaleRule::modelopt});
    check_against_reference(input, shape, QuantScheme::mxfp4(), {.rule = ScaleRule::ocp});
    check_against_reference(input, shape, QuantScheme::mxfp8(), {.rule = ScaleRule::ocp});
  }
  check_against_reference(std::vector<f32>(1600), shape, QuantScheme::nvfp4(),
                          {.rule = ScaleRule::modelopt});

  // 7 lies between 4 and 8, so OCP's scale is 1 and it saturates. Rounding up gives a scale of 2.
  const auto back = [](const QuantScheme& scheme, const Calibration& calibration) {
    const Buffer<f32> input = device().upload({7.0F, 0.5F});
    return dequantize(device(), quantize(device(), input, {2}, scheme, calibration)).read();
  };
  CHECK_SAME(back(QuantScheme::mxfp4(), {.rule = ScaleRule::ocp}), {6, 0.5F});
  CHECK_SAME(back(QuantScheme::mxfp4(), {}), {8, 0});
  CHECK_REFUSED("needs NVFP4's values", back(QuantScheme::mxfp4(), {.rule = ScaleRule::modelopt}));
  CHECK_REFUSED("needs small floats", back(QuantScheme::int4(), {.rule = ScaleRule::ocp}));
  CHECK_REFUSED("only ScaleRule::round_up",
                back(QuantScheme::mxfp4(), {.search = true, .rule = ScaleRule::ocp}));
}
