// Quantizing and dequantizing f32 matrices. A matrix is made of bands of 128 rows, each one of a
// few random ones, so that the host reference need not go through all of it.

#include "harness.hpp"

#include <cstring>
#include <random>

namespace bench {

using namespace cube;

namespace {

constexpr std::size_t columns = 4096;
constexpr std::size_t band_rows = 128;
constexpr std::size_t band = band_rows * columns;

class Bands {
public:
  Bands(const Settings& settings, double bytes_each) : device_(settings.device) {
    const auto count =
        static_cast<std::size_t>(static_cast<double>(settings.working_set) / bytes_each / band);
    choices_.resize(std::max<std::size_t>(count, 1));
    kinds_ = std::min<std::size_t>(choices_.size(), 5);
    std::mt19937 random(1);
    for (std::size_t i = 0; i < choices_.size(); ++i)
      choices_[i] = i < kinds_ ? i : random() % kinds_;
  }

  [[nodiscard]] Shape sample_shape() const { return {kinds_ * band_rows, columns}; }
  [[nodiscard]] Shape shape() const { return {choices_.size() * band_rows, columns}; }
  [[nodiscard]] std::size_t sample_size() const { return kinds_ * band; }
  [[nodiscard]] std::size_t size() const { return choices_.size() * band; }

  /// The whole matrix's counterpart of what `sample` is for the few bands.
  template <class T>
  [[nodiscard]] Buffer<T> spread(const std::vector<T>& sample) const {
    const std::size_t each = sample.size() / kinds_;
    const Buffer<T> few = device_.upload(sample);
    const Buffer<T> all = device_.empty<T>(each * choices_.size());
    for (std::size_t i = 0; i < choices_.size(); ++i)
      device_.stream().copy(few.slice(choices_[i] * each, (choices_[i] + 1) * each),
                            all.slice(i * each, (i + 1) * each));
    return all;
  }

  /// Throws unless `all` has the bits that `spread` would give.
  template <class T>
  void check(const Buffer<T>& all, const std::vector<T>& sample) const {
    const std::size_t each = sample.size() / kinds_;
    for (std::size_t i = 0; i < choices_.size(); ++i) {
      const std::vector<T> got = all.slice(i * each, (i + 1) * each).read();
      if (std::memcmp(got.data(), &sample[choices_[i] * each], each * sizeof(T)) != 0)
        throw Error("band " + std::to_string(i) + " of the result is not the reference's");
    }
  }

private:
  Device device_;
  std::size_t kinds_;
  std::vector<std::size_t> choices_;
};

struct Matrix {
  Matrix(const Settings& settings, const QuantScheme& scheme)
      : bands(settings, sizeof(f32) + scheme.bits() / 8.0),
        floats(random_floats(bands.sample_size(), 1, 4)),
        packed(reference::quantize(floats, bands.sample_shape(), scheme)) {}

  Bands bands;
  std::vector<f32> floats;
  QuantizedBytes packed;
};

std::size_t bytes_of(const QuantizedTensor& tensor) {
  return tensor.values().size() + tensor.scales().size();
}

/// A global factor depends on every element, and every value on it. Unless it `is_known`, the input
/// must be read twice, and both passes are counted.
Result run_quantize(const Settings& settings, const QuantScheme& scheme, bool is_known) {
  const Device& device = settings.device;
  const Matrix matrix(settings, scheme);
  const Buffer<f32> in = matrix.bands.spread(matrix.floats);
  const QuantizedTensor out = QuantizedTensor::empty(device, matrix.bands.shape(), scheme);
  Calibration calibration;
  if (is_known) calibration.global = device.upload(matrix.packed.global).as<f32>().read()[0];
  const Work work = [&] { quantize(device, in, out, calibration); };
  work();
  matrix.bands.check(out.values(), matrix.packed.values);
  matrix.bands.check(out.scales(), matrix.packed.scales);
  if (out.buffers().global.read() != matrix.packed.global)
    throw Error("the global factor is not the reference's");
  const std::size_t passes = scheme.global_type() && !is_known ? 2 : 1;
  return compare_with_copy(device, passes * in.size_bytes() + bytes_of(out), work);
}

Result run_dequantize(const Settings& settings, const QuantScheme& scheme) {
  const Device& device = settings.device;
  const auto [bands, floats, packed] = Matrix(settings, scheme);
  const QuantizedTensor in(
      device,
      {bands.spread(packed.values), bands.spread(packed.scales), device.upload(packed.global)},
      bands.shape(), scheme);
  const Buffer<f32> out = device.zeros<f32>(in.size());
  const Work work = [&] { dequantize(device, in, out); };
  work();
  bands.check(out, reference::dequantize(packed, bands.sample_shape(), scheme));
  return compare_with_copy(device, out.size_bytes() + bytes_of(in), work);
}

Result run_gguf(const Settings& settings, GgufType type) {
  const Device& device = settings.device;
  const BlockFormat format = gguf_format(type);
  const Bands bands(settings, sizeof(f32) + static_cast<double>(format.bytes) / format.values);
  const std::vector<u8> sample = random_blocks(type, bands.sample_size());
  const Buffer<u8> blocks = bands.spread(sample);
  const auto in = gguf_view(blocks, bands.shape(), type);
  const Buffer<f32> out = device.zeros<f32>(bands.size());
  const Work work = [&] { dequantize(device, in, out); };
  work();
  bands.check(out, reference::dequantize(sample, type));
  return compare_with_copy(device, out.size_bytes() + blocks.size(), work);
}

} // namespace

std::vector<Benchmark> quantization_benchmarks() {
  using std::placeholders::_1;
  auto schemes = QuantScheme::presets();
  schemes.emplace_back("q4",
                       QuantScheme{}.with_value(QuantValue::q4f).per_block({32}, ScaleType::f16));
  std::vector<Benchmark> all;
  for (const auto& [name, scheme] : schemes) {
    all.push_back({"memory/quantize_" + name, std::bind(run_quantize, _1, scheme, false)});
    if (scheme.global_type())
      all.push_back(
          {"memory/quantize_" + name + "_known", std::bind(run_quantize, _1, scheme, true)});
  }
  for (const auto& [name, scheme] : schemes)
    all.push_back({"memory/dequantize_" + name, std::bind(run_dequantize, _1, scheme)});
  using enum GgufType;
  for (const auto& [name, type] :
       {std::pair("q8_0", q8_0), {"q4_0", q4_0}, {"q4_k", q4_k}, {"q6_k", q6_k}, {"mxfp4", mxfp4}})
    all.push_back({std::string("memory/dequantize_gguf_") + name, std::bind(run_gguf, _1, type)});
  return all;
}

} // namespace bench
