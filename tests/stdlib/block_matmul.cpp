// The readers that take weights past their views: those of a CPU, and those of tensor cores.

#include "support/gguf_blocks.hpp"

using namespace test;

namespace {

/// A device on which the CPU's kernels run.
Device like_cpu() { return on_check() ? Device::open("check:8") : device(); }
bool has_cpu_kernels() {
  return has(device().name() == "cpu" || device().name() == "check:32", "a CPU's kernels");
}

template <class F = f32>
TensorBuffer<F> random_matrix(const Device& on, std::size_t rows, std::size_t columns) {
  return {on.upload(random_between<F>(rows * columns, -1, 1, rows)), {rows, columns}};
}

WeightTensor random_blocks(const Device& on, GgufType type, const Shape& shape) {
  return {on.upload(ordinary_blocks(type, shape[0] * shape[1])), shape, type};
}

/// 16 values in 17 bytes. The first says whether the others are read at all, and in which order.
Var<Vector<f32>> decode_branching(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> kind = block.scalar<u8>(0);
  std::vector<Var<f32>> values(lanes);
  for (u32 i = 0; i < lanes; ++i)
    cube_if (kind % 3 != 0)
      values[i] = cast<f32>(block.scalar<i8>(1, (part * lanes + i + kind) % 16));
  return concat(values);
}

WeightTensor branching_blocks(const Device& on, const Shape& shape) {
  return {on.upload(random_bits<u8>(shape[0] * shape[1] / 16 * 17, 1)), shape,
          BlockFormat{16, 17, 4, decode_branching}};
}

/// The default kernel has the bits of sums in order, which `plain` has.
void check_in_order(const WeightTensor& weights, std::size_t rows) {
  INFO(rows, " rows by ", weights.format_name(), ' ', detail::to_string(weights.shape()));
  const std::size_t columns = weights.shape()[0];
  const std::size_t depth = weights.shape()[1];
  const TensorBuffer a = random_matrix(like_cpu(), rows, depth);
  const TensorBuffer c = matmul(like_cpu(), a, transposed(weights));
  CHECK(matmul_configs(like_cpu(), a, transposed(weights), c).at(0).kernel ==
        (rows <= 8 ? MatmulKernel::streamed : MatmulKernel::blocked));
  const std::vector<f32> left = a.buffer().read();
  const std::vector<f32> right = dequantize(like_cpu(), weights).read();
  CHECK_SAME(c.buffer().read(), tabulate<f32>(c.size(), [&](std::size_t i) {
               f32 sum = 0;
               for (std::size_t k = 0; k < depth; ++k)
                 sum = std::fma(left[i / columns * depth + k], right[i % columns * depth + k], sum);
               return sum;
             }));
}

/// Within `tolerance` times the sum of the terms' magnitudes.
template <class F>
void check_near(const std::vector<f32>& got, const std::vector<F>& left,
                const std::vector<f32>& right, std::size_t depth, f64 tolerance) {
  const std::size_t columns = right.size() / depth;
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    f64 sum = 0;
    f64 size = 0;
    for (std::size_t k = 0; k < depth; ++k) {
      const f64 term =
          static_cast<f64>(left[i / columns * depth + k]) * right[i % columns * depth + k];
      sum += term;
      size += std::abs(term);
    }
    wrong += std::abs(got[i] - sum) <= tolerance * size ? 0U : 1U;
  }
  CHECK(wrong == 0);
}

template <class F>
void check_few_rows(const WeightTensor& weights) {
  INFO(weights.format_name(), ' ', detail::to_string(weights.shape()));
  const TensorBuffer a = random_matrix<F>(device(), 2, weights.shape()[1]);
  const TensorBuffer c = random_matrix(device(), 2, weights.shape()[0]);
  MatmulOptions options;
  if (!device().features().mma_f16) options.config = {MatmulKernel::few_rows, 8, 32, 4, 1, 2, 2};
  matmul(device(), a, transposed(weights), c, options);
  check_near(c.buffer().read(), a.buffer().read(), dequantize(device(), weights).read(),
             weights.shape()[1], std::is_same_v<F, f16> ? 0x1p-11 : 0x1p-8);
}

} // namespace

TEST_CASE("a CPU streams every block format, and sums in order") {
  if (!has_cpu_kernels()) return;
  for (const auto& [name, type] : gguf_types())
    check_in_order(random_blocks(like_cpu(), type, {19, 256 + gguf_format(type).values}), 1);
  check_in_order(random_blocks(like_cpu(), GgufType::q6_k, {67, 512}), 3);
  check_in_order(random_blocks(like_cpu(), GgufType::q5_0, {35, 288}), 9);
  check_in_order(branching_blocks(like_cpu(), {21, 48}), 2);
}

TEST_CASE("a CPU sums in order where dense rows lie a power of 2 apart") {
  if (!has_cpu_kernels()) return;
  const std::size_t columns = 16 * like_cpu().features().processors + 3;
  const TensorBuffer whole = random_matrix(like_cpu(), columns, 512);
  for (const std::size_t depth : {5U, 12U, 283U}) {
    const TensorBuffer a = random_matrix(like_cpu(), 1, depth);
    const TensorBuffer b(whole.buffer(), {depth, columns}, {1, 512});
    const TensorBuffer wanted = random_matrix(like_cpu(), 1, columns);
    matmul(like_cpu(), a, b, wanted, {.config = MatmulConfig{}});
    CHECK_SAME(matmul(like_cpu(), a, b).buffer().read(), wanted.buffer().read());
  }
  check_in_order(random_matrix<bf16>(like_cpu(), columns, 1024), 2);
}

TEST_CASE("a CPU streams dense weights and every scheme, and sums in order") {
  if (!has_cpu_kernels()) return;
  const auto quantized = [](const QuantScheme& scheme, const Shape& shape) {
    return quantize(like_cpu(), random_matrix(like_cpu(), shape[0], shape[1]).buffer(), shape,
                    scheme);
  };
  for (const auto& [name, scheme] : QuantScheme::presets())
    check_in_order(quantized(scheme, {19, 288}), 1);
  check_in_order(
      quantized(QuantScheme::int4().with_mode(QuantMode::affine).per_block({48}), {9, 320}), 5);
  check_in_order(quantized(QuantScheme{}.with_value(QuantValue::q2s).per_block({3, 16}), {20, 128}),
                 2);
  check_in_order(quantized(QuantScheme{}, {5, 48}), 10);
  check_in_order(quantized(QuantScheme::int4(), {5, 50}), 1);
  check_in_order(random_matrix<bf16>(like_cpu(), 67, 301), 1);
  check_in_order(random_matrix<f16>(like_cpu(), 3, 33), 8);
}

TEST_CASE("a CPU's kernels have the bits of plain for a long K") {
  if (!has_cpu_kernels()) return;
  const WeightTensor weights = random_blocks(like_cpu(), GgufType::q4_0, {3, 4128});
  const TensorBuffer a = random_matrix(like_cpu(), 1, 4128);
  const TensorBuffer c = random_matrix(like_cpu(), 1, 3);
  matmul(like_cpu(), a, transposed(weights), c,
         {.config = MatmulConfig{MatmulKernel::plain, 16, 16, 2}});
  CHECK_SAME(matmul(like_cpu(), a, transposed(weights)).buffer().read(), c.buffer().read());
}

TEST_CASE("a CPU multiplies activations of 8 bits by the codes of blocks") {
  if (!has_cpu_kernels()) return;
  const auto check = [](GgufType type, std::size_t rows, std::size_t block) {
    const Shape shape{19, std::size_t{2} * gguf_format(type).values};
    const WeightTensor weights = random_blocks(like_cpu(), type, shape);
    INFO(rows, " rows by ", weights.format_name());
    const QuantizedTensor a =
        quantize(like_cpu(), random_matrix(like_cpu(), rows, shape[1]).buffer(), {rows, shape[1]},
                 QuantScheme{}.per_block({block}));
    const TensorBuffer c = random_matrix(like_cpu(), rows, shape[0]);
    matmul(like_cpu(), a, transposed(weights), c,
           [](Var<f32> sum, MatmulPosition /*at*/) { return -sum; });
    std::vector<f32> got = c.buffer().read();
    for (f32& sum : got) sum = -sum;
    check_near(got, dequantize(like_cpu(), a).read(), dequantize(like_cpu(), weights).read(),
               shape[1], 2e-6);
  };
  for (const auto& [name, type] : gguf_types())
    for (const std::size_t rows : {1U, 2U}) check(type, rows, 32);
  check(GgufType::q5_1, 67, 64);
  check(GgufType::q4_0, 1, 16);
}

TEST_CASE("tensor cores take every block format, at any size") {
  if (!HAS(plane_dim == 32)) return;
  for (const auto& [name, type] : gguf_types())
    check_few_rows<f16>(random_blocks(device(), type, {8, 256}));
  // These are no whole steps of K, nor whole pairs of words.
  check_few_rows<bf16>(random_blocks(device(), GgufType::q5_0, {3, 160}));
  check_few_rows<bf16>(random_blocks(device(), GgufType::q6_k, {3, 256}));
  check_few_rows<bf16>(branching_blocks(device(), {8, 96}));
}

TEST_CASE("tensor cores take affine weights of 4 bits with any zero point") {
  if (!HAS(plane_dim == 32)) return;
  const Shape shape{8, 256};
  const QuantScheme scheme = QuantScheme::int4().with_mode(QuantMode::affine).per_block({32});
  QuantizedBytes bytes = reference::quantize(random_between<f32>(2048, -1, 3), shape, scheme);
  check_few_rows<f16>(QuantizedTensor::upload(device(), bytes, shape, scheme));
  std::ranges::copy(std::array<u8, 4>{127, 128, 121, 120}, bytes.zero_points.begin() + 6);
  check_few_rows<bf16>(QuantizedTensor::upload(device(), bytes, shape, scheme));
}

TEST_CASE("FastMath does not change the integers of a block") {
  const auto kernel = [](Slice<f32> out, View<const f32> weights) {
    const FastMath fast;
    out[unit_pos()] = weights[unit_pos()];
  };
  const std::vector<u8> bytes = ordinary_blocks(GgufType::q4_0, 32);
  CHECK_SAME(
      (run<kernel, f32>(one_cube(32), 32, gguf_view(device().upload(bytes), {32}, GgufType::q4_0))),
      reference::dequantize(bytes, GgufType::q4_0));
}
