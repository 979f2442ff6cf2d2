// An NVIDIA GPU as a device. All work is in the GPU's primary context, which other libraries in
// the process share, and the caller's own context is current again afterwards.

#include "codegen/compile.hpp"
#include "codegen/targets.hpp"
#include "ir/trace/trace.hpp"
#include "runtime/arguments.hpp"
#include "runtime/backend.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/grid_parts.hpp"
#include "runtime/settings.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace cube::detail {
namespace {

using cuda::driver;

class CudaQueue;

class Gpu final : public Backend {
public:
  explicit Gpu(int ordinal);

  Memory allocate(std::size_t bytes) override;
  std::shared_ptr<Queue> make_queue() override;
  std::unique_ptr<Program> load(const ir::Binary& binary, ir::Module module) override;
  SharedWord allocate_report() override;
  std::pair<Memory, void*> allocate_pinned(std::size_t bytes) override;
  void finish(ir::Binary& binary) override;
  QueueWork prepare(std::span<const QueueWork> steps) override;

  void check(cuda::Result result, const char* action) const {
    if (result != 0) throw Error(name + " could not " + action + ": " + driver().describe(result));
  }

  cuda::Context context = nullptr;
};

/// Makes a GPU's context current for a scope.
class Current {
public:
  explicit Current(const Gpu& gpu) {
    cuda::Context current = nullptr;
    driver().CtxGetCurrent(&current);
    pushed_ = current != gpu.context && driver().CtxPushCurrent(gpu.context) == 0;
  }
  ~Current() {
    cuda::Context popped = nullptr;
    if (pushed_) driver().CtxPopCurrent(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

private:
  bool pushed_;
};

struct CudaProgram final : Program {
  cuda::Function function = nullptr;
  unsigned shared_bytes = 0;
  std::vector<int32_t> tensor_maps;
};

struct CudaMarker final : Marker {
  explicit CudaMarker(const Gpu& owner) : gpu(owner) {
    const Current current(gpu);
    gpu.check(driver().EventCreate(&event, 0), "record an event");
  }
  ~CudaMarker() override {
    const Current current(gpu);
    driver().EventDestroy(event);
  }
  CudaMarker(const CudaMarker&) = delete;
  CudaMarker& operator=(const CudaMarker&) = delete;

  void sync() const override {
    const Current current(gpu);
    gpu.check(driver().EventSynchronize(event), "finish its work");
  }

  [[nodiscard]] bool is_reached() const override {
    const Current current(gpu);
    const cuda::Result result = driver().EventQuery(event);
    if (result != cuda::not_ready) gpu.check(result, "finish its work");
    return result == 0;
  }

  [[nodiscard]] double seconds_since(const Marker& earlier) const override {
    const Current current(gpu);
    float milliseconds = 0;
    gpu.check(driver().EventElapsedTime(&milliseconds,
                                        dynamic_cast<const CudaMarker&>(earlier).event, event),
              "read an event's time");
    return milliseconds / 1e3;
  }

  const Gpu& gpu;
  cuda::Event event = nullptr;
};

class CudaQueue final : public Queue {
public:
  explicit CudaQueue(Gpu& gpu) : Queue(gpu), gpu_(gpu) {
    call(driver().StreamCreate, "create a stream", &stream_, cuda::stream_non_blocking);
  }
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;

  ~CudaQueue() override {
    const Current current(gpu_);
    driver().StreamDestroy(stream_);
  }

  [[nodiscard]] cuda::StreamHandle handle() const { return stream_; }

  void write(u64 address, const void* from, std::size_t bytes) override {
    call(driver().MemcpyHtoDAsync, "upload", address, from, bytes, stream_);
    sync();
  }

  void read(void* to, u64 address, std::size_t bytes) override {
    call(driver().MemcpyDtoHAsync, "read a buffer", to, address, bytes, stream_);
    sync();
  }

  void clear(u64 address, std::size_t bytes) override {
    call(driver().MemsetD8Async, "clear a buffer", address, u8{0}, bytes, stream_);
    sync();
  }

  void copy(u64 to, u64 from, std::size_t bytes) override {
    call(driver().MemcpyAsync, "copy", to, from, bytes, stream_);
  }

  void launch(const Program& program, const Grid& grid, std::span<u64> slots) override {
    const auto& code = static_cast<const CudaProgram&>(program); // NOLINT(*-static-cast-downcast)
    llvm::SmallVector<cuda::TensorMap, 4> maps;
    for (const int32_t slot : code.tensor_maps)
      encode(maps.emplace_back(),
             *std::bit_cast<const MappedTensor*>(slots[static_cast<size_t>(slot)]));
    for_each_part(grid.count, gpu_.target, [&](GridPart part) {
      // The driver reads only as many parameters as the kernel has.
      SmallParameters parameters;
      for (u64& slot : llvm::concat<u64>(slots, part.slots)) parameters.push_back(&slot);
      for (auto [slot, map] : llvm::zip(code.tensor_maps, maps))
        parameters[static_cast<size_t>(slot)] = &map;
      call(driver().LaunchKernel, "launch a kernel", code.function, part.cubes[0], part.cubes[1],
           part.cubes[2], grid.dim.x * grid.dim.y * grid.dim.z, 1U, 1U, code.shared_bytes, stream_,
           parameters.data(), nullptr);
    });
  }

  std::shared_ptr<Marker> record() override {
    auto marker = std::make_shared<CudaMarker>(gpu_);
    call(driver().EventRecord, "record an event", marker->event, stream_);
    return marker;
  }

  void wait_for(Queue& other) override {
    const Current current(gpu_);
    cuda::Event event = nullptr;
    call(driver().EventCreate, "order two streams", &event, cuda::event_without_timing);
    const llvm::scope_exit destroy([&] { driver().EventDestroy(event); });
    call(driver().EventRecord, "order two streams", event, dynamic_cast<CudaQueue&>(other).stream_);
    call(driver().StreamWaitEvent, "order two streams", stream_, event, 0U);
  }

  void wait_for(const Marker& marker) override {
    call(driver().StreamWaitEvent, "wait for an event", stream_,
         dynamic_cast<const CudaMarker&>(marker).event, 0U);
  }

  void sync() override { call(driver().StreamSynchronize, "finish its work", stream_); }

private:
  using SmallParameters = llvm::SmallVector<void*, 64>;

  void encode(cuda::TensorMap& map, const MappedTensor& tensor) {
    if (driver().TensorMapEncodeTiled == nullptr)
      throw Error("NVIDIA's driver is too old: it lacks cuTensorMapEncodeTiled");
    constexpr std::array<unsigned, MappedTensor::max_rank> dense{1, 1, 1, 1, 1};
    // The driver numbers the unsigned types 0, 1, 2 and 4, and the swizzles from 16 bytes up.
    const int swizzle = std::countr_zero(tensor.box[0] * tensor.element_bytes / 16);
    call(driver().TensorMapEncodeTiled, "make a tensor map", &map,
         static_cast<int>(tensor.element_bytes / 2), tensor.rank, tensor.address,
         tensor.shape.data(), tensor.stride_bytes.data(), tensor.box.data(), dense.data(), 0,
         swizzle, cuda::promote_to_256_bytes, 0);
  }

  template <class F, class... Args>
  void call(F* function, const char* action, Args... args) {
    const Current current(gpu_);
    gpu_.check(function(args...), action);
  }

  Gpu& gpu_;
  cuda::StreamHandle stream_ = nullptr;
};

Gpu::Gpu(int ordinal) {
  name = "cuda:" + std::to_string(ordinal);
  int handle = 0;
  int major = 0;
  int minor = 0;
  std::array<char, 256> text{};
  check(driver().DeviceGet(&handle, ordinal), "be opened");
  check(driver().DeviceGetName(text.data(), static_cast<int>(text.size()), handle), "be opened");
  check(driver().DeviceGetAttribute(&major, cuda::attribute_capability_major, handle), "be opened");
  check(driver().DeviceGetAttribute(&minor, cuda::attribute_capability_minor, handle), "be opened");
  model = text.data();
  const std::string older = setting("CUBE_CUDA_TARGET");
  target = older.empty() ? ir::target_for_gpu(static_cast<unsigned>(major * 10 + minor))
                         : ir::target_named(older);
  if (target.backend != ir::TargetInfo::Backend::ptx) {
    throw Error("CUBE_CUDA_TARGET is " + older + ", which is not a GPU; use a name such as sm_80");
  }
  int processors = 0;
  check(driver().DeviceGetAttribute(&processors, cuda::attribute_processors, handle), "be opened");
  target.features.processors = static_cast<u32>(processors);
  int version = 0;
  check(driver().DriverGetVersion(&version), "be opened");
  finisher = llvm::formatv("{0}.{1} {2} {3}", major, minor, version, driver().file);
  check(driver().DevicePrimaryCtxRetain(&context, handle), "be opened");
}

Memory Gpu::allocate(std::size_t bytes) {
  const Current current(*this);
  cuda::Address address = 0;
  const cuda::Result result = driver().MemAlloc(&address, bytes);
  if (result == cuda::out_of_memory) {
    throw Error(name + " is out of memory: " + std::to_string(bytes) + " bytes were asked for");
  }
  check(result, "allocate");
  // cuMemFree waits for the work in flight.
  const auto release = [this, address](void* /*null*/) {
    const Current freeing(*this);
    driver().MemFree(address);
  };
  return {this, std::shared_ptr<void>(nullptr, release), address, bytes};
}

std::shared_ptr<Queue> Gpu::make_queue() { return std::make_shared<CudaQueue>(*this); }

// With unified addressing, pinned memory has the same address on the GPU.
std::pair<Memory, void*> Gpu::allocate_pinned(std::size_t bytes) {
  const Current current(*this);
  void* first = nullptr;
  check(driver().MemHostAlloc(&first, bytes, cuda::host_memory_mapped), "allocate pinned memory");
  const auto release = [this](void* memory) {
    const Current freeing(*this);
    for (const std::shared_ptr<Queue>& queue : queues())
      driver().StreamSynchronize(dynamic_cast<CudaQueue&>(*queue).handle());
    driver().MemFreeHost(memory);
  };
  std::memset(first, 0, bytes);
  return {{this, std::shared_ptr<void>(first, release), std::bit_cast<u64>(first), bytes}, first};
}

// Machine code for the PTX. If that fails, `load` says why.
void Gpu::finish(ir::Binary& binary) {
  // Code that is compiled for linking may lose this instruction. The driver has a cache for PTX.
  if (binary.bytes.find("setmaxnreg") != std::string::npos) return;
  const Current current(*this);
  cuda::Link link = nullptr;
  if (driver().LinkCreate(0, nullptr, nullptr, &link) != 0) return;
  const llvm::scope_exit destroy([&] { driver().LinkDestroy(link); });
  void* code = nullptr;
  std::size_t bytes = 0;
  if (driver().LinkAddData(link, cuda::jit_input_ptx, binary.bytes.data(), binary.bytes.size() + 1,
                           binary.entry.c_str(), 0, nullptr, nullptr) == 0 &&
      driver().LinkComplete(link, &code, &bytes) == 0)
    binary.bytes.assign(static_cast<const char*>(code), bytes);
}

// The steps are captured on a stream that nobody else knows.
QueueWork Gpu::prepare(std::span<const QueueWork> steps) {
  const Current current(*this);
  CudaQueue queue(*this);
  cuda::GraphHandle graph = nullptr;
  const llvm::scope_exit destroy([&] { driver().GraphDestroy(graph); });
  check(driver().StreamBeginCapture(queue.handle(), cuda::capture_thread_local), "capture");
  llvm::scope_exit abandon([&] { driver().StreamEndCapture(queue.handle(), &graph); });
  for (const QueueWork& step : steps) step(queue);
  abandon.release();
  check(driver().StreamEndCapture(queue.handle(), &graph), "capture");
  cuda::ReadyGraph ready = nullptr;
  check(driver().GraphInstantiateWithFlags(&ready, graph, 0), "capture");
  const std::shared_ptr<cuda::ReadyGraphTag> kept(ready, [this](cuda::ReadyGraph old) {
    const Current freeing(*this);
    driver().GraphExecDestroy(old);
  });
  return [this, kept](Queue& on) {
    const Current launching(*this);
    check(driver().GraphLaunch(kept.get(), dynamic_cast<CudaQueue&>(on).handle()),
          "replay a graph");
  };
}

std::unique_ptr<Program> Gpu::load(const ir::Binary& binary, ir::Module /*module*/) {
  const Current current(*this);
  std::array<char, 4096> log{};
  std::array options{cuda::jit_error_log, cuda::jit_error_log_bytes};
  std::array<void*, 2> values{log.data(), std::bit_cast<void*>(log.size() - 1)};
  cuda::Module module = nullptr;
  const cuda::Result result =
      driver().ModuleLoadDataEx(&module, binary.bytes.c_str(), 2, options.data(), values.data());
  if (result != 0) {
    throw Error(name + " could not load " + binary.entry + ": " + driver().describe(result) + ' ' +
                log.data());
  }
  auto program = std::make_unique<CudaProgram>();
  check(driver().ModuleGetFunction(&program->function, module, binary.entry.c_str()),
        "load a kernel");
  program->tensor_maps = binary.tensor_maps;
  program->shared_bytes = static_cast<unsigned>(binary.shared_bytes);
  if (binary.shared_bytes > cuda::shared_bytes_without_asking) {
    check(driver().FuncSetAttribute(program->function, cuda::function_max_shared_bytes,
                                    static_cast<int>(binary.shared_bytes)),
          "give a kernel its shared memory");
  }
  return program;
}

SharedWord Gpu::allocate_report() {
  const Current current(*this);
  void* memory = nullptr;
  check(driver().MemHostAlloc(&memory, sizeof(u64), cuda::host_memory_mapped), "allocate");
  return {new (memory) u64(0), std::bit_cast<u64>(memory)};
}

} // namespace

int count_cuda_devices(std::string& reason) {
  reason = driver().problem;
  int count = 0;
  if (reason.empty()) driver().DeviceGetCount(&count);
  return count;
}

std::unique_ptr<Backend> open_cuda(int ordinal) { return std::make_unique<Gpu>(ordinal); }

} // namespace cube::detail
