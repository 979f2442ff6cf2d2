#pragma once

#include "runtime/devices/backend.hpp"
#include "runtime/launch/arguments.hpp"

namespace cube::detail {

/// Work that is noted, and not run, while a thread captures a stream.
class Recording {
public:
  static std::shared_ptr<const Recording> of(Queue& queue, const std::function<void()>& work);
  /// The one that this thread's work on `queue` goes to, or null. Throws if it is capturing another
  /// stream of that device.
  static Recording* active(const Queue& queue);
  /// Whether this thread is capturing a stream of the device.
  static bool is_open(const Backend& device);
  /// Throws if it is.
  static void refuse(const Backend& device, const char* what);
  /// New memory gets its contents again at each replay, of our graph or of a borrowed stream's.
  static void filled(const Memory& memory);

  explicit Recording(Queue& queue) : device_(queue.device), captured_(&queue) {}

  void launch(const std::shared_ptr<const Program>& program, const Grid& grid,
              const Arguments& arguments);
  void copy(const Memory& to, const Memory& from);
  void replay(Queue& queue) const;

private:
  void keep(const Memory& memory, bool writable);
  void drop_repeats();

  Backend& device_;
  const Queue* captured_;
  std::vector<QueueWork> steps_;
  /// Of each step, for the profile. The programs own them.
  std::vector<std::string_view> titles_;
  std::vector<Arguments::Span> buffers_;
  std::vector<std::shared_ptr<const Program>> programs_;
  std::vector<std::shared_ptr<Report>> reports_;
  QueueWork prepared_;
};

} // namespace cube::detail
