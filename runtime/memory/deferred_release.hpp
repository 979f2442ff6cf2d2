#pragma once

#include "runtime/memory/source.hpp"

#include <list>
#include <mutex>

namespace cube::detail {

/// Keeps the owners of borrowed memory until the work on it has finished, without waiting for that.
class DeferredRelease {
public:
  explicit DeferredRelease(MemorySource& device) : device_(device) {}

  /// Until these streams have passed the work that they have now.
  void keep(std::shared_ptr<const void> owner, Streams users) noexcept;
  /// Until the next `collect`. It calls no driver.
  void drop_later(std::shared_ptr<const void> owner) noexcept;
  /// Drops those whose time has come.
  void collect() noexcept { sweep(/*is_thorough=*/true); }

private:
  struct Kept {
    std::shared_ptr<const void> owner;
    /// The users that have no marker yet, since they were being captured.
    Streams unmarked;
    std::vector<std::shared_ptr<Marker>> markers;
  };

  void mark(Kept& kept) noexcept;
  bool is_due(Kept& kept) noexcept;
  void sweep(bool is_thorough) noexcept;

  MemorySource& device_;
  std::mutex mutex_;
  std::list<Kept> kept_;
};

} // namespace cube::detail
