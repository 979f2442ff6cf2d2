#pragma once

// Attention's forward pass: softmax(scale * q * transposed(k)) * v, for each head.

#include <cube/cube.hpp>

namespace cube {

/// A number for each sequence of the batch, which is read on the device.
struct SequenceLengths {
  SequenceLengths(const Buffer<u32>& lengths) : numbers(lengths) {}
  SequenceLengths(const Buffer<i32>& lengths) : numbers(lengths.as<u32>()) {}

  /// The same memory, read as `u32`.
  Buffer<u32> numbers;
};

/// For each sequence, the pages that hold its keys and values, in order.
struct PageTable {
  PageTable(const TensorBuffer<u32>& table) : pages(table) {}
  PageTable(const TensorBuffer<i32>& table)
      : pages(table.buffer().as<u32>(), table.shape(), table.strides()) {}

  /// The same memory, read as `u32`.
  TensorBuffer<u32> pages;
};

/// A sequence's queries are its last tokens: the last query stands at the last key.
struct AttentionOptions {
  /// The default is one over the root of the head dimension.
  std::optional<f32> scale = {};
  /// A query sees no later key.
  bool causal = false;
  /// A query sees only keys that are less than this far from it; with 0, all.
  std::size_t window = 0;
  /// Only so many of each sequence exist. The rest may hold anything.
  std::optional<SequenceLengths> query_lengths = {};
  /// The same for keys and values.
  std::optional<SequenceLengths> key_lengths = {};
  /// With this, the first axis of `k` and `v` counts pages.
  std::optional<PageTable> page_table = {};
  /// Gets the logarithm of the sum of `exp(score)` for each query: batch x heads x queries.
  std::optional<Buffer<f32>> log_sums = {};
};

/// Where a score lies.
struct AttentionPosition {
  /// The sequence's number.
  Var<usize> batch;
  /// That of the query.
  Var<usize> head;
  /// The query's place among its sequence's queries.
  Var<usize> query;
  /// The key's place in its sequence.
  Var<usize> key;
  /// How many tokens the key lies before the query.
  Var<i32> distance;
};

namespace detail {

/// Keys or values.
struct AnyCache {
  std::shared_ptr<const AnyView> view;
  Shape shape;
  /// If it is a plain tensor.
  std::optional<AnyMatrix> tensor = {};
};

template <class Source>
AnyCache any_cache(const ViewArgument<Source>& view) {
  return {std::make_shared<BoundView<Source>>(view), view.shape()};
}

template <class T>
AnyCache any_cache(const TensorBuffer<T>& tensor) {
  AnyCache cache = any_cache(view_of(tensor));
  cache.tensor = any_matrix(tensor);
  return cache;
}

template <class T>
AnyCache any_cache(const Buffer<T>& /*buffer*/) {
  static_assert(never<T>, "attention needs shapes; pass TensorBuffer(buffer, shape)");
  return {};
}

inline AnyCache any_cache(const QuantizedTensor& tensor) { return any_cache(tensor.view()); }

using TracedScore = std::function<Var<f32>(const Var<f32>&, const AttentionPosition&)>;

class AnyScore {
public:
  virtual ~AnyScore() = default;
  virtual void bind(Binder& binder) const = 0;
  [[nodiscard]] virtual TracedScore declare() const = 0;
};

template <class R, class Score, class Where, class... Ps, bool NoExcept>
  requires std::same_as<std::remove_cvref_t<Where>, AttentionPosition>
Signature<std::remove_cvref_t<Ps>...> score_parameters(R (*)(Score, Where,
                                                             Ps...) noexcept(NoExcept));

template <class Score, class Parameters, class... Arguments>
class BoundScore;

template <class Score, class... Ps, class... Arguments>
class BoundScore<Score, Signature<Ps...>, Arguments...> final : public AnyScore {
  static_assert(sizeof...(Ps) == sizeof...(Arguments),
                "give one argument for each parameter after the score and the position");

public:
  explicit BoundScore(const Arguments&... arguments) : arguments_(arguments...) {}

  void bind(Binder& binder) const override {
    binder.comptime_type<Score>();
    std::apply([&](const Arguments&... arguments) { (binder.bind<Ps>(arguments), ...); },
               arguments_);
  }

  [[nodiscard]] TracedScore declare() const override {
    return [declared = declare_all<Ps...>(arguments_)](const Var<f32>& score,
                                                       const AttentionPosition& at) {
      return boost::hana::unpack(*declared, [&](const Ps&... parameters) -> Var<f32> {
        return Score{}(score, at, parameters...);
      });
    };
  }

private:
  std::tuple<const Arguments&...> arguments_;
};

struct AttentionJob {
  AnyMatrix q;
  AnyCache k;
  AnyCache v;
  AnyMatrix out;
  const AttentionOptions& options;
  const AnyScore* score;
};

CUBE_API void attention(const Stream& stream, const AttentionJob& job);
/// Throws unless these suit each other.
CUBE_API Shape attention_shape(const Shape& q, const Shape& k, const Shape& v,
                               const AttentionOptions& options);

} // namespace detail

/// Each tensor is batch x heads x tokens x head dimension, with any strides. `k` and `v` may have
/// fewer heads, which neighbouring heads of `q` share, and may be quantized tensors or views. A
/// query that sees no key gives zeros.
template <class T, class K, class V>
void attention(const Stream& stream, const TensorBuffer<T>& q, const K& k, const V& v,
               const TensorBuffer<T>& out, const AttentionOptions& options = {}) {
  detail::attention(stream, {detail::any_matrix(q), detail::any_cache(k), detail::any_cache(v),
                             detail::any_matrix(out), options, nullptr});
}

/// The same, but each scaled score becomes `change(score, position, parameters...)`, where
/// `-INFINITY` hides the key. That is a lambda without captures, whose further parameters are a
/// kernel's and are bound to `arguments`.
template <class T, class K, class V, class Score, class... Arguments>
void attention(const Stream& stream, const TensorBuffer<T>& q, const K& k, const V& v,
               const TensorBuffer<T>& out, const AttentionOptions& options, const Score& /*change*/,
               const Arguments&... arguments) {
  static_assert(
      std::is_empty_v<Score> && requires { detail::score_parameters(+Score{}); },
      "a score function is a lambda without captures or auto parameters, which takes a Var<f32> "
      "and an AttentionPosition; pass what else it needs as further arguments");
  const detail::BoundScore<Score, decltype(detail::score_parameters(+Score{})), Arguments...> bound(
      arguments...);
  detail::attention(stream, {detail::any_matrix(q), detail::any_cache(k), detail::any_cache(v),
                             detail::any_matrix(out), options, &bound});
}

/// The output in a new row-major tensor.
template <class T, class K, class V>
TensorBuffer<T> attention(const Stream& stream, const TensorBuffer<T>& q, const K& k, const V& v,
                          const AttentionOptions& options = {}) {
  const Shape shape = detail::attention_shape(q.shape(), k.shape(), v.shape(), options);
  return detail::filled<T>(stream, shape, [&](const Buffer<T>& out) {
    cube::attention(stream, q, k, v, TensorBuffer(out, shape), options);
  });
}

} // namespace cube
