// CUDA's streams, events and graphs.

#include "ir/upstream.hpp"
#include "runtime/devices/cuda/gpu.hpp"
#include "runtime/launch/arguments.hpp"
#include "runtime/launch/grid_parts.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace cube::detail::cuda {
namespace {

struct CudaMarker final : Marker {
  CudaMarker(const Gpu& owner, StreamHandle stream, unsigned flags) : gpu(owner) {
    gpu.call(driver().EventCreate, "record an event", &event, flags);
    llvm::scope_exit abandon([&] { destroy(); });
    gpu.call(driver().EventRecord, "record an event", event, stream);
    abandon.release();
  }
  ~CudaMarker() override { destroy(); }
  CudaMarker(const CudaMarker&) = delete;
  CudaMarker& operator=(const CudaMarker&) = delete;

  void destroy() const {
    const BesideCapture scope(gpu);
    driver().EventDestroy(event);
  }

  void sync() const override { gpu.call(driver().EventSynchronize, "finish its work", event); }

  [[nodiscard]] bool is_reached() const override {
    const BesideCapture scope(gpu);
    const Result result = driver().EventQuery(event);
    if (result != not_ready) gpu.check(result, "finish its work");
    return result == 0;
  }

  [[nodiscard]] double seconds_since(const Marker& earlier) const override {
    float milliseconds = 0;
    gpu.call(driver().EventElapsedTime, "read an event's time", &milliseconds,
             dynamic_cast<const CudaMarker&>(earlier).event, event);
    return milliseconds / 1e3;
  }

  const Gpu& gpu;
  EventHandle event = nullptr;
};

class CudaQueue final : public Queue {
public:
  explicit CudaQueue(Gpu& gpu) : Queue(gpu), gpu_(gpu) {
    gpu_.call(driver().StreamCreate, "create a stream", &stream_, stream_non_blocking);
  }
  CudaQueue(Gpu& gpu, StreamHandle borrowed) : Queue(gpu), gpu_(gpu), stream_(borrowed) {
    is_borrowed = true;
  }
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;

  ~CudaQueue() override {
    const BesideCapture scope(gpu_);
    if (!is_borrowed) driver().StreamDestroy(stream_);
  }

  [[nodiscard]] void* handle() const override { return stream_; }
  [[nodiscard]] bool is_captured() const override { return is_borrowed && capture().is_on; }

  void hold(const Memory& memory) override {
    const Capture open = capture();
    if (open.graph == nullptr) return;
    // The driver calls this on a thread of its own, from which it must not be called in turn.
    void (*const release)(void*) = [](void* held) {
      const std::unique_ptr<Memory> old(static_cast<Memory*>(held));
      old->device->releases.drop_later(std::move(old->owner));
    };
    auto share = std::make_unique<Memory>(memory);
    UserObject object = nullptr;
    gpu_.call(driver().UserObjectCreate, "be captured", &object, share.get(), release, 1U,
              object_without_sync);
    (void)share.release(); // NOLINT(bugprone-unused-return-value): the object has it
    gpu_.call(driver().GraphRetainUserObject, "be captured", open.graph, object, 1U, move_object);
  }

  void write(u64 address, const void* from, std::size_t bytes) override {
    gpu_.call(driver().MemcpyHtoDAsync, "upload", address, from, bytes, stream_);
    sync();
  }

  void read(void* to, u64 address, std::size_t bytes) override {
    gpu_.call(driver().MemcpyDtoHAsync, "read a buffer", to, address, bytes, stream_);
    sync();
  }

  void clear(u64 address, std::size_t bytes) override {
    gpu_.call(driver().MemsetD8Async, "clear a buffer", address, u8{0}, bytes, stream_);
    sync();
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    gpu_.call(driver().MemcpyAsync, "copy", to, from, bytes, stream_);
  }

  void launch(const Program& program, const Grid& grid, std::span<u64> slots) override {
    const auto& code = static_cast<const CudaProgram&>(program); // NOLINT(*-static-cast-downcast)
    const Current current(gpu_);
    llvm::SmallVector<MapDescriptor, 4> maps;
    for (const int32_t slot : code.tensor_maps)
      encode(maps.emplace_back(),
             *std::bit_cast<const MappedTensor*>(slots[static_cast<size_t>(slot)]));
    for_each_part(grid.count, gpu_.target, [&](GridPart part) {
      // The driver reads only as many parameters as the kernel has.
      llvm::SmallVector<void*, 64> parameters;
      for (u64& slot : slots) parameters.push_back(&slot);
      for (u64& slot : part.slots) parameters.push_back(&slot);
      for (auto [slot, map] : llvm::zip(code.tensor_maps, maps))
        parameters[static_cast<size_t>(slot)] = &map;
      gpu_.check(start(code, part.cubes, grid.dim.x * grid.dim.y * grid.dim.z, parameters.data()),
                 "launch a kernel");
    });
  }

  std::shared_ptr<Marker> record() override {
    refuse_if_captured("an event");
    return std::make_shared<CudaMarker>(gpu_, stream_, 0);
  }

  void wait_for(Queue& other) override {
    const auto& source = dynamic_cast<const CudaQueue&>(other);
    // A graph cannot wait for work outside it, and only a borrowed stream can join one.
    if (source.is_captured() ? !is_borrowed : is_captured()) return other.sync();
    const CudaMarker marker(gpu_, source.stream_, event_without_timing);
    gpu_.call(driver().StreamWaitEvent, "order two streams", stream_, marker.event, 0U);
  }

  void wait_for(const Marker& marker) override {
    if (is_captured()) return marker.sync();
    gpu_.call(driver().StreamWaitEvent, "wait for an event", stream_,
              dynamic_cast<const CudaMarker&>(marker).event, 0U);
  }

  void sync() override {
    refuse_if_captured("waiting, reading or writing");
    gpu_.call(driver().StreamSynchronize, "finish its work", stream_);
  }

private:
  struct Capture {
    bool is_on;
    GraphHandle graph;
  };

  Result start(const CudaProgram& code, const std::array<unsigned, 3>& cubes, unsigned units,
               void** parameters) const {
    if (gpu_.target.has_dependent_launch && driver().LaunchKernelEx != nullptr) {
      const LaunchConfig config{cubes,   {units, 1, 1},     code.shared_bytes,
                                stream_, &dependent_launch, 1};
      return driver().LaunchKernelEx(&config, code.function, parameters, nullptr);
    }
    return driver().LaunchKernel(code.function, cubes[0], cubes[1], cubes[2], units, 1, 1,
                                 code.shared_bytes, stream_, parameters, nullptr);
  }

  [[nodiscard]] Capture capture() const {
    const Current current(gpu_);
    int status = 0;
    GraphHandle graph = nullptr;
    // This fails for the null stream while a blocking one is captured.
    const Result result =
        driver().StreamGetCaptureInfo(stream_, &status, nullptr, &graph, nullptr, nullptr);
    return {result == capture_implicit || status != 0, status == capture_active ? graph : nullptr};
  }

  void refuse_if_captured(const char* what) const {
    if (!is_captured()) return;
    throw Error(std::string(what) + " cannot be captured, and a borrowed stream of " + gpu_.name +
                " is being captured; do it before or after, and run tuned work once before");
  }

  void encode(MapDescriptor& map, const MappedTensor& tensor) {
    if (driver().TensorMapEncodeTiled == nullptr)
      throw Error("NVIDIA's driver is too old: it lacks cuTensorMapEncodeTiled");
    constexpr std::array<unsigned, MappedTensor::max_rank> dense{1, 1, 1, 1, 1};
    // The driver numbers the unsigned types 0, 1, 2 and 4, and the swizzles from 16 bytes up.
    const int swizzle = std::countr_zero(tensor.box[0] * tensor.element_bytes / 16);
    if (tensor.is_im2col()) {
      const std::array steps{1U, tensor.steps[0], tensor.steps[1], 1U};
      gpu_.call(driver().TensorMapEncodeIm2col, "make an im2col map", &map,
                static_cast<int>(tensor.element_bytes / 2), tensor.rank, tensor.address,
                tensor.shape.data(), tensor.stride_bytes.data(), tensor.lower.data(),
                tensor.upper.data(), tensor.box[0], tensor.box[1], steps.data(), 0, swizzle,
                promote_to_256_bytes, 0);
      // Drivers up to CUDA 13.1 set this bit for a tensor under 128 KiB too, whose copies then
      // fault.
      u64 reach = tensor.shape[0] * tensor.element_bytes;
      for (u32 axis = 1; axis < tensor.rank; ++axis)
        reach += (tensor.shape.at(axis) - 1) * tensor.stride_bytes.at(axis - 1);
      if (reach < u64{128} << 10U) map.opaque[1] &= ~(u64{1} << 21U);
      return;
    }
    gpu_.call(driver().TensorMapEncodeTiled, "make a tensor map", &map,
              static_cast<int>(tensor.element_bytes / 2), tensor.rank, tensor.address,
              tensor.shape.data(), tensor.stride_bytes.data(), tensor.box.data(), dense.data(), 0,
              swizzle, promote_to_256_bytes, 0);
  }

  Gpu& gpu_;
  StreamHandle stream_ = nullptr;
};

StreamHandle handle_of(const Queue& queue) { return static_cast<StreamHandle>(queue.handle()); }

/// A graph that can be launched.
struct Replay {
  explicit Replay(const Gpu& owner) : gpu(owner) {}
  ~Replay() {
    const BesideCapture scope(gpu);
    if (graph != nullptr) driver().GraphExecDestroy(graph);
  }
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  const Gpu& gpu;
  ReadyGraph graph = nullptr;
  /// The driver does not guard a graph against threads.
  std::mutex mutex;
};

} // namespace

std::shared_ptr<Queue> Gpu::make_queue() { return std::make_shared<CudaQueue>(*this); }

std::shared_ptr<Queue> Gpu::borrow_queue(void* handle) {
  if (std::bit_cast<std::uintptr_t>(handle) == stream_per_thread) {
    throw Error("cudaStreamPerThread is another stream on each thread, so it cannot be borrowed; "
                "create a stream");
  }
  auto* const stream = static_cast<StreamHandle>(handle);
  Context owner = nullptr;
  call(driver().StreamGetCtx, "borrow a stream", stream, &owner);
  if (owner != context)
    throw Error("this stream is of another GPU than " + name + ", or not of its primary context");
  return std::make_shared<CudaQueue>(*this, stream);
}

// The steps are captured on a stream that nobody else knows.
QueueWork Gpu::prepare(std::span<const QueueWork> steps) {
  const BesideCapture scope(*this);
  CudaQueue queue(*this);
  GraphHandle graph = nullptr;
  const llvm::scope_exit destroy([&] {
    if (graph != nullptr) driver().GraphDestroy(graph);
  });
  check(driver().StreamBeginCapture(handle_of(queue), capture_relaxed), "capture");
  llvm::scope_exit abandon([&] { driver().StreamEndCapture(handle_of(queue), &graph); });
  for (const QueueWork& step : steps) step(queue);
  abandon.release();
  check(driver().StreamEndCapture(handle_of(queue), &graph), "capture");
  const auto replay = std::make_shared<Replay>(*this);
  check(driver().GraphInstantiateWithFlags(&replay->graph, graph, 0), "capture");
  return [replay, one_by_one = Backend::prepare(steps)](Queue& on) {
    if (on.is_captured()) return one_by_one(on);
    const std::scoped_lock lock(replay->mutex);
    replay->gpu.call(driver().GraphLaunch, "replay a graph", replay->graph, handle_of(on));
  };
}

} // namespace cube::detail::cuda
