#pragma once

#include "passes/target_info.hpp"
#include "runtime/devices/vulkan/instance.hpp"

#include <atomic>
#include <deque>
#include <mutex>

namespace cube::detail::vulkan {

/// An open device, with all the features that cube can use turned on. It is never closed.
class Context {
public:
  /// Throws an `Error` that names a required feature which the adapter lacks.
  Context(const Adapter& adapter, const std::string& name);

  /// Throws unless `result` is a success and the device has never been lost.
  void check(VkResult result, const char* action) const;
  /// Throws if the process can no longer compile or run kernels.
  void check_can_run() const;

  /// One of the hardware's queues, which several streams may share.
  struct Lane {
    VkQueue queue = VK_NULL_HANDLE;
    std::mutex mutex;
  };
  /// Each in turn.
  Lane& next_lane() { return lanes_[lanes_given_++ % lanes_.size()]; }

  VkDevice device = VK_NULL_HANDLE;
  ir::TargetInfo target;
  /// The target lacks these, since their layouts are not known yet.
  std::vector<ir::CooperativeMma> mma_shapes;
  uint32_t family = 0;
  VkPhysicalDeviceMemoryProperties memory{};
  /// Whether a pipeline can ask for the plane's width, and for whole planes.
  bool chooses_plane_dim = false;
  bool fills_planes = false;
  unsigned timestamp_bits = 0;
  double seconds_per_tick = 0;

private:
  std::deque<Lane> lanes_;
  std::atomic<size_t> lanes_given_ = 0;
  mutable std::atomic<bool> is_lost_ = false;
};

} // namespace cube::detail::vulkan
