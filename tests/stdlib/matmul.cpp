#include "support/gguf_blocks.hpp"

using namespace test;

namespace {

bool has_tensor_cores() {
  return device().features().mma_f16 && device().features().plane_dim == 32;
}

/// The kernels for tensor cores run wherever planes have 32 units.
bool has_wide_planes() { return HAS(plane_dim == 32); }

template <class T>
f64 number(T x) {
  if constexpr (sizeof(T) < 4) return static_cast<f32>(x);
  return static_cast<f64>(x);
}

/// A matrix on the host and on the device. Its rows or columns have `padding` between them.
template <class T>
struct Operand {
  Operand(std::size_t rows, std::size_t columns, bool is_transposed = false,
          std::size_t padding = 0, std::size_t batches = 1)
      : stride((is_transposed ? rows : columns) + padding),
        each(stride * (is_transposed ? columns : rows)),
        host(random_between<T>(batches * each, std::is_integral_v<T> ? -127 : -2,
                               std::is_integral_v<T> ? 127 : 2, rows + 3 * columns)),
        tensor(device().upload(host), {batches, rows, columns},
               is_transposed ? Shape{each, 1, stride} : Shape{each, stride, 1}) {}

  [[nodiscard]] std::size_t index(std::size_t batch, std::size_t row, std::size_t column) const {
    return batch % tensor.shape()[0] * each + row * tensor.strides()[1] +
           column * tensor.strides()[2];
  }
  f64 operator()(std::size_t batch, std::size_t row, std::size_t column) const {
    return number(host[index(batch, row, column)]);
  }

  std::size_t stride;
  std::size_t each;
  std::vector<T> host;
  TensorBuffer<T> tensor;
};

/// Compares with sums in f64, within `tolerance` times the root of the terms' squares. The padding
/// must be as it was.
template <class T, class B, class C>
void check_result(const Operand<T>& a, const B& b, const Operand<C>& c, f64 tolerance,
                  const std::function<f64(f64, const Shape&)>& epilogue = nullptr) {
  const f64 rounding = std::is_integral_v<C> ? 0
                       : sizeof(C) == 2      ? 0x1p-8
                       : sizeof(C) == 4      ? 0x1p-23
                                             : 0x1p-52;
  std::vector<C> got = c.tensor.buffer().read();
  const Shape& shape = c.tensor.shape();
  std::string wrong;
  for (std::size_t i = 0; i < c.tensor.size() && wrong.empty(); ++i) {
    const Shape at{i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
    const std::size_t index = c.index(at[0], at[1], at[2]);
    // Of a large matmul, a seventh is enough.
    if (c.tensor.size() < 20000 || i % 7 == 0) {
      f64 sum = 0;
      f64 squares = 0;
      for (std::size_t k = 0; k < a.tensor.shape()[2]; ++k) {
        const f64 term = a(at[0], at[1], k) * b(at[0], k, at[2]);
        sum += term;
        squares += term * term;
      }
      if (epilogue) sum = epilogue(sum, at);
      if (!(std::abs(number(got[index]) - sum) <=
            tolerance * std::sqrt(squares) + rounding * std::abs(sum)))
        wrong = detail::to_string(at) + " is " + show(got[index]) + ", not " + show(sum);
    }
    got[index] = c.host[index];
  }
  CHECK(wrong == "");
  if (wrong.empty()) CHECK_SAME(got, c.host);
}

template <class T>
constexpr f64 tolerance_of = std::is_integral_v<T> ? 0
                             : sizeof(T) == 1      ? 2e-3
                             : sizeof(T) == 8      ? 1e-14
                                                   : 1e-5;

std::string name_of(const std::optional<MatmulConfig>& config) {
  return config ? to_string(*config) : "the default";
}

/// `turned` has a bit for each of `a`, `b` and `c` that is stored transposed.
template <class T, class C = T>
void check_dense(const Shape& size, unsigned turned = 0, std::size_t padding = 0,
                 const MatmulOptions& options = {}) {
  INFO(detail::to_string(size), ", turned ", turned, ", padding ", padding, ", ",
       name_of(options.config));
  const Operand<T> a(size[0], size[2], (turned & 1U) != 0, padding);
  const Operand<T> b(size[2], size[1], (turned & 2U) != 0, padding);
  const Operand<C> c(size[0], size[1], (turned & 4U) != 0, padding);
  matmul(device(), a.tensor, b.tensor, c.tensor, options);
  check_result(a, b, c, options.tf32 ? 4e-3 : tolerance_of<T>);
}

/// `weights` are N x K, and `values` what they decode to.
template <class F, class Weights>
void check_weights(const Weights& weights, const std::vector<f32>& values, std::size_t rows,
                   const std::optional<MatmulConfig>& config = std::nullopt,
                   std::size_t batches = 1) {
  INFO(rows, " rows by ", detail::to_string(weights.shape()), ", ", name_of(config));
  const std::size_t depth = weights.shape()[1];
  const Operand<F> a(rows, depth, false, 0, batches);
  const Operand<f32> c(rows, weights.shape()[0], false, 0, batches);
  matmul(device(), a.tensor, transposed(weights), c.tensor, {.config = config});
  check_result(
      a,
      [&](std::size_t /*batch*/, std::size_t k, std::size_t column) {
        return f64{values[column * depth + k]};
      },
      c,
      sizeof(F) == 4           ? 1e-5
      : std::is_same_v<F, f16> ? 0x1p-8
                               : 0x1p-5);
}

template <class F>
void check_scheme(const QuantScheme& scheme, const Shape& size,
                  const std::optional<MatmulConfig>& config = std::nullopt,
                  std::size_t batches = 1) {
  INFO(scheme.name());
  const Shape shape{size[1], size[2]};
  std::vector<f32> floats = random_between<f32>(size[1] * size[2], -1, 1);
  // Neighbouring blocks get different scales.
  for (std::size_t i = 0; i < floats.size(); ++i)
    floats[i] *= static_cast<f32>(1 + i / 16 % 5 + i / 128 % 3);
  const QuantizedBytes bytes = reference::quantize(floats, shape, scheme);
  check_weights<F>(QuantizedTensor::upload(device(), bytes, shape, scheme),
                   reference::dequantize(bytes, shape, scheme), size[0], config, batches);
}

void check_gguf(GgufType type, std::size_t rows,
                const std::optional<MatmulConfig>& config = std::nullopt) {
  INFO("GGUF type ", static_cast<int>(type));
  const Shape shape{19, 512};
  const std::vector<u8> bytes = ordinary_blocks(type, shape[0] * shape[1]);
  check_weights<bf16>(gguf_view(device().upload(bytes), shape, type),
                      reference::dequantize(bytes, type), rows, config);
}

constexpr MatmulConfig small_tiles{MatmulKernel::tiled, 32, 32, 4};
constexpr MatmulConfig few_rows{MatmulKernel::few_rows, 8, 32, 4, 1, 2, 2};

} // namespace

TEST_CASE("matmul takes any shape and any strides") {
  check_dense<f32>({1, 1, 1});
  check_dense<f32>({33, 17, 19});
  check_dense<f32>({20, 24, 36}, 7, 4);
  check_dense<f32>({5, 3, 0});
  check_dense<f32>({0, 3, 5});
  check_dense<bf16>({7, 70, 33}, 2, 1);
  check_dense<f16, f32>({24, 16, 40}, 1);
  check_dense<i8, i32>({9, 20, 48}, 2);
  check_dense<e4m3, bf16>({9, 16, 32}, 2);
  check_dense<f64>({6, 5, 21});
}

TEST_CASE("matrices with gaps between their elements do not get the kernel of dense ones") {
  const auto spread = [](std::size_t rows, std::size_t columns, std::size_t step) {
    Operand<f32> operand(rows, columns * step);
    operand.tensor = TensorBuffer(operand.tensor.buffer(), {1, rows, columns},
                                  {operand.each, operand.stride, step});
    return operand;
  };
  for (const Shape& steps : {Shape{1, 1, 1}, Shape{2, 1, 1}, Shape{1, 3, 1}, Shape{1, 1, 2}}) {
    INFO("steps ", detail::to_string(steps));
    const Operand<f32> a = spread(13, 19, steps[0]);
    const Operand<f32> b = spread(19, 17, steps[1]);
    const Operand<f32> c = spread(13, 17, steps[2]);
    matmul(device(), a.tensor, b.tensor, c.tensor);
    check_result(a, b, c, tolerance_of<f32>);
  }
}

TEST_CASE("without tensor cores sums go in order, so they have the same bits on every device") {
  if (!HAS(fused_fma)) return;
  constexpr std::size_t depth = 300;
  const Operand<f32> a(3, depth);
  const Operand<f32> b(depth, 5);
  const auto wanted = tabulate<f32>(15, [&](std::size_t i) {
    f32 sum = 0;
    for (std::size_t k = 0; k < depth; ++k)
      sum = std::fma(a.host[i / 5 * depth + k], b.host[k * 5 + i % 5], sum);
    return sum;
  });
  CHECK_SAME(matmul(device(), a.tensor, b.tensor).buffer().read(), wanted);
  // Each of the two kernels, on a device that finds its races.
  for (const char* name : {"check:8", "check:16", "check:32"}) {
    if (!on_check()) break;
    const Device other = Device::open(name);
    CHECK_SAME(matmul(other, TensorBuffer(other.upload(a.host), {3, depth}),
                      TensorBuffer(other.upload(b.host), {depth, 5}))
                   .buffer()
                   .read(),
               wanted);
  }
}

TEST_CASE("matmul broadcasts batches, and its epilogue sees each element once") {
  const Operand<bf16> a(10, 24, false, 0, 6);
  const Operand<bf16> b(24, 16, true, 0, 3);
  const Operand<f32> c(10, 16, false, 0, 6);
  const auto bias = iota<f32>(16);
  const Buffer<u32> calls = device().zeros<u32>(1);
  const auto epilogue = [](Var<f32> sum, MatmulPosition at, Slice<const f32> offsets, Var<f32> gain,
                           Slice<Atomic<u32>> count) {
    count[0].fetch_add(1);
    return max(sum + offsets[at.column], 0) + gain * cast<f32>(at.batch * 10 + at.row);
  };
  matmul(device(), TensorBuffer(a.tensor.buffer(), {2, 3, 10, 24}), b.tensor,
         TensorBuffer(c.tensor.buffer(), {2, 3, 10, 16}), epilogue, device().upload(bias), 2,
         calls);
  check_result(a, b, c, 1e-5, [&](f64 sum, const Shape& at) {
    return std::max(sum + bias[at[2]], 0.0) + 2.0 * static_cast<f64>(at[0] * 10 + at[1]);
  });
  CHECK_SAME(calls.read(), {960});
  CHECK(matmul(device(), TensorBuffer(a.tensor.buffer(), {6, 1, 10, 24}), b.tensor).shape() ==
        Shape{6, 3, 10, 16});
}

TEST_CASE("an epilogue may change the type of integer sums") {
  const Operand<i8> a(5, 32);
  const Operand<i8> b(32, 16, true);
  const Operand<i8> c(5, 16);
  matmul(device(), a.tensor, b.tensor, c.tensor,
         [](Var<i32> sum, MatmulPosition /*at*/) { return cast<f32>(sum) / 64; });
  check_result(a, b, c, 0, [](f64 sum, const Shape& /*at*/) {
    return std::clamp(std::trunc(sum / 64), -128.0, 127.0);
  });
}

TEST_CASE("the tiled kernel takes any shape and any strides") {
  if (!has_wide_planes()) return;
  const MatmulOptions options{.config = small_tiles};
  check_dense<bf16>({40, 34, 72}, 2, 0, options);
  check_dense<f16, f32>({33, 17, 35}, 5, 1, options);
  check_dense<i8, i32>({16, 48, 80}, 0, 0, options);
  check_dense<e5m2, f32>({9, 16, 48}, 2, 0, options);
  check_dense<f32>({20, 12, 20}, 2, 0, {.tf32 = true, .config = small_tiles});
  check_scheme<bf16>(QuantScheme::nvfp4(), {5, 20, 48}, small_tiles);
}

TEST_CASE("every configuration of a large matmul gives its sums") {
  if (!has(has_tensor_cores(), "mma_f16 in planes of 32")) return;
  const auto in_all_ways = [&]<class T, class C>(T /*factor*/, C /*product*/, const Shape& size,
                                                 unsigned turned, std::size_t padding) {
    const Operand<T> a(size[0], size[2], (turned & 1U) != 0, padding);
    const Operand<T> b(size[2], size[1], (turned & 2U) != 0, padding);
    for (const MatmulConfig& config :
         matmul_configs(device(), a.tensor, b.tensor, Operand<C>(size[0], size[1]).tensor))
      check_dense<T, C>(size, turned, padding, {.config = config});
  };
  in_all_ways(bf16(), bf16(), {392, 264, 648}, 2, 8);
  in_all_ways(f16(), f32(), {136, 296, 72}, 1, 0);
  in_all_ways(bf16(), bf16(), {131, 259, 75}, 0, 0);
  in_all_ways(e4m3(), bf16(), {130, 201, 400}, 2, 0);
  in_all_ways(f32(), f32(), {130, 140, 50}, 0, 0);
  check_dense<i8, i32>({300, 272, 400}, 2);
  check_dense<bf16>({200, 136, 64}, 6);
  check_dense<f32>({130, 140, 52}, 0, 0, {.tf32 = true});
  // Each cube takes several tiles.
  check_dense<bf16>({2600, 2056, 24}, 2);
}

TEST_CASE("Hopper multiplies f32 of any layout as tf32") {
  if (!HAS(async_mma)) return;
  MatmulOptions options{.tf32 = true, .config = MatmulConfig{MatmulKernel::hopper, 64, 32, 4, 2}};
  check_dense<f32>({20, 35, 37}, 1, 1, options);
  check_dense<f32>({70, 12, 64}, 2, 0, options);
  options.config->parts = 2;
  check_dense<f32>({3, 8, 300}, 0, 0, options);
  if (!on_check()) check_dense<f32>({520, 410, 132}, 2, 0, {.tf32 = true});
}

TEST_CASE("a matmul with few tiles splits K, and has the same bits on each run") {
  if (!has_wide_planes()) return;
  static constexpr MatmulConfig in_parts{MatmulKernel::tiled, 32, 32, 4, 1, 1, 1, 32};
  const auto configs = [](const auto& a, const auto& b, const auto& c) {
    std::vector<MatmulOptions> all{{.config = in_parts}};
    if (has_tensor_cores()) all.push_back({.config = matmul_configs(device(), a, b, c).at(0)});
    return all;
  };
  const Operand<f16> a(3, 12008, false, 0, 2);
  const Operand<f16> b(12008, 10, true);
  const auto difference_and_batch = [](Var<f32> left, Var<f32> right, MatmulPosition at) {
    return left - right + cast<f32>(at.batch);
  };
  for (const MatmulOptions& options :
       configs(a.tensor, b.tensor, Operand<f32>(3, 10, false, 0, 2).tensor)) {
    INFO(name_of(options.config));
    const Operand<f32> c(3, 10, false, 1, 2);
    matmul(device(), a.tensor, b.tensor, c.tensor, options);
    check_result(a, b, c, 2e-5);
    const TensorBuffer halves(device().zeros<f32>(30), {2, 3, 5});
    matmul(device(), a.tensor, b.tensor, halves, options, difference_and_batch);
    const std::vector<f32> sums = into_contiguous(device(), c.tensor).buffer().read();
    CHECK_SAME(halves.buffer().read(), tabulate<f32>(30, [&](std::size_t i) {
                 return sums[2 * i] - sums[2 * i + 1] + (i < 15 ? 0.0F : 1.0F);
               }));
  }
  check_dense<i8, i32>({2, 3, 30001}, 1, 0, {.config = in_parts});
}

TEST_CASE("tuning a matmul leaves one result") {
  const Operand<bf16> a(20, 32);
  const Operand<bf16> b(32, 24);
  const Operand<f32> c(20, 24);
  const auto accumulate = [](Var<f32> sum, MatmulPosition at, Slice<const f32> old) {
    return sum + old[at.row * 24 + at.column];
  };
  matmul(device(), a.tensor, b.tensor, c.tensor, {.tune = true}, accumulate, c.tensor.buffer());
  check_result(a, b, c, 1e-5, [&](f64 sum, const Shape& at) { return sum + c(0, at[1], at[2]); });
}

TEST_CASE("matmul decodes any scheme and any GGUF type") {
  for (const auto& [name, scheme] : QuantScheme::presets())
    check_scheme<bf16>(scheme, {3, 20, 256});
  check_scheme<f32>(QuantScheme::int4().with_mode(QuantMode::affine), {4, 9, 70});
  check_scheme<f16>(QuantScheme{}.with_value(QuantValue::q2s).per_block({2, 8}), {40, 10, 44});
  for (const GgufType type : {GgufType::q8_0, GgufType::q4_0, GgufType::q4_k, GgufType::q6_k,
                              GgufType::mxfp4, GgufType::q3_k, GgufType::iq4_xs, GgufType::nvfp4})
    check_gguf(type, 2);

  const QuantizedTensor upright = quantize(
      device(), device().upload(random_between<f32>(240, -1, 1)), {6, 40}, QuantScheme::mxfp4());
  const Operand<f32> a(2, 6);
  const Operand<f32> c(2, 40);
  matmul(device(), a.tensor, upright, c.tensor);
  check_result(
      a,
      [values = dequantize(device(), upright).read()](std::size_t, std::size_t k, std::size_t n) {
        return f64{values[k * 40 + n]};
      },
      c, 1e-5);
}

TEST_CASE("weights that go straight to registers meet the right activations") {
  if (!has_wide_planes()) return;
  for (const QuantScheme& scheme :
       {QuantScheme::int4(), QuantScheme::nvfp4(), QuantScheme::mxfp4(), QuantScheme::nf4()})
    check_scheme<bf16>(scheme, {3, 35, 640}, few_rows);
  check_scheme<f16>(QuantScheme::nf4().per_block({16}), {2, 7, 128}, few_rows, 3);
  check_scheme<f16>(QuantScheme::int4().with_mode(QuantMode::affine), {9, 33, 140},
                    MatmulConfig{MatmulKernel::few_rows, 16, 32, 2, 1, 1, 2});
  check_gguf(GgufType::q4_k, 8, few_rows);
  check_gguf(GgufType::q6_k, 1, few_rows);
}

TEST_CASE("every configuration of a quantized matmul gives its sums") {
  if (!has(has_tensor_cores(), "mma_f16 in planes of 32")) return;
  const auto weights =
      transposed(QuantizedTensor::empty(device(), {150, 896}, QuantScheme::int4()));
  for (const std::size_t rows : {13U, 300U}) {
    for (const MatmulConfig& config : matmul_configs(device(), Operand<bf16>(rows, 896).tensor,
                                                     weights, Operand<f32>(rows, 150).tensor))
      check_scheme<bf16>(QuantScheme::int4(), {rows, 150, 896}, config);
  }
  for (const QuantScheme& scheme : {QuantScheme::int4(), QuantScheme::nvfp4(), QuantScheme::nf4()})
    check_scheme<f16>(scheme, {17, 4300, 128});
  check_scheme<bf16>(QuantScheme::nvfp4(), {35, 77, 384}, std::nullopt, 2);
  check_scheme<f16>(QuantScheme::fp8_block(), {70, 130, 200});
  check_gguf(GgufType::q4_k, 100);
  check_gguf(GgufType::q8_0, 40);
}

TEST_CASE("an operand may be of a class that derives from TensorBuffer") {
  struct Activations : TensorBuffer<f32> {};
  const Operand<f32> a(4, 6);
  const Operand<f32> b(6, 5);
  const Operand<f32> c(4, 5);
  matmul(device(), Activations{a.tensor}, Activations{b.tensor}, c.tensor);
  check_result(a, b, c, tolerance_of<f32>);
}

TEST_CASE("a matmul that makes no sense is refused") {
  const Operand<f32> a(4, 6);
  const Operand<f32> b(6, 4);
  const Operand<f32> c(4, 4);
  CHECK_REFUSED("is one transposed?", matmul(device(), a.tensor, a.tensor));
  CHECK_REFUSED("is [1, 4, 4], not [1, 4, 6]",
                matmul(device(), a.tensor, b.tensor, Operand<f32>(4, 6).tensor));
  CHECK_REFUSED(
      "leading axes must be equal or 1",
      matmul(device(), a.tensor.broadcast_to({2, 4, 6}), b.tensor.broadcast_to({3, 6, 4})));
  CHECK_REFUSED("two axes or more",
                matmul(device(), TensorBuffer(a.tensor.buffer(), {24}), b.tensor));
  CHECK_REFUSED("does not overlap an operand", matmul(device(), c.tensor, c.tensor, c.tensor));
  CHECK_REFUSED("is broadcast",
                matmul(device(), a.tensor, b.tensor, c.tensor.broadcast_to({2, 4, 4})));
  CHECK_REFUSED("powers of 2", matmul(device(), a.tensor, b.tensor, c.tensor,
                                      {.config = MatmulConfig{.rows = 48}}));
  CHECK_REFUSED("that are transposed",
                matmul(device(), a.tensor, b.tensor, c.tensor, {.config = few_rows}));
}
