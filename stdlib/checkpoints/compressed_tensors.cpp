// compressed-tensors, as llm-compressor writes them.

#include "ir/float_mode.hpp"
#include "stdlib/checkpoints/layer.hpp"

namespace cube::detail {
namespace {

/// What has one scale. `key` starts the keys of a group's weights.
Shape block_of(const Layer& layer, const std::string& key, std::size_t columns) {
  const auto* size = layer.setting<i64>(key + "group_size");
  const std::string implied = size == nullptr ? "tensor" : *size > 0 ? "group" : "channel";
  const std::string strategy = layer.word(key + "strategy", implied);
  if (strategy == "tensor") return {};
  if (strategy == "channel") return {columns};
  if (strategy == "block") return layer.block(key + "block_structure");
  if (strategy != "group" && strategy != "tensor_group")
    layer.refuse("its strategy is " + in_quotes(strategy));
  return {layer.count(key + "group_size")};
}

const StoredTensor* zero_points_of(Layer& layer, const std::string& key) {
  const auto* is_symmetric = layer.setting<bool>(key + "symmetric");
  return is_symmetric == nullptr || *is_symmetric ? layer.find("_zero_point")
                                                  : &layer.part("_zero_point");
}

/// One byte beside each scale.
std::vector<u8> plain_zero_points(const Layer& layer, const StoredTensor* zeros,
                                  const StoredTensor& scales) {
  if (zeros == nullptr) return {};
  layer.expect(*zeros, zeros->type == "F8_E4M3" ? "" : "I8", scales.shape);
  return elements_of<u8>(zeros->bytes);
}

/// Fields of `bits` that lie down the columns of each matrix's scales.
std::vector<u8> packed_zero_points(const Layer& layer, const StoredTensor& zeros, Shape scales,
                                   u32 bits) {
  const std::size_t count = volume(scales);
  const std::size_t groups = scales.back();
  const std::size_t rows = scales.rbegin()[1];
  const std::size_t words = scales.rbegin()[1] = divide_up(rows * bits, 32);
  const std::vector<u32> packed = elements_of<u32>(layer.expect(zeros, "I32", scales).bytes);
  std::vector<u8> result(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = i / groups / rows * words * groups + i % groups;
    result[i] = static_cast<u8>(field_at(packed, first, groups, i / groups % rows, bits) -
                                (1U << (bits - 1)));
  }
  return result;
}

WeightTensor load_packed(Layer& layer, const std::string& key, u32 bits) {
  const Shape& stored = layer.values_shape();
  const StoredTensor& extents = layer.part("_shape");
  layer.expect(extents, extents.type == "I32" ? "" : "I64", {stored.size()});
  const std::vector<u32> narrow = elements_of<u32>(extents.bytes);
  const Shape shape = extents.type == "I32" ? Shape(narrow.begin(), narrow.end())
                                            : elements_of<std::size_t>(extents.bytes);
  Shape words = shape;
  words.back() = divide_up(std::min<std::size_t>(shape.back(), SIZE_MAX / 8) * bits, 32);
  layer.expect(layer.values(), "I32", words);

  const PackedFields fields{Packing::rows, bits, 1U << (bits - 1)};
  const Shape block = block_of(layer, key, shape.back());
  const StoredTensor& scales = layer.part("_scale");
  const QuantScheme scheme =
      layer.with_scales(QuantScheme{}.with_value(fields.value()), scales, shape, block);
  const StoredTensor* zeros = zero_points_of(layer, key);
  std::vector<u8> zero_points;
  if (zeros != nullptr && zeros->type == "I32" && block.size() == 1) {
    Shape counts = shape;
    counts.back() = divide_up(shape.back(), block[0]);
    zero_points = packed_zero_points(layer, *zeros, counts, bits);
  } else {
    zero_points = plain_zero_points(layer, zeros, scales);
  }
  // Groups that were never chosen are -1.
  const StoredTensor* groups = layer.find("_g_idx");
  const bool is_reordered = groups != nullptr && block.size() == 1 &&
                            std::ranges::any_of(groups->bytes, [](u8 byte) { return byte != 255; });
  const std::vector<u32> order =
      is_reordered ? layer.order_by_group(*groups, shape.back(), block[0]) : std::vector<u32>();
  return layer.weights(shape, scheme,
                       {repack(layer.device, layer.values().bytes, fields, shape, order),
                        upload_mapped(layer.device, scales.bytes)},
                       zero_points, order);
}

WeightTensor load_as(Layer layer, const std::string& key) {
  const std::string type = layer.word(key + "type", "int");
  const std::size_t bits = layer.count(key + "num_bits");
  const Shape& stored = layer.values_shape();
  const bool is_packed = layer.values().name.ends_with("_packed");
  if (type == "int" && bits <= 8 && is_packed)
    return load_packed(layer, key, static_cast<u32>(bits));

  const bool has_pairs = type == "float" && bits == 4 && is_packed;
  if (!has_pairs && (is_packed || (type == "int" ? bits > 8 : type != "float" || bits != 8)))
    layer.refuse("it has " + std::to_string(bits) + " bits of " + in_quotes(type));
  layer.expect(layer.values(), has_pairs ? "U8" : type == "int" ? "I8" : "F8_E4M3", stored);
  const Shape block = block_of(layer, key, stored.back() * (has_pairs ? 2 : 1));
  const StoredTensor& scales = layer.part("_scale");
  std::optional<f32> global;
  if (layer.word(key + "strategy") == "tensor_group") {
    const DefaultFloatMode mode;
    global = 1 / layer.factor_in(layer.part("_global_scale"));
  }
  return layer.scaled_bytes(scales, block, global,
                            plain_zero_points(layer, zero_points_of(layer, key), scales));
}

} // namespace

WeightTensor load_compressed_tensors(Layer& layer) {
  // A group names its layers by their classes too, which only the model's code knows. But a layer's
  // tensors fit only groups that mean the same.
  constexpr std::string_view last = "num_bits";
  std::optional<FileError> first_problem;
  for (const std::string& key : layer.keys_under("config_groups.")) {
    if (!key.ends_with(".weights.num_bits")) continue;
    try {
      return load_as(layer, "config_groups." + key.substr(0, key.size() - last.size()));
    } catch (const FileError& problem) {
      if (!first_problem) first_problem = problem;
    }
  }
  if (first_problem) throw FileError(*first_problem);
  layer.refuse("no group of the configuration quantizes weights");
}

} // namespace cube::detail
