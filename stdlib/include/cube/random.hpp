#pragma once

// Random numbers from Philox4x32-10. They depend only on a key, a sequence and a position, so a
// seed gives the same bits on every device and for every grid.

#include <cube/cube.hpp>

namespace cube {

/// The four words of block `counter` in a `sequence`. Philox's counter is these two numbers, low
/// words first.
CUBE_API Var<Vector<u32>> philox(const Var<u64>& key, const Var<u64>& sequence,
                                 const Var<u64>& counter);

/// A unit's generator, which goes through the words of one sequence.
class CUBE_API Philox {
public:
  /// It starts at block `counter`.
  Philox(const Var<u64>& key, const Var<u64>& sequence, const Var<u64>& counter = 0);

  /// The next word.
  Var<u32> bits();
  /// A multiple of 2^-24 from 0 up to 1, which is left out. It takes one word.
  Var<f32> uniform();
  /// Of mean 0 and deviation 1. It takes two words.
  Var<f32> normal();
  /// True with this probability. It takes one word.
  Var<bool> bernoulli(const Var<f32>& probability);

private:
  Var<u64> key_;
  Var<u64> sequence_;
  Var<u64> counter_;
  Var<Vector<u32>> words_;
  Var<u32> used_;
};

/// Which random numbers a call takes. Calls with one seed take the same, so give each a sequence of
/// its own.
struct Seed {
  Seed(u64 given_key, u64 given_sequence = 0) : key(given_key), sequence(given_sequence) {}
  /// The sequence is this buffer's one element when the work runs, so a graph can replay with new
  /// numbers.
  Seed(u64 given_key, const Buffer<u64>& given_sequence)
      : key(given_key), sequence(given_sequence) {}

  /// Philox's key.
  u64 key;
  /// The high half of Philox's counter, or a buffer that holds it.
  std::variant<u64, Buffer<u64>> sequence;
};

/// How `sample` changes the probabilities, in the order of the members.
struct SampleOptions {
  /// The logits are divided by it. 0 takes the first of the greatest.
  f32 temperature = 1;
  /// Only so many of the greatest may be drawn; with 0, all.
  std::size_t top_k = 0;
  /// And of those, only the fewest that have this share of their probability.
  f32 top_p = 1;
};

namespace detail {

CUBE_API void draw_uniform(const Stream& stream, const AnyNumbers& output, const Seed& seed,
                           f64 low, f64 high);
/// `low` has the bits of a number of the output's type, extended to 64.
CUBE_API void draw_integers(const Stream& stream, const AnyNumbers& output, const Seed& seed,
                            u64 low, u64 count);
CUBE_API void draw_normal(const Stream& stream, const AnyNumbers& output, const Seed& seed,
                          f64 mean, f64 deviation);
CUBE_API void draw_bernoulli(const Stream& stream, const AnyNumbers& output, const Seed& seed,
                             f64 probability);
CUBE_API void draw_tokens(const Stream& stream, const AnyAxis& logits, const AnyNumbers& tokens,
                          const Seed& seed, const SampleOptions& options);

template <class T>
concept RandomFloat =
    std::same_as<T, f16> || std::same_as<T, bf16> || std::same_as<T, f32> || std::same_as<T, f64>;

} // namespace detail

/// Floats from `low` up to `high`, which is left out even after rounding.
template <detail::RandomFloat T>
void fill_uniform(const Stream& stream, const Buffer<T>& output, const Seed& seed, f64 low = 0,
                  f64 high = 1) {
  detail::draw_uniform(stream, output, seed, low, high);
}

/// Integers from `low` up to `high`, which is left out.
template <std::integral T, std::integral Low, std::integral High>
void fill_uniform(const Stream& stream, const Buffer<T>& output, const Seed& seed, Low low,
                  High high) {
  if (!std::cmp_less(low, high) || !std::in_range<T>(low) || !std::in_range<T>(high - 1)) {
    throw Error("fill_uniform needs low < high, with all between them in the buffer's type; not " +
                std::to_string(low) + " and " + std::to_string(high));
  }
  detail::draw_integers(stream, output, seed, static_cast<u64>(low),
                        static_cast<u64>(high) - static_cast<u64>(low));
}

/// Floats from a normal distribution.
template <detail::RandomFloat T>
void fill_normal(const Stream& stream, const Buffer<T>& output, const Seed& seed, f64 mean = 0,
                 f64 deviation = 1) {
  detail::draw_normal(stream, output, seed, mean, deviation);
}

/// 1 with this probability, and else 0.
template <class T>
void fill_bernoulli(const Stream& stream, const Buffer<T>& output, const Seed& seed,
                    f64 probability) {
  detail::draw_bernoulli(stream, output, seed, probability);
}

/// Draws a position along the last axis for each row, with the probabilities of its softmax.
template <detail::RandomFloat T, std::integral I>
void sample(const Stream& stream, const TensorBuffer<T>& logits, const Buffer<I>& tokens,
            const Seed& seed, const SampleOptions& options = {}) {
  static_assert(sizeof(I) >= 4, "tokens are integers of 32 or 64 bits");
  detail::draw_tokens(stream, {logits, logits.shape().size() - 1}, tokens, seed, options);
}

template <detail::RandomFloat T>
TensorBuffer<i64> sample(const Stream& stream, const TensorBuffer<T>& logits, const Seed& seed,
                         const SampleOptions& options = {}) {
  return detail::filled<i64>(
      stream, detail::shape_without(logits.shape(), logits.shape().size() - 1),
      [&](const Buffer<i64>& tokens) { cube::sample(stream, logits, tokens, seed, options); });
}

} // namespace cube
