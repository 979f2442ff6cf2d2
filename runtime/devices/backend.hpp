#pragma once

// What a kind of device implements.

#include "passes/target_info.hpp"
#include "runtime/cache/kernel_cache.hpp"
#include "runtime/memory/deferred_release.hpp"
#include "runtime/memory/pool.hpp"
#include "runtime/stream/ordering.hpp"

namespace cube::ir {
struct Binary;
struct Module;
struct Transcript;
} // namespace cube::ir

namespace cube::detail {

struct Inspected;

/// Labels with their values, for people.
using Figures = std::vector<std::pair<std::string, std::string>>;

/// A kernel that a device has loaded.
class Program {
public:
  virtual ~Program() = default;

  /// Null if it has none. Else the address of a `Report` follows its arguments.
  std::shared_ptr<const Assertions> assertions;
  std::string title;
  /// The argument with the count of an indirect grid, if the host must read that.
  std::optional<std::size_t> count_slot;
  /// What the driver says that it takes, if it was compiled with lines.
  Figures resources;
  /// If this is kept, each launch traces the kernel again and compares.
  std::shared_ptr<const ir::Transcript> transcript;
  /// An absent device's program is only this.
  std::shared_ptr<const Inspected> inspected;
};

using QueueWork = std::function<void(Queue&)>;

/// A device. It is never destroyed, so buffers and streams may refer to it freely.
class Backend : public MemorySource {
public:
  /// `allocate` for zeros in the host's memory, with their address there. By default they are one.
  virtual std::pair<Memory, void*> allocate_pinned(std::size_t bytes);
  /// The device's address for the caller's memory. Throws if it has none. By default that is any of
  /// the host's.
  virtual u64 reach(const void* first, std::size_t bytes);
  /// The caller's pointer for the device's memory, which it may then write.
  virtual void* expose(const Memory& memory) { return std::bit_cast<void*>(memory.address); }
  /// Frees the memory that the device itself keeps for `allocate`.
  virtual void trim() {}
  /// Turns a binary that will be loaded again into the form that loads fastest.
  virtual void finish(ir::Binary& /*binary*/) {}
  /// An interpreter keeps the module, and the others load the binary.
  virtual std::unique_ptr<Program> load(const ir::Binary& binary, ir::Module module) = 0;
  /// What gives any of its queues these launches and copies, which outlive it.
  virtual QueueWork prepare(std::span<const QueueWork> steps);
  /// A zero that lasts.
  virtual SharedWord allocate_report();

  std::shared_ptr<Queue> create_queue() { return enlist(make_queue()); }
  std::shared_ptr<Queue> create_queue(void* handle) { return enlist(borrow_queue(handle)); }
  std::vector<std::shared_ptr<Queue>> queues() final;
  /// Waits for all queues. It throws no failed assertion.
  void sync();
  /// Throws if no memory could be so large.
  [[nodiscard]] std::size_t bytes_for(std::size_t count, std::size_t element_bytes) const;

  std::string name;
  std::string model;
  ir::TargetInfo target;
  /// Whether it only stands for its target, and runs nothing.
  bool is_absent = false;
  /// All that `finish` depends on.
  std::string finisher;
  DeferredRelease releases{*this};
  Pool pool{*this, releases};
  /// Set when the device is opened.
  std::unique_ptr<Stream> default_stream;
  KernelCache<Program> kernels;
  Ordering ordering;
  SpareWords spare_words;

private:
  virtual std::shared_ptr<Queue> make_queue() = 0;
  virtual std::shared_ptr<Queue> borrow_queue(void* handle);
  std::shared_ptr<Queue> enlist(const std::shared_ptr<Queue>& queue);

  std::mutex mutex_;
  std::vector<std::shared_ptr<Queue>> queues_;
};

/// The library's way to the private parts of its handles.
struct Handles {
  static Device device(Backend& backend) { return Device(backend); }
  static Stream stream(std::shared_ptr<Queue> queue) { return Stream(std::move(queue)); }
};

std::unique_ptr<Backend> open_cpu();
std::unique_ptr<Backend> open_check(std::string_view target_name);
std::unique_ptr<Backend> open_absent(const ir::TargetInfo& target);
/// The one that stands for this target.
Device absent_device(const ir::TargetInfo& target);

/// The number of CUDA devices. If there is none, `reason` says why.
int count_cuda_devices(std::string& reason);
std::unique_ptr<Backend> open_cuda(int ordinal);

struct VulkanDevices {
  /// These come first. The others are software drivers.
  int gpus;
  int all;
  /// Why there is none.
  std::string reason;
};

VulkanDevices count_vulkan_devices();
std::unique_ptr<Backend> open_vulkan(int ordinal);

} // namespace cube::detail
