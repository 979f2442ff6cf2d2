// A shared library with a kernel of its own. It is built twice, with the same names.

#include <cube/cube.hpp>

using namespace cube;

// NOLINTBEGIN(misc-use-internal-linkage): the two libraries must clash
void scale(Slice<f32> x) { x[0] *= FACTOR; }

Var<Vector<f32>> decode(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  return cast<f32>(block.vector<u8>(0, part, lanes)) * FACTOR;
}
// NOLINTEND(misc-use-internal-linkage)

/// Gives `FACTOR` in each of its two digits.
extern "C" int run_plugin() {
  const Device device = Device::open();
  const Buffer<f32> x = device.upload({1.0F, 0.0F});
  launch<scale>(device, {CubeCount{1}, CubeDim{1}}, x);
  dequantize(device, block_view(device.upload<u8>({1}), {1}, {1, 1, 1, decode}), x.slice(1, 2));
  const std::vector<f32> both = x.read();
  return static_cast<int>(10 * both[0] + both[1]);
}
