// Runs the kernel that save.cpp wrote, with the CUDA driver and without cube: cube-example-load
// PATH

#include <cuda.h>
#include <nlohmann/json.hpp>

#include <bit>
#include <fstream>
#include <iostream>
#include <numeric>

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  throw std::runtime_error(text != nullptr ? text : "unknown error");
}

CUfunction load(const std::string& path, const nlohmann::json& kernel) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoad(&module, (path + ".ptx").c_str()));
  check(cuModuleGetFunction(&function, module, kernel.at("entry").get<std::string>().c_str()));
  check(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           kernel.at("shared_bytes")));
  return function;
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: cube-example-load PATH");
  const std::string path = argv[1];
  std::ifstream file(path + ".json");
  if (!file) throw std::runtime_error("cannot read " + path + ".json");
  const auto kernel = nlohmann::json::parse(file);
  if (kernel.at("format") != "cube-kernel" || kernel.at("version") != 1)
    throw std::runtime_error("this is not a kernel of version 1");
  CUfunction function = load(path, kernel);

  // Sizes and scalars need not be those that it was saved with.
  constexpr unsigned size = 777;
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), 0.0F);
  std::array<CUdeviceptr, 2> buffers{};
  for (CUdeviceptr& buffer : buffers) {
    check(cuMemAlloc(&buffer, size * sizeof(float)));
    check(cuMemcpyHtoD(buffer, values.data(), size * sizeof(float)));
  }

  // The parameters are a, x and y. The driver reads the low bytes of each word.
  std::vector<std::uint64_t> words;
  for (const nlohmann::json& argument : kernel.at("arguments")) {
    const std::string role = argument.at("role");
    words.push_back(role == "address"  ? buffers.at(argument.at("parameter").get<std::size_t>() - 1)
                    : role == "length" ? size
                                       : std::bit_cast<std::uint32_t>(0.5F));
  }
  std::vector<void*> arguments;
  arguments.reserve(words.size());
  for (std::uint64_t& word : words) arguments.push_back(&word);

  const unsigned block = kernel.at("block");
  check(cuLaunchKernel(function, (size + block - 1) / block, 1, 1, block, 1, 1,
                       kernel.at("shared_bytes"), nullptr, arguments.data(), nullptr));
  check(cuMemcpyDtoH(values.data(), buffers[1], size * sizeof(float)));
  std::cout << values[0] << ' ' << values[1] << " ... " << values.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
