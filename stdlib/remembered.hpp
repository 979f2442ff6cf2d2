#pragma once

#include <algorithm>
#include <deque>
#include <mutex>

namespace cube::detail {

/// `compute(key)`, for a function of nothing else that takes longer than a launch.
template <auto compute, class Key>
auto remembered(const Key& key) {
  constexpr std::size_t most_keys = 64;
  using Entry = std::pair<Key, decltype(compute(key))>;
  static std::mutex mutex;
  static std::deque<Entry> known;
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(known, key, &Entry::first);
  if (found != known.end()) return found->second;
  if (known.size() == most_keys) known.pop_back();
  return known.emplace_front(key, compute(key)).second;
}

} // namespace cube::detail
