// A cube draws from a row. Probabilities are integers, so their sums are exact in any order. With
// top-k or top-p, the row is sorted first.

#include "stdlib/random/philox.hpp"
#include "stdlib/reduce/line.hpp"

#include <cube/algorithm.hpp>

#include <cmath>
#include <numbers>

namespace cube::detail {
namespace {

/// `2^(31 + x)` for `x` up to 0, rounded down.
Var<u32> fixed_power(const Var<f32>& x) {
  const Var<f32> bounded = max(x, -40);
  const Var<f32> whole = round_even(bounded);
  const Var<f32> rest = (bounded - whole) * std::numbers::ln2_v<f32>;
  const Var<f32> power =
      polynomial(rest, {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F});
  return cast<u32>(power * bit_cast<f32>((cast<i32>(whole) + (127 + 31)) << 23));
}

using Weight = std::function<Var<u32>(const Var<u32>& position)>;

/// The first position whose running sum passes `share / 2^64` of the whole, or with `reaches` is no
/// less. In each round, the planes sum a part each of what is left.
Var<u32> find_share(const Weight& weight, const Var<u32>& length, const Var<u32>& rounds,
                    const Var<u64>& share, bool reaches) {
  const u32 planes = cube_dim() / plane_dim();
  const Shared<u64> sums(planes);
  Var<u32> begin;
  Var<u32> count = length;
  Var<u64> before;
  Var<u64> target;
  cube_for (round, range(rounds)) {
    const Var<u32> part = (count - 1) / planes + 1;
    const auto start_of = [&](const Var<u32>& plane) { return min(plane * part, count); };
    Var<u64> own;
    cube_for (
        i, range(start_of(plane_pos()) + unit_pos_plane(), start_of(plane_pos() + 1), plane_dim()))
      own += weight(begin + i);
    own = plane_sum(own);
    cube_if (unit_pos_plane() == 0) sums[plane_pos()] = own;
    sync_cube();
    cube_if (round == 0) {
      Var<u64> total;
      cube_for (plane, range<u32>(0, planes)) total += sums[plane];
      target =
          reaches ? Var<u64>(max(mul_hi(total, share), 1) - 1) : Var<u64>(mul_hi(total, share));
    }
    Var<u32> chosen;
    cube_while (chosen + 1 < planes && before + sums[chosen] <= target) {
      before += sums[chosen];
      chosen += 1;
    }
    sync_cube();
    const Var<u32> start = start_of(chosen);
    begin += start;
    count = max(start_of(chosen + 1) - start, 1);
  }
  // Weights of NaN leave no position to find.
  return min(begin, length - 1);
}

/// `factor` turns logits into powers of 2. `top_p` counts in 2^-64.
void draw(Inputs<f32> logits, std::optional<Slice<const i64>> positions, Outputs<u32> tokens,
          TracedSeed seed, Var<u32> length, Var<u32> rounds, Var<f32> factor,
          std::optional<Var<u64>> top_p) {
  const Var<usize> first = cube_pos() * length;
  const auto logit = [&](const Var<u32>& i) -> Var<f32> { return logits.read(first + i, 1)[0]; };
  // NaN counts as the greatest.
  const auto greater = [](const Var<f32>& a, const Var<f32>& b) {
    return select(isnan(a) | (a > b), a, b);
  };
  Var<f32> most = -INFINITY;
  cube_for (i, range(unit_pos(), length, cube_dim())) most = greater(most, logit(i));
  most = cube_reduce(most, greater);
  const auto weight = [&](const Var<u32>& i) {
    const Var<f32> own = logit(i);
    return fixed_power(select(own == most, 0, (own - most) * factor));
  };

  Var<u32> kept = length;
  if (top_p) kept = find_share(weight, length, rounds, *top_p, true) + 1;
  const Var<u64> share = bit_cast<u64>(block_of(seed, cube_pos()))[0];
  const Var<u32> found = find_share(weight, kept, rounds, share, false);
  cube_if (unit_pos() == 0) {
    tokens.write(cube_pos(), splat(positions ? cast<u32>((*positions)[first + found]) : found, 1));
    cube_assert(most > -INFINITY, "a row of logits has a NaN, or nothing but -infinity");
  }
}

void check(const SampleOptions& options) {
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    throw Error("a temperature is finite and not negative, but this is " +
                to_string(Number::of(options.temperature)));
  }
  if (std::isnan(options.top_p) || options.top_p < 0 || options.top_p > 1)
    throw Error("top_p is from 0 to 1, not " + to_string(Number::of(options.top_p)));
}

} // namespace

void draw_tokens(const Stream& stream, const AnyAxis& logits, const AnyNumbers& tokens,
                 const Seed& seed, const SampleOptions& options) {
  check(options);
  const std::size_t rows = volume(shape_without(logits.shape, logits.axis));
  std::size_t length = logits.shape.back();
  check_size("result", tokens, rows);
  if (length == 0 || length > INT32_MAX)
    throw Error("sample takes rows of 1 to 2^31 - 1 logits, not " + std::to_string(length));
  if (rows == 0) return;

  const std::size_t k = options.temperature == 0 ? 1
                        : options.top_k == 0     ? length
                                                 : std::min(options.top_k, length);
  const std::size_t size = size_of(logits.numbers.type);
  AnyNumbers values = logits.numbers;
  std::optional<Buffer<i64>> positions;
  if (k < length || options.top_p < 1) {
    values.bytes = stream.empty<u8>(rows * k * size);
    positions = stream.empty<i64>(rows * k);
    sort(stream, {logits, SortOrder::descending, values, *positions, std::nullopt, k});
    length = k;
  } else if (!Strided(logits.shape, logits.strides, SIZE_MAX).is_contiguous() ||
             overlap(values.bytes, tokens.bytes)) {
    values.bytes = stream.empty<u8>(rows * length * size);
    into_contiguous(stream, logits.numbers.bytes, logits.shape, logits.strides, size, values.bytes);
  }

  const Features& features = stream.device().features();
  const u32 most_planes = std::min(std::bit_floor(features.max_cube_dim) / features.plane_dim, 32U);
  const u32 planes = length > 4096 ? most_planes : 2;
  u32 rounds = 1;
  for (std::size_t reach = planes; reach < length; reach *= planes) ++rounds;
  const f64 factor = std::clamp(std::numbers::log2e / options.temperature, 0x1p-126, 0x1p127);
  launch<draw>(stream, {CubeCount{rows}, CubeDim{planes * features.plane_dim}}, values, positions,
               tokens, checked_seed(seed, tokens.bytes), length, rounds, static_cast<f32>(factor),
               options.top_p < 1 ? std::optional(static_cast<u64>(options.top_p * 0x1p64))
                                 : std::nullopt);
}

} // namespace cube::detail
