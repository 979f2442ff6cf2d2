#pragma once

#include <cube/runtime/launch.hpp>

namespace cube::detail {

/// Notes that a call was not in its device's cache. A kernel of which one argument has needed many
/// specializations gets one warning.
/// `variant` counts the kernels that share its partial key.
void note_compile(const Call& call, u32 variant);

} // namespace cube::detail
