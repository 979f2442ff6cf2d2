// Matmul on Hopper. Each multiprocessor keeps one cube, which goes through many tiles. A pipeline
// has TMA fill its stages, and each four planes multiply 64 rows of them. The cubes of a cluster
// take tiles one above the other, and share each copy of their common right operand.

#include "stdlib/matmul/operand.hpp"
#include "stdlib/matmul/side.hpp"

#include <cube/stdlib/fragments.hpp>

namespace cube::detail {
namespace {

/// One step of K is a panel of a tile, and so is one piece of the output.
constexpr u32 panel_bytes = 128;

/// The consumers' sums keep too few digits for many 8-bit floats, so each step's are added apart.
constexpr bool adds_apart(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

/// `start(into, adds)` takes a step, and starts its matmul.
template <class T, class Start>
Matrix<SumOf<T>> multiply(TilePipeline<T, T>& pipeline, const Var<u32>& steps, u32 columns,
                          Start start) {
  Matrix<SumOf<T>> sums(MatrixUse::sums, 16, columns);
  if constexpr (adds_apart(dtype_of<T>)) {
    Matrix<f32> latest = sums;
    cube_for (step, range(steps)) {
      start(latest, false);
      mma_wait(latest);
      pipeline.release();
      sums = elementwise(sums, latest, std::plus());
    }
  } else {
    cube_for (step, range(steps)) {
      start(sums, true);
      mma_wait(sums, 1);
    }
    mma_wait(sums);
    pipeline.release();
  }
  return sums;
}

/// The same for operands with scales along K. Each step's sums are scaled as they are added.
template <class T, class Start>
Matrix<f32> multiply_scaled(TilePipeline<T, T>& pipeline, const Var<u32>& steps, u32 columns,
                            const StepScales& scales, const MatmulPosition& first, Start start) {
  Matrix<f32> sums(MatrixUse::sums, 16, columns);
  Matrix<SumOf<T>> latest(MatrixUse::sums, 16, columns);
  cube_for (step, range(steps)) {
    start(latest, false);
    const Var<usize> k = Var<usize>(step) * panel_bytes;
    const Var<f32> right = scales.right ? scales.right->at(first.column, k) : Var<f32>(1);
    // A unit's elements alternate in pairs between two rows.
    const std::array<Var<f32>, 2> factors{scales.left.at(first.row + sums.row(0), k) * right,
                                          scales.left.at(first.row + sums.row(2), k) * right};
    mma_wait(latest);
    pipeline.release();
    for (u32 i = 0; i < sums.size(); ++i)
      sums.set(i, fma(cast<f32>(latest.get(i)), factors.at(i / 2 % 2), sums.get(i)));
  }
  return sums;
}

/// Each plane hands its 16 rows to TMA in pieces, through two tiles in turn.
class Pieces {
public:
  explicit Pieces(u32 planes) : tiles_(2 * planes, 16, panel_bytes) {}

  template <class Sum>
  void write(const Matrix<Sum>& sums, const MatmulPosition& first, const Output& out,
             const TensorMap<u8>& bytes) {
    const auto size = static_cast<u32>(size_of(out.type));
    const u32 columns = panel_bytes / size;
    for (u32 left = 0; left < sums.columns(); left += columns) {
      const Tile<u8> tile = tiles_[2 * plane_pos_role() + turn_];
      turn_ ^= 1;
      copy_wait(1);
      sync_plane();
      for (u32 i = 0; i < columns / 2; i += 2) {
        out.write({sums.get(left / 2 + i), sums.get(left / 2 + i + 1)},
                  {first.batch, first.row + sums.row(i), first.column + left + sums.column(i)},
                  tile, sums.row(i), sums.column(i));
      }
      publish_tiles();
      sync_plane();
      cube_if (unit_pos_plane() == 0)
        copy_async(tile, bytes, {first.batch, first.row, (first.column + left) * size});
    }
  }

private:
  Tiles<u8> tiles_;
  Var<u32> turn_;
};

/// Patches are no tensor, so the consumers bring those themselves.
template <class T>
using Left = std::variant<TileSource<T>, MatmulOperand<T>>;

template <class T>
TileSource<T> tiles_of(const Left<T>& left, u32 rows) {
  if (const auto* tensor = std::get_if<0>(&left)) return *tensor;
  const MatmulOperand<T>& patches = std::get<1>(left);
  return computed_source<T>(rows, panel_bytes / sizeof(T), patches.width, [&](const TileIndex& at) {
    return patches.read(at[0], at[1], at[2]).template as<T>();
  });
}

template <class T>
void hopper(Left<T> any_a, TileSource<T> b, std::optional<TensorMap<u8>> c_map, Output out,
            TileScheduler tiles, KSteps steps, Comptime<bool> a_runs_along,
            Comptime<bool> b_runs_along, Comptime<MatmulConfig> config,
            std::optional<StepScales> scales) {
  const TileSource<T> a = tiles_of(any_a, config->rows);
  Pieces pieces(config->planes);
  TilePipeline pipeline(tiles, steps.count,
                        {.stages = config->stages,
                         .held = adds_apart(dtype_of<T>) || scales ? 1U : 2U,
                         .unchecked = true},
                        Feed{a,
                             [&](const MatmulPosition& tile, const Var<u32>& step) {
                               return index_in(a, a_runs_along, steps, tile.batch, tile.row, step);
                             }},
                        Feed{b, [&](const MatmulPosition& tile, const Var<u32>& step) {
                               return index_in(b, b_runs_along, steps, tile.batch, tile.column,
                                               step);
                             }});
  const auto start = [&](Matrix<SumOf<T>>& into, bool adds) {
    const auto [left, right] = pipeline.take();
    mma_async(by_lines(left, a_runs_along).part(64, panel_bytes / sizeof(T), plane_pos_role() / 4),
              by_lines(right, b_runs_along).transposed(), into, adds);
  };
  pipeline.run([&] {
    tiles.for_each([&](const MatmulPosition& tile) {
      const auto first = [&] {
        return MatmulPosition{tile.batch, tile.row + 16 * plane_pos_role(), tile.column};
      };
      const auto write = [&](const auto& sums) {
        c_map ? pieces.write(sums, first(), out, *c_map)
              : out.store_pairs(fragment_of(sums), first());
      };
      if constexpr (sizeof(T) == 1) {
        if (scales)
          return write(
              multiply_scaled(pipeline, steps.count, config->columns, *scales, first(), start));
      }
      write(multiply(pipeline, steps.count, config->columns, start));
    });
    copy_wait();
  });
}

bool is_mappable(const Lines& lines) {
  const auto size = static_cast<u32>(size_of(lines.type));
  return (size == 2 || lines.runs_along()) &&
         obstacle_to_map(memory_of(lines.bytes), lines.stored_shape(), lines.stored_strides(),
                         size) == nullptr;
}

u32 most_stages(u32 rows, u32 columns, const Features& features) {
  const u32 pieces = rows * 2 * panel_bytes;
  return std::min((features.max_shared_bytes - pieces - 1024) / ((rows + columns) * panel_bytes),
                  8U);
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (!features.async_mma) return "the device lacks the feature async_mma";
  if (problem.weights.view || size_of(problem.a.type) > 2)
    return "it takes tensors of 8 or 16 bits";
  const bool has_patches = problem.a.patches != nullptr;
  if (has_patches && (config.columns > 128 || config.stages < 3))
    return "with patches, it has up to 128 columns and 3 stages or more";
  if ((!has_patches && !is_mappable(problem.a)) || !is_mappable(problem.b))
    return "its operands need tensor maps, and those of 8 bits must be stored along K";
  if (!is_power_within(config.rows, 64, 128) || config.planes != config.rows / 16)
    return "it has 64 or 128 rows, and a plane for each 16";
  if (!is_power_within(config.split, 1, 2)) return "its clusters have 1 or 2 cubes";
  if (config.columns == 0 || config.columns % 64 != 0 ||
      config.columns > (adds_apart(problem.a.type) ? 192 : 256))
    return "its columns are a multiple of 64 up to 256, or 192 for 8-bit floats";
  if (problem.step_scales && config.columns > 128)
    return "with scales along K, it has up to 128 columns";
  if (config.stages < 2 || config.stages > most_stages(config.rows, config.columns, features))
    return "it has 2 to 8 stages, which must fit shared memory";
  if (std::max(problem.c.count, problem.c.length) > INT32_MAX || !can_schedule(problem, config))
    return "its rows, its columns and its tiles are each fewer than 2^31";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  std::vector<MatmulConfig> all;
  if (!features.async_mma) return all;
  all.reserve(12);
  for (const auto& [rows, columns] :
       {std::pair(128U, 256U), {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}}) {
    // Small tiles finish before a cluster has paid for its start.
    for (const u32 split : {2U, 1U}) {
      if (split == 1 || rows * columns >= 128 * 128)
        all.push_back({MatmulKernel::hopper, rows, columns, rows / 16,
                       most_stages(rows, columns, features), 1, split});
    }
  }
  return fastest_first(all, problem, problem.even_batches(), features);
}

/// The output as bytes, if TMA can write it.
std::optional<TensorMapArgument<u8>> output_map(const Problem& problem, u32 columns) {
  if (problem.weights.ends || problem.takes_two()) return std::nullopt;
  const Lines& c = problem.c;
  const std::size_t size = size_of(c.type);
  if (c.element_stride != 1 || columns * size % panel_bytes != 0) return std::nullopt;
  const TensorBuffer<u8> bytes(c.bytes, {c.batches, c.count, c.length * size},
                               {c.batch_stride * size, c.line_stride * size, 1});
  // TMA writes whole runs of 16 bytes.
  if (!cube::is_mappable(bytes) || c.length * size % 16 != 0) return std::nullopt;
  return tensor_map(bytes, 16, panel_bytes);
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const Device device = stream.device();
  const TileSchedule schedule = schedule_for(stream, problem, config, config.split);
  dispatch<f16, bf16, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T /*zero*/) {
    constexpr u32 step = panel_bytes / sizeof(T);
    using Argument = std::variant<TileSourceArgument<T>, OperandArgument>;
    const Argument a = problem.a.patches != nullptr
                           ? Argument(OperandArgument(problem.a, nullptr, 16))
                           : Argument(source_for<T>(device, problem.a, config.rows, step));
    launch<hopper<T>>(stream, schedule.persistent_grid(device, pipeline_dim(device, config.planes)),
                      a, source_for<T>(device, problem.b, config.columns, step, config.split),
                      output_map(problem, config.columns), problem, schedule,
                      steps_of(problem, step), problem.a.runs_along(), problem.b.runs_along(),
                      config, problem.step_scales);
  });
}

} // namespace

const Method hopper_method{obstacle, configs, run};

} // namespace cube::detail
