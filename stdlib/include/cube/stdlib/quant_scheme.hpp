#pragma once

#include <cube/runtime/tensor.hpp>
#include <cube/stdlib/rounding.hpp>

#include <array>
#include <functional>
#include <span>
#include <vector>

namespace cube {

/// The version of the bytes that a `QuantizedTensor` holds.
inline constexpr u32 quantized_format_version = 1;

// g++ takes the enumerators for declarations that hide the types.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
/// Two's complement integers of 8, 4 or 2 bits, or small floats. The `f` forms use the full range,
/// and the `s` forms leave out the lowest code to be symmetric.
enum class QuantValue : u32 { q8f, q8s, q4f, q4s, q2f, q2s, e5m2, e4m3, e2m1 };
#pragma GCC diagnostic pop

/// Values packed into `u32` words; a byte for each 8-bit value; two `e2m1` in a byte.
enum class QuantStore : u32 { packed_u32, native, packed_native };

/// An element is `q * scale`; `table[field] * scale`; `(q - zero) * scale`.
enum class QuantMode : u32 { symmetric, lookup, affine };

/// How a block's scale follows from its largest magnitude.
enum class ScaleRule : u32 {
  /// The least scale of its type under which nothing saturates.
  round_up,
  /// NVIDIA ModelOpt's for NVFP4: the nearest scale.
  modelopt,
  /// OCP's for the MX formats: the magnitude's exponent, less that of the largest value.
  ocp,
};

/// How a tensor is quantized. The default is `q8f` in `u32` words, symmetric, with one f32 scale.
class CUBE_API QuantScheme {
public:
  /// The most axes of a block.
  static constexpr std::size_t max_block_rank = 5;

  /// `e2m1`, with a `ue4m3` scale per 16 and an f32 one for the tensor.
  static QuantScheme nvfp4();
  /// `e2m1` and `e4m3`, with a `ue8m0` scale per 32.
  static QuantScheme mxfp4();
  /// The one of `e4m3`.
  static QuantScheme mxfp8();
  /// QLoRA's table of 16 quantiles, with an f32 scale per 64.
  static QuantScheme nf4();
  /// `e4m3`, with an f32 scale per 128 x 128.
  static QuantScheme fp8_block();
  /// `q4f`, with an f16 scale per 128.
  static QuantScheme int4();
  /// The six above, by their names.
  static std::vector<std::pair<std::string, QuantScheme>> presets();

  /// The same scheme with another type of values.
  [[nodiscard]] QuantScheme with_value(QuantValue value) const;
  /// Values are packed along `axis`, which is counted from the innermost.
  [[nodiscard]] QuantScheme with_store(QuantStore store, u32 axis = 0) const;
  /// The same scheme with another way from values to numbers.
  [[nodiscard]] QuantScheme with_mode(QuantMode mode) const;
  /// For the lookup mode: a number for each field, in any order.
  [[nodiscard]] QuantScheme with_table(const std::vector<f32>& table) const;
  /// One scale for each block. The extents belong to the tensor's last axes.
  [[nodiscard]] QuantScheme per_block(const Shape& extents, ScaleType type = ScaleType::f32) const;
  /// One scale for the tensor. Beside `per_block` it is a global factor of the blocks' scales.
  [[nodiscard]] QuantScheme per_tensor(ScaleType type = ScaleType::f32) const;

  /// The type of its values.
  [[nodiscard]] QuantValue value() const { return value_; }
  /// How its values are packed.
  [[nodiscard]] QuantStore store() const { return store_; }
  /// The axis of that, counted from the innermost.
  [[nodiscard]] u32 packed_axis() const { return packed_axis_; }
  /// How a value and a scale give a number.
  [[nodiscard]] QuantMode mode() const { return mode_; }
  /// That of the lookup mode; else it is empty.
  [[nodiscard]] std::span<const f32> table() const;
  /// The extents of a block; none without blocks.
  [[nodiscard]] Shape block() const;
  /// The type of the blocks' scales, or else of the tensor's.
  [[nodiscard]] ScaleType scale_type() const {
    return block_rank_ != 0 ? block_scale_ : tensor_scale_;
  }
  /// The type of the global factor, if there are two levels.
  [[nodiscard]] std::optional<ScaleType> global_type() const;

  /// Bits in a value.
  [[nodiscard]] u32 bits() const;
  /// Whether its values are integers.
  [[nodiscard]] bool is_integer() const { return value_ < QuantValue::e5m2; }
  /// The range of the values, or of the table.
  [[nodiscard]] f32 min_value() const;
  /// The upper end of that range.
  [[nodiscard]] f32 max_value() const;

  /// For people, such as `q4f, f16 per 32`.
  [[nodiscard]] std::string name() const;
  /// Throws if its parts do not go together. Every use of a scheme checks it.
  void check() const;

  bool operator==(const QuantScheme&) const = default;

private:
  std::array<u32, max_block_rank> block_{};
  u32 packed_axis_ = 0;
  /// Equal tables have one number, so that a scheme is cheap to copy and to compare. 0 is none.
  u32 table_ = 0;
  u32 block_rank_ = 0;
  QuantValue value_ = QuantValue::q8f;
  QuantStore store_ = QuantStore::packed_u32;
  QuantMode mode_ = QuantMode::symmetric;
  ScaleType block_scale_ = ScaleType::f32;
  ScaleType tensor_scale_ = ScaleType::f32;
  /// A `bool` would leave padding, and a scheme is a key by its bytes.
  u32 has_tensor_scale_ = 0;
};

} // namespace cube

template <>
struct std::hash<cube::QuantScheme> {
  std::size_t operator()(const cube::QuantScheme& scheme) const {
    return std::hash<std::string>{}(scheme.name());
  }
};
