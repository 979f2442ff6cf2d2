#pragma once

#include "runtime/arguments.hpp"
#include "runtime/backend.hpp"

namespace cube::detail {

/// Work that is noted, and not run, while a thread captures a stream.
class Recording {
public:
  static std::shared_ptr<const Recording> of(Queue& queue, const std::function<void()>& work);
  /// The one that this thread's work on `queue` goes to, or null. Throws if it is capturing another
  /// stream of that device.
  static Recording* active(const Queue& queue);
  /// Throws if this thread is capturing a stream of the device.
  static void refuse(const Backend& device, const char* what);
  /// New memory gets its contents again at each replay.
  static void filled(const Memory& memory);

  explicit Recording(Queue& queue) : device_(queue.device), captured_(&queue) {}

  void launch(const Program& program, const Grid& grid, const Arguments& arguments);
  void copy(const Memory& to, const Memory& from);
  void replay(Queue& queue) const;

private:
  void keep(const Memory& memory, bool writable);

  Backend& device_;
  const Queue* captured_;
  std::vector<QueueWork> steps_;
  std::vector<Arguments::Span> buffers_;
  QueueWork prepared_;
};

} // namespace cube::detail
