#pragma once

// Quantization as plain host loops: the definition that the kernels are checked against.

#include <cube/stdlib/block_view.hpp>
#include <cube/stdlib/quantized_tensor.hpp>

namespace cube::reference {

/// As `cube::Calibration`.
struct Calibration {
  /// As in `cube::Calibration`.
  std::optional<std::pair<f32, f32>> range = {};
  /// As in `cube::Calibration`.
  std::optional<std::vector<f32>> scales = {};
  /// As in `cube::Calibration`.
  std::optional<f32> global = {};
  /// As in `cube::Calibration`.
  bool search = false;
  /// As in `cube::Calibration`.
  ScaleRule rule = ScaleRule::round_up;
};

/// The bytes that `quantize` gives on every device.
CUBE_API QuantizedBytes quantize(std::span<const f32> input, const Shape& shape,
                                 const QuantScheme& scheme, const Calibration& calibration = {});

/// The values that `dequantize` gives on every device.
CUBE_API std::vector<f32> dequantize(const QuantizedBytes& bytes, const Shape& shape,
                                     const QuantScheme& scheme);

CUBE_API std::vector<f32> dequantize(std::span<const u8> blocks, GgufType type);

} // namespace cube::reference
