#pragma once

// What attention's kernels share: which keys a query sees, and the caller's score function.

#include "stdlib/shapes.hpp"

#include <cube/attention.hpp>

namespace cube {
namespace detail {

/// Positions and their differences then fit `i32`, with a window added.
inline constexpr std::size_t most_tokens = std::size_t{1} << 28U;

/// The most keys that a sequence can have.
inline std::size_t key_capacity(const AttentionJob& job) {
  const auto& table = job.options.page_table;
  return job.k.shape[2] * (table ? table->pages.shape()[1] : 1);
}

/// Its argument is an `AttentionJob`.
struct Batch {
  Var<u32> heads;
  /// The heads of `q` that share one of `k`.
  Var<u32> group;
  Var<u32> queries;
  Var<u32> keys;
  Var<i32> window;
  Var<f32> scale;
  bool is_causal;
  std::optional<Slice<const u32>> query_lengths;
  std::optional<Slice<const u32>> key_lengths;
  std::optional<Slice<f32>> log_sums;
  TracedScore score;
};

class Sequence {
public:
  Sequence(const Batch& batch, const Var<usize>& number)
      : batch_(batch), number_(number), queries_(length_in(batch.query_lengths, batch.queries)),
        keys_(length_in(batch.key_lengths, batch.keys)) {}

  [[nodiscard]] const Var<i32>& queries() const { return queries_; }
  [[nodiscard]] const Var<i32>& keys() const { return keys_; }

  /// A query sees the keys from `begin` up to `end`. Neither falls from one query to the next.
  [[nodiscard]] Var<i32> begin(const Var<i32>& query) const {
    return clamp(place_of(query) - batch_.window + 1, 0, keys_);
  }
  [[nodiscard]] Var<i32> end(const Var<i32>& query) const {
    return clamp(place_of(query) + (batch_.is_causal ? Var<i32>(1) : batch_.window), 0, keys_);
  }
  [[nodiscard]] Var<bool> sees(const Var<i32>& query, const Var<i32>& key) const {
    const Var<i32> count = select(query < queries_, max(end(query) - begin(query), 0), 0);
    return cast<u32>(key - begin(query)) < cast<u32>(count);
  }

  /// A scaled dot product as the caller changes it. Its function gets only positions that exist in
  /// the tensors.
  [[nodiscard]] Var<f32> score(const Var<f32>& product, const Var<u32>& head, const Var<i32>& query,
                               const Var<i32>& key) const {
    const Var<f32> scaled = product * batch_.scale;
    if (!batch_.score) return scaled;
    const Var<i32> row = max(min(query, queries_ - 1), 0);
    const Var<i32> column = max(min(key, keys_ - 1), 0);
    return batch_.score(scaled,
                        {number_, head, cast<u32>(row), cast<u32>(column), place_of(row) - column});
  }

  void assert_lengths() const {
    if (batch_.query_lengths)
      cube_assert((*batch_.query_lengths)[number_] <= batch_.queries,
                  "one of attention's query_lengths is negative, or more than q has");
    if (batch_.key_lengths)
      cube_assert((*batch_.key_lengths)[number_] <= batch_.keys,
                  "one of attention's key_lengths is negative, or more than k or its pages have");
  }

private:
  [[nodiscard]] Var<i32> length_in(const std::optional<Slice<const u32>>& lengths,
                                   const Var<u32>& most) const {
    return cast<i32>(lengths ? Var<u32>(min((*lengths)[number_], most)) : most);
  }
  [[nodiscard]] Var<i32> place_of(const Var<i32>& query) const {
    return query + (keys_ - queries_);
  }

  const Batch& batch_;
  Var<usize> number_;
  Var<i32> queries_;
  Var<i32> keys_;
};

/// What scores are taken relative to. While no key has been seen, that is 0.
inline Var<f32> origin_for(const Var<f32>& greatest) {
  return select(greatest == -INFINITY, 0, greatest);
}

bool suits_tensor_cores(const AttentionJob& job, const Features& features);
void attend_on_tensor_cores(const Stream& stream, const AttentionJob& job);
bool suits_decoding(const AttentionJob& job, const Features& features);
void attend_for_decoding(const Stream& stream, const AttentionJob& job);
bool suits_blocks(const AttentionJob& job, const Features& features);
void attend_in_blocks(const Stream& stream, const AttentionJob& job);
void attend_by_planes(const Stream& stream, const AttentionJob& job);

template <class T>
TensorBuffer<T> typed(const AnyMatrix& tensor) {
  return {tensor.bytes.as<T>(), tensor.shape, tensor.strides};
}

inline f32 scale_of(const AttentionJob& job) {
  return job.options.scale.value_or(1 / std::sqrt(static_cast<f32>(job.q.shape[3])));
}

} // namespace detail

template <>
struct Parameter<detail::Batch> {
  static void bind(Binder& binder, const detail::AttentionJob& job);
  static detail::Batch declare(const detail::AttentionJob& job);
};

} // namespace cube
