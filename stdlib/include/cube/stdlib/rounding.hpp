#pragma once

#include <cube/dsl/var.hpp>

namespace cube {

/// How a quantized tensor stores its scales. The last two are unsigned 8-bit floats.
enum class ScaleType : u8 { f32, f16, bf16, ue4m3, ue8m0 };

/// The least value of `type` that is not below `|scale|`, or the type's largest. A block that is
/// divided by it never clips. Zero stays zero, except in `ue8m0`, and NaN stays NaN.
CUBE_API f32 round_up(f32 scale, ScaleType type);

/// The same in a kernel, bit for bit.
CUBE_API Var<f32> round_up(const Var<f32>& scale, ScaleType type);

} // namespace cube
