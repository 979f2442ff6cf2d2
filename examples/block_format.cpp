// Adds a block format: GGUF's Q4_1. Any kernel that takes a view can then read it.

#include <cube/cube.hpp>

#include <iostream>

using namespace cube;

/// An f16 scale and an f16 minimum, then 16 bytes. Byte `j` has value `j` low, and `j + 16` high.
Var<Vector<f32>> decode_q4_1(const BlockBytes& block, const Var<u32>& part, u32 lanes) {
  const u32 parts = 16 / lanes;
  const auto fields = block.vector<u8>(4, part % parts, lanes) >> (part / parts * 4) & 15;
  return Var<f32>(block.scalar<f16>(0)) * cast<f32>(fields) + block.scalar<f16>(2);
}

constexpr BlockFormat q4_1{.values = 32, .bytes = 20, .run = 16, .decode = decode_q4_1};

void copy(View<const Vector<f32>> in, Slice<Vector<f32>> out) {
  cube_if (absolute_pos() < out.len()) out[absolute_pos()] = in[absolute_pos()];
}

int main() try {
  // A scale of 0.5 and a minimum of -1, with the fields 0 to 15 twice.
  std::vector<u8> bytes{0x00, 0x38, 0x00, 0xBC};
  for (u8 field = 0; field < 16; ++field) bytes.push_back(field * 0x11);

  const Device device = Device::open();
  const Buffer<f32> out = device.empty<f32>(32);
  launch<copy>(device, Grid::cover(8), block_view(device.upload(bytes), {32}, q4_1).vectorized(4),
               out.vectorized(4));
  const std::vector<f32> values = out.read();
  for (std::size_t i = 0; i < 4; ++i) std::cout << values[i] << ' ';
  std::cout << "... " << values.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
