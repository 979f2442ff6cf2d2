#pragma once

#include <cube/runtime/tensor.hpp>
#include <cube/stdlib/rounding.hpp>

#include <array>
#include <functional>
#include <vector>

namespace cube {

/// The version of the bytes that a `QuantizedTensor` holds.
inline constexpr u32 quantized_format_version = 1;

/// Two's complement integers of 8, 4 or 2 bits. The `f` forms use the full range, and the `s` forms
/// leave out the lowest code to be symmetric.
enum class QuantValue : u8 { q8f, q8s, q4f, q4s, q2f, q2s };

/// How a tensor is quantized: each element is `value * scale`, and the values are packed into `u32`
/// words along the last axis. The default is `q8f` with one f32 scale for the tensor.
class CUBE_API QuantScheme {
public:
  static constexpr std::size_t max_block_rank = 5;

  [[nodiscard]] QuantScheme with_value(QuantValue value) const;
  /// One scale for each block. The extents belong to the tensor's last axes.
  [[nodiscard]] QuantScheme per_block(const Shape& extents, ScaleType type = ScaleType::f32) const;
  /// One scale for the tensor.
  [[nodiscard]] QuantScheme per_tensor(ScaleType type = ScaleType::f32) const;

  [[nodiscard]] QuantValue value() const { return value_; }
  /// Bits in a value.
  [[nodiscard]] u32 bits() const;
  [[nodiscard]] i32 min_value() const;
  [[nodiscard]] i32 max_value() const;
  /// The extents of a block; none without blocks.
  [[nodiscard]] Shape block() const;
  /// The type of the blocks' scales, or else of the tensor's.
  [[nodiscard]] ScaleType scale_type() const {
    return block_rank_ != 0 ? block_scale_ : tensor_scale_;
  }
  /// For people, such as `q4f, f16 per 32`.
  [[nodiscard]] std::string name() const;

  bool operator==(const QuantScheme&) const = default;

private:
  std::array<u32, max_block_rank> block_{};
  u32 block_rank_ = 0;
  QuantValue value_ = QuantValue::q8f;
  ScaleType block_scale_ = ScaleType::f32;
  ScaleType tensor_scale_ = ScaleType::f32;
  bool has_tensor_scale_ = false;
};

} // namespace cube

template <>
struct std::hash<cube::QuantScheme> {
  std::size_t operator()(const cube::QuantScheme& scheme) const {
    return std::hash<std::string>{}(scheme.name());
  }
};
