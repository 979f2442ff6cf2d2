#pragma once

#include <cube/cube.hpp>

#include <functional>
#include <map>

namespace bench {

using Work = std::function<void()>;

/// Another library's work, with a way to wait for it if the device's `sync` does not.
struct Peer {
  Work work;
  Work sync = nullptr;
};

struct Settings {
  cube::Device device;
  /// The bytes in all buffers of a memory benchmark.
  std::size_t working_set;
  /// What the extents of a matrix product are divided by.
  std::size_t shrink;
  bool tunes;
};

/// How long `compare` takes.
struct Pace {
  /// A batch lasts this long, so that waiting for its end does not count.
  double batch_seconds = 0.02;
  /// A GPU slows down while the host checks a result, and takes a while to speed up again.
  std::size_t warm_up_rounds = 12;
  std::size_t rounds = 9;
};

void set_pace(const Pace& wanted);

/// Seconds for one run, of our kernel and of each peer.
struct Result {
  double seconds = 0;
  std::map<std::string, double> peers = {};
  /// Bytes read and written in one run.
  std::size_t bytes = 0;
  /// Or else the products and sums.
  double operations = 0;
  /// Whatever else is worth a look.
  std::vector<std::pair<std::string, double>> figures = {};
  /// What families.py gives to its peers: a function there with its words, and its sizes.
  std::pair<std::string, cube::Shape> problem = {};
};

struct Benchmark {
  std::string name;
  /// Checks the result, then times.
  std::function<Result(const Settings&)> run;
  /// Whether it runs only under a filter.
  bool is_long = false;
};

std::vector<Benchmark> memory_benchmarks();
std::vector<Benchmark> quantization_benchmarks();
std::vector<Benchmark> reduction_benchmarks();
std::vector<Benchmark> matmul_benchmarks();
std::vector<Benchmark> attention_benchmarks();
std::vector<Benchmark> cpu_benchmarks();
std::vector<Benchmark> user_benchmarks();
std::vector<Benchmark> jit_benchmarks();
std::vector<Benchmark> growth_benchmarks();
std::vector<Benchmark> family_benchmarks();
/// The part of a `jit/` benchmark that needs a new process.
void run_child(const cube::Device& device, const std::string& name);
void run_growth_child(const cube::Device& device, const std::string& name, cube::u32 size);
/// Runs that part, and gives what it prints. The drivers' caches are off.
std::string child(const Settings& settings, const std::string& name,
                  const std::string& cache = "off", const std::string& log = "0");

/// Times `ours` and the peers in turns, so that a drift in the clocks meets them all, and takes
/// each one's median.
Result compare(const cube::Device& device, const Work& ours,
               const std::map<std::string, Peer>& peers);

/// `compare` with the peer `copy`: a device copy that moves as many bytes.
Result compare_with_copy(const cube::Device& device, std::size_t bytes, const Work& ours);

/// The copies of so many bytes to take turns among, so that no cache holds them.
std::size_t sets_for(const Settings& settings, std::size_t bytes);

template <class T>
cube::Buffer<T> copy_of(const cube::Device& device, const cube::Buffer<T>& buffer) {
  const cube::Buffer<T> copy = device.empty<T>(buffer.size());
  device.stream().copy(buffer, copy);
  return copy;
}

/// Numbers spread evenly from `-limit` to `limit`.
std::vector<cube::f32> random_floats(std::size_t count, cube::f32 limit, cube::u64 seed);

/// Fills a buffer with such numbers from -1 to 1, on the device.
template <class T>
void scramble(cube::Slice<T> out, cube::Var<cube::u32> seed) {
  using namespace cube;
  Var<u32> bits = cast<u32>(absolute_pos());
  for (const u32 factor : {0x9E3779B1U, 0x85EBCA77U, 0xC2B2AE3DU})
    bits = (bits ^ bits >> 15 ^ seed) * factor;
  cube_if (absolute_pos() < out.len())
    out[absolute_pos()] = cast<T>(cast<f32>(bit_cast<i32>(bits)) * 0x1p-31F);
}

template <class T>
cube::Buffer<T> random_buffer(const cube::Device& device, std::size_t count, cube::u32 seed) {
  const auto buffer = device.empty<T>(count);
  cube::launch<scramble<T>>(device, cube::Grid::cover(count), buffer, seed);
  return buffer;
}

/// Random blocks, whose scales have exponents that a model could have.
std::vector<cube::u8> random_blocks(cube::GgufType type, std::size_t values);

/// Throws unless `is_right(i)` for each `i` below `count`.
template <class IsRight>
void check(std::size_t count, IsRight is_right) {
  for (std::size_t i = 0; i < count; ++i) {
    if (!is_right(i)) throw cube::Error("element " + std::to_string(i) + " of the result is wrong");
  }
}

} // namespace bench
