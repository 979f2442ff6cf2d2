#pragma once

#include <cube/stdlib/block_view.hpp>

namespace cube::detail {

/// Some bytes of a block, as `BlockBytes` asks for them. They are loaded first and joined later.
struct BlockRun {
  /// The size of the widest words that are aligned in every block.
  [[nodiscard]] u32 word() const {
    return std::gcd(std::gcd(block_bytes, field), std::gcd(count, 16U));
  }
  /// Of what `load` gives.
  [[nodiscard]] std::size_t size() const { return count / std::min(word(), 4U); }
  /// Each holds one such word, or four bytes of one.
  [[nodiscard]] std::vector<Var<u32>> load(const Slice<const u8>& all) const;
  [[nodiscard]] Var<Vector<u8>> joined(std::span<const Var<u32>> loaded) const;

  const Var<usize>& number;
  u32 block_bytes;
  u32 field;
  const Var<u32>& index;
  u32 count;
};

/// How tensor cores take a format's codes.
struct FloatCodes {
  /// `BlockFormat::codes` for 16 lanes, also of the GGUF types whose scales a CPU's integers cannot
  /// take. It may be null.
  decltype(BlockFormat::codes) of;
  /// The codes that share a scale.
  u32 reach = 16;
  /// Whether they have 7 bits or fewer.
  bool is_small = false;
  /// With a minimum, the middle one.
  f32 centre = 0;
};

FloatCodes codes_for_floats(const BlockFormat& format);

/// `format.decode`, which must give so many lanes.
Var<Vector<f32>> decode_block(const BlockFormat& format, const BlockBytes& block,
                              const Var<u32>& part, u32 lanes);

} // namespace cube::detail
