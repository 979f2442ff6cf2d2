#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace cube::detail {

/// A vector clock. Each stream numbers its launches and copies from 1, and this has a number for
/// some streams: all their work up to it.
class Progress {
public:
  using Number = std::uint64_t;
  /// No two streams ever have the same.
  using StreamId = std::uint64_t;

  [[nodiscard]] Number of(StreamId stream) const {
    const auto found = std::ranges::find(numbers_, stream, &Entry::first);
    return found == numbers_.end() ? 0 : found->second;
  }

  void raise(StreamId stream, Number number) {
    const auto found = std::ranges::find(numbers_, stream, &Entry::first);
    if (found == numbers_.end()) {
      numbers_.emplace_back(stream, number);
    } else {
      found->second = std::max(found->second, number);
    }
  }

  void forget(StreamId stream) {
    std::erase_if(numbers_, [&](const Entry& entry) { return entry.first == stream; });
  }

private:
  using Entry = std::pair<StreamId, Number>;
  std::vector<Entry> numbers_;
};

} // namespace cube::detail
