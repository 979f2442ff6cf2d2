#pragma once

// How a kernel's planes and cubes divide their work: roles and clusters.
//
//   cube_role (4, 40) { ... }    the first 4 planes, whose units keep 40 registers
//   cube_role (8, 232) { ... }   the next 8
//
// A unit ends with its role. Without the second number, registers are left as they are.

#include <cube/dsl/convert.hpp>
#include <cube/dsl/output.hpp>
#include <cube/dsl/sync.hpp>
#include <cube/dsl/topology.hpp>

namespace cube {
namespace detail {

class RoleBody : public BodyPasses {
public:
  explicit RoleBody(Count planes, Count registers = 0, Where where = Where::current())
      : BodyPasses(Construct::role_body, where) {
    builder::begin_role(planes.value, registers.value, where);
    if (!enter()) next();
  }
  void next() {
    if (leave()) builder::end_role();
  }
};

} // namespace detail

/// The plane's number in its role.
inline Var<u32> plane_pos_role(detail::Where where = detail::Where::current()) {
  return Var<u32>(detail::builder::plane_pos_role(where));
}

/// The unit's number in its role.
inline Var<u32> unit_pos_role(detail::Where where = detail::Where::current()) {
  return plane_pos_role(where) * plane_dim(where) + unit_pos_plane(where);
}

/// `sync_cube` for the units of this role, all of which must come.
inline void sync_role(detail::Where where = detail::Where::current()) {
  detail::builder::sync_role(where);
}

/// On CUDA, takes so few registers that `cubes` fit one multiprocessor.
inline void keep_resident(detail::Count cubes, detail::Where where = detail::Where::current()) {
  detail::builder::keep_resident(cubes.value, where);
}

/// The cubes in a cluster.
inline u32 cluster_dim(detail::Where where = detail::Where::current()) {
  return detail::builder::cluster_dim(detail::Axis::all, where);
}

/// The cube's number in its cluster, with x counting fastest.
inline Var<u32> cube_pos_cluster(detail::Where where = detail::Where::current()) {
  using detail::Axis;
  const auto side = [&](Axis axis) { return detail::builder::cluster_dim(axis, where); };
  const Var<u32> row = cast<u32>(cube_pos_z(where) % side(Axis::z) * side(Axis::y) +
                                 cube_pos_y(where) % side(Axis::y));
  return row * side(Axis::x) + cast<u32>(cube_pos_x(where) % side(Axis::x));
}

/// `sync_cube` for all cubes of the cluster. Units may come to it from different roles.
inline void sync_cluster(detail::Where where = detail::Where::current()) {
  if (!features(where).clusters) return sync_cube(where);
  detail::builder::sync_cluster(where);
}

} // namespace cube

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define CUBE_DETAIL_ROLE(body, ...)                                                                \
  for (::cube::detail::RoleBody body(__VA_ARGS__); body.more(); body.next())
/// Gives the next planes of the cube a block of their own.
#define cube_role(...) CUBE_DETAIL_ROLE(CUBE_DETAIL_NAME(__COUNTER__), __VA_ARGS__)
