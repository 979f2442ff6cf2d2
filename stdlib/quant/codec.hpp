#pragma once

// Values to and from their fields, in a kernel.

#include "stdlib/quant/layout.hpp"

namespace cube::detail {

using Fields = Var<Vector<u32>>;

Var<Vector<f32>> decode_e2m1(const Fields& fields);

/// `values * scale`, with subnormals on every device. No value but zero is under `least`.
Var<Vector<f32>> scaled(const Var<Vector<f32>>& values, const Var<Vector<f32>>& scale, f32 least);

/// Zero points are used only in the affine mode. They and the scales have one lane, or one for each
/// value.
class Codec {
public:
  /// For decoding, `tables` may be the table alone, or be absent; see `QuantState`.
  Codec(const QuantScheme& scheme, const std::optional<Slice<const f32>>& tables)
      : scheme_(scheme), tables_(tables) {}

  /// The values that a scale multiplies.
  [[nodiscard]] Var<Vector<f32>> decode(const Fields& fields, const Var<Vector<i32>>& zero) const;
  /// The least magnitude but zero that `decode` can give.
  [[nodiscard]] f32 least() const;

  /// The fields nearest to `quotients`.
  [[nodiscard]] Fields encode(const Var<Vector<f32>>& quotients,
                              const Var<Vector<i32>>& zero) const;
  /// `encode` of `x / divisors`, but one step nearer to zero where that would come back infinite:
  /// in `f32`, or in `f16` or `bf16` if `x` is a number of that type.
  [[nodiscard]] Fields quantize_exactly(const Var<Vector<f32>>& x, const Var<Vector<f32>>& divisors,
                                        const Var<Vector<i32>>& zero) const;
  /// The same, by a faster way where there is one.
  [[nodiscard]] Fields quantize(const Var<Vector<f32>>& x, const Var<f32>& divisor,
                                const Var<i32>& zero) const;

  /// Writes fields that fill whole bytes as vector `index` of `values`.
  void store(const Slice<u8>& values, const Var<usize>& index, const Fields& fields) const;
  /// Under it, every field comes back finite in every type.
  [[nodiscard]] f32 safe_divisor() const;
  /// What `quantize_exactly` gives where the divisors are below that.
  [[nodiscard]] Fields quantize_safe(const Var<Vector<f32>>& x, const Var<Vector<f32>>& divisors,
                                     const Var<Vector<i32>>& zero) const;
  /// Whether `quantize` has no quicker way than `quantize_exactly`.
  [[nodiscard]] bool always_divides() const;

private:
  [[nodiscard]] bool by_power() const;
  [[nodiscard]] Var<u32> finite_field(const Var<f32>& x, const Var<f32>& divisor,
                                      const Var<i32>& zero) const;
  [[nodiscard]] Var<u32> nearer_to_zero(const Var<u32>& field, const Var<f32>& value) const;
  [[nodiscard]] Fields clamped(const Var<Vector<i32>>& values, const Var<Vector<i32>>& zero) const;
  [[nodiscard]] Var<u32> nearest_entry(const Var<f32>& quotient, const TableOrder& order) const;
  [[nodiscard]] Var<f32> entry(const Var<u32>& field) const;

  QuantScheme scheme_;
  std::optional<Slice<const f32>> tables_;
};

} // namespace cube::detail
