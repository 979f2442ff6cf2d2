#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <cstdint>

namespace cube::detail {

/// As many as the process may use, or the fewer that `CUBE_CPU_THREADS` says.
unsigned thread_count();

/// Calls `body(begin, end)` on all threads for parts of `0..count`. One of `grain` stays whole.
void in_parallel(std::uint64_t count, std::uint64_t grain,
                 llvm::function_ref<void(std::uint64_t, std::uint64_t)> body);

/// Runs `work`, between whose calls of `in_parallel` the threads do not go to sleep.
void with_threads_awake(llvm::function_ref<void()> work);

} // namespace cube::detail
