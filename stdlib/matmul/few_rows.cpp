// Quantized weights times a few rows, where reading the weights is all that counts. Each plane
// streams some rows of weights, or a share of K, and meets the others only at the end.

#include "stdlib/matmul/weights.hpp"

namespace cube::detail {
namespace {

template <class F>
void few_rows(Slice<const u16> arranged, Weights<F> weights, ExactSums<F> exact, Output out,
              Var<u32> steps, Comptime<MatmulConfig> config, std::optional<TileScheduler> tiles) {
  const auto [kernel, rows, columns, planes, stages, lookahead, split, parts] = *config;
  const u32 groups = planes / split;
  const u32 share = columns / groups;
  const Var<u32> group = plane_pos() % groups;
  const Var<u32> slice = plane_pos() / groups;
  keep_resident(stages);
  Var<usize> first_column = cube_pos() * columns;
  if (tiles) {
    const MatmulPosition tile = group_tile(*tiles);
    out.group.emplace(tile.batch);
    first_column = tile.column;
  }

  std::vector<Var<usize>> lines;
  for (u32 i = 0; i < share; i += 8)
    lines.push_back(weight_row(out, first_column + group * share + unit_pos_plane() / 4 + i));
  WeightQueue<F> queue(*weights, lines, slice, steps, split, lookahead);
  weights->prepare();

  // The accumulator is the output's transpose.
  Matrix<f32> sums(MatrixUse::sums, share, rows);
  queue.for_each([&](const Matrix<F>& left, const Var<u32>& number) {
    Matrix<F> right(MatrixUse::right, left.columns(), sums.columns());
    const u32 vectors = right.size() / 8;
    for (u32 i = 0; i < vectors; ++i)
      right.set(8 * i, arranged.unchecked().as<F>(
                           8)[(Var<usize>(number) * vectors + i) * 32 + unit_pos_plane()]);
    mma(left, right, sums);
  });
  sync_cube();
  const PartialSums partial(config);
  partial.store(sums, slice, group * share);
  partial.write(
      out, [&](const Var<u32>& i) -> Var<usize> { return first_column + i; }, std::nullopt,
      finish_with(*weights, exact));
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (const char* cause = obstacle_to_weights(problem)) return cause;
  if (features.plane_dim != 32 || features.max_shared_bytes < 48 * 1024)
    return "it needs planes of 32 units, and 48 KB of shared memory";
  if (!is_power_within(config.rows, 8, 32) || config.rows < problem.all_rows())
    return "it has 8, 16 or 32 rows, which are all of the output's";
  if (!is_power_within(config.planes, 1, features.max_cube_dim / 32) ||
      !is_power_within(config.split, 1, config.planes))
    return "its planes and its split are powers of 2, and the planes must fit a cube";
  const u32 groups = config.planes / config.split;
  if (!is_power_within(config.columns, 16 * groups, 64 * groups))
    return "each plane has 16, 32 or 64 columns";
  if (config.lookahead < 1 || config.lookahead > 4 || config.stages < 1 ||
      config.stages * config.planes > 32)
    return "its lookahead is 1 to 4, and its resident cubes have 32 planes at most";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& /*features*/) {
  constexpr MatmulKernel kernel = MatmulKernel::few_rows;
  const auto rows =
      static_cast<u32>(std::bit_ceil(std::clamp<std::size_t>(problem.all_rows(), 8, 32)));
  // Long blocks have several fields, and each that is not aligned takes registers for its edges.
  const auto& blocks = problem.weights.blocks;
  const bool is_bulky = blocks && blocks->format.values > 64 && blocks->format.bytes % 4 != 0;
  return {{kernel, rows, 16, 8, rows == 8 && !is_bulky ? 3U : 2U, 1, 8},
          {kernel, rows, 32, 8, 2, 1, 8},
          {kernel, rows, 64, 8, 2, 2, 4}};
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const auto groups = group_schedule(stream, problem, config.rows, config.columns);
  const CubeDim dim{32 * config.planes};
  const Grid grid = groups ? groups->grid(dim)
                           : Grid{CubeCount{divide_up(problem.c.length, config.columns)}, dim};
  dispatch<f16, bf16>(problem.a.type, [&]<class F>(F /*zero*/) {
    launch<few_rows<F>>(stream, grid, arranged(stream, problem, config.rows), problem.weights,
                        problem, problem, divide_up(problem.k(), weight_step), config, groups);
  });
}

} // namespace

const Method few_rows_method{obstacle, configs, run};

} // namespace cube::detail
