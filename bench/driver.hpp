#pragma once

// The CUDA driver, for peers.

#include "library.hpp"

#include <cuda.h>

#define DRIVER(name, ...)                                                                          \
  driver_library().call<decltype(cu##name)>("cu" #name __VA_OPT__(, ) __VA_ARGS__)

namespace bench {

inline const Library& driver_library() {
  static const Library library("libcuda.so.1", "from NVIDIA");
  return library;
}

/// Makes its primary context this thread's.
inline void enter_first_gpu() {
  CUcontext context = nullptr;
  DRIVER(Init, 0U);
  DRIVER(DevicePrimaryCtxRetain, &context, 0);
  DRIVER(CtxSetCurrent, context);
}

} // namespace bench
