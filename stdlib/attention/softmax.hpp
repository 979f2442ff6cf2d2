#pragma once

#include "stdlib/attention/sequence.hpp"

#include <numbers>

namespace cube::detail {

inline constexpr f32 log2e = std::numbers::log2e_v<f32>;

inline Var<f32> fast_exp2(const Var<f32>& x) {
  const FastMath fast;
  return exp2(x);
}

/// The softmax of a plane's rows so far. Scores count in powers of 2.
class RunningSoftmax {
public:
  /// Turns `scores * factor` into weights, for a positive factor. Gives what the earlier weights
  /// must be multiplied by.
  PerRow<f32> add(Matrix<f32>& scores, Var<f32> factor) {
    const PerRow<f32> before = greatest_;
    Var<bool> is_huge;
    greatest_ = cube::elementwise(before, row_max(scores),
                                  [&](auto old, auto now) { return max(old, now * factor); });
    const PerRow<f32> origin = cube::elementwise(greatest_, [&](const Var<f32>& most) {
      is_huge |= abs(origin_for(most)) > 0x1p20F;
      return origin_for(most);
    });
    // The fused product below would lie far from the rounded one above.
    cube_if (plane_any(is_huge)) {
      scores = cube::elementwise(scores, [&](auto score) { return score * factor; });
      factor = 1;
    }
    scores = cube::elementwise(
        scores, origin, [&](auto score, auto most) { return fast_exp2(score * factor - most); });
    PerRow<f32> shrink =
        cube::elementwise(before, origin, [](auto old, auto now) { return fast_exp2(old - now); });
    total_ = cube::elementwise(total_, shrink, row_sum(scores),
                               [](auto old, auto by, auto more) { return old * by + more; });
    return shrink;
  }

  [[nodiscard]] Matrix<f32> normalized(const Matrix<f32>& sums) const {
    const PerRow<f32> share = cube::elementwise(total_, [](auto all) { return 1 / all; });
    return cube::elementwise(sums, share,
                             [](auto sum, auto by) { return select(isinf(by), 0, sum * by); });
  }
  [[nodiscard]] PerRow<f32> log_sums() const {
    return cube::elementwise(greatest_, total_,
                             [](auto most, auto all) { return most / log2e + log(all); });
  }
  /// Of the unit's first or second row: the greatest score, and the total of the weights.
  [[nodiscard]] Var<Vector<f32>> statistics(u32 which) const {
    const auto own = [&](const PerRow<f32>& all) {
      return bit_cast<f32>(fragment_of(all).words[which]);
    };
    return {own(greatest_), own(total_)};
  }

private:
  PerRow<f32> greatest_{16, -INFINITY};
  PerRow<f32> total_{16};
};

/// Whether scores must be scaled before their softmax, which takes only a positive factor.
inline bool scales_first(const AttentionJob& job) {
  return job.score != nullptr || scale_of(job) < 0x1p-100F;
}

} // namespace cube::detail
