// Finds a checkpoint's quantized layers, and chooses the loader that its configuration names. Those
// of the tools that store values as we do are here too.

#include "stdlib/checkpoints/layer.hpp"

namespace cube::detail {
namespace {

bool is_fp8(const StoredTensor& tensor) {
  return tensor.type == "F8_E4M3" || tensor.type == "F8_E5M2";
}

bool is_of_bitsandbytes(const ModelState& model, const StoredTensor& tensor) {
  return std::ranges::any_of(bitsandbytes_states, [&](const char* suffix) {
    return model.find(tensor.name + suffix) != nullptr;
  });
}

/// The name of the quantized weights whose values a tensor holds, if it does.
std::optional<std::string> quantized_name(const ModelState& model, const StoredTensor& tensor) {
  const std::string& name = tensor.name;
  const auto without = [&](std::string_view suffix) {
    return name.substr(0, name.size() - suffix.size());
  };
  const auto has = [&](const std::string& other) { return model.find(other) != nullptr; };
  if (is_of_bitsandbytes(model, tensor)) return name;
  if (is_dense(tensor)) return std::nullopt;
  if (name == "qweight" || name.ends_with(".qweight")) return without("qweight") + "weight";
  if (name.ends_with("_packed")) return without("_packed");
  if (name.ends_with("_blocks") && has(without("_blocks") + "_scales")) return without("_blocks");
  if (name == "weight" || name.ends_with(".weight")) return name;
  if (name.ends_with("_scale") || name.ends_with("_zero_point")) return std::nullopt;
  const bool is_scaled = has(name + "_scale") || has(name + "_scale_inv");
  return is_scaled || is_fp8(tensor) ? std::optional(name) : std::nullopt;
}

/// DeepSeek's and Transformers', with a scale for each block or for the tensor.
WeightTensor load_fp8(Layer& layer) {
  if (!is_fp8(layer.values())) layer.expect(layer.values(), "F8_E4M3", layer.values().shape);
  if (layer.setting<std::vector<i64>>("weight_block_size") != nullptr)
    return layer.scaled_bytes(layer.part("_scale_inv"), layer.block("weight_block_size"));
  const StoredTensor* scale = layer.find("_scale_inv");
  return layer.scaled_bytes(scale != nullptr ? *scale : layer.part("_scale"), {});
}

WeightTensor load_fp8_rows(Layer& layer) {
  layer.expect(layer.values(), "F8_E4M3", layer.values_shape());
  return layer.scaled_bytes(layer.part("_scale"), {layer.values_shape().back()});
}

WeightTensor load_modelopt(Layer& layer) {
  std::string key;
  if (layer.word("quant_algo") == "mixed_precision") key = "quantized_layers." + layer.stem();
  const std::string algorithm = layer.word(key + "quant_algo");
  const auto scaled = [&](const char* type, const Shape& block, std::optional<f32> global = {}) {
    layer.expect(layer.values(), type, layer.values_shape());
    return layer.scaled_bytes(layer.part("_scale"), block, global);
  };
  if (algorithm == "nvfp4" || algorithm == "w4a16_nvfp4") {
    const bool has_size = layer.setting<i64>(key + "group_size") != nullptr;
    return scaled("U8", {has_size ? layer.count(key + "group_size") : 16},
                  layer.factor_in(layer.part("_scale_2")));
  }
  if (algorithm == "mxfp4" || algorithm == "w4a16_mxfp4" || algorithm == "w4a8_mxfp4_fp8")
    return scaled("U8", {32});
  if (algorithm == "mxfp8") return scaled("F8_E4M3", {32});
  if (algorithm == "fp8") return scaled("F8_E4M3", {});
  if (algorithm == "fp8_pb_wo") return scaled("F8_E4M3", {128, 128});
  if (algorithm == "fp8_per_channel_per_token") return load_fp8_rows(layer);
  layer.refuse("ModelOpt's quant_algo " + in_quotes(algorithm) + " is not known");
}

/// gpt-oss's experts, whose values have an axis for the blocks and one for their bytes.
WeightTensor load_mxfp4(Layer& layer) {
  const StoredTensor& scales = layer.part("_scales");
  Shape shape = layer.values_shape();
  shape.back() = 16;
  layer.expect(layer.values(), "U8", shape);
  shape.pop_back();
  layer.expect(scales, "U8", shape);
  shape.back() *= 32;
  return layer.weights(shape, QuantScheme::mxfp4(),
                       {upload_mapped(layer.device, layer.values().bytes),
                        upload_mapped(layer.device, scales.bytes)});
}

/// Floats that were only cast.
WeightTensor load_unscaled(const Layer& layer) {
  const StoredTensor& values = layer.values();
  const QuantValue value = values.type == "F8_E4M3" ? QuantValue::e4m3 : QuantValue::e5m2;
  return layer.weights(
      values.shape, QuantScheme{}.with_value(value).with_store(QuantStore::native),
      {upload_mapped(layer.device, values.bytes), layer.device.upload({1.0F}).as<u8>()});
}

/// Older files do not name their method.
std::string method_of(const Layer& layer) {
  const auto has = [&](const char* key) { return !layer.keys_under(key).empty(); };
  if (has("quant_method")) return layer.word("quant_method");
  if (has("quant_algo")) return "modelopt";
  if (has("w_bit")) return "awq";
  if (has("desc_act")) return "gptq";
  return has("load_in_4bit") || has("load_in_8bit") ? "bitsandbytes" : "";
}

using Loader = WeightTensor (*)(Layer&);

/// Throws for a method that is not known, which may have changed the dense weights too.
Loader loader_for(const Layer& layer) {
  const std::map<std::string, Loader> loaders{{"awq", load_awq},
                                              {"bitsandbytes", load_bitsandbytes},
                                              {"compressed-tensors", load_compressed_tensors},
                                              {"fbgemm_fp8", load_fp8_rows},
                                              {"fp8", load_fp8},
                                              {"gptq", load_gptq},
                                              {"modelopt", load_modelopt},
                                              {"mxfp4", load_mxfp4}};
  if (!layer.keys_under("transform_config.").empty())
    layer.refuse("the model has a transform_config, which rotates its weights");
  if (const std::string format = layer.word("sparsity_config.format", "dense"); format != "dense")
    layer.refuse("the model is stored in the sparse format " + in_quotes(format));
  const std::string method = method_of(layer);
  if (const auto found = loaders.find(method); found != loaders.end()) return found->second;
  std::string known;
  for (const auto& loader : loaders) known += (known.empty() ? "" : ", ") + loader.first;
  layer.refuse("the model's quant_method is " + (method.empty() ? "missing" : in_quotes(method)) +
               "; the known ones are " + known);
}

} // namespace

WeightNames name_checkpoint_weights(const ModelState& model) {
  WeightNames names;
  std::vector<const StoredTensor*> parts;
  for (const StoredTensor& tensor : model.tensors) {
    const std::optional<std::string> name = quantized_name(model, tensor);
    names.push_back(name || !is_dense(tensor) ? name : tensor.name);
    if (!name) continue;
    for (const StoredTensor* part : parts_of_layer(model, *name))
      if (!quantized_name(model, *part)) parts.push_back(part);
  }
  for (const StoredTensor* part : parts) names[model.numbers.at(part->name)].reset();
  return names;
}

WeightTensor load_checkpoint(const ModelState& model, const Device& device,
                             const StoredTensor& values) {
  const std::optional<std::string> name = quantized_name(model, values);
  Layer layer(model, device, name.value_or(values.name), values);
  const Loader loader = model.quantization.empty() ? nullptr : loader_for(layer);
  if (!name) return load_dense(device, values);
  if (loader != nullptr) return loader(layer);
  if (is_of_bitsandbytes(model, values)) return load_bitsandbytes(layer);
  const auto parts = parts_of_layer(model, *name);
  if (is_fp8(values) && std::ranges::count(parts, &values) == std::ssize(parts))
    return load_unscaled(layer);
  layer.refuse("they are quantized, and no config.json beside them has a quantization_config that "
               "says how");
}

} // namespace cube::detail
