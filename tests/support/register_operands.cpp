// Launches kernels whose left factors are in registers that the next iteration of a loop wants. The
// buffers are never filled: in_flight.sh looks only at the code.

#include "changing_operand.hpp"

#include <iostream>

using namespace cube;

int main() try {
  const Device device = Device::open("cuda");
  launch<test::changing_operand>(device, Grid{CubeCount{1}, CubeDim{128}}, device.empty<f32>(4096),
                                 2);
  constexpr std::size_t n = 256;
  for (const std::size_t m : {40U, 1024U}) {
    const TensorBuffer a(device.empty<bf16>(m * n), {m, n});
    const TensorBuffer c(device.empty<f32>(m * n), {m, n});
    const auto multiply = [&](const auto& weights) {
      for (const MatmulConfig& config : matmul_configs(device, a, transposed(weights), c))
        matmul(device, a, transposed(weights), c, {.config = config});
    };
    multiply(gguf_view(device.empty<u8>(n * 8 * 34), {n, n}, GgufType::q8_0));
    multiply(gguf_view(device.empty<u8>(n * 144), {n, n}, GgufType::q4_k));
    multiply(QuantizedTensor::empty(device, {n, n}, QuantScheme::int4()));
    multiply(QuantizedTensor::empty(device, {n, n}, QuantScheme::nvfp4()));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
