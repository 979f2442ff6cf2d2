#include "stdlib/quant/addressing.hpp"
#include "stdlib/quant/calibrate.hpp"
#include "stdlib/quant/codec.hpp"
#include "stdlib/quant/scales.hpp"

namespace cube {

using namespace detail;

namespace {

/// Quantizes with the scales that are stored already. Each unit makes `lanes` fields, which are one
/// word unless the words are flat.
template <class F>
void quantize_words(Slice<const F> input, Slice<u8> values, Slice<const u8> scales,
                    Slice<const u8> global, Slice<const u8> zero_points, Slice<const f32> tables,
                    Addressing at, Comptime<u32> lanes) {
  const QuantScheme& scheme = at.scheme;
  const Var<usize> unit = absolute_pos();
  cube_if (unit >= values.len() / (lanes * scheme.bits() / 8)) cube_terminate;

  const Codec codec(scheme, tables.unchecked());
  const auto fields_at = [&](const Var<usize>& position, u32 width) {
    const auto read = [&](const auto& view) {
      return view.through(at.scale_layout()).vectorized(width).read_unchecked({position});
    };
    const auto x = cast<f32>(input.template as<F>(width)[position]);
    const auto scale = effective_scale(read(stored_scales(scales, scheme.scale_type())),
                                       load_global(global, scheme));
    const auto zero = scheme.mode() == QuantMode::affine
                          ? cast<i32>(read(View(zero_points.as<i8>())))
                          : splat(0, 1);
    if (at.scale_layout()->run(width).lanes == width)
      return codec.quantize(x, bounded(scale[0]), zero[0]);
    std::vector<Var<f32>> divisors(width);
    for (u32 lane = 0; lane < width; ++lane) divisors[lane] = bounded(scale[lane]);
    return codec.quantize_exactly(x, concat(divisors), zero);
  };
  if (at.flat_words) return codec.store(values, unit, fields_at(unit, lanes));

  const Var<usize> line = unit / at.packed_stride;
  const Var<usize> first = line % at.words_along() * at.per_word;
  const Var<usize> start = line / at.words_along() * at.packed_extent.value() + first;
  Var<u32> word = 0;
  cube_for (field, range(min(at.packed_extent.value() - first, at.per_word))) {
    const Var<usize> element = (start + field) * at.packed_stride.value() + unit % at.packed_stride;
    word |= fields_at(element, 1)[0] << (field * scheme.bits());
  }
  if (scheme.store() == QuantStore::packed_u32) {
    values.as<u32>()[unit] = word;
  } else {
    values[unit] = cast<u8>(word);
  }
}

} // namespace

void quantize(const Stream& stream, const Floats& input, const QuantizedTensor& output,
              const Calibration& calibration) {
  const QuantState& state = state_of(output);
  const QuantLayout& layout = state.layout;
  layout.check_size("elements", input.size(), layout.elements);
  layout.check_calibration(calibration.range,
                           calibration.scales ? std::optional(calibration.scales->size())
                                              : std::nullopt,
                           calibration.global);
  layout.check_rule(calibration.rule,
                    calibration.range || calibration.scales || calibration.search);
  const auto parts = parts_of(state.buffers);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    refuse_overlap(parts.at(i), input.bytes, "quantize",
                   "a tensor that does not overlap its input");
    for (std::size_t other = 0; other < i; ++other)
      refuse_overlap(parts.at(i), parts.at(other), "quantize",
                     "a tensor whose parts do not overlap");
  }
  if (!calibration.scales && !calibration.search && calibration.rule == ScaleRule::round_up &&
      quantize_fused(stream, input, state, calibration.global))
    return;

  write_scales(stream, input, state, calibration);
  constexpr std::size_t usual_lanes = 8;
  const auto lanes = static_cast<u32>(
      layout.flat_words
          ? std::max<std::size_t>(layout.per_word, std::gcd(layout.elements, usual_lanes))
          : layout.per_word);
  const QuantizedBuffers& out = state.buffers;
  input.visit([&]<class F>(const Buffer<F>& typed) {
    launch<quantize_words<F>>(stream, grid_for(stream, layout.words * layout.per_word / lanes),
                              typed, out.values, out.scales, out.global, out.zero_points,
                              state.tables, layout, lanes);
  });
}

} // namespace cube
