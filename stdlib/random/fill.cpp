// A unit turns one block of words into four elements, or into two that take 64 bits each.

#include "stdlib/random/philox.hpp"
#include "stdlib/reduce/line.hpp"

#include <cmath>

namespace cube::detail {
namespace {

template <class S>
using Lanes = std::vector<Var<S>>;

template <class S>
void write_block(const Outputs<S>& output, const Lanes<S>& lanes) {
  const Var<usize> size = output.bytes.len() / size_of(output.type);
  const Var<usize> first = absolute_pos() * lanes.size();
  cube_if (first + lanes.size() <= size) {
    output.write(absolute_pos(), concat(lanes));
  } cube_else {
    for (std::size_t i = 0; i + 1 < lanes.size(); ++i)
      cube_if (first + i < size) output.write(first + i, splat(lanes[i], 1));
  }
}

/// A result is `(low + 2 * half_span * u)`, in two steps that cannot overflow. `least` and `most`
/// are numbers of the output's type.
template <class S>
void uniform_floats(Outputs<S> output, TracedSeed seed, Var<S> low, Var<S> half_span, Var<S> least,
                    Var<S> most) {
  const Var<Vector<u32>> words = block_of(seed, absolute_pos());
  Lanes<S> lanes;
  for (u32 i = 0; i < 16 / sizeof(S); ++i) {
    Var<S> share;
    if constexpr (sizeof(S) == 4)
      share = uniform_of(words[i]);
    else
      share = cast<f64>(bit_cast<u64>(words)[i] >> 11) * 0x1p-53;
    const Var<S> half = share * half_span;
    lanes.emplace_back(clamp((low + half) + half, least, most));
  }
  write_block(output, lanes);
}

void uniform_integers(Outputs<u64> output, TracedSeed seed, Var<u64> low, Var<u64> count) {
  const Var<Vector<u64>> numbers =
      low + mul_hi(bit_cast<u64>(block_of(seed, absolute_pos())), count);
  write_block(output, {numbers[0], numbers[1]});
}

template <class S>
void normal_floats(Outputs<S> output, TracedSeed seed, Var<S> mean, Var<S> deviation) {
  const Var<Vector<u32>> words = block_of(seed, absolute_pos());
  Lanes<S> lanes;
  for (const u32 first : {0U, 2U}) {
    for (const Var<f32>& number : normals_of(words[first], words[first + 1]))
      lanes.push_back(unfused<S>(cast<S>(number), deviation, mean));
  }
  write_block(output, lanes);
}

void bernoulli_numbers(Outputs<u32> output, TracedSeed seed, Var<u64> ones) {
  const Var<Vector<u32>> words = block_of(seed, absolute_pos());
  Lanes<u32> lanes;
  for (u32 i = 0; i < 4; ++i) lanes.push_back(cast<u32>(words[i] < ones));
  write_block(output, lanes);
}

template <auto Kernel, class... Arguments>
void fill_with(const Stream& stream, const AnyNumbers& output, std::size_t each, const Seed& seed,
               const Arguments&... arguments) {
  launch<Kernel>(stream,
                 grid_for(stream, divide_up(output.bytes.size() / size_of(output.type), each)),
                 output, checked_seed(seed, output.bytes), arguments...);
}

/// The least number of `T` from `low` on, and the greatest under `high`.
template <class T>
std::pair<f64, f64> numbers_within(f64 low, f64 high) {
  using Bits =
      std::conditional_t<sizeof(T) == 2, u16, std::conditional_t<sizeof(T) == 4, u32, u64>>;
  const auto next = [](T number, bool upwards) {
    constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
    const auto bits = std::bit_cast<Bits>(number);
    if (bits % sign == 0) return std::bit_cast<T>(static_cast<Bits>(upwards ? 1 : sign + 1));
    return std::bit_cast<T>(static_cast<Bits>((bits < sign) == upwards ? bits + 1 : bits - 1));
  };
  const T least(static_cast<T>(low));
  const T most(static_cast<T>(high));
  if (!std::isfinite(static_cast<f64>(least)) || !std::isfinite(static_cast<f64>(most)))
    return {1, 0};
  return {static_cast<f64>(static_cast<f64>(least) < low ? next(least, true) : least),
          static_cast<f64>(static_cast<f64>(most) < high ? most : next(most, false))};
}

std::string text_of(f64 number) { return to_string(Number::of(number)); }

} // namespace

void draw_uniform(const Stream& stream, const AnyNumbers& output, const Seed& seed, f64 low,
                  f64 high) {
  dispatch<f16, bf16, f32, f64>(output.type, [&]<class T>(T /*zero*/) {
    using S = std::conditional_t<sizeof(T) == 8, f64, f32>;
    const auto [least, most] = numbers_within<T>(low, high);
    if (least > most) {
      throw Error("fill_uniform needs low < high, both finite in the buffer's type and with one of "
                  "its numbers between them; not " +
                  text_of(low) + " and " + text_of(high));
    }
    fill_with<uniform_floats<S>>(stream, output, 16 / sizeof(S), seed, static_cast<S>(low),
                                 static_cast<S>(high / 2 - low / 2), static_cast<S>(least),
                                 static_cast<S>(most));
  });
}

void draw_integers(const Stream& stream, const AnyNumbers& output, const Seed& seed, u64 low,
                   u64 count) {
  fill_with<uniform_integers>(stream, output, 2, seed, low, count);
}

void draw_normal(const Stream& stream, const AnyNumbers& output, const Seed& seed, f64 mean,
                 f64 deviation) {
  dispatch<f32, f64>(output.type == DType::f64 ? DType::f64 : DType::f32, [&]<class S>(S /*zero*/) {
    if (!std::isfinite(static_cast<S>(mean)) || !std::isfinite(static_cast<S>(deviation)) ||
        deviation < 0) {
      throw Error("fill_normal needs a finite mean, and a finite deviation that is not negative; "
                  "not " +
                  text_of(mean) + " and " + text_of(deviation));
    }
    fill_with<normal_floats<S>>(stream, output, 4, seed, static_cast<S>(mean),
                                static_cast<S>(deviation));
  });
}

void draw_bernoulli(const Stream& stream, const AnyNumbers& output, const Seed& seed,
                    f64 probability) {
  if (std::isnan(probability) || probability < 0 || probability > 1)
    throw Error("a probability is from 0 to 1, not " + text_of(probability));
  const AnyNumbers numbers = output.type == DType::boolean ? AnyNumbers(output.bytes) : output;
  fill_with<bernoulli_numbers>(stream, numbers, 4, seed, static_cast<u64>(probability * 0x1p32));
}

} // namespace cube::detail
