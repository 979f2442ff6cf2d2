#pragma once

// What the kernel `staged` and the choice of its configurations share.

#include "stdlib/matmul/weights.hpp"

namespace cube::detail {

/// Copies are of vectors of so many bytes.
inline constexpr u32 vector_bytes = 16;
/// `cp.async` fetches a sector twice unless it lands on a multiple of this.
inline constexpr u32 sector_bytes = 32;

/// How a cube divides its work and its shared memory, whose sizes count vectors.
struct StagedLayout {
  StagedLayout(const MatmulConfig& config, const StagedForm& form, std::size_t k,
               std::size_t most_bytes);

  [[nodiscard]] u32 left_step() const { return rows * 4 * span; }
  /// The stages of the left operand, and a span of zeros.
  [[nodiscard]] u32 left_size() const { return left_steps * left_step() + std::max(span, 8U); }
  /// Of a vector of the left operand in its step. Spans that are read at once lie in different
  /// banks.
  [[nodiscard]] Var<u32> left_place(const Var<u32>& row, const Var<u32>& vector) const {
    const Var<u32> key = (vector / span + row % 2 * 4) / (8 / std::min(span, 8U));
    return row * (4 * span) + (vector ^ key);
  }

  u32 rows;
  u32 span;
  /// The planes that have the same steps, and the tiles of 16 columns that each takes in turn.
  u32 groups;
  u32 turns;
  /// The steps of K, and those of one part.
  u32 steps;
  u32 share;
  /// Of each row of weights in each step, from the start of a sector on.
  u32 copied;
  u32 weight_row;
  /// Whether all of the part's left operand stays in shared memory. Else it has stages too.
  bool holds_left;
  u32 left_steps;
  std::size_t shared_bytes;
};

/// The left operand, as one matrix.
Lines left_rows(const Problem& problem);
/// Nothing if the right operand cannot be staged.
std::optional<StagedRows> staged_rows_of(const Problem& problem);

const char* staged_obstacle(const Problem& problem, const MatmulConfig& config,
                            const Features& features);
std::vector<MatmulConfig> staged_configs(const Problem& problem, const Features& features);

} // namespace cube::detail
