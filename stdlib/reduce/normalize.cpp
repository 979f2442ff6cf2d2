// Softmax and the norms. A line that fits a group's registers is read once; a longer one once for
// each total that it needs.

#include "stdlib/reduce/line.hpp"

#include <numbers>

namespace cube::detail {
namespace {

constexpr u32 most_turns = 8;

/// A NaN may be passed over, since it reaches a softmax's sum anyway. That spares `max`'s tests.
constexpr auto greater_unless_nan = []<class T>(const Var<T>& a, const Var<T>& b) -> Var<T> {
  return select(b > a, b, a);
};

/// A fixed multiple of `exp(x)`, for `x` up to 0. This is shorter than `exp` and the same on every
/// device: the multiple, 2^40, keeps all that a softmax can tell from zero out of the subnormals.
Var<Vector<f32>> softmax_weight(const Var<Vector<f32>>& x) {
  using Lanes = Var<Vector<f32>>;
  constexpr f32 least = -110;
  constexpr f32 rounder = 0x1.8p23F;
  constexpr f32 ln2_high = 0x1.62E4p-1F;
  constexpr f32 ln2_low = 1.4286068e-6F;
  const Lanes bounded = select(x < least, splat<f32>(least, x.width()), x);
  // The sum's lowest bits are the nearest integer to x / ln 2.
  const Lanes rounded = bounded * std::numbers::log2e_v<f32> + rounder;
  const Lanes exponent = rounded - rounder;
  const Lanes rest = (bounded - exponent * ln2_high) - exponent * ln2_low;
  Lanes series = splat<f32>(0.0013814559F, x.width());
  for (const f32 term : {0.008368735F, 0.04166839F, 0.16666521F, 0.49999994F, 1.0F, 1.0F})
    series = series * rest + term;
  return series * bit_cast<f32>((bit_cast<u32>(rounded) << 23U) + ((127U + 40U) << 23U));
}

Var<Vector<f64>> softmax_weight(const Var<Vector<f64>>& x) { return exp(x); }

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
        values.total(-std::numeric_limits<S>::infinity(), greater_unless_nan, greater_unless_nan);
    values.change([greatest](const Lanes& x) { return softmax_weight(Lanes(x - greatest)); });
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
