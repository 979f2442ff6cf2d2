// Matmuls with groups, with epilogues of two sums, and with quantized activations.

#include "support/gguf_blocks.hpp"

#include <numeric>

using namespace test;

namespace {

constexpr f32 untouched = 12345;

template <class T>
TensorBuffer<T> random_tensor(const Shape& shape, u64 seed, f64 limit = 1) {
  const std::size_t size =
      std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
  auto values = random_between<f32>(size, -limit, limit, seed);
  // Neighbouring blocks and rows get different scales.
  for (std::size_t i = 0; i < size; ++i) values[i] /= static_cast<f32>(1 + i / 128 % 7);
  return {device().upload(std::vector<T>(values.begin(), values.end())), shape};
}

std::vector<f32> floats_of(const WeightTensor& tensor) {
  return dequantize(device(), tensor).read();
}

WeightTensor quantized(const Shape& shape, const QuantScheme& scheme, u64 seed = 2, f64 limit = 1) {
  return quantize(device(), random_tensor<f32>(shape, seed, limit), scheme);
}

TensorBuffer<f32> marked(std::size_t rows, std::size_t columns) {
  return {device().upload(std::vector<f32>(rows * columns, untouched)), {rows, columns}};
}

/// Sums in `f64` of M x K activations and E x N x K weights.
struct Expected {
  /// `combine(sum, group, column)` gives an element from `sum(column)`. Its error is within
  /// `tolerance` times the roots of the squared terms of the sums that it asks for.
  template <class Combine>
  void check(const TensorBuffer<f32>& c, f64 tolerance, Combine combine) const {
    const std::vector<f32> got = c.buffer().read();
    const std::size_t columns = c.shape()[1];
    const std::size_t k_size = a.size() / c.shape()[0];
    std::string wrong;
    for (std::size_t i = 0; i < got.size() && wrong.empty(); ++i) {
      const std::size_t row = i / columns;
      const auto group =
          static_cast<std::size_t>(std::ranges::upper_bound(ends, row) - ends.begin());
      f64 allowed = 0;
      const auto sum = [&](std::size_t column) {
        f64 total = 0;
        f64 squares = 0;
        for (std::size_t k = 0; k < k_size; ++k) {
          const f64 term = f64{a[row * k_size + k]} *
                           weights[group * (weights.size() / ends.size()) + column * k_size + k];
          total += term;
          squares += term * term;
        }
        allowed += tolerance * std::sqrt(squares);
        return total;
      };
      const f64 wanted = group == ends.size() ? untouched : combine(sum, group, i % columns);
      if (!(std::abs(got[i] - wanted) <= allowed + std::abs(wanted) * 0x1p-22))
        wrong =
            detail::to_string({row, i % columns}) + " is " + show(got[i]) + ", not " + show(wanted);
    }
    CHECK(wrong == "");
  }

  void check(const TensorBuffer<f32>& c, f64 tolerance) const {
    check(c, tolerance, [](auto sum, std::size_t /*group*/, std::size_t j) { return sum(j); });
  }
  /// For `weighted`.
  void check_pairs(const TensorBuffer<f32>& c, f64 tolerance) const {
    check(c, tolerance, [](auto sum, std::size_t group, std::size_t j) {
      return sum(2 * j) - sum(2 * j + 1) / 2 + static_cast<f64>(group + 2 * j);
    });
  }

  std::vector<f32> a;
  std::vector<f32> weights;
  std::vector<u32> ends;
};

constexpr auto weighted = [](Var<f32> even, Var<f32> odd, MatmulPosition at, Var<f32> factor) {
  return even - odd * factor + cast<f32>(at.batch + 2 * at.column);
};

/// The default, and the kernels that other devices would choose.
std::vector<MatmulOptions> choices() {
  std::vector<MatmulOptions> all{{}, {.config = MatmulConfig{MatmulKernel::plain, 16, 16, 2}}};
  if (device().features().plane_dim == 32)
    all.push_back({.config = MatmulConfig{MatmulKernel::tiled, 32, 32, 4}});
  return all;
}

void check_groups(std::size_t rows, const std::vector<u32>& ends, const WeightTensor& experts,
                  const MatmulOptions& options = {}) {
  INFO(rows, " rows by ", experts.format_name(), ", kernel ",
       options.config ? static_cast<int>(options.config->kernel) : -1);
  const auto a = random_tensor<bf16>({rows, experts.shape()[2]}, 1);
  const auto c = marked(rows, experts.shape()[1]);
  matmul(device(), a, grouped(transposed(experts), device().upload(ends)), c, options);
  Expected{floats_of(a), floats_of(experts), ends}.check(c, 0x1p-5);
}

template <class F>
void check_pairs(std::size_t rows, const WeightTensor& weights, const MatmulOptions& options = {}) {
  INFO(rows, " rows by ", weights.format_name(), ", kernel ",
       options.config ? static_cast<int>(options.config->kernel) : -1);
  const auto a = random_tensor<F>({rows, weights.shape()[1]}, 1);
  const auto c = marked(rows, weights.shape()[0] / 2);
  matmul(device(), a, transposed(weights), c, options, weighted, 0.5F);
  Expected{floats_of(a), floats_of(weights), {static_cast<u32>(rows)}}.check_pairs(c, 0x1p-5);
}

QuantScheme bytes(QuantValue value) {
  return QuantScheme{}.with_value(value).with_store(QuantStore::native);
}

} // namespace

TEST_CASE("each group of rows is multiplied by its expert") {
  const std::vector<u32> ends{0, 3, 70, 70, 71};
  const WeightTensor dense = random_tensor<bf16>({5, 24, 64}, 2);
  const WeightTensor packed = quantized({5, 18, 128}, QuantScheme::int4());
  for (const MatmulOptions& options : choices()) {
    check_groups(75, ends, dense, options);
    check_groups(75, ends, packed, options);
  }
  const Buffer<u8> blocks =
      device().upload(ordinary_blocks(GgufType::q4_k, std::size_t{3} * 20 * 256));
  check_groups(4, {1, 1, 4}, {blocks, {3, 20, 256}, GgufType::q4_k});
  // More groups than a plane has units, and than there are rows.
  check_groups(20, tabulate<u32>(70, [](std::size_t i) { return i * i / 240; }),
               random_tensor<bf16>({70, 2, 8}, 2));
  if (HAS(async_mma)) {
    check_groups(200, {130, 200}, random_tensor<bf16>({2, 8, 64}, 2),
                 {.config = MatmulConfig{MatmulKernel::hopper, 64, 64, 4, 3, 1, 2}});
  }
}

TEST_CASE("groups are read when a graph is replayed, and bad ones are refused") {
  // These experts are K x N, and a group has more than one band of tiles.
  const auto stored = random_tensor<f32>({2, 3, 5}, 2);
  const auto a = random_tensor<f32>({2100, 3}, 1);
  const auto c = marked(2100, 5);
  const Buffer<i32> ends = device().upload({0, 0});
  const auto experts = grouped(view_of(stored), ends);
  CHECK_SAME(matmul(device(), a, experts).buffer().read(), std::vector<f32>(c.size()));
  const Graph graph = device().stream().capture([&] { matmul(device(), a, experts, c); });
  ends.write(std::vector{2090, 2099});
  device().stream().replay(graph);
  Expected{floats_of(a), floats_of(into_contiguous(device(), transposed(stored))), {2090, 2099}}
      .check(c, 1e-5);

  for (const std::vector<i32>& bad : {std::vector{5, 4}, {0, 2101}, {-1, 7}}) {
    ends.write(bad);
    CHECK_REFUSED("must not fall, or pass", (matmul(device(), a, experts, c), device().sync()));
  }
  CHECK_REFUSED("one end for each matrix",
                matmul(device(), a, grouped(stored, ends.slice(0, 1)), c));
  CHECK_REFUSED("the second three", matmul(device(), a, grouped(marked(3, 5), ends), c));
}

TEST_CASE("a user's kernel stores by groups") {
  if (!HAS(plane_dim == 32)) return;
  const auto kernel = [](MatmulOutput out, TileScheduler tiles) {
    tiles.for_each(
        [&](const MatmulPosition& tile) { out.store(Matrix<f32>(MatrixUse::sums, 16, 8), tile); });
  };
  const auto number = [](Var<f32> sum, MatmulPosition at) { return sum + cast<f32>(at.batch); };
  const auto c = marked(40, 9);
  const TileSchedule schedule(device(), c.shape(), device().upload({3U, 3U, 35U}), 16, 8);
  launch<kernel>(device(), schedule.grid(CubeDim{32}), matmul_output(c, number).by_groups(schedule),
                 schedule);
  CHECK_SAME(c.buffer().read(), tabulate<f32>(c.size(), [](std::size_t i) {
               return i / 9 < 3 ? 0 : i / 9 < 35 ? 2 : untouched;
             }));
  CHECK_REFUSED("by_groups(schedule)",
                launch<kernel>(device(), schedule.grid(CubeDim{32}), matmul_output(c), schedule));
  CHECK_REFUSED("that has group ends", matmul_output(c).by_groups(TileSchedule(c.shape(), 16, 8)));
}

TEST_CASE("an epilogue combines the sums of two columns") {
  for (const MatmulOptions& options : choices())
    check_pairs<bf16>(37, random_tensor<bf16>({22, 64}, 2), options);
  check_pairs<bf16>(3, quantized({44, 256}, QuantScheme::int4()));
  check_pairs<f32>(3, random_tensor<f32>({70, 8}, 2), {.config = MatmulConfig{}});
  // These weights are too large for `f16`, so tensor cores leave them to the exact sums.
  const WeightTensor large = quantized({6, 128}, QuantScheme::mxfp8(), 2, 1e6);
  check_pairs<f16>(2, large);
  check_pairs<f16>(33, large);

  const std::vector<u32> ends{2, 5};
  const auto a = random_tensor<bf16>({5, 128}, 1);
  const WeightTensor experts = quantized({2, 10, 128}, QuantScheme::int4());
  const auto c = marked(5, 5);
  matmul(device(), a, transposed(grouped(experts, device().upload(ends))), c, weighted, 0.5F);
  Expected{floats_of(a), floats_of(experts), ends}.check_pairs(c, 0x1p-5);
  CHECK_REFUSED("needs an even N", matmul(device(), c, marked(5, 5), marked(5, 2), weighted, 1));
  CHECK_REFUSED("by an epilogue of two sums, is [5, 2]",
                matmul(device(), c, marked(5, 4), marked(5, 4), weighted, 1));
}

TEST_CASE("interleave_rows changes no value") {
  const Shape shape{2, 3, 64};
  const QuantScheme affine = QuantScheme{}.with_mode(QuantMode::affine);
  const auto blocks = device().upload(ordinary_blocks(GgufType::q5_0, 768));
  const std::vector<std::pair<WeightTensor, WeightTensor>> pairs{
      {random_tensor<f16>(shape, 1), random_tensor<f16>(shape, 2)},
      {{blocks.slice(0, 264), shape, GgufType::q5_0},
       {blocks.slice(264, 528), shape, GgufType::q5_0}},
      {quantized(shape, QuantScheme::nvfp4(), 1), quantized(shape, QuantScheme::nvfp4(), 2, 3)},
      {quantized(shape, affine, 1), quantized(shape, affine, 2)},
      {quantized(shape, affine.per_block({2, 48}), 1),
       quantized(shape, affine.per_block({2, 48}), 2)}};
  for (const auto& [even, odd] : pairs) {
    const std::array values{floats_of(even), floats_of(odd)};
    CHECK_SAME(floats_of(interleave_rows(device(), even, odd)),
               tabulate<f32>(768, [&](std::size_t i) {
                 return values.at(i / 64 % 2)[i / 128 * 64 + i % 64];
               }));
  }
  CHECK_REFUSED("of one format", interleave_rows(device(), pairs[0].first, pairs[1].first));
  CHECK_REFUSED("of one shape", interleave_rows(device(), pairs[0].first, {}));
}

TEST_CASE("activations may be quantized") {
  constexpr std::size_t k_size = 272;
  const QuantScheme i8s = bytes(QuantValue::q8s);
  const QuantScheme fp8 = bytes(QuantValue::e4m3);
  const bool has_steps = device().features().async_mma;
  // The last says whether the stored bytes are multiplied, so that nothing is rounded to 16 bits.
  const std::vector<std::tuple<QuantScheme, QuantScheme, bool>> cases{
      {i8s.per_block({k_size}), QuantScheme{}.per_block({k_size}, ScaleType::f16), true},
      {fp8, fp8.per_block({4, k_size}).per_tensor(), true},
      {fp8.per_block({128}), QuantScheme::fp8_block(), has_steps},
      {i8s.per_block({256}), i8s.per_block({k_size}), has_steps},
      {QuantScheme::mxfp8(), QuantScheme::int4(), false}};
  for (const auto& each : cases) {
    const auto& [left, right, is_direct] = each;
    INFO(std::get<0>(each).name(), " by ", std::get<1>(each).name());
    const QuantizedTensor a = quantize(device(), random_tensor<f32>({19, k_size}, 1), left);
    const WeightTensor weights = quantized({134, k_size}, right);
    const Expected expected{floats_of(a), floats_of(weights), {19}};
    const f64 tolerance = !is_direct ? 0x1p-5 : left.is_integer() ? 1e-6 : 2e-3;
    const auto c = marked(19, 134);
    matmul(device(), a, transposed(weights), c);
    expected.check(c, tolerance);
    if (!left.is_integer()) continue;
    const auto half = marked(19, 67);
    matmul(device(), a, transposed(weights), half, weighted, 0.5F);
    expected.check_pairs(half, 1e-4 + tolerance);
    CHECK_REFUSED("takes no config",
                  matmul(device(), a, transposed(weights), c, {.config = MatmulConfig{}}));
  }
}
