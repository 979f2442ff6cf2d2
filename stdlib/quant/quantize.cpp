#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/codec.hpp"

#include <cube/stdlib/quantize.hpp>

namespace cube {

using namespace detail;

namespace {

/// A longer block would not stay in one unit's registers.
constexpr u32 longest_fused_block = 128;

/// Calibrates and quantizes in one pass over the input. Each unit holds one block.
template <class F>
void quantize_blocks(Slice<const F> input, Slice<u8> values, Slice<u8> scales,
                     Comptime<QuantScheme> scheme) {
  const std::size_t length = scheme->block().back();
  const Slice<const Vector<F>> blocks = input.template as<F>(length);
  const Var<usize> block = absolute_pos();
  cube_if (block < blocks.len()) {
    const auto x = cast<f32>(blocks[block]);
    const Var<f32> scale = round_up(scale_for(finite_maximum(x), scheme), scheme->scale_type());
    store_scale(scales, block, scale, scheme->scale_type());
    values.as<u32>(length * scheme->bits() / 32)[block] = encode_words(x, scale, scheme);
  }
}

void round_scales(Slice<const f32> wanted, Slice<u8> scales, Comptime<ScaleType> type) {
  const Var<usize> block = absolute_pos();
  store_scale(scales, block, round_up(wanted[block], type), type);
}

/// Quantizes with the scales that are stored already. Each unit makes one word.
template <class F>
void quantize_words(Slice<const F> input, Slice<u8> values, Slice<const u8> scales, Addressing at) {
  const Slice<Vector<u32>> words = values.as<u32>(1);
  const Var<usize> word = absolute_pos();
  cube_if (word >= words.len()) cube_terminate;

  Var<usize> first = word * at.per_word;
  Var<Vector<f32>> x = splat(0.0F, at.per_word);
  if (at.flat_words != 0) {
    x = cast<f32>(input.template as<F>(at.per_word)[word]);
  } else {
    const Var<usize> column = word % at.words_per_row() * at.per_word;
    first = word / at.words_per_row() * at.columns + column;
    // Past the end of the row the slice reads zeros, and they make the padding.
    const Slice<const F> row = input.slice(first, first - column + at.columns);
    for (u32 lane = 0; lane < at.per_word; ++lane) x[lane] = cast<f32>(row[lane]);
  }
  const bool one_scale =
      at.per_tensor != 0 || (at.flat_block != 0 && at.flat_block % at.per_word == 0);
  std::vector<Var<f32>> scale;
  for (u32 lane = 0; lane < (one_scale ? 1 : at.per_word); ++lane) {
    scale.push_back(load_scale(scales, at.scale_of(first + lane), at.scheme.scale_type()));
  }
  words[word] = encode_words(x, concat(scale), at.scheme);
}

} // namespace

template <Quantizable F>
void quantize(const Stream& stream, const Buffer<F>& input, const Buffer<f32>& scales,
              const QuantizedTensor& output) {
  const QuantLayout& layout = layout_of(output);
  layout.check_size("elements", input.size(), layout.elements);
  layout.check_size("scales", scales.size(), layout.blocks);
  launch<round_scales>(stream, Grid::cover(layout.blocks), scales, output.scales(),
                       layout.scheme.scale_type());
  launch<quantize_words<F>>(stream, Grid::cover(layout.words), input, output.values(),
                            output.scales(), layout);
}

template <Quantizable F>
void quantize(const Stream& stream, const Buffer<F>& input, const QuantizedTensor& output) {
  const QuantLayout& layout = layout_of(output);
  const u32 length = layout.flat_block;
  if (length == 0 || length > longest_fused_block || length % layout.per_word != 0) {
    quantize(stream, input, calibrate(stream, input, layout.shape, layout.scheme), output);
    return;
  }
  layout.check_size("elements", input.size(), layout.elements);
  launch<quantize_blocks<F>>(stream, Grid::cover(layout.blocks), input, output.values(),
                             output.scales(), layout.scheme);
}

template void quantize(const Stream&, const Buffer<f16>&, const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<bf16>&, const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<f32>&, const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<f64>&, const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<f16>&, const Buffer<f32>&,
                       const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<bf16>&, const Buffer<f32>&,
                       const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<f32>&, const Buffer<f32>&,
                       const QuantizedTensor&);
template void quantize(const Stream&, const Buffer<f64>&, const Buffer<f32>&,
                       const QuantizedTensor&);

} // namespace cube
