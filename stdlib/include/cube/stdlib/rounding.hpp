#pragma once

#include <cube/dsl/var.hpp>

namespace cube {

// g++ takes the enumerators for declarations that hide the types.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
/// How a quantized tensor stores its scales. `ue4m3` is an `e4m3` that is never negative.
enum class ScaleType : u32 { f32, f16, bf16, ue4m3, ue8m0 };
#pragma GCC diagnostic pop

/// The least value of `type` that is not below `|scale|`, or the type's largest. A block that is
/// divided by it never clips. Zero stays zero, except in `ue8m0`, and NaN stays NaN.
CUBE_API f32 round_up(f32 scale, ScaleType type);

/// The same in a kernel, bit for bit.
CUBE_API Var<f32> round_up(const Var<f32>& scale, ScaleType type);

} // namespace cube
