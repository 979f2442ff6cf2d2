#include "support/test.hpp"

#include <cube/random.hpp>

#include <numbers>

using namespace test;

namespace {

std::vector<u32> words_of(u64 key, u64 sequence, u64 first, std::size_t blocks) {
  const auto kernel = [](Slice<u32> out, Var<u64> own_key, Var<u64> own_sequence, Var<u64> from) {
    cube_if (absolute_pos() < out.len() / 4)
      out.as<u32>(4)[absolute_pos()] = philox(own_key, own_sequence, from + absolute_pos());
  };
  return run<kernel, u32>(Grid::cover(blocks, CubeDim{32}), 4 * blocks, key, sequence, first);
}

template <class T, class Fill>
std::vector<T> filled_on(const Device& on, std::size_t count, Fill fill) {
  const Buffer<T> buffer = on.empty<T>(count);
  fill(on, buffer);
  return buffer.read();
}

/// What a sum in `f64` draws from one row, by the same random numbers.
std::vector<i64> drawn_on_host(const std::vector<f32>& logits, std::size_t rows, u64 key,
                               const SampleOptions& options) {
  std::vector<std::size_t> order = iota<std::size_t>(logits.size());
  if (options.top_k != 0 || options.top_p < 1)
    std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-logits[i], i); });
  if (options.top_k != 0) order.resize(options.top_k);
  std::vector<f64> sums;
  sums.reserve(order.size());
  for (const std::size_t i : order)
    sums.push_back((sums.empty() ? 0 : sums.back()) +
                   std::exp(f64{logits[i]} / options.temperature));
  const f64 kept = *std::ranges::lower_bound(sums, sums.back() * options.top_p);
  const std::vector<u32> words = words_of(key, 0, 0, rows);
  return tabulate<i64>(rows, [&](std::size_t row) {
    const auto found = std::ranges::upper_bound(sums, kept * words[4 * row + 1] * 0x1p-32);
    return order[static_cast<std::size_t>(found - sums.begin())];
  });
}

} // namespace

TEST_CASE("philox gives the vectors that Random123 publishes") {
  CHECK_SAME(words_of(0, 0, 0, 1), {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK_SAME(words_of(~u64{0}, ~u64{0}, ~u64{0}, 1),
             {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK_SAME(words_of(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88, 1),
             {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("random tensors and generators follow their words") {
  constexpr std::size_t count = 1003;
  const std::vector<u32> words = words_of(7, 9, 0, count);
  const Seed seed(7, device().upload({u64{9}}));
  const auto uniform =
      tabulate<f32>(count, [&](std::size_t i) { return (words[i] >> 8U) * 0x1p-24; });
  CHECK_SAME(
      filled_on<f32>(device(), count, [&](auto on, auto out) { fill_uniform(on, out, seed); }),
      uniform);
  CHECK_SAME(run_body<f32>(one_cube(), count,
                           [](Slice<f32> out) {
                             Philox generator(7, 9);
                             cube_for (i, range(out.len())) out[i] = generator.uniform();
                           }),
             uniform);
  CHECK_SAME(filled_on<u8>(device(), count,
                           [&](auto on, auto out) { fill_bernoulli(on, out, seed, 0.25); }),
             tabulate<u8>(count, [&](std::size_t i) { return words[i] < 1U << 30U; }));
  CHECK_SAME(filled_on<i8>(device(), count,
                           [&](auto on, auto out) { fill_uniform(on, out, seed, -128, 128); }),
             tabulate<i8>(count, [&](std::size_t i) { return (words[2 * i + 1] >> 24U) - 128; }));

  const auto normal = [](const Device& on, const Buffer<f32>& out) {
    fill_normal(on, out, {7, 9}, 1, 3);
  };
  const std::vector<f32> got = filled_on<f32>(device(), count, normal);
  f64 worst = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const f64 radius = std::sqrt(-2 * std::log((words[i / 2 * 2] + 0.5) * 0x1p-32));
    const f64 angle = words[i / 2 * 2 + 1] * 0x1p-31 * std::numbers::pi;
    worst =
        std::max(worst, std::abs(1 + 3 * radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)) -
                                 got[i]));
  }
  CHECK(worst < 5e-6);
  CHECK_SAME(got, filled_on<f32>(Device::open("check:4"), count, normal));
}

TEST_CASE("rounding takes no uniform number out of its range") {
  const auto got = filled_on<bf16>(
      device(), 500, [](auto on, auto out) { fill_uniform(on, out, 1, -1.003, -0.96875); });
  const auto [least, most] = std::ranges::minmax(got, {}, [](bf16 x) { return f32(x); });
  CHECK(f32(least) == -1);
  CHECK(f32(most) == -0.97265625F);
  const Buffer<f16> out = device().empty<f16>(1);
  CHECK_REFUSED("low < high", fill_uniform(device(), out, 1, 2, 2));
  CHECK_REFUSED("finite in the buffer's type", fill_uniform(device(), out, 1, 0, 1e6));
  CHECK_REFUSED("in the buffer's type", fill_uniform(device(), out.as<u8>(), 1, 0, 257));
  CHECK_REFUSED("not negative", fill_normal(device(), out, 1, 0, -1));
  CHECK_REFUSED("from 0 to 1", fill_bernoulli(device(), out, 1, 1.5));
}

TEST_CASE("sample draws by temperature, top-k and top-p") {
  const auto check = [](std::size_t rows, std::size_t length, const SampleOptions& options) {
    INFO(length, " logits, k ", options.top_k, ", p ", options.top_p);
    std::vector<f32> logits = random_between<f32>(length, -3, 3);
    logits[length / 2] = -infinity;
    const auto all = TensorBuffer(device().upload(logits), {length}).broadcast_to({rows, length});
    CHECK_SAME(sample(device(), all, 5, options).buffer().read(),
               drawn_on_host(logits, rows, 5, options));
  };
  check(12, 70, {.temperature = 0.7F});
  check(12, 70, {.top_k = 9, .top_p = 0.8F});
  check(12, 70, {.temperature = 2, .top_p = 0.3F});
  check(2, 4200, {});

  const auto draw = [](const std::vector<f32>& logits, const SampleOptions& options) {
    return sample(device(), TensorBuffer(device().upload(logits), {logits.size()}), 1, options)
        .buffer()
        .read();
  };
  CHECK_SAME(draw({1, 3, 3, 2}, {.temperature = 0}), {1});
  CHECK_SAME(draw({1, 3, 2}, {.top_p = 0}), {1});
  CHECK_SAME(draw({3e38F, -3e38F, infinity}, {}), {2});
  CHECK_REFUSED("has a NaN", draw({1, test::nan}, {}));
  CHECK_REFUSED("has a NaN", draw({1, test::nan}, {.temperature = 0}));
  CHECK_REFUSED("has a NaN", draw({1, test::nan, 2}, {.top_p = 0.5F}));
  CHECK_REFUSED("nothing but -infinity", draw({-infinity}, {}));
  CHECK_REFUSED("not negative", draw({1}, {.temperature = -1}));
  CHECK_REFUSED("top_p is from 0 to 1", draw({1}, {.top_p = 2}));
}
