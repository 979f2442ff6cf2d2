#include "runtime/devices/vulkan/memory.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <cstring>

namespace cube::detail::vulkan {
namespace {

/// Vulkan lists the faster of two kinds of memory first, and promises both of the last resorts.
uint32_t memory_type(const Context& context, uint32_t allowed, Allocation::Place place) {
  constexpr VkMemoryPropertyFlags visible =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  using Wishes = std::array<VkMemoryPropertyFlags, 2>;
  const Wishes wishes = place == Allocation::Place::host
                            ? Wishes{visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, visible}
                            : Wishes{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
  const llvm::ArrayRef types(std::data(context.memory.memoryTypes), context.memory.memoryTypeCount);
  for (const VkMemoryPropertyFlags wish : wishes) {
    for (uint32_t i = 0; i < types.size(); ++i)
      if ((allowed >> i & 1U) != 0 && (types[i].propertyFlags & wish) == wish) return i;
  }
  throw Error(context.target.name + " has no kind of memory for buffers");
}

bool is_exhaustion(VkResult result) {
  return result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY;
}

} // namespace

std::unique_ptr<Allocation> Allocation::try_make(const Context& context, VkDeviceSize bytes,
                                                 Place place) {
  VkDevice device = context.device;
  std::unique_ptr<Allocation> block(new Allocation(device, bytes));
  auto info = empty<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  info.size = bytes;
  info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  VkResult result = vkCreateBuffer(device, &info, nullptr, &block->buffer);
  if (is_exhaustion(result)) return nullptr;
  context.check(result, "allocate");

  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(device, block->buffer, &needs);
  auto flags = empty<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  auto wanted = empty<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO);
  wanted.pNext = &flags;
  wanted.allocationSize = needs.size;
  wanted.memoryTypeIndex = memory_type(context, needs.memoryTypeBits, place);
  const uint32_t heap =
      llvm::ArrayRef(context.memory.memoryTypes)[wanted.memoryTypeIndex].heapIndex;
  if (needs.size > llvm::ArrayRef(context.memory.memoryHeaps)[heap].size) return nullptr;
  result = vkAllocateMemory(device, &wanted, nullptr, &block->memory_);
  if (is_exhaustion(result)) return nullptr;
  context.check(result, "allocate");
  context.check(vkBindBufferMemory(device, block->buffer, block->memory_, 0), "allocate");

  auto which = empty<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  which.buffer = block->buffer;
  block->address = vkGetBufferDeviceAddress(device, &which);
  if (place == Place::host) {
    context.check(vkMapMemory(device, block->memory_, 0, bytes, 0, &block->mapped), "allocate");
    std::memset(block->mapped, 0, bytes);
  }
  return block;
}

std::unique_ptr<Allocation> Allocation::make(const Context& context, VkDeviceSize bytes,
                                             Place place) {
  std::unique_ptr<Allocation> block = try_make(context, bytes, place);
  if (!block) context.check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocate");
  return block;
}

Allocation::~Allocation() {
  vkDestroyBuffer(device_, buffer, nullptr);
  vkFreeMemory(device_, memory_, nullptr);
}

Timeline::Timeline(const Context& context) : context_(context) {
  auto kind = empty<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
  kind.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
  auto info = empty<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO);
  info.pNext = &kind;
  context.check(vkCreateSemaphore(context.device, &info, nullptr, &semaphore), "create a stream");
}

Timeline::~Timeline() { vkDestroySemaphore(context_.device, semaphore, nullptr); }

uint64_t Timeline::reached() const {
  uint64_t number = 0;
  return vkGetSemaphoreCounterValue(context_.device, semaphore, &number) == VK_SUCCESS ? number : 0;
}

void Timeline::wait(uint64_t number) const {
  auto info = empty<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
  info.semaphoreCount = 1;
  info.pSemaphores = &semaphore;
  info.pValues = &number;
  context_.check(vkWaitSemaphores(context_.device, &info, UINT64_MAX), "finish its work");
}

void Heap::watch(const std::shared_ptr<const Timeline>& timeline) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(timelines_, [](const auto& old) { return old.expired(); });
  timelines_.push_back(timeline);
}

std::optional<VkDeviceAddress> Heap::take(VkDeviceSize bytes, bool may_grow) {
  bytes = llvm::alignTo(bytes, alignment);
  const std::scoped_lock lock(mutex_);
  for (auto& [start, arena] : arenas_) {
    // A small buffer must not keep a huge block from being freed.
    if (arena.block->size > std::max(block_bytes, 2 * bytes)) continue;
    const auto gap =
        llvm::find_if(arena.gaps, [&](const auto& entry) { return entry.second >= bytes; });
    if (gap == arena.gaps.end()) continue;
    const auto [address, size] = *gap;
    arena.gaps.erase(gap);
    if (size > bytes) arena.gaps[address + bytes] = size - bytes;
    return address;
  }
  if (!may_grow) return std::nullopt;
  auto block =
      Allocation::try_make(context_, std::max(bytes, block_bytes), Allocation::Place::device);
  if (!block && bytes < block_bytes)
    block = Allocation::try_make(context_, bytes, Allocation::Place::device);
  if (!block) return std::nullopt;
  const VkDeviceAddress address = block->address;
  Arena& arena = arenas_[address];
  if (block->size > bytes) arena.gaps[address + bytes] = block->size - bytes;
  arena.block = std::move(block);
  return address;
}

void Heap::add_whole(std::unique_ptr<Allocation> block) {
  const std::scoped_lock lock(mutex_);
  Arena& arena = arenas_[block->address];
  arena.block = std::move(block);
}

void Heap::give_back(VkDeviceAddress address, VkDeviceSize bytes) {
  {
    const std::scoped_lock lock(mutex_);
    Retired& part = retired_.emplace_back(Retired{address, llvm::alignTo(bytes, alignment), {}});
    for (const auto& entry : timelines_) {
      if (const auto timeline = entry.lock()) part.waits.emplace_back(timeline, timeline->promised);
    }
  }
  collect();
}

VkDeviceSize Heap::retired_bytes() {
  const std::scoped_lock lock(mutex_);
  VkDeviceSize bytes = 0;
  for (const Retired& part : retired_) bytes += part.bytes;
  return bytes;
}

void Heap::Arena::free(VkDeviceAddress address, VkDeviceSize bytes) {
  auto after = gaps.lower_bound(address);
  if (after != gaps.end() && after->first == address + bytes) {
    bytes += after->second;
    after = gaps.erase(after);
  }
  if (after != gaps.begin() && std::prev(after)->first + std::prev(after)->second == address) {
    std::prev(after)->second += bytes;
  } else {
    gaps[address] = bytes;
  }
}

void Heap::collect(VkDeviceSize spare) {
  const std::scoped_lock lock(mutex_);
  const auto has_passed = [](const auto& wait) { return wait.first->reached() >= wait.second; };
  for (; !retired_.empty() && llvm::all_of(retired_.front().waits, has_passed);
       retired_.pop_front())
    arena_at(retired_.front().address).free(retired_.front().address, retired_.front().bytes);
  std::erase_if(arenas_, [&](const auto& entry) {
    const Arena& arena = entry.second;
    if (arena.gaps.empty() || arena.gaps.begin()->second < arena.block->size) return false;
    if (arena.block->size > spare || arena.block->mapped != nullptr) return true;
    spare -= arena.block->size;
    return false;
  });
}

Heap::Location Heap::locate(VkDeviceAddress address) {
  const std::scoped_lock lock(mutex_);
  const Allocation& block = *arena_at(address).block;
  return {block.buffer, address - block.address};
}

} // namespace cube::detail::vulkan
