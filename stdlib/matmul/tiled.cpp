// Matmul on any tensor cores. While the planes multiply one step of K from shared memory,
// the next is on its way through their registers.

#include "stdlib/matmul/exact.hpp"
#include "stdlib/matmul/narrowing.hpp"

namespace cube::detail {
namespace {

/// `mma` has no hardware for 8-bit floats, and `f16` holds them all.
template <class T>
using Held = std::conditional_t<sizeof(T) == 1 && !std::is_integral_v<T>, f16, T>;

template <class T>
constexpr u32 step = 64 / sizeof(Held<T>);

/// Two steps of an operand in shared memory, stored as the operand is.
template <class T>
class Staged {
public:
  Staged(const MatmulOperand<T>& operand, u32 lines)
      : next(operand, lines, step<T>), runs_along_(operand.runs_along),
        tiles_(2, runs_along_ ? lines : step<T>, runs_along_ ? step<T> : lines) {}

  void take_next(const Var<u32>& stage) const {
    next.template for_each<T>(
        [&](const Var<u32>& outer, const Var<u32>& inner, const Var<Vector<T>>& vector) {
          const u32 width = std::min<u32>(vector.width(), 16 / sizeof(Held<T>));
          const u32 parts = vector.width() / width;
          for (u32 part = 0; part < parts; ++part)
            tiles_[stage].vector(outer, inner * parts + part, width) =
                cast<Held<T>>(lanes_of(vector, part * width, width));
        });
  }
  /// Lines by K.
  Tile<Held<T>> operator[](const Var<u32>& stage) const {
    return runs_along_ ? tiles_[stage] : tiles_[stage].transposed();
  }

  Fetched<T> next;

private:
  bool runs_along_;
  Tiles<Held<T>> tiles_;
};

/// A view's weights as `T`.
template <class T>
MatmulOperand<T> narrowed(const MatmulOperand<T>& view, const Narrowing& narrowing) {
  return {view.runs_along, view.width, 0,
          [&](const Var<usize>& batch, const Var<usize>& outer, const Var<usize>& inner) {
            const auto weights = view.read(batch, outer, inner).template as<f32>();
            return Loaded<T>::of_lanes(cast<T>(narrowing.prepared(weights)));
          }};
}

/// It has `exact` if `given` is a view.
template <class T>
void tiled(MatmulOperand<T> a, MatmulOperand<T> given, Output out, Var<usize> k_size,
           Comptime<MatmulConfig> config, std::optional<ExactSums<T>> exact,
           Comptime<Narrowing> narrowing) {
  const MatmulOperand<T> b = exact ? narrowed(given, *narrowing) : given;
  const MatmulPosition tile = tile_of_cube(out, config);
  const u32 rows = config->rows / 2;
  const u32 columns = config->columns / (config->planes / 2);
  const Var<u32> down = plane_pos() % 2;
  const Var<u32> across = plane_pos() / 2;
  keep_resident(2);

  Staged<T> lefts(a, config->rows);
  Staged<T> rights(b, config->columns);
  const auto fetch = [&](const Var<usize>& first) {
    lefts.next.fetch(tile.batch, tile.row, first);
    rights.next.fetch(tile.batch, tile.column, first);
  };
  Matrix<SumOf<T>> sums(MatrixUse::sums, rows, columns);
  fetch(0);
  cube_for (first, range(0, k_size, step<T>)) {
    const Var<u32> stage = cast<u32>(first / step<T> % 2);
    lefts.take_next(stage);
    rights.take_next(stage);
    sync_cube();
    fetch(first + step<T>);
    for (u32 half = 0; half < 2; ++half) {
      Matrix<Held<T>> left(MatrixUse::left, rows, step<T> / 2);
      Matrix<Held<T>> right(MatrixUse::right, step<T> / 2, columns);
      left.load(lefts[stage].part(rows, step<T> / 2, down, half));
      right.load(rights[stage].part(columns, step<T> / 2, across, half).transposed());
      mma(left, right, sums);
    }
  }
  const MatmulPosition first{tile.batch, tile.row + down * rows, tile.column + across * columns};
  const auto write = [&](auto finish) {
    for (u32 i = 0; i < sums.size(); i += 2) {
      out.write({finish(sums.get(i)), finish(sums.get(i + 1))},
                {first.batch, first.row + sums.row(i), first.column + sums.column(i)});
    }
  };
  if constexpr (std::is_same_v<SumOf<T>, f32> && sizeof(T) > 1) {
    if (exact) {
      cube_if (any_is_lost(sums)) {
        exact->write(out, first.batch * out.rows + first.row,
                     min(out.rows - min(first.row, out.rows), rows), first.column, columns, 4);
      } cube_else {
        write([&](const Var<f32>& sum) { return narrowing->restored(sum); });
      }
      return;
    }
  }
  write(std::identity());
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (problem.a.type == DType::f64) return "tensor cores do not take f64";
  if (features.plane_dim != 32) return "it needs planes of 32 units";
  if (!is_power_within(config.planes, 2, std::min(8U, features.max_cube_dim / 32)))
    return "its planes are 2, 4 or 8, and must fit a cube";
  if (!is_power_within(config.rows, 32, 128) ||
      !is_power_within(config.columns, 8 * config.planes, 128))
    return "its rows and columns are powers of 2 up to 128, with 16 x 16 or more for each plane";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  constexpr MatmulKernel kernel = MatmulKernel::tiled;
  return fastest_first(
      {{kernel, 128, 128, 8}, {kernel, 64, 128, 4}, {kernel, 64, 64, 4}, {kernel, 32, 64, 4}},
      problem.c.batches, problem.c.count, problem.c.length, features);
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  dispatch<f16, bf16, f32, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T /*zero*/) {
    launch_on_tiles<tiled<T>>(stream, problem, config, step<T>,
                              problem.weights.view ? std::optional(problem) : std::nullopt,
                              Narrowing::of(problem, problem.a.type));
  });
}

} // namespace

const Method tiled_method{obstacle, configs, run};

} // namespace cube::detail
