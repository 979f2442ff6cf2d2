#include "stdlib/quant/layout.hpp"
#include "ir/float_mode.hpp"

#include <cmath>

namespace cube::detail {

QuantLayout::QuantLayout(const Shape& tensor_shape, const QuantScheme& tensor_scheme)
    : scheme(tensor_scheme), shape(tensor_shape), values_shape(shape),
      scales_shape(shape.size(), 1), elements(volume(shape)),
      word_bytes(scheme.store() == QuantStore::packed_u32 ? 4 : 1),
      per_word(8 * word_bytes / scheme.bits()) {
  scheme.check();
  Shape extents = scheme.block();
  if (extents.size() > shape.size())
    throw Error("the block " + to_string(extents) + " has more axes than the shape " +
                to_string(shape));
  if (scheme.packed_axis() >= std::max<std::size_t>(shape.size(), 1)) {
    throw Error("the shape " + to_string(shape) + " has no axis " +
                std::to_string(scheme.packed_axis()) + " from the innermost to pack along");
  }
  if (!shape.empty()) {
    const std::size_t axis = shape.size() - 1 - scheme.packed_axis();
    packed_extent = shape[axis];
    packed_stride = volume(Shape(shape.end() - scheme.packed_axis(), shape.end()));
    values_shape[axis] = divide_up(packed_extent, per_word);
  }
  flat_words = per_word == 1 || (packed_stride == 1 && packed_extent % per_word == 0);

  if (extents.empty()) dims = {elements};
  if (!extents.empty()) extents.insert(extents.begin(), shape.size() - extents.size(), 1);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    scales_shape[axis] = divide_up(shape[axis], extents[axis]);
    if (!dims.empty() && block.back() == 1 && shape[axis] % extents[axis] == 0) {
      dims.back() *= shape[axis];
      block.back() = extents[axis];
    } else {
      dims.push_back(shape[axis]);
      block.push_back(extents[axis]);
    }
  }
  words = volume(values_shape);
  blocks = volume(scales_shape);
  const std::optional<ScaleType> global = scheme.global_type();
  sizes = {words * word_bytes, blocks * bytes_of(scheme.scale_type()),
           global ? bytes_of(*global) : 0, scheme.mode() == QuantMode::affine ? blocks : 0};
}

void QuantLayout::check_size(const char* what, std::size_t size, std::size_t expected) const {
  if (size == expected) return;
  throw Error("a tensor of shape " + to_string(shape) + " (" + scheme.name() + ") needs " +
              std::to_string(expected) + ' ' + what + ", but the buffer has " +
              std::to_string(size));
}

void QuantLayout::check_calibration(const std::optional<std::pair<f32, f32>>& range,
                                    std::optional<std::size_t> scales,
                                    std::optional<f32> global) const {
  const auto refuse = [&](const char* cause) {
    throw Error("the scheme " + scheme.name() + ' ' + cause);
  };
  if (scales) check_size("scales", *scales, blocks);
  if (range && scales) refuse("takes a range or scales, not both");
  if (range && !block.empty()) refuse("has blocks, and a range is for the whole tensor");
  if (range && (!std::isfinite(range->first) || !std::isfinite(range->second) ||
                widened(range->first) > widened(range->second)))
    refuse("needs a finite range, from its least to its greatest number");
  if (global && !scheme.global_type())
    refuse("has no global level to give a factor to; add per_tensor");
  if (global && (!std::isfinite(*global) || widened(*global) <= 0))
    refuse("needs a positive, finite global factor");
}

void QuantLayout::check_rule(ScaleRule rule, bool chooses_scales) const {
  if (rule == ScaleRule::round_up) return;
  const auto need = [&](bool holds, const char* what) {
    if (!holds) throw Error(what + (", which the scheme " + scheme.name()) + " does not have");
  };
  const bool has_floats = !scheme.is_integer() && scheme.mode() == QuantMode::symmetric;
  if (rule == ScaleRule::modelopt) {
    need(has_floats && scheme.value() == QuantValue::e2m1 &&
             scheme.scale_type() == ScaleType::ue4m3 && scheme.global_type() == ScaleType::f32,
         "ScaleRule::modelopt needs NVFP4's values and scales");
  } else {
    need(has_floats && scheme.scale_type() == ScaleType::ue8m0 && !scheme.global_type(),
         "ScaleRule::ocp needs small floats under one level of ue8m0 scales");
  }
  if (chooses_scales)
    throw Error("only ScaleRule::round_up goes with a range, given scales or a search");
}

u32 bytes_of(ScaleType type) {
  if (type == ScaleType::f32) return 4;
  return type == ScaleType::f16 || type == ScaleType::bf16 ? 2 : 1;
}

f32 largest_value(const QuantScheme& scheme) {
  return std::max(-scheme.min_value(), scheme.max_value());
}

f32 scale_of_zeros(const QuantScheme& scheme) {
  return scheme.global_type() ? std::numeric_limits<f32>::denorm_min() : 1 / largest_value(scheme);
}

f32 global_divisor(ScaleType block_type) {
  return block_type == ScaleType::f16 || block_type == ScaleType::ue4m3
             ? round_up(INFINITY, block_type)
             : 1;
}

TableOrder::TableOrder(std::span<const f32> table) : fields(table.size()) {
  const DefaultFloatMode mode;
  std::iota(fields.begin(), fields.end(), 0);
  std::sort(fields.begin(), fields.end(),
            [&](u32 a, u32 b) { return std::pair(table[a], a) < std::pair(table[b], b); });
  for (std::size_t i = 1; i < fields.size(); ++i) {
    const auto middle = static_cast<f32>((f64{table[fields[i - 1]]} + table[fields[i]]) / 2);
    // Subnormals then fall on one side, also on a device that takes them for zero.
    constexpr f32 least = std::numeric_limits<f32>::min();
    limits.push_back(std::abs(middle) < least ? least : middle);
  }
  if (!table.empty()) limits.push_back(INFINITY);
}

} // namespace cube::detail
