// Kernels that memory bandwidth should bound. All launches are checked.

#include "harness.hpp"

#include <cmath>
#include <numbers>

namespace bench {

using namespace cube;

namespace {

constexpr u32 width = 4;
constexpr std::size_t row = 4096;

void axpy(Var<f32> a, Slice<const Vector<f32>> x, Slice<Vector<f32>> y) {
  const auto i = absolute_pos();
  y[i] += a * x[i];
}

void gelu(Slice<const Vector<f32>> in, Slice<Vector<f32>> out) {
  const auto i = absolute_pos();
  const auto x = in[i];
  out[i] = x / 2 * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

/// Whole rows that fill the working set, at so many bytes an element.
std::size_t elements_in(const Settings& settings, double bytes_each) {
  const auto rows =
      static_cast<std::size_t>(static_cast<double>(settings.working_set) / bytes_each) / row;
  return std::max<std::size_t>(rows, 1) * row;
}

Result run_axpy(const Settings& settings) {
  constexpr f32 a = 0.3F;
  const Device& device = settings.device;
  const std::size_t count = elements_in(settings, 2 * sizeof(f32));
  const auto host_x = random_floats(count, 1, 1);
  const auto host_y = random_floats(count, 1, 2);
  const auto x = device.upload(host_x).vectorized(width);
  const auto y = device.upload(host_y).vectorized(width);
  const Work work = [&] { launch<axpy>(device, Grid::cover(y.size()), a, x, y); };
  work();
  check(count, [&, got = y.read(), is_fused = device.features().fused_fma](std::size_t i) {
    const f32 product = a * host_x[i];
    return got[i] == std::fma(a, host_x[i], host_y[i]) ||
           (!is_fused && got[i] == product + host_y[i]);
  });
  return compare_with_copy(device, 3 * x.size_bytes(), work);
}

Result run_gelu(const Settings& settings) {
  const Device& device = settings.device;
  const auto host = random_floats(elements_in(settings, 2 * sizeof(f32)), 4, 3);
  const auto in = device.upload(host).vectorized(width);
  const auto out = device.zeros<f32>(host.size()).vectorized(width);
  const Work work = [&] { launch<gelu>(device, Grid::cover(out.size()), in, out); };
  work();
  check(host.size(), [&, got = out.read()](std::size_t i) {
    const f64 x = host[i];
    return std::abs(got[i] - x / 2 * (1 + std::erf(x / std::numbers::sqrt2))) <= 1e-6 * std::abs(x);
  });
  return compare_with_copy(device, 2 * in.size_bytes(), work);
}

Result run_transpose(const Settings& settings) {
  const Device& device = settings.device;
  const std::size_t rows = elements_in(settings, 2 * sizeof(f32)) / row;
  const auto host = random_floats(rows * row, 1, 5);
  const TensorBuffer<f32> in = TensorBuffer(device.upload(host), {rows, row}).permuted({1, 0});
  const Buffer<f32> out = device.zeros<f32>(host.size());
  const Work work = [&] { into_contiguous(device, in, out); };
  work();
  // In bands, so that the host's caches keep up.
  constexpr std::size_t band = 16;
  check(host.size(), [&, got = out.read()](std::size_t i) {
    const std::size_t y = i / band % rows;
    const std::size_t x = i / band / rows * band + i % band;
    return got[x * rows + y] == host[y * row + x];
  });
  return compare_with_copy(device, 2 * out.size_bytes(), work);
}

} // namespace

std::vector<Benchmark> memory_benchmarks() {
  return {
      {"memory/axpy", run_axpy}, {"memory/gelu", run_gelu}, {"memory/transpose", run_transpose}};
}

} // namespace bench
