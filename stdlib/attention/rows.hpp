#pragma once

// For the kernels that read keys and values through views. A cube has a block of rows, which are
// the queries of all heads that share a head of keys, and one split of their keys.

#include "stdlib/attention/sequence.hpp"

namespace cube {
namespace detail {

/// Keys or values, which have so many `vectors` each.
struct Cache {
  [[nodiscard]] u32 dimension() const { return vectors * view.width(); }

  View<const Vector<f32>, Coordinates> view;
  u32 vectors;
};

struct CacheArgument {
  const AnyCache& cache;
  u32 width;
};

struct Pages {
  BOOST_HANA_DEFINE_STRUCT(Pages, (View<const u32, Coordinates>, table), (Extent, size));
};

inline auto pages_of(const AttentionJob& job) {
  std::optional<std::tuple<TensorBuffer<u32>, ExtentArgument>> pages;
  if (const auto& table = job.options.page_table)
    pages.emplace(table->pages, ExtentArgument(job.k.shape[2], most_tokens, 1));
  return pages;
}

/// The rows of one head of keys.
inline std::size_t shared_rows(const AttentionJob& job) {
  return job.q.shape[1] / job.k.shape[1] * job.q.shape[2];
}

/// The cubes of one head of keys.
struct Cubes {
  BOOST_HANA_DEFINE_STRUCT(Cubes, (Comptime<u32>, rows), (Var<u32>, blocks), (Var<u32>, splits));
};

/// This cube's.
class RowBlock {
public:
  RowBlock(const Batch& all, const Cubes& cubes)
      : batch(all), count(cubes.rows), split(cast<u32>(cube_pos() % cubes.splits)),
        number(cube_pos() / cubes.splits / cubes.blocks / (batch.heads / batch.group)),
        shared_head(
            cast<u32>(cube_pos() / cubes.splits / cubes.blocks % (batch.heads / batch.group))),
        sequence(batch, number),
        first_(cast<u32>(cube_pos() / cubes.splits % cubes.blocks) * count) {
    sequence.assert_lengths();
  }

  [[nodiscard]] Var<i32> query(const Var<u32>& row) const {
    return cast<i32>((first_ + row) / batch.group);
  }
  [[nodiscard]] Var<u32> head(const Var<u32>& row) const {
    return shared_head * batch.group + (first_ + row) % batch.group;
  }
  /// The rows from this block's first on.
  [[nodiscard]] Var<u32> remaining() const { return batch.queries * batch.group - first_; }
  /// In `q` or in the output.
  [[nodiscard]] Coordinates place(const Var<u32>& row, const Var<u32>& column) const {
    return {number, head(row), cast<u32>(query(row)), column};
  }
  /// Among all rows of the output.
  [[nodiscard]] Var<usize> index(const Var<u32>& row) const {
    return (number * batch.heads + head(row)) * batch.queries + cast<u32>(query(row));
  }

  /// The begin and the end of the keys that any of these rows sees.
  [[nodiscard]] std::pair<Var<u32>, Var<u32>> keys_of(const Var<u32>& first_row, u32 rows) const {
    const Var<i32> first = query(first_row);
    const Var<i32> last = min(query(first_row + (rows - 1)), sequence.queries() - 1);
    const Var<u32> begin = cast<u32>(sequence.begin(first));
    return {begin, select(last < first, begin, max(cast<u32>(sequence.end(last)), begin))};
  }

  /// A key's position on the first and the third axis of the keys.
  [[nodiscard]] std::pair<Var<usize>, Var<u32>>
  place_of_key(const Var<usize>& key, const std::optional<Pages>& pages) const {
    if (!pages) return {number, cast<u32>(key)};
    return {pages->table.read_unchecked({number, key / pages->size}), cast<u32>(key % pages->size)};
  }
  /// The same, which the whole plane checks.
  [[nodiscard]] std::pair<Var<usize>, Var<u32>>
  locate(const Var<usize>& key, const std::optional<Pages>& pages, const Cache& keys) const {
    auto place = place_of_key(key, pages);
    if (pages) assert_pages(plane_all(place.first < keys.view.shape()[0]));
    return place;
  }
  static void assert_pages(const Var<bool>& exist) {
    cube_assert(exist, "attention's page_table names a page that k does not have");
  }

  const Batch& batch;
  u32 count;
  Var<u32> split;
  Var<usize> number;
  Var<u32> shared_head;
  Sequence sequence;

private:
  Var<u32> first_;
};

} // namespace detail

template <>
struct Parameter<detail::Cache> {
  static void bind(Binder& binder, const detail::CacheArgument& argument) {
    binder.comptime(std::tuple(argument.width, argument.cache.shape[3]));
    argument.cache.view->bind(binder, argument.width);
  }
  static detail::Cache declare(const detail::CacheArgument& argument) {
    return {argument.cache.view->declare(argument.width),
            static_cast<u32>(argument.cache.shape[3] / argument.width)};
  }
};

} // namespace cube
