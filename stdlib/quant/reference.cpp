// Written for plainness. It shares the sizes with the kernels, and none of their addressing.

#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quant_reference.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace cube::reference {
namespace {

using detail::QuantLayout;

/// Calls `visit(element, block, bit)` for each element, with the bit where its field starts.
template <class Visit>
void for_each_element(const QuantLayout& layout, Visit&& visit) {
  const Shape extents = layout.scheme.block();
  const std::size_t rank = layout.shape.size();
  const auto extent = [&](std::size_t axis) {
    if (extents.empty()) return layout.shape[axis];
    return axis + extents.size() < rank ? 1 : extents[axis + extents.size() - rank];
  };
  const std::size_t row_bits = detail::divide_up(layout.columns, layout.per_word) * 32;
  const std::size_t last_extent = rank == 0 ? 1 : extent(rank - 1);
  const u32 bits = layout.scheme.bits();
  for (std::size_t row = 0; row * layout.columns < layout.elements; ++row) {
    std::size_t first_block = 0;
    for (std::size_t axis = rank, rest = row, stride = 1; axis-- > 1;) {
      stride *= layout.scales_shape[axis];
      first_block += rest % layout.shape[axis - 1] / extent(axis - 1) * stride;
      rest /= layout.shape[axis - 1];
    }
    for (std::size_t column = 0; column < layout.columns; ++column) {
      visit(row * layout.columns + column, first_block + column / last_extent,
            row * row_bits + column * bits);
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

} // namespace

QuantizedBytes quantize(std::span<const f32> input, const Shape& shape, const QuantScheme& scheme) {
  const QuantLayout layout(shape, scheme);
  layout.check_size("elements", input.size(), layout.elements);
  const auto least = static_cast<f32>(scheme.min_value());
  const auto greatest = static_cast<f32>(scheme.max_value());
  QuantizedBytes bytes{std::vector<u8>(layout.values_bytes()),
                       std::vector<u8>(layout.scales_bytes())};

  std::vector<f32> scales(layout.blocks);
  for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t /*bit*/) {
    if (std::isfinite(input[element]))
      scales[block] = std::max(scales[block], std::abs(input[element]));
  });
  for (std::size_t block = 0; block < layout.blocks; ++block) {
    const f32 exact = (scales[block] == 0 ? 1 : scales[block]) / -least;
    scales[block] =
        round_up(std::max(exact, std::numeric_limits<f32>::denorm_min()), scheme.scale_type());
    const u32 code = code_of_scale(scales[block], scheme.scale_type());
    std::memcpy(&bytes.scales[block * layout.scale_bytes], &code, layout.scale_bytes);
  }

  const u32 mask = (1U << scheme.bits()) - 1;
  for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t bit) {
    const f32 rounded = std::nearbyint(input[element] / scales[block]);
    const i32 value =
        std::isnan(rounded) ? 0 : static_cast<i32>(std::clamp(rounded, least, greatest));
    bytes.values[bit / 8] |= static_cast<u8>((static_cast<u32>(value) & mask) << (bit % 8));
  });
  return bytes;
}

std::vector<f32> dequantize(const QuantizedBytes& bytes, const Shape& shape,
                            const QuantScheme& scheme) {
  const QuantLayout layout(shape, scheme);
  layout.check_size("bytes of values", bytes.values.size(), layout.values_bytes());
  layout.check_size("bytes of scales", bytes.scales.size(), layout.scales_bytes());

  std::vector<f32> scales(layout.blocks);
  for (std::size_t block = 0; block < layout.blocks; ++block) {
    u32 code = 0;
    std::memcpy(&code, &bytes.scales[block * layout.scale_bytes], layout.scale_bytes);
    scales[block] = scale_from_code(code, scheme.scale_type());
  }

  const u32 codes = 1U << scheme.bits();
  std::vector<f32> output(layout.elements);
  for_each_element(layout, [&](std::size_t element, std::size_t block, std::size_t bit) {
    const u32 field = (u32{bytes.values[bit / 8]} >> (bit % 8)) % codes;
    const i32 value = static_cast<i32>(field) - (field >= codes / 2 ? static_cast<i32>(codes) : 0);
    output[element] = static_cast<f32>(value) * scales[block];
  });
  return output;
}

} // namespace cube::reference
