// GGUF's blocks. Each function gives `lanes` values from `part * lanes` on. No format's `run`
// straddles two scales or two fields of a byte.

#include "stdlib/quant/blocks.hpp"
#include "stdlib/quant/codec.hpp"
#include "stdlib/shapes.hpp"

namespace cube {
namespace {

using Floats = Var<Vector<f32>>;

Var<f32> half_at(const BlockBytes& block, u32 field) { return block.scalar<f16>(field); }

/// A byte for each of `lanes` values. They stay four to a word, so each operation serves four.
struct Codes { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
  /// With these higher bits.
  [[nodiscard]] Codes with(const Codes& high, u32 shift) const {
    return {words | high.words << shift, lanes};
  }

  Var<Vector<u32>> words;
  u32 lanes;
};

constexpr u32 each_byte = 0x01010101;

Codes bytes_at(const BlockBytes& block, u32 field, const Var<u32>& index, u32 lanes) {
  if (lanes == 1) return {cast<u32>(block.vector<u8>(field, index, 1)), lanes};
  if (lanes == 2) return {cast<u32>(block.vector<u16>(field, index, 1)), lanes};
  return {block.vector<u32>(field, index, lanes / 4), lanes};
}

/// Fields of `bits`, where each byte holds values that lie `span` apart, from its low end on.
Codes spread_fields(const BlockBytes& block, u32 field, u32 bits, u32 span, const Var<u32>& part,
                    u32 lanes) {
  const u32 parts = span / lanes;
  const u32 per_byte = 8 / bits;
  const Var<u32> row = part / parts;
  const Codes bytes = bytes_at(block, field, row / per_byte * parts + part % parts, lanes);
  return {bytes.words >> (row % per_byte * bits) & ((1U << bits) - 1) * each_byte, lanes};
}

/// `(code - offset) * unit`, for a power of 2. Each code becomes the last digits of a float, which
/// costs a GPU less than a conversion.
Floats numbers(const Codes& codes, f32 offset = 0, f32 unit = 1) {
  if (offset == 0 && unit == 1 && detail::is_like_cpu(features())) {
    std::vector<Var<f32>> all;
    all.reserve(codes.lanes);
    for (u32 i = 0; i < codes.lanes; ++i)
      all.push_back(cast<f32>(codes.words[i / 4] >> (8 * (i % 4)) & 255));
    return concat(all);
  }
  const f32 base = 0x1p23F * unit;
  std::vector<Var<u32>> lanes;
  lanes.reserve(codes.lanes);
  for (u32 i = 0; i < codes.lanes; ++i)
    lanes.push_back(byte_permute(codes.words[i / 4], std::bit_cast<u32>(base), 0x7650 + i % 4));
  const FastMath exact(false);
  return bit_cast<f32>(concat(lanes)) - (base + offset * unit);
}

/// A word with the fifth bit of each of 32 values, and then their nibbles.
Codes five_bits(const BlockBytes& block, u32 field, const Var<u32>& part, u32 lanes) {
  const Var<u32> word = block.scalar<u32>(field) >> (part * lanes);
  std::vector<Var<u32>> fifths;
  // The product has four copies of the four bits, each 7 places after the last.
  for (u32 first = 0; first < lanes; first += 4)
    fifths.emplace_back((word >> first & 15) * 0x00204081 & each_byte);
  return spread_fields(block, field + 4, 4, 16, part, lanes).with({concat(fifths), lanes}, 4);
}

using Table = std::array<i8, 16>;

/// GGUF has no negative zero.
constexpr Table doubled_e2m1{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// The entries plus 128 that four nibbles stand for, or at least their low three bits: of the
/// table's first half, and of its second. Four words hold it, so that it needs no memory.
std::array<Var<u32>, 2> entries_for(const Var<u32>& nibbles, const Table& table) {
  const auto words = std::bit_cast<std::array<u32, 4>>(table);
  const auto among = [&](std::size_t first) {
    return byte_permute(words.at(first) ^ 128 * each_byte, words.at(first + 1) ^ 128 * each_byte,
                        nibbles);
  };
  return {among(0), among(2)};
}

/// `spread_fields` of 4 bits, as their entries plus 128.
Codes looked_up(const BlockBytes& block, u32 field, u32 span, const Var<u32>& part, u32 lanes,
                const Table& table) {
  std::vector<Var<u32>> entries;
  if (plane_dim() < 32 || lanes < 8) {
    const Codes nibbles = spread_fields(block, field, 4, span, part, lanes);
    for (u32 i = 0; i < nibbles.words.width(); ++i) {
      const Var<u32> four = nibbles.words[i];
      const auto [low, high] = entries_for(byte_permute(four | four >> 4, 0U, 0x4420), table);
      const Var<u32> is_upper = (four >> 3 & each_byte) * 255;
      entries.emplace_back((low & ~is_upper) | (high & is_upper));
    }
    return {concat(entries), lanes};
  }
  // A GPU's unit needs both nibbles of each byte, and as they lie they are selectors already.
  const u32 parts = span / lanes;
  const Codes bytes = bytes_at(block, field, part / parts / 2 * parts + part % parts, lanes);
  for (u32 i = 0; i < bytes.words.width(); ++i) {
    const Var<u32> eight = bytes.words[i];
    const Var<u32> halves = (eight >> 1 & 0x44444444) | 0x32103210;
    const auto four = [&](u32 shift) {
      const auto [low, high] = entries_for((eight & 0x77777777) >> shift, table);
      return byte_permute(low, high, halves >> shift);
    };
    entries.push_back(byte_permute(four(0), four(16), 0x6420 + part / parts % 2 * 0x1111));
  }
  return {concat(entries), lanes};
}

/// `scale * (code - zero) - minimum`. With a minimum the product is exact, so fusing changes
/// nothing.
struct Affine { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
  Codes codes;
  u8 zero;
  Var<f32> scale;
  std::optional<Var<f32>> minimum = {};
};

template <auto Parts>
Floats values_of(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Affine all = Parts(block, part, lanes);
  const Floats integers = numbers(all.codes, all.zero);
  return all.minimum ? Floats(all.scale * integers - *all.minimum) : Floats(all.scale * integers);
}

template <auto Parts>
BlockCodes codes_of(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Affine all = Parts(block, part, lanes);
  return {bit_cast<i32>(all.codes.words ^ (all.zero & 128U) * each_byte),
          static_cast<i8>(all.zero & 127U), all.scale, all.minimum};
}

template <auto Parts>
BlockFormat affine_format(u32 values, u32 bytes, u32 run) {
  return {values, bytes, run, values_of<Parts>, codes_of<Parts>};
}

Affine q8_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return {{bytes_at(block, 2, part, lanes).words ^ 128 * each_byte, lanes}, 128, half_at(block, 0)};
}

Affine q4_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return {spread_fields(block, 2, 4, 16, part, lanes), 8, half_at(block, 0)};
}

Affine q4_1(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Floats factors = block.vector<f16>(0, 0, 2);
  return {spread_fields(block, 4, 4, 16, part, lanes), 0, factors[0], -factors[1]};
}

Affine q5_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return {five_bits(block, 2, part, lanes), 16, half_at(block, 0)};
}

Affine q5_1(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Floats factors = block.vector<f16>(0, 0, 2);
  return {five_bits(block, 4, part, lanes), 0, factors[0], -factors[1]};
}

Affine iq4_nl(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return {looked_up(block, 2, 16, part, lanes, detail::iq4_table), 128, half_at(block, 0)};
}

Affine iq4_xs(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> group = part / (32 / lanes);
  const Var<Vector<u32>> head = block.vector<u32>(0, 0, 2);
  const Var<u32> scale = (head[1] >> (4 * group) & 15) | (head[0] >> (16 + 2 * group) & 3) << 4;
  return {looked_up(block, 8, 16, part, lanes, detail::iq4_table), 128,
          Floats(bit_cast<f16>(head[0]))[0] * cast<f32>(cast<i32>(scale) - 32)};
}

/// GGUF ignores a scale's sign, and reads the code of NaN as zero.
Var<f32> nvfp4_scale(const BlockBytes& block, const Var<u32>& group) {
  const Var<u32> byte = block.scalar<u8>(0, group);
  const Var<u32> code = select(byte == 0x7F, 0, byte & 0x7F);
  return select(code < 8, cast<f32>(code) * 0x1p-9F, bit_cast<f32>((code << 20) + (120U << 23U)));
}

Floats nvfp4(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return numbers(looked_up(block, 4, 8, part, lanes, doubled_e2m1), 128, 0.5F) *
         nvfp4_scale(block, part / (16 / lanes));
}

/// For 16 lanes.
Affine nvfp4_parts(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const auto eight = [&](u32 i) { return looked_up(block, 4, 8, 2 * part + i, 8, doubled_e2m1); };
  return {{concat(std::vector{eight(0).words, eight(1).words}), lanes},
          128,
          nvfp4_scale(block, part) * 0.5F};
}

Floats mxfp4(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return detail::scaled(numbers(looked_up(block, 1, 16, part, lanes, doubled_e2m1), 128, 0.5F),
                        Var<f32>(block.scalar<ue8m0>(0)), 0.5F);
}

Affine mxfp4_parts(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return {looked_up(block, 1, 16, part, lanes, doubled_e2m1), 128,
          mul_exact(Var<f32>(block.scalar<ue8m0>(0)), Var<f32>(0.5F))};
}

Affine q2_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> both = block.scalar<u8>(0, part / (16 / lanes));
  const Floats factors = block.vector<f16>(80, 0, 2);
  const Var<f32> minimum = factors[1] * cast<f32>(both >> 4);
  return {spread_fields(block, 16, 2, 32, part, lanes), 0, factors[0] * cast<f32>(both & 15),
          minimum};
}

Affine q3_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Var<u32> group = part / (16 / lanes);
  const Codes scale =
      spread_fields(block, 96, 4, 8, group, 1).with(spread_fields(block, 104, 2, 4, group, 1), 4);
  const Codes low = spread_fields(block, 32, 2, 32, part, lanes);
  return {low.with(spread_fields(block, 0, 1, 32, part, lanes), 2), 4,
          half_at(block, 108) * numbers(scale, 32)[0]};
}

/// The values of Q4_K and Q5_K from their fields.
///
/// Eight groups of 32 each have a 6-bit scale and minimum. Those of the first four are bytes 0
/// to 7. The others have their low bits in bytes 8 to 11, and their high ones above the first
/// four's.
Affine in_groups(const BlockBytes& block, const Var<u32>& part, const Codes& fields) {
  const Var<u32> group = part / (32 / fields.lanes);
  const Var<Vector<u32>> head = block.vector<u32>(0, 0, 4);
  const auto six_bits = [&](u32 which) {
    const Var<u32> bytes = head[1 + which];
    const Var<u32> later =
        (head[3] >> (4 * which) & 15 * each_byte) | (bytes >> 2 & 0x30 * each_byte);
    const Var<u32> four = select(group / 4 == 0, bytes & 63 * each_byte, later);
    // A GPU's unit has several groups, and LLVM would take their common work apart again.
    return cast<f32>(cast<i32>(plane_dim() >= 32 ? byte_permute(four, 0U, 0x4440 + group % 4)
                                                 : Var<u32>(four >> (group % 4 * 8) & 255)));
  };
  const Floats factors = bit_cast<f16>(head[0]);
  const Var<f32> minimum = factors[1] * six_bits(1);
  return {fields, 0, factors[0] * six_bits(0), minimum};
}

Affine q4_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return in_groups(block, part, spread_fields(block, 16, 4, 32, part, lanes));
}

Affine q5_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return in_groups(block, part,
                   spread_fields(block, 48, 4, 32, part, lanes)
                       .with(spread_fields(block, 16, 1, 32, part, lanes), 4));
}

Affine q6_k(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const Codes low = spread_fields(block, 0, 4, 64, part, lanes);
  return {low.with(spread_fields(block, 128, 2, 32, part, lanes), 4), 32,
          half_at(block, 208) * cast<f32>(block.scalar<i8>(192, part / (16 / lanes)))};
}

} // namespace

BlockFormat gguf_format(GgufType type) {
  switch (type) {
  case GgufType::q8_0: return affine_format<q8_0>(32, 34, 32);
  case GgufType::q4_0: return affine_format<q4_0>(32, 18, 16);
  case GgufType::q4_k: return affine_format<q4_k>(256, 144, 32);
  case GgufType::q6_k: return affine_format<q6_k>(256, 210, 16);
  case GgufType::mxfp4: return {32, 17, 16, mxfp4};
  case GgufType::q4_1: return affine_format<q4_1>(32, 20, 16);
  case GgufType::q5_0: return affine_format<q5_0>(32, 22, 16);
  case GgufType::q5_1: return affine_format<q5_1>(32, 24, 16);
  case GgufType::q2_k: return affine_format<q2_k>(256, 84, 16);
  case GgufType::q3_k: return affine_format<q3_k>(256, 110, 16);
  case GgufType::q5_k: return affine_format<q5_k>(256, 176, 32);
  case GgufType::iq4_nl: return affine_format<iq4_nl>(32, 18, 16);
  case GgufType::iq4_xs: return affine_format<iq4_xs>(256, 136, 16);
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

detail::FloatCodes detail::codes_for_floats(const BlockFormat& format) {
  const auto* entry = gguf_entry_of(format);
  if (entry == nullptr) return {format.values % 16 == 0 ? format.codes : nullptr};
  switch (entry->second) {
  case GgufType::mxfp4: return {codes_of<mxfp4_parts>, 32};
  case GgufType::nvfp4: return {codes_of<nvfp4_parts>};
  case GgufType::q8_0:
  case GgufType::iq4_nl:
  case GgufType::iq4_xs: return {format.codes, 32};
  case GgufType::q2_k: return {format.codes, 16, true, 2};
  case GgufType::q3_k:
  case GgufType::q6_k: return {format.codes, 16, true};
  case GgufType::q5_1:
  case GgufType::q5_k: return {format.codes, 32, true, 16};
  default: return {format.codes, 32, true, 8};
  }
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
