#pragma once

// An operand as the feed of a pipeline.

#include "stdlib/matmul/problem.hpp"

#include <cube/stdlib/pipeline.hpp>

namespace cube::detail {

/// The shape of a tile of so many `lines` and `k`, as it is stored.
inline std::pair<u32, u32> tile_shape(bool runs_along, u32 lines, u32 k) {
  return runs_along ? std::pair(lines, k) : std::pair(k, lines);
}

template <class T>
TileSourceArgument<T> source_for(const Device& device, const Lines& operand, u32 lines, u32 k,
                                 u32 cubes = 1) {
  const auto [rows, columns] = tile_shape(operand.runs_along(), lines, k);
  return tile_source(device, operand.stored<T>(), rows, columns, cubes);
}

/// The steps of K that each tile of the output takes. If K is split, a tile's batch also counts its
/// part, and the last steps may lie past the end.
struct KSteps {
  BOOST_HANA_DEFINE_STRUCT(KSteps, (Var<u32>, count), (std::optional<Extent>, parts));
};

/// The argument for `KSteps` of so much K each.
inline auto steps_of(const Problem& problem, std::size_t step) {
  const ExtentArgument parts(problem.parts, problem.c.batches, 1);
  return std::tuple(divide_up(problem.k(), step * problem.parts),
                    problem.parts > 1 ? std::optional(parts) : std::nullopt);
}

/// Turns a tile's batch and its step into those of the operands.
inline void leave_parts(const KSteps& steps, Var<usize>& batch, Var<u32>& step) {
  if (!steps.parts) return;
  step += cast<u32>(batch % *steps.parts) * steps.count;
  batch = batch / *steps.parts;
}

/// Of the tile whose lines start at `line`. A tensor has one batch if all are the same.
template <class T>
TileIndex index_in(const TileSource<T>& source, bool runs_along, const KSteps& steps,
                   Var<usize> batch, const Var<usize>& line, Var<u32> step) {
  leave_parts(steps, batch, step);
  if (!source_of(source).computed) batch = min(batch, source.shape(0) - 1);
  if (runs_along) return {batch, line / source.rows(), step};
  return {batch, step, line / source.columns()};
}

inline TileSchedule schedule_for(const Stream& stream, const Problem& problem,
                                 const MatmulConfig& config, u32 cluster = 1) {
  if (auto groups = group_schedule(stream, problem, config.rows, config.columns, cluster))
    return *groups;
  const Lines& c = problem.c;
  return {{c.batches, c.count, c.length}, config.rows, config.columns, cluster};
}

inline bool can_schedule(const Problem& problem, const MatmulConfig& config) {
  const Lines& c = problem.c;
  return c.batches * (divide_up(c.count, config.rows) + config.split - 1) *
             divide_up(c.length, config.columns) <=
         INT32_MAX;
}

/// Lines by K.
template <class T>
Tile<T> by_lines(const Tile<T>& stored, bool runs_along) {
  return runs_along ? stored : stored.transposed();
}

} // namespace cube::detail
