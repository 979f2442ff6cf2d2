// GPU kernels on the CPU, beside PoCL and OpenMP. All three results are checked.

#include "kernels.hpp"
#include "peers.hpp"

#include <cmath>
#include <complex>
#include <random>

namespace bench {

using namespace cube;
using kernels::tile;
using kernels::units;

namespace {

/// `size` is an edge of the data, or about the root of its length.
class Case {
public:
  Case(const Settings& settings, std::string name, std::size_t size)
      : device(settings.device),
        n(std::max<std::size_t>(size / settings.shrink / units, 1) * units),
        name_(std::move(name)) {}

  [[nodiscard]] Grid square() const { return {CubeCount{n / tile, n / tile}, CubeDim{tile, tile}}; }
  [[nodiscard]] Grid plane_for_each_row() const {
    return Grid::cover(n * device.features().plane_dim);
  }

  /// Each side starts from zeros in `out`, and must pass `verify(values)`.
  template <class T, class Verify>
  Result compare(const Grid& grid, const Buffer<T>& out, const std::array<Buffer<u8>, 2>& inputs,
                 std::size_t size, const Work& ours, Verify verify) const {
    const PeerCall call{name_, grid, {out.template as<u8>(), inputs[0], inputs[1]}, size};
    std::map<std::string, Peer> peers = openmp_peer(device, call);
    peers.merge(pocl_peer(device, call));
    std::map<std::string, Peer> all = peers;
    all["cube"] = {ours};
    for (const auto& [name, side] : all) {
      fill(device, out, 0);
      side.work();
      if (side.sync) side.sync();
      try {
        verify(out.read());
      } catch (const Error& error) {
        throw Error(name + ": " + error.what());
      }
    }
    return bench::compare(device, ours, peers);
  }

  /// For a kernel of floats. Some elements are compared with `expected(i, inputs...)`.
  template <auto Kernel, class Expected, class... Inputs>
  Result floats(const Grid& grid, std::size_t count, std::size_t size, f64 tolerance,
                Expected expected, const Inputs&... inputs) const {
    const Buffer<f32> out = device.empty<f32>(count);
    const auto ours = [&] {
      if constexpr (std::is_invocable_v<decltype(Kernel), Slice<f32>, kernels::Floats>) {
        launch<Kernel>(device, grid, out, inputs...);
      } else {
        launch<Kernel>(device, grid, out, inputs..., size);
      }
    };
    return compare(grid, out, {inputs.template as<u8>()...}, size, ours,
                   [&](const std::vector<f32>& got) {
                     check_some(got, tolerance,
                                [&](std::size_t i) { return expected(i, pointer_to(inputs)...); });
                   });
  }

  template <class Expected>
  static void check_some(const std::vector<f32>& got, f64 tolerance, Expected expected) {
    std::mt19937_64 random(1);
    check(2048, [&](std::size_t sample) {
      const std::size_t i = sample == 0 ? got.size() - 1 : random() % got.size();
      const f64 wanted = expected(i);
      return std::abs(got[i] - wanted) <= tolerance + 1e-5 * std::abs(wanted);
    });
  }

  [[nodiscard]] Buffer<f32> random(std::size_t count, f32 limit = 1, u64 seed = 1) const {
    return device.upload(random_floats(count, limit, seed));
  }

  Device device;
  std::size_t n;

private:
  std::string name_;
};

template <class Term>
f64 sum_of(std::size_t count, Term term) {
  f64 sum = 0;
  for (std::size_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

Result axpy(const Case& c) {
  const std::size_t count = c.n * c.n;
  return c.floats<kernels::axpy>(
      Grid::cover(count), count, count, 0, [](std::size_t i, const f32* x) { return x[i] / 2; },
      c.random(count));
}

Result gelu(const Case& c) {
  const std::size_t count = c.n * c.n;
  return c.floats<kernels::gelu>(
      Grid::cover(count), count, count, 1e-6,
      [](std::size_t i, const f32* x) { return x[i] / 2 * (1 + std::erf(x[i] / std::sqrt(2.0))); },
      c.random(count, 4));
}

Result mandelbrot(const Case& c) {
  const Buffer<u32> out = c.device.empty<u32>(c.n * c.n);
  const auto escapes_after = [n = c.n](std::size_t i) {
    const auto place = [&](std::size_t at) {
      return static_cast<f64>(at) * 3 / static_cast<f64>(n);
    };
    const std::complex point(place(i % n) - 2, place(i / n) - 1.5);
    u32 count = 0;
    for (std::complex<f64> z; count < 256 && std::norm(z) <= 4; ++count) z = z * z + point;
    return count;
  };
  return c.compare(
      c.square(), out, {}, c.n,
      [&] { launch<kernels::mandelbrot>(c.device, c.square(), out, c.n); },
      [&](const std::vector<u32>& got) {
        // On the set's edge, any rounding changes the count.
        std::size_t others = 0;
        check(got.size() / 61, [&](std::size_t i) {
          others += got[61 * i] != escapes_after(61 * i) ? 1U : 0U;
          return others <= got.size() / 61 / 100;
        });
      });
}

Result nbody(const Case& c) {
  const auto pull = [n = c.n](std::size_t i, const f32* bodies) {
    return sum_of(n, [&](std::size_t j) {
      const auto apart = [&](std::size_t axis) {
        return f64{bodies[axis * n + j]} - bodies[axis * n + i % n];
      };
      const f64 square =
          sum_of(3, [&](std::size_t axis) { return apart(axis) * apart(axis); }) + 0.01;
      return bodies[3 * n + j] * apart(i / n) / (square * std::sqrt(square));
    });
  };
  return c.floats<kernels::nbody>(Grid::cover(c.n), 3 * c.n, c.n, 1e-2, pull, c.random(4 * c.n));
}

Result stencil(const Case& c) {
  const auto blurred = [n = c.n](std::size_t i, const f32* in) -> f64 {
    if (std::min(i % n, i / n) == 0 || std::max(i % n, i / n) == n - 1) return 0;
    return in[i] / 2 + (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]) / 8;
  };
  return c.floats<kernels::stencil>(c.square(), c.n * c.n, c.n, 1e-6, blurred, c.random(c.n * c.n));
}

Result reduction(const Case& c) {
  const std::size_t count = c.n * c.n;
  const auto sum = [](std::size_t part, const f32* in) {
    return sum_of(units, [&](std::size_t i) { return in[part * units + i]; });
  };
  return c.floats<kernels::reduction>(Grid::cover(count), count / units, count, 1e-4, sum,
                                      c.random(count));
}

Result tiled_matmul(const Case& c) {
  const auto product = [n = c.n](std::size_t i, const f32* a, const f32* b) {
    return sum_of(n, [&](std::size_t k) { return f64{a[i / n * n + k]} * b[k * n + i % n]; });
  };
  return c.floats<kernels::matmul>(c.square(), c.n * c.n, c.n, 1e-4, product, c.random(c.n * c.n),
                                   c.random(c.n * c.n, 1, 2));
}

Result row_softmax(const Case& c) {
  const auto share = [n = c.n](std::size_t i, const f32* in) {
    return 1 / sum_of(n, [&](std::size_t k) { return std::exp(f64{in[i / n * n + k]} - in[i]); });
  };
  return c.floats<kernels::softmax>(c.plane_for_each_row(), c.n * c.n, c.n, 0, share,
                                    c.random(c.n * c.n, 4));
}

Result histogram(const Case& c) {
  std::mt19937 random(1);
  std::vector<u8> host(c.n * c.n);
  std::vector<u32> counts(units);
  for (u8& byte : host) ++counts[byte = static_cast<u8>(random())];
  const Buffer<u8> bytes = c.device.upload(host);
  const Buffer<u32> out = c.device.empty<u32>(units);
  const Grid grid{CubeCount{256}, CubeDim{units}};
  const std::size_t each = host.size() / grid.count.x;
  return c.compare(
      grid, out, {bytes}, each,
      [&] { launch<kernels::histogram>(c.device, grid, out, bytes, each); },
      [&](const std::vector<u32>& got) {
        check(units, [&](std::size_t i) { return got[i] == counts[i]; });
      });
}

Result matvec(const Case& c) {
  const QuantScheme scheme = QuantScheme::int4().per_block({32}, ScaleType::f32);
  const Shape shape{c.n, c.n};
  const QuantizedBytes host = reference::quantize(random_floats(c.n * c.n, 1, 2), shape, scheme);
  const QuantizedTensor weights = QuantizedTensor::upload(c.device, host, shape, scheme);
  std::vector<u8> joined = host.values;
  joined.insert(joined.end(), host.scales.begin(), host.scales.end());
  const Buffer<f32> x = c.random(c.n);
  const Buffer<f32> y = c.device.empty<f32>(c.n);
  const auto view = weights.view(8);
  return c.compare(
      c.plane_for_each_row(), y, {c.device.upload(joined), x.as<u8>()}, c.n,
      [&] { launch<kernels::matvec>(c.device, c.plane_for_each_row(), y, view, x.vectorized(8)); },
      [&, values = reference::dequantize(host, shape, scheme)](const std::vector<f32>& got) {
        Case::check_some(got, 1e-3, [&](std::size_t row) {
          return sum_of(
              c.n, [&](std::size_t k) { return f64{values[row * c.n + k]} * pointer_to(x)[k]; });
        });
      });
}

} // namespace

std::vector<Benchmark> cpu_benchmarks() {
  std::vector<Benchmark> all;
  const auto add = [&](const std::string& name, std::size_t size, Result (*run)(const Case&)) {
    all.push_back(
        {"cpu/" + name, [=](const Settings& settings) { return run(Case(settings, name, size)); }});
  };
  add("axpy", 4096, axpy);
  add("gelu", 2048, gelu);
  add("mandelbrot", 1024, mandelbrot);
  add("nbody", 8192, nbody);
  add("stencil", 4096, stencil);
  add("reduction", 4096, reduction);
  add("matmul", 512, tiled_matmul);
  add("softmax", 2048, row_softmax);
  add("histogram", 4096, histogram);
  add("matvec", 4096, matvec);
  return all;
}

} // namespace bench
