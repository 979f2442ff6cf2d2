#pragma once

// What keeps cube-opt standing on text that no tracer wrote.

#include "ir/dialect.hpp"

namespace cube::ir {

/// The line of the first bracket that is nested deeper than any kernel's. MLIR's parser recurses.
std::optional<unsigned> too_deep_line(StringRef text);

/// Refuses the types and the control flow that MLIR allows and the language has not.
LogicalResult admit(KernelOp kernel);

/// From now on a crash ends the process with status 1, and with the message that was given last.
void on_crash_say(const std::string& message);

} // namespace cube::ir
