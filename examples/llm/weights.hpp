#pragma once

#include "config.hpp"
#include "ranks.hpp"

namespace llm {

/// Weights that give so many columns of an output.
struct Part {
  cube::WeightTensor weights;
  std::size_t columns;
};

/// Each matrix is outputs x inputs, in any format. Each rank has an equal run of its rows, or all.
struct Layer {
  cube::Buffer<cube::f32> attention_norm;
  /// The rows for the queries, the keys and the values, in as few matrices as their formats allow.
  std::vector<Part> attention_input;
  cube::WeightTensor out;
  cube::Buffer<cube::f32> feed_norm;
  /// The rows of the gate and of `up` in turn; or only the gate, if their formats differ.
  cube::WeightTensor gate;
  std::optional<cube::WeightTensor> up;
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
