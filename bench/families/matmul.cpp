// Matmuls and convolutions. A name ends in M x N x K, or in a layer's sizes.

#include "family.hpp"

#include <cube/convolution.hpp>
#include <cube/random.hpp>

namespace bench {
namespace {

using namespace cube;
using std::placeholders::_1;

/// N and K of the attention's input, the gated layer's input and its output, in Qwen2.5 0.5B and in
/// Llama 3 of 1B, 8B and 70B.
// clang-format off
constexpr auto layers = std::to_array<std::pair<std::size_t, std::size_t>>({
    {1152, 896}, {9728, 896}, {896, 4864}, {3072, 2048}, {16384, 2048}, {2048, 8192},
    {6144, 4096}, {28672, 4096}, {4096, 14336}, {10240, 8192}, {57344, 8192}, {8192, 28672}});
// clang-format on

/// Checks some of `c = a * transposed(b)`, within `tolerance` times the root of the terms' squares.
template <class T, class C>
void check_product(const Device& device, const TensorBuffer<T>& a, const TensorBuffer<T>& b,
                   const TensorBuffer<C>& c, double tolerance) {
  const std::size_t k = a.shape()[1];
  const Buffer<u32> rows = device.upload(spread_positions(a.shape()[0], 8));
  const Buffer<u32> columns = device.upload(spread_positions(b.shape()[0], 16));
  const auto left = read_numbers(gather(device, a, 0, rows).buffer());
  const auto right = read_numbers(gather(device, b, 0, columns).buffer());
  const auto got = read_numbers(gather(device, gather(device, c, 0, rows), 1, columns).buffer());
  check(got.size(), [&](std::size_t i) {
    f64 sum = 0;
    f64 squares = 0;
    for (std::size_t j = 0; j < k; ++j) {
      const f64 term = left[i / columns.size() * k + j] * right[i % columns.size() * k + j];
      sum += term;
      squares += term * term;
    }
    return std::abs(got[i] - sum) <=
           tolerance * std::sqrt(squares) + std::abs(sum) * (sizeof(C) == 2 ? 0x1p-8 : 0x1p-23);
  });
}

template <class T>
TensorBuffer<T> last_matrix(const TensorBuffer<T>& batch) {
  const std::size_t first = (batch.shape()[0] - 1) * batch.strides()[0];
  return {batch.buffer().slice(first, batch.buffer().size()),
          {batch.shape()[1], batch.shape()[2]},
          {batch.strides()[1], batch.strides()[2]}};
}

Result with_problem(Result result, const std::string& kind, Shape sizes, std::size_t products) {
  result.problem = {kind, std::move(sizes)};
  result.operations = 2 * static_cast<double>(products);
  return result;
}

/// `size` is the batches, M, N and K. `turned` has a bit for each of `a` and `b` that is stored
/// transposed.
template <class T>
Result run_dense(const Settings& settings, Shape size, std::size_t turned, bool tf32) {
  using C =
      std::conditional_t<std::is_integral_v<T>, i32, std::conditional_t<sizeof(T) == 1, bf16, T>>;
  const Device& device = settings.device;
  for (std::size_t& extent : size) extent = shrunk(settings, extent);
  const auto operand = [&](std::size_t rows, std::size_t columns, u32 bit) {
    return (turned & bit) != 0 ? transposed(random_tensor<T>(device, {size[0], columns, rows}, bit))
                               : random_tensor<T>(device, {size[0], rows, columns}, bit);
  };
  const std::size_t outputs = size[0] * size[1] * size[2];
  bool is_checked = false;
  const Result result = time_in_graph(
      settings, size[0] * (size[1] + size[2]) * size[3] * sizeof(T) + outputs * sizeof(C), [&] {
        const TensorBuffer a = operand(size[1], size[3], 1);
        const TensorBuffer b = operand(size[3], size[2], 2);
        if constexpr (std::is_integral_v<T>) {
          for (const Buffer<T>& bytes : {a.buffer(), b.buffer()})
            fill_uniform(device, bytes, bytes.size(), -127, 128);
        }
        const TensorBuffer c(device.empty<C>(outputs), {size[0], size[1], size[2]});
        Work work = [=] { matmul(device, a, b, c, {.tf32 = tf32, .tune = settings.tunes}); };
        if (std::exchange(is_checked, true)) return work;
        work();
        check_product(device, last_matrix(a), transposed(last_matrix(b)), last_matrix(c),
                      tf32 || sizeof(T) == 1 ? 4e-3 : 5e-4);
        return work;
      });
  size.push_back(turned);
  return with_problem(result, tf32 ? "matmul tf32" : "matmul " + std::string(name_of(dtype_of<T>)),
                      size, outputs * size[3]);
}

/// Without bit 6 of each byte, every scale of `f16` is finite.
void tame_blocks(Slice<u8> bytes, Var<u32> mxfp4_bytes) {
  const Var<usize> i = absolute_pos();
  cube_if (i < bytes.len())
    bytes[i] =
        select(mxfp4_bytes != 0 && i % mxfp4_bytes == 0, bytes[i] & 15 | 112, bytes[i] & 0xBF);
}

using Format = std::variant<QuantScheme, GgufType>;

WeightTensor random_weights(const Device& device, const Format& format, const Shape& shape) {
  if (const auto* scheme = std::get_if<QuantScheme>(&format))
    return quantize(device, random_tensor<bf16>(device, shape, 2).buffer(), shape, *scheme);
  const GgufType type = std::get<GgufType>(format);
  const BlockFormat blocks = gguf_format(type);
  const Buffer<u8> bytes = device.empty<u8>(shape[0] * shape[1] / blocks.values * blocks.bytes);
  fill_uniform(device, bytes, 2, 0, 256);
  launch<tame_blocks>(device, Grid::cover(bytes.size()), bytes,
                      type == GgufType::mxfp4 ? blocks.bytes : 0);
  return {bytes, shape, type};
}

/// Reading the weights at the rate of a copy, and the start of a kernel.
double limit_for(const Settings& settings, std::size_t bytes) {
  static const double seconds_per_byte = [&] {
    const Device& device = settings.device;
    const Buffer<f32> from = random_buffer<f32>(device, settings.working_set / 2 / sizeof(f32), 0);
    const Buffer<f32> to = device.empty<f32>(from.size());
    return compare(device, [&] { device.stream().copy(from, to); }, {}).seconds /
           static_cast<double>(settings.working_set);
  }();
  return static_cast<double>(bytes) * seconds_per_byte + 1.5e-6;
}

Result run_weights(const Settings& settings, const Format& format, const Shape& size) {
  const Device& device = settings.device;
  const std::size_t m = size[0] <= 16 ? size[0] : shrunk(settings, size[0]);
  const Shape shape{shrunk(settings, size[1]), shrunk(settings, size[2], 256)};
  const TensorBuffer a = random_tensor<bf16>(device, {m, shape[1]}, 1);
  const TensorBuffer c(device.empty<bf16>(m * shape[0]), {m, shape[0]});
  const WeightTensor first = random_weights(device, format, shape);
  matmul(device, a, transposed(first), c);
  check_product(device, a, TensorBuffer(dequantize<bf16>(device, first), shape), c, 0x1p-5);
  Result result = time_in_graph(settings, first.size_bytes(), [&]() -> Work {
    return [&, own = transposed(random_weights(device, format, shape))] {
      matmul(device, a, own, c, {.tune = settings.tunes});
    };
  });
  if (size[0] > 16)
    return with_problem(result, "matmul bf16", {1, m, shape[0], shape[1], 2}, c.size() * shape[1]);
  result.peers["limit"] = limit_for(settings, first.size_bytes());
  return result;
}

/// `size` is the experts, M, N and K. Expert `g` gets a share of `1 + g % 7` of the rows.
Result run_grouped(const Settings& settings, Shape size) {
  const Device& device = settings.device;
  for (std::size_t i = 1; i < size.size(); ++i) size[i] = shrunk(settings, size[i], 8);
  Shape ends(size[0]);
  for (std::size_t g = 0; g < ends.size(); ++g) ends[g] = (g == 0 ? 0 : ends[g - 1]) + 1 + g % 7;
  for (std::size_t& end : ends) end = end * size[1] / ends.back();
  const Buffer<u32> on_device = device.upload(std::vector<u32>(ends.begin(), ends.end()));
  const TensorBuffer a = random_tensor<bf16>(device, {size[1], size[3]}, 1);
  const TensorBuffer experts = random_tensor<bf16>(device, {size[0], size[2], size[3]}, 2);
  const TensorBuffer c = matmul(device, a, grouped(transposed(experts), on_device));
  const Buffer<u32> last_row = device.upload({static_cast<u32>(size[1] - 1)});
  check_product(device, gather(device, a, 0, last_row), last_matrix(experts),
                gather(device, c, 0, last_row), 1e-4);
  const Result result = time_in_graph(settings, experts.buffer().size_bytes(), [&]() -> Work {
    return [&, own = grouped(transposed(copy_of(device, experts)), on_device)] {
      matmul(device, a, own, c, {.tune = settings.tunes});
    };
  });
  ends.insert(ends.begin(), {size[2], size[3]});
  return with_problem(result, "grouped", ends, c.size() * size[3]);
}

Result run_scaled(const Settings& settings, Shape size) {
  const Device& device = settings.device;
  for (std::size_t& extent : size) extent = shrunk(settings, extent, 128);
  const auto operand = [&](std::size_t rows, const QuantScheme& scheme, u32 seed) {
    return quantize(device, random_buffer<bf16>(device, rows * size[2], seed), {rows, size[2]},
                    scheme);
  };
  const auto left = [&] { return operand(size[0], QuantScheme::fp8_block().per_block({128}), 1); };
  const auto right = [&] { return operand(size[1], QuantScheme::fp8_block(), 2); };
  const auto values = [&](const QuantizedTensor& tensor) {
    return TensorBuffer(dequantize(device, tensor), tensor.shape());
  };
  const TensorBuffer c(device.empty<bf16>(size[0] * size[1]), {size[0], size[1]});
  matmul(device, left(), transposed(right()), c);
  check_product(device, values(left()), values(right()), c, 0x1p-5);
  const Result result = time_in_graph(settings, (size[0] + size[1]) * size[2], [&]() -> Work {
    return [&, a = left(), b = transposed(right())] {
      matmul(device, a, b, c, {.tune = settings.tunes});
    };
  });
  return with_problem(result, "scaled", size, c.size() * size[2]);
}

/// `layer` is the side of the images, their channels, the output's, the filter's side and the
/// stride. The check is of the last pixel, whose filter hangs over the edge.
Result run_convolution(const Settings& settings, const Shape& layer) {
  const Device& device = settings.device;
  const std::size_t side = layer[0];
  const std::size_t taps = layer[3];
  const std::size_t images = shrunk(settings, 128);
  const ConvolutionOptions options{
      .stride = {layer[4]}, .padding = {taps / 2}, .tune = settings.tunes};
  const TensorBuffer x = random_tensor<bf16>(device, {images, side, side, layer[1]}, 1);
  const TensorBuffer w = random_tensor<bf16>(device, {layer[2], taps, taps, layer[1]}, 2);
  const TensorBuffer y = convolve(device, x, w, options);
  const auto last = [&](const TensorBuffer<bf16>& tensor, std::size_t count) {
    return read_numbers(tensor.buffer().slice(tensor.size() - count, tensor.size()));
  };
  const std::size_t corner = (y.shape()[1] - 1) * layer[4] - taps / 2;
  check(layer[2], [&, image = last(x, x.size() / images), filters = read_numbers(w.buffer()),
                   got = last(y, layer[2])](std::size_t channel) {
    f64 sum = 0;
    for (std::size_t i = 0; i < w.size() / layer[2]; ++i) {
      const std::size_t row = corner + i / layer[1] / taps;
      const std::size_t column = corner + i / layer[1] % taps;
      if (row < side && column < side)
        sum += image[(row * side + column) * layer[1] + i % layer[1]] *
               filters[channel * (w.size() / layer[2]) + i];
    }
    return std::abs(got[channel] - sum) <= 0.01 + std::abs(sum) * 0x1p-8;
  });
  const Result result = time_in_graph(settings, 2 * (x.size() + y.size()), [&]() -> Work {
    return [&, in = copy_of(device, x), out = copy_of(device, y.buffer())] {
      convolve(device, in, w, out, options);
    };
  });
  Shape sizes = layer;
  sizes.push_back(images);
  return with_problem(result, "conv", sizes, y.size() * (w.size() / layer[2]));
}

template <class T>
void add_dense(std::vector<Benchmark>& all, const std::string& stem, const Shape& size,
               std::size_t turned = 2, bool tf32 = false) {
  all.push_back({name_with(stem, {size.begin() + (size[0] == 1 ? 1 : 0), size.end()}),
                 std::bind(run_dense<T>, _1, size, turned, tf32)});
}

void add_shapes(std::vector<Benchmark>& all) {
  add_dense<bf16>(all, "shapes/nn", {1, 2048, 4096, 14336}, 0);
  add_dense<bf16>(all, "shapes/tn", {1, 4096, 14336, 2048}, 1);
  add_dense<f16>(all, "shapes/f16", {1, 1536, 6144, 4096});
  add_dense<i8>(all, "shapes/i8", {1, 1536, 6144, 4096});
  add_dense<e4m3>(all, "shapes/fp8", {1, 1536, 6144, 4096});
  add_dense<f32>(all, "shapes/tf32", {1, 1536, 3072, 2048}, 2, true);
  add_dense<f32>(all, "shapes/f32", {1, 1536, 3072, 2048});
  add_dense<f32>(all, "shapes/f32", {1, 1, 16384, 2048});
  add_dense<f64>(all, "shapes/f64", {1, 1536, 3072, 2048}, 0);
  add_dense<bf16>(all, "shapes/batched", {128, 512, 512, 128});
  add_dense<bf16>(all, "shapes/batched", {384, 197, 64, 197}, 0);
  add_dense<bf16>(all, "shapes/deep", {1, 64, 4096, 32768}, 1);
  add_dense<bf16>(all, "shapes/deep", {1, 128, 128, 262144}, 1);
  add_dense<bf16>(all, "shapes/thin", {1, 32768, 16, 4096});
  add_dense<bf16>(all, "shapes/thin", {1, 8192, 4096, 16});
  add_dense<bf16>(all, "shapes/odd", {1, 1000, 50257, 768});
  add_dense<bf16>(all, "shapes/odd", {1, 1023, 2047, 4095});
}

/// Each format takes the next layers in turn, of those whose K has whole blocks.
void add_formats(std::vector<Benchmark>& all) {
  std::vector<std::pair<std::string, Format>> formats(gguf_types().begin(), gguf_types().end());
  std::ranges::copy(QuantScheme::presets(), std::back_inserter(formats));
  formats.emplace_back("int4_affine", QuantScheme::int4().with_mode(QuantMode::affine));
  formats.emplace_back("int2", QuantScheme::int4().with_value(QuantValue::q2f));
  std::size_t turn = 0;
  for (const auto& [name, format] : formats) {
    for (const std::size_t m : {1U, 4U, 16U, 256U, 2048U, 512U, 1U}) {
      const auto [n, k] = layers.at(2 + turn++ % (layers.size() - 2));
      all.push_back({name_with((m <= 16 ? "decode/" : "prompt/") + name, {m, n, k}),
                     std::bind(run_weights, _1, format, Shape{m, n, k})});
    }
  }
}

} // namespace

void add_matmul_families(std::vector<Benchmark>& all) {
  for (const auto& [n, k] : layers) {
    for (const std::size_t m : {1U, 16U, 128U, 640U, 4096U})
      add_dense<bf16>(all, "layers/bf16", {1, m, n, k});
  }
  add_shapes(all);
  add_formats(all);
  // Mixtral 8x7B, DeepSeek-V2-Lite and Qwen3 30B-A3B.
  for (const std::size_t m : {512U, 8192U}) {
    for (const Shape& size :
         {Shape{8, m, 14336, 4096}, {8, m, 4096, 14336}, {64, m, 2816, 2048}, {128, m, 1536, 2048}})
      all.push_back({name_with("grouped/bf16", size), std::bind(run_grouped, _1, size)});
  }
  // DeepSeek-V3.
  for (const std::size_t m : {128U, 4096U}) {
    for (const Shape& size :
         {Shape{m, 7168, 2048}, {m, 4096, 7168}, {m, 7168, 16384}, {m, 24576, 1536}})
      all.push_back({name_with("scaled/fp8", size), std::bind(run_scaled, _1, size)});
  }
  std::vector<Shape> resnet{{224, 3, 64, 7, 2}};
  for (std::size_t side = 56, channels = 64; side >= 7; side /= 2, channels *= 2) {
    resnet.push_back({side, channels, channels, 3, 1});
    resnet.push_back({side, channels, 4 * channels, 1, 1});
    resnet.push_back({side, 4 * channels, channels, 1, 1});
    if (side == 7) continue;
    resnet.push_back({side, 2 * channels, 2 * channels, 3, 2});
    resnet.push_back({side, 4 * channels, 8 * channels, 1, 2});
  }
  for (const Shape& layer : resnet)
    all.push_back({name_with("conv/resnet", layer), std::bind(run_convolution, _1, layer)});
}

} // namespace bench
