// Matmul on Hopper. Each multiprocessor keeps one cube, which goes through many tiles. Its
// producer has TMA fill a ring of stages; its consumers multiply them, 64 rows to each
// four planes. The cubes of a cluster take tiles one above the other, and each copies a part of
// their common right operand to all.

#include "stdlib/matmul/output.hpp"
#include "stdlib/tile/ring.hpp"

namespace cube::detail {
namespace {

/// One step of K is a panel of a tile, and so is one piece of the output.
constexpr u32 panel_bytes = 128;

/// The consumers' sums keep too few digits for many 8-bit floats, so each step's are added apart.
constexpr bool adds_apart(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

/// An operand, and its stages in shared memory.
template <class T>
struct Mapped {
  BOOST_HANA_DEFINE_STRUCT(Mapped, (TensorMap<const T>, map), (Var<u32>, last_batch),
                           (Comptime<bool>, runs_along));
};

template <class T>
class Stages {
  static constexpr u32 step = panel_bytes / sizeof(T);

public:
  Stages(const Mapped<T>& operand, u32 stages, u32 lines)
      : operand_(operand),
        tiles_(stages, operand.runs_along ? lines : step, operand.runs_along ? step : lines) {}

  /// Lines by K.
  Tile<T> operator[](const Var<u32>& stage) const { return turned(tiles_[stage]); }

  /// Copies this cube's part, of as many as there are `cubes`, to them all.
  void copy(const Var<u32>& stage, const Barrier& full, const Var<usize>& batch,
            const Var<usize>& line, const Var<u32>& number, u32 cubes) const {
    const u32 lines = (*this)[stage].rows() / cubes;
    const Var<u32> own = cube_pos_cluster() % cubes;
    const Tile<T> part = turned((*this)[stage].part(lines, step, own));
    const Var<usize> first = line + own * lines;
    const Var<usize> k = number * step;
    const auto& [outer, inner] = operand_.runs_along ? std::tie(first, k) : std::tie(k, first);
    const Var<usize> matrix = min(batch, operand_.last_batch);
    if (cubes == 1) return copy_async(operand_.map, {matrix, outer, inner}, part, full);
    copy_async(operand_.map, {matrix, outer, inner}, part, full, (1U << cubes) - 1);
  }

private:
  [[nodiscard]] Tile<T> turned(const Tile<T>& tile) const {
    return operand_.runs_along ? tile : tile.transposed();
  }

  const Mapped<T>& operand_;
  Tiles<T> tiles_;
};

/// Calls `visit` with the first element of each of this cube's tiles. The tiles that run at one
/// time are a squarish patch, so that their operands stay in the L2 cache.
template <class Visit>
void for_each_tile(const Output& out, const MatmulConfig& config, Visit visit) {
  const u32 rows = config.rows * cluster_dim();
  const u32 band = 2048 / rows;
  const Var<u32> down = cast<u32>((out.rows + (rows - 1)) / rows);
  const Var<u32> across = cast<u32>((out.columns + (config.columns - 1)) / config.columns);
  cube_for (number,
            range(cast<u32>(cube_pos() / cluster_dim()), cast<u32>(out.batches) * down * across,
                  cast<u32>(cube_count() / cluster_dim()))) {
    const Var<u32> in_batch = number % (down * across);
    const Var<u32> top = in_batch / (band * across) * band;
    const Var<u32> in_band = in_batch - top * across;
    const Var<u32> height = min(down - top, band);
    visit(MatmulPosition{number / (down * across),
                         (top + in_band % height) * rows + cube_pos_cluster() * config.rows,
                         in_band / height * config.columns});
  }
}

template <class T>
Matrix<SumOf<T>> multiply(const Stages<T>& a, const Stages<T>& b, Ring& ring, const Var<u32>& steps,
                          u32 columns) {
  Matrix<SumOf<T>> sums(MatrixUse::sums, 16, columns);
  const auto start = [&](const Var<u32>& stage, Matrix<SumOf<T>>& into, bool adds) {
    mma_async(a[stage].part(64, a[stage].columns(), plane_pos_role() / 4), b[stage].transposed(),
              into, adds);
  };
  if constexpr (adds_apart(dtype_of<T>)) {
    Matrix<f32> latest = sums;
    cube_for (step, range(steps)) {
      const Var<u32> stage = ring.take();
      start(stage, latest, false);
      mma_wait(latest);
      ring.release(stage);
      for (u32 i = 0; i < sums.size(); ++i) sums.set(i, sums.get(i) + latest.get(i));
    }
  } else {
    Var<u32> previous;
    cube_for (step, range(steps)) {
      const Var<u32> stage = ring.take();
      start(stage, sums, true);
      mma_wait(sums, 1);
      ring.release(previous, step != 0);
      previous = stage;
    }
    mma_wait(sums);
    ring.release(previous);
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

template <class T>
void hopper(Mapped<T> left, Mapped<T> right, std::optional<TensorMap<u8>> c_map, Output out,
            Var<u32> steps, Comptime<MatmulConfig> config) {
  const Stages<T> a(left, config->stages, config->rows);
  const Stages<T> b(right, config->stages, config->columns);
  Pieces pieces(config->planes);
  Ring ring(config->stages, config->planes);
  const auto [few, many] = role_registers(config->planes, 1);

  cube_role (producer_planes, few) {
    cube_if (unit_pos_role() == 0) {
      for_each_tile(out, config, [&](const MatmulPosition& tile) {
        cube_for (step, range(steps)) {
          ring.fill((config->rows + config->columns) * panel_bytes,
                    [&](const Var<u32>& stage, const Barrier& full) {
                      a.copy(stage, full, tile.batch, tile.row, step, 1);
                      b.copy(stage, full, tile.batch, tile.column, step, cluster_dim());
                    });
        }
      });
    }
    if (cluster_dim() > 1) sync_cluster();
  }
  cube_role (config->planes, many) {
    for_each_tile(out, config, [&](const MatmulPosition& tile) {
      const Matrix<SumOf<T>> sums = multiply(a, b, ring, steps, config->columns);
      const MatmulPosition first{tile.batch, tile.row + 16 * plane_pos_role(), tile.column};
      if (c_map) return pieces.write(sums, first, out, *c_map);
      for (u32 i = 0; i < sums.size(); i += 2)
        out.write({sums.get(i), sums.get(i + 1)},
                  {first.batch, first.row + sums.row(i), first.column + sums.column(i)});
    });
    copy_wait();
    // The other cubes' consumers may still arrive at this one's barriers.
    if (cluster_dim() > 1) sync_cluster();
  }
}

bool is_mappable(const Lines& lines) {
  return dispatch<f16, bf16, i8, e4m3, e5m2>(lines.type, [&]<class T>(T /*zero*/) {
    return cube::is_mappable(lines.stored<T>()) && (sizeof(T) == 2 || lines.runs_along());
  });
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
  if (!is_mappable(problem.a) || !is_mappable(problem.b))
    return "its operands need tensor maps, and those of 8 bits must be stored along K";
  if (!is_power_within(config.rows, 64, 128) || config.planes != config.rows / 16)
    return "it has 64 or 128 rows, and a plane for each 16";
  if (!is_power_within(config.split, 1, 2)) return "its clusters have 1 or 2 cubes";
  if (config.columns == 0 || config.columns > (adds_apart(problem.a.type) ? 192 : 256) ||
      config.columns % (problem.b.runs_along() ? 64 : 64 * config.split) != 0) {
    return "its columns are a multiple of 64 up to 256, or 192 for 8-bit floats; and for each cube "
           "of a cluster, unless the right operand is stored along K";
  }
  if (config.stages < 2 || config.stages > most_stages(config.rows, config.columns, features))
    return "it has 2 to 8 stages, which must fit shared memory";
  const Lines& c = problem.c;
  if (std::max(c.count, c.length) > INT32_MAX ||
      c.batches * divide_up(c.count, config.rows) * divide_up(c.length, config.columns) > INT32_MAX)
    return "its rows, its columns and its tiles are each fewer than 2^31";
  return nullptr;
}

std::vector<MatmulConfig> configs(const Problem& problem, const Features& features) {
  std::vector<MatmulConfig> all;
  if (!features.async_mma) return all;
  for (const auto& [rows, columns] :
       {std::pair(128U, 256U), {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}}) {
    // Small tiles finish before a cluster has paid for its start.
    for (const u32 split : {2U, 1U}) {
      if (split == 1 || rows * columns >= 128 * 128)
        all.push_back({MatmulKernel::hopper, rows, columns, rows / 16,
                       most_stages(rows, columns, features), 1, split});
    }
  }
  return fastest_first(all, problem.c.batches, problem.c.count, problem.c.length, features);
}

/// The output as bytes, if TMA can write it.
std::optional<TensorMapArgument<u8>> output_map(const Lines& c, u32 columns) {
  const std::size_t size = size_of(c.type);
  if (c.element_stride != 1 || columns * size % panel_bytes != 0) return std::nullopt;
  const TensorBuffer<u8> bytes(c.bytes, {c.batches, c.count, c.length * size},
                               {c.batch_stride * size, c.line_stride * size, 1});
  // TMA writes whole runs of 16 bytes.
  if (!cube::is_mappable(bytes) || c.length * size % 16 != 0) return std::nullopt;
  return tensor_map(bytes, 16, panel_bytes);
}

void run(const Stream& stream, const Problem& problem, const MatmulConfig& config) {
  const Lines& c = problem.c;
  const std::size_t tiles = c.batches *
                            divide_up(c.count, std::size_t{config.rows} * config.split) *
                            divide_up(c.length, config.columns);
  const std::size_t clusters =
      std::clamp<std::size_t>(stream.device().features().processors / config.split, 1, tiles);
  const Grid grid{CubeCount{clusters * config.split},
                  CubeDim{32 * (producer_planes + config.planes)}, config.split};
  dispatch<f16, bf16, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T /*zero*/) {
    constexpr u32 step = panel_bytes / sizeof(T);
    const auto mapped = [](const Lines& operand, u32 lines) {
      const TensorBuffer<T> stored = operand.stored<T>();
      return std::tuple(operand.runs_along() ? tensor_map(stored, lines, step)
                                             : tensor_map(stored, step, lines),
                        stored.shape()[0] - 1, operand.runs_along());
    };
    launch<hopper<T>>(stream, grid, mapped(problem.a, config.rows),
                      mapped(problem.b, config.columns / config.split),
                      output_map(c, config.columns), problem, divide_up(problem.k(), step), config);
  });
}

} // namespace

const Method hopper_method{obstacle, configs, run};

} // namespace cube::detail
