#include "measure.hpp"

#include <boost/crc.hpp>

#include <chrono>
#include <cmath>
#include <numeric>

namespace demo {

using namespace cube;

namespace {

/// An ordinary kernel. It cannot tell that its input is quantized.
template <class F>
void read_back(View<const Vector<F>> weights, Slice<Vector<F>> out) {
  const auto i = absolute_pos();
  cube_if (i < out.len()) out[i] = weights[i];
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
                    const QuantScheme& scheme) {
  const Buffer<F> input = device.upload(weights);
  const Buffer<F> output = device.empty<F>(input.size());
  const QuantizedTensor packed = QuantizedTensor::empty(device, shape, scheme);
  const auto width = static_cast<u32>(std::gcd(input.size(), 16 / sizeof(F)));

  Measurement result;
  result.quantize_seconds = seconds_for(device, [&] { quantize(device, input, packed); });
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
    if (!std::isfinite(weight)) continue;
    const double error = static_cast<double>(restored[i]) - weight;
    result.squared_error += error * error;
    result.squared_weights += weight * weight;
  }
  return result;
}

template Measurement measure(const Device&, const std::vector<f16>&, const Shape&,
                             const QuantScheme&);
template Measurement measure(const Device&, const std::vector<bf16>&, const Shape&,
                             const QuantScheme&);
template Measurement measure(const Device&, const std::vector<f32>&, const Shape&,
                             const QuantScheme&);
template Measurement measure(const Device&, const std::vector<f64>&, const Shape&,
                             const QuantScheme&);

void inspect_as_ptx(const Device& device, const QuantScheme& scheme) {
  const QuantizedTensor packed = QuantizedTensor::empty(device, {32, 32}, scheme);
  inspect<read_back<f32>>(Target{"sm_90a"}, Grid::cover(256), packed.view(4),
                          describe<f32>(1024).vectorized(4));
}

} // namespace demo
