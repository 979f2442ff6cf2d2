#include "peers.hpp"
#include "../library.hpp"
#include "../process.hpp"
#include "peer_sources.hpp"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <fstream>

namespace bench {

using namespace cube;

namespace {

/// glibc has its vector functions only with `-ffast-math`; linking with
/// that would flush this whole process's subnormals.
Library compile_openmp(u32 threads) {
  const Scratch folder;
  std::ofstream(folder / "loops.cpp") << openmp_source;
  set_variable("OMP_NUM_THREADS", std::to_string(threads));
  if (run({"g++", "-std=c++20", "-O3", "-march=native", "-mprefer-vector-width=512", "-ffast-math",
           "-fopenmp", "-fPIC", "-c", folder / "loops.cpp", "-o", folder / "loops.o"})
          .is_well)
    run({"g++", "-shared", "-fopenmp", folder / "loops.o", "-o", folder / "loops.so"});
  return {folder / "loops.so", "openmp"};
}

class Pocl {
public:
  explicit Pocl(const Features& features) : library_("libOpenCL.so.1", "pocl") {
    if (!library_) return;
    set_variable("POCL_CPU_MAX_CU_COUNT", std::to_string(features.processors));
    cl_device_id device = find_device();
    if (device == nullptr) {
      std::cerr
          << "\ncube-bench: OpenCL has no PoCL with sub-groups, so the peer pocl is left out\n";
      return;
    }
    context = function<decltype(clCreateContext)>("clCreateContext")(nullptr, 1, &device, nullptr,
                                                                     nullptr, nullptr);
    queue = function<decltype(clCreateCommandQueueWithProperties)>(
        "clCreateCommandQueueWithProperties")(context, device, nullptr, nullptr);
    const char* source = opencl_source;
    program = function<decltype(clCreateProgramWithSource)>("clCreateProgramWithSource")(
        context, 1, &source, nullptr, nullptr);
    const std::string options = "-cl-std=CL3.0 -DPLANE=" + std::to_string(features.plane_dim);
    library_.call<decltype(clBuildProgram)>("clBuildProgram", program, 1U, &device, options.c_str(),
                                            nullptr, nullptr);
  }

  template <class Function>
  [[nodiscard]] Function* function(const char* name) const {
    return library_.find<Function>(name);
  }
  [[nodiscard]] const Library& library() const { return library_; }

  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  cl_program program = nullptr;

private:
  [[nodiscard]] cl_device_id find_device() const {
    std::array<cl_platform_id, 16> platforms{};
    function<decltype(clGetPlatformIDs)>("clGetPlatformIDs")(platforms.size(), platforms.data(),
                                                             nullptr);
    for (cl_platform_id platform : platforms) {
      cl_device_id device = nullptr;
      if (platform == nullptr ||
          function<decltype(clGetDeviceIDs)>("clGetDeviceIDs")(platform, CL_DEVICE_TYPE_CPU, 1,
                                                               &device, nullptr) != CL_SUCCESS)
        continue;
      const auto says = [&](cl_device_info topic, const char* word) {
        std::array<char, 8192> text{};
        function<decltype(clGetDeviceInfo)>("clGetDeviceInfo")(device, topic, text.size() - 1,
                                                               text.data(), nullptr);
        return std::string_view(text.data()).find(word) != std::string_view::npos;
      };
      if (says(CL_DEVICE_VERSION, "PoCL") && says(CL_DEVICE_EXTENSIONS, "cl_khr_subgroups"))
        return device;
    }
    return nullptr;
  }

  Library library_;
};

} // namespace

std::map<std::string, Peer> openmp_peer(const Device& device, const PeerCall& call) {
  static const Library library = compile_openmp(device.features().processors);
  if (!library) return {};
  auto* loop = library.find<void(void*, const void*, const void*, std::size_t)>(call.name);
  return {{"openmp", {[loop, call] {
             const auto& [out, first, second] = call.buffers;
             loop(pointer_to(out), pointer_to(first), pointer_to(second), call.size);
           }}}};
}

#define OPENCL(name, ...) pocl.library().call<decltype(cl##name)>("cl" #name, __VA_ARGS__)

// Its handles, which own no memory, last as long as the process.
std::map<std::string, Peer> pocl_peer(const Device& device, const PeerCall& call) {
  static const Pocl pocl(device.features());
  if (pocl.program == nullptr) return {};
  cl_kernel kernel = pocl.function<decltype(clCreateKernel)>("clCreateKernel")(
      pocl.program, call.name.c_str(), nullptr);
  cl_uint number = 0;
  for (const Buffer<u8>& buffer : call.buffers) {
    cl_mem memory = nullptr;
    if (buffer.size() != 0)
      memory = pocl.function<decltype(clCreateBuffer)>("clCreateBuffer")(
          pocl.context, CL_MEM_USE_HOST_PTR, buffer.size(), pointer_to(buffer), nullptr);
    OPENCL(SetKernelArg, kernel, number++, sizeof(cl_mem), static_cast<const void*>(&memory));
  }
  const auto size = static_cast<cl_uint>(call.size);
  OPENCL(SetKernelArg, kernel, number, sizeof size, &size);
  const auto work = [kernel, call] {
    const auto& [count, dim, cluster] = call.grid;
    const std::array<std::size_t, 2> local{dim.x, dim.y};
    const std::array all{local[0] * count.x, local[1] * count.y};
    OPENCL(EnqueueNDRangeKernel, pocl.queue, kernel, 2U, nullptr, all.data(), local.data(), 0U,
           nullptr, nullptr);
  };
  return {{"pocl", {work, [] { OPENCL(Finish, pocl.queue); }}}};
}

std::map<std::string, Peer> openblas_peer(const Device& device, const Buffer<f32>& a,
                                          const Buffer<f32>& b, std::size_t n) {
  static const Library library("libopenblas.so.0", "openblas");
  if (!library) return {};
  library.find<void(int)>("openblas_set_num_threads")(
      static_cast<int>(device.features().processors));
  // It falls back to slow kernels on a processor that it does not know.
  std::cerr << '(' << library.find<const char*()>("openblas_get_config")() << ") ";
  auto* sgemm = library.find<void(int, int, int, int, int, int, f32, const f32*, int, const f32*,
                                  int, f32, f32*, int)>("cblas_sgemm");
  constexpr int row_major = 101;
  constexpr int as_stored = 111;
  constexpr int turned = 112;
  return {{"openblas", {[=, c = device.zeros<f32>(n * n), size = static_cast<int>(n)] {
             sgemm(row_major, as_stored, turned, size, size, size, 1, pointer_to(a), size,
                   pointer_to(b), size, 0, pointer_to(c), size);
           }}}};
}

} // namespace bench
