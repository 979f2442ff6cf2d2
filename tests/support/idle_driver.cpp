// Stands in for NVIDIA's driver as an H100 that runs no kernel, so that the library's code for one
// can be compiled anywhere. Its memory is the host's.

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

using Address = std::uint64_t;

void* at(Address address) { return std::bit_cast<void*>(address); }

int copy(void* to, const void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  return 0;
}

} // namespace

// NOLINTBEGIN(*-no-malloc)
extern "C" {

#define SUCCEEDS(name)                                                                             \
  int cu##name() { return 0; }

// clang-format off
SUCCEEDS(GetErrorString) SUCCEEDS(Init) SUCCEEDS(DeviceGet)
SUCCEEDS(DeviceGetName) SUCCEEDS(DevicePrimaryCtxRetain) SUCCEEDS(CtxGetCurrent)
SUCCEEDS(CtxPushCurrent_v2) SUCCEEDS(CtxPopCurrent_v2) SUCCEEDS(FuncSetAttribute)
SUCCEEDS(StreamCreate) SUCCEEDS(StreamDestroy_v2) SUCCEEDS(StreamSynchronize)
SUCCEEDS(StreamWaitEvent) SUCCEEDS(EventCreate) SUCCEEDS(EventRecord) SUCCEEDS(EventQuery)
SUCCEEDS(EventSynchronize) SUCCEEDS(EventElapsedTime) SUCCEEDS(EventDestroy_v2)
SUCCEEDS(ModuleLoadDataEx) SUCCEEDS(ModuleGetFunction) SUCCEEDS(LaunchKernel)
SUCCEEDS(TensorMapEncodeTiled) SUCCEEDS(MemFreeHost) SUCCEEDS(StreamBeginCapture_v2)
SUCCEEDS(StreamEndCapture) SUCCEEDS(GraphInstantiateWithFlags) SUCCEEDS(GraphLaunch)
SUCCEEDS(GraphDestroy) SUCCEEDS(GraphExecDestroy) SUCCEEDS(LinkCreate_v2) SUCCEEDS(LinkAddData_v2)
SUCCEEDS(LinkDestroy) SUCCEEDS(FuncGetAttribute) SUCCEEDS(PointerGetAttributes)
SUCCEEDS(StreamGetCtx) SUCCEEDS(StreamGetCaptureInfo_v2) SUCCEEDS(ThreadExchangeStreamCaptureMode)
SUCCEEDS(ModuleUnload) SUCCEEDS(UserObjectCreate) SUCCEEDS(GraphRetainUserObject)

int cuLinkComplete() { return 1; }
// clang-format on

int cuDriverGetVersion(int* version) {
  const bool is_old = std::getenv("OLD_DRIVER") != nullptr; // NOLINT(concurrency-mt-unsafe)
  *version = is_old ? 11040 : 13000;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const bool is_5090 = std::getenv("RTX_5090") != nullptr; // NOLINT(concurrency-mt-unsafe)
  constexpr int processors = 16;
  constexpr int capability_major = 75;
  constexpr int most_shared_bytes = 97;
  *value = attribute == processors ? 132 : 0;
  if (attribute == capability_major) *value = is_5090 ? 12 : 9;
  if (attribute == most_shared_bytes) *value = (is_5090 ? 99 : 227) * 1024;
  return 0;
}

int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  constexpr int out_of_memory = 2;
  *address = std::bit_cast<Address>(std::calloc(bytes, 1));
  return *address == 0 ? out_of_memory : 0;
}

int cuMemHostAlloc(Address* address, std::size_t bytes, unsigned /*flags*/) {
  return cuMemAlloc_v2(address, bytes);
}

int cuMemFree_v2(Address address) {
  std::free(at(address));
  return 0;
}

int cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes) {
  return copy(at(to), from, bytes);
}
int cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes) {
  return copy(to, at(from), bytes);
}
int cuMemcpyAsync(Address to, Address from, std::size_t bytes) {
  return copy(at(to), at(from), bytes);
}

int cuMemsetD8Async(Address to, unsigned char value, std::size_t bytes) {
  std::memset(at(to), value, bytes);
  return 0;
}
}
// NOLINTEND(*-no-malloc)
