#pragma once

#include "codegen/compile.hpp"
#include "runtime/devices/backend.hpp"
#include "runtime/devices/vulkan/memory.hpp"

namespace cube::detail::vulkan {

struct Pipeline final : Program {
  Pipeline(VkDevice owner, VkPipeline built) : device(owner), handle(built) {}
  ~Pipeline() override { vkDestroyPipeline(device, handle, nullptr); }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  VkDevice device;
  VkPipeline handle;
  std::vector<ir::Binary::Argument> arguments;
  bool arguments_in_memory = false;
  /// The number of its first line's format, if it prints.
  std::optional<u64> first_format;
};

/// What all streams of a device share.
struct Gpu {
  Gpu(const Adapter& adapter, const std::string& name) : context(adapter, name), heap(context) {}

  Context context;
  Heap heap;
  std::unique_ptr<Allocation> spare =
      Allocation::make(context, ir::spirv_spare_bytes, Allocation::Place::device);
  /// Every kernel has only push constants.
  VkPipelineLayout layout = VK_NULL_HANDLE;
  /// `copy_kernel`, loaded on first use.
  std::function<const Pipeline&()> copier;
  std::mutex formats_mutex;
  std::vector<std::string> formats;
};

/// A stream. It submits work at once when the device has finished what came before, and otherwise
/// gathers it into batches.
std::shared_ptr<Queue> create_queue(Backend& device, Gpu& gpu);

/// The same work in few submissions, each of which costs more than a short kernel.
QueueWork in_batches(QueueWork steps);

} // namespace cube::detail::vulkan
