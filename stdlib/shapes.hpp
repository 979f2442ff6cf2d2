#pragma once

#include <cube/stdlib/grid_for.hpp>

#include <numeric>

namespace cube::detail {

constexpr std::size_t divide_up(std::size_t a, std::size_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

/// Whether a plane is a CPU's register, and shared memory its cache.
inline bool is_like_cpu(const Features& features) {
  return features.plane_dim <= 16 && features.max_shared_bytes >= 256 * 1024;
}

/// For those, ptxas takes more registers for the same kernel.
inline bool is_before_hopper(const Features& features) {
  return features.compute_capability != 0 && features.compute_capability < 90;
}

/// The number of elements. Throws if there are absurdly many.
inline std::size_t volume(const Shape& shape) {
  // An empty tensor's other axes are multiplied too, so they must be as sound as any.
  constexpr double most_elements = 0x1p60;
  double bound = 1;
  for (const std::size_t dim : shape) bound *= static_cast<double>(std::max<std::size_t>(dim, 1));
  if (bound > most_elements)
    throw Error("the shape " + to_string(shape) + " has too many elements");
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

} // namespace cube::detail
