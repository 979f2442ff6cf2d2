// Estimates the time of a matmul in microseconds, to choose its kernel and its tiles, and to split
// K. The numbers are a fit to 2,900 timings on an H200 of the Hopper kernels' configurations, for
// 48 to 2,048 rows by 13 matrices of real models. Other kernels only compare among themselves.

#include "stdlib/matmul/problem.hpp"
#include "stdlib/remembered.hpp"
#include "stdlib/tile/weights.hpp"

#include <cmath>

namespace cube::detail {
namespace {

/// For 64 of K in 16 bits: to multiply 128 x 256, and to bring its operands.
constexpr double multiplying = 0.60;
constexpr double bringing = 0.37;
/// To write 128 x 256 sums.
constexpr double writing = 1.5;
/// The same where a tile's rows are not whole runs of 128 bytes.
constexpr double writing_pieces = 5.6;
/// A cluster with a cube past the last row takes so many times as long.
constexpr double lopsided = 1.02;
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

/// What `hopper_weights` takes to decode a step. Fields that are not aligned take many loads.
double decoding(const AnyOperand& weights) {
  const Reading reading = reading_for(weights);
  if (reading == Reading::scheme) return 0.5;
  const bool is_bulky = !weights.blocks || (weights.blocks->format.values > 64 &&
                                            weights.blocks->format.bytes % 4 != 0);
  return is_bulky ? 1.3 : 0.7;
}

/// All that an estimate depends on.
struct Job {
  Job(const Problem& problem, const Features& features)
      : even_batches(problem.even_batches()), batches(problem.c.batches),
        all_rows(problem.all_rows()), columns(problem.c.length), k(problem.k()),
        operand_bytes(size_of(problem.a.type)), output_bytes(size_of(problem.c.type)),
        sums_for_each(problem.takes_two() ? 2 : 1), processors(features.processors),
        decoding_time(problem.weights.view ? decoding(problem.weights) : 0),
        counts_processors(features.compute_capability != 0),
        has_view(problem.weights.view != nullptr), has_groups(problem.weights.ends.has_value()),
        has_step_scales(problem.step_scales.has_value()) {}

  bool operator==(const Job&) const = default;

  std::pair<std::size_t, std::size_t> even_batches;
  std::size_t batches;
  std::size_t all_rows;
  std::size_t columns;
  std::size_t k;
  std::size_t operand_bytes;
  std::size_t output_bytes;
  std::size_t sums_for_each;
  std::size_t processors;
  double decoding_time;
  /// Vulkan and `check` do not.
  bool counts_processors;
  bool has_view;
  bool has_groups;
  bool has_step_scales;
};

std::size_t processors_for(const Job& job, const MatmulConfig& config) {
  return !job.counts_processors && is_for_tensor_cores(config) ? 64 : job.processors;
}

double tile_time(const Job& job, const MatmulConfig& config) {
  const double area = config.rows * config.columns / 32768.0;
  const double edges = (config.rows + config.columns) / 384.0;
  const std::size_t k = divide_up(job.k, config.parts);
  if (config.kernel == MatmulKernel::hopper_weights)
    return real(divide_up(k, weight_step)) * (0.73 * config.rows / 256 + job.decoding_time) +
           2.5 * area;
  const double steps = real(std::max<std::size_t>(k, 1) * job.operand_bytes) / 128;
  if (config.kernel != MatmulKernel::hopper) return steps * (area + 0.56 * edges);
  const bool has_pieces =
      config.parts == 1 && config.columns / job.sums_for_each * job.output_bytes % 128 != 0;
  return std::ceil(steps) * overlapped(multiplying * area, bringing * edges) + 0.2 +
         (has_pieces ? writing_pieces : writing) * area;
}

/// The batches, and the rows of each.
std::pair<std::size_t, std::size_t> batches_for(const Job& job, const MatmulConfig& config) {
  if (config.kernel != MatmulKernel::hopper_weights || job.has_groups) return job.even_batches;
  return {1, job.all_rows};
}

std::size_t cluster_of(const MatmulConfig& config) {
  return config.kernel == MatmulKernel::hopper ? config.split : 1;
}

std::size_t tiles_of(const Job& job, const MatmulConfig& config) {
  const auto [batches, rows] = batches_for(job, config);
  const std::size_t cluster = cluster_of(config);
  return batches * divide_up(rows, config.rows * cluster) * cluster *
         divide_up(job.columns, config.columns);
}

double time_of(const Job& job, const MatmulConfig& config) {
  const std::size_t waves =
      divide_up(tiles_of(job, config) * config.parts, processors_for(job, config));
  const double busiest = real(waves) * tile_time(job, config);
  if (!is_for_tensor_cores(config)) return busiest;
  const auto [batches, rows] = batches_for(job, config);
  const double left = real(batches * rows * job.k);
  const double right = real(job.columns * job.k);
  double time = 0;
  if (config.kernel == MatmulKernel::hopper_weights) {
    time = busiest + 0.3 + 0.6e-6 * left;
  } else {
    const double bytes = real(job.operand_bytes) * (left + real(batches) * right);
    time = overlapped(busiest, bytes / bytes_per_microsecond);
    if (divide_up(rows, config.rows) % cluster_of(config) != 0) time *= lopsided;
    if (job.has_view) time += 0.9 + 0.9e-6 * right;
  }
  if (config.parts == 1) return time;
  return time + adding_start +
         config.parts * (adding_part + adding_sum * real(batches * rows * job.columns));
}

const char* obstacle_to_parts(const Job& job, const MatmulConfig& config) {
  const bool reads_weights = config.kernel == MatmulKernel::hopper_weights;
  if (!reads_weights && config.kernel != MatmulKernel::hopper &&
      (config.kernel != MatmulKernel::tiled || job.has_view))
    return "only hopper, hopper_weights and staged have parts, and tiled for tensors";
  if (job.has_groups || job.has_step_scales || (reads_weights && job.batches != 1))
    return "it has no parts with groups or with scales along K, nor for batches by weights";
  const std::size_t steps = divide_up(job.k, weight_step);
  if (config.parts == 0 || config.parts > 1024 ||
      (reads_weights && (config.parts - 1) * divide_up(steps, config.parts) >= steps))
    return "it has 1 to 1024 parts, and for hopper_weights none of them empty";
  if (job.k > std::max(most_k_at_once, config.parts * part_k))
    return "past a K of 65536, its parts have up to 16384 each";
  return nullptr;
}

/// Sets the best parts, and gives their time.
double choose_parts(const Job& job, MatmulConfig& config) {
  double least = time_of(job, config);
  const std::size_t tiles = std::max<std::size_t>(tiles_of(job, config), 1);
  const std::size_t filling = processors_for(job, config) / tiles;
  MatmulConfig split = config;
  for (const std::size_t parts :
       {filling / 4, filling / 2, filling - 1, filling, 2 * processors_for(job, config) / tiles}) {
    split.parts = static_cast<u32>(parts);
    if (parts < 2 || obstacle_to_parts(job, split) != nullptr) continue;
    if (const double time = time_of(job, split); time < least) {
      least = time;
      config = split;
    }
  }
  return least;
}

std::vector<MatmulConfig> sorted_by_time(const std::pair<Job, std::vector<MatmulConfig>>& choice) {
  const auto& [job, configs] = choice;
  // Of equal ones, the larger cluster reads less.
  std::vector<std::pair<std::tuple<double, u32, u32, std::size_t>, MatmulConfig>> rated;
  rated.reserve(configs.size());
  for (MatmulConfig config : configs) {
    const double time = choose_parts(job, config);
    rated.push_back({{time, ~config.split, config.rows, rated.size()}, config});
  }
  std::ranges::sort(rated, [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<MatmulConfig> sorted;
  sorted.reserve(rated.size());
  for (const auto& each : rated) sorted.push_back(each.second);
  return sorted;
}

} // namespace

const char* obstacle_to_parts(const Problem& problem, const MatmulConfig& config,
                              const Features& features) {
  return config.parts == 1 ? nullptr : obstacle_to_parts(Job(problem, features), config);
}

std::vector<MatmulConfig> fastest_first(std::vector<MatmulConfig> configs, const Problem& problem,
                                        const Features& features) {
  return remembered<sorted_by_time>(std::pair(Job(problem, features), std::move(configs)));
}

} // namespace cube::detail
