#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <unordered_map>

namespace cube::detail {

/// Compiled kernels by key. A hit allocates nothing. Different kernels are made in parallel, and
/// threads that want the same one make it once. A failure is not kept.
template <class T>
class KernelCache {
public:
  template <class Make>
  const T& get(const std::string& key, Make&& make) {
    Entry& entry = find(key);
    if (const T* ready = entry.ready.load(std::memory_order_acquire)) return *ready;
    const std::scoped_lock lock(entry.making);
    if (!entry.value) {
      entry.value = make();
      entry.ready.store(entry.value.get(), std::memory_order_release);
    }
    return *entry.value;
  }

private:
  struct Entry {
    std::atomic<const T*> ready = nullptr;
    std::mutex making;
    std::unique_ptr<T> value;
  };

  Entry& find(const std::string& key) {
    {
      const std::shared_lock lock(mutex_);
      if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
    }
    const std::scoped_lock lock(mutex_);
    return entries_[key];
  }

  std::shared_mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

} // namespace cube::detail
