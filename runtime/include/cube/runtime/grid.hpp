#pragma once

#include <cube/ir/number.hpp>

namespace cube {
namespace detail {

/// `number` as one side of a box. Throws if it is negative or does not fit.
CUBE_API u32 extent(Number number);

template <class T>
concept HostInteger = std::integral<T> || std::same_as<T, usize>;

/// Three extents. The tag keeps grids, cubes and clusters apart.
template <class Tag>
struct Box {
  Box() = default;
  template <HostInteger X, HostInteger Y = u32, HostInteger Z = u32>
  Box(X along_x, Y along_y = 1, Z along_z = 1)
      : x(side(along_x)), y(side(along_y)), z(side(along_z)) {}

  bool operator==(const Box&) const = default;

  u32 x = 1;
  u32 y = 1;
  u32 z = 1;

private:
  template <class T>
  static u32 side(T value) {
    const Number number = Number::of(value);
    return number.bits <= UINT32_MAX ? static_cast<u32>(number.bits) : extent(number);
  }
};

struct CubesTag;
struct UnitsTag;
struct ClusterTag;

} // namespace detail

/// Cubes along each axis of a grid.
using CubeCount = detail::Box<detail::CubesTag>;

/// Units along each axis of a cube.
using CubeDim = detail::Box<detail::UnitsTag>;

/// Cubes along each axis of a cluster.
using ClusterDim = detail::Box<detail::ClusterTag>;

/// The units that run a kernel. Each `dim` gets its own compiled kernel; `count` is free.
struct CUBE_API Grid {
  /// The cubes along each axis.
  CubeCount count;
  /// The units of a cube along each axis.
  CubeDim dim;
  /// These cubes run at once and reach each other's barriers and tiles. A number counts along x.
  ClusterDim cluster = {};

  /// A row of cubes with at least `units` units. The last cube may have more than are needed.
  static Grid cover(std::size_t units, CubeDim dim = CubeDim{256});
};

} // namespace cube
