#include "ir/float_mode.hpp"
#include "stdlib/quant/layout.hpp"

#include <cube/stdlib/quant_reference.hpp>

namespace cube::reference {
namespace {

using Bytes = std::span<const u8>;

f32 half_at(Bytes block, std::size_t at) {
  return static_cast<f32>(f16::from_bits(static_cast<u16>(block[at] | u32{block[at + 1]} << 8U)));
}

u32 bits_of(u8 byte, std::size_t first, u32 count) { return (u32{byte} >> first) % (1U << count); }

f32 number(u32 field, i32 offset = 0) { return static_cast<f32>(static_cast<i32>(field) - offset); }

f32 signed_byte(u8 byte) { return std::bit_cast<i8>(byte); }

/// Of 32 values in the 16 bytes from `at` on.
u32 nibble(Bytes block, std::size_t at, std::size_t i) {
  return bits_of(block[at + i % 16], i / 16 * 4, 4);
}

u32 five_bits(Bytes block, std::size_t at, std::size_t i) {
  return nibble(block, at + 4, i) + 16 * bits_of(block[at + i / 8], i % 8, 1);
}

/// Of 256 values in the 64 bytes from `at` on.
u32 two_bits(Bytes block, std::size_t at, std::size_t i) {
  return bits_of(block[at + i / 128 * 32 + i % 32], i / 32 % 4 * 2, 2);
}

f32 iq4_value(u32 code) { return detail::iq4_table.at(code); }

f32 e2m1_value(u32 code) { return static_cast<f32>(e2m1::from_bits(static_cast<u8>(code))) + 0; }

f32 q2_k(Bytes block, std::size_t i) {
  return half_at(block, 80) * number(bits_of(block[i / 16], 0, 4)) *
             number(two_bits(block, 16, i)) -
         half_at(block, 82) * number(bits_of(block[i / 16], 4, 4));
}

f32 q3_k(Bytes block, std::size_t i) {
  const std::size_t group = i / 16;
  const u32 scale = bits_of(block[96 + group % 8], group / 8 * 4, 4) +
                    16 * bits_of(block[104 + group % 4], group / 4 * 2, 2);
  const u32 field = two_bits(block, 32, i) + 4 * bits_of(block[i % 32], i / 32, 1);
  return half_at(block, 108) * number(scale, 32) * number(field, 4);
}

f32 iq4_xs(Bytes block, std::size_t i) {
  const std::size_t group = i / 32;
  const u32 scale = bits_of(block[4 + group / 2], group % 2 * 4, 4) +
                    16 * bits_of(block[2 + group / 4], group % 4 * 2, 2);
  return half_at(block, 0) * number(scale, 32) * iq4_value(nibble(block, 8 + 16 * group, i % 32));
}

f32 nvfp4(Bytes block, std::size_t i) {
  const u8 byte = block[i / 16];
  // Without its sign, 0xFF is the code after 448.
  const f32 scale = byte == 0xFF   ? 480
                    : byte == 0x7F ? 0
                                   : static_cast<f32>(e4m3::from_bits(byte % 128));
  return e2m1_value(bits_of(block[4 + i / 16 * 8 + i % 8], i / 8 % 2 * 4, 4)) * scale;
}

/// Q4_K and Q5_K.
f32 in_groups(Bytes block, std::size_t i, bool has_five_bits) {
  const std::size_t group = i / 32;
  const auto six_bits = [&](std::size_t which) {
    const u8 byte = block[4 + 4 * which + group % 4];
    if (group < 4) return number(bits_of(byte, 0, 6));
    return number(bits_of(block[8 + group], 4 * which, 4) + 16 * bits_of(byte, 6, 2));
  };
  const std::size_t nibbles = has_five_bits ? 48 : 16;
  const u32 field = bits_of(block[nibbles + i / 64 * 32 + i % 32], group % 2 * 4, 4) +
                    (has_five_bits ? 16 * bits_of(block[16 + i % 32], group, 1) : 0);
  return half_at(block, 0) * six_bits(0) * number(field) - half_at(block, 2) * six_bits(1);
}

f32 q6_k(Bytes block, std::size_t i) {
  const u32 low = bits_of(block[i / 128 * 64 + i % 64], i / 64 % 2 * 4, 4);
  const u32 high = two_bits(block, 128, i);
  return half_at(block, 208) * signed_byte(block[192 + i / 16]) * number(low + 16 * high, 32);
}

f32 value_of(Bytes block, std::size_t i, GgufType type) {
  switch (type) {
  case GgufType::q8_0: return half_at(block, 0) * signed_byte(block[2 + i]);
  case GgufType::q4_0: return half_at(block, 0) * number(nibble(block, 2, i), 8);
  case GgufType::q4_1: return half_at(block, 0) * number(nibble(block, 4, i)) + half_at(block, 2);
  case GgufType::q5_0: return half_at(block, 0) * number(five_bits(block, 2, i), 16);
  case GgufType::q5_1:
    return half_at(block, 0) * number(five_bits(block, 4, i)) + half_at(block, 2);
  case GgufType::q2_k: return q2_k(block, i); // NOLINT(bugprone-branch-clone): they differ
  case GgufType::q3_k: return q3_k(block, i);
  case GgufType::q4_k: return in_groups(block, i, false);
  case GgufType::q5_k: return in_groups(block, i, true);
  case GgufType::q6_k: return q6_k(block, i);
  case GgufType::iq4_nl: return half_at(block, 0) * iq4_value(nibble(block, 2, i));
  case GgufType::iq4_xs: return iq4_xs(block, i);
  case GgufType::nvfp4: return nvfp4(block, i);
  case GgufType::mxfp4: break;
  }
  return e2m1_value(nibble(block, 1, i)) * static_cast<f32>(ue8m0::from_bits(block[0]));
}

} // namespace

std::vector<f32> dequantize(Bytes blocks, GgufType type) {
  const detail::DefaultFloatMode mode;
  const BlockFormat format = gguf_format(type);
  if (blocks.size() % format.bytes != 0) {
    throw Error(std::to_string(blocks.size()) + " bytes are not whole blocks of " +
                std::to_string(format.bytes));
  }
  std::vector<f32> output(blocks.size() / format.bytes * format.values);
  for (std::size_t i = 0; i < output.size(); ++i)
    output[i] = value_of(blocks.subspan(i / format.values * format.bytes), i % format.values, type);
  return output;
}

} // namespace cube::reference
