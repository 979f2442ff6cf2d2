#include "cuda.hpp"

#if __has_include(<cuda.h>)
#include "../driver.hpp"
#include "../process.hpp"
#include "peer_sources.hpp"

#include <fstream>

namespace bench::user {
namespace {

CUmodule compile_with_nvcc(cube::u32 capability) {
  const Scratch folder;
  std::ofstream(folder / "kernels.cu") << cuda_source;
  const Outcome outcome = run({"nvcc", "-O3", "-cubin", "-arch=sm_" + std::to_string(capability),
                               folder / "kernels.cu", "-o", folder / "kernels.cubin"});
  if (!outcome.is_well) {
    std::cerr << "\ncube-bench: nvcc does not run, so that peer is left out\n" << outcome.output;
    return nullptr;
  }
  enter_first_gpu();
  CUmodule module = nullptr;
  DRIVER(ModuleLoad, &module, (folder / "kernels.cubin").c_str());
  return module;
}

} // namespace

std::map<std::string, Peer> nvcc_peer(const cube::Device& device, const CudaCall& call) {
  if (device.name() != "cuda:0") return {};
  static CUmodule module = compile_with_nvcc(device.features().compute_capability);
  if (module == nullptr) return {};
  CUfunction function = nullptr;
  DRIVER(ModuleGetFunction, &function, module, call.name.c_str());
  const auto work = [launch = driver_library().find<decltype(cuLaunchKernel)>("cuLaunchKernel"),
                     stream = static_cast<CUstream>(device.stream().cuda_handle()), function,
                     own = call]() mutable {
    std::vector<void*> parameters;
    parameters.reserve(own.arguments.size());
    for (cube::u64& argument : own.arguments) parameters.push_back(&argument);
    const auto& [count, dim, cluster] = own.grid;
    if (launch(function, count.x, count.y, 1, dim.x, dim.y, 1, 0, stream, parameters.data(),
               nullptr) != CUDA_SUCCESS)
      throw cube::Error("nvcc's kernel does not launch");
  };
  return {{"nvcc", {work}}};
}

} // namespace bench::user
#else

std::map<std::string, bench::Peer> bench::user::nvcc_peer(const cube::Device& /*device*/,
                                                          const CudaCall& /*call*/) {
  return {};
}
#endif
