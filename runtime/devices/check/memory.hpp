#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace cube::ir {

/// Bytes that know whether they have been written.
class CheckedBytes {
public:
  explicit CheckedBytes(std::size_t size);

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(bytes_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// A flag for each byte, from `address` on.
  [[nodiscard]] bool* written(const std::byte* address) const {
    return written_.get() + (address - data());
  }

private:
  std::size_t size_;
  std::shared_ptr<void> bytes_;
  std::shared_ptr<bool> written_;
};

/// The buffers of a check device, by address.
class Allocations {
public:
  std::shared_ptr<CheckedBytes> allocate(std::size_t size);
  /// The allocation that `address` lies in or ends; null for borrowed memory.
  CheckedBytes* at(std::uint64_t address);
  /// Its flags from there on, or null.
  bool* written(std::uint64_t address);

private:
  std::mutex mutex_;
  std::map<std::uint64_t, CheckedBytes*, std::greater<>> by_start_;
};

} // namespace cube::ir
