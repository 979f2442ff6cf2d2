#include "weights.hpp"

namespace llm {

using namespace cube;

namespace {

std::string text_of(const Shape& shape) {
  std::string text;
  for (const std::size_t size : shape) text += (text.empty() ? "" : " x ") + std::to_string(size);
  return text;
}

/// This rank's rows; or all, if they cannot be shared equally, in pairs.
WeightTensor share_of(const Ranks& ranks, const WeightTensor& weights) {
  const Communicator& all = ranks.all();
  const std::size_t each = weights.shape()[0] / all.ranks();
  if (all.ranks() == 1 || weights.shape()[0] % (std::size_t{2} * all.ranks()) != 0) return weights;
  try {
    // Every rank tries the first cut, which may go through rows that share their scales.
    (void)copy_rows(ranks.device(), weights, each, each + 1);
  } catch (const Error&) {
    return weights;
  }
  return copy_rows(ranks.device(), weights, all.rank() * each, (all.rank() + 1) * each);
}

/// What `join` gives; nothing if the formats of its matrices do not allow that.
std::optional<WeightTensor> if_possible(const std::function<WeightTensor()>& join) {
  try {
    return join();
  } catch (const Error&) {
    return std::nullopt;
  }
}

} // namespace

Weights::Weights(const Ranks& ranks, const ModelFile& file,
                 const std::optional<QuantScheme>& scheme,
                 const std::function<void(std::size_t, std::size_t)>& progress)
    : config(file) {
  const Device& device = ranks.device();
  const auto checked = [](const WeightTensor& weights, const std::string& name,
                          const Shape& shape) {
    if (weights.shape() == shape) return weights;
    throw Error(name + " is " + text_of(weights.shape()) + ", but the configuration makes it " +
                text_of(shape));
  };
  const auto norm = [&](const std::string& name) {
    return dequantize(device, checked(file.load(device, name), name, {config.width}));
  };
  const auto matrix = [&](const std::string& name, const Shape& shape) -> WeightTensor {
    WeightTensor weights = checked(file.load(device, name), name, shape);
    if (scheme && weights.size_bytes() < 2 * weights.size())
      throw Error("--quantize takes dense weights, but " + name + " is " + weights.format_name());
    return weights;
  };
  const auto finished = [&](const WeightTensor& weights) {
    return share_of(ranks, scheme ? WeightTensor(quantize(device, weights, *scheme)) : weights);
  };
  const auto stacked = [&](const std::vector<WeightTensor>& matrices) {
    std::vector<Part> parts;
    for (const WeightTensor& next : matrices) {
      const auto both = parts.empty() ? std::nullopt : if_possible([&] {
        return stack_rows(device, {parts.back().weights, next});
      });
      if (both) parts.pop_back();
      parts.push_back({both.value_or(next), both.value_or(next).shape()[0]});
    }
    for (Part& part : parts) part.weights = finished(part.weights);
    return parts;
  };

  progress(0, config.layers);
  const std::string table = config.is_gguf ? "token_embd.weight" : "model.embed_tokens.weight";
  embeddings = file.load(device, table);
  checked(embeddings, table, {embeddings.shape().empty() ? 1 : vocabulary(), config.width});
  const std::size_t queries = config.heads * config.head_dim;
  const std::size_t keys = config.key_heads * config.head_dim;
  for (std::size_t i = 0; i < config.layers; ++i) {
    const auto gate =
        matrix(config.name(i, "ffn_gate", "mlp.gate_proj"), {config.hidden, config.width});
    const auto up = matrix(config.name(i, "ffn_up", "mlp.up_proj"), {config.hidden, config.width});
    const auto both = if_possible([&] { return interleave_rows(device, gate, up); });
    layers.push_back({
        norm(config.name(i, "attn_norm", "input_layernorm")),
        stacked({matrix(config.name(i, "attn_q", "self_attn.q_proj"), {queries, config.width}),
                 matrix(config.name(i, "attn_k", "self_attn.k_proj"), {keys, config.width}),
                 matrix(config.name(i, "attn_v", "self_attn.v_proj"), {keys, config.width})}),
        finished(
            matrix(config.name(i, "attn_output", "self_attn.o_proj"), {config.width, queries})),
        norm(config.name(i, "ffn_norm", "post_attention_layernorm")),
        finished(both.value_or(gate)),
        both ? std::nullopt : std::optional(finished(up)),
        finished(
            matrix(config.name(i, "ffn_down", "mlp.down_proj"), {config.width, config.hidden})),
    });
    progress(i + 1, config.layers);
  }
  last_norm = norm(config.is_gguf ? "output_norm.weight" : "model.norm.weight");
  // Small models use their embeddings again.
  const std::string head = config.is_gguf ? "output.weight" : "lm_head.weight";
  const bool is_tied = file.metadata().contains("tie_word_embeddings")
                           ? file.flag("tie_word_embeddings")
                           : !file.has_weights(head);
  output = is_tied ? embeddings : checked(file.load(device, head), head, embeddings.shape());
}

} // namespace llm
