// Matmul on Hopper. Each multiprocessor keeps one cube, which goes through many tiles. A pipeline
// has TMA fill its stages, and each four planes multiply 64 rows of them. The cubes of a cluster
// take tiles one above the other, and share each copy of their common right operand. Quantized
// weights are decoded to a buffer first, and operands of `f32` rounded to one.

#include "stdlib/matmul/side.hpp"
#include "stdlib/matmul/weights.hpp"
#include "stdlib/tile/narrowing.hpp"

#include <cube/stdlib/fragments.hpp>

namespace cube::detail {
namespace {

/// One step of K is a panel of a tile, and so is one piece of the output.
constexpr u32 panel_bytes = 128;
constexpr std::size_t most_decoded_bytes = std::size_t{1} << 28U;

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
  Pieces(u32 planes, const TensorMap<u8>& bytes)
      : tiles_(2 * planes, 16, bytes.columns()), bytes_(bytes) {}

  template <class Sum>
  void write(const Matrix<Sum>& sums, const MatmulPosition& first, const Output& out) {
    const auto size = static_cast<u32>(size_of(out.type));
    const u32 each = out.takes_two ? 2 : 1;
    const u32 columns = bytes_.columns() / size * each;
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
        copy_async(tile, bytes_,
                   {out.ends ? Var<usize>() : first.batch, first.row,
                    (first.column + left) / each * size});
    }
  }

private:
  Tiles<u8> tiles_;
  TensorMap<u8> bytes_;
  Var<u32> turn_;
};

/// Whether a plane's 16 rows all lie in their group.
Var<bool> is_in_group(const Output& out, const MatmulPosition& first) {
  const auto [begin, end] = out.rows_of_group(first.batch);
  return (first.batch < out.batches) & (first.row >= begin) & (first.row + 16 <= end);
}

/// Patches that TMA brings, in so many `steps`.
template <class T>
struct MappedPatches {
  BOOST_HANA_DEFINE_STRUCT(MappedPatches, (TensorMap<const T>, map), (TracedPatches, patches),
                           (Var<u32>, steps));
};

/// The consumers bring any other patches themselves.
template <class T>
using Left = std::variant<TileSource<T>, MatmulOperand<T>, MappedPatches<T>>;

template <class T>
TileSource<T> tiles_of(const Left<T>& left, u32 rows) {
  if (const auto* tensor = std::get_if<0>(&left)) return *tensor;
  if (const auto* mapped = std::get_if<2>(&left)) return mapped_source(mapped->map);
  const MatmulOperand<T>& patches = std::get<1>(left);
  return computed_source<T>(rows, panel_bytes / sizeof(T), patches.width, [&](const TileIndex& at) {
    return patches.read(at[0], at[1], at[2]).template as<T>();
  });
}

template <class T>
TileIndex corner_in(const MappedPatches<T>& mapped, const KSteps& steps, MatmulPosition tile,
                    Var<u32> step) {
  leave_parts(steps, tile.batch, step);
  TileIndex corner = mapped.patches.corner_of(tile.batch, tile.row, min(step, mapped.steps - 1),
                                              mapped.map.columns());
  if (steps.parts) corner[0] = select(step < mapped.steps, corner[0], 1U << 30U);
  return corner;
}

template <class T>
void hopper(Left<T> any_a, TileSource<T> b, std::optional<TensorMap<u8>> c_map, Output out,
            TileScheduler tiles, KSteps steps, Comptime<bool> a_runs_along,
            Comptime<bool> b_runs_along, Comptime<MatmulConfig> config,
            std::optional<StepScales> scales, std::optional<ExactSums<T>> exact,
            Comptime<Narrowing> narrowing) {
  const TileSource<T> a = tiles_of(any_a, config->rows);
  std::optional<Pieces> pieces;
  if (c_map) pieces.emplace(config->planes, *c_map);
  TilePipeline pipeline(tiles, steps.count,
                        {.stages = config->stages,
                         .held = adds_apart(dtype_of<T>) || scales ? 1U : 2U,
                         .unchecked = true},
                        Feed{a,
                             [&](const MatmulPosition& tile, const Var<u32>& step) {
                               if (const auto* mapped = std::get_if<2>(&any_a))
                                 return corner_in(*mapped, steps, tile, step);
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
        if (!pieces) return out.store_pairs(fragment_of(sums), first());
        if (!out.ends) return pieces->write(sums, first(), out);
        cube_if (is_in_group(out, first()))
          pieces->write(sums, first(), out);
        cube_else
          out.store_pairs(fragment_of(sums), first());
      };
      if constexpr (sizeof(T) == 1) {
        if (scales)
          return write(
              multiply_scaled(pipeline, steps.count, config->columns, *scales, first(), start));
      }
      auto sums = multiply(pipeline, steps.count, config->columns, start);
      if constexpr (sizeof(T) == 2) {
        if (narrowing->exponent != 0)
          sums = elementwise(sums, [&](const Var<f32>& sum) { return narrowing->restored(sum); });
        if (exact) {
          cube_if (any_is_lost(sums))
            exact->write_tile(out, first(), 16, config->columns);
          cube_else
            write(sums);
          return;
        }
      }
      write(sums);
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

FilterPlaces places_of(const PatchAxis& axis) {
  return {axis.padding, axis.positions, axis.stride};
}

/// The images of some patches, and their strides.
std::pair<Shape, Shape> images_of(const Lines& a) {
  const auto& [down, across] = a.patches->axes;
  return {{a.count / down.positions / across.positions, down.size, across.size,
           a.batches * a.patches->channels},
          {a.line_stride, down.input_stride, across.input_stride, a.element_stride}};
}

/// Whether TMA can bring these patches, a step from each tap.
bool has_im2col(const Lines& a) {
  const auto size = static_cast<u32>(size_of(a.type));
  const auto [shape, strides] = images_of(a);
  const auto suits = [](const PatchAxis& axis) {
    return obstacle_to_places(axis.size, places_of(axis)) == nullptr &&
           (axis.taps - 1) * axis.dilation <= 255;
  };
  return a.patches->channels * size % panel_bytes == 0 && shape[0] < 1U << 30U &&
         std::ranges::all_of(a.patches->axes, suits) &&
         obstacle_to_map(memory_of(a.bytes), shape, strides, size) == nullptr;
}

template <class T>
auto left_argument(const Device& device, const Lines& a, u32 rows) {
  constexpr u32 step = panel_bytes / sizeof(T);
  using Mapped = std::tuple<TensorMapArgument<T>,
                            typename decltype(patches_of(a, step))::value_type, std::size_t>;
  using Argument = std::variant<TileSourceArgument<T>, OperandArgument, Mapped>;
  if (a.patches == nullptr) return Argument(source_for<T>(device, a, rows, step));
  if (!has_im2col(a)) return Argument(OperandArgument(a, nullptr, 16));
  const auto [shape, strides] = images_of(a);
  const auto& [down, across] = a.patches->axes;
  const auto map = im2col_map(TensorBuffer(a.bytes.as<T>(), shape, strides), rows, step,
                              places_of(down), places_of(across));
  // NOLINTNEXTLINE(*-optional-access): it has patches
  return Argument(Mapped(map, patches_of(a, step).value(), a.length / step));
}

u32 most_stages(u32 rows, u32 columns, const Features& features) {
  const u32 pieces = rows * 2 * panel_bytes;
  return std::min((features.max_shared_bytes - pieces - 1024) / ((rows + columns) * panel_bytes),
                  8U);
}

const char* obstacle(const Problem& problem, const MatmulConfig& config, const Features& features) {
  if (!features.async_mma) return "the device lacks the feature async_mma";
  if (problem.a.type == DType::f64) return "it takes tensors of up to 32 bits";
  const bool rounds = problem.a.type == DType::f32;
  if (rounds && (problem.weights.view || problem.weights.ends || problem.a.patches != nullptr ||
                 problem.k() == 0 ||
                 4 * std::max(volume(problem.a.stored_shape()), volume(problem.b.stored_shape())) >
                     most_decoded_bytes))
    return "of f32 it takes tensors of 1 to 2^26 elements, without groups";
  const bool has_view = problem.weights.view != nullptr;
  if (has_view && (obstacle_to_weights(problem) != nullptr || problem.weights.ends ||
                   problem.k() % 8 != 0 || 2 * problem.b.count * problem.k() > most_decoded_bytes))
    return "it decodes up to 2^27 transposed weights without groups, whose K is a multiple of 8";
  const bool has_patches = problem.a.patches != nullptr;
  if (has_patches && (config.columns > 128 || config.stages < 3) && !has_im2col(problem.a))
    return "with patches that TMA cannot bring, it has up to 128 columns and 3 stages or more";
  if (!rounds &&
      ((!has_patches && !is_mappable(problem.a)) || (!has_view && !is_mappable(problem.b))))
    return "its operands need tensor maps, and those of 8 bits must be stored along K";
  if (!is_power_within(config.rows, 64, 128) || config.planes != config.rows / 16)
    return "it has 64 or 128 rows, and a plane for each 16";
  if (!is_power_within(config.split, 1, 2)) return "its clusters have 1 or 2 cubes";
  if (config.columns == 0 ||
      config.columns % (has_view || rounds || problem.b.runs_along() ? 32 : 64) != 0 ||
      config.columns > (adds_apart(problem.a.type) ? 192 : 256))
    return "its columns are a multiple of 64, or of 32 if they are stored along K, up to 256, or "
           "192 for 8-bit floats";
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
  // The pass that rounds `f32` pays only if each number is used some hundred times.
  const Lines& c = problem.c;
  if (!features.async_mma ||
      (problem.a.type == DType::f32 && c.count * c.length < 200 * (c.count + c.length)))
    return all;
  all.reserve(14);
  for (const auto& [rows, columns] : {std::pair(128U, 256U),
                                      {128, 224},
                                      {128, 192},
                                      {128, 160},
                                      {128, 128},
                                      {128, 96},
                                      {128, 64},
                                      {64, 128},
                                      {64, 64}}) {
    // Small tiles finish before a cluster has paid for its start.
    for (const u32 split : {2U, 1U}) {
      if (split == 1 || rows * columns >= 128 * 128)
        all.push_back({MatmulKernel::hopper, rows, columns, rows / 16,
                       most_stages(rows, columns, features), 1, split});
    }
  }
  return all;
}

/// The output as bytes, if TMA can write it.
std::optional<TensorMapArgument<u8>> output_map(const Problem& problem, u32 columns) {
  const Lines& c = problem.c;
  const std::size_t size = size_of(c.type);
  const std::size_t each = problem.takes_two() ? 2 : 1;
  const auto piece = static_cast<u32>(std::gcd<std::size_t>(columns / each * size, panel_bytes));
  if (c.element_stride != 1 || piece < 32) return std::nullopt;
  const std::size_t length = c.length / each * size;
  const TensorBuffer<u8> bytes(c.bytes, {problem.weights.ends ? 1 : c.batches, c.count, length},
                               {c.batch_stride * size, c.line_stride * size, 1});
  // TMA writes whole runs of 16 bytes.
  if (!cube::is_mappable(bytes) || length % 16 != 0) return std::nullopt;
  return tensor_map(bytes, 16, piece);
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const Device device = stream.device();
  const TileSchedule schedule = schedule_for(stream, problem, config, config.split);
  const auto prepared = [&](const Lines& lines) {
    return lines.type == DType::f32 ? in_tf32(stream, lines) : lines;
  };
  const Lines a = prepared(problem.a);
  const Lines b = problem.weights.view ? decoded(stream, problem) : prepared(problem.b);
  dispatch<f16, bf16, f32, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T /*zero*/) {
    constexpr u32 step = panel_bytes / sizeof(T);
    launch<hopper<T>>(stream, schedule.persistent_grid(device, pipeline_dim(device, config.planes)),
                      left_argument<T>(device, a, config.rows),
                      source_for<T>(device, b, config.columns, step, config.split),
                      output_map(problem, config.columns), problem, schedule,
                      steps_of(problem, step), a.runs_along(), b.runs_along(), config,
                      problem.step_scales, exact_sums_of(problem),
                      Narrowing::of(problem.weights, problem.a.type));
  });
}

} // namespace

const Method hopper_method{obstacle, configs, run};

} // namespace cube::detail
