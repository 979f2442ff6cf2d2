#include "stdlib/clusters.hpp"
#include "stdlib/matmul/staged.hpp"
#include "stdlib/remembered.hpp"

namespace cube::detail {
namespace {

constexpr u32 most_columns = 1024;

bool has_vectors(const Buffer<u8>& bytes, std::size_t sizes) {
  return (memory_of(bytes).address | sizes) % vector_bytes == 0;
}

/// Whether the rows of all batches are whole vectors, and lie evenly apart.
bool has_vector_rows(const Lines& lines, bool is_shared) {
  const bool is_even =
      lines.batches == 1 || lines.batch_stride == (is_shared ? 0 : lines.count * lines.line_stride);
  return size_of(lines.type) == 2 && lines.element_stride == 1 && is_even &&
         has_vectors(lines.bytes, 2 * (lines.length | lines.line_stride));
}

/// In microseconds, of one of so many `cubes` that run together. In a round each plane takes a
/// step. The figures are fitted to an H100.
double cube_time(const MatmulConfig& config, const StagedLayout& layout, const StagedForm& form,
                 bool decodes, std::size_t cubes) {
  constexpr double device_bytes = 3.2e6;
  constexpr double processor_bytes = 7e4;
  constexpr double latency = 0.8;
  constexpr double planes_to_fill_a_scheduler = 3.2;
  const double weights = 1.0 * config.columns * layout.share * form.step_bytes();
  const double left = 1.0 * layout.share * layout.left_step() * vector_bytes *
                      (layout.holds_left ? 1 : layout.turns);
  const double loading = std::max(weights * static_cast<double>(cubes) / device_bytes,
                                  (weights + left) / processor_bytes);

  const double decoding = decodes ? std::max(form.span / 330.0, form.step_bytes() / 740.0) : 0.09;
  const double step = decoding * (config.rows > 8 ? 1.3 : 1) + (layout.holds_left ? 0 : 0.1);
  const u32 active =
      std::min(layout.groups, config.columns / 16) * std::min(config.split, layout.share);
  const double round = step * std::max(std::ceil(active / 4.0), planes_to_fill_a_scheduler);
  const double rounds = layout.turns * std::ceil(1.0 * layout.share / config.split);
  const double computing = rounds * std::max(round, (round + latency) / config.stages);
  // What is under way lands at about the same time, and is only then decoded.
  const double draining = step * active / 4 * std::min<double>(config.stages, rounds);

  const double sums = config.rows * config.columns / 1024.0;
  return std::hypot(loading, computing) + draining +
         (config.parts > 1 ? 0.6 + 0.75 * sums : 0.3 * sums);
}

/// All that the choice depends on.
struct Job {
  bool operator==(const Job&) const = default;

  u32 rows;
  /// Of 16 columns, in each of the `matrices`.
  std::size_t tiles;
  std::size_t matrices;
  std::size_t k;
  StagedForm form;
  bool decodes;
  bool has_parts;
  std::size_t processors;
  std::size_t shared_bytes;
};

/// One cube stays on each multiprocessor, so that it sets itself up once and its loads never pause.
std::vector<MatmulConfig> best_configs(const Job& job) {
  const auto& [rows, tiles, matrices, k, form, decodes, has_parts, processors, shared_bytes] = job;
  std::vector<std::pair<double, MatmulConfig>> rated;
  for (const u32 parts : {1U, 2U, 4U, 8U}) {
    if (parts > 1 && !has_parts) break;
    const std::size_t room =
        std::max<std::size_t>(usable_by_clusters(processors, parts) / parts, 1);
    const std::size_t most_tiles = std::min(most_columns, 4096 / rows) / 16;
    const std::size_t each = std::min(
        divide_up(tiles * matrices, divide_up(tiles * matrices, room * most_tiles) * room), tiles);
    const std::size_t clusters = divide_up(tiles, each) * matrices;
    // Lookups in a table take more registers than 16 planes have.
    for (u32 planes = 4; planes <= (form.table_bytes != 0 ? 12 : 16); planes += 2) {
      for (u32 split = 1; split <= planes; ++split) {
        if (planes % split != 0 || (planes / split > each && split > 1)) continue;
        for (const u32 stages : {decodes ? 2U : 3U, 1U}) {
          const MatmulConfig config{MatmulKernel::staged,
                                    rows,
                                    static_cast<u32>(16 * each),
                                    planes,
                                    stages,
                                    1,
                                    split,
                                    parts};
          const StagedLayout layout(config, form, k, shared_bytes);
          if (layout.shared_bytes > shared_bytes) continue;
          const double time =
              cube_time(config, layout, form, decodes, std::min(clusters, room) * parts);
          // One stage overlaps nothing within a plane, and is for when no more fit.
          rated.emplace_back(static_cast<double>(divide_up(clusters, room)) * time *
                                 (stages == 1 ? 1.3 : 1),
                             config);
          break;
        }
      }
    }
  }
  // Of equal ones, more planes wait less.
  const auto order = [](const auto& one) {
    return std::tuple(one.first, ~one.second.planes, one.second.split, one.second.parts);
  };
  std::ranges::sort(rated, {}, order);
  std::vector<MatmulConfig> best;
  for (std::size_t i = 0; i < std::min<std::size_t>(rated.size(), 6); ++i)
    best.push_back(rated[i].second);
  return best;
}

} // namespace

StagedLayout::StagedLayout(const MatmulConfig& config, const StagedForm& form, std::size_t k,
                           std::size_t most_bytes)
    : rows(config.rows), span(form.span / 8), groups(config.planes / config.split),
      turns(static_cast<u32>(divide_up(config.columns / 16, groups))),
      steps(static_cast<u32>(divide_up(k, std::size_t{4} * form.span))),
      share(static_cast<u32>(divide_up(steps, config.parts))) {
  // A run that is not aligned is read with the word after it.
  const u32 beyond = std::gcd(form.alignment, form.piece_bytes) < 4 ? 2 : 0;
  copied = static_cast<u32>(
      divide_up(sector_bytes - form.alignment + form.step_bytes() + beyond, vector_bytes));
  // An odd number of sectors, so that neighbouring rows start in different banks.
  weight_row = (copied + 1) / 4 * 4 + 2;
  const auto bytes_with = [&](u32 count) {
    constexpr std::size_t small_arrays = 3072;
    left_steps = count;
    const std::size_t weights = std::size_t{config.planes} * config.stages * 16 * weight_row;
    return shared_bytes = (weights + left_size()) * vector_bytes +
                          PartialSums::size(config) * sizeof(f32) + form.table_bytes + small_arrays;
  };
  holds_left = bytes_with(share) <= most_bytes;
  if (!holds_left) bytes_with(config.stages * config.split);
}

Lines left_rows(const Problem& problem) {
  Lines a = problem.a;
  if (a.count == 1) a.line_stride = a.batch_stride;
  return a;
}

std::optional<StagedRows> staged_rows_of(const Problem& problem) {
  const Lines& b = problem.b;
  if (problem.weights.view) {
    auto rows =
        obstacle_to_weights(problem) == nullptr ? staged_rows(problem.weights) : std::nullopt;
    return rows && has_vectors(rows->bytes, rows->bytes.size()) ? rows : std::nullopt;
  }
  if (!has_vector_rows(b, !problem.weights.ends)) return std::nullopt;
  const auto alignment = static_cast<u32>(std::gcd<std::size_t>(2 * b.line_stride, sector_bytes));
  return StagedRows{b.bytes, 2 * b.line_stride, 2 * b.length, {32, 32, 64, alignment, 0}};
}

const char* staged_obstacle(const Problem& problem, const MatmulConfig& config,
                            const Features& features) {
  if (!features.async_loads || features.plane_dim != 32)
    return "the device lacks the feature async_loads";
  if (problem.a.patches != nullptr ||
      !has_vector_rows(left_rows(problem), problem.weights.ends.has_value()))
    return "it takes a left operand of f16 or bf16, whose rows are multiples of 16 bytes";
  if (!is_power_within(config.rows, 1, 32) || config.rows < problem.all_rows())
    return "its rows are a power of 2 up to 32, and no fewer than the output's";
  const std::optional<StagedRows> b = staged_rows_of(problem);
  if (!b || problem.k() == 0 || problem.k() > most_k_at_once || problem.c.length > INT32_MAX)
    return "it takes one matrix of transposed weights in a whole number of 16 bytes, with a K of "
           "up to 65536";
  if (config.planes < 1 || config.planes > 16 || config.split < 1 ||
      config.planes % config.split != 0)
    return "it has up to 16 planes, a multiple of its split";
  if (config.columns == 0 || config.columns % 16 != 0 || config.columns > most_columns)
    return "its columns are a multiple of 16 up to 1024";
  if (config.parts < 1 || config.parts > (features.clusters && !problem.weights.ends ? 8 : 1))
    return "it has 1 to 8 parts, and only 1 with groups or on a device without clusters";
  if (config.stages < 1 || config.stages > 8 ||
      StagedLayout(config, b->form, problem.k(), features.max_shared_bytes).shared_bytes >
          features.max_shared_bytes)
    return "it has 1 to 8 stages, which must fit shared memory";
  return nullptr;
}

std::vector<MatmulConfig> staged_configs(const Problem& problem, const Features& features) {
  const std::optional<StagedRows> b =
      problem.all_rows() <= 32 ? staged_rows_of(problem) : std::nullopt;
  if (!b || !features.async_loads || problem.k() == 0 || problem.k() > most_k_at_once) return {};
  return remembered<best_configs>(
      Job{.rows = static_cast<u32>(std::bit_ceil(problem.all_rows())),
          .tiles = divide_up(problem.c.length, 16),
          .matrices = problem.weights.ends ? problem.even_batches().first : 1,
          .k = problem.k(),
          .form = b->form,
          .decodes = problem.weights.view != nullptr,
          .has_parts = features.clusters && !problem.weights.ends,
          .processors = features.processors,
          .shared_bytes = features.max_shared_bytes});
}

} // namespace cube::detail
