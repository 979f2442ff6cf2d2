// A Vulkan device. Buffers are device addresses, so a kernel needs no descriptors.

#include "codegen/spirv/layout_probe.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/devices/vulkan/copy.hpp"
#include "runtime/devices/vulkan/queue.hpp"
#include "runtime/process/exit.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace cube::detail {
namespace {

using namespace vulkan;

class VulkanDevice final : public Backend {
public:
  VulkanDevice(const Adapter& adapter, const std::string& title) : gpu_(adapter, title) {
    model = std::data(adapter.properties.deviceName);
    target = context().target;
    const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                    target.vulkan.push_constant_bytes};
    auto info = empty<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
    info.pushConstantRangeCount = 1;
    info.pPushConstantRanges = &range;
    context().check(vkCreatePipelineLayout(context().device, &info, nullptr, &gpu_.layout),
                    "be opened");
    gpu_.copier = [this]() -> const Pipeline& {
      std::call_once(copier_loaded_, [&] { copier_ = load(copy_kernel(target), {}); });
      return dynamic_cast<const Pipeline&>(*copier_);
    };
    if (!context().mma_shapes.empty()) target.offer(probe_layouts());
  }

  Memory allocate(std::size_t bytes) override {
    if (bytes > target.features.max_buffer_bytes) {
      throw Error(name + " is out of memory: " + std::to_string(bytes) +
                  " bytes were asked for, and its largest buffer has " +
                  std::to_string(target.features.max_buffer_bytes));
    }
    // Waiting for work is better than growing by as much as it is about to free.
    constexpr std::size_t worth_waiting_for = std::size_t{256} << 20U;
    Heap& heap = gpu_.heap;
    heap.collect();
    auto address = heap.take(bytes, heap.retired_bytes() < std::max(bytes, worth_waiting_for));
    if (!address) {
      sync();
      address = heap.take(bytes, false);
    }
    if (!address) {
      heap.collect(0);
      address = heap.take(bytes, true);
    }
    if (!address)
      throw Error(name + " is out of memory: " + std::to_string(bytes) + " bytes were asked for");
    const auto release = [&heap, start = *address, bytes](void* /*null*/) {
      heap.give_back(start, bytes);
    };
    return {this, std::shared_ptr<void>(nullptr, release), *address, bytes};
  }

  std::pair<Memory, void*> allocate_pinned(std::size_t bytes) override {
    auto block = bytes <= target.features.max_buffer_bytes
                     ? Allocation::try_make(context(), bytes, Allocation::Place::host)
                     : nullptr;
    if (!block)
      throw Error(name + " is out of pinned memory: " + std::to_string(bytes) +
                  " bytes were asked for");
    const VkDeviceAddress address = block->address;
    void* mapped = block->mapped;
    gpu_.heap.add_whole(std::move(block));
    const auto release = [this, address, bytes](void* /*null*/) {
      gpu_.heap.give_back(address, bytes);
    };
    return {{this, std::shared_ptr<void>(nullptr, release), address, bytes}, mapped};
  }

  u64 reach(const void* /*first*/, std::size_t /*bytes*/) override {
    throw Error(name + " cannot borrow memory; upload it, or use the cpu or cuda");
  }

  void* expose(const Memory& /*memory*/) override {
    throw Error("a buffer of " + name + " has no pointer; read it, or copy it to a pinned buffer");
  }

  QueueWork prepare(std::span<const QueueWork> steps) override {
    return vulkan::in_batches(Backend::prepare(steps));
  }

  void trim() override { gpu_.heap.collect(0); }

  std::unique_ptr<Program> load(const ir::Binary& binary, ir::Module /*module*/) override {
    context().check_can_run();
    auto pipeline = std::make_unique<Pipeline>(context().device, build(binary));
    pipeline->arguments = binary.arguments;
    pipeline->arguments_in_memory = binary.arguments_in_memory;
    if (!binary.formats.empty()) {
      const std::scoped_lock lock(gpu_.formats_mutex);
      pipeline->first_format = gpu_.formats.size() + 1;
      llvm::append_range(gpu_.formats, binary.formats);
    }
    return pipeline;
  }

  SharedWord allocate_report() override {
    constexpr std::size_t per_block = 512;
    const std::scoped_lock lock(mutex_);
    const std::size_t number = reports_ % per_block;
    if (number == 0)
      report_blocks_.push_back(
          Allocation::make(context(), per_block * sizeof(u64), Allocation::Place::host));
    ++reports_;
    const Allocation& block = *report_blocks_.back();
    return {static_cast<u64*>(block.mapped) + number, block.address + number * sizeof(u64)};
  }

private:
  const Context& context() const { return gpu_.context; }

  std::shared_ptr<Queue> make_queue() override { return vulkan::create_queue(*this, gpu_); }

  std::vector<ir::CooperativeMma> probe_layouts() {
    const unsigned plane_dim = target.features.plane_dim;
    const ir::LayoutProbe probe(context().mma_shapes, plane_dim);
    const std::vector<u32> words = probe.memory();
    const auto memory =
        Allocation::make(context(), words.size() * sizeof(u32), Allocation::Place::host);
    const std::span mapped(static_cast<u32*>(memory->mapped), words.size());
    std::ranges::copy(words, mapped.begin());
    const ir::Binary kernel = probe.kernel();
    Pipeline pipeline(context().device, build(kernel));
    pipeline.arguments = kernel.arguments;
    const std::shared_ptr<Queue> queue = vulkan::create_queue(*this, gpu_);
    std::array<u64, 1> slots{memory->address};
    queue->launch(pipeline, {CubeCount{1}, CubeDim{plane_dim}}, slots);
    queue->sync();
    return probe.read(mapped);
  }

  VkPipeline build(const ir::Binary& binary) const {
    VkDevice device = context().device;
    std::vector<u32> words(binary.bytes.size() / sizeof(u32));
    std::memcpy(words.data(), binary.bytes.data(), binary.bytes.size());
    auto code = empty<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
    code.codeSize = binary.bytes.size();
    code.pCode = words.data();
    auto stage =
        empty<VkPipelineShaderStageCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO);
    const llvm::scope_exit destroy([&] { vkDestroyShaderModule(device, stage.module, nullptr); });
    const std::string action = "load " + binary.entry;
    context().check(vkCreateShaderModule(device, &code, nullptr, &stage.module), action.c_str());

    auto width = empty<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
    width.requiredSubgroupSize = target.features.plane_dim;
    stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    stage.pName = binary.entry.c_str();
    if (binary.uses_planes && context().chooses_plane_dim) stage.pNext = &width;
    if (binary.uses_planes && context().fills_planes)
      stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    auto info = empty<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
    info.stage = stage;
    info.layout = gpu_.layout;
    VkPipeline handle = VK_NULL_HANDLE;
    context().check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, nullptr, &handle),
                    action.c_str());
    return handle;
  }

  Gpu gpu_;
  std::once_flag copier_loaded_;
  std::unique_ptr<Program> copier_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Allocation>> report_blocks_;
  std::size_t reports_ = 0;
};

} // namespace

VulkanDevices count_vulkan_devices() {
  const auto& adapters = instance().adapters;
  const auto gpus = llvm::count_if(adapters, [](const Adapter& adapter) {
    return adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU;
  });
  return {static_cast<int>(gpus), static_cast<int>(adapters.size()), instance().problem};
}

std::unique_ptr<Backend> open_vulkan(int ordinal) {
  const std::string name = "vulkan:" + std::to_string(ordinal);
  if (const VkResult state = is_exiting() ? has_ended : availability(); state != VK_SUCCESS)
    throw Error(name + " could not be opened: " + describe(state));
  auto device = std::make_unique<VulkanDevice>(
      instance().adapters.at(static_cast<std::size_t>(ordinal)), name);
  // A driver's own handlers take it apart, whatever is still running or is done later.
  const auto finish = [opened = device.get()] {
    try {
      for (const std::shared_ptr<Queue>& queue : opened->queues()) queue->sync();
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): nobody is left to hear of it
    }
  };
  before_exit(finish);
  at_exit([] {
    run_before_exit();
    leave_driver(has_ended);
  });
  return device;
}

} // namespace cube::detail
