#pragma once

// The sums of a plane's 16 rows of staged weights by a few rows, a span for each unit at a time.

#include "stdlib/tile/weights.hpp"

namespace cube::detail {

/// A unit's span of one of its two rows.
struct Span {
  StagedPiece piece;
  Words beside;
};

/// Where the other operand lies in shared memory, in vectors of 8.
struct Partners {
  /// The 16 from the span's `first` on, for a span whose first vector lies at `start`. Its others
  /// lie at that xor their number.
  template <class F>
  [[nodiscard]] Var<Vector<F>> at(const Var<u32>& start, u32 first) const {
    const auto eight = [&](u32 i) {
      return Var<Vector<u32>>(vectors[(start ^ (first / 8 + i) % 8) + (first / 8 + i) / 8 * 8]);
    };
    return bit_cast<F>(concat(std::vector{eight(0), eight(1)}));
  }

  Slice<Vector<u32>> vectors;
  /// Of what the unit's span meets in a row.
  std::function<Var<u32>(const Var<u32>& row)> place;
  /// Of a span of zeros.
  Var<u32> zeros;
};

/// One or two rows leave most columns of an `mma` unused. So there each of the four units that
/// share a row of weights has two columns, in which the others' partners are zero. It gets the sums
/// of its own span alone, and scales those in place of each weight.
template <class F>
class SpanSums {
public:
  SpanSums(const WeightReader<F>& reader, u32 span, u32 rows)
      : reader_(reader), span_(span), rows_(rows),
        reach_(rows <= 2 && features().subnormals ? reader.scale_reach(span) : 0),
        all_(MatrixUse::sums, 16, std::max(rows, 8U)), own_(4) {}

  void add(const std::array<Span, 2>& spans, const Partners& partners) {
    for (u32 first = 0; first < span_; first += std::max(reach_, 16U))
      reach_ != 0 ? add_own(spans, partners, first) : add_scaled(spans, partners, first);
  }

  /// The output's transpose, in as many columns as there are rows.
  [[nodiscard]] Matrix<f32> result() const {
    if (reach_ == 0) return all_;
    Matrix<f32> sums(MatrixUse::sums, 16, 8);
    for (u32 i = 0; i < own_.size(); ++i) {
      if (i % 2 >= rows_) continue;
      Var<f32> sum = own_[i];
      for (const u32 apart : {1U, 2U}) sum += plane_shuffle_xor(sum, apart);
      sums.set(i, sum);
    }
    return sums;
  }

private:
  void add_scaled(const std::array<Span, 2>& spans, const Partners& partners, u32 first) {
    std::vector<Var<Vector<F>>> weights;
    weights.reserve(spans.size());
    for (const Span& span : spans)
      weights.push_back(reader_.decode_staged(span.piece, span_, span.beside, first));
    std::vector<Var<Vector<F>>> others;
    for (u32 row = 0; row < rows_; row += 8)
      others.push_back(partners.at<F>(partners.place(unit_pos_plane() / 4 + row), first));
    mma(left_matrix(weights), right_matrix(others), all_);
  }

  /// For the weights from `start` on that share a scale.
  void add_own(const std::array<Span, 2>& spans, const Partners& partners, u32 start) {
    Matrix<f32> products(MatrixUse::sums, 16, 8);
    // Those of `constant` in place of the numbers.
    Matrix<f32> constants = products;
    std::vector<Unscaled<F>> weights;
    f32 constant = 1;
    for (u32 first = start; first < start + reach_; first += 16) {
      weights.clear();
      for (const Span& span : spans)
        weights.push_back(reader_.unscaled(span.piece, span_, span.beside, first));
      const Var<u32> place = select(unit_pos_plane() / 8 == quarter(),
                                    partners.place(unit_pos_plane() / 4 % 2), partners.zeros);
      const Matrix<F> right = right_matrix<F>({partners.at<F>(place, first)});
      mma(left_matrix<F>({weights[0].numbers, weights[1].numbers}), right, products);
      if (weights[0].base != 0) constant = weights[0].base;
      if (weights[0].base != 0 || weights[0].minimum)
        mma(left_matrix(std::vector(2, splat(Var<F>(F(constant)), 16))), right, constants);
    }
    for (u32 i = 0; i < own_.size(); ++i) {
      if (i % 2 >= rows_) continue;
      const Unscaled<F>& row = weights[i / 2];
      const Var<f32> sum =
          row.base != 0 ? Var<f32>(products.get(i) - constants.get(i)) : products.get(i);
      own_[i] = fma(row.scale, sum, own_[i]);
      if (row.minimum) own_[i] = fma(*row.minimum, constants.get(i % 2) * (-1 / constant), own_[i]);
    }
  }

  const WeightReader<F>& reader_;
  u32 span_;
  u32 rows_;
  u32 reach_;
  Matrix<f32> all_;
  std::vector<Var<f32>> own_;
};

} // namespace cube::detail
