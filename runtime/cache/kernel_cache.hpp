#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace cube::detail {

/// Compiled kernels by key. A hit allocates nothing. Different kernels are made in parallel, and
/// threads that want the same one make it once. A failure is not kept.
template <class T>
class KernelCache {
public:
  using Value = std::shared_ptr<const T>;

  template <class Make>
  Value get(const std::string& key, Make&& make) {
    if (Value ready = find(key)) return ready;
    const Claim claim(*this, key);
    const std::scoped_lock lock(*claim.making);
    if (Value ready = find(key)) return ready;
    Value made = make();
    // Dropping a kernel may call its device, so it comes after the lock.
    const std::vector<Value> dropped = insert(key, made);
    return made;
  }

  /// Past so many, the eighth that was used least recently is dropped.
  std::size_t capacity = 4096;

private:
  struct Entry {
    Value value;
    std::atomic<std::size_t> last_use = 0;
  };

  /// A thread's share in the mutex of a key that is being made.
  struct Claim {
    Claim(KernelCache& owner, std::string wanted) : cache(owner), key(std::move(wanted)) {
      const std::scoped_lock lock(cache.mutex_);
      std::shared_ptr<std::mutex>& listed = cache.claims_[key];
      if (!listed) listed = std::make_shared<std::mutex>();
      making = listed;
    }
    ~Claim() {
      const std::scoped_lock lock(cache.mutex_);
      if (making.use_count() == 2) cache.claims_.erase(key);
      making.reset();
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    KernelCache& cache;
    std::string key;
    std::shared_ptr<std::mutex> making;
  };

  Value find(const std::string& key) {
    const std::shared_lock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.last_use.store(clock_, std::memory_order_relaxed);
    return found->second.value;
  }

  std::vector<Value> insert(const std::string& key, const Value& value) {
    const std::scoped_lock lock(mutex_);
    std::vector<Value> dropped;
    if (entries_.size() >= capacity) {
      std::vector<typename Entries::iterator> all;
      for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) all.push_back(entry);
      std::ranges::sort(all, {}, [](auto entry) { return entry->second.last_use.load(); });
      all.resize(capacity / 8);
      for (const auto entry : all) dropped.push_back(entries_.extract(entry).mapped().value);
    }
    Entry& entry = entries_[key];
    entry.value = value;
    entry.last_use = ++clock_;
    return dropped;
  }

  using Entries = std::unordered_map<std::string, Entry>;

  std::shared_mutex mutex_;
  Entries entries_;
  std::unordered_map<std::string, std::shared_ptr<std::mutex>> claims_;
  /// Counts the kernels that have been made.
  std::size_t clock_ = 0;
};

} // namespace cube::detail
