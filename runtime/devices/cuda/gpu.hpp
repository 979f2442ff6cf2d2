#pragma once

// An NVIDIA GPU as a device. All work is in the GPU's primary context, which other libraries in
// the process share, and the caller's own context is current again afterwards.

#include "runtime/devices/backend.hpp"
#include "runtime/devices/cuda/driver.hpp"

namespace cube::detail::cuda {

class Gpu final : public Backend {
public:
  explicit Gpu(int ordinal);

  Memory allocate(std::size_t bytes) override;
  std::pair<Memory, void*> allocate_pinned(std::size_t bytes) override;
  SharedWord allocate_report() override;
  u64 reach(const void* first, std::size_t bytes) override;
  std::shared_ptr<Queue> make_queue() override;
  std::shared_ptr<Queue> borrow_queue(void* handle) override;
  QueueWork prepare(std::span<const QueueWork> steps) override;
  void finish(ir::Binary& binary) override;
  std::unique_ptr<Program> load(const ir::Binary& binary, ir::Module module) override;

  void check(Result result, const char* action) const;

  /// Calls the driver from any context, and checks the result.
  template <class F, class... Args>
  void call(F* function, const char* action, Args... args) const;

  Context context = nullptr;

private:
  /// The driver does not promise to wait before it frees memory.
  void wait_before_freeing() noexcept;

  int ordinal_;
};

/// Makes a GPU's context current for a scope.
class Current {
public:
  explicit Current(const Gpu& gpu) {
    Context current = nullptr;
    driver().CtxGetCurrent(&current);
    pushed_ = current != gpu.context && driver().CtxPushCurrent(gpu.context) == 0;
  }
  ~Current() {
    Context popped = nullptr;
    if (pushed_) driver().CtxPopCurrent(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

private:
  bool pushed_;
};

/// The same, for calls that the driver forbids by default while any thread captures a stream. Ours
/// do not touch that stream.
class BesideCapture {
public:
  explicit BesideCapture(const Gpu& gpu) : current_(gpu) {
    driver().ThreadExchangeStreamCaptureMode(&mode_);
  }
  ~BesideCapture() { driver().ThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

private:
  Current current_;
  int mode_ = capture_relaxed;
};

template <class F, class... Args>
void Gpu::call(F* function, const char* action, Args... args) const {
  const BesideCapture scope(*this);
  check(function(args...), action);
}

struct CudaProgram final : Program {
  CudaProgram(Gpu& owner, ModuleHandle loaded) : gpu(owner), module(loaded) {}
  ~CudaProgram() override;
  CudaProgram(const CudaProgram&) = delete;
  CudaProgram& operator=(const CudaProgram&) = delete;

  Gpu& gpu;
  ModuleHandle module;
  Function function = nullptr;
  unsigned shared_bytes = 0;
  std::vector<int32_t> tensor_maps;
};

} // namespace cube::detail::cuda
