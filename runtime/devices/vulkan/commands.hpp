#pragma once

#include "runtime/devices/vulkan/memory.hpp"

#include <array>

namespace cube::detail::vulkan {

/// Records one stream's commands, each after the one before, and submits them in batches. Only one
/// thread may use it at a time.
class Commands {
public:
  explicit Commands(Context& context);
  /// Its work must have finished.
  ~Commands();
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;

  /// Where to record the next command.
  VkCommandBuffer next();
  /// Keeps `object` until the last command has run.
  void keep(std::shared_ptr<const void> object) { open().kept.push_back(std::move(object)); }
  /// Later commands wait for a batch of another stream.
  void wait_for(const std::shared_ptr<const Timeline>& other, uint64_t batch);

  /// Gives the number of the last batch.
  uint64_t submit();
  /// Submits if the batch is full, or if no more is coming and the device would be idle.
  void submit_if_due(bool is_more_coming);
  /// Waits for all commands. The host then sees what they wrote.
  void finish();

  [[nodiscard]] std::shared_ptr<const Timeline> timeline() const { return timeline_; }

private:
  struct Batch {
    VkCommandBuffer buffer = VK_NULL_HANDLE;
    std::vector<std::shared_ptr<const void>> kept;
  };

  Batch& open() { return batches_.at(submitted_ % batches_.size()); }
  void barrier(VkPipelineStageFlags stages, VkAccessFlags accesses);

  Context& context_;
  Context::Lane& lane_;
  std::shared_ptr<Timeline> timeline_;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  /// A ring.
  std::array<Batch, 16> batches_;
  uint64_t submitted_ = 0;
  unsigned recorded_ = 0;
  VkSemaphore awaited_ = VK_NULL_HANDLE;
  uint64_t awaited_batch_ = 0;
};

} // namespace cube::detail::vulkan
