#pragma once

// A scan over the tiles of one launch. Each cube posts its total, and adds up the totals before it:
// those of its own 256 tiles, and one for each earlier 256. No total waits for more than one other,
// and their order is fixed, so the bits do not depend on timing.

#include <cube/stdlib/select.hpp>
#include <cube/stdlib/tensor_ops.hpp>

namespace cube::detail {

/// Calls `run(state, steps)` for each launch of so many cubes, whose totals are `S`.
template <class S, class Run>
void run_tile_steps(const Stream& stream, std::size_t cubes, Run run) {
  const Buffer<u64> state = stream.empty<u64>(1 + 2 * cubes * sizeof(S) / 4);
  if (stream.device().features().cubes_progress) {
    fill(stream, state, 0);
    return run(state, TileSteps::all);
  }
  for (const TileSteps steps : {TileSteps::tile_totals, TileSteps::group_totals, TileSteps::sums})
    run(state, steps);
}

/// Cubes may start in any order, so the first of `state` counts those that have. A cube takes
/// its tile from that, so it waits only for cubes that are running.
inline Var<u32> take_tile(const Slice<u64>& state, TileSteps steps) {
  if (steps != TileSteps::all) return cast<u32>(cube_pos());
  const Shared<u32> ticket(1);
  cube_if (unit_pos() == 0) ticket[0] = state.as<Atomic<u32>>()[0].fetch_add(1);
  return uniform_load(ticket[0]);
}

/// Totals that cubes pass on. Each half of one lies in a word beside a bit that says it is there.
template <class S>
class Posts {
  static constexpr u32 halves = sizeof(S) / 4;
  /// The tiles that are summed into one posted total.
  static constexpr u32 tile_group = 256;

public:
  /// The cube has tile `own` of all, which is tile `number` of its line.
  Posts(const Slice<u64>& state, TileSteps steps, const Var<u32>& own, const Var<u32>& number)
      : words_(state.slice(1, state.len())), steps_(steps), own_(own), number_(number),
        group_slots_(cube_count() + (own - number)) {}

  /// `add_up(x)` gives the sum of all units' `x`.
  template <class AddUp>
  void post_tile(const Var<S>& total, AddUp add_up) const {
    if (steps_ == TileSteps::all || steps_ == TileSteps::tile_totals)
      cube_if (unit_pos() == 0) post(own_, total);
    if (steps_ != TileSteps::all && steps_ != TileSteps::group_totals) return;
    cube_if (number_ % tile_group == tile_group - 1) {
      const Var<S> all = add_up(share(own_ - (tile_group - 1), tile_group));
      cube_if (unit_pos() == 0) post(group_slots_ + number_ / tile_group, all);
    }
  }

  [[nodiscard]] bool has_sums() const {
    return steps_ == TileSteps::all || steps_ == TileSteps::sums;
  }

  /// The unit's share of the sum of the line's earlier tiles.
  [[nodiscard]] Var<S> share_before() const {
    const Var<S> farther = share(group_slots_, number_ / tile_group);
    return farther + share(own_ - number_ % tile_group, number_ % tile_group);
  }

private:
  [[nodiscard]] bool waits() const { return steps_ == TileSteps::all; }

  void post(const Var<usize>& index, const Var<S>& total) const {
    const Var<Vector<u32>> bits = bit_cast<u32>(splat(total, 1));
    for (u32 i = 0; i < halves; ++i) {
      const Var<u64> word = cast<u64>(bits[i]) | u64{1} << 32U;
      if (waits()) words_.template as<Atomic<u64>>()[index * halves + i].store(word);
      if (!waits()) words_[index * halves + i] = word;
    }
  }

  [[nodiscard]] Var<S> share(const Var<usize>& first, const Var<usize>& count) const {
    Var<S> own;
    cube_for (i, range(unit_pos(), count, cube_dim())) own += read(first + i);
    return own;
  }

  [[nodiscard]] Var<S> read(const Var<usize>& index) const {
    std::vector<Var<u64>> words(halves);
    for (u32 i = 0; i < halves; ++i) {
      if (!waits()) words[i] = words_[index * halves + i];
      if (waits())
        cube_while (words[i] == 0)
          words[i] = words_.template as<Atomic<u64>>()[index * halves + i].load();
    }
    return bit_cast<S>(cast<u32>(concat(words)))[0];
  }

  Slice<u64> words_;
  TileSteps steps_;
  Var<u32> own_;
  Var<u32> number_;
  Var<usize> group_slots_;
};

} // namespace cube::detail
