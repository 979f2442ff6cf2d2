// A few rows on a CPU, where reading the right operand is all that counts. A cube is one plane.
// Each unit decodes its columns in registers, and sums them in the order of `plain`.

#include "stdlib/matmul/columns.hpp"
#include "stdlib/running_sum.hpp"

namespace cube::detail {
namespace {

constexpr u32 most_rows = 8;

template <class T, class Sum>
void streamed(MatmulOperand<T> a, ColumnsOf<T, Sum> b, Output out, Var<usize> k_size,
              Comptime<MatmulConfig> config, Comptime<bool> sums_in_parts,
              std::optional<TileScheduler> groups) {
  constexpr u32 step = sum_part_bytes / sizeof(Sum);
  const MatmulPosition tile = tile_of_cube(out, config, groups);
  std::vector<Var<usize>> columns;
  for (u32 first = 0; first < config->columns; first += plane_dim())
    columns.emplace_back(tile.column + first + unit_pos());
  const std::size_t across = columns.size();
  const Slice<Sum> left = Shared<Sum>(config->rows * step).unchecked();
  std::vector<Var<Sum>> sums(config->rows * across);
  std::vector<Var<Sum>> highs(sums_in_parts ? sums.size() : 0);

  cube_for (first, range(0, k_size, step)) {
    const Var<u32> length = cast<u32>(min(k_size - first, step));
    cube_for (row, range<u32>(0, config->rows)) {
      cube_for (start, range(0, length, plane_dim())) {
        const Var<usize> line = tile.row + row;
        const Var<usize> k = first + start + unit_pos();
        const Loaded<T> value =
            a.read(tile.batch, a.runs_along ? line : k, a.runs_along ? k : line);
        left[row * step + start + unit_pos()] = value.template as<Sum>()[0];
      }
    }
    sync_plane();
    b.for_each({tile.batch, columns, first, length}, [&](const Var<u32>& k, const auto& values) {
      for (u32 lane = 0; lane < values[0].width(); ++lane) {
        for (std::size_t i = 0; i < sums.size(); ++i)
          sums[i] += left[Var<usize>(k) + (i / across * step + lane)] * values[i % across][lane];
      }
    });
    sync_plane();
    for (std::size_t i = 0; i < highs.size(); ++i) sums[i] = add_part(highs[i], sums[i]);
  }
  for (std::size_t i = 0; i < sums.size(); ++i)
    out.write({sums_in_parts ? highs[i] : sums[i]},
              {tile.batch, tile.row + i / across, columns[i % across]});
}

const char* obstacle(const Problem& /*problem*/, const MatmulConfig& config,
                     const Features& features) {
  if (!is_like_cpu(features) || features.plane_dim < 2)
    return "it needs planes of 2 to 16 units, and 256 KB of shared memory";
  if (!is_power_within(config.rows, 1, most_rows) ||
      !is_power_within(config.columns, features.plane_dim, 16 * features.plane_dim / config.rows))
    return "it has 1, 2, 4 or 8 rows, and each unit has a power of 2 of sums, up to 16";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  const std::size_t each = problem.even_batches().second;
  if (each > most_rows || !is_like_cpu(features)) return {};
  const auto rows = static_cast<u32>(std::bit_ceil(each));
  // Half of the registers hold sums. Columns that lie side by side are read in long runs.
  const u32 most = std::max(features.plane_dim / rows, 1U);
  const bool runs_along = OperandArgument(problem.b, &problem.weights, 1).runs_along;
  u32 across = runs_along ? std::min(most, 2U) : most;
  const std::size_t planes = problem.c.batches * divide_up(problem.c.length, features.plane_dim);
  while (across > 1 && planes < std::size_t{across} * features.processors) across /= 2;
  return {{MatmulKernel::streamed, rows, across * features.plane_dim, 1}};
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const auto groups = group_schedule(stream, problem, config.rows, config.columns);
  const Grid grid = grid_of_tiles(problem.c, config, groups, stream.device().features().plane_dim);
  with_sum_type(problem, [&]<class T, class Sum>(T /*operand*/, Sum /*sum*/) {
    launch<streamed<T, Sum>>(stream, grid, OperandArgument(problem.a, nullptr, 1), problem, problem,
                             problem.k(), config, problem.sums_in_parts(), groups);
  });
}

} // namespace

const Method streamed_method{obstacle, configs, run};

} // namespace cube::detail
