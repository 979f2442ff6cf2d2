// Kernels along the rows of a bf16 matrix, and the running sums of one long f32 vector.

#include "harness.hpp"

#include <cmath>
#include <numeric>

namespace bench {

using namespace cube;

namespace {

constexpr std::size_t columns = 4096;
using Row = std::vector<f64>;

/// 32768 rows for the usual working set.
TensorBuffer<bf16> matrix_for(const Settings& settings) {
  const std::size_t rows = settings.working_set / 8 / columns;
  return {random_buffer<bf16>(settings.device, rows * columns, 1), {rows, columns}};
}

/// Checks some rows, the first and the last among them, against `expected(row)`.
template <class Expected>
Result run_rows(const Settings& settings, const TensorBuffer<bf16>& in, const Buffer<bf16>& out,
                const Work& work, Expected expected) {
  constexpr std::size_t samples = 256;
  work();
  const std::size_t rows = in.shape()[0];
  const auto row_of = [&](const Buffer<bf16>& buffer, std::size_t row) {
    const std::size_t length = buffer.size() / rows;
    Row values;
    for (const bf16 x : buffer.slice(row * length, (row + 1) * length).read())
      values.push_back(static_cast<f32>(x));
    return values;
  };
  check(samples, [&](std::size_t sample) {
    const std::size_t row = sample * (rows - 1) / (samples - 1);
    const f64 slack = out.size() == rows ? 1e-4 : 0;
    return std::ranges::equal(row_of(out, row), expected(row_of(in.buffer(), row)),
                              [&](f64 got, f64 wanted) {
                                return std::abs(got - wanted) <= std::abs(wanted) / 250 + slack;
                              });
  });
  return compare_with_copy(settings.device, in.buffer().size_bytes() + out.size_bytes(), work);
}

Result run_sum(const Settings& settings) {
  const auto in = matrix_for(settings);
  const auto out = settings.device.zeros<bf16>(in.shape()[0]);
  return run_rows(
      settings, in, out, [&] { reduce(settings.device, ReduceKind::sum, in, 1, out); },
      [](const Row& row) { return Row{std::reduce(row.begin(), row.end())}; });
}

Result run_softmax(const Settings& settings) {
  const auto in = matrix_for(settings);
  const auto out = settings.device.zeros<bf16>(in.size());
  return run_rows(
      settings, in, out, [&] { softmax(settings.device, in, 1, out); },
      [](Row row) {
        for (f64& x : row) x = std::exp(x);
        const f64 sum = std::reduce(row.begin(), row.end());
        for (f64& x : row) x /= sum;
        return row;
      });
}

Result run_rms_norm(const Settings& settings) {
  const auto in = matrix_for(settings);
  const auto out = settings.device.zeros<bf16>(in.size());
  const Buffer<bf16> weight = random_buffer<bf16>(settings.device, columns, 2);
  const NormOptions<bf16> options{.weight = weight};
  return run_rows(
      settings, in, out, [&] { rms_norm(settings.device, in, 1, out, options); },
      [&, factors = weight.read()](Row row) {
        const f64 root =
            std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / columns +
                      options.epsilon);
        for (std::size_t i = 0; i < columns; ++i) row[i] *= static_cast<f32>(factors[i]) / root;
        return row;
      });
}

Result run_scan(const Settings& settings) {
  const Device& device = settings.device;
  const std::size_t count = settings.working_set / 2 / sizeof(f32);
  const TensorBuffer<f32> in(random_buffer<f32>(device, count, 1), {count});
  const Buffer<f32> out = device.zeros<f32>(count);
  const Work work = [&] { scan(device, in, 0, out); };
  work();
  f64 sum = 0;
  check(count, [&, x = in.buffer().read(), got = out.read()](std::size_t i) {
    sum += x[i];
    return std::abs(got[i] - sum) <=
           1e-6 * (std::sqrt(static_cast<f64>(i) + 1) * 4 + std::abs(sum));
  });
  Result result = compare_with_copy(device, 2 * out.size_bytes(), work);
  result.problem = {"scan", {count}};
  return result;
}

} // namespace

std::vector<Benchmark> reduction_benchmarks() {
  return {{"memory/sum", run_sum},
          {"memory/softmax", run_softmax},
          {"memory/rms_norm", run_rms_norm},
          {"memory/scan", run_scan}};
}

} // namespace bench
