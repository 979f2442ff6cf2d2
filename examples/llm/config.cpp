#include "config.hpp"

#include <cmath>
#include <numbers>

namespace llm {
namespace {

using namespace cube;

bool has(const ModelFile& file, const std::string& key) { return file.metadata().contains(key); }

std::size_t count(const ModelFile& file, const std::string& key,
                  std::optional<std::size_t> otherwise = {}) {
  if (otherwise && !has(file, key)) return *otherwise;
  const i64 number = file.integer(key);
  if (number < 1 || number > 1 << 28)
    throw Error("the model's " + key + " is " + std::to_string(number) + ", not from 1 to 2^28");
  return static_cast<std::size_t>(number);
}

f64 positive(const ModelFile& file, const std::string& key, std::optional<f64> otherwise = {}) {
  if (otherwise && !has(file, key)) return *otherwise;
  const f64 number = file.number(key);
  if (number > 0 && std::isfinite(number)) return number;
  throw Error("the model's " + key + " is not a positive number");
}

std::string text(const ModelFile& file, const std::string& key, const std::string& otherwise) {
  return has(file, key) ? file.text(key) : otherwise;
}

void require(bool holds, const std::string& feature) {
  if (!holds) throw Error("this model has " + feature + ", which is not supported");
}

void check_architecture(const ModelFile& file, bool is_gguf) {
  if (!is_gguf && !has(file, "model_type"))
    throw Error("this model names no architecture; it needs its config.json beside it");
  const std::string kind = file.text(is_gguf ? "general.architecture" : "model_type");
  if (kind != "llama" && kind != "mistral")
    throw Error("this model's architecture is " + kind + "; only llama and mistral are supported");
  require(!has(file, "llama.expert_count") || file.integer("llama.expert_count") == 0, "experts");
  const std::string activation = text(file, "hidden_act", "silu");
  require(activation == "silu", "the activation " + activation);
  for (const std::string& name : file.weight_names())
    require(!name.ends_with(".bias"), "biases, such as " + name);
}

std::vector<f64> plain_frequencies(std::size_t head_dim, f64 base) {
  std::vector<f64> all(head_dim / 2);
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i] = std::pow(base, -static_cast<f64>(i) / static_cast<f64>(all.size()));
  return all;
}

std::vector<f64> gguf_frequencies(const ModelFile& file, std::size_t head_dim) {
  require(count(file, "llama.rope.dimension_count", head_dim) == head_dim, "partial rotations");
  const std::string scaling = text(file, "llama.rope.scaling.type", "linear");
  require(scaling == "linear" || scaling == "none", "the RoPE scaling " + scaling);
  std::vector<f64> all = plain_frequencies(head_dim, positive(file, "llama.rope.freq_base", 1e4));
  std::vector<f32> divisors(all.size(), 1);
  if (file.has_weights("rope_freqs.weight")) divisors = file.read<f32>("rope_freqs.weight");
  require(divisors.size() == all.size(), "rope_freqs of another length than half a head");
  const f64 factor = scaling == "none" ? 1 : positive(file, "llama.rope.scaling.factor", 1);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] /= factor * divisors[i];
  return all;
}

std::vector<f64> hub_frequencies(const ModelFile& file, std::size_t head_dim) {
  const std::string group =
      has(file, "rope_parameters.rope_theta") ? "rope_parameters." : "rope_scaling.";
  require(positive(file, "partial_rotary_factor", 1) == 1, "partial rotations");
  std::vector<f64> all = plain_frequencies(
      head_dim, positive(file, group + "rope_theta", positive(file, "rope_theta", 1e4)));
  const std::string scaling =
      text(file, group + "rope_type", text(file, group + "type", "default"));
  if (scaling == "default") return all;
  require(scaling == "linear" || scaling == "llama3", "the RoPE scaling " + scaling);
  const f64 factor = positive(file, group + "factor");
  for (f64& frequency : all) {
    // Llama 3 slows only the pairs that turned few times within its first context.
    f64 kept = 0;
    if (scaling == "llama3") {
      const f64 turns = positive(file, group + "original_max_position_embeddings") * frequency /
                        (2 * std::numbers::pi);
      const f64 low = positive(file, group + "low_freq_factor");
      kept =
          std::clamp((turns - low) / (positive(file, group + "high_freq_factor") - low), 0.0, 1.0);
    }
    frequency *= kept + (1 - kept) / factor;
  }
  return all;
}

} // namespace

Config::Config(const ModelFile& file) : is_gguf(has(file, "general.architecture")) {
  check_architecture(file, is_gguf);
  const auto key = [&](const std::string& in_gguf, const std::string& in_hub) {
    return is_gguf ? "llama." + in_gguf : in_hub;
  };
  layers = count(file, key("block_count", "num_hidden_layers"));
  width = count(file, key("embedding_length", "hidden_size"));
  hidden = count(file, key("feed_forward_length", "intermediate_size"));
  heads = count(file, key("attention.head_count", "num_attention_heads"));
  key_heads = count(file, key("attention.head_count_kv", "num_key_value_heads"), heads);
  head_dim = count(file, key("attention.key_length", "head_dim"), width / heads);
  context = count(file, key("context_length", "max_position_embeddings"));
  window = count(file, key("attention.sliding_window", "sliding_window"), 0);
  epsilon =
      static_cast<f32>(positive(file, key("attention.layer_norm_rms_epsilon", "rms_norm_eps")));
  require(head_dim != 0 && head_dim % 2 == 0 && head_dim <= 256,
          "heads of " + std::to_string(head_dim) + " elements");
  frequencies = is_gguf ? gguf_frequencies(file, head_dim) : hub_frequencies(file, head_dim);
}

std::string Config::name(std::size_t layer, const char* in_gguf, const char* in_hub) const {
  return (is_gguf ? "blk." : "model.layers.") + std::to_string(layer) + '.' +
         (is_gguf ? in_gguf : in_hub) + ".weight";
}

} // namespace llm
