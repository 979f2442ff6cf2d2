// Sums and statistics of extreme sizes and lengths.

#include "support/test.hpp"

#include <numeric>

using namespace test;

namespace {

template <class T>
TensorBuffer<T> line_of(const std::vector<T>& values) {
  return {device().upload(values), {values.size()}};
}

template <class T>
TensorBuffer<T> filled_with(T value, const Shape& shape) {
  return {device().upload(std::vector(shape[0] * shape[1], value)), shape};
}

/// What `compute(buffer)` writes.
template <class U, class Compute>
std::vector<U> into(std::size_t count, Compute compute) {
  const Buffer<U> out = device().empty<U>(count);
  compute(out);
  return out.read();
}

template <class U, class T>
U sum_as(const std::vector<T>& values) {
  const TensorBuffer<T> input = line_of(values);
  const U total =
      into<U>(1, [&](const auto& out) { reduce(device(), ReduceKind::sum, input, 0, out); })[0];
  CHECK(into<U>(values.size(), [&](const auto& out) { scan(device(), input, 0, out); }).back() ==
        total);
  return total;
}

std::vector<long double> normalized(std::span<const f32> line, bool centres, f32 epsilon) {
  std::vector<long double> x(line.begin(), line.end());
  const auto length = static_cast<long double>(x.size());
  const long double mean = centres ? std::reduce(x.begin(), x.end()) / length : 0;
  for (long double& each : x) each -= mean;
  const long double square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0L) / length;
  for (long double& each : x) each /= std::sqrt(square + epsilon);
  return x;
}

} // namespace

TEST_CASE("a sum is as wide as its output") {
  CHECK(sum_as<i64>(std::vector(4, 1'000'000'000)) == 4'000'000'000);
  CHECK(sum_as<u64>(std::vector(3, 4'000'000'000U)) == 12'000'000'000);
  CHECK(sum_as<f32>(std::vector(4, 1 << 30)) == 0x1p32F);
  CHECK(sum_as<f32>(std::vector(4, i64{1} << 62)) == 0x1p64F);
  if (!HAS(f64_arithmetic)) return;
  CHECK(sum_as<f64>(std::vector{0x1p24F, 1.0F}) == 0x1p24 + 1);
  const TensorBuffer a(device().upload({0x1p24F, 1.0F}), {1, 2});
  const TensorBuffer c(device().empty<f64>(1), {1, 1});
  matmul(device(), a, filled_with(1.0F, {2, 1}), c);
  CHECK_SAME(c.buffer().read(), {0x1p24 + 1});
  matmul(device(), a, filled_with(1.0F, {2, 1}), c,
         [](Var<f64> sum, MatmulPosition /*at*/) { return sum + 2; });
  CHECK_SAME(c.buffer().read(), {0x1p24 + 3});
}

TEST_CASE("a sum of integers that is returned does not wrap") {
  const TensorBuffer ones = line_of(std::vector<u8>(1000, 1));
  CHECK_SAME(reduce(device(), ReduceKind::sum, ones, 0).buffer().read(), {u64{1000}});
  CHECK_SAME(scan(device(), ones, 0).buffer().read(), iota<u64>(1000, 1));
  const TensorBuffer large = line_of(std::vector(4, -1'000'000'000));
  CHECK_SAME(reduce(device(), ReduceKind::sum, large, 0).buffer().read(), {i64{-4'000'000'000}});
  const TensorBuffer huge = line_of(std::vector{INT64_MAX, INT64_MAX, -INT64_MAX});
  CHECK_SAME(reduce(device(), ReduceKind::sum, huge, 0).buffer().read(), {INT64_MAX});
  CHECK_REFUSED("does not fit 64 bits", scan(device(), huge, 0).buffer().read());
}

TEST_CASE("a deep matmul of integers does not wrap") {
  if (!has(!on_check() && !contains(device().model(), "llvmpipe"), "long loops")) return;
  constexpr std::size_t depth = 140'000;
  const TensorBuffer a = filled_with(i8{-128}, {1, depth});
  const TensorBuffer c(device().empty<f32>(1), {1, 1});
  matmul(device(), a, transposed(a), c);
  CHECK_SAME(c.buffer().read(), {16384.0F * depth});
  CHECK_REFUSED("does not fit i32", matmul(device(), a, transposed(a)).buffer().read());
  CHECK_SAME(matmul(device(), a, filled_with(i8{3}, {depth, 1})).buffer().read(),
             {-384 * static_cast<i32>(depth)});
}

TEST_CASE("a long sum does not drift") {
  const bool is_slow = on_check() || contains(device().model(), "llvmpipe");
  const std::size_t length = is_slow ? 20'000 : 1'000'000;
  const auto is_near = [&](f32 sum, f64 term, f64 tolerance) {
    return std::abs(sum / (term * static_cast<f64>(length)) - 1) < tolerance;
  };
  const TensorBuffer tenths = filled_with(0.1F, {length, 1});
  const TensorBuffer ones = filled_with(1.0F, {1, length});
  const std::vector<f32> sums = matmul(device(), ones, tenths).buffer().read();
  CHECK(is_near(sums[0], 0.1, 3e-6));
  const TensorBuffer c(device().empty<f32>(1), {1, 1});
  matmul(device(), ones, tenths, c, {.config = MatmulConfig{MatmulKernel::plain, 16, 16, 2}});
  CHECK_SAME(c.buffer().read(), sums);
  CHECK(is_near(scan(device(), tenths.broadcast_to({length, 2}), 0).buffer().read().back(), 0.1,
                5e-7));
  if (is_slow) return;
  matmul(device(), filled_with(f16(1), {1, length}), transposed(filled_with(f16(0.1), {1, length})),
         c);
  CHECK(is_near(c.buffer().read()[0], f64(f16(0.1)), 1e-4));
}

TEST_CASE("a deep matmul on tensor cores is summed in parts") {
  if (!HAS(plane_dim == 32)) return;
  constexpr std::size_t depth = 65536 + 40;
  const TensorBuffer a(device().upload(tabulate<f16>(depth, [](std::size_t i) { return i % 7; })),
                       {1, depth});
  const TensorBuffer c(device().empty<f32>(1), {1, 1});
  const auto doubled = [](Var<f32> sum, MatmulPosition /*at*/) { return 2 * sum; };
  matmul(device(), a, transposed(a), c, {.config = MatmulConfig{MatmulKernel::tiled, 32, 32, 2}},
         doubled);
  CHECK_SAME(c.buffer().read(), {static_cast<f32>(depth - depth % 7) / 7 * 2 * 91});
}

TEST_CASE("a broadcast tensor is reduced where it lies") {
  const std::size_t rows = on_check() ? 8 : 2048;
  const auto values = tabulate<f32>(4096, [](std::size_t i) { return i % 5; });
  const TensorBuffer wide = line_of(values).broadcast_to({rows, 4096});
  const std::array outs{device().empty<f32>(rows), device().empty<f32>(4096)};
  device().trim_memory();
  const MemoryUsage before = device().memory_usage();
  reduce(device(), ReduceKind::sum, wide, 1, outs[0]);
  reduce(device(), ReduceKind::mean, wide, 0, outs[1]);
  CHECK(device().memory_usage().spare_bytes < before.spare_bytes + (1U << 20U));
  CHECK_SAME(outs[0].read(), std::vector(rows, std::reduce(values.begin(), values.end())));
  CHECK_SAME(outs[1].read(), values);
  const TensorBuffer gaps(wide.buffer(), {2, 3, 4}, {1, 0, 3});
  CHECK_SAME(argmax(device(), gaps, 2).buffer().read(), {3, 3, 3, 1, 1, 1});
}

TEST_CASE("statistics neither cancel nor overflow") {
  CHECK_SAME(layer_norm(device(), line_of(std::vector(3584, 30000.1F)), 0).buffer().read(),
             std::vector(3584, 0.0F));
  CHECK_SAME(rms_norm(device(), line_of(std::vector(64, bf16(1e20))), 0).buffer().read(),
             std::vector(64, bf16(1)));
  for (const std::size_t count : {2U, 65536U}) {
    CHECK_SAME(reduce(device(), ReduceKind::mean, line_of(std::vector(count, 0x1.8p127F)), 0)
                   .buffer()
                   .read(),
               {0x1.8p127F});
  }
  for (const f32 epsilon : {-1e-5F, test::nan, infinity})
    CHECK_REFUSED("epsilon must be",
                  rms_norm(device(), line_of<f32>({1}), 0, {.epsilon = epsilon}));
}

TEST_CASE("norms of random lines of any magnitude agree with long double") {
  std::mt19937 random(2);
  for (const std::size_t length : {3U, 100U, 512U, 9001U}) {
    constexpr std::size_t rows = 9;
    std::vector<f32> values = random_between<f32>(rows * length, -1, 1, length);
    for (std::size_t row = 0; row < rows; ++row) {
      const f32 offset = std::array{0.0F, 0.0F, 30.0F, -1e6F}.at(random() % 4);
      const int exponent = row < 2 ? 0 : static_cast<int>(random() % 200) - 95;
      for (f32& x : std::span(values).subspan(row * length, length))
        x = std::ldexp(x + offset, exponent);
    }
    const TensorBuffer input(device().upload(values), {rows, length});
    for (const bool centres : {false, true}) {
      for (const f32 epsilon : {1e-5F, 0.0F}) {
        INFO("length ", length, ", centres ", centres, ", epsilon ", epsilon);
        const std::vector<f32> got = (centres ? layer_norm(device(), input, 1, {.epsilon = epsilon})
                                              : rms_norm(device(), input, 1, {.epsilon = epsilon}))
                                         .buffer()
                                         .read();
        int wrong = 0;
        for (std::size_t first = 0; first < values.size(); first += length) {
          const auto wanted =
              normalized(std::span(values).subspan(first, length), centres, epsilon);
          for (std::size_t i = 0; i < length; ++i)
            if (!(std::abs(got[first + i] - wanted[i]) < 3e-6)) ++wrong;
        }
        CHECK(wrong == 0);
      }
    }
  }
}
