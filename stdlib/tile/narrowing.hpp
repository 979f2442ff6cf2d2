#pragma once

// Tensor cores take weights in the activations' type, which may have less range than they need.
//
// Weights for `f16` are multiplied by 2^8, which centres its range on those of real models, and the
// sums are divided again. A block that is still too small becomes infinite, as one that is too
// large does by itself. So every sum that would be wrong is not finite, and is computed again
// in `f32`.

#include <cube/stdlib/matmul_parts.hpp>

namespace cube::detail {

struct Narrowing {
  /// For a view, in `type`.
  static Narrowing of(const AnyOperand& weights, DType type);

  /// The weights, ready to be cast. Their width is a multiple or a divisor of `group`.
  [[nodiscard]] Var<Vector<f32>> prepared(const Var<Vector<f32>>& weights) const;
  /// A factor of the weights, multiplied as they are.
  [[nodiscard]] Var<f32> raised(const Var<f32>& factor) const;
  /// A sum of their products, as it would be without that.
  [[nodiscard]] Var<f32> restored(const Var<f32>& sum) const;

  /// Weights are multiplied by 2 to this power.
  i32 exponent = 0;
  /// A group whose largest weight is under 2 to this power, and not zero, is too small.
  i32 least_exponent = 0;
  /// Neighbouring weights that lie in one block; 0 if none can be too small.
  u32 group = 0;
};

/// Whether `x` is not zero, and its magnitude is under `limit`. Subnormals count on every device.
Var<bool> is_under(const Var<f32>& x, f64 limit);

} // namespace cube::detail
