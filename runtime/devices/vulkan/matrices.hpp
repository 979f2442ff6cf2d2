#pragma once

// What cube uses of VK_KHR_cooperative_matrix and VK_KHR_shader_bfloat16. It is declared here,
// since Debian 12's headers are older.

#include "runtime/devices/vulkan/instance.hpp"

namespace cube::detail::vulkan {

/// The release of Vulkan that has both.
inline constexpr uint32_t matrices_version = VK_MAKE_API_VERSION(0, 1, 4, 311);

struct MatrixFeatures {
  static constexpr const char* extension = "VK_KHR_cooperative_matrix";
  int32_t sType = 1000506000;
  void* pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 cooperativeMatrixRobustBufferAccess = VK_FALSE;
};

struct BfloatFeatures {
  static constexpr const char* extension = "VK_KHR_shader_bfloat16";
  int32_t sType = 1000141000;
  void* pNext = nullptr;
  VkBool32 shaderBFloat16Type = VK_FALSE;
  VkBool32 shaderBFloat16DotProduct = VK_FALSE;
  VkBool32 shaderBFloat16CooperativeMatrix = VK_FALSE;
};

/// One product that a device has.
struct MatrixShape {
  static constexpr int32_t float16 = 0;
  static constexpr int32_t float32 = 1;
  static constexpr int32_t int8 = 3;
  static constexpr int32_t int32 = 5;
  static constexpr int32_t bfloat16 = 1000141000;
  static constexpr int32_t subgroup = 3;

  bool operator==(const MatrixShape&) const = default;

  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t depth = 0;
  int32_t left = 0;
  int32_t right = 0;
  int32_t addend = 0;
  int32_t result = 0;
  VkBool32 saturates = VK_FALSE;
  int32_t scope = subgroup;
};

inline std::vector<MatrixShape> matrix_shapes(VkPhysicalDevice device) {
  struct Properties {
    int32_t sType = 1000506001;
    void* pNext = nullptr;
    MatrixShape shape;
  };
  using List = VkResult (*)(VkPhysicalDevice, uint32_t*, Properties*);
  const PFN_vkVoidFunction found = vkGetInstanceProcAddr(
      volkGetLoadedInstance(), "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  const auto list = reinterpret_cast<List>(found); // NOLINT(*-reinterpret-cast)
  std::vector<MatrixShape> shapes;
  if (list == nullptr) return shapes;
  for (const Properties& each :
       listed<Properties>([&](uint32_t* count, Properties* all) { list(device, count, all); }))
    shapes.push_back(each.shape);
  return shapes;
}

} // namespace cube::detail::vulkan
