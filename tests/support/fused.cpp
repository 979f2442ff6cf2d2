// Says whether a Vulkan device fuses, and has it multiply and add strictly and under `FastMath`.

#include <cube/core.hpp>

#include <iostream>

using namespace cube;

namespace {

void multiply_and_add(Slice<f32> x, Slice<f64> y) {
  x[0] = x[0] * x[1] + x[2];
  y[0] = fma(y[0], y[1], y[2]);
  const FastMath fast;
  x[1] = fma(x[1], x[2], x[2]);
}

} // namespace

int main() try {
  const Device device = Device::open("vulkan");
  const Buffer<f32> x = device.upload(std::vector<f32>{2, 3, 5});
  const Buffer<f64> y = device.upload(std::vector<f64>{7, 11, 13});
  launch<multiply_and_add>(device, Grid::cover(1, CubeDim{1}), x, y);
  std::cout << x.read()[0] << ' ' << x.read()[1] << ' ' << y.read()[0]
            << (device.features().fused_fma ? " fused\n" : " unfused\n");
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
