#pragma once

// What a model's file says about its architecture, in GGUF's words or in Transformers'.

#include <cube/cube.hpp>

namespace llm {

struct Config {
  /// Throws unless the file has a Llama model.
  explicit Config(const cube::ModelFile& file);

  /// The name of a layer's weights, given as each kind of file has it.
  [[nodiscard]] std::string name(std::size_t layer, const char* in_gguf, const char* in_hub) const;

  bool is_gguf;
  std::size_t layers;
  std::size_t width;
  std::size_t hidden;
  std::size_t heads;
  std::size_t key_heads;
  std::size_t head_dim;
  /// The longest context that it was trained for.
  std::size_t context;
  /// How far a token looks back; 0 is no limit.
  std::size_t window;
  cube::f32 epsilon;
  /// The angle by which each pair of a head turns from one position to the next.
  std::vector<cube::f64> frequencies;
};

} // namespace llm
