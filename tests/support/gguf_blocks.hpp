#pragma once

#include "support/test.hpp"

namespace test {

/// Random blocks whose values are finite and of an ordinary size.
inline std::vector<u8> ordinary_blocks(GgufType type, std::size_t values) {
  using enum GgufType;
  const BlockFormat format = gguf_format(type);
  const std::map<GgufType, Shape> halves{{q2_k, {80, 82}}, {q3_k, {108}},  {q4_1, {0, 2}},
                                         {q4_k, {0, 2}},   {q5_1, {0, 2}}, {q5_k, {0, 2}},
                                         {q6_k, {208}},    {mxfp4, {}},    {nvfp4, {}}};
  std::vector<u8> bytes = random_bits<u8>(values / format.values * format.bytes, 1);
  for (std::size_t block = 0; block < bytes.size(); block += format.bytes) {
    if (type == mxfp4) bytes[block] = static_cast<u8>(125 + block % 3);
    u8 high = 0x20;
    for (const std::size_t half : halves.contains(type) ? halves.at(type) : Shape{0})
      bytes[block + half + 1] = high += 4;
  }
  return bytes;
}

} // namespace test
