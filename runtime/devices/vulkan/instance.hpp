#pragma once

// Vulkan's loader, found at run time, and the devices that it lists.

#include <volk.h>

#include <string>
#include <vector>

namespace cube::detail::vulkan {

struct Adapter {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties;
};

struct Instance {
  /// Real GPUs first, and software drivers last.
  std::vector<Adapter> adapters;
  /// Why there is none.
  std::string problem;
  /// The newest Vulkan whose extensions may be used: validation layers refuse those after their
  /// own.
  uint32_t newest_version = UINT32_MAX;
};

/// Made on first use.
const Instance& instance();

/// What the validation layers have reported since the last call; see `CUBE_VULKAN_VALIDATE`.
std::string take_validation_messages();

/// Why the driver must not be called. These borrow the codes of windows, which cube has none of.
inline constexpr auto is_forked = VK_ERROR_SURFACE_LOST_KHR;
inline constexpr auto has_ended = VK_ERROR_OUT_OF_DATE_KHR;

/// From now on, each function of Vulkan does nothing, and gives `reason`.
void leave_driver(VkResult reason);
/// That reason, or `VK_SUCCESS`.
VkResult availability();

std::string describe(VkResult result);

/// A Vulkan structure with only its type filled in.
template <class T>
T empty(VkStructureType type) {
  T structure{}; // NOLINT(*-invalid-enum-default-initialization): callers set such members
  structure.sType = type;
  return structure;
}

/// What one of Vulkan's listing functions gives.
template <class T, class List>
std::vector<T> listed(List list) {
  uint32_t count = 0;
  list(&count, nullptr);
  std::vector<T> items(count);
  list(&count, items.data());
  items.resize(count);
  return items;
}

} // namespace cube::detail::vulkan
