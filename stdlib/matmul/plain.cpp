// Matmul without tensor cores. A cube stages a step of both operands in shared memory, and each
// unit keeps a small block of sums, so that each value it reads serves several.

#include "stdlib/matmul/operand.hpp"
#include "stdlib/running_sum.hpp"

namespace cube::detail {
namespace {

constexpr u32 least_step = 16;
/// The units of a cube stand in rows of so many.
constexpr u32 across = 16;

/// A tile of an operand on its way to shared memory, in the registers of a whole cube.
template <class T>
class Fetched {
public:
  Fetched(const MatmulOperand<T>& operand, u32 lines, u32 k_size)
      : operand_(operand), across_((operand.runs_along ? k_size : lines) / operand.width),
        vectors_(lines * k_size / operand.width / cube_dim(), zeros_like(operand)) {}

  void fetch(const Var<usize>& batch, const Var<usize>& line, const Var<usize>& k) {
    const Var<usize>& outer = operand_.runs_along ? line : k;
    const Var<usize> inner = (operand_.runs_along ? k : line) / operand_.width;
    for (u32 i = 0; i < vectors_.size(); ++i)
      vectors_[i] = operand_.read(batch, outer + number(i) / across_, inner + number(i) % across_);
  }

  /// Calls `visit(outer, inner, vector)` with places in the tile, and vectors of `S`.
  template <class S, class Visit>
  void for_each(Visit visit) const {
    for (u32 i = 0; i < vectors_.size(); ++i)
      visit(number(i) / across_, number(i) % across_, vectors_[i].template as<S>());
  }

private:
  static Loaded<T> zeros_like(const MatmulOperand<T>& operand) {
    const Var<Vector<T>> zeros = splat(Var<T>(), operand.width);
    if (operand.form == 2) return Loaded<T>::of_weights(splat<f32>(0, operand.width));
    return operand.form == 1 ? Loaded<T>::of_words(bit_cast<u32>(zeros))
                             : Loaded<T>::of_lanes(zeros);
  }
  static Var<u32> number(u32 i) { return unit_pos() + i * cube_dim(); }

  const MatmulOperand<T>& operand_;
  u32 across_;
  std::vector<Loaded<T>> vectors_;
};

/// A step of an operand in shared memory, with the lines of each k side by side.
template <class T, class Sum>
class Staged {
public:
  Staged(const MatmulOperand<T>& operand, u32 lines, u32 step)
      : next(operand, lines, step), runs_along_(operand.runs_along), stride_(lines + 4),
        swizzle_(step > least_step ? 4 : 8), values_(step * stride_) {}

  void take_next() const {
    next.template for_each<Sum>(
        [&](const Var<u32>& outer, const Var<u32>& inner, const Var<Vector<Sum>>& vector) {
          for (u32 lane = 0; lane < vector.width(); ++lane) {
            const Var<u32> other = inner * vector.width() + lane;
            (runs_along_ ? at(outer, other) : at(other, outer)) = vector[lane];
          }
        });
  }
  [[nodiscard]] Var<Sum>& at(const Var<u32>& line, const Var<u32>& k) const {
    return values_[k * stride_ + (line ^ key(k))];
  }

  /// The `index`th run of so many lines.
  [[nodiscard]] Var<Vector<Sum>> run(const Var<u32>& index, u32 lines, const Var<u32>& k) const {
    return values_.template as<Sum>(lines)[k * (stride_ / lines) + (index ^ key(k) / lines)];
  }

  Fetched<T> next;

private:
  /// Units that bring one line store its values to different banks.
  [[nodiscard]] Var<u32> key(const Var<u32>& k) const { return k / 8 % 4 * swizzle_; }

  bool runs_along_;
  u32 stride_;
  u32 swizzle_;
  Shared<Sum> values_;
};

template <class T, class Sum>
void plain(MatmulOperand<T> a, MatmulOperand<T> b, Output out, Var<usize> k_size,
           Comptime<MatmulConfig> config, Comptime<u32> step, Comptime<bool> sums_in_parts,
           std::optional<TileScheduler> groups) {
  const MatmulPosition tile = tile_of_cube(out, config, groups);
  const u32 rows = config->rows / (cube_dim() / across);
  const u32 columns = config->columns / across;
  // Left to itself, ptxas spills a register to fit a fourth cube on Turing.
  if (features().compute_capability == 75 && cube_dim() == 256 && rows * columns <= 16)
    keep_resident(3);
  // A unit reads its rows and its columns in runs, beside those of its neighbours.
  const u32 row_run = std::min(rows, 4U);
  const u32 column_run = std::min(columns, 4U);
  const auto row = [&](u32 i) -> Var<u32> { return unit_pos() / across * rows + i; };
  const auto column = [&](u32 j) -> Var<u32> {
    return (unit_pos() % across + j / column_run * across) * column_run + j % column_run;
  };

  Staged<T, Sum> left(a, config->rows, step);
  Staged<T, Sum> right(b, config->columns, step);
  const auto fetch = [&](const Var<usize>& first) {
    left.next.fetch(tile.batch, tile.row, first);
    right.next.fetch(tile.batch, tile.column, first);
  };
  std::vector<Var<Sum>> sums(std::size_t{rows} * columns);
  std::vector<Var<Sum>> highs(sums_in_parts ? sums.size() : 0);
  fetch(0);
  cube_for (first, range(0, k_size, *step)) {
    left.take_next();
    right.take_next();
    sync_cube();
    fetch(first + *step);
    cube_for (k, range<u32>(0, *step).unroll(least_step)) {
      std::vector<Var<Vector<Sum>>> runs;
      for (u32 i = 0; i < rows; i += row_run)
        runs.push_back(left.run(row(i) / row_run, row_run, k));
      for (u32 j = 0; j < columns; j += column_run)
        runs.push_back(right.run(column(j) / column_run, column_run, k));
      const Var<Vector<Sum>> both = concat(runs);
      for (u32 i = 0; i < sums.size(); ++i) sums[i] += both[i / columns] * both[rows + i % columns];
    }
    sync_cube();
    if (sums_in_parts) {
      cube_if (((first + *step) % (sum_part_bytes / sizeof(Sum)) == 0) | (first + *step >= k_size))
        for (u32 i = 0; i < sums.size(); ++i) sums[i] = add_part(highs[i], sums[i]);
    }
  }
  const auto& totals = sums_in_parts ? highs : sums;
  for (u32 i = 0; i < totals.size(); i += column_run)
    out.write({totals.begin() + i, totals.begin() + i + column_run},
              {tile.batch, tile.row + row(i / columns), tile.column + column(i % columns)});
}

const char* obstacle(const Problem& /*problem*/, const MatmulConfig& config,
                     const Features& features) {
  if (!is_power_within(config.rows, 16, 128) || !is_power_within(config.columns, 16, 128))
    return "its rows and columns are powers of 2 from 16 to 128";
  if (!is_power_within(config.planes, 2, std::min(8U, features.max_cube_dim / 32)))
    return "its planes are 2, 4 or 8, and must fit a cube";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  const u32 planes = features.max_cube_dim >= 256 ? 8 : 4;
  std::vector<MatmulConfig> all{{MatmulKernel::plain, 64, 64, planes},
                                {MatmulKernel::plain, 16, 64, 4},
                                {MatmulKernel::plain, 64, 16, 4},
                                {MatmulKernel::plain, 16, 16, 2}};
  // Large blocks need a GPU's registers.
  if (features.compute_capability != 0 && problem.a.type != DType::f64 && !problem.has_wide_sums())
    all.push_back({MatmulKernel::plain, 128, 128, planes});
  return all;
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const u32 units = 32 * config.planes;
  const auto groups = group_schedule(stream, problem, config.rows, config.columns);
  const Grid grid = grid_of_tiles(problem.c, config, groups, units);
  with_sum_type(problem, [&]<class T, class Sum>(T /*operand*/, Sum /*sum*/) {
    // Small tiles do too little in a short step to hide its loads.
    const bool is_small = config.rows + config.columns <= 80 && sizeof(Sum) == 4;
    const u32 step =
        is_small && problem.k() >= 256 && stream.device().features().compute_capability != 0
            ? 64
            : least_step;
    launch<plain<T, Sum>>(
        stream, grid, OperandArgument(problem.a, nullptr, config.rows * step / units),
        OperandArgument(problem.b, &problem.weights, config.columns * step / units), problem,
        problem.k(), config, step, problem.sums_in_parts(), groups);
  });
}

} // namespace

const Method plain_method{obstacle, configs, run};

} // namespace cube::detail
