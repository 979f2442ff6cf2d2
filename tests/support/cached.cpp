// For cache.sh: runs and checks a kernel for each factor from one argument to the other, or fails
// one of two assertions.

#include <cube/cube.hpp>

#include <iostream>

namespace {

using namespace cube;

void scale(Slice<u32> out, Comptime<u32> factor) {
  const Shared<u32> staged(64);
  staged[unit_pos()] = unit_pos() * factor;
  sync_cube();
  out[unit_pos()] = staged[63 - unit_pos()];
}

void first_check(Var<u32> x, Comptime<bool> is_later) {
  if (!is_later) cube_assert(x == 0);
  if (is_later) cube_assert(x == 0);
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Device device = Device::open();
  const Grid grid{CubeCount{1}, CubeDim{64}};
  if (arguments.at(0) == "assert") {
    launch<first_check>(device, grid, 1, arguments.at(1) == "later");
    device.sync();
  }
  const Buffer<u32> out = device.zeros<u32>(64);
  for (auto factor = static_cast<u32>(std::stoul(arguments.at(0)));
       factor <= std::stoul(arguments.at(1)); ++factor) {
    for (int i = 0; i < 2; ++i) launch<scale>(device, grid, out, factor);
    const std::vector<u32> got = out.read();
    for (u32 i = 0; i < got.size(); ++i)
      if (got[i] != (63 - i) * factor) throw Error("the result is wrong");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
