// Eight threads trace, compile and launch at once, on the device that CUBE_DEVICE names.

#include <cube/cube.hpp>

#include <iostream>
#include <latch>
#include <thread>

using namespace cube;

namespace {

constexpr u32 threads = 8;
constexpr u32 rounds = 6;
constexpr u32 size = 1024;

void add(Slice<u32> x, Slice<Atomic<u32>> launches, Comptime<u32> amount) {
  cube_assert(x.len() == size);
  x[absolute_pos()] += amount;
  cube_if (absolute_pos() == 0) launches[0].fetch_add(1);
}

/// Gives whether all its results were right.
bool work(u32 thread, const Buffer<u32>& launches) {
  const Device device = Device::open();
  const Grid grid = Grid::cover(size, CubeDim{128});
  bool is_right = true;
  for (u32 round = 0; round < rounds; ++round) {
    const Stream stream = round % 2 == 0 ? device.stream() : device.create_stream();
    const Buffer<u32> x = stream.empty<u32>(size);
    const u32 own = 100 * (thread + 1) + round;
    fill(stream, x, 0);
    // All threads want the first kernel, and only this one the second.
    launch<add>(stream, grid, x, launches, round);
    const Graph graph = stream.capture([&] { launch<add>(stream, grid, x, launches, own); });
    stream.replay(graph);
    stream.record().sync();
    const TensorBuffer floats(convert<f32>(stream, x), {size});
    const auto restored = dequantize(stream, quantize(stream, floats, QuantScheme::nf4()));
    is_right &=
        x.read().back() == round + own && restored.read()[0] == static_cast<f32>(round + own);
    const char* target = round % 2 == 0 ? "sm_90" : "spirv";
    is_right &= !inspect<add>(Target{target}, grid, x, launches, own).code().empty();
    autotune(stream, "threads", {round}, std::vector{1U, 2U},
             [&](u32 value) { fill(stream, x, value); });
    if (round == thread) device.trim_memory();
  }
  return is_right;
}

} // namespace

/// Mesa's software driver orders its own threads in ways that the sanitizer cannot see.
extern "C" const char* __tsan_default_suppressions() { // NOLINT(*-reserved-*)
  return "called_from_lib:libvulkan_lvp.so";
}

int main() try {
  const Buffer<u32> launches = Device::open().zeros<u32>(1);
  std::atomic<u32> right = 0;
  std::latch start(threads);
  {
    std::vector<std::jthread> all;
    all.reserve(threads);
    for (u32 thread = 0; thread < threads; ++thread) {
      all.emplace_back([&, thread] {
        start.arrive_and_wait();
        right += work(thread, launches) ? 1 : 0;
      });
    }
  }
  std::cout << right << " threads are right, with " << launches.read()[0] << " launches\n";
  return right == threads && launches.read()[0] == 2 * threads * rounds ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return std::string_view(error.what()).find("is not present") != std::string_view::npos ? 77 : 1;
}
