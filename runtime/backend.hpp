#pragma once

// What a kind of device implements.

#include "passes/target_info.hpp"
#include "runtime/assertions.hpp"
#include "runtime/cache.hpp"

#include <cube/runtime/device.hpp>
#include <cube/runtime/grid.hpp>

#include <span>

namespace cube::ir {
struct Binary;
struct Module;
} // namespace cube::ir

namespace cube::detail {

/// A kernel that a device has loaded.
class Program {
public:
  virtual ~Program() = default;

  /// Where the kernel reports a failed assertion; 0 if it has none.
  u64 report = 0;
};

class Queue {
public:
  explicit Queue(Backend& owner) : device(owner) {}
  virtual ~Queue() = default;

  /// These three have finished when they return.
  virtual void write(u64 address, const void* from, std::size_t bytes) = 0;
  virtual void read(void* to, u64 address, std::size_t bytes) = 0;
  virtual void clear(u64 address, std::size_t bytes) = 0;

  virtual void copy(u64 to, u64 from, std::size_t bytes) = 0;
  /// Runs a grid that is not empty. Each argument is in the low bytes of a slot.
  virtual void launch(const Program& program, const Grid& grid, std::span<u64> slots) = 0;
  virtual void wait_for(Queue& other) = 0;
  virtual void sync() = 0;

  Backend& device;
};

/// A device. It is never destroyed, so buffers and streams may refer to it freely.
class Backend {
public:
  virtual ~Backend() = default;

  /// At least one byte, aligned for any vector, with an owner that frees it once no work uses it.
  virtual Memory allocate(std::size_t bytes) = 0;
  virtual std::shared_ptr<Queue> create_queue() = 0;
  /// An interpreter keeps the module, and the others load the binary.
  virtual std::unique_ptr<Program> load(const ir::Binary& binary, ir::Module module) = 0;
  /// A zero that lasts, at an address that both kernels and the host can use.
  virtual u64* allocate_report() { return new u64(0); }
  /// Waits for all queues.
  virtual void sync() = 0;

  std::string name;
  std::string model;
  ir::TargetInfo target;
  /// Set when the device is opened.
  std::unique_ptr<Stream> default_stream;
  KernelCache<Program> kernels;
  Assertions assertions;
};

std::unique_ptr<Backend> open_cpu();
std::unique_ptr<Backend> open_check(unsigned plane_dim);

/// The number of CUDA devices. If there is none, `reason` says why.
int count_cuda_devices(std::string& reason);
std::unique_ptr<Backend> open_cuda(int ordinal);

} // namespace cube::detail
