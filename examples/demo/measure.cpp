#include "measure.hpp"

#include <boost/crc.hpp>

#include <cfloat>
#include <chrono>
#include <cmath>
#include <numeric>

namespace demo {

using namespace cube;

namespace {

constexpr u32 vectors_per_unit = 16;

/// An ordinary kernel. It cannot tell that its input is quantized.
template <class F>
void read_back(View<const Vector<F>> weights, Slice<Vector<F>> out) {
  const auto i = absolute_pos();
  cube_if (i < out.len()) out[i] = weights[i];
}

/// Reads the same without needing room for all of them.
void sum_weights(View<const Vector<f32>> weights, Slice<f32> sums) {
  Var<Vector<f32>> sum = splat<f32>(0, weights.width());
  const Var<usize> first = cube_pos() * cube_dim() * vectors_per_unit + unit_pos();
  cube_for (i, range(vectors_per_unit)) sum += weights.read_checked(first + i * cube_dim());
  cube_if (absolute_pos() < sums.len()) sums[absolute_pos()] = reduce_sum(sum);
}

/// Seconds for one run of `work`, once it is compiled.
template <class Work>
double seconds_for(const Device& device, Work work) {
  constexpr int runs = 5;
  work();
  device.sync();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < runs; ++i) work();
  device.sync();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / runs;
}

} // namespace

Measurement& Measurement::operator+=(const Measurement& other) {
  elements += other.elements;
  original_bytes += other.original_bytes;
  quantized_bytes += other.quantized_bytes;
  squared_error += other.squared_error;
  squared_weights += other.squared_weights;
  quantize_seconds += other.quantize_seconds;
  read_seconds += other.read_seconds;
  boost::crc_32_type crc(checksum);
  crc.process_bytes(&other.checksum, sizeof other.checksum);
  checksum = crc.checksum();
  return *this;
}

template <Quantizable F>
Measurement measure(const Device& device, const std::vector<F>& weights, const Shape& shape,
                    const QuantScheme& scheme, std::optional<f32> largest) {
  Calibration calibration;
  if (largest && scheme.global_type()) {
    const f32 top = round_up(INFINITY, scheme.scale_type());
    calibration.global = std::max(*largest / scheme.max_value() / top, FLT_TRUE_MIN);
  }
  const Buffer<F> input = device.upload(weights);
  const Buffer<F> output = device.empty<F>(input.size());
  const QuantizedTensor packed = QuantizedTensor::empty(device, shape, scheme);
  const auto width = static_cast<u32>(std::gcd(input.size(), 16 / sizeof(F)));

  Measurement result;
  result.quantize_seconds =
      seconds_for(device, [&] { quantize(device, input, packed, calibration); });
  result.read_seconds = seconds_for(device, [&] {
    launch<read_back<F>>(device, Grid::cover(output.size() / width), packed.view(width),
                         output.vectorized(width));
  });
  result.elements = static_cast<double>(input.size());
  result.original_bytes = static_cast<double>(input.size_bytes());

  boost::crc_32_type crc;
  const QuantizedBytes stored = packed.read();
  for (const std::vector<u8>& bytes : {stored.values, stored.scales, stored.global}) {
    crc.process_bytes(bytes.data(), bytes.size());
    result.quantized_bytes += static_cast<double>(bytes.size());
  }
  result.checksum = crc.checksum();

  const std::vector<F> restored = output.read();
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const auto weight = static_cast<double>(weights[i]);
    const double error = static_cast<double>(restored[i]) - weight;
    result.squared_error += error * error;
    result.squared_weights += weight * weight;
  }
  return result;
}

template Measurement measure(const Device&, const std::vector<f16>&, const Shape&,
                             const QuantScheme&, std::optional<f32>);
template Measurement measure(const Device&, const std::vector<bf16>&, const Shape&,
                             const QuantScheme&, std::optional<f32>);
template Measurement measure(const Device&, const std::vector<f32>&, const Shape&,
                             const QuantScheme&, std::optional<f32>);
template Measurement measure(const Device&, const std::vector<f64>&, const Shape&,
                             const QuantScheme&, std::optional<f32>);

double seconds_to_read(const Device& device, const WeightTensor& weights) {
  constexpr std::size_t units = 128;
  const auto width = static_cast<u32>(std::gcd<std::size_t>(weights.size(), 8));
  const std::size_t cubes = weights.size() / width / vectors_per_unit / units + 1;
  const Buffer<f32> sums = device.empty<f32>(cubes * units);
  return seconds_for(device, [&] {
    launch<sum_weights>(device, Grid::cover(sums.size(), CubeDim{units}), weights.view(width),
                        sums);
  });
}

void inspect_as_ptx(const Device& device, const QuantScheme& scheme) {
  const QuantizedTensor packed = QuantizedTensor::empty(device, {32, 32}, scheme);
  inspect<read_back<f32>>(Target{"sm_90a"}, Grid::cover(256), packed.view(4),
                          describe<f32>(1024).vectorized(4));
}

} // namespace demo
