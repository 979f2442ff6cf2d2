#include "nvidia.hpp"

#if __has_include(<nvrtc.h>)
#include "driver.hpp"

#include <nvrtc.h>

namespace bench {
namespace {

const Library& nvrtc_library() {
  static const Library library("libnvrtc.so." + std::to_string(CUDA_VERSION / 1000), "nvrtc");
  return library;
}

#define NVRTC(name, ...) nvrtc_library().call<decltype(nvrtc##name)>("nvrtc" #name, __VA_ARGS__)

CUfunction load(const std::string& code, const char* entry) {
  enter_first_gpu();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  DRIVER(ModuleLoadData, &module, code.c_str());
  DRIVER(ModuleGetFunction, &function, module, entry);
  return function;
}

} // namespace

bool has_nvrtc() { return static_cast<bool>(nvrtc_library()); }

void load_with_nvrtc(const std::string& source, const char* entry, unsigned capability) {
  nvrtcProgram program = nullptr;
  NVRTC(CreateProgram, &program, source.c_str(), "small.cu", 0, nullptr, nullptr);
  const std::string architecture = "-arch=sm_" + std::to_string(capability);
  const char* option = architecture.c_str();
  NVRTC(CompileProgram, program, 1, &option);
  std::size_t bytes = 0;
  NVRTC(GetCUBINSize, program, &bytes);
  std::string code(bytes, '\0');
  NVRTC(GetCUBIN, program, code.data());
  NVRTC(DestroyProgram, &program);
  load(code, entry);
}

std::map<std::string, Peer> driver_peer(const std::string& ptx, const char* entry,
                                        const std::vector<cube::Buffer<cube::f32>>& buffers) {
  CUfunction function = load(ptx, entry);
  CUstream stream = nullptr;
  DRIVER(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  const auto values = std::make_shared<std::vector<cube::u64>>();
  for (const auto& buffer : buffers)
    values->insert(values->end(), {memory_of(buffer).address, buffer.size()});
  std::vector<void*> parameters;
  for (cube::u64& value : *values) parameters.push_back(&value);
  const auto work = [launch = driver_library().find<decltype(cuLaunchKernel)>("cuLaunchKernel"),
                     function, stream, values, parameters,
                     units = static_cast<unsigned>(buffers[0].size())]() mutable {
    launch(function, 1, 1, 1, units, 1, 1, 0, stream, parameters.data(), nullptr);
  };
  return {{"driver", {work, [stream] { DRIVER(StreamSynchronize, stream); }}}};
}

} // namespace bench
#else

#include <iostream>

namespace bench {

bool has_nvrtc() {
  std::cerr << "cube-bench: it was built without CUDA's headers, so those peers are left out\n";
  return false;
}

void load_with_nvrtc(const std::string& /*source*/, const char* /*entry*/,
                     unsigned /*capability*/) {
  throw cube::Error("cube-bench was built without CUDA's headers");
}

std::map<std::string, Peer> driver_peer(const std::string& /*ptx*/, const char* /*entry*/,
                                        const std::vector<cube::Buffer<cube::f32>>& /*buffers*/) {
  has_nvrtc();
  return {};
}

} // namespace bench
#endif
