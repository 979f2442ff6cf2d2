#pragma once

#include <cstddef>

namespace cube::detail {

/// How many of `places` for cubes can be filled by clusters of `size`. A cluster lies within a
/// group of 16 or 18 multiprocessors, so those of more than two leave about one in eleven idle.
constexpr std::size_t usable_by_clusters(std::size_t places, std::size_t size) {
  return size > 2 ? places * 10 / 11 : places;
}

} // namespace cube::detail
