#pragma once

#include "config.hpp"
#include "ranks.hpp"

namespace llm {

/// Each matrix is outputs x inputs, in any format. Each rank has an equal run of its rows, or all.
struct Layer {
  cube::Buffer<cube::f32> attention_norm;
  cube::WeightTensor query;
  cube::WeightTensor key;
  cube::WeightTensor value;
  cube::WeightTensor out;
  cube::Buffer<cube::f32> feed_norm;
  cube::WeightTensor gate;
  cube::WeightTensor up;
  cube::WeightTensor down;
};

struct Weights {
  /// With a `scheme`, the layers' matrices are quantized. It reports each layer to `progress`.
  Weights(const Ranks& ranks, const cube::ModelFile& file,
          const std::optional<cube::QuantScheme>& scheme,
          const std::function<void(std::size_t done, std::size_t all)>& progress);

  [[nodiscard]] std::size_t vocabulary() const { return embeddings.shape()[0]; }

  Config config;
  cube::WeightTensor embeddings;
  std::vector<Layer> layers;
  cube::Buffer<cube::f32> last_norm;
  cube::WeightTensor output;
};

} // namespace llm
