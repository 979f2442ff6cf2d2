#pragma once

// Contiguous rows of keys, as the kernels that sort take them. Keys and values are unsigned
// integers of their size, and a kernel holds those of up to 32 bits as `u32`.

#include "stdlib/reduce/line.hpp"

#include <cube/stdlib/select.hpp>
#include <cube/stdlib/sort.hpp>

namespace cube::detail {

/// How the bits of a key become a number whose unsigned order is the wanted one.
struct KeyOrder {
  DType type;
  SortOrder order;

  [[nodiscard]] u32 bits() const { return 8 * static_cast<u32>(size_of(type)); }

  template <class Key>
  [[nodiscard]] Var<Key> operator()(const Var<Key>& key) const {
    const Key sign = Key{1} << (bits() - 1);
    const Key all = sign | (sign - 1);
    Var<Key> number = key;
    if (is_real(type)) {
      const u32 fraction = type == DType::f16    ? 10
                           : type == DType::bf16 ? 7
                           : type == DType::f32  ? 23
                                                 : 52;
      const auto infinity = static_cast<Key>(u64{sign - 1} >> fraction << fraction);
      const Var<Key> size = key & (sign - 1);
      number = select(size > infinity, all, select(key == size, sign + size, sign - size));
    } else if (is_signed(type)) {
      number ^= sign;
    }
    if (order == SortOrder::descending) number ^= all;
    return number;
  }
};

/// The sums of a count that each plane's units agree on. The whole cube makes it. In a loop,
/// another barrier must follow.
struct PlaneCounts { // NOLINT(bugprone-exception-escape): assigning a Var traces
  explicit PlaneCounts(const Var<u32>& own) {
    const u32 planes = cube_dim() / plane_dim();
    const Shared<u32> all(planes);
    cube_if (unit_pos_plane() == 0) all[plane_pos()] = own;
    sync_cube();
    for (u32 plane = 0; plane < planes; ++plane) {
      const Var<u32> other = all[plane];
      before += select(plane < plane_pos(), other, 0);
      total += other;
    }
  }

  /// Of the earlier planes, and of all.
  Var<u32> before;
  Var<u32> total;
};

/// The keys that a CPU's unit takes alone.
inline constexpr u32 alone_tile = 32768;

struct SortRows {
  std::size_t count;
  std::size_t length;
  AnyNumbers keys;
  /// An input without them has the keys' positions for values.
  std::optional<AnyNumbers> values;
};

/// A new buffer of unsigned integers that have so many `bytes`.
AnyNumbers scratch_numbers(const Stream& stream, std::size_t count, std::size_t bytes);

/// The value at `index`, or else `position`. It is zero unless it is `wanted`.
template <class Value>
Var<Value> value_or_position(const std::optional<Inputs<Value>>& values, const Var<usize>& index,
                             const Var<u32>& position, const Var<bool>& wanted = true) {
  return values ? Var<Value>(values->read(index, 1, wanted)[0]) : cast<Value>(position);
}

/// Calls `use` with zeros of the types that a kernel holds these rows' keys and values in.
template <class Use>
void with_held_types(const SortRows& rows, Use use) {
  const auto held = [](DType type) { return size_of(type) == 8 ? DType::u64 : DType::u32; };
  dispatch<u32, u64>(held(rows.keys.type), [&](auto key) {
    dispatch<u32, u64>(rows.values ? held(rows.values->type) : DType::u32,
                       [&](auto value) { use(key, value); });
  });
}

/// The longest rows that `sort_short` takes.
u32 most_short_length(const Features& features);
/// `to` may have shorter rows, which get the first keys. It does not overlap `from`.
void sort_short(const Stream& stream, const SortRows& from, const SortRows& to, KeyOrder order);
/// Keys of 8 bits do not overlap `to`; others may.
void sort_long(const Stream& stream, const SortRows& from, const SortRows& to, KeyOrder order);
/// Shorter rows, if that pays, which still have the first `k` keys and keep their order.
SortRows candidates_for_top(const Stream& stream, SortRows rows, std::size_t k, KeyOrder order);

} // namespace cube::detail
