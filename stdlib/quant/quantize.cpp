#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"

#include <cube/stdlib/quantize.hpp>

#include <numeric>

namespace cube {

using namespace detail;

namespace {

/// A longer share would not stay in one unit's registers.
constexpr u32 longest_share = 128;

/// How the fused kernel spreads blocks over units.
struct Sharing {
  Sharing(const QuantLayout& layout, const Features& features) {
    // On a GPU, neighbouring units must read neighbouring bytes, so each takes a word or so. A CPU
    // transposes in registers, and there a shuffle costs more than it saves.
    if (features.plane_dim < 32) return;
    const u32 words = layout.flat_block / layout.per_word;
    units_per_block = std::gcd(words, features.plane_dim);
    shares_per_unit = layout.flat_block / units_per_block <= 16 ? tuning("SHARES", 2) : 1;
    units_per_block = std::min(units_per_block, tuning("UNITS", 32));
  }
  static u32 tuning(const char* n, u32 d) { const char* v = std::getenv(n); return v ? static_cast<u32>(std::atoi(v)) : d; }

  u32 units_per_block = 1;
  /// A unit loads so many shares before it uses one, to hide their latency.
  u32 shares_per_unit = 1;
};

/// Calibrates and quantizes in one pass over the input. A few neighbouring units share each block.
template <class F>
void quantize_blocks(Slice<const F> input, Slice<u8> values, Slice<u8> scales, Comptime<QuantScheme> scheme, Comptime<Sharing> sharing) {
  const u32 group = sharing->units_per_block;
  const std::size_t length = scheme->block().back() / group;
  const Slice<const Vector<F>> shares = input.template as<F>(length);
  const Var<usize> first = cube_pos() * (cube_dim() * sharing->shares_per_unit) + unit_pos();

  const auto finish = [&](const Var<usize>& share, const Var<Vector<f32>>& x) {
    Var<f32> maximum = finite_maximum(x);
    for (u32 distance = 1; distance < group; distance *= 2) maximum = max(maximum, plane_shuffle_xor(maximum, distance));
    const Var<f32> scale = round_up(scale_for(maximum, scheme), scheme->scale_type());
    cube_if (share % group == 0) store_scale(scales, share / group, scale, scheme->scale_type());
    values.as<u32>(length * scheme->bits() / 32)[share] = encode_words(x, scale, scheme);
  };
  cube_if ((cube_pos() + 1) * (cube_dim() * sharing->shares_per_unit) <= shares.len()) {
    std::vector<Var<Vector<F>>> loaded;
    loaded.reserve(sharing->shares_per_unit);
    for (u32 i = 0; i < sharing->shares_per_unit; ++i) loaded.push_back(shares[first + i * cube_dim()]);
    for (u32 i = 0; i < sharing->shares_per_unit; ++i) finish(first + i * cube_dim(), cast<f32>(loaded[i]));
  } cube_else {
    cube_for (share, range(first, shares.len(), cube_dim())) finish(share, cast<f32>(shares[share]));
  }
}

void round_scales(Slice<const f32> wanted, Slice<u8> scales, Comptime<ScaleType> type) {
  const Var<usize> block = absolute_pos();
  cube_if (block < wanted.len()) store_scale(scales, block, round_up(wanted[block], type), type);
}

/// Quantizes with the scales that are stored already. Each unit makes one word.
template <class F>
void quantize_words(Slice<const F> input, Slice<u8> values, Slice<const u8> scales, Addressing at) {
  const Slice<Vector<u32>> words = values.as<u32>(1);
  const Var<usize> word = absolute_pos();
  cube_if (word >= words.len()) cube_terminate;

  Var<usize> first = word * at.per_word;
  Var<usize> count = at.per_word;
  Var<Vector<f32>> x = splat(0.0F, at.per_word);
  if (at.flat_words != 0) {
    x = cast<f32>(input.template as<F>(at.per_word)[word]);
  } else {
    const Var<usize> column = word % at.words_per_row() * at.per_word;
    first = word / at.words_per_row() * at.columns + column;
    count = min(count, at.columns - column);
    for (u32 lane = 0; lane < at.per_word; ++lane) {
      cube_if (lane < count) x[lane] = cast<f32>(input[first + lane]);
    }
  }
  const bool one_scale = at.per_tensor != 0 || (at.flat_block != 0 && at.flat_block % at.per_word == 0);
  std::vector<Var<f32>> scale(one_scale ? 1 : at.per_word);
  for (u32 lane = 0; lane < scale.size(); ++lane) {
    scale[lane] = load_scale(scales, at.scale_of(first + min(count - 1, lane)), at.scheme.scale_type());
  }
  words[word] = encode_words(x, concat(scale), at.scheme);
}

} // namespace

void quantize(const Stream& stream, const Floats& input, const Buffer<f32>& scales, const QuantizedTensor& output) {
  const QuantLayout& layout = layout_of(output);
  layout.check_size("elements", input.size(), layout.elements);
  layout.check_size("scales", scales.size(), layout.blocks);
  launch<round_scales>(stream, Grid::cover(layout.blocks), scales, output.scales(), layout.scheme.scale_type());
  input.visit([&]<class F>(const Buffer<F>& typed) {
    launch<quantize_words<F>>(stream, Grid::cover(layout.words), typed, output.values(), output.scales(), layout);
  });
}

void quantize(const Stream& stream, const Floats& input, const QuantizedTensor& output) {
  const QuantLayout& layout = layout_of(output);
  const Sharing sharing(layout, stream.device().features());
  const u32 length = layout.flat_block;
  if (length == 0 || length % layout.per_word != 0 || length / sharing.units_per_block > longest_share) {
    quantize(stream, input, calibrate(stream, input, layout.shape, layout.scheme), output);
    return;
  }
  layout.check_size("elements", input.size(), layout.elements);
  const Grid grid = Grid::cover(divide_up(layout.blocks * sharing.units_per_block, sharing.shares_per_unit));
  input.visit([&]<class F>(const Buffer<F>& typed) {
    launch<quantize_blocks<F>>(stream, grid, typed, output.values(), output.scales(), layout.scheme, sharing);
  });
}

} // namespace cube
