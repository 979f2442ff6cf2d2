#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

void square(Slice<f32> x) { x[absolute_pos()] *= x[absolute_pos()]; }

int main() try {
  const Device device = Device::open();
  const Buffer<f32> x = device.upload({1.0F, 2.0F, 3.0F});
  launch<square>(device, Grid{CubeCount{1}, CubeDim{3}}, x);
  for (const f32 value : x.read()) std::cout << value << ' ';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
