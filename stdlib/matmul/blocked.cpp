// Matmul on a CPU, where a plane is a register. A cube is one plane. It keeps a step of the
// left operand in the second cache and a narrow panel of the right one in the first, and multiplies
// a few rows by that panel at a time, with as many sums as there are registers for.

#include "stdlib/matmul/columns.hpp"
#include "stdlib/running_sum.hpp"

namespace cube::detail {
namespace {

constexpr u32 step_bytes = sum_part_bytes;
/// Rows that lie a power of 2 apart would evict each other.
constexpr u32 padding = 16;

/// A cube's loops, which all its units go through together.
auto each_unit(const Var<u32>& count) { return range(0, count, plane_dim()); }

template <class T, class Sum>
class Blocks {
public:
  static constexpr u32 step = step_bytes / sizeof(Sum);

  Blocks(const MatmulOperand<T>& a, const Columns<Sum>& b, const MatmulPosition& tile,
         const MatmulConfig& config)
      : a_(a), b_(b), tile_(tile), rows_(config.rows),
        left_(a.runs_along ? config.rows * (step + padding) : step * (config.rows + padding)),
        right_(step * panel()) {}

  /// Two registers of a row, and rows to fill most of the others: 16 have 8 lanes, and 32 have 16.
  static u32 across() { return 8 / sizeof(Sum); }
  static u32 down() { return plane_dim() == 16 ? 12 : 6; }
  static u32 panel() { return across() * plane_dim(); }

  void take_left(const Var<usize>& first, const Var<u32>& rows, const Var<u32>& k_size) const {
    const bool along = a_.runs_along;
    cube_for (outer, range(along ? rows : k_size)) {
      cube_for (start, each_unit(along ? k_size : rows)) {
        const Var<u32> inner = start + unit_pos();
        const Var<u32>& row = along ? outer : inner;
        const Var<u32>& k = along ? inner : outer;
        const Loaded<T> value = a_.read(tile_.batch, (along ? tile_.row : first) + outer,
                                        (along ? first : tile_.row) + inner);
        left(row, k) = value.template as<Sum>()[0];
      }
    }
  }

  void take_right(const Var<usize>& first, const Var<u32>& column, const Var<u32>& k_size) const {
    cube_for (start, range<u32>(0, panel(), plane_dim())) {
      const Var<u32> own = start + unit_pos();
      const std::vector<Var<usize>> line{tile_.column + column + own};
      b_.for_each({tile_.batch, line, first, k_size}, [&](const Var<u32>& k, const auto& values) {
        for (u32 i = 0; i < values[0].width(); ++i) right(Var<usize>(k) + i, own) = values[0][i];
      });
    }
  }

  void multiply(std::vector<Var<Sum>>& sums, const Var<u32>& row, const Var<u32>& k_size) const {
    cube_for (k, range(k_size).unroll(4)) {
      for (u32 i = 0; i < sums.size(); ++i)
        sums[i] += left(row + i / across(), k) * right(k, i % across() * plane_dim() + unit_pos());
    }
  }

private:
  [[nodiscard]] Var<Sum>& left(const Var<usize>& row, const Var<usize>& k) const {
    return left_
        .unchecked()[a_.runs_along ? row * (step + padding) + k : k * (rows_ + padding) + row];
  }
  [[nodiscard]] Var<Sum>& right(const Var<usize>& k, const Var<usize>& column) const {
    return right_.unchecked()[k * panel() + column];
  }

  const MatmulOperand<T>& a_;
  const Columns<Sum>& b_;
  const MatmulPosition& tile_;
  u32 rows_;
  Shared<Sum> left_;
  Shared<Sum> right_;
};

template <class T, class Sum>
void blocked(MatmulOperand<T> a, ColumnsOf<T, Sum> b, Output out, Var<usize> k_size,
             Comptime<MatmulConfig> config, Comptime<bool> sums_in_parts,
             std::optional<TileScheduler> groups) {
  MatmulPosition tile = tile_of_cube(out, config, groups);
  Var<u32> rows = cast<u32>(min(out.rows - tile.row, config->rows));
  if (groups) {
    const auto [begin, end] = out.rows_of_group(tile.batch);
    const Var<usize> top = max(tile.row, begin);
    rows = cast<u32>(min(end, tile.row + rows) - top);
    tile.row = top;
  }
  const Blocks<T, Sum> blocks(a, b, tile, config);
  const u32 across = blocks.across();
  const u32 down = blocks.down();
  const Var<u32> columns = cast<u32>(min(out.columns - tile.column, config->columns));
  const u32 count = config->rows * config->columns / plane_dim();
  // With sums in parts, the second half has what their roundings lost.
  const u32 running = sums_in_parts ? count : 0;
  Array<Sum> all(running + count);
  const auto kept = [&](const Var<u32>& row, const Var<u32>& column, u32 part) -> Var<Sum>& {
    return all.unchecked()[column / blocks.panel() * (config->rows * across) + row * across + part];
  };

  cube_for (first, range(0, max(k_size, 1), blocks.step)) {
    const Var<u32> length = cast<u32>(min(k_size - first, blocks.step));
    blocks.take_left(first, (rows + (down - 1)) / down * down, length);
    cube_for (column, range(0, columns, blocks.panel())) {
      blocks.take_right(first, column, length);
      sync_plane();
      cube_for (row, range(0, rows, down)) {
        std::vector<Var<Sum>> sums(std::size_t{down} * across);
        cube_if (first != 0)
          for (u32 i = 0; i < sums.size(); ++i) sums[i] = kept(row, column, running + i);
        blocks.multiply(sums, row, length);
        for (u32 i = 0; i < sums.size() && sums_in_parts; ++i) {
          Var<Sum> high;
          cube_if (first != 0) high = kept(row, column, i);
          sums[i] = add_part(high, sums[i]);
          kept(row, column, i) = high;
        }
        for (u32 i = 0; i < sums.size(); ++i) kept(row, column, running + i) = sums[i];
      }
      sync_plane();
    }
  }
  cube_for (row, range(rows)) {
    cube_for (column, range(0, columns, blocks.panel())) {
      for (u32 part = 0; part < across; ++part)
        out.write(
            {Var<Sum>(kept(row, column, part))},
            {tile.batch, tile.row + row, tile.column + column + part * plane_dim() + unit_pos()});
    }
  }
}

const char* obstacle(const Problem& /*problem*/, const MatmulConfig& config,
                     const Features& features) {
  if (!is_like_cpu(features))
    return "it needs planes of up to 16 units, and 256 KB of shared memory";
  if (config.rows == 0 || config.rows > 192 || config.rows % 12 != 0 ||
      !is_power_within(config.columns, 32, 512))
    return "its rows are a multiple of 12 up to 192, and its columns a power of 2 from 32 to 512";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  constexpr MatmulKernel kernel = MatmulKernel::blocked;
  return fastest_first({{kernel, 192, 256, 1}, {kernel, 96, 128, 1}, {kernel, 24, 64, 1}}, problem,
                       features);
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const auto groups = group_schedule(stream, problem, config.rows, config.columns);
  const Grid grid = grid_of_tiles(problem.c, config, groups, stream.device().features().plane_dim);
  with_sum_type(problem, [&]<class T, class Sum>(T /*operand*/, Sum /*sum*/) {
    launch<blocked<T, Sum>>(stream, grid, OperandArgument(problem.a, nullptr, 1), problem, problem,
                            problem.k(), config, problem.sums_in_parts(), groups);
  });
}

} // namespace

const Method blocked_method{obstacle, configs, run};

} // namespace cube::detail
