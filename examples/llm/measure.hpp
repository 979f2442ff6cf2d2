#pragma once

// What checks and times a model. Each prints one object of JSON.

#include "sequence.hpp"

#include <chrono>

namespace llm {

class Stopwatch {
public:
  /// The seconds since it was made, or last asked.
  double lap() {
    const auto now = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(now - std::exchange(last_, now)).count();
  }

private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

/// Appends the first half of the tokens at once, and the others one by one. `path` gets a row of
/// `f32` for each.
void write_logits(Sequence& sequence, const Tokens& tokens, const std::filesystem::path& path);

/// As llama-perplexity: of the second half of each 512 tokens, whose first is replaced by `first`.
void print_perplexity(Sequence& sequence, const Tokens& tokens, std::optional<cube::u32> first);

/// As llama-bench: a prompt of 512 random tokens, and 128 steps after `depth` of them. Each time is
/// the median of three.
void print_speed(Sequence& sequence, std::size_t vocabulary, std::size_t depth);

} // namespace llm
