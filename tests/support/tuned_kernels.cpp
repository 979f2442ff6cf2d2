// Launches the library's kernels and the example's attention for large inputs, with each
// configuration that tuning may choose. The buffers are never filled, since only the code matters.
// `cube-tuned-kernels TARGET FOLDER` saves them; `cube-tuned-kernels DEVICE` loads them.

#include "attention.hpp"

#include <cube/algorithm.hpp>
#include <cube/attention.hpp>
#include <cube/convolution.hpp>
#include <cube/random.hpp>

#include <iostream>

namespace {

using namespace cube;

template <class T>
TensorBuffer<T> matrix(const Device& device, std::size_t rows, std::size_t columns) {
  return {device.empty<T>(rows * columns), {rows, columns}};
}

template <class T, class B>
void multiply(const Device& device, std::size_t m, std::size_t n, const B& b, bool in_all_ways) {
  const auto a = matrix<T>(device, m, 8192);
  const auto c = matrix<bf16>(device, m, n);
  matmul(device, a, b, c);
  if (!in_all_ways) return;
  for (const MatmulConfig& config : matmul_configs(device, a, b, c))
    matmul(device, a, b, c, {.config = config});
}

void attend(const Device& device) {
  const auto heads = [&](std::size_t count, std::size_t tokens, std::size_t d) {
    return TensorBuffer(device.empty<bf16>(count * tokens * d), {1, count, tokens, d});
  };
  const Buffer<u32> lengths = device.empty<u32>(1);
  for (const std::size_t d : {64U, 128U, 256U}) {
    const auto k = heads(8, 4096, d);
    attention(device, heads(32, 4096, d), k, k, {.causal = true});
    attention(device, heads(32, 1, d), k, k,
              {.key_lengths = lengths, .page_table = TensorBuffer(lengths, {1, 1})});
  }
  const auto k = heads(8, 4096, 128);
  attention(device, k, k, k, heads(8, 4096, 128), {.key_lengths = lengths},
            [](Var<f32> score, AttentionPosition at) { return score - cast<f32>(at.distance); });
}

void sort_and_convolve(const Device& device) {
  const auto keys = matrix<u32>(device, 1, 1U << 24U);
  sort_pairs(device, keys, keys, 1);
  sample(device, matrix<bf16>(device, 64, 128256), 1, {.top_k = 50});
  fill_normal(device, keys.buffer().as<f32>(), 1);
  const Buffer<bf16> numbers = keys.buffer().as<bf16>();
  convolve(device, TensorBuffer(numbers, {128, 28, 28, 128}),
           TensorBuffer(numbers, {128, 3, 3, 128}), {.padding = {1}});
}

void use_library(const Device& device) {
  constexpr std::size_t n = 28672;
  multiply<bf16>(device, 8192, 8192, transposed(matrix<bf16>(device, 8192, 8192)), true);
  multiply<bf16>(device, 8192, 8192, matrix<bf16>(device, 8192, 8192), false);
  multiply<bf16>(device, 16, 1024, transposed(matrix<bf16>(device, 1024, 8192)), false);
  multiply<e4m3>(device, 8192, 8192, transposed(matrix<e4m3>(device, 8192, 8192)), true);
  if (device.features().async_mma)
    matmul(device, matrix<f32>(device, 4096, 4096), matrix<f32>(device, 4096, 4096),
           matrix<f32>(device, 4096, 4096), {.tf32 = true});
  for (const std::size_t m : {1U, 16U, 64U, 1024U})
    multiply<bf16>(device, m, n,
                   transposed(QuantizedTensor::empty(device, {n, 8192}, QuantScheme::int4())),
                   m != 64);
  for (const QuantScheme& scheme : {QuantScheme::nvfp4(), QuantScheme::mxfp4(), QuantScheme::nf4()})
    multiply<bf16>(device, 1, n, transposed(QuantizedTensor::empty(device, {n, 8192}, scheme)),
                   false);
  multiply<bf16>(device, 1, n,
                 transposed(gguf_view(device.empty<u8>(n * 32 * 144), {n, 8192}, GgufType::q4_k)),
                 false);
  const auto q6_k = gguf_view(device.empty<u8>(n * 32 * 210), {n, 8192}, GgufType::q6_k);
  for (const std::size_t m : {1U, 64U}) multiply<bf16>(device, m, n, transposed(q6_k), false);

  const Buffer<u32> ends = device.empty<u32>(8);
  const auto experts = QuantizedTensor::empty(device, {8, 4096, 8192}, QuantScheme::int4());
  const TensorBuffer dense(device.empty<bf16>(experts.size()), experts.shape());
  multiply<bf16>(device, 8192, 4096, grouped(transposed(dense), ends), false);
  for (const std::size_t m : {8U, 8192U})
    multiply<bf16>(device, m, 4096, grouped(transposed(experts), ends), false);
  const auto blocks = QuantizedTensor::empty(device, {8192, 8192}, QuantScheme::fp8_block());
  matmul(device, QuantizedTensor::empty(device, {4096, 8192}, blocks.scheme().per_block({128})),
         transposed(blocks), matrix<bf16>(device, 4096, 8192));
  matmul(device, matrix<bf16>(device, 8192, 8192), transposed(matrix<bf16>(device, 8192, 8192)),
         matrix<bf16>(device, 8192, 4096),
         [](Var<f32> gate, Var<f32> up, MatmulPosition) { return max(gate, 0) * up; });

  const auto rows = matrix<bf16>(device, 32768, 4096);
  reduce(device, ReduceKind::sum, rows, 1);
  softmax(device, rows, 1);
  rms_norm(device, rows, 1, {.weight = device.empty<bf16>(4096)});
  scan(device, matrix<f32>(device, 1, 1U << 27U), 1);

  attend(device);
  sort_and_convolve(device);

  // Without tensor cores, the example emulates them and spills kilobytes.
  if (!device.features().mma_bf16) return;
  const TensorBuffer heads(rows.buffer(), {64, 8192, 128});
  attention(device, heads, heads, heads,
            TensorBuffer(device.empty<bf16>(rows.buffer().size()), heads.shape()));
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  if (arguments.size() == 2) {
    use_library(Device::open(arguments[1]));
    return 0;
  }
  std::size_t number = 0;
  for (const Inspection& kernel : inspect(Target{arguments.at(1)}, use_library))
    kernel.save(arguments.at(2) + '/' + std::to_string(++number));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
