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

/// `format.decode`, which must give so many lanes.
Var<Vector<f32>> decode_block(const BlockFormat& format, const BlockBytes& block,
                              const Var<u32>& part, u32 lanes);

} // namespace cube::detail
