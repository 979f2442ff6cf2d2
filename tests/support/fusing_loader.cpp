// Stands in for Vulkan's loader, and adds VK_KHR_shader_fma to a driver that lacks it. It holds
// the caller to that extension's rules, says how many instructions a module has, and gives the
// driver GLSL's function in their place.

#include <vulkan/vulkan.h>

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <iostream>
#include <span>
#include <string_view>
#include <vector>

// NOLINTBEGIN(*-reinterpret-cast, *-const-cast, readability-identifier-naming): Vulkan's interface
namespace {

constexpr std::string_view extension = "VK_KHR_shader_fma";

struct Link {
  int32_t type;
  Link* next;
};

struct FmaFeatures : Link {
  VkBool32 f16;
  VkBool32 f32;
  VkBool32 f64;
};

/// The link of a chain that leads to those features; null if there is none.
Link* before_features(const void* chain) {
  auto* link = static_cast<Link*>(const_cast<void*>(chain));
  while (link->next != nullptr && link->next->type != 1000579000) link = link->next;
  return link->next != nullptr ? link : nullptr;
}

FmaFeatures& features_after(const Link* link) {
  return *reinterpret_cast<FmaFeatures*>(link->next);
}

template <class F>
F real = nullptr;
bool is_enabled = false;

VkResult list(VkPhysicalDevice device, const char* layer, uint32_t* count,
              VkExtensionProperties* all) {
  const VkResult result = real<decltype(&list)>(device, layer, count, all);
  if (all != nullptr) {
    all[*count] = {};
    extension.copy(std::data(all[*count].extensionName), extension.size());
  }
  ++*count;
  return result;
}

void offer(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  real<decltype(&offer)>(device, features);
  if (const Link* link = before_features(features))
    features_after(link).f32 = features_after(link).f64 = VK_TRUE;
}

VkResult open(VkPhysicalDevice device, const VkDeviceCreateInfo* info,
              const VkAllocationCallbacks* allocator, VkDevice* opened) {
  std::vector<const char*> names(info->ppEnabledExtensionNames,
                                 info->ppEnabledExtensionNames + info->enabledExtensionCount);
  const bool is_named = std::erase(names, extension) == 1;
  VkDeviceCreateInfo known = *info;
  known.ppEnabledExtensionNames = names.data();
  known.enabledExtensionCount = static_cast<uint32_t>(names.size());
  if (Link* link = before_features(&known)) {
    is_enabled = is_named && features_after(link).f32 != VK_FALSE;
    link->next = link->next->next;
  }
  return real<decltype(&open)>(device, &known, allocator, opened);
}

VkResult load(VkDevice device, const VkShaderModuleCreateInfo* info,
              const VkAllocationCallbacks* allocator, VkShaderModule* module) {
  enum Opcode : uint16_t { Extension = 10, Import, ExtInst, Capability = 17, FmaKHR = 4427 };
  const std::span all(info->pCode, info->codeSize / 4);
  std::vector<uint32_t> words(all.begin(), all.begin() + 5);
  uint32_t glsl = 0;
  int declared = 0;
  int fused = 0;
  for (std::size_t at = words.size(); at < all.size(); at += all[at] >> 16U) {
    const std::span x = all.subspan(at, all[at] >> 16U);
    const uint32_t opcode = x[0] & 0xFFFFU;
    if (opcode == Import) glsl = x[1];
    if ((opcode == Capability && x[1] == 6030) ||
        (opcode == Extension &&
         std::strcmp(reinterpret_cast<const char*>(&x[1]), "SPV_KHR_fma") == 0)) {
      ++declared;
    } else if (opcode == FmaKHR) {
      ++fused;
      words.insert(words.end(), {8U << 16U | ExtInst, x[1], x[2], glsl, 50, x[3], x[4], x[5]});
    } else {
      words.insert(words.end(), x.begin(), x.end());
    }
  }
  if (fused != 0 && (declared != 2 || !is_enabled)) return VK_ERROR_FEATURE_NOT_PRESENT;
  if (fused != 0) std::cout << fused << " OpFmaKHR\n";
  VkShaderModuleCreateInfo known = *info;
  known.pCode = words.data();
  known.codeSize = 4 * words.size();
  return real<decltype(&load)>(device, &known, allocator, module);
}

} // namespace

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* pName) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(CUBE_REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr"));
  const auto wrap = [&]<class F>(F function) {
    real<F> = reinterpret_cast<F>(find(instance, pName));
    return reinterpret_cast<PFN_vkVoidFunction>(function);
  };
  const std::string_view name = pName;
  if (name == "vkEnumerateDeviceExtensionProperties") return wrap(list);
  if (name == "vkGetPhysicalDeviceFeatures2") return wrap(offer);
  if (name == "vkCreateDevice") return wrap(open);
  if (name == "vkCreateShaderModule") return wrap(load);
  return find(instance, pName);
}
// NOLINTEND(*-reinterpret-cast, *-const-cast, readability-identifier-naming)
