#include "ir/float_mode.hpp"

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

f32 q4_k(Bytes block, std::size_t i) {
  const std::size_t group = i / 32;
  const auto six_bits = [&](std::size_t which) {
    const u8 byte = block[4 + 4 * which + group % 4];
    if (group < 4) return number(bits_of(byte, 0, 6));
    return number(bits_of(block[8 + group], 4 * which, 4) + 16 * bits_of(byte, 6, 2));
  };
  const u32 field = bits_of(block[16 + i / 64 * 32 + i % 32], group % 2 * 4, 4);
  return half_at(block, 0) * six_bits(0) * number(field) - half_at(block, 2) * six_bits(1);
}

f32 q6_k(Bytes block, std::size_t i) {
  const u32 low = bits_of(block[i / 128 * 64 + i % 64], i / 64 % 2 * 4, 4);
  const u32 high = bits_of(block[128 + i / 128 * 32 + i % 32], i / 32 % 4 * 2, 2);
  return half_at(block, 208) * signed_byte(block[192 + i / 16]) * number(low + 16 * high, 32);
}

f32 value_of(Bytes block, std::size_t i, GgufType type) {
  switch (type) {
  case GgufType::q8_0: return half_at(block, 0) * signed_byte(block[2 + i]);
  case GgufType::q4_0:
    return half_at(block, 0) * number(bits_of(block[2 + i % 16], i / 16 * 4, 4), 8);
  case GgufType::q4_k: return q4_k(block, i); // NOLINT(bugprone-branch-clone): they differ
  case GgufType::q6_k: return q6_k(block, i);
  default: break;
  }
  const auto code = e2m1::from_bits(static_cast<u8>(bits_of(block[1 + i % 16], i / 16 * 4, 4)));
  return (static_cast<f32>(code) + 0) * static_cast<f32>(ue8m0::from_bits(block[0]));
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
