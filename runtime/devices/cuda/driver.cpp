#include "runtime/devices/cuda/driver.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <filesystem>

namespace cube::detail::cuda {
namespace {

/// No driver gives this.
constexpr Result is_forked = -1;

Driver load() {
  Driver api;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string cause = dlerror(); // NOLINT(concurrency-mt-unsafe): it is kept by thread
    api.problem = cause.starts_with("libcuda.so.1: cannot open")
                      ? "NVIDIA's driver, libcuda.so.1, is not installed"
                      : "NVIDIA's driver does not load: " + cause;
    return api;
  }
  const auto find = [&]<class F>(F*& function, const char* symbol) {
    function = reinterpret_cast<F*>(dlsym(library, symbol)); // NOLINT(*-reinterpret-cast)
    if (function == nullptr)
      api.problem = std::string("NVIDIA's driver is too old: it lacks ") + symbol;
  };
  find(api.TensorMapEncodeTiled, "cuTensorMapEncodeTiled");
  find(api.TensorMapEncodeIm2col, "cuTensorMapEncodeIm2col");
  find(api.LaunchKernelEx, "cuLaunchKernelEx");
  api.problem.clear();
#define CUBE_FIND(name, version, ...) find(api.name, "cu" #name #version);
  CUBE_CUDA_FUNCTIONS(CUBE_FIND)
#undef CUBE_FIND
  if (!api.problem.empty()) return api;
  std::error_code ignored;
  if (Dl_info found{}; dladdr(dlsym(library, "cuInit"), &found) != 0)
    api.file = std::filesystem::canonical(found.dli_fname, ignored).filename();
  if (const Result result = api.Init(0); result != 0) {
    api.problem = "NVIDIA's driver does not start: " + api.describe(result);
  }
  return api;
}

/// A forked child lacks the driver's threads, so a call could wait for ever.
void leave(Driver& api) {
  const auto replace = []<class... Parameters>(Result (*&function)(Parameters...)) {
    function = [](Parameters... /*unused*/) { return is_forked; };
  };
#define CUBE_REPLACE(name, ...) replace(api.name);
  CUBE_CUDA_FUNCTIONS(CUBE_REPLACE)
#undef CUBE_REPLACE
  replace(api.TensorMapEncodeTiled);
  replace(api.TensorMapEncodeIm2col);
  replace(api.LaunchKernelEx);
}

} // namespace

std::string Driver::describe(Result result) const {
  if (result == is_forked) {
    return "this process was forked after CUDA had started, and a driver's threads do not follow; "
           "fork before the first Device::open, or use the cpu";
  }
  const char* text = nullptr;
  GetErrorString(result, &text);
  return std::string(text != nullptr ? text : "unknown error") + " (CUDA error " +
         std::to_string(result) + ')';
}

const Driver& driver() {
  static Driver api = [] {
    pthread_atfork(nullptr, nullptr, [] { leave(api); });
    return load();
  }();
  return api;
}

} // namespace cube::detail::cuda
