// Quantization and quantized matmul, at the ends of their ranges.

#include "support/test.hpp"

#include <cstring>

using namespace test;

namespace {

QuantScheme with_f16_scales(QuantValue value) {
  return QuantScheme{}.with_value(value).per_block({32}, ScaleType::f16);
}

std::vector<QuantScheme> schemes() {
  std::vector<QuantScheme> all{
      with_f16_scales(QuantValue::q8s), QuantScheme{}.with_value(QuantValue::q4f).per_block({32}),
      QuantScheme::int4().with_mode(QuantMode::affine).per_block({64}, ScaleType::bf16),
      QuantScheme::nf4().per_block({16}, ScaleType::ue8m0)};
  for (const auto& [name, scheme] : QuantScheme::presets()) all.push_back(scheme);
  return all;
}

template <class F>
void check_round_trip(const QuantScheme& scheme, f64 largest, const Shape& shape) {
  INFO(scheme.name(), " of ", name_of(dtype_of<F>), ' ', detail::to_string(shape));
  std::vector<F> values = random_between<F>(shape[0] * shape[1], -largest, largest);
  values[0] = F(-largest);
  values[shape[1]] = F(largest);
  const QuantizedTensor packed = quantize(device(), device().upload(values), shape, scheme);
  const auto floats = tabulate<f32>(values.size(), [&](std::size_t i) { return values[i]; });
  CHECK(packed.read() == reference::quantize(floats, shape, scheme));
  const std::vector<F> back = dequantize<F>(device(), packed).read();
  int wrong = 0;
  for (std::size_t i = 0; i < back.size(); ++i) {
    // Scales of f16 cannot reach the larger types.
    const f64 allowed =
        scheme.scale_type() == ScaleType::f16 && largest > 1e6 ? largest : largest / 2;
    if (!(std::abs(f64(back[i]) - f64(values[i])) <= allowed)) ++wrong;
  }
  CHECK(wrong == 0);
}

/// The kernels that can take transposed weights, on any device with planes of 32.
template <class F, class Weights>
std::vector<MatmulConfig> kernels_for(const TensorBuffer<F>& a, const Weights& weights,
                                      const TensorBuffer<f32>& c) {
  std::vector<MatmulConfig> all = matmul_configs(device(), a, transposed(weights), c);
  if (device().features().plane_dim == 32) {
    all.push_back({MatmulKernel::few_rows, 8, 16, 2, 1, 1, 2});
    all.push_back({MatmulKernel::tiled, 32, 32, 2});
  }
  std::ranges::sort(all, {}, &MatmulConfig::kernel);
  all.erase(std::ranges::unique(all, {}, &MatmulConfig::kernel).begin(), all.end());
  return all;
}

/// The manual's bound. Each row of `a` has a random magnitude, and zeros in most blocks, so that a
/// small block is not hidden by a large one.
template <class F, class Weights>
void check_bound(const Weights& weights, const std::vector<f32>& values, std::size_t block,
                 std::mt19937& random) {
  constexpr std::size_t rows = 7;
  const std::size_t columns = weights.shape()[0];
  const std::size_t depth = weights.shape()[1];
  const auto left = tabulate<F>(rows * depth, [&](std::size_t i) {
    const std::size_t row = i / depth;
    if (row != 0 && i % depth / block != row % (depth / block)) return 0.0;
    return std::ldexp(1 + static_cast<f64>(random() % 1000) / 1000, static_cast<int>(3 * row) - 12);
  });
  const TensorBuffer a(device().upload(left), {rows, depth});
  const TensorBuffer c(device().empty<f32>(rows * columns), {rows, columns});
  for (const MatmulConfig& config : kernels_for(a, weights, c)) {
    INFO(name_of(dtype_of<F>), ", kernel ", static_cast<u32>(config.kernel));
    fill(device(), c.buffer(), -1);
    matmul(device(), a, transposed(weights), c, {.config = config});
    const std::vector<f32> got = c.buffer().read();
    std::string wrong;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const std::span line = std::span(values).subspan(i % columns * depth, depth);
      f64 sum = 0;
      f64 size = 0;
      for (std::size_t k = 0; k < depth; ++k) {
        const auto [least, most] = std::ranges::minmax(line.subspan(k / block * block, block));
        sum += f64(left[i / columns * depth + k]) * line[k];
        size += f64(left[i / columns * depth + k]) * std::max(most, -least);
      }
      const f64 flushed = device().features().subnormals ? 0x1p-140 : 0x1p-108;
      const f64 allowed = size * (std::is_same_v<F, f16> ? 0x1p-8 : 0x1p-6) + flushed;
      if (size < 0x1p127 && !(std::abs(got[i] - sum) <= allowed))
        wrong = "sum " + show(i) + " is " + show(got[i]) + ", not " + show(sum);
    }
    CHECK(wrong == "");
  }
}

/// The first row is ordinary. The next have one magnitude each, and the last one for each block.
int exponent_for(std::size_t row, std::mt19937& random) {
  constexpr std::array fixed{0, -10, -17, -21, -25, -31, -60, -126, 7, 15, 20, 100};
  return row < fixed.size() ? fixed.at(row) : static_cast<int>(random() % 90) - 60;
}

} // namespace

TEST_CASE("finite numbers come back finite in their own type") {
  for (const QuantScheme& scheme : schemes()) check_round_trip<f16>(scheme, 65504, {2, 128});
  for (const QuantScheme& scheme : {QuantScheme::mxfp4(), with_f16_scales(QuantValue::q8s),
                                    QuantScheme::nf4().per_block({16}, ScaleType::ue8m0)}) {
    check_round_trip<f16>(scheme, 60000, {2, 35});
    check_round_trip<bf16>(scheme, 0x1.FEp127, {2, 128});
    check_round_trip<f32>(scheme, Limits<f32>::max(), {2, 128});
  }
}

TEST_CASE("stored bytes that overflow a type decode as they always have") {
  // 4 times 2^14.
  const QuantizedBytes bytes{std::vector<u8>(16, 0x66), {127 + 14}};
  const auto stored = QuantizedTensor::upload(device(), bytes, {32}, QuantScheme::mxfp4());
  CHECK_SAME(dequantize(device(), stored).read(), std::vector(32, 65536.0F));
  CHECK_SAME(dequantize<f16>(device(), stored).read(), std::vector(32, f16(infinity)));
}

TEST_CASE("a block of zeros affects no other block") {
  const QuantScheme two_levels = with_f16_scales(QuantValue::q4f).per_tensor();
  for (const QuantScheme& scheme : {QuantScheme::nvfp4(), two_levels}) {
    for (const std::size_t length : {64U, 50U}) {
      std::vector<f32> values = random_between<f32>(length, -1e-7, 1e-7);
      const auto round_trip = [&](bool gives_scales) {
        const Buffer<f32> input = device().upload(values);
        const Shape shape{values.size() / length, length};
        Calibration calibration;
        if (gives_scales) calibration.scales = calibrate(device(), input, shape, scheme);
        return dequantize(device(), quantize(device(), input, shape, scheme, calibration)).read();
      };
      std::vector<f32> wanted = round_trip(false);
      values.resize(2 * length);
      wanted.resize(2 * length);
      CHECK_SAME(round_trip(false), wanted);
      CHECK_SAME(round_trip(true), wanted);
    }
  }
}

TEST_CASE("quantized matmul keeps its bound for scales of any size") {
  std::mt19937 random(7);
  const Shape shape{20, 256};
  for (const QuantScheme& scheme : schemes()) {
    INFO(scheme.name());
    const std::size_t block = scheme.block().back();
    std::vector<f32> values = random_between<f32>(shape[0] * shape[1], -1, 1);
    // Rows share the scales of a square block, and the range under a global factor is short.
    const bool is_shared = scheme.block().size() > 1 || scheme.global_type();
    for (std::size_t first = 0; first < values.size(); first += block) {
      const int exponent = is_shared ? -30 - static_cast<int>(first / block % 2 * 8)
                                     : exponent_for(first / shape[1], random);
      for (f32& x : std::span(values).subspan(first, block)) x = std::ldexp(x, exponent);
    }
    const QuantizedBytes bytes = reference::quantize(values, shape, scheme);
    const auto weights = QuantizedTensor::upload(device(), bytes, shape, scheme);
    values = reference::dequantize(bytes, shape, scheme);
    check_bound<f16>(weights, values, block, random);
    if (scheme.bits() == 4 && scheme.scale_type() == ScaleType::f32)
      check_bound<bf16>(weights, values, block, random);
  }
}

TEST_CASE("matmul of GGUF blocks keeps its bound for scales of any size") {
  std::mt19937 random(8);
  const Shape shape{20, 256};
  for (const GgufType type : {GgufType::q4_k, GgufType::q8_0, GgufType::mxfp4}) {
    const BlockFormat format = gguf_format(type);
    const std::size_t blocks = shape[0] * shape[1] / format.values;
    std::vector<u8> bytes = random_bits<u8>(blocks * format.bytes, 2);
    for (std::size_t i = 0; i < blocks; ++i) {
      const int exponent = exponent_for(i * format.values / shape[1], random);
      const f16 scale(std::ldexp(1.25, std::clamp(exponent, -24, 15)));
      for (std::size_t at = 0; at < (type == GgufType::q4_k ? 4U : 2U); at += 2)
        std::memcpy(&bytes[i * format.bytes + at], &scale, sizeof scale);
      if (type == GgufType::mxfp4) bytes[i * format.bytes] = static_cast<u8>(127 + exponent);
    }
    check_bound<f16>(gguf_view(device().upload(bytes), shape, type),
                     reference::dequantize(bytes, type), format.values, random);
  }
}

TEST_CASE("matmul takes a view of another type") {
  std::mt19937 random(9);
  const auto stored = tabulate<bf16>(std::size_t{14} * 128, [&](std::size_t i) {
    return std::ldexp(1 + static_cast<f64>(i % 8) / 8, exponent_for(i / 128 % 12, random));
  });
  const auto view = view_of(TensorBuffer(device().upload(stored), {14, 128}));
  const auto values = tabulate<f32>(stored.size(), [&](std::size_t i) { return stored[i]; });
  check_bound<f16>(view, values, 8, random);
  const TensorBuffer ones(device().upload(std::vector(128, 1.0F)), {1, 128});
  CHECK(matmul(device(), ones, transposed(view)).buffer().read()[0] == 16 * 11.5F);
}

TEST_CASE("transposed exchanges the last two axes of quantized weights") {
  const Shape shape{3, 4, 32};
  const auto values = tabulate<f32>(384, [](std::size_t i) { return i / 32 % 5 * (i % 2); });
  const QuantizedTensor weights =
      quantize(device(), device().upload(values), shape, QuantScheme::mxfp4());
  const TensorBuffer a(device().upload(std::vector(64, bf16(1))), {2, 1, 1, 32});
  const TensorBuffer<bf16> c = matmul(device(), a, transposed(weights));
  CHECK(c.shape() == Shape{2, 3, 1, 4});
  CHECK_SAME(c.buffer().read(), tabulate<bf16>(24, [](std::size_t i) { return i % 12 % 5 * 16; }));
}
