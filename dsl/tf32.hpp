#pragma once

#include <cube/dsl/math.hpp>

namespace cube::detail {

/// The bits of an `f32` with 11 digits: to nearest, with ties away from zero.
inline Var<u32> rounded_to_tf32(const Var<u32>& word) {
  return select((word & 0x7FFFFFFF) > 0x7F800000, 0x7FC00000, (word + 0x1000) & 0xFFFFE000);
}

} // namespace cube::detail
