#pragma once

#include <cube/cube.hpp>

#include <functional>
#include <map>

namespace bench {

using Work = std::function<void()>;

struct Settings {
  cube::Device device;
  /// The bytes in all buffers of a memory benchmark.
  std::size_t working_set;
};

/// Seconds for one run, of our kernel and of each peer.
struct Result {
  double seconds = 0;
  std::map<std::string, double> peers;
  /// Bytes read and written in one run.
  std::size_t bytes = 0;
};

struct Benchmark {
  std::string name;
  /// Checks the result, then times.
  std::function<Result(const Settings&)> run;
};

std::vector<Benchmark> memory_benchmarks();
std::vector<Benchmark> quantization_benchmarks();

/// Times `ours` and the peers in turns, so that a drift in the clocks meets them all, and takes
/// each one's median.
Result compare(const cube::Device& device, const Work& ours,
               const std::map<std::string, Work>& peers);

/// `compare` with the peer `copy`: a device copy that moves as many bytes.
Result compare_with_copy(const cube::Device& device, std::size_t bytes, const Work& ours);

/// Numbers spread evenly from `-limit` to `limit`.
std::vector<cube::f32> random_floats(std::size_t count, cube::f32 limit, cube::u64 seed);

/// Throws unless `is_right(i)` for each `i` below `count`.
template <class IsRight>
void check(std::size_t count, IsRight is_right) {
  for (std::size_t i = 0; i < count; ++i) {
    if (!is_right(i)) throw cube::Error("element " + std::to_string(i) + " of the result is wrong");
  }
}

} // namespace bench
