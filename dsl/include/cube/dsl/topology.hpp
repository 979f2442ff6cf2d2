#pragma once

// Where a unit is. A grid is a box of cubes and a cube is a box of units. The forms without an axis
// number them with x fastest.

#include <cube/dsl/var.hpp>

namespace cube {

#define CUBE_DETAIL_AXIS(suffix, axis)                                                             \
  /** The unit's number in its cube. A suffix names one axis. */                                   \
  inline Var<u32> unit_pos##suffix(detail::Where where = detail::Where::current()) {               \
    return Var<u32>(detail::builder::position(detail::Position::unit, axis, where));               \
  }                                                                                                \
  /** The cube's number in the grid. A suffix names one axis. */                                   \
  inline Var<usize> cube_pos##suffix(detail::Where where = detail::Where::current()) {             \
    return Var<usize>(detail::builder::position(detail::Position::cube, axis, where));             \
  }                                                                                                \
  /** The cubes in the grid, or along one axis. */                                                 \
  inline Var<usize> cube_count##suffix(detail::Where where = detail::Where::current()) {           \
    return Var<usize>(detail::builder::position(detail::Position::cube_count, axis, where));       \
  }                                                                                                \
  /** cube_pos * cube_dim + unit_pos */                                                            \
  inline Var<usize> absolute_pos##suffix(detail::Where where = detail::Where::current()) {         \
    return Var<usize>(detail::builder::position(detail::Position::absolute, axis, where));         \
  }                                                                                                \
  /** The units in a cube, or along one axis. */                                                   \
  inline u32 cube_dim##suffix(detail::Where where = detail::Where::current()) {                    \
    return detail::builder::cube_dim(axis, where);                                                 \
  }

CUBE_DETAIL_AXIS(, detail::Axis::all)
CUBE_DETAIL_AXIS(_x, detail::Axis::x)
CUBE_DETAIL_AXIS(_y, detail::Axis::y)
CUBE_DETAIL_AXIS(_z, detail::Axis::z)
#undef CUBE_DETAIL_AXIS

/// What the device offers that this kernel is traced for.
inline Features features(detail::Where where = detail::Where::current()) {
  return detail::builder::features(where);
}

/// Units in a plane: a run of `unit_pos()` values that the device executes together.
inline u32 plane_dim(detail::Where where = detail::Where::current()) {
  return features(where).plane_dim;
}

/// The plane's number in its cube.
inline Var<u32> plane_pos(detail::Where where = detail::Where::current()) {
  return unit_pos(where) / plane_dim(where);
}

/// The unit's number in its plane.
inline Var<u32> unit_pos_plane(detail::Where where = detail::Where::current()) {
  return unit_pos(where) % plane_dim(where);
}

} // namespace cube
