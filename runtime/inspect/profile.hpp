#pragma once

// `CUBE_PROFILE`: the device's time in each kernel, printed at exit.

#include "runtime/devices/backend.hpp"

namespace cube::detail {

bool is_profiling();

/// Counts the time from `start` up to the end of the work that `queue` has now.
void add_to_profile(Queue& queue, std::string_view title, std::shared_ptr<Marker> start);

/// Calls `give`, which gives `queue` work.
template <class Give>
void profiled(Queue& queue, std::string_view title, Give give) {
  if (!is_profiling() || queue.is_captured()) return give();
  std::shared_ptr<Marker> start = queue.record();
  give();
  add_to_profile(queue, title, std::move(start));
}

} // namespace cube::detail
