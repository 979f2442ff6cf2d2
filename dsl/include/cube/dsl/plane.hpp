#pragma once

// Operations across the active units of a plane. Vectors go lane by lane.

#include <cube/dsl/control.hpp>
#include <cube/dsl/convert.hpp>
#include <cube/dsl/math.hpp>
#include <cube/dsl/topology.hpp>

namespace cube {

/// A bit for each active unit whose vote is true, at its `unit_pos_plane()`.
template <detail::Numeric C>
Var<u64> plane_ballot(const C& vote, detail::Where where = detail::Where::current()) {
  return Var<u64>(detail::builder::ballot(detail::condition(vote), where));
}

/// Whether it holds for any active unit of the plane.
template <detail::Numeric C>
Var<bool> plane_any(const C& vote, detail::Where where = detail::Where::current()) {
  return plane_ballot(vote, where) != 0;
}

/// Whether it holds for all of them.
template <detail::Numeric C>
Var<bool> plane_all(const C& vote, detail::Where where = detail::Where::current()) {
  return plane_ballot(!vote, where) == 0;
}

/// True in the first active unit alone.
inline Var<bool> plane_elect(detail::Where where = detail::Where::current()) {
  const Var<u32> first = trailing_zeros(plane_ballot(true, where));
  return first == unit_pos_plane(where);
}

namespace detail {

/// Shuffles within groups of `width` units. `pick` gives the source in the group from the unit's
/// own place in it, the amount and the width.
template <class T, class Pick>
Var<T> shuffle(const Var<T>& value, const Index& amount, Count width, Pick pick) {
  const Where where = amount.where;
  const u32 whole = plane_dim(where);
  if (width.value < 0 || width.value > whole || (width.value & (width.value - 1)) != 0) {
    builder::refuse("a shuffle's group is a power of 2 up to plane_dim(), which is " +
                        std::to_string(whole) + ", not " + std::to_string(width.value),
                    where);
  }
  const u32 group = width.value == 0 ? whole : static_cast<u32>(width.value);
  const Var<u32> self = unit_pos_plane(where);
  const Var<u32> in_group =
      pick(self & (group - 1), Var<u32>(builder::variable(DType::u32, amount.value, where)), group);
  const Var<u32> source = (self & ~(group - 1)) | in_group;
  const Scalars scalars(value);
  const auto send = [&](std::size_t offset, DType /*type*/) {
    return builder::shuffle(scalars.at(offset).slot, slot_of(source), where);
  };
  return Maker(send).part<T>();
}

template <Scan Kind, Reduction Combine, class T>
Var<T> plane_reduce(const Var<T>& value, Where where) {
  static_assert(Element<T>, "a plane combines numbers and vectors; combine each member");
  if constexpr (Element<T>) {
    check_operation<Op::add, T>();
    return Var<T>(builder::plane_reduce(Kind, Combine, slot_of(value), where));
  }
}

} // namespace detail

// A shuffle gives another unit's value, and that unit must be active. With a `width`, each group of
// so many units shuffles within itself.

/// The value of unit `source`, modulo the width.
template <class T>
Var<T> plane_shuffle(const Var<T>& value, detail::Index source, detail::Count width = 0) {
  return detail::shuffle(
      value, source, width,
      [](const auto& /*own*/, const auto& given, u32 group) { return given & (group - 1); });
}

/// The value of the unit whose position is this one's xor `mask`, modulo the width.
template <class T>
Var<T> plane_shuffle_xor(const Var<T>& value, detail::Index mask, detail::Count width = 0) {
  return detail::shuffle(value, mask, width, [](const auto& own, const auto& given, u32 group) {
    return (own ^ given) & (group - 1);
  });
}

/// The value of the unit `distance` below this one, or this one's if the group has none.
template <class T>
Var<T> plane_shuffle_up(const Var<T>& value, detail::Index distance, detail::Count width = 0) {
  return detail::shuffle(value, distance, width,
                         [](const auto& own, const auto& given, u32 /*group*/) {
                           return select(given <= own, own - given, own);
                         });
}

/// The value of the unit `distance` above this one, or this one's if the group has none.
template <class T>
Var<T> plane_shuffle_down(const Var<T>& value, detail::Index distance, detail::Count width = 0) {
  return detail::shuffle(value, distance, width, [](const auto& own, const auto& given, u32 group) {
    return select(given < group - own, own + given, own);
  });
}

/// `plane_shuffle` with a `source` that all units agree on.
template <class T>
Var<T> plane_broadcast(const Var<T>& value, detail::Index source) {
  return plane_shuffle(value, source);
}

// An inclusive scan covers the active units up to this one, and an exclusive one those before it.
#define CUBE_DETAIL_PLANE(name, scan, reduction)                                                   \
  template <class T>                                                                               \
  Var<T> name(const Var<T>& value, detail::Where where = detail::Where::current()) {               \
    return detail::plane_reduce<detail::Scan::scan, detail::Reduction::reduction>(value, where);   \
  }

/// The sum over the plane's active units.
CUBE_DETAIL_PLANE(plane_sum, total, sum)
/// The product over them.
CUBE_DETAIL_PLANE(plane_product, total, product)
/// The least of their values.
CUBE_DETAIL_PLANE(plane_min, total, min)
/// The greatest of their values.
CUBE_DETAIL_PLANE(plane_max, total, max)
/// The sum over the active units up to this one.
CUBE_DETAIL_PLANE(plane_inclusive_sum, inclusive, sum)
/// The sum over those before this one.
CUBE_DETAIL_PLANE(plane_exclusive_sum, exclusive, sum)
/// The product over the active units up to this one.
CUBE_DETAIL_PLANE(plane_inclusive_product, inclusive, product)
/// The product over those before this one.
CUBE_DETAIL_PLANE(plane_exclusive_product, exclusive, product)
#undef CUBE_DETAIL_PLANE

} // namespace cube
