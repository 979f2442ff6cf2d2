#pragma once

// Barriers.

#include <cube/dsl/atomic.hpp>

namespace cube {

/// Waits for every live unit of the cube, and orders their accesses to shared memory and buffers. A
/// terminated unit counts as arrived; the others must agree on the control flow around it.
inline void sync_cube(detail::Where where = detail::Where::current()) {
  detail::builder::barrier(detail::Sync::cube, where);
}

/// The same for the active units of a plane.
inline void sync_plane(detail::Where where = detail::Where::current()) {
  detail::builder::barrier(detail::Sync::plane, where);
}

/// `sync_cube`, with a device-wide release before it and acquire after it. With an atomic between
/// two of them, one cube hands its results to another.
inline void sync_storage(detail::Where where = detail::Where::current()) {
  detail::builder::barrier(detail::Sync::storage, where);
}

/// Reads an element between two `sync_cube`s, so all units get one value. It may guard a barrier.
template <class T>
Var<T> uniform_load(const Var<T>& element, detail::Where where = detail::Where::current()) {
  sync_cube(where);
  Var<T> value = element;
  sync_cube(where);
  return value;
}

template <class T>
Var<T> uniform_load(const Atomic<T>& element, detail::Where where = detail::Where::current()) {
  sync_cube(where);
  Var<T> value = element.load(where);
  sync_cube(where);
  return value;
}

} // namespace cube
