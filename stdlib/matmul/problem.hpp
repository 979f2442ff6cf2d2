#pragma once

// A batch of matmuls, as the kernels take it.

#include "stdlib/matmul/scales.hpp"
#include "stdlib/shapes.hpp"
#include "stdlib/tile/output.hpp"

#include <cube/stdlib/matmul_parts.hpp>

namespace cube::detail {

struct Problem {
  Lines a;
  Lines b;
  /// Its length counts sums, which an epilogue may take two at a time.
  Lines c;
  /// If it has a view, that stands for the bytes and strides of `b`. If it has ends, the batches
  /// are groups: `a` and `c` have one matrix for all, and a view has all of its one below the
  /// other.
  const AnyOperand& weights;
  const AnyEpilogue* epilogue;
  /// The number of batches before these, for the epilogue.
  std::size_t first_batch;
  /// Only `hopper` applies these. The sums are then `f32`.
  std::optional<StepScalesArgument> step_scales = {};
  /// With several, a kernel sums so many parts of K apart. Each batch of the operands then has so
  /// many batches of `c`.
  std::size_t parts = 1;

  /// A problem is the argument for its `Output`.
  operator OutputArgument() const { return {c, epilogue, first_batch, weights.ends}; }

  [[nodiscard]] std::size_t all_rows() const {
    return weights.ends ? c.count : c.batches / parts * c.count;
  }
  /// For choosing tiles: the batches and the rows of each, if groups are taken to be even.
  [[nodiscard]] std::pair<std::size_t, std::size_t> even_batches() const {
    if (!weights.ends) return {c.batches, c.count};
    return {std::min(c.batches, c.count), divide_up(c.count, c.batches)};
  }
  [[nodiscard]] bool takes_two() const { return epilogue != nullptr && epilogue->takes_two(); }
  [[nodiscard]] std::size_t k() const { return a.length; }
  /// Whether floats that are narrower than the output are summed as `f64`.
  [[nodiscard]] bool has_wide_sums() const { return c.type == DType::f64 && a.type != DType::i8; }
  /// Whether `plain` and `blocked` sum in parts, and carry what the rounding of each loses into the
  /// next. Else they keep one running sum.
  [[nodiscard]] bool sums_in_parts() const { return k() > 4096 && a.type != DType::i8; }
};

Region region_of(const AnyMatrix& matrix);
/// Throws if the output overlaps a part of the left operand, or what `b` reads.
void check_apart(const Region& output, std::span<const Region> left, const AnyOperand& b);
/// An epilogue may read the old value of its own element, but no part of the output otherwise.
void check_epilogue_overlap(const Region& output, const AnyEpilogue* epilogue, const char* call);
void check_types(DType operands, DType output);

/// Checks a matmul, and cuts it into problems whose batches have one stride. It calls `visit` with
/// each until that gives false.
void for_each_problem(const AnyMatrix& a, const AnyOperand& b, const AnyMatrix& c,
                      const AnyEpilogue* epilogue,
                      const std::function<bool(const Problem&)>& visit);

/// The tiles of a problem with groups; else none.
inline std::optional<TileSchedule> group_schedule(const Stream& stream, const Problem& problem,
                                                  u32 rows, u32 columns, u32 cluster = 1) {
  if (!problem.weights.ends) return std::nullopt;
  return TileSchedule(stream, {problem.c.count, problem.c.length}, *problem.weights.ends, rows,
                      columns, cluster);
}

/// The tile of a cube in the `grid` of such a schedule. A cube that has none ends.
inline MatmulPosition group_tile(const TileScheduler& tiles) {
  cube_if (tiles.count() == 0) cube_terminate;
  return tiles[0];
}

/// The terms in each part of `sums_in_parts` have so many bytes.
inline constexpr u32 sum_part_bytes = 1024;

/// Past this K, an accumulator of the tensor cores drifts, and an `i32` may wrap.
inline constexpr std::size_t most_k_at_once = 65536;
/// The most K in a part of a deeper one.
inline constexpr std::size_t part_k = 16384;

/// Computes a deeper problem in parts, each by `run_part`, and adds those exactly.
void run_in_parts(const Stream& stream, const Problem& problem,
                  const std::function<void(const Problem&)>& run_part);

/// The same for parts that run at once, in one call of `run_parts` for a problem of so many
/// `parts`.
void run_split(const Stream& stream, const Problem& problem, std::size_t parts,
               const std::function<void(const Problem&)>& run_parts);

/// Calls `use` with zeros of the operands' type and of the sums'.
template <class Use>
void with_sum_type(const Problem& problem, Use use) {
  dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(problem.a.type, [&]<class T>(T zero) {
    if constexpr (std::is_same_v<SumOf<T>, f32>) {
      if (problem.has_wide_sums()) return use(zero, f64());
    }
    use(zero, SumOf<T>());
  });
}

/// One way to compute a matmul.
struct Method {
  /// Why it cannot compute the problem, with this configuration; null if it can.
  const char* (*obstacle)(const Problem& problem, const MatmulConfig& config,
                          const Features& features);
  /// Good configurations, the best guess first unless `fastest_first` rates them. Some may meet an
  /// obstacle.
  std::vector<MatmulConfig> (*configs)(const Problem& problem, const Features& features);
  void (*run)(const Stream& stream, const Problem& problem, const MatmulConfig& config);
};

extern const Method plain_method;
extern const Method blocked_method;
extern const Method streamed_method;
extern const Method tiled_method;
extern const Method hopper_method;
extern const Method few_rows_method;
extern const Method hopper_weights_method;
extern const Method hopper_few_rows_method;
extern const Method staged_method;

/// Chooses a kernel for the problem, and runs it. Gives false if none can apply its `step_scales`.
bool solve(const Stream& stream, const Problem& problem, const MatmulOptions& options);

/// The operands that compute the same as `a` and `b`, which is all of `weights`, by a faster path.
/// Unless it `fills` it, a new left operand has only its shape and strides.
std::pair<AnyMatrix, AnyOperand> unwrapped(const Stream& stream, const AnyMatrix& a,
                                           const AnyOperand& b, const WeightTensor& weights,
                                           bool fills);

/// A matmul of `a`, whose values are these `bytes`, by blocks that have `codes`. Gives false if the
/// operands or the device do not allow it.
bool multiply_codes(const Stream& stream, const QuantizedTensor& a, const AnyMatrix& bytes,
                    const AnyOperand& b, const AnyMatrix& c, const AnyEpilogue* epilogue);

inline bool is_power_within(u32 number, u32 least, u32 most) {
  return std::has_single_bit(number) && least <= number && number <= most;
}

/// Sorts by an estimate of their time, and splits K where that is faster.
std::vector<MatmulConfig> fastest_first(std::vector<MatmulConfig> configs, const Problem& problem,
                                        const Features& features);

/// Why K cannot be split into the configuration's parts by `run_split`; null if it can.
const char* obstacle_to_parts(const Problem& problem, const MatmulConfig& config,
                              const Features& features);

/// The default configuration.
MatmulConfig first_config(const Problem& problem, const Features& features,
                          const MatmulOptions& options);

/// Computes a problem whose left operand is still to be made from `normed`, which is row-major.
/// Gives false if the configuration cannot.
bool run_with_norm(const Stream& stream, const Problem& problem, const MatmulConfig& config,
                   const AnyNormed& normed);

/// The problem's weights, which are a transposed view, as a tensor of the left operand's type. They
/// are `Narrowing::prepared`.
Lines decoded(const Stream& stream, const Problem& problem);
/// A copy of an operand of `f32`, rounded to tf32 and stored along K in whole vectors.
Lines in_tf32(const Stream& stream, Lines lines);

} // namespace cube::detail
