#pragma once

// The end of the process. The library's own static objects, and LLVM's, are never destroyed, and
// its thread-local ones after all others. So a program's destructors and handlers may still compile
// and launch.

#include <functional>

namespace cube::detail {

/// As `std::atexit`, which does nothing inside the library.
void at_exit(void (*handler)());

/// Runs `action` before any handler or static destructor, if it is the main thread that exits, and
/// at each `run_before_exit`. A forked child does not.
void before_exit(std::function<void()> action);
void run_before_exit();

/// Whether those have run.
bool is_exiting();

} // namespace cube::detail
