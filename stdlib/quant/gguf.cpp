// GGUF's blocks. Each function gives `lanes` values from `part * lanes` on. No format's `run`
// straddles two scales or two fields of a byte.

#include "stdlib/quant/codec.hpp"

#include <cube/stdlib/block_view.hpp>

namespace cube {
namespace {

using Floats = Var<Vector<f32>>;

Var<f32> half_at(const BlockBytes& block, u32 field) { return block.scalar<f16>(field); }

/// Fields of `bits`, where each byte holds values that lie `span` apart, from its low end on.
Var<Vector<u32>> spread_fields(const BlockBytes& block, u32 field, u32 bits, u32 span,
                               const Var<u32>& part, u32 lanes) {
  const u32 parts = span / lanes;
  const u32 per_byte = 8 / bits;
  const Var<u32> row = part / parts;
  const auto bytes = block.vector<u8>(field, row / per_byte * parts + part % parts, lanes);
  return cast<u32>(bytes) >> (row % per_byte * bits) & ((1U << bits) - 1);
}

Floats numbers(const Var<Vector<u32>>& fields, i32 offset = 0) {
  return cast<f32>(cast<i32>(fields) - offset);
}

/// A word with the fifth bit of each of 32 values, and then their nibbles.
Var<Vector<u32>> five_bits(const BlockBytes& block, u32 field, const Var<u32>& part, u32 lanes) {
  const Var<u32> word = block.scalar<u32>(field) >> (part * lanes);
  std::vector<Var<u32>> fifths;
  fifths.reserve(lanes);
  for (u32 lane = 0; lane < lanes; ++lane) fifths.emplace_back(word >> lane << 4 & 16);
  return spread_fields(block, field + 4, 4, 16, part, lanes) | concat(fifths);
}

/// The entries of the IQ4 formats' table. Four words hold it, so that it needs no memory.
Floats iq4_numbers(const Var<Vector<u32>>& nibbles) {
  constexpr auto words = std::bit_cast<std::array<u32, 4>>(detail::iq4_table);
  const auto either = [&](std::size_t first) {
    return select((nibbles & 4) == 0, Var<u32>(words.at(first)), Var<u32>(words.at(first + 1)));
  };
  const Var<Vector<u32>> word = select(nibbles < 8, either(0), either(2));
  return cast<f32>(bit_cast<i32>(word << ((~nibbles & 3) * 8)) >> 24);
}

Floats q8_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * cast<f32>(block.vector<i8>(2, part, lanes));
}

Floats q4_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * numbers(spread_fields(block, 2, 4, 16, part, lanes), 8);
}

Floats q4_1(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * numbers(spread_fields(block, 4, 4, 16, part, lanes)) +
         half_at(block, 2);
}

Floats q5_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * numbers(five_bits(block, 2, part, lanes), 16);
}

Floats q5_1(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * numbers(five_bits(block, 4, part, lanes)) + half_at(block, 2);
}

Floats iq4_nl(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * iq4_numbers(spread_fields(block, 2, 4, 16, part, lanes));
}

Floats iq4_xs(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> group = part / (32 / lanes);
  const auto scale =
      spread_fields(block, 4, 4, 1, group, 1) | spread_fields(block, 2, 2, 1, group, 1) << 4;
  return half_at(block, 0) * numbers(scale, 32)[0] *
         iq4_numbers(spread_fields(block, 8, 4, 16, part, lanes));
}

/// GGUF ignores a scale's sign, and reads the code of NaN as zero.
Floats nvfp4(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> byte = block.scalar<u8>(0, part / (16 / lanes));
  const Var<u32> code = select(byte == 0x7F, 0, byte & 0x7F);
  const Var<f32> scale =
      select(code < 8, cast<f32>(code) * 0x1p-9F, bit_cast<f32>((code << 20) + (120U << 23U)));
  return (detail::decode_e2m1(spread_fields(block, 4, 4, 8, part, lanes)) + 0) * scale;
}

Floats mxfp4(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  // GGUF has no negative zero.
  const Floats values = detail::decode_e2m1(spread_fields(block, 1, 4, 16, part, lanes)) + 0;
  return detail::scaled(values, Var<f32>(block.scalar<ue8m0>(0)), 0.5F);
}

Floats q2_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> both = block.scalar<u8>(0, part / (16 / lanes));
  const Floats sizes = half_at(block, 80) * cast<f32>(both & 15) *
                       numbers(spread_fields(block, 16, 2, 32, part, lanes));
  const Var<f32> minimum = half_at(block, 82) * cast<f32>(both >> 4);
  return sizes - minimum;
}

Floats q3_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> group = part / (16 / lanes);
  const auto scale =
      spread_fields(block, 96, 4, 8, group, 1) | spread_fields(block, 104, 2, 4, group, 1) << 4;
  const auto fields = spread_fields(block, 32, 2, 32, part, lanes) |
                      spread_fields(block, 0, 1, 32, part, lanes) << 2;
  return half_at(block, 108) * numbers(scale, 32)[0] * numbers(fields, 4);
}

/// The values of Q4_K and Q5_K from their fields.
///
/// Eight groups of 32 each have a 6-bit scale and minimum. Those of the first four are bytes 0
/// to 7. The others have their low bits in bytes 8 to 11, and their high ones above the first
/// four's.
Floats in_groups(const BlockBytes& block, const Var<u32>& part, const Var<Vector<u32>>& fields) {
  const Var<u32> group = part / (32 / fields.width());
  const Var<Vector<u32>> head = block.vector<u32>(0, 0, 4);
  const Var<u32> place = group % 4 * 8;
  const auto six_bits = [&](u32 which) {
    const Var<u32> byte = head[1 + which] >> place;
    const Var<u32> low = head[3] >> (place + 4 * which) & 15;
    return cast<f32>(cast<i32>(select(group < 4, byte & 63, low | (byte >> 2 & 0x30))));
  };
  const Floats factors = bit_cast<f16>(head[0]);
  const Floats sizes = factors[0] * six_bits(0) * numbers(fields);
  const Var<f32> minimum = factors[1] * six_bits(1);
  return sizes - minimum;
}

Floats q4_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return in_groups(block, part, spread_fields(block, 16, 4, 32, part, lanes));
}

Floats q5_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return in_groups(block, part,
                   spread_fields(block, 48, 4, 32, part, lanes) |
                       spread_fields(block, 16, 1, 32, part, lanes) << 4);
}

Floats q6_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const auto fields = spread_fields(block, 0, 4, 64, part, lanes) |
                      spread_fields(block, 128, 2, 32, part, lanes) << 4;
  return half_at(block, 208) * cast<f32>(block.scalar<i8>(192, part / (16 / lanes))) *
         numbers(fields, 32);
}

} // namespace

BlockFormat gguf_format(GgufType type) {
  switch (type) {
  case GgufType::q8_0: return {32, 34, 32, q8_0};
  case GgufType::q4_0: return {32, 18, 16, q4_0};
  case GgufType::q4_k: return {256, 144, 32, q4_k};
  case GgufType::q6_k: return {256, 210, 16, q6_k};
  case GgufType::mxfp4: return {32, 17, 16, mxfp4};
  case GgufType::q4_1: return {32, 20, 16, q4_1};
  case GgufType::q5_0: return {32, 22, 16, q5_0};
  case GgufType::q5_1: return {32, 24, 16, q5_1};
  case GgufType::q2_k: return {256, 84, 16, q2_k};
  case GgufType::q3_k: return {256, 110, 16, q3_k};
  case GgufType::q5_k: return {256, 176, 32, q5_k};
  case GgufType::iq4_nl: return {32, 18, 16, iq4_nl};
  case GgufType::iq4_xs: return {256, 136, 16, iq4_xs};
  case GgufType::nvfp4: return {64, 36, 8, nvfp4};
  }
  throw Error("this number is not a GgufType");
}

const std::vector<std::pair<std::string, GgufType>>& gguf_types() {
  static const std::vector<std::pair<std::string, GgufType>> all{
      {"Q2_K", GgufType::q2_k},     {"Q3_K", GgufType::q3_k},   {"Q4_0", GgufType::q4_0},
      {"Q4_1", GgufType::q4_1},     {"Q4_K", GgufType::q4_k},   {"IQ4_NL", GgufType::iq4_nl},
      {"IQ4_XS", GgufType::iq4_xs}, {"MXFP4", GgufType::mxfp4}, {"NVFP4", GgufType::nvfp4},
      {"Q5_0", GgufType::q5_0},     {"Q5_1", GgufType::q5_1},   {"Q5_K", GgufType::q5_k},
      {"Q6_K", GgufType::q6_k},     {"Q8_0", GgufType::q8_0}};
  return all;
}

const std::pair<std::string, GgufType>* detail::gguf_entry_of(const BlockFormat& format) {
  for (const auto& entry : gguf_types()) {
    const BlockFormat known = gguf_format(entry.second);
    if (known.decode == format.decode && known.values == format.values &&
        known.bytes == format.bytes)
      return &entry;
  }
  return nullptr;
}

} // namespace cube
