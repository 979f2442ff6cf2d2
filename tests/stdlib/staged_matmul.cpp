// Weights that go through shared memory, a K that cubes share, and a norm as the left operand.

#include "support/gguf_blocks.hpp"

using namespace test;

namespace {

template <class F>
TensorBuffer<F> random_matrix(std::size_t rows, std::size_t columns) {
  return {device().upload(random_between<F>(rows * columns, -1, 1, rows)), {rows, columns}};
}

WeightTensor random_blocks(GgufType type, const Shape& shape) {
  return {device().upload(ordinary_blocks(type, shape[0] * shape[1])), shape, type};
}

WeightTensor quantized(const QuantScheme& scheme, const Shape& shape) {
  return quantize(device(), random_matrix<f32>(shape[0], shape[1]).buffer(), shape, scheme);
}

/// Each row of `a` is 1 at a few places, so that a wrong weight is not lost among the others.
template <class F>
void check_product(const WeightTensor& weights, std::size_t rows, const MatmulConfig& config) {
  INFO(rows, " rows of ", name_of(dtype_of<F>), " by ", weights.format_name(), ' ',
       detail::to_string(weights.shape()), ", kernel ", static_cast<u32>(config.kernel));
  const std::size_t columns = weights.shape()[0];
  const std::size_t depth = weights.shape()[1];
  const auto left = tabulate<F>(rows * depth, [&](std::size_t i) {
    return i % depth % 13 == i / depth % 13 || i % depth + 1 == depth ? 1.0 : 0.0;
  });
  const TensorBuffer c = random_matrix<f32>(rows, columns);
  matmul(device(), TensorBuffer(device().upload(left), {rows, depth}), transposed(weights), c,
         {.config = config});
  const std::vector<f32> right = dequantize(device(), weights).read();
  const std::vector<f32> got = c.buffer().read();
  std::string wrong;
  for (std::size_t i = 0; i < got.size(); ++i) {
    f64 sum = 0;
    f64 size = 0;
    for (std::size_t k = 0; k < depth; ++k) {
      const f64 term = f64(left[i / columns * depth + k]) * right[i % columns * depth + k];
      sum += term;
      size += std::abs(term);
    }
    if (!(std::abs(got[i] - sum) <= size * (std::is_same_v<F, f16> ? 0x1p-10 : 0x1p-7)))
      wrong = "sum " + show(i) + " is " + show(got[i]) + ", not " + show(sum);
  }
  CHECK(wrong == "");
}

MatmulConfig staged(u32 rows, u32 planes, u32 split, u32 stages = 2, u32 parts = 1) {
  return {MatmulKernel::staged, rows, 48, planes, stages, 1, split, parts};
}

/// Signed codes of 8 bits under a scale and a minimum, in 26 bytes for 16.
BlockCodes own_codes(const BlockBytes& block, const Var<u32>& /*part*/, u32 lanes) {
  const Var<f32> scale = block.scalar<f32>(2);
  return {block.vector<i32>(10, 0, lanes / 4), -3, scale, block.scalar<f32>(6)};
}

Var<Vector<f32>> own_values(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return (cast<f32>(block.vector<i8>(10, part, lanes)) + 3) * block.scalar<f32>(2) -
         block.scalar<f32>(6);
}

} // namespace

TEST_CASE("every block format is staged, in rows of any alignment") {
  if (!HAS(async_loads)) return;
  for (const auto& [name, type] : gguf_types()) {
    for (const u32 rows : {2U, 4U})
      check_product<bf16>(random_blocks(type, {16, 512 + gguf_format(type).values}), rows,
                          staged(rows, 1, 1));
    if (!on_check()) check_product<f16>(random_blocks(type, {48, 4096}), 16, staged(16, 4, 2));
  }
  check_product<f16>(random_blocks(GgufType::q5_k, {17, 1536}), 1, staged(1, 2, 1, 1));
}

TEST_CASE("every scheme is staged, with scales of any reach") {
  if (!HAS(async_loads)) return;
  for (const auto& [name, scheme] : QuantScheme::presets()) {
    check_product<bf16>(quantized(scheme, {9, 544}), 2, staged(2, 1, 1));
    if (!on_check()) check_product<f16>(quantized(scheme, {160, 2048}), 9, staged(16, 4, 2));
  }
  const QuantScheme affine = QuantScheme{}.with_mode(QuantMode::affine);
  check_product<f16>(quantized(QuantScheme::fp8_block().per_block({3, 96}), {8, 288}), 1,
                     staged(1, 1, 1));
  check_product<bf16>(quantized(affine.per_block({16}), {5, 384}), 1, staged(1, 1, 1));
  check_product<f16>(quantized(affine, {5, 320}), 1, staged(1, 1, 1));
  check_product<bf16>(quantized(affine.with_value(QuantValue::q2f).per_block({32}), {6, 544}), 1,
                      staged(1, 2, 2));
  check_product<bf16>(
      quantized(QuantScheme{}.with_value(QuantValue::e5m2).per_block({640}), {3, 640}), 1,
      staged(1, 1, 1));
}

TEST_CASE("a user's codes are staged with their sign, their zero and their minimum") {
  if (!HAS(async_loads)) return;
  std::vector<u8> bytes = random_bits<u8>(std::size_t{16} * 26, 1);
  for (std::size_t start = 2; start < bytes.size(); start += 26) {
    const std::array factors{0.37F, static_cast<f32>(start) / 50};
    std::ranges::copy(std::bit_cast<std::array<u8, 8>>(factors), &bytes[start]);
  }
  const WeightTensor weights(device().upload(bytes), {8, 32},
                             BlockFormat{16, 26, 16, own_values, own_codes});
  for (const u32 rows : {2U, 4U}) check_product<bf16>(weights, rows, staged(rows, 1, 1));
}

TEST_CASE("the planes and the cubes of a cluster share K for a few rows") {
  if (!HAS(async_loads)) return;
  check_product<bf16>(random_matrix<bf16>(35, 904), 5, staged(8, 4, 2, 3));
  // The left operand is too large to stay.
  if (!on_check())
    check_product<bf16>(random_blocks(GgufType::q6_k, {200, 8448}), 16, staged(16, 4, 1));
  check_product<bf16>(random_matrix<bf16>(20, 3848), 17, staged(32, 2, 1));
  if (!HAS(clusters)) return;
  check_product<f16>(random_matrix<f16>(20, 648), 17, staged(32, 2, 1, 2, 4));
  check_product<bf16>(random_blocks(GgufType::q4_0, {24, 1056}), 2, staged(2, 2, 1, 1, 2));
}

TEST_CASE("cubes share K for many rows of weights, whether those are decoded first or not") {
  if (!HAS(async_mma)) return;
  // The last row is too small for `f16`, and is computed again.
  std::vector<f32> values = random_between<f32>(std::size_t{6} * 384, -1, 1);
  for (f32& value : std::span(values).last(384)) value *= 1e-9F;
  const WeightTensor weights =
      quantize(device(), device().upload(values), {6, 384}, QuantScheme::nf4());
  for (const u32 parts : {1U, 2U}) {
    check_product<f16>(weights, 9, {MatmulKernel::hopper_weights, 16, 64, 4, 2, 1, 1, parts});
    check_product<f16>(weights, 9, {MatmulKernel::hopper, 64, 32, 4, 2, 1, 1, parts});
  }
  CHECK_REFUSED(
      "none of them empty",
      check_product<f16>(weights, 9, {MatmulKernel::hopper_weights, 16, 64, 4, 2, 1, 1, 4}));
}

TEST_CASE("a norm as the left operand has the bits of a norm and a matmul") {
  const auto check = [](const WeightTensor& weights, std::size_t rows,
                        const std::optional<MatmulConfig>& config = {}) {
    INFO(rows, " rows by ", weights.format_name());
    const std::size_t depth = weights.shape()[1];
    const TensorBuffer x = random_matrix<f32>(rows, depth);
    const NormOptions<f32> norm{.weight = random_matrix<f32>(1, depth).buffer()};
    const TensorBuffer a = random_matrix<f16>(rows, depth);
    rms_norm(device(), x, 1, a.buffer(), norm);
    const TensorBuffer wanted = random_matrix<f32>(rows, weights.shape()[0]);
    const TensorBuffer got = random_matrix<f32>(rows, weights.shape()[0]);
    const MatmulOptions options{
        .config = config.value_or(matmul_configs(device(), a, transposed(weights), got).at(0))};
    matmul(device(), a, transposed(weights), wanted, options);
    matmul(device(), rms_normed<f16>(x, norm), transposed(weights), got, options);
    CHECK_SAME(got.buffer().read(), wanted.buffer().read());
  };
  check(random_blocks(GgufType::q8_0, {8, 288}), 1);
  check(random_matrix<f16>(5, 136), 3);
  check(random_matrix<f16>(5, 16), 40);
  std::vector<f32> tiny = random_between<f32>(256, -1e-9, 1e-9);
  check(quantize(device(), device().upload(tiny), {2, 128}, QuantScheme::nf4()), 2);

  if (device().features().async_loads) {
    for (const std::size_t rows : {1U, 2U})
      check(random_matrix<f16>(16, 1024), rows, {{MatmulKernel::staged, 2, 16, 6, 2, 1, 2, 1}});
  }

  const TensorBuffer x = random_matrix<f32>(1, 64);
  const TensorBuffer square = random_matrix<f16>(64, 64);
  const TensorBuffer apart = random_matrix<f32>(1, 64);
  matmul(device(), rms_normed<f16>(x), transposed(square), apart);
  matmul(device(), rms_normed<f16>(x), transposed(square), x);
  CHECK_SAME(x.buffer().read(), apart.buffer().read());
  CHECK_REFUSED(
      "the weight needs 64",
      matmul(device(), rms_normed<f16>(x, {.weight = device().zeros<f32>(3)}), square, apart));
}

TEST_CASE("a norm before a few rows takes no launch of its own") {
  const auto kernels = inspect(Target{"sm_90a"}, [](const Device& gpu) {
    const TensorBuffer x(gpu.empty<f32>(4096), {1, 4096});
    for (const std::size_t rows : {4096U, 5120U, 28672U}) {
      const auto weights = QuantizedTensor::empty(gpu, {rows, 4096}, QuantScheme::int4());
      matmul(gpu, rms_normed<bf16>(x), transposed(weights),
             TensorBuffer(gpu.empty<bf16>(rows), {1, rows}));
    }
  });
  CHECK(kernels.size() == 3);
}

TEST_CASE("stack_rows keeps every value, and refuses what it cannot keep") {
  const auto check = [](const WeightTensor& first, const WeightTensor& second) {
    std::vector<f32> wanted = dequantize(device(), first).read();
    std::ranges::copy(dequantize(device(), second).read(), std::back_inserter(wanted));
    const WeightTensor both = stack_rows(device(), {first, second});
    CHECK_SAME(dequantize(device(), both).read(), wanted);
  };
  const QuantScheme tiles = QuantScheme{}.with_mode(QuantMode::affine).per_block({2, 16});
  check(random_blocks(GgufType::q5_0, {3, 64}), random_blocks(GgufType::q5_0, {2, 64}));
  check(random_matrix<f16>(3, 5), random_matrix<f16>(1, 5));
  check(quantized(tiles, {4, 32}), quantized(tiles, {3, 32}));
  CHECK_REFUSED("whole blocks of 2 rows",
                check(quantized(tiles, {3, 32}), quantized(tiles, {3, 32})));
  CHECK_REFUSED("one global factor", check(quantized(QuantScheme::nvfp4(), {1, 16}),
                                           quantized(QuantScheme::nvfp4(), {2, 16})));
  CHECK_REFUSED("one format", check(random_matrix<f16>(3, 5), random_matrix<f32>(1, 5)));
  CHECK_REFUSED("one number of columns", check(random_matrix<f16>(3, 5), random_matrix<f16>(1, 4)));
}
