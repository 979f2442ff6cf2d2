// Estimates the time of a matmul in microseconds, to choose its kernel and its tiles, and to split
// K. The numbers are a fit to 2,900 timings on an H200 of the Hopper kernels' configurations, for
// 48 to 2,048 rows by 13 matrices of real models. Other kernels only compare among themselves.

#include "stdlib/matmul/problem.hpp"
#include "stdlib/tile/weights.hpp"

#include <cmath>

namespace cube::detail {
namespace {

/// For 64 of K in 16 bits: to multiply 128 x 256, and to bring its operands.
constexpr double multiplying = 0.60;
constexpr double bringing = 0.37;
/// To write 128 x 256 sums.
constexpr double writing = 1.5;
constexpr double bytes_per_microsecond = 3.4e6;
/// The kernel that adds the parts, and each of their sums.
constexpr double adding_start = 2;
constexpr double adding_sum = 1.8e-6;
constexpr double adding_part = 0.03;

double real(std::size_t number) { return static_cast<double>(number); }

/// Of two things that go on at once.
double overlapped(double first, double second) {
  return std::sqrt(std::hypot(first * first, second * second));
}

bool is_for_tensor_cores(const MatmulConfig& config) {
  return config.kernel != MatmulKernel::plain && config.kernel != MatmulKernel::blocked;
}

/// Vulkan and `check` do not count their multiprocessors.
std::size_t processors_for(const MatmulConfig& config, const Features& features) {
  return features.compute_capability == 0 && is_for_tensor_cores(config) ? 64 : features.processors;
}

/// What `hopper_weights` takes to decode a step. Fields that are not aligned take many loads.
double decoding(const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  if (reading == Reading::scheme) return 0.5;
  const bool is_bulky = !weights.blocks || (weights.blocks->format.values > 64 &&
                                            weights.blocks->format.bytes % 4 != 0);
  return is_bulky ? 1.3 : 0.7;
}

double tile_time(const Problem& problem, const MatmulConfig& config) {
  const double area = config.rows * config.columns / 32768.0;
  const double edges = (config.rows + config.columns) / 384.0;
  const std::size_t k = divide_up(problem.k(), config.parts);
  if (config.kernel == MatmulKernel::hopper_weights)
    return real(divide_up(k, weight_step)) *
               (0.73 * config.rows / 256 + decoding(problem.weights)) +
           2.5 * area;
  const double steps = real(std::max<std::size_t>(k, 1) * size_of(problem.a.type)) / 128;
  if (config.kernel != MatmulKernel::hopper) return steps * (area + 0.56 * edges);
  return std::ceil(steps) * overlapped(multiplying * area, bringing * edges) + 0.2 + writing * area;
}

/// The batches, and the rows of each.
std::pair<std::size_t, std::size_t> batches_for(const Problem& problem,
                                                const MatmulConfig& config) {
  if (config.kernel != MatmulKernel::hopper_weights || problem.weights.ends)
    return problem.even_batches();
  return {1, problem.all_rows()};
}

std::size_t tiles_of(const Problem& problem, const MatmulConfig& config) {
  const auto [batches, rows] = batches_for(problem, config);
  const std::size_t cluster = config.kernel == MatmulKernel::hopper ? config.split : 1;
  return batches * divide_up(rows, config.rows * cluster) * cluster *
         divide_up(problem.c.length, config.columns);
}

double time_of(const Problem& problem, const MatmulConfig& config, const Features& features) {
  const std::size_t waves =
      divide_up(tiles_of(problem, config) * config.parts, processors_for(config, features));
  const double busiest = real(waves) * tile_time(problem, config);
  if (!is_for_tensor_cores(config)) return busiest;
  const auto [batches, rows] = batches_for(problem, config);
  const double left = real(batches * rows * problem.k());
  const double right = real(problem.c.length * problem.k());
  double time = 0;
  if (config.kernel == MatmulKernel::hopper_weights) {
    time = busiest + 0.3 + 0.6e-6 * left;
  } else {
    const double bytes = real(size_of(problem.a.type)) * (left + real(batches) * right);
    time = overlapped(busiest, bytes / bytes_per_microsecond);
    if (problem.weights.view) time += 0.9 + 0.9e-6 * right;
  }
  if (config.parts == 1) return time;
  return time + adding_start +
         config.parts * (adding_part + adding_sum * real(batches * rows * problem.c.length));
}

/// Sets the best parts, and gives their time.
double choose_parts(const Problem& problem, MatmulConfig& config, const Features& features) {
  double least = time_of(problem, config, features);
  const std::size_t tiles = std::max<std::size_t>(tiles_of(problem, config), 1);
  const std::size_t filling = processors_for(config, features) / tiles;
  MatmulConfig split = config;
  for (const std::size_t parts : {filling / 4, filling / 2, filling - 1, filling,
                                  2 * processors_for(config, features) / tiles}) {
    split.parts = static_cast<u32>(parts);
    if (parts < 2 || obstacle_to_parts(problem, split) != nullptr) continue;
    if (const double time = time_of(problem, split, features); time < least) {
      least = time;
      config = split;
    }
  }
  return least;
}

} // namespace

const char* obstacle_to_parts(const Problem& problem, const MatmulConfig& config) {
  if (config.parts == 1) return nullptr;
  const bool reads_weights = config.kernel == MatmulKernel::hopper_weights;
  if (!reads_weights && config.kernel != MatmulKernel::hopper &&
      (config.kernel != MatmulKernel::tiled || problem.weights.view))
    return "only hopper, hopper_weights and staged have parts, and tiled for tensors";
  if (problem.weights.ends || problem.step_scales || (reads_weights && problem.c.batches != 1))
    return "it has no parts with groups or with scales along K, nor for batches by weights";
  const std::size_t steps = divide_up(problem.k(), weight_step);
  if (config.parts == 0 || config.parts > 1024 ||
      (reads_weights && (config.parts - 1) * divide_up(steps, config.parts) >= steps))
    return "it has 1 to 1024 parts, and for hopper_weights none of them empty";
  if (problem.k() > std::max(most_k_at_once, config.parts * part_k))
    return "past a K of 65536, its parts have up to 16384 each";
  return nullptr;
}

std::vector<MatmulConfig> fastest_first(const std::vector<MatmulConfig>& configs,
                                        const Problem& problem, const Features& features) {
  // Of equal ones, the larger cluster reads less.
  std::vector<std::pair<std::tuple<double, u32, u32>, MatmulConfig>> rated;
  rated.reserve(configs.size());
  for (MatmulConfig config : configs) {
    const double time = choose_parts(problem, config, features);
    rated.push_back({{time, ~config.split, config.rows}, config});
  }
  std::ranges::sort(rated, [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<MatmulConfig> sorted;
  sorted.reserve(rated.size());
  for (const auto& each : rated) sorted.push_back(each.second);
  return sorted;
}

} // namespace cube::detail
