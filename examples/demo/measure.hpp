#pragma once

#include <cube/cube.hpp>

namespace demo {

/// What quantizing cost and lost. The figures of several tensors add up.
struct Measurement {
  double elements = 0;
  double original_bytes = 0;
  double quantized_bytes = 0;
  double squared_error = 0;
  double squared_weights = 0;
  double quantize_seconds = 0;
  double read_seconds = 0;
  /// Of the values and the scales.
  cube::u32 checksum = 0;

  Measurement& operator+=(const Measurement& other);
};

/// Quantizes the weights on the device, and reads them back through a view.
/// They are a part of a tensor whose `largest` magnitude gives any global factor.
template <cube::Quantizable F>
Measurement measure(const cube::Device& device, const std::vector<F>& weights,
                    const cube::Shape& shape, const cube::QuantScheme& scheme,
                    std::optional<float> largest);

/// Seconds to read weights that are quantized already through a view.
double seconds_to_read(const cube::Device& device, const cube::WeightTensor& weights);

/// Compiles the kernel that reads the view for an NVIDIA GPU, whatever the device.
void inspect_as_ptx(const cube::Device& device, const cube::QuantScheme& scheme);

} // namespace demo
