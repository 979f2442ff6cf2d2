// Softmax and the norms. A line that fits a group's registers is read once; a longer one once for
// each total that it needs.

#include "stdlib/reduce/line.hpp"

#include <cube/stdlib/overlap.hpp>

#include <cmath>
#include <numbers>

namespace cube::detail {
namespace {

constexpr u32 most_items = 8;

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

  /// Calls `visit(vector, position)`, and `end_tile()` after each tile.
  template <class Visit>
  void for_each(Visit visit, const std::function<void()>& end_tile = [] {}) const {
    const auto visit_all = [&](const std::vector<Lanes>& values, const Var<usize>& tile) {
      for (u32 item = 0; item < values.size(); ++item) {
        cube_if (line_.has(line_.position(tile, item)))
          visit(values[item], line_.position(tile, item));
      }
      end_tile();
    };
    if (line_.plan.is_held) return visit_all(held_, 0);
    cube_for (tile, range(line_.tiles())) {
      std::vector<Lanes> values = line_.read(input_, tile);
      for (const Change& how : changes_) std::ranges::transform(values, values.begin(), how);
      visit_all(values, tile);
    }
  }

  /// `add(so_far, vector)` goes through the unit's vectors.
  template <class Add>
  [[nodiscard]] Var<S> sum(Add add) const {
    TileSums<S> sums(line_.plan);
    for_each([&](const Lanes& x, const Var<usize>& /*position*/) { sums.part = add(sums.part, x); },
             [&] { sums.end_tile(); });
    return line_.total(sums.total(), plus);
  }

  /// Of `term(vector)`.
  [[nodiscard]] Var<S> greatest(const Change& term = std::identity()) const {
    Lanes lanes = splat<S>(-std::numeric_limits<S>::infinity(), line_.plan.width);
    for_each([&](const Lanes& x, const Var<usize>& /*position*/) {
      lanes = greater_unless_nan(lanes, term(x));
    });
    return line_.total(lanes, greater_unless_nan);
  }

private:
  const Line& line_;
  const Inputs<S>& input_;
  std::vector<Lanes> held_;
  std::vector<Change> changes_;
};

/// A norm's result is `deviation(x) * factor`.
template <class S>
struct Statistics {
  using Lanes = Var<Vector<S>>;

  [[nodiscard]] Lanes deviation(const Lanes& x) const {
    return centres ? Lanes((x * scale - mean) - rest) : Lanes(x * scale);
  }

  bool centres;
  /// A power of 2.
  Var<S> scale = 1;
  /// The mean is the sum of these, which is more exact than one number.
  Var<S> mean = 0;
  Var<S> rest = 0;
  Var<S> factor = 0;
};

/// The power of 2 that brings `size` near 1; 1 if it is not finite.
template <class S>
Var<S> inverse_power(const Var<S>& size) {
  using Bits = std::conditional_t<sizeof(S) == 4, u32, u64>;
  constexpr int digits = std::numeric_limits<S>::digits - 1;
  constexpr Bits bias = std::numeric_limits<S>::max_exponent - 1;
  const Var<Bits> exponent = min(bit_cast<Bits>(size) >> digits, 2 * bias - 1);
  return select(isfinite(size), bit_cast<S>((2 * bias - exponent) << digits), 1);
}

/// The plain sums are right unless they leave the range of `S`, or the mean dwarfs the deviations.
/// Such a line is measured again, scaled and with a second pass for its mean.
template <class S>
Statistics<S> measure(const Line& line, const Values<S>& values, const Var<S>& epsilon,
                      bool centres) {
  using Lanes = Var<Vector<S>>;
  using Limits = std::numeric_limits<S>;
  const Var<S> length = cast<S>(line.vectors * line.plan.width);
  const auto mean_of = [&](auto term) -> Var<S> {
    return values.sum([&](const Lanes& sum, const Lanes& x) -> Lanes { return sum + term(x); }) /
           length;
  };
  const auto mean_square_of = [&](auto term) -> Var<S> {
    return values.sum([&](const Lanes& sum, const Lanes& x) -> Lanes {
      const Lanes own = term(x);
      return sum + own * own;
    }) / length;
  };
  Statistics<S> found{centres};
  if (centres) found.mean = mean_of(std::identity());
  const Var<S> square =
      mean_square_of([&](const Lanes& x) { return centres ? Lanes(x - found.mean) : x; }) + epsilon;
  found.factor = 1 / sqrt(square);

  const Var<bool> is_sound =
      isfinite(square) & (square >= Limits::min() * 0x1p30) & (abs(found.mean) * found.factor <= 4);
  cube_if (line.for_any_line(line.exists & !is_sound)) {
    Statistics<S> again{centres};
    const Var<S> size = values.greatest([](const Lanes& x) -> Lanes { return abs(x); });
    again.scale = inverse_power<S>(max(size, sqrt(epsilon)));
    const auto deviation = [&](const Lanes& x) { return again.deviation(x); };
    if (centres) again.mean = mean_of(deviation);
    if (centres) again.rest = mean_of(deviation);
    const Var<S> scaled = epsilon * again.scale * again.scale;
    again.factor =
        1 / sqrt(mean_square_of(deviation) + select(epsilon == 0, 0, max(scaled, Limits::min())));
    for (const auto part : {&Statistics<S>::scale, &Statistics<S>::mean, &Statistics<S>::rest,
                            &Statistics<S>::factor})
      found.*part = select(is_sound, found.*part, again.*part);
  }
  return found;
}

template <class S>
void normalize_lines(Inputs<S> input, Outputs<S> output, std::optional<Inputs<S>> weight,
                     std::optional<Inputs<S>> bias, LineSizes sizes, Var<S> epsilon,
                     Comptime<Normalization> kind) {
  using Lanes = Var<Vector<S>>;
  const Line line(sizes, cube_pos(), sizeof(S));
  if (sizeof(S) * line.plan.items * line.plan.width <= 128) keep_resident(4);
  Values<S> values(line, input);
  Var<S> factor;
  if (kind == Normalization::softmax) {
    const Var<S> greatest = values.greatest();
    values.change([greatest](const Lanes& x) { return softmax_weight(Lanes(x - greatest)); });
    factor = 1 / values.sum(plus);
  } else {
    const Statistics<S> found = measure(line, values, epsilon, kind == Normalization::layer);
    values.change([found](const Lanes& x) { return found.deviation(x); });
    factor = found.factor;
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
  if (!std::isfinite(epsilon) || widened(epsilon) < 0)
    throw Error("epsilon must be finite and not negative, but is " +
                to_string(Number::of(epsilon)));
  check_size("result", output, volume(input.shape));
  const LineShape shape = LineShape::of(stream, input, output.bytes, true);
  for (const auto& [name, numbers] : {std::pair("weight", weight), {"bias", bias}}) {
    if (!numbers) continue;
    check_size(name, *numbers, shape.length);
    refuse_overlap(output.bytes, numbers->bytes, "a norm",
                   "a weight and a bias that do not overlap the result");
  }
  if (output.bytes.size() == 0) return;
  const LinePlan plan = shape.plan(stream, most_items);
  const Features& features = stream.device().features();
  // Only `f64` itself is worth a refusal for want of its `exp`.
  const bool may_widen = kind != Normalization::softmax || features.f64_math;
  const DType result = may_widen ? output.type : input.numbers.type;
  dispatch<f32, f64>(wide_type(input.numbers.type, result, features), [&]<class S>(S /*zero*/) {
    launch<normalize_lines<S>>(stream, {CubeCount{shape.cubes(plan)}, CubeDim{plan.units}},
                               shape.numbers, output, weight, bias, sizes_of(shape, plan), epsilon,
                               kind);
  });
}

} // namespace cube::detail
