// NCCL 2's C interface is declared here, so that neither the build nor the library needs it.

#include "stdlib/collective/nccl.hpp"

#include <set>

#include <dlfcn.h>

namespace cube::detail {
namespace {

using UniqueId = std::array<u8, 128>;
/// A GPU's, which is the same in every process.
using Uuid = std::array<u8, 16>;

constexpr int nccl_bytes = 1;
constexpr int nccl_sum = 0;

void* library(const char* name) { return dlopen(name, RTLD_NOW | RTLD_NODELETE); }

void* nccl() {
  static void* const handle = library("libnccl.so.2");
  return handle;
}

void* driver() {
  static void* const handle = library("libcuda.so.1");
  return handle;
}

template <class R = int, class... Arguments>
R call(void* from, const char* name, Arguments... arguments) {
  void* function = dlsym(from, name);
  if (function == nullptr) throw Error(std::string("NCCL or NVIDIA's driver lacks ") + name);
  // NOLINTNEXTLINE(*-reinterpret-cast): the linker gives an untyped address
  return reinterpret_cast<R (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void call_nccl(const char* name, Arguments... arguments) {
  if (const int result = call(nccl(), name, arguments...); result != 0)
    throw Error(std::string(name) +
                " failed: " + call<const char*>(nccl(), "ncclGetErrorString", result));
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  if (const int result = call(driver(), name, arguments...); result != 0)
    throw Error(std::string(name) + " failed with code " + std::to_string(result));
}

/// NCCL takes its GPU from the thread's current context.
template <class Work>
void in_context_of(const Device& device, Work work) {
  void* context = nullptr;
  call_driver("cuStreamGetCtx", device.create_stream().cuda_handle(), &context);
  call_driver("cuCtxPushCurrent_v2", context);
  const std::shared_ptr<void> pop(context,
                                  [](void* old) { call(driver(), "cuCtxPopCurrent_v2", &old); });
  work();
}

/// All zeros if this rank cannot use NCCL.
Uuid uuid_of(const Device& device) {
  Uuid uuid{};
  if (!device.name().starts_with("cuda") || nccl() == nullptr) return uuid;
  in_context_of(device, [&] {
    int number = 0;
    call_driver("cuCtxGetDevice", &number);
    call_driver("cuDeviceGetUuid_v2", uuid.data(), number);
  });
  return uuid;
}

} // namespace

std::shared_ptr<const Nccl> Nccl::connect(const Device& device, const Transport& transport,
                                          std::string& cause) {
  const Uuid own = uuid_of(device);
  std::vector<Uuid> all(transport.ranks, own);
  if (transport.ranks > 1) transport.all_gather(own, {all[0].data(), all.size() * sizeof(Uuid)});
  const std::set<Uuid> distinct(all.begin(), all.end());
  if (distinct.contains({})) {
    cause = "a rank has no CUDA device, or cannot load libnccl.so.2";
    return nullptr;
  }
  if (distinct.size() != all.size()) {
    cause = "two ranks share a GPU";
    return nullptr;
  }
  UniqueId id{};
  void* handle = nullptr;
  in_context_of(device, [&] {
    if (transport.rank == 0) call_nccl("ncclGetUniqueId", &id);
    if (transport.ranks > 1) transport.broadcast(id, 0);
    call_nccl("ncclCommInitRank", &handle, static_cast<int>(transport.ranks), id,
              static_cast<int>(transport.rank));
  });
  return std::make_shared<Nccl>(device, std::shared_ptr<void>(handle, [](void* old) {
                                  call(nccl(), "ncclCommDestroy", old);
                                }));
}

void* Nccl::handle_of(const Stream& stream) const {
  if (stream.device() == device_) return stream.cuda_handle();
  throw Error("this Communicator is for " + device_.name() + ", not for " + stream.device().name());
}

// NCCL would round a sum of 16 bits after each rank, and wrap one of integers.
bool Nccl::sum(const Stream& stream, const Buffer<u8>& bytes, DType type) const {
  constexpr int nccl_f32 = 7;
  constexpr int nccl_f64 = 8;
  if (type != DType::f32 && type != DType::f64) return false;
  void* queue = handle_of(stream);
  void* first = stream.pointer_to(bytes);
  call_nccl("ncclAllReduce", first, first, bytes.size() / size_of(type),
            type == DType::f32 ? nccl_f32 : nccl_f64, nccl_sum, handle_.get(), queue);
  return true;
}

void Nccl::all_gather(const Stream& stream, const Buffer<u8>& own, const Buffer<u8>& all) const {
  void* queue = handle_of(stream);
  call_nccl("ncclAllGather", stream.pointer_to(own), stream.pointer_to(all), own.size(), nccl_bytes,
            handle_.get(), queue);
}

void Nccl::broadcast(const Stream& stream, const Buffer<u8>& bytes, u32 root) const {
  void* queue = handle_of(stream);
  void* first = stream.pointer_to(bytes);
  call_nccl("ncclBroadcast", first, first, bytes.size(), nccl_bytes, static_cast<int>(root),
            handle_.get(), queue);
}

} // namespace cube::detail
