#include "runtime/devices/vulkan/context.hpp"
#include "codegen/targets.hpp"
#include "runtime/devices/vulkan/matrices.hpp"
#include "runtime/process/exit.hpp"
#include "runtime/process/settings.hpp"

#include <cube/ir/error.hpp>

#include <llvm/ADT/StringExtras.h>

namespace cube::detail::vulkan {
namespace {

/// Declared here, since Debian 12's headers are older.
struct FmaFeatures {
  static constexpr const char* extension = "VK_KHR_shader_fma";
  /// The release of Vulkan that has it.
  static constexpr uint32_t version = VK_MAKE_API_VERSION(0, 1, 4, 329);
  int32_t sType = 1000579000;
  void* pNext = nullptr;
  VkBool32 shaderFmaFloat16 = VK_FALSE;
  VkBool32 shaderFmaFloat32 = VK_FALSE;
  VkBool32 shaderFmaFloat64 = VK_FALSE;
};

/// The structures that list a device's features, linked as far as it has their extensions.
struct FeatureChain {
  explicit FeatureChain(VkPhysicalDevice device) {
    const auto offered =
        listed<VkExtensionProperties>([&](uint32_t* count, VkExtensionProperties* all) {
          vkEnumerateDeviceExtensionProperties(device, nullptr, count, all);
        });
    const auto has = [&](llvm::StringRef extension) {
      return llvm::any_of(offered, [&](const VkExtensionProperties& other) {
        return std::data(other.extensionName) == extension;
      });
    };
    limits_buffers = has(VK_KHR_MAINTENANCE_4_EXTENSION_NAME);
    const auto link = [&](auto& structure, const char* extension) {
      if (extension != nullptr) {
        if (!has(extension)) return;
        extensions.push_back(extension);
      }
      structure.pNext = std::exchange(all.pNext, &structure);
    };
    link(v11, nullptr);
    link(v12, nullptr);
    link(sizes, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    link(float_atomics, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME);
    link(uniform_flow, VK_KHR_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_EXTENSION_NAME);
    if (instance().newest_version < matrices_version) return;
    link(matrices, MatrixFeatures::extension);
    link(bfloats, BfloatFeatures::extension);
    if (instance().newest_version >= FmaFeatures::version) link(fma, FmaFeatures::extension);
  }

  VkPhysicalDeviceFeatures2 all =
      empty<decltype(all)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
  VkPhysicalDeviceVulkan11Features v11 =
      empty<decltype(v11)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  VkPhysicalDeviceVulkan12Features v12 =
      empty<decltype(v12)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  VkPhysicalDeviceSubgroupSizeControlFeatures sizes =
      empty<decltype(sizes)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT float_atomics = empty<decltype(float_atomics)>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT);
  VkPhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR uniform_flow =
      empty<decltype(uniform_flow)>(
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR);
  MatrixFeatures matrices;
  BfloatFeatures bfloats;
  FmaFeatures fma;
  std::vector<const char*> extensions;
  bool limits_buffers = false;
};

/// Decides what to use of an adapter.
class Survey {
public:
  Survey(const Adapter& adapter, const std::string& name)
      : used(adapter.handle), offered_(adapter.handle), limits_(adapter.properties.limits) {
    target.name = name;
    vkGetPhysicalDeviceFeatures2(adapter.handle, &offered_.all);
    auto all = empty<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
    all.pNext = &v11_;
    v11_.pNext = &v12_;
    if (offered_.sizes.subgroupSizeControl != VK_FALSE) v12_.pNext = &sizes_;
    buffers_.maxBufferSize = UINT64_MAX;
    if (adapter.properties.apiVersion >= VK_API_VERSION_1_3 || offered_.limits_buffers)
      buffers_.pNext = std::exchange(all.pNext, &buffers_);
    vkGetPhysicalDeviceProperties2(adapter.handle, &all);

    for (const llvm::StringRef word : llvm::split(disabled_text_, ','))
      if (!word.empty()) disabled_.push_back(word.trim());
    take_required();
    take_memory();
    take_floats();
    take_planes();
    // Vulkan does not promise it, but NVIDIA's hardware does as it does for CUDA.
    target.features.cubes_progress = v12_.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
    take_matrices(adapter);
    if (!disabled_.empty()) {
      throw Error("CUBE_VULKAN_DISABLE names " + disabled_[0].str() + ", but it may name only " +
                  llvm::join(optional_, ", "));
    }
  }

  FeatureChain used;
  ir::TargetInfo target = ir::least_vulkan();
  std::vector<ir::CooperativeMma> mma_shapes;

private:
  bool allows(llvm::StringRef name) {
    optional_.push_back(name);
    const size_t count = disabled_.size();
    llvm::erase(disabled_, name);
    return disabled_.size() == count;
  }

  void require(VkBool32 present, const std::string& name) const {
    if (present == VK_FALSE) throw Error(target.name + " lacks " + name + ", which cube needs");
  }

// Turns a feature on if it may be used, and gives whether it is.
#define CUBE_TAKE(group, name) ((used.group.name = allows(#name) ? offered_.group.name : 0) != 0)
#define CUBE_REQUIRE(group, name) require(used.group.name = offered_.group.name, #name)

  void take_required() {
    CUBE_REQUIRE(all.features, shaderInt64);
    CUBE_REQUIRE(v12, bufferDeviceAddress);
    CUBE_REQUIRE(v12, vulkanMemoryModel);
    CUBE_REQUIRE(v12, timelineSemaphore);
    require(v12_.shaderRoundingModeRTEFloat32, "shaderRoundingModeRTEFloat32");
    require(v12_.shaderSignedZeroInfNanPreserveFloat32, "shaderSignedZeroInfNanPreserveFloat32");
  }

  void take_memory() {
    target.vulkan.storage_8 = CUBE_TAKE(v12, storageBuffer8BitAccess);
    target.vulkan.storage_16 = CUBE_TAKE(v11, storageBuffer16BitAccess);
    target.vulkan.atomic_float_add = CUBE_TAKE(float_atomics, shaderBufferFloat32AtomicAdd);
    const bool in_buffers = CUBE_TAKE(v12, shaderBufferInt64Atomics);
    target.features.atomics_64 = CUBE_TAKE(v12, shaderSharedInt64Atomics) && in_buffers;
    target.features.max_shared_bytes = limits_.maxComputeSharedMemorySize;
    target.features.max_buffer_bytes =
        std::min(v11_.maxMemoryAllocationSize, buffers_.maxBufferSize) / 256 * 256;
    target.vulkan.push_constant_bytes = limits_.maxPushConstantsSize;
    std::copy_n(std::begin(limits_.maxComputeWorkGroupCount), 3, target.max_cube_count.begin());
    target.vulkan.is_mesa_software = v12_.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  }

  void take_floats() {
    // Widths that the driver ties together keep their subnormals together or not at all.
    const auto ties = v12_.denormBehaviorIndependence;
    bool keeps_16 = v12_.shaderDenormPreserveFloat16 != VK_FALSE;
    bool keeps_32 = v12_.shaderDenormPreserveFloat32 != VK_FALSE;
    bool keeps_64 = v12_.shaderDenormPreserveFloat64 != VK_FALSE;
    if (ties != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL)
      keeps_16 = keeps_64 = keeps_16 && keeps_64;
    if (ties == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE)
      keeps_16 = keeps_32 = keeps_64 = keeps_16 && keeps_32;

    Features& features = target.features;
    target.f16_casts = CUBE_TAKE(v12, shaderFloat16) && keeps_16 &&
                       v12_.shaderRoundingModeRTEFloat16 != VK_FALSE &&
                       v12_.shaderSignedZeroInfNanPreserveFloat16 != VK_FALSE;
    features.f64_arithmetic = CUBE_TAKE(all.features, shaderFloat64) &&
                              v12_.shaderRoundingModeRTEFloat64 != VK_FALSE &&
                              v12_.shaderSignedZeroInfNanPreserveFloat64 != VK_FALSE;
    target.vulkan.subnormals_32 = keeps_32;
    target.vulkan.subnormals_64 = keeps_64;
    features.subnormals = keeps_32 && (keeps_64 || !features.f64_arithmetic);
    const bool fuses_64 = CUBE_TAKE(fma, shaderFmaFloat64) || !features.f64_arithmetic;
    target.vulkan.fma_instruction = CUBE_TAKE(fma, shaderFmaFloat32) && fuses_64;
    // Vulkan does not promise that GLSL's function rounds once, but on this driver it does.
    features.fused_fma =
        target.vulkan.fma_instruction || v12_.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
  }

  void take_planes() {
    constexpr VkSubgroupFeatureFlags needed = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                              VK_SUBGROUP_FEATURE_BALLOT_BIT |
                                              VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    constexpr uint32_t widest_ballot = 64;
    Features& features = target.features;
    uint32_t units = std::min({limits_.maxComputeWorkGroupInvocations,
                               limits_.maxComputeWorkGroupSize[0], Features{}.max_cube_dim});
    // The least that Vulkan allows.
    if (!allows("largeWorkgroups")) units = std::min(units, 128U);
    features.plane_dim = v11_.subgroupSize;
    used.sizes.computeFullSubgroups = offered_.sizes.computeFullSubgroups;
    if ((sizes_.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
        sizes_.minSubgroupSize != sizes_.maxSubgroupSize) {
      used.sizes.subgroupSizeControl = VK_TRUE;
      // With NVIDIA's width, sums over a plane round as they do there.
      features.plane_dim = std::clamp(32U, sizes_.minSubgroupSize, sizes_.maxSubgroupSize);
      units = std::min(units, sizes_.maxComputeWorkgroupSubgroups * features.plane_dim);
    }
    if (!allows("subgroups") || (v11_.subgroupSupportedOperations & needed) != needed ||
        (v11_.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0 ||
        features.plane_dim > widest_ballot) {
      features.plane_dim = 1;
    }
    features.max_cube_dim = units / features.plane_dim * features.plane_dim;
    target.vulkan.planes_reconverge = CUBE_TAKE(uniform_flow, shaderSubgroupUniformControlFlow);
  }

  /// For each type, the smallest shape that suits our fragments.
  void take_matrices(const Adapter& adapter) {
    const bool is_offered = CUBE_TAKE(matrices, cooperativeMatrix);
    const unsigned plane_dim = target.features.plane_dim;
    if (!is_offered || plane_dim == 1) return;
    std::vector<MatrixShape> shapes = matrix_shapes(adapter.handle);
    // A shallow one takes more instructions for the same K.
    std::ranges::sort(shapes, {}, [](const MatrixShape& shape) {
      return std::tuple(shape.rows * shape.columns, shape.rows, ~shape.depth);
    });
    const auto take = [&](DType operand, int32_t factor, int32_t sum) {
      for (const MatrixShape& shape : shapes) {
        const ir::CooperativeMma mma{operand, shape.rows, shape.columns, shape.depth};
        if (shape == MatrixShape{mma.rows, mma.columns, mma.depth, factor, factor, sum, sum} &&
            mma.suits(plane_dim))
          return mma_shapes.push_back(mma);
      }
    };
    if (used.v12.shaderFloat16 != VK_FALSE)
      take(DType::f16, MatrixShape::float16, MatrixShape::float32);
    const bool has_bf16 = CUBE_TAKE(bfloats, shaderBFloat16Type) &&
                          CUBE_TAKE(bfloats, shaderBFloat16CooperativeMatrix);
    if (has_bf16) take(DType::bf16, MatrixShape::bfloat16, MatrixShape::float32);
    const bool has_i8 = CUBE_TAKE(v12, shaderInt8);
    if (has_i8) take(DType::i8, MatrixShape::int8, MatrixShape::int32);
  }

#undef CUBE_TAKE
#undef CUBE_REQUIRE

  FeatureChain offered_;
  const VkPhysicalDeviceLimits& limits_;
  VkPhysicalDeviceVulkan11Properties v11_ =
      empty<decltype(v11_)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  VkPhysicalDeviceVulkan12Properties v12_ =
      empty<decltype(v12_)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  VkPhysicalDeviceSubgroupSizeControlProperties sizes_ =
      empty<decltype(sizes_)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  VkPhysicalDeviceMaintenance4Properties buffers_ =
      empty<decltype(buffers_)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES);
  std::string disabled_text_ = setting("CUBE_VULKAN_DISABLE");
  std::vector<llvm::StringRef> disabled_;
  std::vector<llvm::StringRef> optional_;
};

} // namespace

Context::Context(const Adapter& adapter, const std::string& name) {
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2)
    throw Error(name + " has a driver older than Vulkan 1.2, which cube needs");
  const Survey survey(adapter, name);
  target = survey.target;
  mma_shapes = survey.mma_shapes;
  chooses_plane_dim = survey.used.sizes.subgroupSizeControl != VK_FALSE;
  fills_planes = survey.used.sizes.computeFullSubgroups != VK_FALSE;
  vkGetPhysicalDeviceMemoryProperties(adapter.handle, &memory);

  const auto families =
      listed<VkQueueFamilyProperties>([&](uint32_t* count, VkQueueFamilyProperties* all) {
        vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, count, all);
      });
  const auto computes = llvm::find_if(families, [](const VkQueueFamilyProperties& candidate) {
    return (candidate.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
  });
  if (computes == families.end()) throw Error(name + " lacks a compute queue, which cube needs");
  family = static_cast<uint32_t>(computes - families.begin());
  timestamp_bits = computes->timestampValidBits;
  seconds_per_tick = adapter.properties.limits.timestampPeriod * 1e-9;

  constexpr uint32_t most_lanes = 4;
  const std::vector<float> priorities(std::min(computes->queueCount, most_lanes), 1);
  auto queues = empty<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queues.queueFamilyIndex = family;
  queues.queueCount = static_cast<uint32_t>(priorities.size());
  queues.pQueuePriorities = priorities.data();
  auto info = empty<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO);
  info.pNext = &survey.used.all;
  info.queueCreateInfoCount = 1;
  info.pQueueCreateInfos = &queues;
  info.enabledExtensionCount = static_cast<uint32_t>(survey.used.extensions.size());
  info.ppEnabledExtensionNames = survey.used.extensions.data();
  check(vkCreateDevice(adapter.handle, &info, nullptr, &device), "be opened");
  for (uint32_t i = 0; i < queues.queueCount; ++i)
    vkGetDeviceQueue(device, family, i, &lanes_.emplace_back().queue);
}

// A software driver compiles with an LLVM whose static objects go early.
void Context::check_can_run() const {
  const bool has_lost_compiler = target.vulkan.is_mesa_software && is_exiting();
  if (has_lost_compiler || availability() != VK_SUCCESS) check(has_ended, "run a kernel");
}

void Context::check(VkResult result, const char* action) const {
  if (availability() != VK_SUCCESS)
    throw Error(target.name + " could not " + action + ": " + describe(availability()));
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  // A lost device may report success for work that it never did.
  if (is_lost_) result = VK_ERROR_DEVICE_LOST;
  if (result != VK_SUCCESS)
    throw Error(target.name + " could not " + action + ": " + describe(result));
  if (const std::string messages = take_validation_messages(); !messages.empty())
    throw InternalError("Vulkan's validation layers report:" + messages);
}

} // namespace cube::detail::vulkan
