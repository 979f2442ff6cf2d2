#pragma once

#include <cube/runtime/device.hpp>
#include <cube/runtime/tensor.hpp>

#include <functional>
#include <mutex>

namespace cube {
namespace detail {

/// Runs the fastest of `count` candidates, which `key` holds, and gives its number. `number_list`
/// gives a number for the list, if the key lacks a part of it.
CUBE_API std::size_t run_fastest(const Stream& stream, std::string_view name, const Shape& shape,
                                 const Binder& key, const std::function<u64()>& number_list,
                                 std::size_t count, const std::function<void(std::size_t)>& run);

/// A number for each distinct list, as far as `==` tells them apart.
template <class Config>
[[gnu::visibility("hidden")]] u64 number_of(const std::vector<Config>& list) {
  if constexpr (std::equality_comparable<Config> && std::copy_constructible<Config>) {
    struct Seen {
      std::mutex mutex;
      std::vector<std::pair<std::vector<Config>, u64>> lists;
    };
    static Seen& seen = *new Seen;
    const std::scoped_lock lock(seen.mutex);
    for (const auto& [known, number] : seen.lists)
      if (known == list) return number;
    // A list with a NaN is never found again.
    std::pair entry(list, fresh_id());
    if (entry.first == list) return seen.lists.emplace_back(std::move(entry)).second;
  }
  return id_of<Config>();
}

} // namespace detail

/// Calls `run(candidate)` with the fastest candidate, and gives that one. `run` puts its work on
/// `stream`.
///
/// The first call for a device, a name, a list of candidates and a shape, with each extent rounded
/// up to a power of 2, times them all and keeps the winner on disk. What those runs write to
/// buffers is undone, so the effect is that of one. A candidate that throws an `Error` is dropped,
/// and so is a winner for the calls in which it does.
///
/// The disk is not used for functions, or for a type that is told apart only by its `==`.
template <class Config, class Run>
Config autotune(const Stream& stream, std::string_view name, const Shape& shape,
                const std::vector<Config>& candidates, Run run) {
  Binder key;
  key.comptime(candidates);
  return candidates[detail::run_fastest(
      stream, name, shape, key, [&] { return detail::number_of(candidates); }, candidates.size(),
      [&](std::size_t i) { run(candidates[i]); })];
}

} // namespace cube
