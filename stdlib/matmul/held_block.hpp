#pragma once

#include <cube/stdlib/block_view.hpp>

namespace cube::detail {

/// A CPU transposes loads of so many bytes with few shuffles.
inline constexpr u32 quad = 16;

inline Var<Vector<u32>> words_at(const Slice<const u8>& bytes, const Var<usize>& start, u32 count) {
  return bytes.unchecked().window(start, 4 * count).as<u32>(count)[0];
}

/// A unit's copy of one block, which has at least 16 bytes.
class HeldBlock {
public:
  HeldBlock(const Slice<const u8>& all, const Var<usize>& start, u32 size)
      : words_((size + 3) / 4 + 1) {
    for (u32 first = 0; first < size;) {
      const u32 count = std::bit_floor(std::clamp(size - first, quad, 4 * quad));
      // The last load ends with the block, and repeats some bytes.
      const u32 repeated = std::max(first + count, size) - size;
      const Var<Vector<u32>> loaded = words_at(all, start + (first - repeated), count / 4);
      for (u32 i = repeated / 4; i < count / 4; ++i) {
        const Var<u32> next = i + 1 < count / 4 ? Var<u32>(loaded[i + 1]) : Var<u32>();
        words_[first / 4 + i - repeated / 4] = straddling(loaded[i], next, repeated % 4);
      }
      first += count;
    }
    words_[(size + 3) / 4] = 0;
  }

  [[nodiscard]] BlockBytes bytes() const {
    return BlockBytes(std::bind_front(&HeldBlock::read, this));
  }

private:
  [[nodiscard]] Var<Vector<u8>> read(u32 field, const Var<u32>& index, u32 count) const {
    if (count % 4 == 0) {
      std::vector<Var<u32>> words;
      for (u32 i = 0; i < count / 4; ++i) {
        const Var<u32> number = index * (count / 4) + (field / 4 + i);
        words.push_back(field % 4 == 0 ? Var<u32>(words_[number])
                                       : straddling(words_[number], words_[number + 1], field % 4));
      }
      return bit_cast<u8>(concat(words));
    }
    const auto word_from = [&](const Var<u32>& byte) -> Var<u32> {
      return words_[byte / 4] >> (byte % 4 * 8);
    };
    if (count == 2 && field % 2 == 0)
      return bit_cast<u8>(splat(cast<u16>(word_from(index * 2 + field)), 1));
    std::vector<Var<u8>> bytes;
    bytes.reserve(count);
    for (u32 i = 0; i < count; ++i)
      bytes.push_back(cast<u8>(word_from(index * count + (field + i))));
    return concat(bytes);
  }

  static Var<u32> straddling(const Var<u32>& low, const Var<u32>& high, u32 skipped) {
    return skipped == 0 ? low : Var<u32>(low >> (8 * skipped) | high << (32 - 8 * skipped));
  }

  Array<u32> words_;
};

} // namespace cube::detail
