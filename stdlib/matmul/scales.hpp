#pragma once

// The scales of a quantized operand whose values are multiplied as they are stored.

#include "stdlib/quant/scales.hpp"

namespace cube {
namespace detail {

/// Its argument is a `QuantizedTensor` of lines x K.
struct OperandScales {
  /// Past the last line, it gives that line's.
  [[nodiscard]] Var<f32> at(const Var<usize>& line, const Var<usize>& k) const {
    const Var<usize> index = min(line, last_line) / block_lines * across + k / block_k;
    return effective_scale(stored.read_unchecked(index), global)[0];
  }

  View<const f32> stored;
  std::optional<Var<f32>> global;
  Var<usize> last_line;
  Var<usize> across;
  std::size_t block_lines;
  std::size_t block_k;
};

inline constexpr std::size_t all_of_axis = std::size_t{1} << 62U;

/// The lines and the K that share a scale. Where that is all of them, it is `all_of_axis`.
inline std::pair<std::size_t, std::size_t> scale_block(const QuantizedTensor& tensor) {
  const Shape block = tensor.scheme().block();
  if (block.empty()) return {all_of_axis, all_of_axis};
  return {block.size() == 2 ? block[0] : 1,
          block.back() < tensor.shape()[1] ? block.back() : all_of_axis};
}

/// The scales that a kernel applies after each 128 of K. Those of the right operand are the same
/// for 128 columns.
struct StepScales {
  BOOST_HANA_DEFINE_STRUCT(StepScales, (OperandScales, left),
                           (std::optional<OperandScales>, right));
};

using StepScalesArgument = std::tuple<QuantizedTensor, std::optional<QuantizedTensor>>;

} // namespace detail

template <>
struct Parameter<detail::OperandScales> {
  static void bind(Binder& binder, const QuantizedTensor& tensor) {
    const QuantScheme& scheme = tensor.scheme();
    const auto [lines, k] = detail::scale_block(tensor);
    binder.comptime(std::tuple(scheme.scale_type(), scheme.global_type(), lines, k));
    binder.bind<Slice<const u8>>(tensor.scales());
    binder.bind<Slice<const u8>>(tensor.buffers().global);
    binder.bind<Var<usize>>(tensor.shape()[0] - 1);
    binder.bind<Var<usize>>(tensor.scales_shape()[1]);
  }

  static detail::OperandScales declare(const QuantizedTensor& tensor) {
    const auto [lines, k] = detail::scale_block(tensor);
    return {stored_scales(cube::declare<Slice<const u8>>(tensor.scales()),
                          tensor.scheme().scale_type()),
            detail::load_global(cube::declare<Slice<const u8>>(tensor.buffers().global),
                                tensor.scheme()),
            cube::declare<Var<usize>>(0),
            cube::declare<Var<usize>>(0),
            lines,
            k};
  }
};

} // namespace cube
