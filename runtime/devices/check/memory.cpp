#include "runtime/devices/check/memory.hpp"
#include "runtime/devices/cpu/host.hpp"

#include <cube/ir/error.hpp>

#include <bit>

namespace cube::ir {

// calloc leaves the pages of a large block untouched until they are used.
CheckedBytes::CheckedBytes(std::size_t size)
    : size_(size), bytes_(cube::detail::allocate_host(size + 1, "check")),
      written_(static_cast<bool*>(std::calloc(size + 1, 1)), std::free) { // NOLINT(*-no-malloc)
  if (!written_)
    throw Error("check is out of memory: " + std::to_string(size) + " bytes were asked for");
}

std::shared_ptr<CheckedBytes> Allocations::allocate(std::size_t size) {
  auto bytes = std::make_unique<CheckedBytes>(size);
  const auto start = std::bit_cast<std::uint64_t>(bytes->data());
  const auto release = [this, start](const CheckedBytes* old) {
    const std::scoped_lock lock(mutex_);
    by_start_.erase(start);
    delete old;
  };
  std::shared_ptr<CheckedBytes> owner(bytes.release(), release);
  const std::scoped_lock lock(mutex_);
  by_start_[start] = owner.get();
  return owner;
}

CheckedBytes* Allocations::at(std::uint64_t address) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_start_.lower_bound(address);
  if (found == by_start_.end() || address - found->first > found->second->size()) return nullptr;
  return found->second;
}

bool* Allocations::written(std::uint64_t address) {
  const CheckedBytes* bytes = at(address);
  return bytes != nullptr ? bytes->written(std::bit_cast<const std::byte*>(address)) : nullptr;
}

} // namespace cube::ir
