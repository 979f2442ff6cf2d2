// Runs one conversion on the default device, from the standard input to the standard output, for
// compare.py.

#include <cube/cube.hpp>

#include <iostream>
#include <map>

namespace {

using namespace cube;

template <class T>
void write(const std::vector<T>& values) {
  std::fwrite(values.data(), sizeof(T), values.size(), stdout);
}

/// Blocks in, floats out.
void read_gguf(const Device& device, const Buffer<u8>& blocks, const std::string& name) {
  using enum GgufType;
  const std::map<std::string, GgufType> types{
      {"Q8_0", q8_0}, {"Q4_0", q4_0}, {"Q4_K", q4_k}, {"Q6_K", q6_k}, {"MXFP4", mxfp4}};
  const BlockFormat format = gguf_format(types.at(name));
  const Buffer<f32> out = device.empty<f32>(blocks.size() / format.bytes * format.values);
  dequantize(device, block_view(blocks, {out.size()}, format), out);
  write(out.read());
}

/// Floats in; out come the floats that they round to.
template <class Narrow>
void round_trip(Slice<const f32> in, Slice<f32> out) {
  cube_if (absolute_pos() < in.len()) out[absolute_pos()] = cast<Narrow>(in[absolute_pos()]);
}

void round_to(const Device& device, const Buffer<f32>& in, const std::string& name) {
  const std::map<std::string, DType> types{
      {"bf16", DType::bf16}, {"e4m3", DType::e4m3}, {"e5m2", DType::e5m2}, {"e2m1", DType::e2m1}};
  const Buffer<f32> out = device.empty<f32>(in.size());
  dispatch<bf16, e4m3, e5m2, e2m1>(types.at(name), [&]<class Narrow>(Narrow /*zero*/) {
    launch<round_trip<Narrow>>(device, Grid::cover(in.size()), in, out);
  });
  write(out.read());
}

/// Rows of 256 floats in; out come the values, the scales, the global factor, and the floats again.
void apply_preset(const Device& device, const Buffer<f32>& in, const std::string& name) {
  const auto presets = QuantScheme::presets();
  const QuantScheme scheme = std::map(presets.begin(), presets.end()).at(name);
  const QuantizedTensor tensor = quantize(device, in, {in.size() / 256, 256}, scheme);
  const QuantizedBytes bytes = tensor.read();
  for (const std::vector<u8>& part : {bytes.values, bytes.scales, bytes.global}) write(part);
  write(dequantize(device, tensor).read());
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const Device device = Device::open();
  const Buffer<u8> in =
      device.upload(std::vector<u8>(std::istreambuf_iterator<char>(std::cin), {}));
  if (words.at(0) == "gguf") {
    read_gguf(device, in, words.at(1));
  } else if (words.at(0) == "round") {
    round_to(device, in.as<f32>(), words.at(1));
  } else {
    apply_preset(device, in.as<f32>(), words.at(1));
  }
} catch (const std::exception& error) {
  std::cerr << "cube-convert: " << error.what() << '\n';
  return 1;
}
