#pragma once

#include <cube/core.hpp>

namespace cube::detail {

/// `Grid::cover`, with cubes that the stream's device can run.
inline Grid grid_for(const Stream& stream, std::size_t units) {
  return Grid::cover(
      units, CubeDim{std::min(256U, std::bit_floor(stream.device().features().max_cube_dim))});
}

} // namespace cube::detail
