// Running sums. A group goes through its line a tile at a time.
//
// A few long rows would leave the device idle, so there each tile gets a cube; see posts.hpp.

#include "stdlib/reduce/line.hpp"
#include "stdlib/reduce/posts.hpp"

namespace cube::detail {
namespace {

/// The sum before each vector of a tile lies in shared memory. A unit's vectors are far apart,
/// but there it adds up neighbours, so that the group has only one number each to exchange.
template <class S>
class ScanTile {
public:
  ScanTile(const Line& line, const Inputs<S>& input, const Var<usize>& number)
      : line_(line), number_(number), values_(line.read(input, number)),
        before_(line.plan.units * line.plan.items * 33 / 32) {
    const u32 items = line.plan.items;
    for (u32 item = 0; item < items; ++item) before_own(item) = reduce_sum(values_[item]);
    sync_cube();
    for (u32 i = 0; i < items; ++i) total += before_neighbour(i);
    Var<S> sum;
    for (u32 distance = 1; distance < line.plan.group; distance *= 2) {
      const Var<S> other = line.exchange<S>(total, distance)[0];
      sum = select((line.member & distance) != 0, sum + other, sum);
      total += other;
    }
    start_ = sum;
  }

  /// The whole cube calls this once, between the constructor and `write`.
  void spread() const {
    Var<S> sum = start_;
    for (u32 i = 0; i < line_.plan.items; ++i) {
      Var<S>& place = before_neighbour(i);
      const Var<S> next = sum + place;
      place = sum;
      sum = next;
    }
    sync_cube();
  }

  void write(const Outputs<S>& output, const Var<S>& earlier, ScanKind kind) const {
    for (u32 item = 0; item < values_.size(); ++item) {
      Var<Vector<S>> sums = values_[item];
      Var<S> sum = earlier + before_own(item);
      for (u32 lane = 0; lane < sums.width(); ++lane) {
        const Var<S> next = sum + values_[item][lane];
        sums[lane] = kind == ScanKind::inclusive ? next : sum;
        sum = next;
      }
      const Var<usize> position = line_.position(number_, item);
      cube_if (line_.has(position)) output.write(line_.index(position), sums);
    }
  }

  Var<S> total;

private:
  /// The place of a vector's sum. A word is left out after each 32, against bank conflicts.
  [[nodiscard]] Var<u32> place_of(const Var<u32>& vector) const {
    const LinePlan& plan = line_.plan;
    const Var<u32> first = unit_pos() / (plan.spacing * plan.group) * (plan.group * plan.items);
    const Var<u32> index = (first + vector) * plan.spacing + unit_pos() % plan.spacing;
    return index + index / 32;
  }

  // Where a unit's places lie a constant apart, they take one register between them.
  [[nodiscard]] Var<S>& before_own(u32 item) const {
    const u32 apart = line_.plan.group * line_.plan.spacing;
    return before_.unchecked()[apart % 32 == 0 ? place_of(line_.member) + item * apart / 32 * 33
                                               : place_of(item * line_.plan.group + line_.member)];
  }
  [[nodiscard]] Var<S>& before_neighbour(u32 i) const {
    const LinePlan& plan = line_.plan;
    const Var<u32> first = line_.member * plan.items;
    return before_
        .unchecked()[32 % (plan.items * plan.spacing) == 0 ? place_of(first) + i * plan.spacing
                                                           : place_of(first + i)];
  }

  const Line& line_;
  Var<usize> number_;
  std::vector<Var<Vector<S>>> values_;
  Shared<S> before_;
  Var<S> start_;
};

template <class S>
void scan_lines(Inputs<S> input, Outputs<S> output, LineSizes sizes, Comptime<ScanKind> kind) {
  const Line line(sizes, cube_pos(), sizeof(S));
  Var<S> earlier;
  Var<S> lost;
  cube_for (number, range(line.tiles())) {
    const ScanTile<S> tile(line, input, number);
    tile.spread();
    tile.write(output, earlier, kind);
    lost = add_part<S>(earlier, tile.total + lost);
  }
}

template <class S>
void scan_tiles(Inputs<S> input, Outputs<S> output, Slice<u64> state, LineSizes sizes,
                Var<u32> tiles, Comptime<ScanKind> kind, Comptime<TileSteps> steps) {
  keep_resident(is_before_hopper(features()) ? 3 : 4);
  const Var<u32> own = take_tile(state, steps);
  const Line line(sizes, own / tiles, sizeof(S));
  const Var<u32> number = own % tiles;
  const Posts<S> posts(state, steps, own, number);
  const auto add_up = [&](const Var<S>& x) { return line.total<S>(x, plus); };

  const bool reads = steps != TileSteps::group_totals;
  const auto tile = reads ? std::make_optional<ScanTile<S>>(line, input, number) : std::nullopt;
  posts.post_tile(tile ? tile->total : Var<S>(), add_up);
  if (!tile || !posts.has_sums()) return;
  tile->spread();
  tile->write(output, add_up(posts.share_before()), kind);
}

} // namespace

void scan(const Stream& stream, ScanKind kind, const AnyAxis& input, const AnyNumbers& output) {
  constexpr std::size_t enough_cubes = 1024;
  check_size("result", output, volume(input.shape));
  const LineShape shape = LineShape::of(stream, input, output.bytes, true);
  if (output.bytes.size() == 0) return;
  const DType wide = wide_type(input.numbers.type, output.type, stream.device().features());
  with_wide_type(wide, [&]<class S>(S /*zero*/) {
    LinePlan plan = shape.plan(stream, sizeof(S) == 4 ? 8 : 4);
    if (shape.inner != 1 || shape.tiles(plan) < 4 || shape.cubes(plan) >= enough_cubes) {
      return launch<scan_lines<S>>(stream, {CubeCount{shape.cubes(plan)}, CubeDim{plan.units}},
                                   shape.numbers, output, sizes_of(shape, plan), kind);
    }
    // What a cube holds while it waits is all that keeps memory busy.
    constexpr u32 held_bytes = 128;
    plan = shape.plan(stream, held_bytes / u32{sizeof(S)} / std::max(plan.width, 4U));
    const std::size_t tiles = shape.tiles(plan);
    const std::size_t cubes = shape.lines() * tiles;
    run_tile_steps<S>(stream, cubes, [&](const Buffer<u64>& state, TileSteps steps) {
      launch<scan_tiles<S>>(stream, {CubeCount{cubes}, CubeDim{plan.units}}, shape.numbers, output,
                            state, sizes_of(shape, plan), tiles, kind, steps);
    });
  });
}

} // namespace cube::detail
