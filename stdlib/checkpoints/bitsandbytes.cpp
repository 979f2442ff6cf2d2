// bitsandbytes: NF4 and FP4, which describe themselves in a tensor of JSON, and LLM.int8.

#include "ir/float_mode.hpp"
#include "stdlib/checkpoints/layer.hpp"

namespace cube::detail {
namespace {

std::vector<f32> floats_in(Layer& layer, const char* suffix, std::size_t count) {
  return elements_of<f32>(layer.expect(layer.part(suffix), "F32", {count}).bytes);
}

std::size_t count_in(const Layer& layer, const Metadata& state, const std::string& key) {
  const auto* count = find_value<i64>(state, key);
  if (count == nullptr || *count < 1 || *count > INT32_MAX)
    layer.refuse("its quant_state has no valid " + key);
  return static_cast<std::size_t>(*count);
}

/// With double quantization, the scales are bytes in a table, with scales and an offset of their
/// own.
std::vector<f32> scales_of(Layer& layer, const Metadata& state, std::size_t blocks) {
  if (!state.contains("nested_blocksize")) return floats_in(layer, ".absmax", blocks);
  const std::size_t block = count_in(layer, state, "nested_blocksize");
  const auto* offset = find_value<f64>(state, "nested_offset");
  if (offset == nullptr) layer.refuse("its quant_state has no valid nested_offset");
  const Bytes codes = layer.expect(layer.part(".absmax"), "U8", {blocks}).bytes;
  const std::vector<f32> table = floats_in(layer, ".nested_quant_map", 256);
  const std::vector<f32> outer = floats_in(layer, ".nested_absmax", divide_up(blocks, block));
  const DefaultFloatMode mode;
  std::vector<f32> scales(blocks);
  for (std::size_t i = 0; i < blocks; ++i) scales[i] = table[codes[i]] * outer[i / block];
  for (f32& scale : scales) scale += static_cast<f32>(*offset);
  return scales;
}

WeightTensor load_4_bits(Layer& layer, const StoredTensor& described) {
  MetadataBuilder state;
  add_json(state, layer.path(), text_of(described.bytes));
  const auto* extents = find_value<std::vector<i64>>(state.entries, "shape");
  if (extents == nullptr || extents->empty() || std::ranges::min(*extents) < 1)
    layer.refuse("its quant_state has no valid shape");
  const Shape shape(extents->begin(), extents->end());
  const Bytes values = layer.values().bytes;
  if (divide_up(volume(shape), 2) != values.size())
    layer.refuse(std::to_string(values.size()) + " bytes do not hold the shape " +
                 to_string(shape));

  // Blocks run on from one row into the next. Ours are as long as divides both.
  const std::size_t block = count_in(layer, state.entries, "blocksize");
  const std::size_t own_block = std::gcd(block, shape.back());
  const std::vector<f32> stored = scales_of(layer, state.entries, divide_up(volume(shape), block));
  std::vector<f32> scales(volume(shape) / own_block);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = stored[i * own_block / block];
  const QuantScheme scheme = QuantScheme::nf4()
                                 .with_table(floats_in(layer, ".quant_map", 16))
                                 .per_block({own_block}, ScaleType::f32);
  return layer.weights(shape, scheme,
                       {repack(layer.device, values, {Packing::bitsandbytes, 4, 0}, shape),
                        layer.device.upload(scales).as<u8>()});
}

} // namespace

WeightTensor load_bitsandbytes(Layer& layer) {
  for (const char* suffix : bitsandbytes_states)
    if (const StoredTensor* state = layer.find(suffix)) return load_4_bits(layer, *state);

  const Shape& shape = layer.values_shape();
  layer.expect(layer.values(), "I8", shape);
  const StoredTensor* format = layer.find("_format");
  if (format != nullptr && std::ranges::any_of(format->bytes, [](u8 byte) { return byte != 0; }))
    layer.refuse("its weight_format is not row-major");
  const Shape rows(shape.begin(), shape.end() - 1);
  return layer.scaled_bytes(layer.expect(layer.sibling("SCB"), "F32", rows), {shape.back()},
                            1.0F / 127);
}

} // namespace cube::detail
