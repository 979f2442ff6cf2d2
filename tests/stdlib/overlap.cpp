// Library calls whose arguments share memory.

#include "support/test.hpp"

#include <set>

using namespace test;

namespace {

/// A random matrix in a buffer of `size` elements, with the index of each element.
struct Placed {
  Placed(std::size_t rows, std::size_t columns, std::size_t size, std::mt19937& random)
      : shape{rows, columns}, strides{1 + random() % 12, 1 + random() % 3} {
    if (random() % 2 == 0) std::swap(strides[0], strides[1]);
    first = random() % (size - (rows - 1) * strides[0] - (columns - 1) * strides[1]);
    for (std::size_t i = 0; i < rows * columns; ++i)
      indices.push_back(first + i / columns * strides[0] + i % columns * strides[1]);
  }

  [[nodiscard]] TensorBuffer<f32> in(const Buffer<f32>& all) const {
    return {all.slice(first, all.size()), shape, strides};
  }
  [[nodiscard]] bool meets(const Placed& other) const {
    return std::ranges::find_first_of(indices, other.indices) != indices.end();
  }

  Shape shape;
  Shape strides;
  std::size_t first;
  std::vector<std::size_t> indices;
};

} // namespace

TEST_CASE("matmul refuses exactly the outputs that share an element with anything") {
  constexpr std::size_t size = 70;
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 400 && accepted < 6; ++round) {
    const Placed a(3, 2, size, random);
    const Placed b(2, 3, size, random);
    const Placed c(3, 3, size, random);
    std::vector<f32> wanted = iota<f32>(size);
    const Buffer<f32> all = device().upload(wanted);
    const auto multiply = [&] {
      if (round % 2 == 0) return matmul(device(), a.in(all), b.in(all), c.in(all));
      matmul(device(), a.in(all), view_of(b.in(all)), c.in(all));
    };
    if (c.meets(a) || c.meets(b) || std::set(c.indices.begin(), c.indices.end()).size() < 9) {
      CHECK_REFUSED("overlap", multiply());
      continue;
    }
    ++accepted;
    multiply();
    for (std::size_t i = 0; i < 9; ++i) {
      wanted[c.indices[i]] = static_cast<f32>(a.indices[i / 3 * 2] * b.indices[i % 3] +
                                              a.indices[i / 3 * 2 + 1] * b.indices[3 + i % 3]);
    }
    CHECK_SAME(all.read(), wanted);
  }
  CHECK(accepted == 6);
}

TEST_CASE("the test of overlap agrees with a list of bytes") {
  std::mt19937 random(4);
  const Buffer<u8> all = device().empty<u8>(4096);
  const auto draw = [&](std::vector<std::size_t>& bytes) {
    const std::size_t size = std::size_t{1} << random() % 3;
    const std::size_t first = random() % 64;
    const Shape shape = tabulate<std::size_t>(3, [&](std::size_t) { return 1 + random() % 4; });
    const Shape strides = tabulate<std::size_t>(3, [&](std::size_t) { return random() % 24; });
    for (std::size_t i = 0; i < shape[0] * shape[1] * shape[2] * size; ++i) {
      const std::size_t n = i / size;
      bytes.push_back(first + i % size +
                      size * (n / shape[2] / shape[1] * strides[0] +
                              n / shape[2] % shape[1] * strides[1] + n % shape[2] * strides[2]));
    }
    return detail::Region(all.slice(first, all.size()), size, shape, strides);
  };
  int wrong = 0;
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::size_t> left;
    std::vector<std::size_t> right;
    const detail::Region a = draw(left);
    const detail::Region b = draw(right);
    if (overlap(a, b) != (std::ranges::find_first_of(left, right) != left.end())) ++wrong;
    if (overlaps_itself(a) != (std::set(left.begin(), left.end()).size() < left.size())) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the halves of a matrix's rows do not overlap") {
  const Buffer<f32> all = device().upload(iota<f32>(8));
  const TensorBuffer left(all, {2, 2}, {4, 1});
  const TensorBuffer right(all.slice(2, 8), {2, 2}, {4, 1});
  const auto whole = view_of(TensorBuffer(all, {2, 4}));
  matmul(device(), left, whole.sliced({0, 0}, {2, 2}), right);
  CHECK_SAME(all.read(), {0, 1, 4, 5, 4, 5, 20, 29});
  CHECK_REFUSED("overlap", matmul(device(), left, whole.sliced({0, 1}, {2, 2}), right));
  into_contiguous(device(), TensorBuffer(all, {2}, {4}), all.slice(1, 3));
  CHECK_SAME(all.read(), {0, 0, 4, 5, 4, 5, 20, 29});
}

TEST_CASE("convert may write over its input") {
  const Buffer<f32> wide = device().zeros<f32>(3000);
  const Buffer<f16> narrow = wide.as<f16>().slice(0, 3000);
  const auto wanted = tabulate<f32>(3000, [](std::size_t i) { return i % 1000; });
  narrow.write(tabulate<f16>(3000, [](std::size_t i) { return i % 1000; }));
  convert(device(), narrow, wide);
  CHECK_SAME(wide.read(), wanted);
  convert(device(), wide, wide.as<i32>());
  convert(device(), wide.as<i32>().slice(0, 2999), wide.slice(1, 3000));
  CHECK_SAME(wide.slice(1, 3000).read(), {wanted.begin(), wanted.end() - 1});
}

TEST_CASE("a result may lie over the tensor that is reduced or scanned") {
  const Buffer<i32> all = device().upload(iota<i32>(6, 1));
  scan(device(), TensorBuffer(all, {3}).broadcast_to({2, 3}), 1, all);
  CHECK_SAME(all.read(), {1, 3, 6, 1, 3, 6});
  reduce(device(), ReduceKind::sum, TensorBuffer(all, {2, 3}), 0, all.slice(2, 5));
  CHECK_SAME(all.read(), {1, 3, 2, 6, 12, 6});
}

TEST_CASE("quantized parts and epilogues that lie in the output are refused") {
  const Buffer<f32> all = device().zeros<f32>(64);
  const Buffer<u8> bytes = all.as<u8>();
  const QuantizedTensor inside(device(), {bytes.slice(0, 64), device().zeros<u8>(4)}, {8, 8}, {});
  CHECK_REFUSED("does not overlap its input", quantize(device(), all, inside));
  CHECK_REFUSED("does not overlap its input", dequantize(device(), inside, all));
  CHECK_REFUSED("does not overlap its input",
                dequantize(device(), gguf_view(bytes.slice(0, 68), {64}, GgufType::q8_0), all));
  const QuantizedTensor tangled(device(), {bytes.slice(0, 64), bytes.slice(0, 4)}, {8, 8}, {});
  const TensorBuffer a(device().zeros<f32>(64), {8, 8});
  CHECK_REFUSED("whose parts do not overlap", quantize(device(), a.buffer(), tangled));
  const TensorBuffer c(all, {8, 8});
  CHECK_REFUSED("does not overlap an operand", matmul(device(), a, transposed(inside), c));
  CHECK_REFUSED("does not overlap an operand",
                matmul(device(), a, inside.view().permuted({1, 0}), c));
  const auto add_bias = [](Var<f32> sum, MatmulPosition at, Slice<const f32> bias) {
    return sum + bias[at.column];
  };
  CHECK_REFUSED("all of the output or none", matmul(device(), a, a, c, add_bias, all.slice(0, 8)));
}
