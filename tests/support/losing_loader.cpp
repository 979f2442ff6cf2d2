// Stands in for Vulkan's loader, and loses the device at one wait for its work: the one that
// CUBE_TEST_LOST_AT counts to, from when that is set. Later waits succeed, as they may on a real
// device.

#include <vulkan/vulkan.h>

#include <cstdlib>
#include <dlfcn.h>
#include <string>

namespace {

PFN_vkWaitSemaphores real_wait = nullptr;

VkResult wait(VkDevice device, const VkSemaphoreWaitInfo* info, uint64_t timeout) {
  static int waits = 0;
  const char* lost_at = std::getenv("CUBE_TEST_LOST_AT"); // NOLINT(*-mt-unsafe)
  const VkResult result = real_wait(device, info, timeout);
  return lost_at != nullptr && ++waits == std::stoi(lost_at) ? VK_ERROR_DEVICE_LOST : result;
}

} // namespace

// NOLINTBEGIN(*-reinterpret-cast, readability-identifier-naming): Vulkan's own interface
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* pName) {
  static const auto real = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(CUBE_REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr"));
  if (std::string(pName) != "vkWaitSemaphores") return real(instance, pName);
  real_wait = reinterpret_cast<PFN_vkWaitSemaphores>(real(instance, pName));
  return reinterpret_cast<PFN_vkVoidFunction>(wait);
}
// NOLINTEND(*-reinterpret-cast, readability-identifier-naming)
