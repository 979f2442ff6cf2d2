#include "support/attention_case.hpp"

using namespace test;

TEST_CASE("attention takes masks, grouped heads and sequences of different lengths") {
  // Planes take these queries, and tensor cores the next.
  for (const std::size_t queries : {3U, 21U}) {
    AttentionCase<f16>({2, 2, 1, queries, 70, 24, 40}, {.causal = true}, {2, 0}, {70, 9}).check();
    AttentionCase<f16>({1, 2, 1, queries, 18, 24, 40}, {.causal = true, .window = 5},
                       {static_cast<u32>(queries)}, {17})
        .check();
  }
  AttentionCase<bf16>({1, 1, 1, 70, 150, 32, 32}, {.window = 60}).check();
  AttentionCase<f32>({1, 3, 3, 5, 300, 7, 3}, {.scale = -0.5F}).check();
  AttentionCase<f32>({1, 3, 3, 5, 0, 7, 3}, {}).check();
}

TEST_CASE("attention is right where one score dwarfs the others") {
  AttentionCase<f16>({1, 1, 1, 16, 40, 16, 16}, {.scale = 1e12F}).check();
}

TEST_CASE("attention fuses a function of the score") {
  const auto change = [](Var<f32> score, AttentionPosition at, Slice<const f32> slopes) {
    const Var<f32> biased = 2 * tanh(score / 2) - slopes[at.head] * cast<f32>(at.distance);
    return select((at.query == 1) | (at.key % 3 == at.batch), -INFINITY, biased);
  };
  const std::vector<f32> slopes{0.25F, 0.01F};
  for (const std::size_t queries : {2U, 17U}) {
    const AttentionCase<bf16> test({2, 2, 2, queries, 20, 16, 16}, {});
    attention(device(), test.q, test.k, test.v, test.out, test.options, change,
              device().upload(slopes));
    test.compare([&](f64 score, const Shape& at, f64 distance) {
      if (at[2] == 1 || at[3] % 3 == at[0]) return -Limits<f64>::infinity();
      return 2 * std::tanh(score / 2) - slopes[at[1]] * distance;
    });
  }
}

TEST_CASE("decoding reads quantized pages, and a graph replays with new lengths") {
  constexpr std::size_t page = 24;
  constexpr std::size_t pages = 11;
  AttentionCase<bf16> test({1, 4, 2, 1, page * pages, 32, 32}, {}, {}, {page * pages});
  // Page `i` of the sequence is page `3 * i % pages` of the cache.
  const auto table = tabulate<i32>(pages, [](std::size_t i) { return 3 * i % pages; });
  const auto paged = [&](std::vector<f32>& numbers) {
    const QuantScheme scheme = QuantScheme{}.per_block({32});
    const Shape shape{pages, page, 2, 32};
    std::vector<f32> stored(numbers.size());
    const auto place = [&](std::size_t i) {
      const std::size_t key = i / 32 % (page * pages);
      return ((3 * (key / page) % pages * page + key % page) * 2 + i / 32 / (page * pages)) * 32 +
             i % 32;
    };
    for (std::size_t i = 0; i < numbers.size(); ++i) stored[place(i)] = numbers[i];
    const QuantizedTensor cache = quantize(device(), device().upload(stored), shape, scheme);
    stored = dequantize(device(), cache).read();
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = stored[place(i)];
    return cache.view().permuted({0, 2, 1, 3});
  };
  // Tensor cores take the keys as `bf16`.
  test.log_tolerance = 0x1p-8;
  const auto k = paged(test.keys);
  const auto v = paged(test.values);
  const Buffer<i32> numbers = device().upload(table);
  const Buffer<u32> lengths = device().upload({1U});
  test.options.page_table = TensorBuffer(numbers, {1, pages});
  test.options.key_lengths = lengths;
  const Graph graph =
      device().stream().capture([&] { attention(device(), test.q, k, v, test.out, test.options); });
  const auto replay = [&](u32 length) {
    test.key_lengths = {length};
    lengths.write(test.key_lengths);
    device().stream().replay(graph);
    device().sync();
  };
  for (const u32 length : {250U, 0U, 7U}) {
    replay(length);
    test.compare();
  }
  CHECK_REFUSED("more than k or its pages have", replay(page * pages + 1));
  fill(device(), numbers, pages);
  CHECK_REFUSED("a page that k does not have", replay(7));
}

TEST_CASE("a few queries take any head dimension, and any number of heads for each of keys") {
  AttentionCase<bf16>({2, 7, 1, 1, 300, 64, 64}, {}, {}, {300, 41}).check();
  AttentionCase<f16>({1, 6, 2, 4, 70, 80, 128}, {.causal = true, .window = 37}).check();
  AttentionCase<bf16>({1, 9, 1, 1, 40, 256, 200}, {}).check();
  AttentionCase<bf16>({2, 3, 1, 4, 600, 32, 24}, {.causal = true}, {4, 1}, {600, 3}).check();
}

TEST_CASE("an attention that makes no sense is refused") {
  const auto zeros = [](const Shape& shape) {
    return TensorBuffer(device().zeros<f32>(4096), shape);
  };
  const auto x = zeros({1, 2, 3, 4});
  CHECK_REFUSED("batch x heads x tokens", attention(device(), zeros({2, 3, 4}), x, x));
  CHECK_REFUSED("a multiple of those of k", attention(device(), zeros({1, 3, 3, 4}), x, x));
  CHECK_REFUSED("from 1 to 256", attention(device(), x, x, zeros({1, 2, 3, 257})));
  CHECK_REFUSED("gives [1, 2, 3, 4], not", attention(device(), x, x, x, zeros({1, 2, 4, 3})));
  CHECK_REFUSED("overlap no other argument", attention(device(), x, x, x, x));
  CHECK_REFUSED("a number for each sequence",
                attention(device(), x, x, x, {.key_lengths = device().zeros<i32>(2)}));
  CHECK_REFUSED(
      "needs key_lengths",
      attention(device(), x, x, x, {.page_table = TensorBuffer(device().zeros<i32>(1), {1, 1})}));
}
