// The example's attention, against f64.

#include "attention.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

void check_attention(std::size_t heads, std::size_t length, std::size_t d, f64 largest) {
  INFO(heads, " heads of ", length, " x ", d);
  const std::size_t count = heads * length * d;
  const auto q = random_between<bf16>(count, -largest, largest, 1);
  const auto k = random_between<bf16>(count, -largest, largest, 2);
  const auto v = random_between<bf16>(count, -1, 1, 3);
  const auto tensor = [&](const std::vector<bf16>& numbers) {
    return TensorBuffer(device().upload(numbers), {heads, length, d});
  };
  const TensorBuffer out(device().empty<bf16>(count), {heads, length, d});
  attention(device(), tensor(q), tensor(k), tensor(v), out);
  const std::vector<bf16> got = out.buffer().read();

  const auto at = [&](const std::vector<bf16>& numbers, std::size_t row, std::size_t i) -> f64 {
    return static_cast<f32>(numbers[row * d + i]);
  };
  std::size_t wrong = 0;
  for (std::size_t row = 0; row < heads * length; ++row) {
    const std::size_t first = row / length * length;
    const auto scores = tabulate<f64>(length, [&](std::size_t key) {
      f64 score = 0;
      for (std::size_t i = 0; i < d; ++i) score += at(q, row, i) * at(k, first + key, i);
      return score / std::sqrt(static_cast<f64>(d));
    });
    const f64 most = std::ranges::max(scores);
    std::vector<f64> sums(d);
    f64 total = 0;
    for (std::size_t key = 0; key < length; ++key) {
      const f64 weight = std::exp(scores[key] - most);
      total += weight;
      for (std::size_t i = 0; i < d; ++i) sums[i] += weight * at(v, first + key, i);
    }
    for (std::size_t i = 0; i < d; ++i)
      wrong += std::abs(at(got, row, i) - sums[i] / total) < 0.01 ? 0U : 1U;
  }
  CHECK(wrong == 0);
}

} // namespace

TEST_CASE("the example's attention is right for any length, and for scores past exp's range") {
  check_attention(2, 1, 32, 1);
  check_attention(2, 128, 32, 2);
  if (device().features().plane_dim == 32) check_attention(3, 200, 80, 2);
  check_attention(1, device().features().plane_dim == 32 ? 601 : 150, 32, 12);
}
