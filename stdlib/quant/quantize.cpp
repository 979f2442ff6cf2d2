#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"

#include <cube/stdlib/quantize.hpp>

#include <numeric>

namespace cube {

using namespace detail;

namespace {

/// A longer share would not stay in one unit's registers.
constexpr u32 longest_share = 128;

/// On a GPU, neighbouring units must read neighbouring bytes, so each takes a word or so of a
/// block. A CPU's narrow planes transpose in registers, and there a unit takes the whole block.
u32 units_per_block(const QuantLayout& layout, const Features& features) {
  return features.plane_dim < 32
             ? 1
             : std::gcd(layout.flat_block / layout.per_word, features.plane_dim);
}

/// Calibrates and quantizes in one pass over the input. A `group` of units shares each block.
template <class F>
void quantize_blocks(Slice<const F> input, Slice<u8> values, Slice<u8> scales,
                     Comptime<QuantScheme> scheme, Comptime<u32> group) {
  const std::size_t length = scheme->block().back() / group;
  const Slice<const Vector<F>> shares = input.template as<F>(length);
  const Var<usize> share = absolute_pos();
  cube_if (share < shares.len()) {
    const auto x = cast<f32>(shares[share]);
    Var<f32> maximum = finite_maximum(x);
    for (u32 distance = 1; distance < group; distance *= 2)
      maximum = max(maximum, plane_shuffle_xor(maximum, distance));
    const Var<f32> scale = round_up(scale_for(maximum, scheme), scheme->scale_type());
    cube_if (share % group == 0) store_scale(scales, share / group, scale, scheme->scale_type());
    values.as<u32>(length * scheme->bits() / 32)[share] = encode_words(x, scale, scheme);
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
  const bool one_scale =
      at.per_tensor != 0 || (at.flat_block != 0 && at.flat_block % at.per_word == 0);
  std::vector<Var<f32>> scale(one_scale ? 1 : at.per_word);
  for (u32 lane = 0; lane < scale.size(); ++lane) {
    scale[lane] =
        load_scale(scales, at.scale_of(first + min(count - 1, lane)), at.scheme.scale_type());
  }
  words[word] = encode_words(x, concat(scale), at.scheme);
}

} // namespace

void quantize(const Stream& stream, const Floats& input, const Buffer<f32>& scales,
              const QuantizedTensor& output) {
  const QuantLayout& layout = layout_of(output);
  layout.check_size("elements", input.size(), layout.elements);
  layout.check_size("scales", scales.size(), layout.blocks);
  launch<round_scales>(stream, Grid::cover(layout.blocks), scales, output.scales(),
                       layout.scheme.scale_type());
  input.visit([&]<class F>(const Buffer<F>& typed) {
    launch<quantize_words<F>>(stream, Grid::cover(layout.words), typed, output.values(),
                              output.scales(), layout);
  });
}

void quantize(const Stream& stream, const Floats& input, const QuantizedTensor& output) {
  const QuantLayout& layout = layout_of(output);
  const u32 group = units_per_block(layout, stream.device().features());
  const u32 length = layout.flat_block;
  if (length == 0 || length % layout.per_word != 0 || length / group > longest_share) {
    quantize(stream, input, calibrate(stream, input, layout.shape, layout.scheme), output);
    return;
  }
  layout.check_size("elements", input.size(), layout.elements);
  const Grid grid = Grid::cover(layout.blocks * group);
  input.visit([&]<class F>(const Buffer<F>& typed) {
    launch<quantize_blocks<F>>(stream, grid, typed, output.values(), output.scales(), layout.scheme,
                               group);
  });
}

} // namespace cube
