// GGUF's blocks. Each function gives `lanes` values from `part * lanes` on; no run of 16 values
// straddles two scales or two halves of a byte.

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

Floats q8_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * cast<f32>(block.vector<i8>(2, part, lanes));
}

Floats q4_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return half_at(block, 0) * cast<f32>(cast<i32>(spread_fields(block, 2, 4, 16, part, lanes)) - 8);
}

Floats mxfp4(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  // GGUF has no negative zero.
  const Floats values = detail::decode_e2m1(spread_fields(block, 1, 4, 16, part, lanes)) + 0;
  return detail::scaled(values, Var<f32>(block.scalar<ue8m0>(0)), 0.5F);
}

/// Eight groups of 32 each have a 6-bit scale and minimum. Those of the first four are bytes 0
/// to 7. The others have their low bits in bytes 8 to 11, and their high ones above the first
/// four's.
Floats q4_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> group = part / (32 / lanes);
  const Var<Vector<u32>> head = block.vector<u32>(0, 0, 4);
  const Var<u32> place = group % 4 * 8;
  const auto six_bits = [&](u32 which) {
    const Var<u32> byte = head[1 + which] >> place;
    const Var<u32> low = head[3] >> (place + 4 * which) & 15;
    return cast<f32>(cast<i32>(select(group < 4, byte & 63, low | (byte >> 2 & 0x30))));
  };
  const Floats factors = bit_cast<f16>(head[0]);
  const Floats sizes =
      factors[0] * six_bits(0) * cast<f32>(cast<i32>(spread_fields(block, 16, 4, 32, part, lanes)));
  const Var<f32> minimum = factors[1] * six_bits(1);
  return sizes - minimum;
}

Floats q6_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const auto fields = spread_fields(block, 0, 4, 64, part, lanes) |
                      spread_fields(block, 128, 2, 32, part, lanes) << 4;
  return half_at(block, 208) * cast<f32>(block.scalar<i8>(192, part / (16 / lanes))) *
         cast<f32>(cast<i32>(fields) - 32);
}

} // namespace

BlockFormat gguf_format(GgufType type) {
  switch (type) {
  case GgufType::q8_0: return {32, 34, 32, q8_0};
  case GgufType::q4_0: return {32, 18, 16, q4_0};
  case GgufType::q4_k: return {256, 144, 32, q4_k};
  case GgufType::q6_k: return {256, 210, 16, q6_k};
  case GgufType::mxfp4: return {32, 17, 16, mxfp4};
  }
  throw Error("this number is not a GgufType");
}

} // namespace cube
