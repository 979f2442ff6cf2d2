// A first kernel: launch it, read the result, and look at its PTX.

#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

template <class F>
void power(Slice<const F> in, Slice<F> out, Var<F> gain, Comptime<int> exponent) {
  auto i = absolute_pos();
  cube_if (i < in.len()) {
    Var<F> x = gain;
    for (int k = 0; k < exponent; ++k) x *= in[i]; // plain C++ runs at comptime
    out[i] = x;
  }
}

int main() try {
  const Device device = Device::open();
  const Buffer<f32> in = device.upload(std::vector<f32>{1, 2, 3});
  const Buffer<f32> out = device.empty<f32>(in.size());
  launch<power<f32>>(device, Grid::cover(in.size()), in, out, 0.5F, 2);
  for (const f32 x : out.read()) std::cout << x << ' ';
  std::cout << "on " << device.name() << '\n';
  std::cout << inspect<power<f32>>(Target{"sm_90a"}, Grid::cover(3), in, out, 0.5F, 2).code();
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
