// Estimates the time of a matmul, to choose its tiles and to split K. The unit is one multiply-add
// of 16-bit operands on one multiprocessor of an H100, which does 4,096 of them in a cycle.

#include "stdlib/matmul/problem.hpp"

namespace cube::detail {
namespace {

/// To bring one element of an operand to a tile.
constexpr double tile_read = 48;
/// To read a byte from memory at 3,000 GB/s, which takes three quarters of the multiprocessors.
constexpr double memory_read = 2.3;
constexpr double saturating_share = 0.75;
/// The kernel that adds the parts takes 2 us to start, and waits for each part's sums in turn.
constexpr double adding_start = 14e6;
constexpr double adding_part = 4e5;
/// To write one part's sum to the L2 cache, and to read it again.
constexpr double adding_sum = 13;

bool has_split(const MatmulConfig& config) {
  return config.kernel == MatmulKernel::hopper || config.kernel == MatmulKernel::tiled;
}

/// Vulkan and `check` do not count their multiprocessors.
std::size_t processors_for(const MatmulConfig& config, const Features& features) {
  return features.compute_capability == 0 && has_split(config) ? 64 : features.processors;
}

bool can_split(const Problem& problem, const MatmulConfig& config) {
  return has_split(config) && !problem.weights.view && !problem.weights.ends &&
         !problem.step_scales;
}

struct Estimate {
  double time;
  std::size_t parts;
};

Estimate estimate(const Problem& problem, const MatmulConfig& config,
                  const std::pair<std::size_t, std::size_t>& batches_and_rows,
                  const Features& features) {
  const auto real = [](std::size_t number) { return static_cast<double>(number); };
  const auto [batches, rows] = batches_and_rows;
  const std::size_t columns = problem.c.length;
  const std::size_t processors = processors_for(config, features);
  const std::size_t cluster = config.kernel == MatmulKernel::hopper ? config.split : 1;
  const std::size_t tiles = batches * divide_up(rows, config.rows * cluster) * cluster *
                            divide_up(columns, config.columns);
  const double line_bytes = real(std::max<std::size_t>(problem.k(), 1) * size_of(problem.a.type));
  const double tile_time =
      (config.rows * config.columns + tile_read * (config.rows + config.columns)) * line_bytes / 2;
  const auto busiest = [&](std::size_t parts) {
    return real(divide_up(tiles * parts, processors)) * tile_time / real(parts);
  };
  if (!can_split(problem, config)) return {busiest(1), 1};

  const double operand_time = memory_read * real(batches * (rows + columns)) * line_bytes;
  const double sums = real(batches * rows * columns);
  const auto in = [&](std::size_t parts) -> Estimate {
    const double idle = std::max(saturating_share * real(processors) / real(tiles * parts), 1.0);
    const double adding =
        parts == 1 ? 0 : adding_start + real(parts) * (adding_part + adding_sum * sums);
    // Of those that wait for memory alike, the one with less to do is better.
    return {std::max(busiest(parts), operand_time * idle) + busiest(parts) / 16 + adding, parts};
  };
  Estimate best = in(1);
  for (std::size_t parts = processors / tiles; parts > 1; parts /= 2) {
    const bool is_exact = problem.k() <= std::max(most_k_at_once, parts * part_k);
    if (const Estimate split = in(parts); is_exact && split.time < best.time) best = split;
  }
  return best;
}

} // namespace

std::vector<MatmulConfig> fastest_first(std::vector<MatmulConfig> configs, const Problem& problem,
                                        const std::pair<std::size_t, std::size_t>& batches_and_rows,
                                        const Features& features) {
  // Of equal ones, the larger cluster reads less.
  std::vector<std::pair<std::tuple<double, u32, u32>, MatmulConfig>> rated;
  rated.reserve(configs.size());
  for (const MatmulConfig& config : configs) {
    const double time = estimate(problem, config, batches_and_rows, features).time;
    rated.push_back({{time, ~config.split, config.rows}, config});
  }
  std::ranges::sort(rated, [](const auto& a, const auto& b) { return a.first < b.first; });
  for (std::size_t i = 0; i < rated.size(); ++i) configs[i] = rated[i].second;
  return configs;
}

std::size_t parts_for(const Problem& problem, const MatmulConfig& config,
                      const Features& features) {
  if (!can_split(problem, config)) return 1;
  return estimate(problem, config, problem.even_batches(), features).parts;
}

} // namespace cube::detail
