#pragma once

// The part of the CUDA Driver API that cube uses. It is declared here and loaded at run time, so
// that neither building nor running needs the CUDA toolkit.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace cube::detail::cuda {

using Result = int;
using Address = std::uint64_t;
using Context = struct ContextTag*;
using ModuleHandle = struct ModuleTag*;
using Function = struct FunctionTag*;
using StreamHandle = struct StreamTag*;
using EventHandle = struct EventTag*;
using Link = struct LinkTag*;
using GraphHandle = struct GraphTag*;
using UserObject = struct UserObjectTag*;
using ReadyGraph = struct ReadyGraphTag*;

inline constexpr Result out_of_memory = 2;
inline constexpr Result not_ready = 600;
inline constexpr Result capture_implicit = 906;
inline constexpr int attribute_processors = 16;
inline constexpr int attribute_capability_major = 75;
inline constexpr int attribute_capability_minor = 76;
inline constexpr int attribute_most_shared_bytes = 97;
inline constexpr int function_local_bytes = 3;
inline constexpr int function_registers = 4;
inline constexpr int function_max_shared_bytes = 8;
inline constexpr std::size_t shared_bytes_without_asking = std::size_t{48} * 1024;
inline constexpr unsigned host_memory_mapped = 2;
inline constexpr int jit_info_log = 3;
inline constexpr int jit_info_log_bytes = 4;
inline constexpr int jit_error_log = 5;
inline constexpr int jit_error_log_bytes = 6;
inline constexpr int jit_verbose = 12;
inline constexpr int jit_line_info = 13;
inline constexpr int jit_input_ptx = 1;
inline constexpr int capture_active = 1;
inline constexpr int capture_relaxed = 2;
inline constexpr unsigned object_without_sync = 1;
inline constexpr unsigned move_object = 1;
inline constexpr int pointer_type = 2;
inline constexpr int pointer_on_device = 3;
inline constexpr int pointer_is_managed = 8;
inline constexpr int pointer_ordinal = 9;
inline constexpr unsigned memory_on_device = 2;
inline constexpr std::uintptr_t stream_per_thread = 2;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr unsigned event_without_timing = 2;
inline constexpr int promote_to_256_bytes = 3;

/// A bad address, a timeout, an assertion, or one of the hardware's other traps.
constexpr bool is_kernel_fault(Result result) {
  return result == 700 || result == 702 || result == 710 || (result >= 714 && result <= 719);
}

struct alignas(64) MapDescriptor {
  std::array<std::uint64_t, 16> opaque;
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> cubes;
  std::array<unsigned, 3> units;
  unsigned shared_bytes;
  StreamHandle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

/// Lets a kernel start before the one before it has ended.
inline constexpr LaunchAttribute dependent_launch{6, {1}};

// The name in the library, less `cu`; the suffix of the version that we call; the parameters.
#define CUBE_CUDA_FUNCTIONS(X)                                                                     \
  X(GetErrorString, , Result, const char**)                                                        \
  X(Init, , unsigned)                                                                              \
  X(DriverGetVersion, , int*)                                                                      \
  X(DeviceGetCount, , int*)                                                                        \
  X(DeviceGet, , int*, int)                                                                        \
  X(DeviceGetName, , char*, int, int)                                                              \
  X(DeviceGetAttribute, , int*, int, int)                                                          \
  X(DevicePrimaryCtxRetain, , Context*, int)                                                       \
  X(CtxGetCurrent, , Context*)                                                                     \
  X(CtxPushCurrent, _v2, Context)                                                                  \
  X(CtxPopCurrent, _v2, Context*)                                                                  \
  X(MemAlloc, _v2, Address*, std::size_t)                                                          \
  X(MemHostAlloc, , void**, std::size_t, unsigned)                                                 \
  X(FuncSetAttribute, , Function, int, int)                                                        \
  X(FuncGetAttribute, , int*, int, Function)                                                       \
  X(PointerGetAttributes, , unsigned, int*, void**, Address)                                       \
  X(MemFreeHost, , void*)                                                                          \
  X(MemFree, _v2, Address)                                                                         \
  X(MemcpyHtoDAsync, _v2, Address, const void*, std::size_t, StreamHandle)                         \
  X(MemcpyDtoHAsync, _v2, void*, Address, std::size_t, StreamHandle)                               \
  X(MemcpyAsync, , Address, Address, std::size_t, StreamHandle)                                    \
  X(MemsetD8Async, , Address, unsigned char, std::size_t, StreamHandle)                            \
  X(StreamCreate, , StreamHandle*, unsigned)                                                       \
  X(StreamDestroy, _v2, StreamHandle)                                                              \
  X(StreamGetCtx, , StreamHandle, Context*)                                                        \
  X(StreamSynchronize, , StreamHandle)                                                             \
  X(StreamWaitEvent, , StreamHandle, EventHandle, unsigned)                                        \
  X(EventCreate, , EventHandle*, unsigned)                                                         \
  X(EventRecord, , EventHandle, StreamHandle)                                                      \
  X(EventQuery, , EventHandle)                                                                     \
  X(EventSynchronize, , EventHandle)                                                               \
  X(EventElapsedTime, , float*, EventHandle, EventHandle)                                          \
  X(EventDestroy, _v2, EventHandle)                                                                \
  X(StreamBeginCapture, _v2, StreamHandle, int)                                                    \
  X(StreamEndCapture, , StreamHandle, GraphHandle*)                                                \
  X(StreamGetCaptureInfo, _v2, StreamHandle, int*, void*, GraphHandle*, void*, void*)              \
  X(ThreadExchangeStreamCaptureMode, , int*)                                                       \
  X(UserObjectCreate, , UserObject*, void*, void (*)(void*), unsigned, unsigned)                   \
  X(GraphRetainUserObject, , GraphHandle, UserObject, unsigned, unsigned)                          \
  X(GraphInstantiateWithFlags, , ReadyGraph*, GraphHandle, unsigned long long)                     \
  X(GraphLaunch, , ReadyGraph, StreamHandle)                                                       \
  X(GraphDestroy, , GraphHandle)                                                                   \
  X(GraphExecDestroy, , ReadyGraph)                                                                \
  X(LinkCreate, _v2, unsigned, int*, void**, Link*)                                                \
  X(LinkAddData, _v2, Link, int, void*, std::size_t, const char*, unsigned, int*, void**)          \
  X(LinkComplete, , Link, void**, std::size_t*)                                                    \
  X(LinkDestroy, , Link)                                                                           \
  X(ModuleLoadDataEx, , ModuleHandle*, const void*, unsigned, int*, void**)                        \
  X(ModuleUnload, , ModuleHandle)                                                                  \
  X(ModuleGetFunction, , Function*, ModuleHandle, const char*)                                     \
  X(LaunchKernel, , Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, StreamHandle, void**, void**)

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define CUBE_DECLARE(name, version, ...) Result (*name)(__VA_ARGS__) = nullptr;
  CUBE_CUDA_FUNCTIONS(CUBE_DECLARE)
#undef CUBE_DECLARE
  /// Null in a driver that is older than the GPUs which have tensor maps.
  Result (*TensorMapEncodeTiled)(MapDescriptor*, int, unsigned, Address, const std::uint64_t*,
                                 const std::uint64_t*, const unsigned*, const unsigned*, int, int,
                                 int, int) = nullptr;
  Result (*TensorMapEncodeIm2col)(MapDescriptor*, int, unsigned, Address, const std::uint64_t*,
                                  const std::uint64_t*, const int*, const int*, unsigned, unsigned,
                                  const unsigned*, int, int, int, int) = nullptr;
  /// The same, for those which have dependent launch.
  Result (*LaunchKernelEx)(const LaunchConfig*, Function, void**, void**) = nullptr;

  /// The library's real name, which has its release.
  std::string file;
  /// Why the driver cannot be used; empty if it can.
  std::string problem;

  [[nodiscard]] std::string describe(Result result) const;
};

/// The driver, loaded and initialized on first use.
const Driver& driver();

} // namespace cube::detail::cuda
