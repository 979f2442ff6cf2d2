#pragma once

// Quantization as plain host loops: the definition that the kernels are checked against.

#include <cube/stdlib/block_view.hpp>
#include <cube/stdlib/quantized_tensor.hpp>

namespace cube::reference {

/// As `cube::Calibration`.
struct Calibration {
  std::optional<std::pair<f32, f32>> range = {};
  std::optional<std::vector<f32>> scales = {};
  std::optional<f32> global = {};
  bool search = false;
  ScaleRule rule = ScaleRule::round_up;
};

CUBE_API QuantizedBytes quantize(std::span<const f32> input, const Shape& shape,
                                 const QuantScheme& scheme, const Calibration& calibration = {});

CUBE_API std::vector<f32> dequantize(const QuantizedBytes& bytes, const Shape& shape,
                                     const QuantScheme& scheme);

CUBE_API std::vector<f32> dequantize(std::span<const u8> blocks, GgufType type);

} // namespace cube::reference
