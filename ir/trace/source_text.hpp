#pragma once

// A native `continue` compiles to the same code as the end of a traced body, and nothing marks a
// plain loop. Only the source shows them.

#include <cube/ir/builder.hpp>

#include <optional>
#include <vector>

namespace cube::ir {

/// A jump in the body of a construct that C++ and the trace would take to different places.
struct StrayJump {
  /// The construct's macro, and the lines from that to the end of its arguments.
  std::string construct;
  u32 first_line;
  u32 last_line;
  /// `continue`, `cube_continue` or `cube_break`, and its line. Empty for a statement after a
  /// `cube_function`.
  std::string jump;
  u32 line;
  /// For a `continue`, the macro whose body it ends.
  std::string body;
};

/// Those that `text` certainly has. What depends on macros or on `#if` is left out.
std::vector<StrayJump> find_stray_jumps(std::string_view text);

/// The same for the file that `where` names, or nothing if that cannot be read or has changed since
/// the code that `where` is in was linked.
std::optional<std::vector<StrayJump>> find_stray_jumps(cube::detail::Where where);

} // namespace cube::ir
