// Adds a block format: GGUF's ternary TQ2_0. Any kernel that takes a view can then read it.

#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

/// 64 bytes and an f16 scale. Each byte has four values that lie 32 apart, from its low end on.
Var<Vector<f32>> decode_tq2_0(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const u32 parts = 32 / lanes;
  const Var<u32> run = part / parts;
  const auto fields =
      block.vector<u8>(0, run / 4 * parts + part % parts, lanes) >> (run % 4 * 2) & 3;
  return Var<f32>(block.scalar<f16>(64)) * (cast<f32>(fields) - 1);
}

constexpr BlockFormat tq2_0{.values = 256, .bytes = 66, .run = 32, .decode = decode_tq2_0};

void copy(View<const Vector<f32>> in, Slice<Vector<f32>> out) {
  cube_if (absolute_pos() < out.len()) out[absolute_pos()] = in[absolute_pos()];
}

int main() try {
  // The fields 0, 1, 2, 0 and so on, with a scale of 0.5.
  std::vector<u8> bytes(66);
  for (u8 byte = 0; byte < 64; ++byte) bytes[byte] = byte % 3 * 0x55;
  bytes[65] = 0x38;

  const Device device = Device::open();
  const WeightTensor weights(device.upload(bytes), {256}, tq2_0);
  const Buffer<f32> out = device.empty<f32>(256);
  launch<copy>(device, Grid::cover(64), weights.view(4), out.vectorized(4));
  const std::vector<f32> values = out.read();
  for (std::size_t i = 0; i < 4; ++i) std::cout << values[i] << ' ';
  std::cout << "... " << values.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
