// Matmul on any tensor cores. While the planes multiply one step of K from shared memory, a
// pipeline brings the next ones.

#include "stdlib/matmul/exact.hpp"
#include "stdlib/matmul/side.hpp"
#include "stdlib/tile/narrowing.hpp"

#include <cube/stdlib/fragments.hpp>

namespace cube::detail {
namespace {

/// `mma` has no hardware for 8-bit floats, and `f16` holds them all.
template <class T>
using InTile = std::conditional_t<sizeof(T) == 1 && !std::is_integral_v<T>, f16, T>;

/// Half a step is the least K of an `mma`.
constexpr u32 step_bytes(DType type) { return type == DType::f64 ? 128 : 64; }
template <class T>
constexpr u32 step = step_bytes(dtype_of<T>) / sizeof(InTile<T>);

/// An operand is a `tensor` if tiles hold it as it is.
template <class T>
struct Side {
  BOOST_HANA_DEFINE_STRUCT(Side, (std::optional<TileSource<InTile<T>>>, tensor),
                           (std::optional<MatmulOperand<T>>, other), (Comptime<bool>, runs_along));
};

template <class T>
TileSource<InTile<T>> tiles_of(const Side<T>& side, u32 lines, const Narrowing& narrowing) {
  if (!side.other) return side.tensor.value(); // NOLINT(*-optional-access)
  const auto [rows, columns] = tile_shape(side.runs_along, lines, step<T>);
  return computed_source<InTile<T>>(rows, columns, side.other->width, [&](const TileIndex& at) {
    const Loaded<T> vector = side.other->read(at[0], at[1], at[2]);
    if constexpr (sizeof(T) == 2 || sizeof(T) == 4) {
      if (side.other->form == 2)
        return Var<Vector<T>>(cast<T>(narrowing.prepared(vector.template as<f32>())));
    }
    return vector.template as<T>();
  });
}

u32 stage_bytes(const MatmulConfig& config, DType type) {
  return (config.rows + config.columns) * step_bytes(type);
}
u32 stages_of(const MatmulConfig& config) { return std::max(config.stages, 2U); }

/// As many as leave a unit its sums and a hundred registers more.
u32 resident_cubes(const MatmulConfig& config, DType type) {
  const u32 sums =
      config.rows * config.columns / (32 * config.planes) * (type == DType::f64 ? 2 : 1);
  return std::clamp(2048 / config.planes / (sums + 100), 1U, 2U);
}

/// It has `exact` if `b` is a view.
template <class T>
void tiled(Side<T> a, Side<T> b, Output out, TileScheduler tiles, KSteps steps,
           Comptime<MatmulConfig> config, std::optional<ExactSums<T>> exact,
           Comptime<Narrowing> narrowing) {
  const MatmulPosition tile = out.ends ? group_tile(tiles) : tiles[0];
  const u32 rows = config->rows / 2;
  const u32 columns = config->columns / (config->planes / 2);
  const auto feed = [&](const Side<T>& side, u32 lines, const Var<usize>& line) {
    const TileSource<InTile<T>> source = tiles_of(side, lines, narrowing);
    return Feed{source, [&, source](const Var<u32>& number) {
                  return index_in(source, side.runs_along, steps, tile.batch, line, number);
                }};
  };
  TilePipeline pipeline(steps.count,
                        {.stages = stages_of(config),
                         .resident = resident_cubes(config, dtype_of<T>),
                         .unchecked = true},
                        feed(a, config->rows, tile.row), feed(b, config->columns, tile.column));

  pipeline.run([&] {
    const Var<u32> down = plane_pos() % 2;
    const Var<u32> across = plane_pos() / 2;
    Matrix<SumOf<T>> sums(MatrixUse::sums, rows, columns);
    cube_for (number, range(steps.count)) {
      const auto [lefts, rights] = pipeline.take();
      for (u32 half = 0; half < 2; ++half) {
        Matrix<InTile<T>> left(MatrixUse::left, rows, step<T> / 2);
        Matrix<InTile<T>> right(MatrixUse::right, step<T> / 2, columns);
        left.load(by_lines(lefts, a.runs_along).part(rows, step<T> / 2, down, half));
        right.load(
            by_lines(rights, b.runs_along).part(columns, step<T> / 2, across, half).transposed());
        mma(left, right, sums);
      }
    }
    const MatmulPosition first{tile.batch, tile.row + down * rows, tile.column + across * columns};
    if constexpr (std::is_same_v<SumOf<T>, f32> && sizeof(T) > 1) {
      if (exact) {
        cube_if (any_is_lost(sums)) {
          exact->write_tile(out, first, rows, columns);
        } cube_else {
          sums = elementwise(sums, [&](const Var<f32>& sum) { return narrowing->restored(sum); });
          out.store_pairs(fragment_of(sums), first);
        }
        return;
      }
    }
    out.store_pairs(fragment_of(sums), first);
  });
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (problem.a.type == DType::f64 && config.rows * config.columns > 1024 * config.planes)
    return "with f64, each plane has up to 1024 sums";
  if (features.plane_dim != 32) return "it needs planes of 32 units";
  if (!is_power_within(config.planes, 2, std::min(8U, features.max_cube_dim / 32)))
    return "its planes are 2, 4 or 8, and must fit a cube";
  if (!is_power_within(config.rows, 32, 128) ||
      !is_power_within(config.columns, 8 * config.planes, config.planes == 8 ? 256 : 128))
    return "its rows and columns are powers of 2 up to 128, with 16 x 16 or more for each plane; "
           "8 planes may have 256 columns";
  if (config.stages > 8 ||
      stages_of(config) * stage_bytes(config, problem.a.type) > features.max_shared_bytes)
    return "it has up to 8 stages, which must fit shared memory";
  return can_schedule(problem, config) ? nullptr : "it has fewer than 2^31 tiles";
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  constexpr MatmulKernel kernel = MatmulKernel::tiled;
  std::vector<MatmulConfig> all{{kernel, 64, 128, 4}, {kernel, 64, 64, 4}, {kernel, 32, 64, 4}};
  // Sums of 64 x 64 leave a plane too few registers to decode, or to hold narrow vectors.
  const auto is_wide = [](const Lines& operand) {
    return OperandArgument(operand, nullptr, 16).width * size_of(operand.type) == 16;
  };
  const bool is_fp8 = problem.a.type == DType::e4m3 || problem.a.type == DType::e5m2;
  // With a producer, two such cubes start with too few on Blackwell.
  const bool has_room = !problem.weights.view && problem.a.patches == nullptr && !is_fp8 &&
                        (!features.roles || features.async_mma) && problem.a.type != DType::f64 &&
                        is_wide(problem.a) && is_wide(problem.b);
  all.push_back({kernel, 128, 128, has_room ? 4U : 8U});
  if (problem.a.type == DType::f64) all.push_back({kernel, 128, 64, 8});
  // Loads to registers run only a step ahead, so a longer step hides more of them.
  if (has_room && !features.async_loads) all.push_back({kernel, 128, 256, 8});
  for (MatmulConfig& config : all) {
    const u32 room = features.max_shared_bytes / resident_cubes(config, problem.a.type) /
                     stage_bytes(config, problem.a.type);
    config.stages = features.async_loads ? std::clamp(room, 2U, 4U) : 2;
  }
  return all;
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const Device device = stream.device();
  const TileSchedule schedule = schedule_for(stream, problem, config);
  dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T /*zero*/) {
    const auto side = [&](const Lines& operand, const AnyOperand* weights, u32 lines) {
      std::optional<TileSourceArgument<InTile<T>>> tensor;
      std::optional<OperandArgument> other;
      const std::size_t most = std::min(lines * step<T> / (32 * config.planes), step<T> / 4);
      if (std::is_same_v<T, InTile<T>> && operand.patches == nullptr &&
          (weights == nullptr || !weights->view))
        tensor = source_for<InTile<T>>(device, operand, lines, step<T>);
      else
        other.emplace(operand, weights, most);
      return std::tuple(tensor, other, other ? other->runs_along : operand.runs_along());
    };
    launch<tiled<T>>(stream, schedule.grid(pipeline_dim(device, config.planes)),
                     side(problem.a, nullptr, config.rows),
                     side(problem.b, &problem.weights, config.columns), problem, schedule,
                     steps_of(problem, step<T>), config, exact_sums_of(problem),
                     Narrowing::of(problem.weights, problem.a.type));
  });
}

} // namespace

const Method tiled_method{obstacle, configs, run};

} // namespace cube::detail
