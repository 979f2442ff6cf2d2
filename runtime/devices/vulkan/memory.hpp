#pragma once

#include "runtime/devices/vulkan/context.hpp"

#include <list>
#include <map>
#include <memory>
#include <optional>

namespace cube::detail::vulkan {

/// One allocation of the driver, and a buffer over all of it.
class Allocation {
public:
  enum class Place : unsigned char { device, host };

  /// Null if there is no memory for it. A host block starts as zeros.
  static std::unique_ptr<Allocation> try_make(const Context& context, VkDeviceSize bytes,
                                              Place place);
  static std::unique_ptr<Allocation> make(const Context& context, VkDeviceSize bytes, Place place);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize size;
  VkDeviceAddress address = 0;
  /// Null on the device.
  void* mapped = nullptr;

private:
  Allocation(VkDevice device, VkDeviceSize bytes) : size(bytes), device_(device) {}

  VkDevice device_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
};

/// How far a stream has come. Each of its batches signals the next number.
class Timeline {
public:
  explicit Timeline(const Context& context);
  ~Timeline();
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  /// On a lost device, what it was last known to be.
  [[nodiscard]] uint64_t reached() const;
  void wait(uint64_t number) const;

  VkSemaphore semaphore = VK_NULL_HANDLE;
  /// The number of the batch that holds the latest work, submitted or not.
  std::atomic<uint64_t> promised = 0;

private:
  const Context& context_;
};

/// Hands out parts of large blocks of device memory. A part that is given back is used again once
/// all the work that had been given to any stream by then has finished.
class Heap {
public:
  explicit Heap(const Context& context) : context_(context) {}

  void watch(const std::shared_ptr<const Timeline>& timeline);
  /// Only with `may_grow` does it ask the driver for more.
  std::optional<VkDeviceAddress> take(VkDeviceSize bytes, bool may_grow);
  /// Takes over a block of the host that is handed out whole, and freed when it comes back.
  void add_whole(std::unique_ptr<Allocation> block);
  void give_back(VkDeviceAddress address, VkDeviceSize bytes);
  /// Bytes that wait for work to finish.
  VkDeviceSize retired_bytes();
  /// Frees what no work uses any more, and keeps no more than `spare` bytes of empty blocks.
  void collect(VkDeviceSize spare = usual_spare);

  struct Location {
    VkBuffer buffer;
    VkDeviceSize offset;
  };
  Location locate(VkDeviceAddress address);

private:
  static constexpr VkDeviceSize alignment = 256;
  static constexpr VkDeviceSize block_bytes = VkDeviceSize{64} << 20U;
  static constexpr VkDeviceSize usual_spare = 4 * block_bytes;

  struct Arena {
    std::unique_ptr<Allocation> block;
    /// The bytes that are free from each address on.
    std::map<VkDeviceAddress, VkDeviceSize> gaps;

    void free(VkDeviceAddress address, VkDeviceSize bytes);
  };

  struct Retired {
    VkDeviceAddress address;
    VkDeviceSize bytes;
    std::vector<std::pair<std::shared_ptr<const Timeline>, uint64_t>> waits;
  };

  Arena& arena_at(VkDeviceAddress address) {
    return std::prev(arenas_.upper_bound(address))->second;
  }

  const Context& context_;
  std::mutex mutex_;
  std::map<VkDeviceAddress, Arena> arenas_;
  /// Oldest first.
  std::list<Retired> retired_;
  std::vector<std::weak_ptr<const Timeline>> timelines_;
};

} // namespace cube::detail::vulkan
