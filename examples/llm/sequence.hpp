#pragma once

// A sequence of tokens on its way through a model.

#include "weights.hpp"

#include <cube/random.hpp>

namespace llm {

using Tokens = std::vector<cube::u32>;

struct Options {
  /// The most tokens in the sequence.
  std::size_t context = 0;
  /// Whether activations are rounded to 8 bits, in blocks of 32.
  bool rounds_activations = false;
  cube::SampleOptions sampling = {};
  cube::u64 seed = 0;
};

class Sequence {
public:
  /// The ranks and the weights must outlive it.
  Sequence(const Ranks& ranks, const Weights& weights, const Options& options);

  /// Appends tokens, and gives a row of logits for each of the last `wanted`.
  std::vector<cube::f32> logits(std::span<const cube::u32> tokens, std::size_t wanted);
  /// Appends tokens, and draws the next.
  cube::u32 start(std::span<const cube::u32> tokens);
  /// Appends the token that was drawn last, and draws another.
  cube::u32 next();
  void clear();

  [[nodiscard]] bool is_full() const { return size_ == options_.context; }

private:
  /// Counts so many more tokens. Throws if they do not fit.
  void grow(std::size_t count);
  /// Calls `use` with the hidden states of each batch, and the number of tokens after it.
  void append(std::span<const cube::u32> tokens,
              const std::function<void(const cube::Buffer<cube::f32>&, std::size_t)>& use);
  /// Calls `use` with the `rms_norm` of the states, as the input of `project`.
  template <class F>
  void with_norm(const cube::TensorBuffer<cube::f32>& states, const cube::Buffer<cube::f32>& weight,
                 auto use) const;
  /// `output = input * transposed(weights)`. An epilogue takes so many sums for each element, and
  /// also gets the output's elements and width.
  template <class Input, class C, class... Epilogue>
  void project(const Input& input, const cube::WeightTensor& weights,
               const cube::TensorBuffer<C>& output, std::size_t sums_each,
               const Epilogue&... epilogue) const;
  /// Through all layers, with activations of `F` and a cache of `Cached`.
  template <class F, class Cached>
  [[nodiscard]] cube::Buffer<cube::f32> forward(const cube::Buffer<cube::u32>& tokens) const;
  [[nodiscard]] cube::Buffer<cube::f32> forward(const cube::Buffer<cube::u32>& tokens) const;
  [[nodiscard]] cube::TensorBuffer<cube::f32>
  logits_of(const cube::Buffer<cube::f32>& states) const;
  void draw(const cube::Buffer<cube::f32>& states) const;

  cube::Device device_;
  const cube::Communicator& all_;
  const Weights& weights_;
  Options options_;
  cube::DType activations_;
  /// For each layer, its keys and then its values: key heads x context x head dimension.
  std::vector<cube::Buffer<cube::u16>> caches_;
  /// A cosine and a sine for each position and each pair of a head.
  cube::Buffer<cube::f32> rotations_;
  std::size_t size_ = 0;
  // A step reads these on the device, so that one graph serves all steps.
  cube::Buffer<cube::u32> length_;
  cube::Buffer<cube::u64> draws_;
  cube::Buffer<cube::u32> token_;
  std::optional<cube::Graph> step_;
};

} // namespace llm
