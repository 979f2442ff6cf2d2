// Matmuls of activations and transposed weights, as a model's layers have them. Ours and the
// peer's each take turns among several copies of their buffers, so that no cache holds them.

#include "cpu/peers.hpp"
#include "cublas.hpp"

#include <cmath>
#include <random>

namespace bench {

using namespace cube;

namespace {

Problem shrunk(const Settings& settings, Problem problem, std::size_t k_step) {
  problem.m = std::max<std::size_t>(problem.m / settings.shrink, 1);
  problem.n = std::max<std::size_t>(problem.n / settings.shrink, 1);
  if (settings.shrink > 1)
    problem.k = std::max<std::size_t>(problem.k / settings.shrink / k_step, 1) * k_step;
  return problem;
}

/// Compares random elements, many in the last row and column, with sums in f64. The error may be
/// `tolerance` times the root of the products' squares, beside the rounding of the result.
template <class T, class C>
void check_output(const Problem& problem, const std::vector<u8>& a_bytes,
                  const std::vector<u8>& b_bytes, const std::vector<C>& c, double tolerance) {
  const auto element = [](const std::vector<u8>& bytes, std::size_t i) {
    std::array<u8, sizeof(T)> own{};
    std::copy_n(&bytes[i * sizeof(T)], sizeof(T), own.begin());
    return static_cast<f64>(static_cast<f32>(std::bit_cast<T>(own)));
  };
  std::mt19937_64 random(1);
  check(1024, [&](std::size_t sample) {
    const std::size_t row = sample % 8 == 0 ? problem.m - 1 : random() % problem.m;
    const std::size_t column = sample % 8 == 1 ? problem.n - 1 : random() % problem.n;
    f64 sum = 0;
    f64 squares = 0;
    for (std::size_t k = 0; k < problem.k; ++k) {
      const f64 term =
          element(a_bytes, row * problem.k + k) * element(b_bytes, column * problem.k + k);
      sum += term;
      squares += term * term;
    }
    return std::abs(static_cast<f32>(c[row * problem.n + column]) - sum) <=
           tolerance * std::sqrt(squares) + std::abs(sum) * (sizeof(C) == 2 ? 0x1p-8 : 0x1p-23);
  });
}

/// `weights()` gives a new copy of the right operand, and `dense` are its values.
template <class T, class MakeWeights>
Result run_matmul(const Settings& settings, const Problem& problem, const Buffer<T>& dense,
                  std::size_t weight_bytes, double tolerance, MakeWeights weights) {
  const Device& device = settings.device;
  const auto [type, m, n, k] = problem;
  const Buffer<T> a = random_buffer<T>(device, m * k, 1);
  const std::size_t other_bytes = a.size_bytes() + 2 * m * n;
  std::vector<Work> sets;
  Buffer<bf16> c;
  for (std::size_t i = 0; i < sets_for(settings, weight_bytes + other_bytes); ++i) {
    c = device.zeros<bf16>(m * n);
    sets.emplace_back([&settings, left = TensorBuffer(copy_of(device, a), {problem.m, problem.k}),
                       right = transposed(weights()),
                       result = TensorBuffer(c, {problem.m, problem.n})] {
      matmul(settings.device, left, right, result, {.tune = settings.tunes});
    });
  }
  sets.back()();
  const std::vector<u8> a_bytes = a.template as<u8>().read();
  const std::vector<u8> b_bytes = dense.template as<u8>().read();
  check_output<T>(problem, a_bytes, b_bytes, c.read(), tolerance);

  std::size_t calls = 0;
  Result result = compare(
      device, [&] { sets[calls++ % sets.size()](); },
      device.name() == "cpu" ? std::map<std::string, Peer>()
                             : cublas_peer(problem, a_bytes, b_bytes,
                                           sets_for(settings, b_bytes.size() + other_bytes)));
  result.bytes = weight_bytes + other_bytes;
  if (m > 16) result.operations = 2.0 * static_cast<double>(m * n * k);
  return result;
}

template <class T>
Result run_dense(const Settings& settings, std::size_t m, std::size_t n, std::size_t k) {
  const Problem problem = shrunk(settings, {dtype_of<T>, m, n, k}, 1);
  const Buffer<T> b = random_buffer<T>(settings.device, problem.n * problem.k, 2);
  return run_matmul(settings, problem, b, b.size_bytes(), sizeof(T) == 1 ? 2e-3 : 1e-4, [&] {
    return TensorBuffer(copy_of(settings.device, b), {problem.n, problem.k});
  });
}

/// The CPU's caches hold much of this for both sides, so there is one set of buffers.
Result run_f32(const Settings& settings, std::size_t size) {
  const Device& device = settings.device;
  const std::size_t n = std::max<std::size_t>(size / settings.shrink, 1);
  const TensorBuffer a(random_buffer<f32>(device, n * n, 1), {n, n});
  const TensorBuffer b(random_buffer<f32>(device, n * n, 2), {n, n});
  const TensorBuffer c(device.zeros<f32>(n * n), {n, n});
  const Work work = [&] { matmul(device, a, transposed(b), c, {.tune = settings.tunes}); };
  work();
  check_output<f32>({DType::f32, n, n, n}, a.buffer().as<u8>().read(), b.buffer().as<u8>().read(),
                    c.buffer().read(), 1e-5);
  Result result = compare(device, work,
                          device.name() == "cpu" ? openblas_peer(device, a.buffer(), b.buffer(), n)
                                                 : std::map<std::string, Peer>());
  result.operations = 2.0 * static_cast<double>(n * n * n);
  return result;
}

Problem layer(const Settings& settings, std::size_t m) {
  Problem problem = shrunk(settings, {DType::bf16, m, 28672, 8192}, 256);
  problem.m = std::min(m, problem.n);
  return problem;
}

/// Each weight may be rounded to bf16 twice, and the reference's once.
constexpr double weight_tolerance = 0x1p-5;

Result run_quantized(const Settings& settings, const QuantScheme& scheme, std::size_t m) {
  const Device& device = settings.device;
  const Problem problem = layer(settings, m);
  const Buffer<bf16> floats = random_buffer<bf16>(device, problem.n * problem.k, 2);
  const auto weights = [&] { return quantize(device, floats, {problem.n, problem.k}, scheme); };
  const QuantizedTensor first = weights();
  return run_matmul(settings, problem, dequantize<bf16>(device, first),
                    first.values().size() + first.scales().size(), weight_tolerance, weights);
}

Result run_gguf(const Settings& settings, GgufType type, std::size_t m) {
  const Device& device = settings.device;
  const Problem problem = layer(settings, m);
  const Buffer<u8> blocks = device.upload(random_blocks(type, problem.n * problem.k));
  const auto weights = [&] {
    return gguf_view(copy_of(device, blocks), {problem.n, problem.k}, type);
  };
  const Buffer<bf16> dense = device.empty<bf16>(problem.n * problem.k);
  dequantize(device, weights(), dense);
  return run_matmul(settings, problem, dense, blocks.size(), weight_tolerance, weights);
}

} // namespace

std::vector<Benchmark> matmul_benchmarks() {
  using std::placeholders::_1;
  std::vector<Benchmark> all;
  for (const std::size_t n : {1024U, 4096U, 8192U})
    all.push_back({"gemm/bf16_" + std::to_string(n), std::bind(run_dense<bf16>, _1, n, n, n)});
  all.push_back({"gemm/f16_4096", std::bind(run_dense<f16>, _1, 4096, 4096, 4096)});
  all.push_back({"gemm/f32_1024", std::bind(run_f32, _1, 1024)});
  all.push_back({"gemm/bf16_ragged", std::bind(run_dense<bf16>, _1, 4000, 3000, 5000)});
  all.push_back({"gemm/fp8_8192", std::bind(run_dense<e4m3>, _1, 8192, 8192, 8192)});
  for (const std::size_t m : {1U, 16U, 64U, 1024U})
    all.push_back(
        {"qgemm/int4_m" + std::to_string(m), std::bind(run_quantized, _1, QuantScheme::int4(), m)});
  for (const auto& [name, scheme] : {std::pair("nvfp4", QuantScheme::nvfp4()),
                                     {"mxfp4", QuantScheme::mxfp4()},
                                     {"nf4", QuantScheme::nf4()}})
    all.push_back({std::string("qgemm/") + name + "_m1", std::bind(run_quantized, _1, scheme, 1)});
  all.push_back({"qgemm/q4_k_m1", std::bind(run_gguf, _1, GgufType::q4_k, 1)});
  return all;
}

} // namespace bench
