// Running sums. A group goes through its line a stretch at a time.
//
// A few long rows would leave the device idle, so there each stretch gets a cube. It posts its
// total, and adds up the totals before it: those of its own 256 stretches, and one for each earlier
// 256. No total waits for more than one other, and their order is fixed, so the bits do not depend
// on timing. Where cubes may not wait for each other, the three steps are three launches.

#include "stdlib/reduce/line.hpp"

#include <cube/stdlib/tensor_ops.hpp>

namespace cube::detail {
namespace {

constexpr u32 chapter = 256;

/// The sums within a stretch, before each of a unit's vectors.
template <class S>
struct Stretch {
  Stretch(const Line& line, const Inputs<S>& input, const Var<usize>& stretch)
      : number(stretch), values(line.read(input, stretch)) {
    std::vector<Var<S>> own;
    for (const Var<Vector<S>>& x : values) own.push_back(reduce_sum(x));
    Var<Vector<S>> totals = concat(own);
    before = splat<S>(0, own.size());
    for (u32 distance = 1; distance < line.plan.group; distance *= 2) {
      const Var<Vector<S>> other = line.exchange(totals, distance);
      before = select((line.member & distance) != 0, before + other, before);
      totals += other;
    }
    for (u32 turn = 0; turn < own.size(); ++turn) {
      before[turn] += total;
      total += totals[turn];
    }
  }

  void write(const Line& line, const Outputs<S>& output, const Var<S>& earlier,
             ScanKind kind) const {
    for (u32 turn = 0; turn < values.size(); ++turn) {
      Var<Vector<S>> sums = values[turn];
      Var<S> sum = earlier + before[turn];
      for (u32 lane = 0; lane < sums.width(); ++lane) {
        const Var<S> next = sum + values[turn][lane];
        sums[lane] = kind == ScanKind::inclusive ? next : sum;
        sum = next;
      }
      const Var<usize> position = line.position(number, turn);
      cube_if (line.has(position)) output.write(line.index(position), sums);
    }
  }

  Var<usize> number;
  std::vector<Var<Vector<S>>> values;
  Var<Vector<S>> before;
  Var<S> total;
};

template <class S>
void scan_lines(Inputs<S> input, Outputs<S> output, LineSizes sizes, Comptime<ScanKind> kind) {
  const Line line(sizes, cube_pos(), sizes.plan->turns * sizeof(S));
  Var<S> earlier;
  cube_for (number, range(line.stretches())) {
    const Stretch<S> stretch(line, input, number);
    stretch.write(line, output, earlier, kind);
    earlier += stretch.total;
  }
}

enum class Steps : u8 { all, stretch_totals, chapter_totals, sums };

/// Totals that cubes pass on. Each half of one lies in a word beside a bit that says it is there.
template <class S>
class Posts {
  static constexpr u32 halves = sizeof(S) / 4;

public:
  Posts(const Slice<u64>& words, bool waits) : words_(words), waits_(waits) {}

  void post(const Var<usize>& index, const Var<S>& total) const {
    const Var<Vector<u32>> bits = bit_cast<u32>(splat(total, 1));
    for (u32 i = 0; i < halves; ++i) {
      const Var<u64> word = cast<u64>(bits[i]) | u64{1} << 32U;
      if (waits_) words_.template as<Atomic<u64>>()[index * halves + i].store(word);
      if (!waits_) words_[index * halves + i] = word;
    }
  }

  /// The sum of so many from `first` on, for the whole group.
  [[nodiscard]] Var<S> sum(const Line& line, const Var<usize>& first,
                           const Var<usize>& count) const {
    Var<S> own;
    cube_for (i, range(line.member, count, line.plan.group)) own += read(first + i);
    return line.total<S>(own, plus);
  }

private:
  [[nodiscard]] Var<S> read(const Var<usize>& index) const {
    std::vector<Var<u64>> words(halves);
    for (u32 i = 0; i < halves; ++i) {
      if (!waits_) words[i] = words_[index * halves + i];
      if (waits_)
        cube_while (words[i] == 0)
          words[i] = words_.template as<Atomic<u64>>()[index * halves + i].load();
    }
    return bit_cast<S>(cast<u32>(concat(words)))[0];
  }

  Slice<u64> words_;
  bool waits_;
};

/// The first of `state` counts the cubes that have started. A cube takes its stretch from that, so
/// it waits only for cubes that are running.
template <class S>
void scan_stretches(Inputs<S> input, Outputs<S> output, Slice<u64> state, LineSizes sizes,
                    Var<usize> stretches, Comptime<ScanKind> kind, Comptime<Steps> steps) {
  keep_resident(3);
  Var<usize> own = cube_pos();
  if (steps == Steps::all) {
    const Shared<u32> ticket(1);
    cube_if (unit_pos() == 0) ticket[0] = state.as<Atomic<u32>>()[0].fetch_add(1);
    own = uniform_load(ticket[0]);
  }
  const Line line(sizes, own / stretches, sizes.plan->turns * sizeof(S));
  const Var<usize> number = own % stretches;
  const bool is_all = steps == Steps::all;
  const Posts<S> posts(state.slice(1, state.len()), is_all);
  const Var<usize> chapters = cube_count() + (own - number);

  const bool reads = steps != Steps::chapter_totals;
  const auto stretch = reads ? std::make_optional<Stretch<S>>(line, input, number) : std::nullopt;
  if (stretch && steps != Steps::sums)
    cube_if (unit_pos() == 0) posts.post(own, stretch->total);
  if (steps == Steps::stretch_totals) return;
  if (steps != Steps::sums) {
    cube_if (number % chapter == chapter - 1) {
      const Var<S> total = posts.sum(line, own - (chapter - 1), chapter);
      cube_if (unit_pos() == 0) posts.post(chapters + number / chapter, total);
    }
  }
  if (!stretch) return;
  const Var<S> nearer = posts.sum(line, own - number % chapter, number % chapter);
  stretch->write(line, output, posts.sum(line, chapters, number / chapter) + nearer, kind);
}

} // namespace

void scan(const Stream& stream, ScanKind kind, const AnyAxis& input, const AnyNumbers& output) {
  constexpr std::size_t enough_cubes = 1024;
  check_size("result", output, volume(input.shape));
  const LineShape shape = LineShape::of(stream, input, output.bytes, true);
  if (output.bytes.size() == 0) return;
  with_wide_type(input.numbers.type, [&]<class S>(S /*zero*/) {
    const LinePlan plan = shape.plan(stream, sizeof(S) == 4 ? 8 : 4);
    const std::size_t stretches = shape.stretches(plan);
    if (shape.inner != 1 || stretches < 4 || shape.cubes(plan) >= enough_cubes) {
      return launch<scan_lines<S>>(stream, {CubeCount{shape.cubes(plan)}, CubeDim{plan.units}},
                                   shape.numbers, output, sizes_of(shape, plan), kind);
    }
    const std::size_t cubes = shape.lines() * stretches;
    const Buffer<u64> state = stream.scratch<u64>(1 + 2 * cubes * sizeof(S) / 4);
    const auto run = [&](Steps steps) {
      launch<scan_stretches<S>>(stream, {CubeCount{cubes}, CubeDim{plan.units}}, shape.numbers,
                                output, state, sizes_of(shape, plan), stretches, kind, steps);
    };
    if (stream.device().features().cubes_progress) {
      fill(stream, state, 0);
      return run(Steps::all);
    }
    for (const Steps steps : {Steps::stretch_totals, Steps::chapter_totals, Steps::sums})
      run(steps);
  });
}

} // namespace cube::detail
