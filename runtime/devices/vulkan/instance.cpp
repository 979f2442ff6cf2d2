#define VOLK_IMPLEMENTATION
#include "runtime/devices/vulkan/instance.hpp"
#include "runtime/process/settings.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include <pthread.h>

namespace cube::detail::vulkan {
namespace {

constexpr const char* validation_layer = "VK_LAYER_KHRONOS_validation";

std::atomic<VkResult> driver_state = VK_SUCCESS;

struct Messages {
  std::mutex mutex;
  std::string text;
};

Messages& messages() {
  static Messages& all = *new Messages;
  return all;
}

VkBool32 keep_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                      VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                      const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  const std::scoped_lock lock(messages().mutex);
  messages().text += std::string("\n") + data->pMessage;
  return VK_FALSE;
}

VkResult create_instance(VkInstance& handle, bool validates) {
  auto application = empty<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "cube";
  application.apiVersion = VK_API_VERSION_1_3;
  auto info = empty<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  const std::array extensions{VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                              VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const auto synchronization = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  auto checks = empty<VkValidationFeaturesEXT>(VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT);
  checks.enabledValidationFeatureCount = 1;
  checks.pEnabledValidationFeatures = &synchronization;
  if (validates) {
    info.pNext = &checks;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &validation_layer;
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
  }
  if (const VkResult result = vkCreateInstance(&info, nullptr, &handle); result != VK_SUCCESS)
    return result;
  volkLoadInstance(handle);
  if (!validates) return VK_SUCCESS;

  auto listener = empty<VkDebugUtilsMessengerCreateInfoEXT>(
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
  listener.messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                             VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
  listener.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT;
  listener.pfnUserCallback = keep_message;
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  return vkCreateDebugUtilsMessengerEXT(handle, &listener, nullptr, &messenger);
}

Instance load() {
  if (volkInitialize() != VK_SUCCESS)
    return {{}, "Vulkan's loader, libvulkan.so.1, is not installed"};
  if (volkGetInstanceVersion() < VK_API_VERSION_1_2)
    return {{}, "Vulkan's loader is older than 1.2"};
  pthread_atfork(nullptr, nullptr, [] { leave_driver(is_forked); });
  VkInstance handle = VK_NULL_HANDLE;
  const std::string wanted = setting("CUBE_VULKAN_VALIDATE");
  const bool validates = !wanted.empty() && wanted != "0";
  const VkResult result = create_instance(handle, validates);
  if (result == VK_ERROR_LAYER_NOT_PRESENT)
    return {{}, "CUBE_VULKAN_VALIDATE is set, but Vulkan's validation layers are not installed"};
  if (result != VK_SUCCESS) return {{}, "Vulkan does not start: " + describe(result)};

  const auto devices = listed<VkPhysicalDevice>([&](uint32_t* count, VkPhysicalDevice* all) {
    vkEnumeratePhysicalDevices(handle, count, all);
  });
  Instance found;
  for (const VkLayerProperties& layer :
       listed<VkLayerProperties>(vkEnumerateInstanceLayerProperties)) {
    if (validates && std::string_view(std::data(layer.layerName)) == validation_layer)
      found.newest_version = layer.specVersion;
  }
  for (const auto type :
       {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU}) {
    for (VkPhysicalDevice device : devices) {
      Adapter adapter{device, {}};
      vkGetPhysicalDeviceProperties(device, &adapter.properties);
      if (adapter.properties.deviceType == type) found.adapters.push_back(adapter);
    }
  }
  if (found.adapters.empty()) found.problem = "no Vulkan driver has a device";
  return found;
}

} // namespace

const Instance& instance() {
  static const Instance& only = *new Instance(load());
  return only;
}

VkResult availability() { return driver_state; }

// C's calling conventions let a function that ignores its arguments stand for any.
void leave_driver(VkResult reason) {
  if (driver_state.exchange(reason) != VK_SUCCESS) return;
  volkInitializeCustom([](VkInstance /*instance*/, const char* /*name*/) {
    return reinterpret_cast<PFN_vkVoidFunction>(&availability); // NOLINT(*-reinterpret-cast)
  });
  volkLoadInstance(VK_NULL_HANDLE);
}

std::string take_validation_messages() {
  const std::scoped_lock lock(messages().mutex);
  return std::exchange(messages().text, {});
}

std::string describe(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "it is out of memory";
  case VK_ERROR_INCOMPATIBLE_DRIVER: return "no driver is installed";
  case VK_ERROR_DEVICE_LOST:
    return "the device is lost, as it is after a kernel that faults or runs too long; the process "
           "cannot use it again";
  case is_forked:
    return "this process was forked after Vulkan had started, and a driver's threads do not "
           "follow; fork before the first Device::open, or use the cpu";
  case has_ended:
    return "the process is exiting, and Vulkan's driver with it; finish this before main returns";
  default: return "Vulkan error " + std::to_string(result);
  }
}

} // namespace cube::detail::vulkan
