// The example's attention. Its peers are in peers.py.

#include "attention.hpp"
#include "harness.hpp"

#include <random>

namespace bench {
namespace {

using namespace cube;

Result run_attention(const Settings& settings, std::size_t all_heads, std::size_t whole_length,
                     std::size_t d) {
  const Device& device = settings.device;
  const std::size_t heads = std::max<std::size_t>(all_heads / settings.shrink, 1);
  const std::size_t length = std::max<std::size_t>(whole_length / settings.shrink, 1);
  const std::size_t each = length * d;
  const auto tensor = [&](u32 seed) {
    return TensorBuffer(random_buffer<bf16>(device, heads * each, seed), {heads, length, d});
  };
  const std::array all{tensor(1), tensor(2), tensor(3), tensor(4)};
  const auto ours = [&] { attention(device, all[0], all[1], all[2], all[3]); };
  ours();

  std::mt19937_64 random(1);
  check(8, [&](std::size_t sample) {
    const std::size_t head = sample == 0 ? heads - 1 : random() % heads;
    const std::size_t row = sample == 0 ? length - 1 : random() % length;
    const auto read = [&](std::size_t which) {
      return all.at(which).buffer().slice(head * each, (head + 1) * each).read();
    };
    const std::array numbers{read(0), read(1), read(2), read(3)};
    const auto at = [&](std::size_t which, std::size_t y, std::size_t x) -> f64 {
      return static_cast<f32>(numbers.at(which)[y * d + x]);
    };
    std::vector<f64> sums(d);
    f64 total = 0;
    for (std::size_t key = 0; key < length; ++key) {
      f64 score = 0;
      for (std::size_t i = 0; i < d; ++i) score += at(0, row, i) * at(1, key, i);
      const f64 weight = std::exp(score / std::sqrt(static_cast<f64>(d)));
      total += weight;
      for (std::size_t i = 0; i < d; ++i) sums[i] += weight * at(2, key, i);
    }
    // A mean of so many random values has a size of about this, over the root of their number.
    const f64 tolerance = 0.02 / std::sqrt(static_cast<f64>(length));
    for (std::size_t i = 0; i < d; ++i)
      if (!(std::abs(at(3, row, i) - sums[i] / total) <= tolerance)) return false;
    return true;
  });

  Result result = compare(device, ours, {});
  result.operations = 4 * static_cast<double>(heads * length * each);
  return result;
}

} // namespace

std::vector<Benchmark> attention_benchmarks() {
  using std::placeholders::_1;
  return {{"attention/example", std::bind(run_attention, _1, 64, 8192, 128)},
          {"attention/short", std::bind(run_attention, _1, 512, 1024, 128)},
          {"attention/ragged", std::bind(run_attention, _1, 96, 3000, 128)},
          {"attention/d64", std::bind(run_attention, _1, 128, 4096, 64)}};
}

} // namespace bench
