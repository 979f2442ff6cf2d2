// GPTQ and AWQ. Both store unsigned fields as K x N, with a scale and a packed zero point for each
// group along K.

#include "stdlib/checkpoints/layer.hpp"

namespace cube::detail {
namespace {

/// A group size of -1 is all of K.
std::size_t group_size_of(const Layer& layer, const std::string& key, std::size_t k) {
  const auto* size = layer.setting<i64>(key);
  return size != nullptr && *size == -1 ? k : std::min(layer.count(key), k);
}

/// `zero_at(words, row)` gives a zero point from one group's words of `qzeros`.
template <class ZeroAt>
WeightTensor load_groups(Layer& layer, const PackedFields& fields, const Shape& shape,
                         std::size_t group_size, const std::vector<u32>& order, ZeroAt zero_at) {
  const std::size_t rows = shape[0];
  const std::size_t groups = divide_up(shape[1], group_size);
  const std::size_t words = divide_up(rows * fields.bits, 32);
  StoredTensor scales = layer.expect(layer.sibling("scales"), "", {groups, rows});
  scales.shape = {rows, groups};
  const QuantScheme scheme =
      layer.with_scales(QuantScheme{}.with_value(fields.value()), scales, shape, {group_size});
  const std::vector<u32> zeros =
      elements_of<u32>(layer.expect(layer.sibling("qzeros"), "I32", {groups, words}).bytes);

  const std::size_t scale_bytes = scales.bytes.size() / (groups * rows);
  std::vector<u8> by_row(scales.bytes.size());
  std::vector<u8> zero_points(groups * rows);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t group = 0; group < groups; ++group) {
      const std::size_t to = row * groups + group;
      std::ranges::copy(scales.bytes.subspan((group * rows + row) * scale_bytes, scale_bytes),
                        &by_row[to * scale_bytes]);
      const u32 zero = zero_at(std::span(zeros).subspan(group * words, words), row);
      zero_points[to] = static_cast<u8>(zero - fields.offset);
    }
  }
  return layer.weights(shape, scheme,
                       {repack(layer.device, layer.values().bytes, fields, shape, order),
                        layer.device.upload(by_row)},
                       zero_points, order);
}

} // namespace

WeightTensor load_gptq(Layer& layer) {
  const auto is_set = [&](const char* key) {
    const auto* flag = layer.setting<bool>(key);
    return flag != nullptr && *flag;
  };
  const std::string format = is_set("is_marlin_format")
                                 ? "marlin"
                                 : layer.word("checkpoint_format", layer.word("format", "gptq"));
  if (format != "gptq" && format != "gptq_v2")
    layer.refuse("its checkpoint_format is " + in_quotes(format) + ", not gptq or gptq_v2");
  const std::size_t words = layer.values_shape()[0];
  const std::size_t rows = layer.values_shape()[1];
  layer.expect(layer.values(), "I32", {words, rows});

  // Where patterns give each layer its own bits and groups, its shapes tell which.
  const bool is_dynamic = !layer.keys_under("dynamic.").empty();
  const Shape& zeros = layer.sibling("qzeros").shape;
  if (zeros.size() != 2 || volume(zeros) == 0) layer.refuse("its qzeros are " + to_string(zeros));
  const std::size_t wanted_bits = is_dynamic ? zeros[1] * 32 / rows : layer.count("bits");
  if (wanted_bits < 2 || (wanted_bits > 4 && wanted_bits != 8))
    layer.refuse("it has " + std::to_string(wanted_bits) + " bits, not 2, 3, 4 or 8");
  const auto bits = static_cast<u32>(wanted_bits);
  const std::size_t k = words * 32 / bits;
  const std::size_t group_size = is_dynamic ? std::min(std::bit_ceil(divide_up(k, zeros[0])), k)
                                            : group_size_of(layer, "group_size", k);

  const StoredTensor* groups = layer.find_sibling("g_idx");
  if (is_set("desc_act") && !is_set("static_groups") && group_size != k && !is_dynamic)
    groups = &layer.sibling("g_idx");
  const auto zero_at = [&](std::span<const u32> line, std::size_t row) {
    if (format == "gptq_v2") return field_at(line, 0, 1, row, bits);
    if (bits == 3) return (field_at(line, 0, 1, row, bits) + 1) % 8;
    // The first format stores each less one. A zero borrowed from its neighbour in the word.
    const u32 mask = (1U << bits) - 1;
    return (line[row * bits / 32] + UINT32_MAX / mask) >> (row * bits % 32) & mask;
  };
  return load_groups(layer, {Packing::gptq, bits, 1U << (bits - 1)}, {rows, k}, group_size,
                     groups != nullptr ? layer.order_by_group(*groups, k, group_size)
                                       : std::vector<u32>(),
                     zero_at);
}

WeightTensor load_awq(Layer& layer) {
  const std::string version = layer.word("version", layer.word("format", "gemm"));
  if (version != "gemm" || layer.word("backend") == "llm-awq")
    layer.refuse("its AWQ version is " + in_quotes(version) + ", not AutoAWQ's gemm");
  const bool has_old_keys = layer.setting<i64>("w_bit") != nullptr;
  if (layer.count(has_old_keys ? "w_bit" : "bits") != 4) layer.refuse("its AWQ has not 4 bits");
  const std::size_t k = layer.values_shape()[0];
  const std::size_t words = layer.values_shape()[1];
  layer.expect(layer.values(), "I32", {k, words});
  return load_groups(layer, {Packing::awq, 4, 8}, {8 * words, k},
                     group_size_of(layer, has_old_keys ? "q_group_size" : "group_size", k), {},
                     [](std::span<const u32> line, std::size_t row) {
                       return field_at(line, row / 8, 1, row % 2 * 4 + row % 8 / 2, 4);
                     });
}

} // namespace cube::detail
