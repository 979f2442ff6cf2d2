#include "support/test.hpp"

#include <numeric>

using namespace test;

namespace {

using Line = std::vector<f64>;

template <class T>
f64 number(T x) {
  if constexpr (sizeof(T) < 4) return static_cast<f32>(x);
  return static_cast<f64>(x);
}

/// A random tensor of `outer` x `length` x `inner`, whose lines lie along axis 1.
template <class T>
struct Input {
  explicit Input(const Shape& size)
      : Input(size, random_between<T>(size[0] * size[1] * size[2], -4, 4, size[1])) {}
  Input(const Shape& size, const std::vector<T>& values)
      : shape(size), host(values), tensor(device().upload(host), shape) {}

  /// Compares each line of `got` with `expected(line)`, within `relative` and `absolute`.
  template <class U, class Expected>
  void check(const Buffer<U>& got, Expected expected, f64 relative = 0, f64 absolute = 0) const {
    const std::vector<U> values = got.read();
    const std::size_t lines = shape[0] * shape[2];
    std::string wrong;
    for (std::size_t n = 0; n < lines && wrong.empty(); ++n) {
      const auto index = [&](std::size_t i, std::size_t length) {
        return (n / shape[2] * length + i) * shape[2] + n % shape[2];
      };
      const Line wanted = expected(
          tabulate<f64>(shape[1], [&](std::size_t i) { return number(host[index(i, shape[1])]); }));
      REQUIRE(values.size() == lines * wanted.size());
      for (std::size_t i = 0; i < wanted.size() && wrong.empty(); ++i) {
        const f64 value = number(values[index(i, wanted.size())]);
        if (!(std::abs(value - wanted[i]) <= relative * std::abs(wanted[i]) + absolute))
          wrong = detail::to_string(shape) + ", line " + show(n) + ": element " + show(i) + " is " +
                  show(value) + ", not " + show(wanted[i]);
      }
    }
    CHECK(wrong == "");
  }

  Shape shape;
  std::vector<T> host;
  TensorBuffer<T> tensor;
};

f64 sum_of(const Line& line) { return std::reduce(line.begin(), line.end()); }

Line running_sums(Line line) {
  std::partial_sum(line.begin(), line.end(), line.begin());
  return line;
}

Line softmax_of(Line line) {
  for (f64& x : line) x = std::exp(x);
  const f64 sum = sum_of(line);
  for (f64& x : line) x /= sum;
  return line;
}

Line normalized(Line line, bool centres) {
  const auto length = static_cast<f64>(line.size());
  const f64 mean = centres ? sum_of(line) / length : 0;
  for (f64& x : line) x -= mean;
  const f64 root =
      std::sqrt(std::inner_product(line.begin(), line.end(), line.begin(), 0.0) / length + 1e-5);
  for (f64& x : line) x /= root;
  return line;
}

/// Tiny and ragged; held in registers; across the rows; long, along and across.
std::vector<Shape> shapes() {
  return {{1, 1, 1}, {37, 7, 1}, {3, 1024, 1}, {2, 45, 37}, {2, 20001, 1}, {1, 1100, 3}};
}

} // namespace

TEST_CASE("reductions go along any axis") {
  for (const Shape& shape : shapes()) {
    const Input<f32> input(shape);
    input.check(
        reduce(device(), ReduceKind::sum, input.tensor, 1).buffer(),
        [](const Line& x) { return Line{sum_of(x)}; }, 0, 1e-3);
    input.check(argmax(device(), input.tensor, 1).buffer(), [](const Line& x) {
      return Line{static_cast<f64>(std::ranges::max_element(x) - x.begin())};
    });
  }
  const Input<bf16> halves({2, 40008, 1});
  const Buffer<f32> means = device().empty<f32>(2);
  reduce(device(), ReduceKind::mean, halves.tensor, 1, means);
  halves.check(
      means, [](const Line& x) { return Line{sum_of(x) / static_cast<f64>(x.size())}; }, 0, 1e-6);
  const Input<i8> bytes({5, 9, 2});
  bytes.check(reduce(device(), ReduceKind::min, bytes.tensor, 1).buffer(),
              [](const Line& x) { return Line{std::ranges::min(x)}; });
  const Input<f64> doubles({3, 300, 1});
  doubles.check(reduce(device(), ReduceKind::max, doubles.tensor, 1).buffer(),
                [](const Line& x) { return Line{std::ranges::max(x)}; });
}

TEST_CASE("a transposed tensor reduces as its copy does") {
  const TensorBuffer tensor(device().upload(iota<i64>(6)), {2, 3});
  const TensorBuffer<i64> sums = reduce(device(), ReduceKind::sum, tensor.permuted({1, 0}), 1);
  CHECK(sums.shape() == Shape{3});
  CHECK_SAME(sums.buffer().read(), {3, 5, 7});
  CHECK_SAME(scan(device(), tensor.permuted({1, 0}), 0, ScanKind::exclusive).buffer().read(),
             {0, 0, 0, 3, 1, 7});
}

TEST_CASE("extremes ignore NaN, and argmax takes the first") {
  const TensorBuffer tensor(device().upload({test::nan, 2.0F, 2.0F, test::nan, test::nan, test::nan,
                                             test::nan, -infinity, -infinity}),
                            {3, 3});
  CHECK_SAME(reduce(device(), ReduceKind::max, tensor, 1).buffer().read(),
             {2, test::nan, -infinity});
  CHECK_SAME(argmax(device(), tensor, 1).buffer().read(), {1, 0, 1});
  CHECK_SAME(argmax(device(), TensorBuffer(device().zeros<u32>(50000), {50000}), 0).buffer().read(),
             {0});
}

TEST_CASE("sums have the same bits on every device") {
  const Input<f32> input({1, 70000, 1});
  const Device other = Device::open("check:2");
  const TensorBuffer there(other.upload(input.host), input.shape);
  CHECK_SAME(reduce(device(), ReduceKind::sum, input.tensor, 1).buffer().read(),
             reduce(other, ReduceKind::sum, there, 1).buffer().read());
  CHECK_SAME(scan(device(), input.tensor, 1).buffer().read(),
             scan(other, there, 1).buffer().read());
}

TEST_CASE("softmax has the same bits on every device") {
  if (!HAS(fused_fma)) return;
  const Input<f32> input({3, 1000, 1});
  const Device other = Device::open("check:2");
  CHECK_SAME(
      softmax(device(), input.tensor, 1).buffer().read(),
      softmax(other, TensorBuffer(other.upload(input.host), input.shape), 1).buffer().read());
}

TEST_CASE("running sums go along any axis") {
  for (const Shape& shape : shapes()) {
    const Input<i32> input(shape);
    input.check(scan(device(), input.tensor, 1).buffer(), running_sums);
  }
  // An odd length has short tiles, and so more than 256 of them.
  const Input<i64> longest({2, on_check() ? 5001U : 530001U, 1});
  scan(device(), longest.tensor, 1, longest.tensor.buffer());
  longest.check(longest.tensor.buffer(), running_sums);
  const Input<f16> halves({2, 64, 1});
  const Buffer<f32> sums = device().empty<f32>(128);
  scan(device(), halves.tensor, 1, sums);
  halves.check(sums, running_sums, 0, 1e-4);
}

TEST_CASE("softmax and the norms go along any axis") {
  for (const Shape& shape : shapes()) {
    const Input<f32> input(shape);
    input.check(softmax(device(), input.tensor, 1).buffer(), softmax_of, 3e-6);
    input.check(
        layer_norm(device(), input.tensor, 1).buffer(),
        [](const Line& x) { return normalized(x, true); }, 2e-6, 1e-6);
  }
  const Input<bf16> halves({3, 4096, 1});
  const Input<bf16> weight({1, 4096, 1});
  rms_norm(device(), halves.tensor, 1, halves.tensor.buffer(),
           {.weight = weight.tensor.buffer(), .bias = weight.tensor.buffer()});
  halves.check(
      halves.tensor.buffer(),
      [&](const Line& x) {
        Line line = normalized(x, false);
        for (std::size_t i = 0; i < line.size(); ++i)
          line[i] = (line[i] + 1) * number(weight.host[i]);
        return line;
      },
      0x1p-8, 1e-5);
}

TEST_CASE("softmax takes huge and masked numbers, and layer norm a large mean") {
  const TensorBuffer scores(device().upload({1e30F, -infinity, 1e30F}), {3});
  CHECK_SAME(softmax(device(), scores, 0).buffer().read(), {0.5, 0, 0.5});
  const TensorBuffer far(device().upload({1000001.0F, 999999.0F}), {2});
  CHECK_SAME(layer_norm(device(), far, 0, {.epsilon = 0}).buffer().read(), {1, -1});
}

TEST_CASE("softmax is accurate down to zero, and a NaN spoils its own line alone") {
  const Input<f32> steps(
      {1, 2048, 1}, tabulate<f32>(2048, [](std::size_t i) { return static_cast<f32>(i) / -16; }));
  steps.check(softmax(device(), steps.tensor, 1).buffer(), softmax_of, 1e-6, 0x1p-126);
  const TensorBuffer scores(
      device().upload({1.0F, test::nan, test::nan, 1.0F, -infinity, -infinity, 3.0F, 3.0F}),
      {4, 2});
  CHECK_SAME(softmax(device(), scores, 1).buffer().read(),
             {test::nan, test::nan, test::nan, test::nan, test::nan, test::nan, 0.5, 0.5});
}

TEST_CASE("cubes share the softmax of a long row, of which whole parts may be masked") {
  for (const std::size_t length : {20004U, on_check() ? 9001U : 2300001U}) {
    std::vector<f32> scores = random_between<f32>(2 * length, -9, 9);
    std::fill_n(scores.begin(), 8500, -infinity);
    const Input<f32> input({2, length, 1}, scores);
    softmax(device(), input.tensor, 1, input.tensor.buffer());
    input.check(input.tensor.buffer(), softmax_of, 3e-6, 0x1p-126);
  }
}

TEST_CASE("empty tensors give empty results, and what makes no sense is refused") {
  const TensorBuffer empty(device().empty<f32>(0), {2, 0});
  CHECK_SAME(reduce(device(), ReduceKind::sum, empty, 1).buffer().read(), {0, 0});
  CHECK_SAME(reduce(device(), ReduceKind::mean, empty, 1).buffer().read(), {test::nan, test::nan});
  CHECK(reduce(device(), ReduceKind::max, empty, 0).shape() == Shape{0});
  CHECK(softmax(device(), empty, 1).size() + scan(device(), empty, 0).size() == 0);
  CHECK_REFUSED("is empty, so it has no least or greatest", argmax(device(), empty, 1));
  CHECK_REFUSED("has no axis 2", softmax(device(), empty, 2));
  const Input<f32> input({2, 3, 1});
  CHECK_REFUSED("the result needs 2 elements, but its buffer has 6",
                reduce(device(), ReduceKind::sum, input.tensor, 1, input.tensor.buffer()));
  CHECK_REFUSED("the weight needs 3 elements",
                rms_norm(device(), input.tensor, 1, {.weight = input.tensor.buffer()}));
  CHECK_REFUSED("a mean needs floats",
                reduce(device(), ReduceKind::mean, Input<i32>({1, 1, 1}).tensor, 1));
}
