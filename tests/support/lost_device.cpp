// Reads a buffer until the device is lost, and then tries to go on.

#include <cube/core.hpp>

#include <iostream>

using namespace cube;

int main(int argc, char** argv) try {
  const Device device = Device::open("vulkan");
  const Buffer<u32> data = device.zeros<u32>(1);
  // A driver with cooperative matrices has waited already, to find their layouts.
  if (argc > 1) setenv("CUBE_TEST_LOST_AT", argv[1], 1); // NOLINT(concurrency-mt-unsafe)
  for (int round = 0; round < 5; ++round) {
    try {
      launch<[](Slice<u32> a) { a[0] += 1; }>(device, Grid::cover(1, CubeDim{1}), data);
      std::cout << data.read()[0] << '\n';
    } catch (const Error& error) {
      std::cout << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
