// Quantized weights times many rows, on Hopper. Only the left operand of `mma_async` may be in
// registers, so this computes the output's transpose: consumers decode 64 rows of weights to each
// four planes, and a pipeline brings the other operand.

#include "stdlib/matmul/weights.hpp"

#include <cube/stdlib/pipeline.hpp>

namespace cube::detail {
namespace {

constexpr u32 stage_k = weight_step / 2;

template <class F>
void hopper_weights(TileSource<F> arranged, Weights<F> weights, std::optional<ExactSums<F>> exact,
                    Output out, Var<u32> steps, Var<u32> share, Var<u32> tiles_down,
                    Comptime<MatmulConfig> config, Comptime<u32> resident,
                    std::optional<TileScheduler> groups) {
  std::optional<MatmulPosition> tile;
  if (groups) out.group.emplace(tile.emplace(group_tile(*groups)).batch);
  const Var<usize> down = tile ? Var<usize>(tile->row / config->rows) : cube_pos_x() % tiles_down;
  const Var<u32> begin = cast<u32>(cube_pos_y()) * share;
  const Var<u32> end = min(begin + share, steps);
  const Var<usize> top = down * config->rows;
  TilePipeline pipeline(
      2 * (end - begin),
      {.stages = std::min(config->stages, 8U), .held = 2, .resident = resident, .unchecked = true},
      Feed{arranged, [&](const Var<u32>& number) { return TileIndex{down, 2 * begin + number}; }});
  weights->prepare();

  pipeline.run([&] {
    // A unit's two rows of weights are neighbours, so that it can store their sums at once.
    const Var<usize> column = (tile ? tile->column : cube_pos_x() / tiles_down * config->columns) +
                              unit_pos_role() / 4 * 2;
    WeightQueue<F> queue(*weights, {weight_row(out, column), weight_row(out, column + 1)}, begin,
                         end, 1, config->lookahead);
    Matrix<f32> sums(MatrixUse::sums, 16, config->rows);
    queue.for_each([&](const Matrix<F>& left, const Var<u32>& /*number*/) {
      mma_async(left, std::get<0>(pipeline.take()).transposed(), sums);
      mma_wait(sums, 1);
    });
    mma_wait(sums);
    for (u32 i = 0; i < sums.size(); ++i) sums.set(i, weights->scaled(sums.get(i)));
    const auto write = [&] {
      for (u32 i = 0; i < sums.size() / 2; ++i) {
        const u32 upper = i / 2 * 4 + i % 2;
        const Var<usize> row = top + sums.column(upper);
        out.write({sums.get(upper), sums.get(upper + 2)},
                  exact ? out.position(row, column) : MatmulPosition{cube_pos_y(), row, column});
      }
    };
    if (!exact) return write();
    cube_if (any_is_lost(sums))
      exact->write(out, top, config->rows, plane_broadcast(column, 0), 16, 4);
    cube_else
      write();
  });
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (!features.async_mma) return "the device lacks the feature async_mma";
  if (const char* cause = obstacle_to_weights(problem)) return cause;
  if (!is_power_within(config.rows, 8, 256)) return "its rows are a power of 2 from 8 to 256";
  if (!is_power_within(config.columns, 64, 128) || config.planes != config.columns / 16)
    return "it has 64 or 128 columns, and a plane for each 16";
  if (config.stages < 2 || config.lookahead < 1 || config.lookahead > 4)
    return "it has 2 stages or more, and a lookahead of 1 to 4";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& /*features*/) {
  constexpr MatmulKernel kernel = MatmulKernel::hopper_weights;
  std::vector<MatmulConfig> all;
  if (!problem.weights.view) return all;
  const std::size_t height =
      problem.weights.ends ? problem.even_batches().second : problem.all_rows();
  // A step of blocks takes several times the registers of one of a scheme.
  const u32 lookahead = reading_for(problem.weights) == Reading::scheme ? 2 : 1;
  for (const u32 rows : {256U, 128U, 64U}) {
    if (rows > 64 && rows >= 2 * height) continue;
    all.push_back({kernel, rows, 128, 8, 6, lookahead});
    if (rows < 256) all.push_back({kernel, rows, 64, 4, 6, lookahead});
  }
  return all;
}

/// Two small tiles hide each other's latency, though each is slower with half of the registers.
/// Only a scheme of up to 4 bits fits them.
u32 resident_cubes(const Problem& problem, const MatmulConfig& config, const CubeCount& count,
                   const Features& features) {
  const AnyOperand& weights = problem.weights;
  const bool fits = config.rows <= 64 && reading_for(weights) == Reading::scheme &&
                    weights.tensor && weights.tensor->scheme().bits() <= 4;
  return fits && std::size_t{count.x} * count.y > features.processors ? 2 : 1;
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const std::size_t steps = divide_up(problem.k(), weight_step);
  const std::size_t tiles_down = divide_up(problem.all_rows(), config.rows);
  const auto groups = group_schedule(stream, problem, config.rows, config.columns);
  const CubeDim dim = pipeline_dim(stream.device(), config.planes);
  const Grid grid =
      groups
          ? groups->grid(dim)
          : Grid{CubeCount{tiles_down * divide_up(problem.c.length, config.columns), problem.parts},
                 dim};
  dispatch<f16, bf16>(problem.a.type, [&]<class F>(F /*zero*/) {
    const TensorBuffer<F> rows(arranged(stream, problem, 0).as<F>(),
                               {problem.all_rows(), steps * weight_step});
    launch<hopper_weights<F>>(
        stream, grid, tile_source(stream.device(), rows, config.rows, stage_k), problem.weights,
        exact_sums_of(problem), problem, steps, divide_up(steps, problem.parts), tiles_down, config,
        resident_cubes(problem, config, grid.count, stream.device().features()), groups);
  });
}

} // namespace

const Method hopper_weights_method{obstacle, configs, run};

} // namespace cube::detail
