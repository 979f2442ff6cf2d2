// Written for plainness. It shares sizes and constants with the kernels, and none of their
// addressing.

#include "ir/float_mode.hpp"
#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quant_reference.hpp>

#include <cfloat>
#include <cmath>
#include <cstring>

namespace cube::reference {
namespace {

using detail::QuantLayout;

/// Calls `visit(element, block, bit)` for each element, with the bit where its field starts.
template <class Visit>
void for_each_element(const QuantLayout& layout, Visit&& visit) {
  const std::size_t rank = layout.shape.size();
  Shape extents = layout.scheme.block();
  extents.insert(extents.begin(), rank - extents.size(), extents.empty() ? SIZE_MAX : 1);
  const u32 bits = layout.scheme.bits();
  Shape point(rank);
  for (std::size_t element = 0; element < layout.elements; ++element) {
    std::size_t block = 0;
    std::size_t word = 0;
    std::size_t field = 0;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const bool is_packed = rank - 1 - axis == layout.scheme.packed_axis();
      block = block * layout.scales_shape[axis] + point[axis] / extents[axis];
      word = word * layout.values_shape[axis] +
             (is_packed ? point[axis] / layout.per_word : point[axis]);
      if (is_packed) field = point[axis] % layout.per_word;
    }
    visit(element, block, (word * layout.per_word + field) * bits);
    for (std::size_t axis = rank; axis-- > 0;) {
      if (++point[axis] < layout.shape[axis]) break;
      point[axis] = 0;
    }
  }
}

f32 scale_from_code(u32 code, ScaleType type) {
  switch (type) {
  case ScaleType::f16: return static_cast<f32>(f16::from_bits(static_cast<u16>(code)));
  case ScaleType::bf16: return static_cast<f32>(bf16::from_bits(static_cast<u16>(code)));
  case ScaleType::ue4m3: return static_cast<f32>(e4m3::from_bits(static_cast<u8>(code)));
  case ScaleType::ue8m0: return static_cast<f32>(ue8m0::from_bits(static_cast<u8>(code)));
  default: return std::bit_cast<f32>(code);
  }
}

u32 code_of_scale(f32 scale, ScaleType type) {
  switch (type) {
  case ScaleType::f16: return f16(scale).bits();
  case ScaleType::bf16: return bf16(scale).bits();
  case ScaleType::ue4m3: return e4m3(scale).bits();
  case ScaleType::ue8m0: return ue8m0(scale).bits();
  default: return std::bit_cast<u32>(scale);
  }
}

void put_scale(std::vector<u8>& bytes, std::size_t index, f32 scale, ScaleType type) {
  const u32 code = code_of_scale(std::isnan(scale) ? NAN : scale, type);
  std::memcpy(&bytes[index * detail::bytes_of(type)], &code, detail::bytes_of(type));
}

f32 get_scale(const std::vector<u8>& bytes, std::size_t index, ScaleType type) {
  u32 code = 0;
  std::memcpy(&code, &bytes[index * detail::bytes_of(type)], detail::bytes_of(type));
  return scale_from_code(code, type);
}

f32 bounded(f32 scale) { return std::clamp(std::abs(scale), FLT_TRUE_MIN, FLT_MAX); }

f32 effective(f32 stored, std::optional<f32> global) {
  return global ? std::clamp(*global * stored, -FLT_MAX, FLT_MAX) : stored;
}

i32 nearest(f32 x, f32 least, f32 greatest) {
  return std::isnan(x) ? 0 : static_cast<i32>(std::clamp(std::nearbyint(x), least, greatest));
}

class Codec {
public:
  explicit Codec(const QuantScheme& scheme)
      : scheme_(scheme), table_(scheme.table()), order_(table_), codes_(1U << scheme.bits()),
        least_(scheme.min_value()), greatest_(scheme.max_value()) {}

  [[nodiscard]] u32 encode(f32 quotient, i32 zero) const {
    if (!table_.empty()) {
      if (std::isnan(quotient)) return 0;
      const auto limit = std::lower_bound(order_.limits.begin(), order_.limits.end(), quotient);
      return order_.fields[static_cast<std::size_t>(limit - order_.limits.begin())];
    }
    const auto offset = static_cast<f32>(zero);
    switch (scheme_.value()) {
    case QuantValue::e5m2: return e5m2(quotient).bits();
    case QuantValue::e4m3: return e4m3(quotient).bits();
    case QuantValue::e2m1: return e2m1(quotient).bits();
    default:
      return static_cast<u32>(nearest(quotient, least_ - offset, greatest_ - offset) + zero) %
             codes_;
    }
  }

  /// Takes the low bits of `bits`.
  [[nodiscard]] f32 decode(u32 bits, i32 zero) const {
    const auto field = static_cast<u8>(bits % codes_);
    if (!table_.empty()) return table_[field];
    switch (scheme_.value()) {
    case QuantValue::e5m2: return static_cast<f32>(e5m2::from_bits(field));
    case QuantValue::e4m3: return static_cast<f32>(e4m3::from_bits(field));
    case QuantValue::e2m1: return static_cast<f32>(e2m1::from_bits(field));
    default:
      return static_cast<f32>(field - (field >= codes_ / 2 ? static_cast<i32>(codes_) : 0) - zero);
    }
  }

  /// The field of `x`, but one step nearer to zero if that would come back infinite.
  [[nodiscard]] u32 quantize(f32 x, f32 divisor, i32 zero) const {
    const u32 field = encode(x / divisor, zero);
    const f32 value = decode(field, zero);
    const f32 size = std::abs(value * divisor);
    if (!(size >= detail::f16_overflow) || std::isnan(x)) return field;
    const auto has_digits = [&](int bits) {
      return std::countr_zero(std::bit_cast<u32>(x)) >= 24 - bits;
    };
    const bool overflows = (std::abs(x) <= 65504 && has_digits(11)) || std::isinf(size) ||
                           (std::isfinite(x) && has_digits(8) && size >= detail::bf16_overflow);
    return overflows ? nearer_to_zero(field, value) : field;
  }

private:
  [[nodiscard]] u32 nearer_to_zero(u32 field, f32 value) const {
    if (table_.empty()) return (value < 0 && scheme_.is_integer() ? field + 1 : field - 1) % codes_;
    for (u32 rank = 0; rank < codes_; ++rank) {
      const u32 other = order_.fields[value < 0 ? rank : codes_ - 1 - rank];
      if (std::abs(table_[other]) < std::abs(value)) return other;
    }
    return field;
  }

  QuantScheme scheme_;
  std::span<const f32> table_;
  detail::TableOrder order_;
  u32 codes_;
  f32 least_;
  f32 greatest_;
};

struct Scale {
  f32 stored = 0;
  f32 divisor = 0;
  i32 zero = 0;
};

/// One block on its way through calibration.
struct Survey {
  void include(f32 x) {
    if (!std::isfinite(x)) return;
    above = std::max(above, x);
    below = std::max(below, -x);
  }

  [[nodiscard]] f32 asked_for(const QuantScheme& scheme) const {
    const f32 largest = detail::largest_value(scheme);
    const f32 steps = scheme.max_value() - scheme.min_value();
    if (above == 0 && below == 0) return detail::scale_of_zeros(scheme);
    return scheme.mode() == QuantMode::affine ? above / steps + below / steps
                                              : magnitude() / largest;
  }

  [[nodiscard]] f32 magnitude() const { return std::max(above, below); }

  [[nodiscard]] Scale scale_by(ScaleRule rule, std::optional<f32> global,
                               const QuantScheme& scheme) const {
    f32 stored = 0;
    if (rule == ScaleRule::ocp) {
      const int exponent = std::ilogb(bounded(magnitude())) - std::ilogb(scheme.max_value());
      stored = std::ldexp(1.0F, std::max(exponent, -127));
    } else {
      const f32 exact = magnitude() / (6 * global.value_or(1));
      stored = exact == 0 ? 1 : static_cast<f32>(e4m3(std::max(exact, 0x1p-9F)));
    }
    return {stored, bounded(effective(stored, global))};
  }

  [[nodiscard]] Scale scale(f32 factor, std::optional<f32> global,
                            const QuantScheme& scheme) const {
    Scale result;
    const f32 whole = bounded(wanted * factor);
    result.stored = round_up(global ? bounded(whole / *global) : whole, scheme.scale_type());
    result.divisor = bounded(effective(result.stored, global));
    if (scheme.mode() == QuantMode::affine) {
      result.zero = nearest(below / result.divisor, 0, scheme.max_value() - scheme.min_value()) +
                    static_cast<i32>(scheme.min_value());
    }
    return result;
  }

  f32 above = 0;
  f32 below = 0;
  f32 wanted = 0;
};

std::vector<Scale> scales_times(f32 factor, const std::vector<Survey>& blocks,
                                std::optional<f32> global, const QuantScheme& scheme) {
  std::vector<Scale> scales;
  scales.reserve(blocks.size());
  for (const Survey& block : blocks) scales.push_back(block.scale(factor, global, scheme));
  return scales;
}

std::vector<Scale> search(std::span<const f32> input, const QuantLayout& layout,
                          const std::vector<Survey>& blocks, std::optional<f32> global) {
  const Codec codec(layout.scheme);
  const f32 per_value = detail::search_steps / detail::largest_value(layout.scheme);
  const std::vector<Scale> first = scales_times(1, blocks, global, layout.scheme);
  std::vector<Scale> best = first;
  std::vector<u64> least(blocks.size(), UINT64_MAX);
  for (const f32 factor : detail::search_factors) {
    const std::vector<Scale> tried = scales_times(factor, blocks, global, layout.scheme);
    std::vector<u64> errors(blocks.size());
    for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t /*bit*/) {
      const Scale& scale = tried[block];
      const f32 quotient = input[element] / scale.divisor;
      const f32 miss =
          std::abs(codec.decode(codec.encode(quotient, scale.zero), scale.zero) - quotient) *
          (scale.divisor / first[block].divisor * per_value);
      if (!std::isfinite(input[element]) || std::isnan(miss)) return;
      const auto steps = static_cast<u64>(std::min(miss, 2 * detail::search_steps));
      errors[block] += std::min(steps * steps, UINT64_MAX - errors[block]);
    });
    for (std::size_t block = 0; block < blocks.size(); ++block) {
      if (errors[block] < least[block])
        std::tie(least[block], best[block]) = std::tie(errors[block], tried[block]);
    }
  }
  return best;
}

} // namespace

QuantizedBytes quantize(std::span<const f32> input, const Shape& shape, const QuantScheme& scheme,
                        const Calibration& calibration) {
  const detail::DefaultFloatMode mode;
  const QuantLayout layout(shape, scheme);
  const auto& [range, given, given_global, searches, rule] = calibration;
  layout.check_size("elements", input.size(), layout.elements);
  layout.check_calibration(range, given ? std::optional(given->size()) : std::nullopt,
                           given_global);
  layout.check_rule(rule, range || given || searches);
  const auto zeros = [](std::size_t count) { return std::vector<u8>(count); };
  QuantizedBytes bytes{zeros(layout.sizes.values), zeros(layout.sizes.scales),
                       zeros(layout.sizes.global), zeros(layout.sizes.zero_points)};

  std::vector<Survey> blocks(layout.blocks);
  if (range) {
    blocks[0].include(range->first);
    blocks[0].include(range->second);
  } else {
    for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t /*bit*/) {
      blocks[block].include(input[element]);
    });
  }
  f32 largest = 0;
  f32 magnitude = 0;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    blocks[block].wanted = bounded(given ? (*given)[block] : blocks[block].asked_for(scheme));
    largest = std::fmax(largest, blocks[block].wanted);
    magnitude = std::max(magnitude, blocks[block].magnitude());
  }

  std::optional<f32> global;
  if (const std::optional<ScaleType> type = scheme.global_type()) {
    const f32 own = rule == ScaleRule::modelopt
                        ? magnitude / (6 * 448)
                        : largest / detail::global_divisor(scheme.scale_type());
    global = round_up(given_global.value_or(bounded(own)), *type);
    put_scale(bytes.global, 0, *global, *type);
  }
  std::vector<Scale> scales =
      searches ? search(input, layout, blocks, global) : scales_times(1, blocks, global, scheme);
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    if (rule != ScaleRule::round_up) scales[block] = blocks[block].scale_by(rule, global, scheme);
    put_scale(bytes.scales, block, scales[block].stored, scheme.scale_type());
    if (!bytes.zero_points.empty()) bytes.zero_points[block] = static_cast<u8>(scales[block].zero);
  }

  const Codec codec(scheme);
  for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t bit) {
    const u32 field = codec.quantize(input[element], scales[block].divisor, scales[block].zero);
    bytes.values[bit / 8] |= static_cast<u8>(field << (bit % 8));
  });
  return bytes;
}

std::vector<f32> dequantize(const QuantizedBytes& bytes, const Shape& shape,
                            const QuantScheme& scheme) {
  const detail::DefaultFloatMode mode;
  const QuantLayout layout(shape, scheme);
  layout.check_sizes(bytes);
  std::optional<f32> global;
  if (const std::optional<ScaleType> type = scheme.global_type())
    global = get_scale(bytes.global, 0, *type);
  std::vector<f32> scales(layout.blocks);
  for (std::size_t block = 0; block < layout.blocks; ++block)
    scales[block] = effective(get_scale(bytes.scales, block, scheme.scale_type()), global);

  const Codec codec(scheme);
  std::vector<f32> output(layout.elements);
  for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t bit) {
    const i32 zero =
        bytes.zero_points.empty() ? 0 : i32{std::bit_cast<i8>(bytes.zero_points[block])};
    output[element] = codec.decode(u32{bytes.values[bit / 8]} >> (bit % 8), zero) * scales[block];
  });
  return output;
}

} // namespace cube::reference
