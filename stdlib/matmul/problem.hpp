#pragma once

// A batch of matmuls, as the kernels take it.

#include "stdlib/shapes.hpp"
#include "stdlib/tile/output.hpp"

#include <cube/stdlib/matmul_parts.hpp>

namespace cube::detail {

struct Problem {
  Lines a;
  Lines b;
  Lines c;
  /// If it has a view, that stands for the bytes and strides of `b`.
  const AnyOperand& weights;
  const AnyEpilogue* epilogue;
  /// The number of batches before these, for the epilogue.
  std::size_t first_batch;

  /// A problem is the argument for its `Output`.
  operator OutputArgument() const { return {c, epilogue, first_batch}; }

  [[nodiscard]] std::size_t all_rows() const { return c.batches * c.count; }
  [[nodiscard]] std::size_t k() const { return a.length; }
  /// Whether floats that are narrower than the output are summed as `f64`.
  [[nodiscard]] bool has_wide_sums() const { return c.type == DType::f64 && a.type != DType::i8; }
  /// Whether `plain` and `blocked` sum in parts, and carry what the rounding of each loses into the
  /// next. Else they keep one running sum.
  [[nodiscard]] bool sums_in_parts() const { return k() > 4096 && a.type != DType::i8; }
};

/// Checks a matmul, and cuts it into problems whose batches have one stride. It calls `visit` with
/// each until that gives false.
void for_each_problem(const AnyMatrix& a, const AnyOperand& b, const AnyMatrix& c,
                      const AnyEpilogue* epilogue,
                      const std::function<bool(const Problem&)>& visit);

/// The terms in each part of `sums_in_parts` have so many bytes.
inline constexpr u32 sum_part_bytes = 1024;

/// Past this K, an accumulator of the tensor cores drifts, and an `i32` may wrap.
inline constexpr std::size_t most_k_at_once = 65536;

/// Computes a deeper problem in parts, each by `run_part`, and adds those exactly.
void run_in_parts(const Stream& stream, const Problem& problem,
                  const std::function<void(const Problem&)>& run_part);

/// Calls `use` with zeros of the operands' type and of the sums'.
template <class Use>
void with_sum_type(const Problem& problem, Use use) {
  dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T zero) {
    if constexpr (std::is_same_v<SumOf<T>, f32>) {
      if (problem.has_wide_sums()) return use(zero, f64());
    }
    use(zero, SumOf<T>());
  });
}

/// One way to compute a matmul.
struct Method {
  /// Why it cannot compute the problem, with this configuration; null if it can.
  const char* (*obstacle)(const Problem& problem, const MatmulConfig& config,
                          const Features& features);
  /// Good configurations, the best guess first. Some may meet an obstacle.
  std::vector<MatmulConfig> (*configs)(const Problem& problem, const Features& features);
  void (*run)(const Stream& stream, const Problem& problem, const MatmulConfig& config);
};

extern const Method plain_method;
extern const Method blocked_method;
extern const Method tiled_method;
extern const Method hopper_method;
extern const Method few_rows_method;
extern const Method hopper_weights_method;
extern const Method hopper_few_rows_method;

/// The operands that compute the same as `a` and `b`, which is all of `weights`, by a faster path.
/// Unless it `fills` it, a new left operand has only its shape and strides.
std::pair<AnyMatrix, AnyOperand> unwrapped(const Stream& stream, const AnyMatrix& a,
                                           const AnyOperand& b, const WeightTensor& weights,
                                           bool fills);

inline bool is_power_within(u32 number, u32 least, u32 most) {
  return std::has_single_bit(number) && least <= number && number <= most;
}

/// Sorts by the time that the busiest multiprocessor takes, to multiply its tiles and to read
/// their operands.
inline std::vector<MatmulConfig> fastest_first(std::vector<MatmulConfig> configs,
                                               std::size_t batches, std::size_t rows,
                                               std::size_t columns, const Features& features) {
  constexpr std::size_t reading = 48;
  const auto cost = [&](const MatmulConfig& config) {
    const std::size_t tiles = batches * divide_up(rows, std::size_t{config.rows} * config.split) *
                              config.split * divide_up(columns, config.columns);
    const std::size_t each =
        std::size_t{config.rows} * config.columns + reading * (config.rows + config.columns);
    // Of equal ones, the larger cluster reads less.
    return std::tuple(divide_up(tiles, features.processors) * each, ~config.split, config.rows);
  };
  std::vector<std::pair<decltype(cost({})), MatmulConfig>> rated;
  rated.reserve(configs.size());
  for (const MatmulConfig& config : configs) rated.emplace_back(cost(config), config);
  std::ranges::sort(rated, [](const auto& a, const auto& b) { return a.first < b.first; });
  for (std::size_t i = 0; i < rated.size(); ++i) configs[i] = rated[i].second;
  return configs;
}

} // namespace cube::detail
