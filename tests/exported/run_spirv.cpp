// Runs the saved axpy as SPIR-V, with Vulkan and without cube: cube-run-spirv PATH

#include <nlohmann/json.hpp>
#include <vulkan/vulkan.h>

#include <bit>
#include <fstream>
#include <iostream>
#include <numeric>
#include <span>

namespace {

void check(VkResult result) {
  if (result != VK_SUCCESS) throw std::runtime_error("Vulkan error " + std::to_string(result));
}

template <class Info>
Info info_of(VkStructureType type, void* next = nullptr) {
  Info info;
  std::memset(&info, 0, sizeof info);
  info.sType = type;
  info.pNext = next;
  return info;
}

#define INFO(Type, TYPE, ...) info_of<Vk##Type>(VK_STRUCTURE_TYPE_##TYPE __VA_OPT__(, ) __VA_ARGS__)

/// The first device, with all that it has of Vulkan 1.2.
struct Gpu {
  Gpu() {
    auto application = INFO(ApplicationInfo, APPLICATION_INFO);
    application.apiVersion = VK_API_VERSION_1_2;
    auto start = INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO);
    start.pApplicationInfo = &application;
    VkInstance instance = nullptr;
    check(vkCreateInstance(&start, nullptr, &instance));
    uint32_t count = 1;
    vkEnumeratePhysicalDevices(instance, &count, &adapter);
    if (count == 0) throw std::runtime_error("Vulkan has no device");
    auto newer = INFO(PhysicalDeviceVulkan12Features, PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    auto older = INFO(PhysicalDeviceVulkan11Features, PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &newer);
    auto features = INFO(PhysicalDeviceFeatures2, PHYSICAL_DEVICE_FEATURES_2, &older);
    vkGetPhysicalDeviceFeatures2(adapter, &features);
    const float priority = 1;
    auto queues = INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO);
    queues.queueCount = 1;
    queues.pQueuePriorities = &priority;
    auto info = INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, &features);
    info.queueCreateInfoCount = 1;
    info.pQueueCreateInfos = &queues;
    check(vkCreateDevice(adapter, &info, nullptr, &device));
  }

  /// Floats that the host sees too, and their address on the device.
  [[nodiscard]] std::pair<std::span<float>, uint64_t> allocate(std::size_t count) const {
    auto info = INFO(BufferCreateInfo, BUFFER_CREATE_INFO);
    info.size = count * sizeof(float);
    info.usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    auto named = INFO(BufferDeviceAddressInfo, BUFFER_DEVICE_ADDRESS_INFO);
    check(vkCreateBuffer(device, &info, nullptr, &named.buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties kinds;
    vkGetBufferMemoryRequirements(device, named.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(adapter, &kinds);
    auto flags = INFO(MemoryAllocateFlagsInfo, MEMORY_ALLOCATE_FLAGS_INFO);
    flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
    auto wanted = INFO(MemoryAllocateInfo, MEMORY_ALLOCATE_INFO, &flags);
    wanted.allocationSize = needs.size;
    while ((kinds.memoryTypes[wanted.memoryTypeIndex].propertyFlags &
            VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0)
      ++wanted.memoryTypeIndex;
    VkDeviceMemory memory = nullptr;
    void* mapped = nullptr;
    check(vkAllocateMemory(device, &wanted, nullptr, &memory));
    check(vkBindBufferMemory(device, named.buffer, memory, 0));
    check(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &mapped));
    return {{static_cast<float*>(mapped), count}, vkGetBufferDeviceAddress(device, &named)};
  }

  void run(const std::string& code, const std::string& entry, std::span<const char> block,
           uint32_t cubes) const {
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                    static_cast<uint32_t>(block.size())};
    auto layout = INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO);
    layout.pushConstantRangeCount = 1;
    layout.pPushConstantRanges = &range;
    auto module = INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO);
    module.codeSize = code.size();
    const void* words = code.data();
    module.pCode = static_cast<const uint32_t*>(words);
    auto info = INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO);
    info.stage = INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO);
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.pName = entry.c_str();
    VkPipeline pipeline = nullptr;
    check(vkCreatePipelineLayout(device, &layout, nullptr, &info.layout));
    check(vkCreateShaderModule(device, &module, nullptr, &info.stage.module));
    check(vkCreateComputePipelines(device, nullptr, 1, &info, nullptr, &pipeline));

    const auto pool = INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO);
    const auto begin = INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO);
    auto wanted = INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO);
    wanted.commandBufferCount = 1;
    VkCommandBuffer commands = nullptr;
    check(vkCreateCommandPool(device, &pool, nullptr, &wanted.commandPool));
    check(vkAllocateCommandBuffers(device, &wanted, &commands));
    check(vkBeginCommandBuffer(commands, &begin));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdPushConstants(commands, info.layout, range.stageFlags, 0, range.size, block.data());
    vkCmdDispatch(commands, cubes, 1, 1);
    check(vkEndCommandBuffer(commands));
    auto submit = INFO(SubmitInfo, SUBMIT_INFO);
    submit.commandBufferCount = 1;
    submit.pCommandBuffers = &commands;
    VkQueue queue = nullptr;
    vkGetDeviceQueue(device, 0, 0, &queue);
    check(vkQueueSubmit(queue, 1, &submit, nullptr));
    check(vkQueueWaitIdle(queue));
  }

  VkPhysicalDevice adapter = nullptr;
  VkDevice device = nullptr;
};

} // namespace

int main(int argc, char** argv) try {
  const std::string path = argc > 1 ? argv[1] : "";
  const auto kernel = nlohmann::json::parse(std::ifstream(path + ".json"));
  constexpr uint32_t size = 777;
  const Gpu gpu;
  const std::array buffers{gpu.allocate(size), gpu.allocate(size)};
  for (const auto& [values, address] : buffers) std::iota(values.begin(), values.end(), 0.0F);

  std::array<char, 128> block{};
  for (const nlohmann::json& argument : kernel.at("arguments")) {
    const std::string role = argument.at("role");
    uint64_t word = role == "length" ? size : role == "scalar" ? std::bit_cast<uint32_t>(0.5F) : 0;
    if (role == "address")
      word = buffers.at(argument.at("parameter").get<std::size_t>() - 1).second;
    std::memcpy(&block.at(argument.at("offset")), &word, argument.at("bytes"));
  }
  std::ifstream code(path + ".spv", std::ios::binary);
  gpu.run({std::istreambuf_iterator<char>(code), {}}, kernel.at("entry"), block,
          size / kernel.at("block").get<uint32_t>() + 1);
  const std::span<float> y = buffers[1].first;
  std::cout << y[0] << ' ' << y[1] << " ... " << y.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
