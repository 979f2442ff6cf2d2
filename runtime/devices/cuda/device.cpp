// Opening a GPU, and its memory.

#include "codegen/targets.hpp"
#include "runtime/devices/cuda/gpu.hpp"
#include "runtime/process/settings.hpp"

#include <llvm/Support/FormatVariadic.h>

namespace cube::detail {
namespace cuda {
namespace {

/// The first CUDA that reads our PTX for a GPU, as 1000 * major + 10 * minor. Later GPUs came with
/// theirs.
int least_cuda_for(unsigned capability) {
  return capability < 89 ? 11080 : capability == 89 ? 12010 : 12000;
}

std::string dotted(int version) {
  return llvm::formatv("{0}.{1}", version / 1000, version % 1000 / 10);
}

ir::TargetInfo chosen_target(unsigned capability) {
  const std::string older = setting("CUBE_CUDA_TARGET");
  if (older.empty()) return ir::target_for_gpu(capability);
  ir::TargetInfo target = ir::target_named(older);
  if (target.backend != ir::TargetInfo::Backend::ptx)
    throw Error("CUBE_CUDA_TARGET is " + older + ", which is not a GPU; use a name such as sm_80");
  if (target.features.compute_capability > capability) {
    throw Error("CUBE_CUDA_TARGET is " + older + ", which is newer than this GPU's sm_" +
                std::to_string(capability));
  }
  if (older.ends_with('a') && target.features.compute_capability != capability) {
    throw Error("CUBE_CUDA_TARGET is " + older + ", which runs only on that GPU, not on sm_" +
                std::to_string(capability) + "; leave out the a");
  }
  return target;
}

} // namespace

Gpu::Gpu(int ordinal) : ordinal_(ordinal) {
  name = "cuda:" + std::to_string(ordinal);
  int handle = 0;
  check(driver().DeviceGet(&handle, ordinal), "be opened");
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().DeviceGetAttribute(&value, which, handle), "be opened");
    return static_cast<unsigned>(value);
  };
  std::array<char, 256> text{};
  check(driver().DeviceGetName(text.data(), static_cast<int>(text.size()), handle), "be opened");
  model = text.data();
  const unsigned capability =
      attribute(attribute_capability_major) * 10 + attribute(attribute_capability_minor);
  target = chosen_target(capability);
  target.features.processors = attribute(attribute_processors);
  // A GPU may have less than the older one that it stands in for.
  target.features.max_shared_bytes =
      std::min(target.features.max_shared_bytes, attribute(attribute_most_shared_bytes));
  int version = 0;
  check(driver().DriverGetVersion(&version), "be opened");
  if (const int least = least_cuda_for(target.features.compute_capability); version < least) {
    throw Error("NVIDIA's driver is too old: it is for CUDA " + dotted(version) + ", and " +
                target.name + " needs " + dotted(least) + " or later");
  }
  finisher = llvm::formatv("{0} {1} {2}", capability, version, driver().file);
  check(driver().DevicePrimaryCtxRetain(&context, handle), "be opened");
}

void Gpu::check(Result result, const char* action) const {
  if (result == 0) return;
  throw Error(name + " could not " + action + ": " + driver().describe(result) +
              (is_kernel_fault(result)
                   ? "; a kernel has faulted, and CUDA is lost to this process. Find the line with "
                     "CUBE_DEVICE=check, or with CUBE_LINE_INFO=1 under compute-sanitizer"
                   : ""));
}

void Gpu::wait_before_freeing() noexcept {
  for (const std::shared_ptr<Queue>& queue : queues())
    if (!queue->is_captured())
      driver().StreamSynchronize(static_cast<StreamHandle>(queue->handle()));
}

Memory Gpu::allocate(std::size_t bytes) {
  const BesideCapture scope(*this);
  Address address = 0;
  const Result result = driver().MemAlloc(&address, bytes);
  if (result == out_of_memory)
    throw Error(name + " is out of memory: " + std::to_string(bytes) + " bytes were asked for");
  check(result, "allocate");
  const auto release = [this, address](void* /*null*/) {
    const BesideCapture freeing(*this);
    wait_before_freeing();
    driver().MemFree(address);
  };
  return {this, std::shared_ptr<void>(nullptr, release), address, bytes};
}

// With unified addressing, pinned memory has the same address on the GPU.
std::pair<Memory, void*> Gpu::allocate_pinned(std::size_t bytes) {
  void* first = nullptr;
  call(driver().MemHostAlloc, "allocate pinned memory", &first, bytes, host_memory_mapped);
  const auto release = [this](void* memory) {
    const BesideCapture freeing(*this);
    wait_before_freeing();
    driver().MemFreeHost(memory);
  };
  std::memset(first, 0, bytes);
  return {{this, std::shared_ptr<void>(first, release), std::bit_cast<u64>(first), bytes}, first};
}

SharedWord Gpu::allocate_report() {
  void* memory = nullptr;
  call(driver().MemHostAlloc, "allocate", &memory, sizeof(u64), host_memory_mapped);
  return {new (memory) u64(0), std::bit_cast<u64>(memory)};
}

// The ends are asked about apart, since an allocator may have joined several mappings.
u64 Gpu::reach(const void* first, std::size_t bytes) {
  const auto on_device = [&](Address address) {
    unsigned type = 0;
    Address mapped = 0;
    unsigned is_managed = 0;
    int owner = 0;
    std::array wanted{pointer_type, pointer_on_device, pointer_is_managed, pointer_ordinal};
    std::array<void*, 4> answers{&type, &mapped, &is_managed, &owner};
    call(driver().PointerGetAttributes, "borrow memory", 4U, wanted.data(), answers.data(),
         address);
    if (type == memory_on_device && is_managed == 0 && owner != ordinal_)
      throw Error(name + " cannot borrow memory of cuda:" + std::to_string(owner));
    return mapped;
  };
  const Address start = on_device(std::bit_cast<Address>(first));
  if (start == 0) {
    throw Error(name + " cannot borrow this memory, since CUDA has not allocated or pinned it; "
                       "upload it, or borrow it on the cpu");
  }
  if (on_device(std::bit_cast<Address>(first) + bytes - 1) == 0)
    throw Error("this tensor's " + std::to_string(bytes) + " bytes reach past CUDA's allocation");
  return start;
}

} // namespace cuda

int count_cuda_devices(std::string& reason) {
  const cuda::Driver& driver = cuda::driver();
  reason = driver.problem;
  if (!reason.empty()) return 0;
  int count = 0;
  if (const cuda::Result result = driver.DeviceGetCount(&count); result != 0) {
    reason = "NVIDIA's driver does not list its GPUs: " + driver.describe(result);
    return 0;
  }
  if (count == 0) reason = "NVIDIA's driver has no GPU";
  return count;
}

std::unique_ptr<Backend> open_cuda(int ordinal) { return std::make_unique<cuda::Gpu>(ordinal); }

} // namespace cube::detail
