// Calls of random shapes, formats and options, which reach whatever kernel the library chooses.

#include "support/attention_case.hpp"
#include "support/convolution_case.hpp"
#include "support/gguf_blocks.hpp"
#include "support/seeds.hpp"

using namespace test;

namespace {

constexpr f32 untouched = 4096;

class Dice {
public:
  explicit Dice(u64 seed) : random_(seed) {}

  bool one_in(std::size_t count) { return below(count) == 0; }
  std::size_t below(std::size_t end) { return random_() % end; }
  /// From 1 to `most`, and as often in each octave.
  std::size_t size(std::size_t most) {
    return 1 + below(std::max<std::size_t>(most >> below(std::bit_width(most) / 2 + 1), 1));
  }
  std::size_t among(const Shape& sizes) { return sizes[below(sizes.size())]; }
  std::size_t multiple(std::size_t most, const Shape& steps) {
    const std::size_t step = among(steps);
    return step * size(std::max<std::size_t>(most / step, 1));
  }

private:
  std::mt19937_64 random_;
};

/// What a case's sizes are multiplied by, so that it is quick.
std::size_t scale() {
  if (on_check()) return 1;
  return device().features().compute_capability != 0 ? 16 : 2;
}

template <class T>
TensorBuffer<T> random_matrix(const Shape& shape, u64 seed) {
  return {device().upload(random_between<T>(shape[0] * shape[1], -1, 1, seed)), shape};
}

/// Of `rows` by a multiple of its blocks.
template <class F>
WeightTensor random_weights(Dice& dice, std::size_t rows, std::size_t depth) {
  if (dice.one_in(3)) return random_matrix<F>({rows, depth}, 2);
  if (dice.one_in(2)) {
    const GgufType type =
        std::next(gguf_types().begin(), static_cast<i64>(dice.below(gguf_types().size())))->second;
    const std::size_t block = gguf_format(type).values;
    const Shape shape{rows, (depth + block - 1) / block * block};
    return {device().upload(ordinary_blocks(type, rows * shape[1])), shape, type};
  }
  const auto presets = QuantScheme::presets();
  QuantScheme scheme =
      std::next(presets.begin(), static_cast<i64>(dice.below(presets.size())))->second;
  if (dice.one_in(3)) {
    const std::array values{QuantValue::q2f, QuantValue::q4f, QuantValue::q8f};
    scheme = QuantScheme{}
                 .with_value(values.at(dice.below(3)))
                 .per_block({dice.among({16, 32, 128, depth})});
    if (dice.one_in(2)) scheme = scheme.with_mode(QuantMode::affine);
  }
  return quantize(device(), random_matrix<f32>({rows, depth}, 2), scheme);
}

enum class Ending : u8 { none, adds_old, two_sums };

/// Rows that are `padding` further apart than they need be.
template <class F, class C>
struct MatmulCase {
  explicit MatmulCase(Dice& dice)
      : ending(static_cast<Ending>(dice.below(3))), each(ending == Ending::two_sums ? 2 : 1),
        rows(dice.one_in(2) ? dice.size(32) : dice.size(48 * scale())),
        columns(dice.multiple(64 * scale() * (rows <= 32 && scale() > 2 ? 6 : 1), {1, 8, 32})),
        stride(columns + dice.among({0, 0, 1, 8})),
        weights(random_weights<F>(dice, columns * each,
                                  dice.multiple(320 * scale(), {1, 8, 32, 256, 256}))),
        a(dice.one_in(8) ? transposed(random_matrix<F>({weights.shape()[1], rows}, 1))
                         : random_matrix<F>({rows, weights.shape()[1]}, 1)),
        c(device().upload(std::vector<C>(rows * stride, C(untouched))), {rows, columns},
          {stride, 1}) {
    if (!dice.one_in(3)) return;
    const TensorBuffer sums(device().empty<C>(rows * columns * each), {rows, columns * each});
    const auto configs = matmul_configs(device(), a, transposed(weights), sums);
    options.config = configs.at(dice.below(configs.size()));
  }

  void multiply() const {
    const auto adds_old = [](Var<f32> sum, MatmulPosition at, Slice<const C> old,
                             Var<usize> apart) {
      return sum * (cast<f32>(old[at.row * apart + at.column]) / untouched);
    };
    const auto two_sums = [](Var<f32> even, Var<f32> odd, MatmulPosition) { return even - odd; };
    if (ending == Ending::none) matmul(device(), a, transposed(weights), c, options);
    if (ending == Ending::adds_old)
      matmul(device(), a, transposed(weights), c, options, adds_old, c.buffer(), stride);
    if (ending == Ending::two_sums) matmul(device(), a, transposed(weights), c, options, two_sums);
  }

  /// Compares the last element and some others, and sees that all and only the output is written.
  void check(Dice& dice) const {
    INFO(rows, " rows of ", name_of(dtype_of<F>), " by ", weights.format_name(), ' ',
         detail::to_string(weights.shape()), ", ending ", static_cast<int>(ending), ", ",
         options.config ? to_string(*options.config) : "the default");
    multiply();
    const std::vector<C> got = c.buffer().read();
    const std::vector<f32> left =
        dequantize(device(), WeightTensor(into_contiguous(device(), a))).read();
    const std::vector<f32> right = dequantize(device(), weights).read();
    const std::size_t depth = weights.shape()[1];
    std::string wrong;
    for (std::size_t i = 0; i < got.size() && wrong.empty(); ++i) {
      const auto own = static_cast<f64>(got[i]);
      const bool is_inside = i % stride < columns;
      if (!is_inside && own != untouched) wrong = "padding " + show(i) + " is written";
      if (!is_inside ||
          !(own == untouched || i % stride + 1 == columns || dice.one_in(got.size() / 2000 + 1)))
        continue;
      f64 sum = 0;
      f64 squares = 0;
      for (std::size_t k = 0; k < each * depth; ++k) {
        const f64 term =
            f64{left[i / stride * depth + k % depth]} * right[i % stride * each * depth + k];
        sum += k < depth ? term : -term;
        squares += term * term;
      }
      if (!(std::abs(own - sum) <= 0x1p-5 * std::sqrt(squares) + 0x1p-8 * std::abs(sum)))
        wrong =
            detail::to_string({i / stride, i % stride}) + " is " + show(own) + ", not " + show(sum);
    }
    CHECK(wrong == "");
  }

  Ending ending;
  std::size_t each, rows, columns, stride;
  WeightTensor weights;
  TensorBuffer<F> a;
  TensorBuffer<C> c;
  MatmulOptions options;
};

template <class T>
void check_attention(Dice& dice) {
  const std::size_t batch = dice.size(scale() == 1 ? 2 : 3);
  const std::size_t key_heads = dice.size(scale() == 1 ? 1 : 3);
  const std::size_t queries = dice.one_in(2) ? dice.size(4) : dice.size(20 * scale());
  const std::size_t keys = dice.size((queries > 4 ? 40 : 200) * scale());
  const std::size_t dimension =
      dice.one_in(2) ? dice.among({64, 128}) : dice.multiple(256, {1, 8, 16});
  const auto lengths = [&](std::size_t most) {
    return tabulate<u32>(dice.one_in(3) ? batch : 0,
                         [&](std::size_t) { return dice.below(most + 1); });
  };
  const typename AttentionCase<T>::Sizes size{batch,
                                              key_heads * dice.size(queries > 4 ? 2 : 9),
                                              key_heads,
                                              queries,
                                              keys,
                                              dimension,
                                              dice.one_in(4) ? dice.multiple(256, {1, 8})
                                                             : dimension};
  const AttentionOptions options{.causal = dice.one_in(2),
                                 .window = dice.one_in(4) ? dice.size(keys) : 0};
  INFO(name_of(dtype_of<T>), detail::to_string({batch, size.heads, key_heads, queries, keys,
                                                dimension, size.value_dimension}));
  AttentionCase<T>{size, options, lengths(queries), lengths(keys)}.check();
}

template <class T>
void check_convolution(Dice& dice) {
  const auto two = [&](std::size_t most) { return Shape{dice.size(most), dice.size(most)}; };
  const Shape taps = two(4);
  const ConvolutionOptions options{.stride = two(3),
                                   .padding = {dice.below(3), dice.below(3)},
                                   .end_padding = Shape{dice.below(3), dice.below(3)},
                                   .dilation = two(2),
                                   .groups = dice.among({1, 1, 2})};
  const Shape more = two(4 + scale());
  const std::size_t channels = dice.multiple(scale() == 1 ? 32 : 128, {1, 8, 64});
  const Shape input{dice.size(1 + scale() / 2), (taps[0] - 1) * options.dilation[0] + more[0],
                    (taps[1] - 1) * options.dilation[1] + more[1], channels * options.groups};
  const Shape filters{dice.multiple(16 + 8 * scale(), {1, 8}) * options.groups, taps[0], taps[1],
                      channels};
  INFO(name_of(dtype_of<T>), detail::to_string(input), detail::to_string(filters));
  ConvolutionCase<T>(input, filters, options, dice.one_in(6)).check();
}

} // namespace

TEST_CASE("a matmul of any shape, format and epilogue gives its sums") {
  for_each_seed(12, [](u64 seed) {
    Dice dice(seed);
    if (dice.one_in(8)) return MatmulCase<f32, f32>(dice).check(dice);
    dice.one_in(3) ? MatmulCase<f16, f32>(dice).check(dice)
                   : MatmulCase<bf16, bf16>(dice).check(dice);
  });
}

TEST_CASE("attention of any shape gives its answer") {
  for_each_seed(6, [](u64 seed) {
    Dice dice(seed);
    dice.one_in(3) ? check_attention<f16>(dice) : check_attention<bf16>(dice);
  });
}

TEST_CASE("a convolution of any shape gives its sums") {
  for_each_seed(6, [](u64 seed) {
    Dice dice(seed);
    dice.one_in(4) ? check_convolution<i8>(dice) : check_convolution<bf16>(dice);
  });
}
