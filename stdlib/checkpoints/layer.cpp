#include "stdlib/checkpoints/layer.hpp"

namespace cube::detail {
namespace {

constexpr std::string_view last_word = "weight";

bool is_module_weight(const std::string& name) {
  return name == last_word || name.ends_with(".weight");
}

/// Whether a tensor beside quantized weights leaves their values alone: a bias, or a scale of the
/// activations.
bool is_independent(std::string_view rest) {
  return std::ranges::any_of(std::array{"bias", "input_", "output_", "activation_scale", "k_scale",
                                        "v_scale", "q_scale", "kv_scale", "k_bias", "v_bias"},
                             [&](const char* start) { return rest.starts_with(start); }) &&
         rest != "biases";
}

/// For weights that are not a module's `weight`, such as those of all experts.
bool is_quantization_word(std::string_view rest) {
  return std::ranges::any_of(std::array{"scale", "weight_", "zero", "blocks", "packed", "shape",
                                        "g_idx", "global_", "absmax", "nested_", "quant_"},
                             [&](const char* start) { return rest.starts_with(start); });
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

} // namespace

std::vector<const StoredTensor*> parts_of_layer(const ModelState& model, const std::string& name) {
  const bool is_module = is_module_weight(name);
  const std::vector prefixes = is_module
                                   ? std::vector{name.substr(0, name.size() - last_word.size())}
                                   : std::vector{name + '_', name + '.'};
  std::vector<const StoredTensor*> parts;
  for (const std::string& prefix : prefixes) {
    for (const auto& [other, number] : starting_with(model.numbers, prefix)) {
      const std::string_view rest = std::string_view(other).substr(prefix.size());
      if (is_module ? !is_independent(rest) : is_quantization_word(rest))
        parts.push_back(&model.tensors[number]);
    }
  }
  return parts;
}

Layer::Layer(const ModelState& model, const Device& on, std::string name,
             const StoredTensor& stored)
    : device(on), model_(&model), name_(std::move(name)), values_(&stored), used_{&stored} {}

void Layer::refuse(const std::string& cause) const {
  model_->refuse("has weights " + in_quotes(name_) + " that cannot be loaded: " + cause);
}

std::string Layer::stem() const {
  return is_module_weight(name_) ? name_.substr(0, name_.size() - last_word.size()) : name_ + '.';
}

const StoredTensor* Layer::use(const std::string& name) {
  return *used_.insert(model_->find(name)).first;
}

const StoredTensor* Layer::find(std::string_view suffix) {
  return use(name_ + std::string(suffix));
}

const StoredTensor* Layer::find_sibling(std::string_view last) {
  return use(stem() + std::string(last));
}

const StoredTensor& Layer::part(std::string_view suffix) {
  if (const StoredTensor* found = find(suffix)) return *found;
  refuse("there is no " + in_quotes(name_ + std::string(suffix)));
}

const StoredTensor& Layer::sibling(std::string_view last) {
  if (const StoredTensor* found = find_sibling(last)) return *found;
  refuse("there is no " + in_quotes(stem() + std::string(last)));
}

const StoredTensor& Layer::expect(const StoredTensor& tensor, std::string_view type,
                                  const Shape& shape) const {
  if ((type.empty() || tensor.type == type) && squeezed(tensor.shape) == squeezed(shape))
    return tensor; // NOLINT(bugprone-return-const-ref-from-parameter): the model owns it
  refuse(in_quotes(tensor.name) + " is " + tensor.type + ' ' + to_string(tensor.shape) +
         ", where the configuration calls for " + (type.empty() ? "" : std::string(type) + ' ') +
         to_string(shape));
}

const Shape& Layer::values_shape() const {
  if (values_->shape.size() < 2 || values_->bytes.empty() || !element_of(values_->type))
    refuse(in_quotes(values_->name) + " is " + values_->type + ' ' + to_string(values_->shape));
  return values_->shape;
}

void Layer::check_all_used() const {
  for (const StoredTensor* tensor : parts_of_layer(*model_, name_))
    if (!used_.contains(tensor))
      refuse("the meaning of " + in_quotes(tensor->name) + " is unknown");
}

std::string Layer::word(const std::string& key, const std::string& fallback) const {
  const auto* text = setting<std::string>(key);
  std::string lower = text != nullptr ? *text : fallback;
  for (char& letter : lower) letter = std::tolower(letter, std::locale::classic());
  return lower;
}

std::size_t Layer::count(const std::string& key) const {
  const auto* number = setting<i64>(key);
  if (number == nullptr || *number < 1 || *number > INT32_MAX)
    refuse("the configuration has no valid " + in_quotes(key));
  return static_cast<std::size_t>(*number);
}

Shape Layer::block(const std::string& key) const {
  const auto* extents = setting<std::vector<i64>>(key);
  if (extents == nullptr || extents->size() != 2 || std::ranges::min(*extents) < 1 ||
      std::ranges::max(*extents) > INT32_MAX)
    refuse("the configuration has no valid " + in_quotes(key));
  return {extents->begin(), extents->end()};
}

std::vector<std::string> Layer::keys_under(const std::string& prefix) const {
  const std::string whole = model_->quantization + prefix;
  std::vector<std::string> keys;
  for (const auto& entry : starting_with(model_->metadata.entries, whole))
    keys.push_back(entry.first.substr(whole.size()));
  return keys;
}

QuantScheme Layer::with_scales(const QuantScheme& scheme, const StoredTensor& scales,
                               const Shape& shape, Shape block) const {
  const std::map<std::string_view, ScaleType> types{
      {"F32", ScaleType::f32},       {"F16", ScaleType::f16},       {"BF16", ScaleType::bf16},
      {"F8_E4M3", ScaleType::ue4m3}, {"F8_E8M0", ScaleType::ue8m0}, {"U8", ScaleType::ue8m0}};
  const auto type = types.find(scales.type);
  // Only the MX formats, whose blocks have 32 values, keep their scales in plain bytes.
  if (type == types.end() || (scales.type == "U8" && block != Shape{32}))
    refuse(in_quotes(scales.name) + " has the type " + scales.type);
  // One scale for the tensor is one for each of its matrices.
  if (block.empty() && volume(scales.shape) != 1) block.assign(shape.end() - 2, shape.end());
  Shape counts = block.empty() ? Shape() : shape;
  for (std::size_t back = 1; back <= block.size(); ++back)
    counts[shape.size() - back] = divide_up(shape[shape.size() - back], block[block.size() - back]);
  expect(scales, "", counts);
  return block.empty() ? scheme.per_tensor(type->second) : scheme.per_block(block, type->second);
}

std::vector<u32> Layer::order_by_group(const StoredTensor& groups, std::size_t columns,
                                       std::size_t group_size) const {
  const std::vector<u32> group_of = elements_of<u32>(expect(groups, "I32", {columns}).bytes);
  std::vector<u32> order(columns);
  std::vector<std::size_t> filled(divide_up(columns, group_size));
  for (u32 column = 0; column < columns; ++column) {
    const u32 group = group_of[column];
    if (group >= filled.size() || filled[group] == group_size ||
        group * group_size + filled[group] == columns) {
      refuse(in_quotes(groups.name) + " does not give each group " + std::to_string(group_size) +
             " columns");
    }
    order[group * group_size + filled[group]++] = column;
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

WeightTensor Layer::weights(const Shape& shape, const QuantScheme& scheme, QuantizedBuffers buffers,
                            const std::vector<u8>& zero_points,
                            const std::vector<u32>& order) const {
  check_all_used();
  const bool is_affine = std::ranges::any_of(zero_points, [](u8 zero) { return zero != 0; });
  if (is_affine && !scheme.is_integer()) refuse("its floats have zero points");
  buffers.zero_points = is_affine ? device.upload(zero_points) : device.empty<u8>(0);
  if (!scheme.global_type()) buffers.global = device.empty<u8>(0);
  WeightTensor stored = QuantizedTensor(device, buffers, shape,
                                        is_affine ? scheme.with_mode(QuantMode::affine) : scheme);
  return order.empty() ? stored : stored.with_column_order(device, order);
}

WeightTensor Layer::scaled_bytes(const StoredTensor& scales, const Shape& block,
                                 std::optional<f32> global,
                                 const std::vector<u8>& zero_points) const {
  const std::map<std::string_view, QuantValue> kinds{{"I8", QuantValue::q8f},
                                                     {"F8_E4M3", QuantValue::e4m3},
                                                     {"F8_E5M2", QuantValue::e5m2},
                                                     {"U8", QuantValue::e2m1}};
  Shape shape = values_shape();
  const auto kind = kinds.find(values_->type);
  if (kind == kinds.end()) refuse(in_quotes(values_->name) + " has the type " + values_->type);
  const bool has_pairs = kind->second == QuantValue::e2m1;
  if (has_pairs) shape.back() *= 2;
  QuantScheme scheme =
      with_scales(QuantScheme{}
                      .with_value(kind->second)
                      .with_store(has_pairs ? QuantStore::packed_native : QuantStore::native),
                  scales, shape, block);
  QuantizedBuffers buffers{upload_mapped(device, values_->bytes),
                           upload_mapped(device, scales.bytes)};
  if (global) {
    if (scheme.block().empty()) refuse("it has a global scale, but no blocks");
    scheme = scheme.per_tensor(ScaleType::f32);
    buffers.global = device.upload({*global}).as<u8>();
  }
  return weights(shape, scheme, buffers, zero_points);
}

f32 Layer::factor_in(const StoredTensor& tensor) const {
  return elements_of<f32>(expect(tensor, "F32", {}).bytes)[0];
}

} // namespace cube::detail
