#pragma once

#include "support/test.hpp"

#include <cube/attention.hpp>

namespace test {

/// Random tensors for `attention`, which lie as batch x tokens x heads x dimension, and its answer
/// in `f64`. What is past a sequence's length is NaN.
template <class T>
struct AttentionCase {
  using Change = std::function<f64(f64 score, const Shape& position, f64 distance)>;

  struct Sizes {
    std::size_t batch, heads, key_heads, queries, keys, dimension, value_dimension;
  };

  AttentionCase(Sizes given, const AttentionOptions& settings, std::vector<u32> of_queries = {},
                std::vector<u32> of_keys = {})
      : size(given), options(settings), query_lengths(std::move(of_queries)),
        key_lengths(std::move(of_keys)),
        q(tensor(queries, {size.batch, size.heads, size.queries, size.dimension}, query_lengths,
                 1)),
        k(tensor(keys, {size.batch, size.key_heads, size.keys, size.dimension}, key_lengths, 2)),
        v(tensor(values, {size.batch, size.key_heads, size.keys, size.value_dimension}, key_lengths,
                 3)),
        out(tensor(unused, {size.batch, size.heads, size.queries, size.value_dimension}, {}, 4)),
        log_sums(device().empty<f32>(size.batch * size.heads * size.queries)) {
    if (!query_lengths.empty()) options.query_lengths = device().upload(query_lengths);
    if (!key_lengths.empty()) options.key_lengths = device().upload(key_lengths);
    options.log_sums = log_sums;
  }

  void check() const {
    attention(device(), q, k, v, out, options);
    compare();
  }

  void compare(const Change& change = nullptr) const {
    const std::vector<T> got = into_contiguous(device(), out).buffer().read();
    const std::vector<f32> logs = log_sums.read();
    const f64 tolerance = sizeof(T) == 4 ? 1e-5 : std::is_same_v<T, f16> ? 0x1p-9 : 0x1p-6;
    std::string wrong;
    for (std::size_t row = 0; row < logs.size() && wrong.empty(); ++row) {
      const auto [sums, log_sum] = answer(row, change);
      if (logs[row] != log_sum &&
          !(std::abs(logs[row] - log_sum) < log_tolerance * (1 + std::abs(log_sum))))
        wrong = "log-sum " + show(row) + " is " + show(logs[row]) + ", not " + show(log_sum);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const auto own = static_cast<f32>(got[row * sums.size() + i]);
        if (!(std::abs(own - sums[i]) <= (std::isinf(log_sum) ? 0 : tolerance)))
          wrong = "row " + show(row) + " has " + show(own) + ", not " + show(sums[i]);
      }
    }
    CHECK(wrong == "");
  }

  Sizes size;
  AttentionOptions options;
  std::vector<u32> query_lengths;
  std::vector<u32> key_lengths;
  /// Row-major.
  std::vector<f32> queries, keys, values, unused;
  TensorBuffer<T> q, k, v, out;
  Buffer<f32> log_sums;
  f64 log_tolerance = 1e-4;

private:
  static TensorBuffer<T> tensor(std::vector<f32>& numbers, const Shape& shape,
                                const std::vector<u32>& lengths, u64 seed) {
    std::vector<T> stored =
        random_between<T>(detail::Strided(shape, {}, SIZE_MAX).size, -2, 2, seed);
    const Shape strides{shape[1] * shape[2] * shape[3], shape[3], shape[1] * shape[3], 1};
    numbers = tabulate<f32>(stored.size(), [&](std::size_t i) {
      const std::size_t token = i / shape[3] % shape[2];
      const std::size_t head = i / shape[3] / shape[2] % shape[1];
      const std::size_t batch = i / strides[0];
      T& own = stored[batch * strides[0] + head * strides[1] + token * strides[2] + i % shape[3]];
      if (!lengths.empty() && token >= lengths[batch]) own = T(test::nan);
      return own;
    });
    return {device().upload(stored), shape, strides};
  }

  [[nodiscard]] std::pair<std::vector<f64>, f64> answer(std::size_t row,
                                                        const Change& change) const {
    const std::size_t query = row % size.queries;
    const std::size_t head = row / size.queries % size.heads;
    const std::size_t batch = row / size.queries / size.heads;
    const std::size_t own_queries = query_lengths.empty() ? size.queries : query_lengths[batch];
    const std::size_t own_keys = key_lengths.empty() ? size.keys : key_lengths[batch];
    const std::size_t first = row / size.queries / (size.heads / size.key_heads) * size.keys;
    constexpr f64 hidden = -Limits<f64>::infinity();
    f64 most = hidden;
    const auto scores = tabulate<f64>(query < own_queries ? own_keys : 0, [&](std::size_t key) {
      const f64 distance = static_cast<f64>(query + own_keys) - static_cast<f64>(own_queries + key);
      if ((options.causal && distance < 0) ||
          (options.window != 0 && std::abs(distance) >= static_cast<f64>(options.window)))
        return hidden;
      f64 score = 0;
      for (std::size_t i = 0; i < size.dimension; ++i)
        score += f64{queries[row * size.dimension + i]} * keys[(first + key) * size.dimension + i];
      score *= options.scale.value_or(1 / std::sqrt(static_cast<f32>(size.dimension)));
      if (change) score = change(score, {batch, head, query, key}, distance);
      most = std::max(most, score);
      return score;
    });
    std::vector<f64> sums(size.value_dimension);
    if (most == hidden) return {sums, hidden};
    f64 total = 0;
    for (const f64 score : scores) total += std::exp(score - most);
    for (std::size_t key = 0; key < scores.size(); ++key) {
      for (std::size_t i = 0; i < sums.size(); ++i)
        sums[i] += std::exp(scores[key] - most) / total * values[(first + key) * sums.size() + i];
    }
    return {sums, most + std::log(total)};
  }
};

} // namespace test
