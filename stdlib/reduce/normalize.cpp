// Softmax and the norms. A line that fits a group's registers is read once; a longer one once for
// each total that it needs.

#include "stdlib/reduce/norm.hpp"

#include <cube/stdlib/overlap.hpp>

#include <cmath>
#include <numbers>

namespace cube::detail {
namespace {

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
  /// Of the tiles from `first` up to `end`, which are one if the plan `is_held`.
  Values(const Line& line, const Inputs<S>& input, const Var<usize>& first, const Var<usize>& end)
      : line_(line), input_(input), first_(first), end_(end) {
    if (line.plan.is_held) held_ = line.read(input, first);
  }
  Values(const Line& line, const Inputs<S>& input) : Values(line, input, 0, line.tiles()) {}

  void change(const Change& how) {
    for (Lanes& x : held_) x = how(x);
    changes_.push_back(how);
  }

  /// Calls `visit(vector, position, item)`, and `end_tile()` after each tile.
  template <class Visit>
  void for_each(Visit visit, const std::function<void()>& end_tile = [] {}) const {
    const auto visit_all = [&](const std::vector<Lanes>& values, const Var<usize>& tile) {
      for (u32 item = 0; item < values.size(); ++item) {
        cube_if (line_.has(line_.position(tile, item)))
          visit(values[item], line_.position(tile, item), item);
      }
      end_tile();
    };
    if (line_.plan.is_held) return visit_all(held_, first_);
    cube_for (tile, range(first_, end_)) {
      std::vector<Lanes> values = line_.read(input_, tile);
      for (const Change& how : changes_) std::ranges::transform(values, values.begin(), how);
      visit_all(values, tile);
    }
  }

  /// `add(so_far, vector)` goes through the unit's vectors.
  template <class Add>
  [[nodiscard]] Var<S> sum(Add add) const {
    TileSums<S> sums(line_.plan);
    for_each([&](const Lanes& x, const Var<usize>& /*position*/,
                 u32 /*item*/) { sums.part = add(sums.part, x); },
             [&] { sums.end_tile(); });
    return line_.total(sums.total(), plus);
  }

  /// Of `term(vector)`.
  [[nodiscard]] Var<S> greatest(const Change& term = std::identity()) const {
    Lanes lanes = splat<S>(-std::numeric_limits<S>::infinity(), line_.plan.width);
    for_each([&](const Lanes& x, const Var<usize>& /*position*/, u32 /*item*/) {
      lanes = greater_unless_nan(lanes, term(x));
    });
    return line_.total(lanes, greater_unless_nan);
  }

private:
  const Line& line_;
  const Inputs<S>& input_;
  Var<usize> first_;
  Var<usize> end_;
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

/// Calls `write(position, lanes)` for the unit's vectors.
template <class S, class Write>
void normalize_line(const Line& line, const Inputs<S>& input,
                    const std::optional<Inputs<S>>& weight, const std::optional<Inputs<S>>& bias,
                    const Var<S>& epsilon, Normalization kind, Write write) {
  using Lanes = Var<Vector<S>>;
  Values<S> values(line, input);
  // A short line's weights are on their way while it is measured.
  std::vector<Lanes> factors;
  const bool is_early = weight && line.plan.is_held && line.plan.items * line.plan.width <= 16;
  for (u32 item = 0; is_early && item < line.plan.items; ++item)
    factors.push_back(
        weight->read(line.position(0, item), line.plan.width, line.has(line.position(0, item))));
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
  values.for_each([&](const Lanes& x, const Var<usize>& position, u32 item) {
    Lanes result = x * factor;
    if (weight) result *= is_early ? factors[item] : weight->read(position, x.width());
    if (bias) result += bias->read(position, x.width());
    write(position, result);
  });
}

template <class S>
void keep_four_resident(const LinePlan& plan) {
  if (sizeof(S) * plan.items * plan.width <= 128) keep_resident(4);
}

template <class S>
void normalize_lines(Inputs<S> input, Outputs<S> output, std::optional<Inputs<S>> weight,
                     std::optional<Inputs<S>> bias, LineSizes sizes, Var<S> epsilon,
                     Comptime<Normalization> kind) {
  const Line line(sizes, cube_pos(), sizeof(S));
  keep_four_resident<S>(line.plan);
  normalize_line(line, input, weight, bias, epsilon, kind,
                 [&](const Var<usize>& position, const Var<Vector<S>>& lanes) {
                   output.write(line.index(position), lanes);
                 });
}

/// A cube's part of the softmax of a long row. Without an `output` it leaves its greatest number
/// and the sum of its weights in `totals`.
template <class S>
void softmax_of_part(const Line& line, Values<S> values, const std::optional<Outputs<S>>& output,
                     const Slice<Vector<S>>& totals, const Var<u32>& parts) {
  using Lanes = Var<Vector<S>>;
  const auto weigh_from = [&](const Var<S>& origin) {
    values.change([origin](const Lanes& x) { return softmax_weight(Lanes(x - origin)); });
  };
  constexpr S least = -std::numeric_limits<S>::infinity();
  if (!output) {
    const Var<S> greatest = values.greatest();
    weigh_from(select(greatest == least, 0, greatest));
    const Var<S> sum = values.sum(plus);
    cube_if (unit_pos() == 0) totals[cube_pos()] = Lanes{greatest, sum};
    return;
  }
  Lanes own{least, S{0}};
  cube_if (unit_pos() < parts) own = totals[line.number * parts + unit_pos()];
  const Var<S> greatest = line.total<S>(own[0], greater_unless_nan);
  const Lanes share = softmax_weight(Lanes(own[0] - greatest)) / softmax_weight(splat<S>(0, 1));
  const Var<S> factor = 1 / line.total<S>(share * own[1], plus);
  weigh_from(greatest);
  values.for_each([&](const Lanes& x, const Var<usize>& position, u32 /*item*/) {
    output->write(line.index(position), x * factor);
  });
}

/// Each cube has so many `tiles`. Only a row's last need ask which numbers exist.
template <class S>
void softmax_in_parts(Inputs<S> input, std::optional<Outputs<S>> output, Slice<Vector<S>> totals,
                      LineSizes sizes, Var<u32> parts, Var<usize> tiles) {
  Line line(sizes, cube_pos() / parts, sizeof(S));
  keep_four_resident<S>(line.plan);
  const Var<usize> first = cube_pos() % parts * tiles;
  const auto compute = [&](bool is_exact) {
    line.plan.is_exact = is_exact;
    softmax_of_part(line, Values<S>(line, input, first, first + tiles), output, totals, parts);
  };
  cube_if ((first + tiles) * (line.plan.group * line.plan.items) <= line.vectors)
    compute(true);
  cube_else
    compute(false);
}

template <class S>
void run_softmax_in_parts(const Stream& stream, const LineShape& shape, LinePlan plan,
                          const AnyNumbers& output) {
  const std::size_t tiles = divide_up(shape.tiles(plan), plan.units);
  const std::size_t parts = divide_up(shape.tiles(plan), tiles);
  plan.is_held = tiles == 1;
  const Grid grid{CubeCount{shape.lines() * parts}, CubeDim{plan.units}};
  const auto totals = stream.empty<S>(2 * shape.lines() * parts).vectorized(2);
  launch<softmax_in_parts<S>>(stream, grid, shape.numbers, std::optional<AnyNumbers>(), totals,
                              sizes_of(shape, plan), parts, tiles);
  // Each item that is held until it is written takes registers for its address too.
  const u32 turns = plan.items / std::gcd(plan.items, 8U);
  plan.items /= turns;
  plan.is_held = tiles * turns == 1;
  launch<softmax_in_parts<S>>(stream, grid, shape.numbers, std::optional(output), totals,
                              sizes_of(shape, plan), parts, tiles * turns);
}

} // namespace

LinePlan norm_plan(const Stream& stream, const LineShape& shape) {
  constexpr u32 most_items = 8;
  const LinePlan plan = shape.plan(stream, most_items);
  if (plan.width != 1 || shape.inner != 1) return plan;
  // A row of odd length has no vectors, so a unit takes more of its numbers.
  return shape.plan(stream, 4 * most_items, most_items, most_items);
}

void normalize_rows(const RowNorm& norm,
                    const std::function<void(const Var<usize>&, const Var<usize>&,
                                             const Var<Vector<f32>>&)>& write) {
  cube_for (turn, range<u32>(0, *norm.turns)) {
    const Line line(norm.sizes, turn, sizeof(f32));
    normalize_line(line, norm.input, norm.weight, norm.bias, norm.epsilon, Normalization::rms,
                   [&](const Var<usize>& position, const Var<Vector<f32>>& lanes) {
                     cube_if (line.may_write()) write(line.number, position, lanes);
                   });
    sync_cube();
  }
}

void check_norm(const AnyAxis& input, const std::optional<AnyNumbers>& weight,
                const std::optional<AnyNumbers>& bias, f32 epsilon) {
  if (!is_real(input.numbers.type))
    throw Error("softmax and the norms need floats; convert the integers");
  if (!std::isfinite(epsilon) || widened(epsilon) < 0)
    throw Error("epsilon must be finite and not negative, but is " +
                to_string(Number::of(epsilon)));
  shape_without(input.shape, input.axis);
  if (weight) check_size("weight", *weight, input.shape[input.axis]);
  if (bias) check_size("bias", *bias, input.shape[input.axis]);
}

void normalize(const Stream& stream, Normalization kind, const AnyAxis& input,
               const AnyNumbers& output, const std::optional<AnyNumbers>& weight,
               const std::optional<AnyNumbers>& bias, f32 epsilon) {
  constexpr std::size_t enough_cubes = 1024;
  check_norm(input, weight, bias, epsilon);
  check_size("result", output, volume(input.shape));
  const LineShape shape = LineShape::of(stream, input, output.bytes, true);
  for (const auto& numbers : {weight, bias}) {
    if (numbers)
      refuse_overlap(output.bytes, numbers->bytes, "a norm",
                     "a weight and a bias that do not overlap the result");
  }
  if (output.bytes.size() == 0) return;
  const LinePlan plan = norm_plan(stream, shape);
  const Features& features = stream.device().features();
  // Only `f64` itself is worth a refusal for want of its `exp`.
  const bool may_widen = kind != Normalization::softmax || features.f64_math;
  const DType result = may_widen ? output.type : input.numbers.type;
  dispatch<f32, f64>(wide_type(input.numbers.type, result, features), [&]<class S>(S /*zero*/) {
    if (kind == Normalization::softmax && shape.inner == 1 && !plan.is_held &&
        shape.lines() < enough_cubes)
      return run_softmax_in_parts<S>(stream, shape, plan, output);
    launch<normalize_lines<S>>(stream, {CubeCount{shape.cubes(plan)}, CubeDim{plan.units}},
                               shape.numbers, output, weight, bias, sizes_of(shape, plan), epsilon,
                               kind);
  });
}

} // namespace cube::detail
