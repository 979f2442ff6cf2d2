// A kernel whose text could be taken for markup, for a page: cube-paged TARGET...

#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

Var<f32> elsewhere(const Var<f32>& x);

template <class T>
void marked(Slice<const T> in, Slice<T> out) {
  const Shared<T> tile(64);
  tile[unit_pos()] = sqrt(in[absolute_pos()]); // </template></script><img src=x onerror="x()"> &lt;
  sync_cube();
  // The floor sinks into the guard of this store.
  out[absolute_pos()] = elsewhere(tile[63 - unit_pos()]);
}

int main(int argc, char** argv) try {
  const Grid grid{CubeCount{1}, CubeDim{64}};
  for (const char* target : std::span(argv + 1, argv + argc))
    std::cout
        << inspect<marked<f32>>(Target{target}, grid, describe<f32>(64), describe<f32>(64)).code();
  const Device device = Device::open();
  const Buffer<f32> out = device.empty<f32>(64);
  const Buffer<f32> in = device.upload(std::vector<f32>(64, 7));
  const auto work = [&] { launch<marked<f32>>(device, grid, in, out); };
  // The profile counts launches in a graph too.
  const Graph graph = device.stream().capture(work);
  work();
  for (int i = 0; i < 2; ++i) device.stream().replay(graph);
  return out.read()[0] == 2 ? 0 : 1;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#line 900 "<b>gone\n\"%rs1é.cpp"
Var<f32> elsewhere(const Var<f32>& x) { return floor(x); }
