#pragma once

// A plane's 16 rows of a tensor, as a matrix. Its units hold pairs of each row, but memory takes a
// quarter of the time if each moves 16 bytes. So the four units of a row trade their pairs.

#include "stdlib/attention/sequence.hpp"

namespace cube::detail {

/// Whether each row of a tensor is whole vectors of 8.
inline bool has_row_vectors(const AnyMatrix& tensor) {
  for (std::size_t axis = 0; axis < 3; ++axis)
    if (tensor.shape[axis] != 1 && tensor.strides[axis] % 8 != 0) return false;
  return tensor.shape[3] % 8 == 0;
}

template <class T>
class PlaneRows {
  using F = std::remove_const_t<T>;

public:
  /// So many `rows` exist from the `corner` on.
  PlaneRows(const Tensor<T>& tensor, const Coordinates& corner, const Var<u32>& rows,
            bool has_vectors)
      : tensor_(tensor), first_(corner[0] * tensor.stride(0) + corner[1] * tensor.stride(1) +
                                corner[2] * tensor.stride(2)),
        rows_(rows), has_vectors_(has_vectors) {}

  void load(Matrix<F>& left) const {
    if (!has_vectors_) return left.load(rest(), tensor_.stride(2), {rows_, tensor_.shape(3)});
    for_each(left.columns(), [&](u32 i, u32 half, const Var<bool>& exists, const Var<usize>& at) {
      Var<Vector<F>> own = splat(Var<F>(), 8);
      cube_if (exists) own = vectors()[at];
      const std::array pairs = traded(bit_cast<u32>(own));
      for (u32 pair = 0; pair < 4; ++pair)
        left.set(2 * (8 * i + 2 * pair + half), bit_cast<F>(splat(pairs.at(pair), 1)));
    });
  }

  void store(const Matrix<f32>& sums) const {
    if (!has_vectors_) return sums.store(rest(), tensor_.stride(2), {rows_, tensor_.shape(3)});
    for_each(sums.columns(), [&](u32 i, u32 half, const Var<bool>& exists, const Var<usize>& at) {
      std::vector<Var<f32>> lanes;
      lanes.reserve(8);
      for (u32 lane = 0; lane < 8; ++lane)
        lanes.push_back(sums.get(4 * (4 * i + lane / 2) + 2 * half + lane % 2));
      const auto [a, b, c, d] = traded(bit_cast<u32>(cast<F>(concat(lanes))));
      cube_if (exists) vectors()[at] = bit_cast<F>(Var<Vector<u32>>{a, b, c, d});
    });
  }

  /// Starts to bring them to the L2 cache.
  void fetch() const {
    const Var<u32> rows = min(rows_, 16U);
    const Var<u32> each = select(tensor_.stride(2) == tensor_.shape(3), rows, 1);
    const Var<usize> start = first_ + unit_pos_plane() * tensor_.stride(2);
    cube_if (unit_pos_plane() * each < rows)
      prefetch(tensor_.slice(start, start + each * tensor_.shape(3)));
  }

private:
  [[nodiscard]] Slice<T> rest() const { return tensor_.slice(first_, tensor_.len()); }
  [[nodiscard]] auto vectors() const { return tensor_.template as<F>(8).unchecked(); }

  /// The unit has a vector of every 32 columns, in each half of the rows.
  template <class Visit>
  void for_each(u32 columns, Visit visit) const {
    for (u32 half = 0; half < 2; ++half) {
      const Var<u32> row = unit_pos_plane() / 4 + 8 * half;
      const Var<usize> start = (first_ + row * tensor_.stride(2)) / 8 + unit_pos_plane() % 4;
      for (u32 i = 0; i < columns / 32; ++i) {
        const Var<bool> has_column = i + 1 < columns / 32
                                         ? Var<bool>(true)
                                         : 32 * i + unit_pos_plane() % 4 * 8 < tensor_.shape(3);
        visit(i, half, (row < rows_) & has_column, start + 4 * i);
      }
    }
  }

  /// Word `i` of a row's unit `j` becomes word `j` of its unit `i`.
  static std::array<Var<u32>, 4> traded(const Var<Vector<u32>>& own) {
    std::array<Var<u32>, 4> words{own[0], own[1], own[2], own[3]};
    for (const u32 bit : {1U, 2U}) {
      const Var<bool> is_later = (unit_pos_plane() & bit) != 0;
      for (const u32 low : {0U, 3 - bit}) {
        Var<u32>& first = words.at(low);
        Var<u32>& second = words.at(low + bit);
        const Var<u32> given = plane_shuffle_xor(select(is_later, first, second), bit);
        first = select(is_later, given, first);
        second = select(is_later, second, given);
      }
    }
    return words;
  }

  const Tensor<T>& tensor_;
  Var<usize> first_;
  Var<u32> rows_;
  bool has_vectors_;
};

} // namespace cube::detail
