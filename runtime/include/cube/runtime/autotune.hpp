#pragma once

#include <cube/runtime/device.hpp>
#include <cube/runtime/tensor.hpp>

#include <functional>

namespace cube {
namespace detail {

/// The number of the fastest of `count` candidates, which `key` holds.
CUBE_API std::size_t fastest(const Stream& stream, std::string_view name, const Shape& shape,
                             const Binder& key, std::size_t count,
                             const std::function<void(std::size_t)>& run);

} // namespace detail

/// Calls `run(candidate)` with the fastest candidate, and gives that one. `run` puts its work on
/// `stream`.
///
/// The first call for a device, a name, a list of candidates and a shape, with each extent rounded
/// up to a power of 2, times them all and keeps the winner on disk. What those runs write to
/// buffers is undone, so the effect is that of one. A candidate that throws an `Error` is dropped.
///
/// The disk is not used for functions, or for a type that is told apart only by its `==`.
template <class Config, class Run>
Config autotune(const Stream& stream, std::string_view name, const Shape& shape,
                const std::vector<Config>& candidates, Run run) {
  Binder key;
  key.comptime(candidates);
  const Config& best = candidates[detail::fastest(stream, name, shape, key, candidates.size(),
                                                  [&](std::size_t i) { run(candidates[i]); })];
  run(best);
  return best;
}

} // namespace cube
