#pragma once

// What the runtime writes to standard error.

#include "ir/stopwatch.hpp"

namespace cube::detail {

/// `CUBE_LOG`: 0 for nothing, 1 for compiles and the disk cache, 2 for each pass and each launch
/// too.
int log_level();

/// `what` has just happened to a kernel, in the watch's stages.
void log_stages(const std::string& what, const ir::Stopwatch& watch);
void log_line(const std::string& text);

} // namespace cube::detail
