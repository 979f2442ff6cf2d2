// Softmax and the norms. A line that fits a group's registers is read once; a longer one once for
// each total that it needs.

#include "stdlib/reduce/line.hpp"

namespace cube::detail {
namespace {

constexpr u32 most_turns = 8;

/// A unit's vectors of a line, as the changes so far have left them.
template <class S>
class Values {
  using Lanes = Var<Vector<S>>;
  using Change = std::function<Lanes(const Lanes&)>;

public:
  Values(const Line& line, const Inputs<S>& input) : line_(line), input_(input) {
    if (line.plan.is_held) held_ = line.read(input, 0);
  }

  void change(const Change& how) {
    for (Lanes& x : held_) x = how(x);
    changes_.push_back(how);
  }

  /// Calls `visit(vector, position)`.
  template <class Visit>
  void for_each(Visit visit) const {
    const auto visit_all = [&](const std::vector<Lanes>& values, const Var<usize>& stretch) {
      for (u32 turn = 0; turn < values.size(); ++turn) {
        cube_if (line_.has(line_.position(stretch, turn)))
          visit(values[turn], line_.position(stretch, turn));
      }
    };
    if (line_.plan.is_held) return visit_all(held_, 0);
    cube_for (stretch, range(line_.stretches())) {
      std::vector<Lanes> values = line_.read(input_, stretch);
      for (const Change& how : changes_) std::ranges::transform(values, values.begin(), how);
      visit_all(values, stretch);
    }
  }

  /// `add(so_far, vector)` goes through the unit's vectors, and `combine` through the results.
  template <class Add, class Combine>
  [[nodiscard]] Var<S> total(S start, Add add, Combine combine) const {
    Lanes lanes = splat<S>(start, line_.plan.width);
    for_each([&](const Lanes& x, const Var<usize>& /*position*/) { lanes = add(lanes, x); });
    return line_.total(lanes, combine);
  }

private:
  const Line& line_;
  const Inputs<S>& input_;
  std::vector<Lanes> held_;
  std::vector<Change> changes_;
};

template <class S>
void normalize_lines(Inputs<S> input, Outputs<S> output, std::optional<Inputs<S>> weight,
                     std::optional<Inputs<S>> bias, LineSizes sizes, Var<S> epsilon,
                     Comptime<Normalization> kind) {
  using Lanes = Var<Vector<S>>;
  const Line line(sizes, cube_pos(), sizeof(S));
  const Var<S> length = cast<S>(line.vectors * line.plan.width);
  if (sizeof(S) * line.plan.turns * line.plan.width <= 128) keep_resident(4);
  Values<S> values(line, input);
  Var<S> factor;
  if (kind == Normalization::softmax) {
    const Var<S> greatest =
        values.total(-std::numeric_limits<S>::infinity(), greater_of, greater_of);
    values.change([greatest](const Lanes& x) { return exp(x - greatest); });
    factor = 1 / values.total(0, plus, plus);
  } else {
    if (kind == Normalization::layer) {
      const Var<S> mean = values.total(0, plus, plus) / length;
      values.change([mean](const Lanes& x) { return x - mean; });
    }
    const auto add_square = [](const Lanes& sum, const Lanes& x) -> Lanes { return sum + x * x; };
    factor = 1 / sqrt(values.total(0, add_square, plus) / length + epsilon);
  }
  values.for_each([&](const Lanes& x, const Var<usize>& position) {
    Lanes result = x * factor;
    if (weight) result *= weight->read(position, x.width());
    if (bias) result += bias->read(position, x.width());
    output.write(line.index(position), result);
  });
}

} // namespace

void normalize(const Stream& stream, Normalization kind, const AnyAxis& input,
               const AnyNumbers& output, const std::optional<AnyNumbers>& weight,
               const std::optional<AnyNumbers>& bias, f32 epsilon) {
  if (!is_real(input.numbers.type))
    throw Error("softmax and the norms need floats; convert the integers");
  check_size("result", output, volume(input.shape));
  const LineShape shape = LineShape::of(stream, input, output.bytes, true);
  for (const auto& [name, numbers] : {std::pair("weight", weight), {"bias", bias}}) {
    if (!numbers) continue;
    check_size(name, *numbers, shape.length);
    if (numbers->bytes.overlaps(output.bytes))
      throw Error(std::string("the ") + name + " must not overlap the result");
  }
  if (output.bytes.size() == 0) return;
  const LinePlan plan = shape.plan(stream, most_turns);
  dispatch<f32, f64>(
      input.numbers.type == DType::f64 ? DType::f64 : DType::f32, [&]<class S>(S /*zero*/) {
        launch<normalize_lines<S>>(stream, {CubeCount{shape.cubes(plan)}, CubeDim{plan.units}},
                                   shape.numbers, output, weight, bias, sizes_of(shape, plan),
                                   epsilon, kind);
      });
}

} // namespace cube::detail
