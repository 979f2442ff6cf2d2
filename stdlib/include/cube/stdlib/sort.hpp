#pragma once

// Stable sorts along an axis. Keys are integers, `f16`, `bf16`, `f32` or `f64`. Every NaN is
// greater than any number, and -0 equals +0. Outputs are row-major, and may overlap the inputs.

#include <cube/stdlib/reduce.hpp>

namespace cube {

/// Whether the least or the greatest key comes first.
enum class SortOrder : u32 { ascending, descending };

/// What `sort_pairs` gives.
template <class K, class V>
struct SortedPairs {
  /// In their sorted order.
  TensorBuffer<K> keys;
  /// In the order of their keys.
  TensorBuffer<V> values;
};

/// What `top_k` gives.
template <class T>
struct TopK {
  /// The first `k` of each sorted line.
  TensorBuffer<T> values;
  /// Their positions along the axis.
  TensorBuffer<i64> indices;
};

namespace detail {

struct SortJob {
  AnyAxis keys;
  SortOrder order;
  std::optional<AnyNumbers> sorted_keys;
  /// Without `values`, these are the keys' positions.
  std::optional<AnyNumbers> sorted_values = {};
  std::optional<AnyAxis> values = {};
  /// Only the first so many of each line are wanted.
  std::optional<std::size_t> kept = {};
};

CUBE_API void sort(const Stream& stream, const SortJob& job);
/// Throws unless the axis has `k` elements.
CUBE_API Shape top_shape(const Shape& shape, std::size_t axis, std::size_t k);

template <class V>
auto bits_of(const Buffer<V>& values) {
  static_assert(!is_vector<V> && sizeof(V) <= 8 && alignof(V) == sizeof(V),
                "the values of sort_pairs are scalars; move others with argsort and gather");
  using Unsigned = std::tuple<u8, u16, u32, u64>;
  return values.template as<std::tuple_element_t<std::countr_zero(sizeof(V)), Unsigned>>();
}

} // namespace detail

/// The keys of each line, in order.
template <class K>
void sort(const Stream& stream, const TensorBuffer<K>& keys, std::size_t axis,
          const Buffer<K>& output, SortOrder order = SortOrder::ascending) {
  detail::sort(stream, {{keys, axis}, order, output});
}

template <class K>
TensorBuffer<K> sort(const Stream& stream, const TensorBuffer<K>& keys, std::size_t axis,
                     SortOrder order = SortOrder::ascending) {
  return detail::filled<K>(stream, keys.shape(), [&](const Buffer<K>& output) {
    sort(stream, keys, axis, output, order);
  });
}

/// The positions along the axis that the sorted keys come from.
template <class K>
void argsort(const Stream& stream, const TensorBuffer<K>& keys, std::size_t axis,
             const Buffer<i64>& output, SortOrder order = SortOrder::ascending) {
  detail::sort(stream, {{keys, axis}, order, std::nullopt, output});
}

template <class K>
TensorBuffer<i64> argsort(const Stream& stream, const TensorBuffer<K>& keys, std::size_t axis,
                          SortOrder order = SortOrder::ascending) {
  return detail::filled<i64>(stream, keys.shape(), [&](const Buffer<i64>& output) {
    argsort(stream, keys, axis, output, order);
  });
}

/// `values` have the shape of `keys`, and move with them.
template <class K, class V>
void sort_pairs(const Stream& stream, const TensorBuffer<K>& keys, const TensorBuffer<V>& values,
                std::size_t axis, const Buffer<K>& sorted_keys, const Buffer<V>& sorted_values,
                SortOrder order = SortOrder::ascending) {
  const TensorBuffer bits(detail::bits_of(values.buffer()), values.shape(), values.strides());
  detail::sort(stream, {{keys, axis},
                        order,
                        sorted_keys,
                        detail::bits_of(sorted_values),
                        detail::AnyAxis(bits, axis)});
}

template <class K, class V>
SortedPairs<K, V> sort_pairs(const Stream& stream, const TensorBuffer<K>& keys,
                             const TensorBuffer<V>& values, std::size_t axis,
                             SortOrder order = SortOrder::ascending) {
  SortedPairs<K, V> result{{stream.empty<K>(keys.size()), keys.shape()},
                           {stream.empty<V>(keys.size()), keys.shape()}};
  sort_pairs(stream, keys, values, axis, result.keys.buffer(), result.values.buffer(), order);
  return result;
}

/// The first `k` of each sorted line, and their positions. By default those are the greatest.
template <class T>
void top_k(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis, std::size_t k,
           const Buffer<T>& values, const Buffer<i64>& indices,
           SortOrder order = SortOrder::descending) {
  detail::sort(stream, {{input, axis}, order, values, indices, std::nullopt, k});
}

template <class T>
TopK<T> top_k(const Stream& stream, const TensorBuffer<T>& input, std::size_t axis, std::size_t k,
              SortOrder order = SortOrder::descending) {
  const Shape shape = detail::top_shape(input.shape(), axis, k);
  const auto nothing = [](const auto& /*buffer*/) {};
  TopK<T> result{detail::filled<T>(stream, shape, nothing),
                 detail::filled<i64>(stream, shape, nothing)};
  top_k(stream, input, axis, k, result.values.buffer(), result.indices.buffer(), order);
  return result;
}

} // namespace cube
