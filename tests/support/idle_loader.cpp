// Stands in for Vulkan's loader, and takes all work for finished without running it. RADV compiles
// for a GPU that is not there, but then has no memory and no semaphores, so those are made up.

#include <vulkan/vulkan.h>

#include <cstdlib>
#include <dlfcn.h>
#include <string_view>

namespace {

constexpr VkDeviceSize heap_bytes = VkDeviceSize{1} << 36U;

VkResult succeed() { return VK_SUCCESS; }

VkResult count_all(VkDevice /*device*/, VkSemaphore /*semaphore*/, uint64_t* reached) {
  *reached = UINT64_MAX;
  return VK_SUCCESS;
}

void list_memory(VkPhysicalDevice /*device*/, VkPhysicalDeviceMemoryProperties* kinds) {
  *kinds = {1, {{~VkMemoryPropertyFlags{0}, 0}}, 1, {{heap_bytes, 0}}};
}

void need(VkDevice /*device*/, VkBuffer /*buffer*/, VkMemoryRequirements* needs) {
  *needs = {1, 1, 1};
}

VkDeviceAddress next_address() {
  static VkDeviceAddress address = 0;
  return address += heap_bytes;
}

VkResult map(VkDevice /*device*/, VkDeviceMemory /*memory*/, VkDeviceSize /*offset*/,
             VkDeviceSize bytes, VkMemoryMapFlags /*flags*/, void** mapped) {
  *mapped = std::calloc(bytes, 1); // NOLINT(*-no-malloc,*-owning-memory): it lasts
  return VK_SUCCESS;
}

} // namespace

// NOLINTBEGIN(*-reinterpret-cast, readability-identifier-naming): Vulkan's own interface
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* pName) {
  static const auto real = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(CUBE_REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr"));
  const auto as_any = [](auto* function) { return reinterpret_cast<PFN_vkVoidFunction>(function); };
  const std::string_view name = pName;
  if (name == "vkGetSemaphoreCounterValue") return as_any(count_all);
  if (name == "vkGetPhysicalDeviceMemoryProperties") return as_any(list_memory);
  if (name == "vkGetBufferMemoryRequirements") return as_any(need);
  if (name == "vkGetBufferDeviceAddress") return as_any(next_address);
  if (name == "vkMapMemory") return as_any(map);
  for (const char* word : {"Semaphore", "Submit", "Memory", "Buffer", "Command", "Cmd", "Query"})
    if (name.find(word) != std::string_view::npos) return as_any(succeed);
  return real(instance, pName);
}
// NOLINTEND(*-reinterpret-cast, readability-identifier-naming)
