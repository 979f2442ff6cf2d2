#pragma once

// The left operand of a convolution as a matmul. A line is an output pixel, and along K lie the
// filter's taps, each with the channels of one group. A batch is a group.

#include "stdlib/tile/lines.hpp"

#include <cube/stdlib/extent.hpp>

namespace cube::detail {

struct PatchAxis {
  /// Of the input, the output and the filter.
  std::size_t size;
  std::size_t positions;
  std::size_t taps;
  std::size_t stride;
  std::size_t dilation;
  std::size_t padding;
  /// From one element of the input to the next.
  std::size_t input_stride;
};

/// The strides of its `Lines` are those of groups, of images and of channels.
struct Patches {
  /// Down, and across.
  std::array<PatchAxis, 2> axes;
  std::size_t channels;

  /// The most lanes that stay side by side, and aligned.
  [[nodiscard]] std::size_t run() const {
    return std::gcd(channels, std::gcd(axes[0].input_stride, axes[1].input_stride));
  }
};

/// `Patches` in a kernel. Channels and strides count vectors.
struct TracedPatches {
  struct Axis {
    BOOST_HANA_DEFINE_STRUCT(Axis, (Extent, positions), (Var<u32>, size), (Var<u32>, stride),
                             (Var<u32>, dilation), (Var<u32>, padding), (Var<usize>, input_stride));
  };
  BOOST_HANA_DEFINE_STRUCT(TracedPatches, (std::vector<Axis>, axes), (Extent, taps_across),
                           (Extent, channels));

  struct Place { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
    Var<usize> image;
    Var<usize> channel;
    Var<usize> offset;
    /// Else it is padding.
    Var<bool> exists;
  };

  /// The corner for an `im2col_map` of all groups, where vectors have so many lanes.
  [[nodiscard]] Coordinates corner_of(const Var<usize>& group, const Var<usize>& line,
                                      const Var<usize>& k, u32 lanes) const {
    const Var<usize> row = line / axes[1].positions;
    const Var<usize> tap = k / channels;
    const auto start = [&](std::size_t i, const Var<usize>& position) -> Var<usize> {
      return cast<u32>(position) * axes[i].stride - axes[i].padding;
    };
    return {row / axes[0].positions,
            start(0, row % axes[0].positions),
            start(1, line % axes[1].positions),
            (group * channels.value() + k % channels) * lanes,
            tap / taps_across * axes[0].dilation,
            tap % taps_across * axes[1].dilation};
  }

  [[nodiscard]] Place place_of(const Var<usize>& line, const Var<usize>& k) const {
    const Var<usize> row = line / axes[1].positions;
    const Var<usize> tap = k / channels;
    const Coordinates positions{row % axes[0].positions, line % axes[1].positions};
    const Coordinates taps{tap / taps_across, tap % taps_across};
    Place place{row / axes[0].positions, k % channels, 0, true};
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Axis& axis = axes[i];
      // Before the first element, this wraps.
      const Var<u32> at =
          cast<u32>(positions[i]) * axis.stride + cast<u32>(taps[i]) * axis.dilation - axis.padding;
      place.exists &= at < axis.size;
      place.offset += cast<usize>(at) * axis.input_stride;
    }
    return place;
  }
};

/// The argument for `TracedPatches`, if the lines are patches.
inline auto patches_of(const Lines& lines, u32 width) {
  // A cluster's second tile may start past the operand's end.
  const auto divisor = [&](std::size_t size) {
    ExtentArgument argument(size, std::max(lines.count + 256, lines.length), 1);
    argument.specializes_one = false;
    return argument;
  };
  using Size = std::size_t;
  using AxisArgument = std::tuple<ExtentArgument, Size, Size, Size, Size, Size>;
  std::optional<std::tuple<std::vector<AxisArgument>, ExtentArgument, ExtentArgument>> result;
  if (const Patches* patches = lines.patches) {
    std::vector<AxisArgument> axes;
    axes.reserve(patches->axes.size());
    for (const PatchAxis& axis : patches->axes) {
      axes.emplace_back(divisor(axis.positions), axis.size, axis.stride, axis.dilation,
                        axis.padding, axis.input_stride / width);
    }
    result.emplace(axes, divisor(patches->axes[1].taps), divisor(patches->channels / width));
  }
  return result;
}

} // namespace cube::detail
