// The scale rules of other tools.

#include "stdlib/quant/calibrate.hpp"
#include "stdlib/quant/scales.hpp"

#include <cmath>

namespace cube::detail {
namespace {

/// A scale's code is the magnitude's biased exponent, less the exponent of the largest value.
void ocp_scales(Slice<const u32> statistics, Slice<u8> scales, Comptime<QuantScheme> scheme) {
  const Var<usize> block = absolute_pos();
  const auto top = static_cast<u32>(std::ilogb(scheme->max_value()));
  cube_if (block < scales.len())
    scales[block] = cast<u8>(max(statistics[record_of(block)] >> 23, top) - top);
}

void largest_magnitude(Slice<u32> statistics) {
  const Var<usize> block = absolute_pos();
  Var<u32> own = 0;
  cube_if (block < statistics.len() / Statistics::per_block) own = statistics[record_of(block)];
  const Var<u32> largest = plane_max(own);
  cube_if (unit_pos_plane() == 0) statistics.as<Atomic<u32>>()[0].fetch_max(largest);
}

void modelopt_scales(Slice<const u32> statistics, std::optional<Var<f32>> given, Slice<u8> scales,
                     Slice<u8> global) {
  const Var<usize> block = absolute_pos();
  const Var<f32> factor =
      given ? *given : bounded(div_exact(bit_cast<f32>(statistics[0]), 6 * 448.0F));
  cube_if (block == 0) store_scale(global, 0, factor, ScaleType::f32);
  cube_if (block >= scales.len()) cube_terminate;
  const Var<f32> wanted =
      div_exact(bit_cast<f32>(statistics[record_of(block)]), mul_exact(factor, 6.0F));
  store_scale(scales, block,
              select(bit_cast<u32>(wanted) == 0, 1, min(max(wanted, 0x1p-9F), 448.0F)),
              ScaleType::ue4m3);
}

} // namespace

void write_scales_by_rule(const Stream& stream, const Buffer<u32>& statistics,
                          const QuantState& output, const Calibration& calibration) {
  const Grid grid = grid_for(stream, std::max<std::size_t>(output.layout.blocks, 1));
  const QuantizedBuffers& out = output.buffers;
  if (calibration.rule == ScaleRule::ocp)
    return launch<ocp_scales>(stream, grid, statistics, out.scales, output.layout.scheme);
  if (!calibration.global) launch<largest_magnitude>(stream, grid, statistics);
  launch<modelopt_scales>(stream, grid, statistics, calibration.global, out.scales, out.global);
}

} // namespace cube::detail
