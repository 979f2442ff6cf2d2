// The library's attention. A name ends in the batch, the heads, the heads of keys, the queries, the
// keys and the head dimension.

#include "family.hpp"

#include <cube/attention.hpp>

namespace bench {
namespace {

using namespace cube;

constexpr std::size_t page_size = 16;

/// The last query of the last head sees all keys.
template <class T>
void check_last_row(const std::array<TensorBuffer<T>, 4>& tensors) {
  const std::size_t keys = tensors[1].shape()[2];
  const std::size_t d = tensors[1].shape()[3];
  const auto last = [&](std::size_t which, std::size_t rows) {
    const Buffer<T>& all = tensors.at(which).buffer();
    return read_numbers(all.slice(all.size() - rows * d, all.size()));
  };
  const std::array numbers{last(0, 1), last(1, keys), last(2, keys), last(3, 1)};
  std::vector<f64> sums(d);
  f64 total = 0;
  for (std::size_t key = 0; key < keys; ++key) {
    f64 score = 0;
    for (std::size_t i = 0; i < d; ++i) score += numbers[0][i] * numbers[1][key * d + i];
    const f64 weight = std::exp(score / std::sqrt(static_cast<f64>(d)));
    total += weight;
    for (std::size_t i = 0; i < d; ++i) sums[i] += weight * numbers[2][key * d + i];
  }
  check(d, [&](std::size_t i) {
    return std::abs(numbers[3][i] - sums[i] / total) <= 0.02 / std::sqrt(static_cast<f64>(keys));
  });
}

/// Decoding reads its keys through a page table, and takes their number from the device.
template <class T>
Result run(const Settings& settings, Shape size, bool is_causal) {
  const Device& device = settings.device;
  size[0] = shrunk(settings, size[0]);
  size[3] = shrunk(settings, size[3]);
  size[4] = shrunk(settings, size[4], page_size);
  const Shape queries{size[0], size[1], size[3], size[5]};
  const Shape keys{size[0], size[2], size[4], size[5]};
  const bool is_paged = size[3] == 1;
  AttentionOptions options{.causal = is_causal};
  const std::size_t pages = size[4] / page_size;
  if (is_paged) {
    std::vector<u32> table(size[0] * pages);
    for (std::size_t i = 0; i < table.size(); ++i)
      table[i] = static_cast<u32>(i / pages * pages * size[2] + i % pages);
    options.page_table = TensorBuffer(device.upload(table), {size[0], pages});
    options.key_lengths = device.upload(std::vector(size[0], static_cast<u32>(size[4])));
  }
  const auto cache = [&](const TensorBuffer<T>& all) {
    const Shape shape{pages * ((size[0] - 1) * size[2] + 1), size[2], page_size, size[5]};
    return is_paged ? TensorBuffer(all.buffer(), shape,
                                   {page_size * size[5], size[4] * size[5], size[5], 1})
                    : all;
  };
  bool is_checked = false;
  const std::size_t bytes =
      2 * sizeof(T) * size[0] * (size[1] * size[3] + size[2] * size[4]) * size[5];
  Result result = time_in_graph(settings, bytes, [&] {
    const std::array all{random_tensor<T>(device, queries, 1), random_tensor<T>(device, keys, 2),
                         random_tensor<T>(device, keys, 3), random_tensor<T>(device, queries, 4)};
    Work work = [&, all] {
      attention(device, all[0], cache(all[1]), cache(all[2]), all[3], options);
    };
    if (std::exchange(is_checked, true)) return work;
    work();
    check_last_row(all);
    return work;
  });
  if (!is_paged)
    result.operations =
        (is_causal ? 2 : 4) * static_cast<double>(size[0] * size[1] * size[3] * size[4] * size[5]);
  size.push_back(is_causal ? 1 : 0);
  result.problem = {"attention " + std::string(name_of(dtype_of<T>)), size};
  return result;
}

} // namespace

void add_attention_families(std::vector<Benchmark>& all) {
  const auto add = [&](const std::string& stem, const Shape& size, bool is_causal) {
    all.push_back({name_with("attention/" + stem, size), [=](const Settings& settings) {
                     // That is the type in which a CPU's peers are fast.
                     return settings.device.name() == "cpu" ? run<f32>(settings, size, is_causal)
                                                            : run<bf16>(settings, size, is_causal);
                   }});
  };
  for (const std::size_t length : {1024U, 4096U, 16384U}) {
    for (const std::size_t d : {64U, 128U}) {
      add("prefill_full", {16384 / length, 32, 32, length, length, d}, false);
      add("prefill_causal", {16384 / length, 32, 8, length, length, d}, true);
    }
  }
  for (const auto& [batch, keys] :
       {std::pair(1U, 256U), {1, 4096}, {1, 32768}, {8, 2048}, {32, 4096}, {64, 512}}) {
    add("decode", {batch, 32, 8, 1, keys, 128}, false);
    add("decode", {batch, 14, 2, 1, keys, 64}, false);
  }
}

} // namespace bench
