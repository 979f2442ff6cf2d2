#include "runtime/devices/vulkan/commands.hpp"

#include <utility>

namespace cube::detail::vulkan {
namespace {

constexpr unsigned commands_per_batch = 64;
constexpr VkPipelineStageFlags work_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags work_writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

} // namespace

Commands::Commands(Context& context)
    : context_(context), lane_(context.next_lane()),
      timeline_(std::make_shared<Timeline>(context)) {
  auto info = empty<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  info.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
  info.queueFamilyIndex = context.family;
  context.check(vkCreateCommandPool(context.device, &info, nullptr, &pool_), "create a stream");
}

Commands::~Commands() { vkDestroyCommandPool(context_.device, pool_, nullptr); }

void Commands::barrier(VkPipelineStageFlags stages, VkAccessFlags accesses) {
  auto memory = empty<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  memory.srcAccessMask = work_writes;
  memory.dstAccessMask = accesses;
  vkCmdPipelineBarrier(open().buffer, work_stages, stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

VkCommandBuffer Commands::next() {
  Batch& batch = open();
  if (recorded_ == 0) {
    if (batch.buffer == VK_NULL_HANDLE) {
      auto info =
          empty<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
      info.commandPool = pool_;
      info.commandBufferCount = 1;
      context_.check(vkAllocateCommandBuffers(context_.device, &info, &batch.buffer), "take work");
    } else {
      timeline_->wait(submitted_ < batches_.size() ? 0 : submitted_ + 1 - batches_.size());
      batch.kept.clear();
    }
    auto info = empty<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
    info.flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
    context_.check(vkBeginCommandBuffer(batch.buffer, &info), "take work");
    timeline_->promised = submitted_ + 1;
  }
  ++recorded_;
  barrier(work_stages, work_writes | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT);
  return batch.buffer;
}

void Commands::wait_for(const std::shared_ptr<const Timeline>& other, uint64_t batch) {
  submit();
  next();
  keep(other);
  awaited_ = other->semaphore;
  awaited_batch_ = batch;
}

uint64_t Commands::submit() {
  if (recorded_ == 0) return submitted_;
  barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
  const uint64_t number = submitted_ + 1;
  const uint32_t waits = awaited_ != VK_NULL_HANDLE ? 1 : 0;
  auto numbers =
      empty<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
  numbers.waitSemaphoreValueCount = waits;
  numbers.pWaitSemaphoreValues = &awaited_batch_;
  numbers.signalSemaphoreValueCount = 1;
  numbers.pSignalSemaphoreValues = &number;
  const VkPipelineStageFlags waiting = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  auto info = empty<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  info.pNext = &numbers;
  info.waitSemaphoreCount = waits;
  info.pWaitSemaphores = &awaited_;
  info.pWaitDstStageMask = &waiting;
  info.commandBufferCount = 1;
  info.pCommandBuffers = &open().buffer;
  info.signalSemaphoreCount = 1;
  info.pSignalSemaphores = &timeline_->semaphore;

  VkResult result = vkEndCommandBuffer(open().buffer);
  if (const std::scoped_lock lock(lane_.mutex); result == VK_SUCCESS)
    result = vkQueueSubmit(lane_.queue, 1, &info, VK_NULL_HANDLE);
  awaited_ = VK_NULL_HANDLE;
  recorded_ = 0;
  if (result == VK_SUCCESS) submitted_ = number;
  // Work that was accepted has been dropped, so no later result could be trusted.
  context_.check(result == VK_SUCCESS ? result : VK_ERROR_DEVICE_LOST, "take work");
  return number;
}

void Commands::submit_if_due(bool is_more_coming) {
  if (recorded_ >= commands_per_batch || (!is_more_coming && timeline_->reached() == submitted_))
    submit();
}

void Commands::finish() {
  timeline_->wait(submit());
  for (Batch& batch : batches_) batch.kept.clear();
}

} // namespace cube::detail::vulkan
