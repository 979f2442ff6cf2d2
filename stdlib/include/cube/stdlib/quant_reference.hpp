#pragma once

// Quantization as plain host loops: the definition that the kernels are checked against.

#include <cube/stdlib/quant_scheme.hpp>

#include <span>

namespace cube::reference {

/// The contents of a `QuantizedTensor`.
struct QuantizedBytes {
  std::vector<u8> values;
  std::vector<u8> scales;

  bool operator==(const QuantizedBytes&) const = default;
};

CUBE_API QuantizedBytes quantize(std::span<const f32> input, const Shape& shape,
                                 const QuantScheme& scheme);

CUBE_API std::vector<f32> dequantize(const QuantizedBytes& bytes, const Shape& shape,
                                     const QuantScheme& scheme);

} // namespace cube::reference
