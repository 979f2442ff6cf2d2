#pragma once

// Reductions and scans over a cube's units, which all call them together. `combine(a, b)` is
// associative, and gets the earlier units' value first. Its order is a balanced tree over the
// units' positions, so floats have the same bits for every width of plane.

#include <cube/core.hpp>

namespace cube {
namespace detail {

template <class T>
struct CubeScan { // NOLINT(bugprone-exception-escape): assigning a Var traces, and is not noexcept
  /// It means nothing in the first unit.
  Var<T> before;
  Var<T> total;
};

/// Each `span` of units agrees on a `value`. Gives that of the span which starts at `source`.
template <class T>
Var<T> value_of_span(const Var<T>& value, const Var<u32>& source, u32 span, Where where) {
  if (span < plane_dim()) return plane_shuffle(value, {source, where});
  const u32 spans = (cube_dim() + span - 1) / span;
  const Shared<T> all = [&] {
    if constexpr (is_vector<T>)
      return Shared<T>(spans, value.width());
    else
      return Shared<T>(spans);
  }();
  cube_if (unit_pos() % span == 0) all[unit_pos() / span] = value;
  sync_cube(where);
  Var<T> other = all[source / span];
  // In a loop, another span's barrier must come between this read and the next write.
  if (span == plane_dim() && spans <= 2) sync_cube(where);
  return other;
}

template <class T, class Combine>
CubeScan<T> scan_cube(const Var<T>& value, Combine combine, Where where) {
  builder::require_whole_cube(where);
  CubeScan<T> own{value, value};
  const Var<u32> unit = unit_pos(where);
  for (u32 span = 1; span < cube_dim(); span *= 2) {
    const Var<u32> sibling = (unit ^ span) & ~(span - 1);
    const Var<bool> exists = (cube_dim() % (2 * span) == 0) | (sibling < cube_dim());
    const Var<bool> is_later = (unit & span) != 0;
    const Var<T> other = value_of_span(own.total, select(exists, sibling, unit), span, where);
    const Var<T> longer = combine(other, std::as_const(own.before));
    own.before = select(is_later, select(unit % span == 0, other, longer), own.before);
    const Var<T> first = select(is_later, other, own.total);
    const Var<T> second = select(is_later, own.total, other);
    const Var<T> both = combine(first, second);
    own.total = select(exists, both, own.total);
  }
  return own;
}

} // namespace detail

/// All units' values combined, for each of them.
template <class T, class Combine>
Var<T> cube_reduce(const Var<T>& value, Combine combine,
                   detail::Where where = detail::Where::current()) {
  return detail::scan_cube(value, combine, where).total;
}

/// The values of the units up to this one, combined.
template <class T, class Combine>
Var<T> cube_inclusive_scan(const Var<T>& value, Combine combine,
                           detail::Where where = detail::Where::current()) {
  const Var<T> before = detail::scan_cube(value, combine, where).before;
  const Var<T> all = combine(before, value);
  return select(unit_pos() == 0, value, all);
}

/// Those of the units before this one. The first unit gets `identity`.
template <class T, class Combine>
Var<T> cube_exclusive_scan(const Var<T>& value, const std::type_identity_t<Var<T>>& identity,
                           Combine combine, detail::Where where = detail::Where::current()) {
  return select(unit_pos() == 0, identity, detail::scan_cube(value, combine, where).before);
}

} // namespace cube
