// Runs one conversion on the default device, from the standard input to the standard output, for
// the tests in this folder.

#include <cube/cube.hpp>

#include <iomanip>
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
  const std::map types(gguf_types().begin(), gguf_types().end());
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
void apply_preset(const Device& device, const Buffer<f32>& in, const std::string& name,
                  ScaleRule rule) {
  const auto presets = QuantScheme::presets();
  const QuantScheme scheme = std::map(presets.begin(), presets.end()).at(name);
  const QuantizedTensor tensor =
      quantize(device, in, {in.size() / 256, 256}, scheme, {.rule = rule});
  const QuantizedBytes bytes = tensor.read();
  for (const std::vector<u8>& part : {bytes.values, bytes.scales, bytes.global}) write(part);
  write(dequantize(device, tensor).read());
}

std::string text_of(const MetadataValue& value) {
  std::ostringstream text;
  text << std::boolalpha << std::setprecision(17);
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          text << held;
        } else {
          for (const auto& item : held) text << item << ';';
        }
      },
      value);
  return text.str();
}

/// Saves a model's weights as `f32`. The metadata are its own, and each weights' format or error.
void expand_model(const Device& device, const std::string& from, const std::string& to) {
  const ModelFile model(from);
  std::map<std::string, WeightTensor> floats;
  Metadata notes;
  for (const auto& [key, value] : model.metadata()) notes["key " + key] = text_of(value);
  for (const std::string& name : model.weight_names()) {
    try {
      const WeightTensor weights = model.load(device, name);
      floats.emplace(name, TensorBuffer(dequantize(device, weights), weights.shape()));
      notes["format " + name] = weights.format_name();
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      notes["error " + name] = std::string(error.what());
    }
  }
  save_weights(to, floats, notes);
}

/// Each line in names a model. Each line out is empty, or says why it could not be opened.
void expand_models(const Device& device, const std::string& to) {
  for (std::string from; std::getline(std::cin, from); std::cout << '\n' << std::flush) {
    try {
      expand_model(device, from, to);
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      std::cout << error.what();
    }
  }
}

} // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const Device device = Device::open();
  if (words.at(0) == "models") {
    expand_models(device, words.at(1));
    return 0;
  }
  const Buffer<u8> in =
      device.upload(std::vector<u8>(std::istreambuf_iterator<char>(std::cin), {}));
  if (words.at(0) == "gguf") {
    read_gguf(device, in, words.at(1));
  } else if (words.at(0) == "round") {
    round_to(device, in.as<f32>(), words.at(1));
  } else {
    const std::map<std::string, ScaleRule> rules{{"preset", ScaleRule::round_up},
                                                 {"modelopt", ScaleRule::modelopt},
                                                 {"ocp", ScaleRule::ocp}};
    apply_preset(device, in.as<f32>(), words.at(1), rules.at(words.at(0)));
  }
} catch (const std::exception& error) {
  std::cerr << "cube-convert: " << error.what() << '\n';
  return 1;
}
