#include "stdlib/random/philox.hpp"
#include "stdlib/reduce/line.hpp"

#include <numbers>

namespace cube {

using namespace detail;

namespace {

/// Of a normal number up to 1.
Var<f32> logarithm(const Var<f32>& x) {
  // The fraction lies between the roots of 1/2 and of 2.
  constexpr auto least = std::bit_cast<i32>(std::numbers::sqrt2_v<f32> / 2);
  const Var<i32> exponent = (bit_cast<i32>(x) - least) >> 23;
  const Var<f32> rest = bit_cast<f32>(bit_cast<i32>(x) - (exponent << 23)) - 1;
  const Var<f32> of_fraction =
      rest * polynomial(rest, {0.08533313F, -0.14269258F, 0.14977401F, -0.16577993F, 0.19955933F,
                               -0.25001353F, 0.33334193F, -0.49999997F, 1.0F});
  return unfused<f32>(cast<f32>(exponent), std::numbers::ln2_v<f32>, of_fraction);
}

/// The cosine and the sine of `word / 2^32` turns.
std::array<Var<f32>, 2> direction(const Var<u32>& word) {
  const Var<u32> quarter = (word + (1U << 29U)) >> 30;
  const Var<f32> angle =
      cast<f32>(bit_cast<i32>(word - (quarter << 30))) * (std::numbers::pi_v<f32> * 0x1p-31F);
  const Var<f32> square = angle * angle;
  const Var<f32> sine =
      angle * polynomial(square, {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F});
  const Var<f32> cosine = polynomial(square, {1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F});
  const Var<bool> is_odd = (quarter & 1) != 0;
  const auto turned = [&](const Var<f32>& x) {
    return bit_cast<f32>(bit_cast<u32>(x) ^ (quarter >> 1 << 31));
  };
  return {turned(select(is_odd, -sine, cosine)), turned(select(is_odd, cosine, sine))};
}

} // namespace

Var<Vector<u32>> philox(const Var<u64>& key, const Var<u64>& sequence, const Var<u64>& counter) {
  constexpr u32 rounds = 10;
  const auto low = [](const Var<u64>& both) -> Var<u32> { return cast<u32>(both); };
  const auto high = [](const Var<u64>& both) -> Var<u32> { return cast<u32>(both >> 32); };
  std::vector<Var<u32>> words{low(counter), high(counter), low(sequence), high(sequence)};
  for (u32 round = 0; round < rounds; ++round) {
    const Var<u64> first = cast<u64>(words[0]) * 0xD2511F53U;
    const Var<u64> second = cast<u64>(words[2]) * 0xCD9E8D57U;
    words[0] = high(second) ^ words[1] ^ (low(key) + round * 0x9E3779B9U);
    words[1] = low(second);
    words[2] = high(first) ^ words[3] ^ (high(key) + round * 0xBB67AE85U);
    words[3] = low(first);
  }
  return concat(words);
}

Philox::Philox(const Var<u64>& key, const Var<u64>& sequence, const Var<u64>& counter)
    : key_(key), sequence_(sequence), counter_(counter), words_(splat<u32>(0, 4)), used_(4) {}

Var<u32> Philox::bits() {
  cube_if (used_ == 4) {
    words_ = philox(key_, sequence_, counter_);
    counter_ += 1;
    used_ = 0;
  }
  Var<u32> word = words_[0];
  words_ = {words_[1], words_[2], words_[3], 0};
  used_ += 1;
  return word;
}

Var<f32> Philox::uniform() { return uniform_of(bits()); }

Var<f32> Philox::normal() {
  const Var<u32> first = bits();
  return normals_of(first, bits())[0];
}

Var<bool> Philox::bernoulli(const Var<f32>& probability) {
  return cast<u64>(bits()) < cast<u64>(probability * 0x1p32F);
}

std::tuple<u64, std::variant<u64, Buffer<u64>>> detail::checked_seed(const Seed& seed,
                                                                     const Buffer<u8>& output) {
  if (const auto* sequence = std::get_if<Buffer<u64>>(&seed.sequence)) {
    check_size("sequence of a Seed", *sequence, 1);
    refuse_overlap(output, *sequence, "a Seed", "a sequence apart from the output");
  }
  return {seed.key, seed.sequence};
}

Var<Vector<u32>> detail::block_of(const TracedSeed& seed, const Var<u64>& counter) {
  const auto* given = std::get_if<0>(&seed.sequence);
  return philox(seed.key, given != nullptr ? *given : std::get<1>(seed.sequence)[0], counter);
}

Var<f32> detail::polynomial(const Var<f32>& x, std::initializer_list<f32> coefficients) {
  Var<f32> sum = *coefficients.begin();
  for (const f32 next : std::span(coefficients).subspan(1)) sum = unfused<f32>(sum, x, next);
  return sum;
}

Var<f32> detail::uniform_of(const Var<u32>& word) { return cast<f32>(word >> 8) * 0x1p-24F; }

std::array<Var<f32>, 2> detail::normals_of(const Var<u32>& radius_word,
                                           const Var<u32>& angle_word) {
  const Var<f32> radius = sqrt(abs(2 * logarithm((cast<f32>(radius_word) + 0.5F) * 0x1p-32F)));
  const auto [cosine, sine] = direction(angle_word);
  return {radius * cosine, radius * sine};
}

} // namespace cube
