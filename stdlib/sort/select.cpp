// What selections and folds need that does not depend on the caller's types.

#include "ir/trace/pipelines.hpp"
#include "stdlib/reduce/posts.hpp"
#include "stdlib/shapes.hpp"
#include "stdlib/sort/rows.hpp"

namespace cube::detail {

FoldShape FoldShape::of(const Shape& shape, std::size_t axis) {
  const Shape others = shape_without(shape, axis);
  const auto middle = others.begin() + static_cast<std::ptrdiff_t>(axis);
  return {volume({others.begin(), middle}), shape[axis], volume({middle, others.end()})};
}

u32 tile_units(const Features& features) {
  return std::min(8 * features.plane_dim, std::bit_floor(features.max_cube_dim));
}

std::vector<Var<u32>> ranks_of(const std::vector<Var<bool>>& flags) {
  const Var<u64> earlier = (Var<u64>(1) << unit_pos_plane()) - 1;
  std::vector<Var<u32>> ranks;
  ranks.reserve(flags.size());
  Var<u32> in_plane;
  for (const Var<bool>& flag : flags) {
    const Var<u64> set = plane_ballot(flag);
    ranks.emplace_back(in_plane + count_ones(set & earlier));
    in_plane += count_ones(set);
  }
  const Var<u32> before = PlaneCounts(in_plane).before;
  for (Var<u32>& rank : ranks) rank += before;
  return ranks;
}

Var<u32> own_tile(const SelectCounts& counts) {
  keep_resident(4);
  return take_tile(counts.state, counts.steps);
}

std::optional<Var<u32>> start_of_plane(const SelectCounts& counts, const Var<u32>& tile,
                                       const Var<u32>& kept, const Var<usize>& room) {
  builder::require_no_end(
      "a predicate cannot assert or terminate, since other cubes wait for its count", Where());
  const auto add_up = [](const Var<u32>& x) { return PlaneCounts(plane_sum(x)).total; };
  const PlaneCounts own(plane_sum(kept));
  const Posts<u32> posts(counts.state, counts.steps, tile, tile);
  posts.post_tile(own.total, add_up);
  if (!posts.has_sums()) return std::nullopt;
  const Var<u32> first = add_up(posts.share_before());
  cube_if ((tile == cube_count() - 1) & (unit_pos() == 0)) counts.total[0] = first + own.total;
  cube_assert(first + own.total <= room, "more elements are selected than the output holds");
  return first + own.before;
}

void run_selection(const Stream& stream, std::size_t size, u32 items, const Region& input,
                   const Binder& read, const Region& output, const Buffer<u32>& count,
                   const std::function<void(const Grid&, const Buffer<u64>&, TileSteps)>& run) {
  if (size > UINT32_MAX) throw Error("a selection takes fewer than 2^32 elements");
  check_size("count", count.size(), 1);
  std::vector<Region> others = regions_of(read);
  others.push_back(input);
  for (const Region& written : {output, Region(count)}) {
    for (const Region& other : others)
      refuse_overlap(written, other, "a selection",
                     "an output and a count that lie apart from all else");
    others.push_back(written);
  }
  if (size == 0) return fill(stream, count, 0);
  const Grid grid =
      Grid::cover(divide_up(size, items), CubeDim{tile_units(stream.device().features())});
  run_tile_steps<u32>(stream, grid.count.x,
                      [&](const Buffer<u64>& state, TileSteps steps) { run(grid, state, steps); });
}

} // namespace cube::detail
