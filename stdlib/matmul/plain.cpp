// The product without tensor cores. A cube stages a step of both factors in shared memory, and each
// unit keeps a small block of sums, so that each value it reads serves several.

#include "stdlib/matmul/factor.hpp"

namespace cube::detail {
namespace {

constexpr u32 step = 16;
/// The units of a cube stand in rows of so many.
constexpr u32 across = 16;

/// A step of a factor in shared memory, with the lines of each depth side by side.
template <class T>
class Staged {
public:
  Staged(const Factor<T>& factor, u32 lines)
      : next(factor, lines, step), runs_along_(factor.runs_along), stride_(lines + 1),
        values_(step * stride_) {}

  void take_next() const {
    next.for_each([&](const Var<u32>& outer, const Var<u32>& inner, const Var<Vector<T>>& vector) {
      for (u32 lane = 0; lane < vector.width(); ++lane) {
        const Var<u32> other = inner * vector.width() + lane;
        (runs_along_ ? at(outer, other) : at(other, outer)) = cast<SumOf<T>>(vector[lane]);
      }
    });
  }
  [[nodiscard]] Var<SumOf<T>>& at(const Var<u32>& line, const Var<u32>& depth) const {
    return values_[depth * stride_ + line];
  }

  Fetched<T> next;

private:
  bool runs_along_;
  u32 stride_;
  Shared<SumOf<T>> values_;
};

template <class T>
void plain(Factor<T> a, Factor<T> b, Output out, Var<usize> depth, Comptime<MatmulConfig> config) {
  using Sum = SumOf<T>;
  const MatmulPosition tile = tile_of_cube(out, config);
  const u32 rows = config->rows / (cube_dim() / across);
  const u32 columns = config->columns / across;
  const auto row = [&](u32 i) -> Var<u32> { return unit_pos() / across * rows + i; };
  const auto column = [&](u32 j) -> Var<u32> { return unit_pos() % across + j * across; };

  Staged<T> left(a, config->rows);
  Staged<T> right(b, config->columns);
  const auto fetch = [&](const Var<usize>& first) {
    left.next.fetch(tile.batch, tile.row, first);
    right.next.fetch(tile.batch, tile.column, first);
  };
  std::vector<Var<Sum>> sums(std::size_t{rows} * columns);
  fetch(0);
  cube_for (first, range(0, depth, step)) {
    left.take_next();
    right.take_next();
    sync_cube();
    fetch(first + step);
    cube_for (k, range<u32>(0, step).unroll()) {
      for (u32 i = 0; i < sums.size(); ++i)
        sums[i] += left.at(row(i / columns), k) * right.at(column(i % columns), k);
    }
    sync_cube();
  }
  for (u32 i = 0; i < sums.size(); ++i)
    out.write({sums[i]},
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
  if (features.compute_capability != 0 && problem.a.type != DType::f64)
    all.push_back({MatmulKernel::plain, 128, 128, planes});
  return fastest_first(all, problem.c.batches, problem.c.count, problem.c.length, features);
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T /*zero*/) {
    launch_on_tiles<plain<T>>(stream, problem, config, step);
  });
}

} // namespace

const Method plain_method{obstacle, configs, run};

} // namespace cube::detail
