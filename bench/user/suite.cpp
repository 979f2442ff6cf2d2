// Users' kernels beside nvcc's. Both results are checked against kernels.cu on the host.

#include "cuda.hpp"
#include "kernels.hpp"

#include <cstring>
#include <numeric>
#include <random>

namespace bench::user {
namespace {

/// The output's first bytes. As a number it is large, which is what `sssp` starts from.
constexpr u8 unwritten = 0x7F;

/// How a result is checked.
struct Check {
  /// For floats, relative to 1 or to the value. Integers must be equal.
  f32 tolerance = 0;
  /// The share of floats that may be further off, where a rounding can decide a branch.
  f64 strays = 0;
  /// Whether cubes write to each other's elements, so that a sample of them will not do.
  bool needs_all_cubes = false;
};

void check_written(const std::vector<u32>& got, const std::vector<u32>& wanted, const Check& how) {
  std::size_t written = 0;
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!how.needs_all_cubes && wanted[i] == 0x01010101U * unwritten) continue;
    const auto real = std::bit_cast<f32>(wanted[i]);
    const f32 error = std::abs(std::bit_cast<f32>(got[i]) - real);
    const bool is_close =
        how.tolerance > 0 && error <= how.tolerance * std::max(std::abs(real), 1.0F);
    ++written;
    wrong += got[i] == wanted[i] || is_close ? 0U : 1U;
  }
  if (written == 0 || static_cast<f64>(wrong) > how.strays * static_cast<f64>(written))
    throw Error(std::to_string(wrong) + " of " + std::to_string(written) + " words are wrong");
}

class Case {
public:
  Case(const Settings& settings, std::string name)
      : device(settings.device), shrink_(settings.shrink), name_(std::move(name)) {}

  /// An edge of the data, which `--shrink` divides. It is a multiple of 16.
  [[nodiscard]] i32 edge(std::size_t full) const {
    return static_cast<i32>(std::max<std::size_t>(full / shrink_ / 16, 1) * 16);
  }
  /// A length that is a square of such an edge.
  [[nodiscard]] i32 square(std::size_t full_edge) const {
    return edge(full_edge) * edge(full_edge);
  }

  template <class T>
  [[nodiscard]] Buffer<T> output(i32 count) const {
    return device.empty<T>(static_cast<std::size_t>(count));
  }
  [[nodiscard]] Buffer<f32> floats(i32 count) {
    return device.upload(random_floats(static_cast<std::size_t>(count), 1, random()));
  }
  /// From `least` up to `limit`.
  template <class T = i32>
  [[nodiscard]] Buffer<T> integers(i32 count, i64 least, i64 limit) {
    std::vector<T> values(static_cast<std::size_t>(count));
    for (T& value : values)
      value = static_cast<T>(least + static_cast<i64>(random() % static_cast<u64>(limit - least)));
    return device.upload(values);
  }

  template <auto Kernel, class T, class... Arguments>
  Result compare(const Grid& grid, const Check& how, const Buffer<T>& out,
                 const Arguments&... arguments) {
    const auto words = out.template as<u32>();
    std::vector<u32> wanted(words.size(), 0x01010101U * unwritten);
    const std::vector<u32> start = wanted;
    run_on_host({name_, grid, {std::bit_cast<u64>(wanted.data()), on_host(arguments)...}},
                cubes_to_check(grid, how));
    const Work ours = [&] { launch<Kernel>(device, grid, out, arguments...); };
    const std::map<std::string, Peer> peers =
        nvcc_peer(device, {name_, grid, {on_device(out), on_device(arguments)...}});
    std::map<std::string, Peer> all = peers;
    all["cube"] = {ours};
    for (const auto& [name, side] : all) {
      words.write(start);
      side.work();
      try {
        check_written(words.read(), wanted, how);
      } catch (const Error& error) {
        throw Error(name + ": " + error.what());
      }
    }
    return bench::compare(device, ours, peers);
  }

  Device device;
  std::mt19937_64 random;

private:
  std::vector<u32> cubes_to_check(const Grid& grid, const Check& how) {
    constexpr u32 samples = 8;
    const u32 all = grid.count.x * grid.count.y;
    std::vector<u32> cubes(how.needs_all_cubes ? all : std::min(all, samples));
    std::iota(cubes.begin(), cubes.end(), 0);
    if (cubes.size() == all) return cubes;
    for (u32& cube : cubes) cube = cube == 0 ? all - 1 : static_cast<u32>(random() % all);
    return cubes;
  }

  template <class T>
  static u64 on_device(const Buffer<T>& buffer) {
    return memory_of(buffer).address;
  }
  template <class T>
  static u64 on_device(const T& number) {
    return std::bit_cast<u32>(number);
  }

  template <class T>
  u64 on_host(const Buffer<T>& buffer) {
    return std::bit_cast<u64>(copies_.emplace_back(buffer.template as<u8>().read()).data());
  }
  template <class T>
  static u64 on_host(const T& number) {
    return on_device(number);
  }

  std::size_t shrink_;
  std::string name_;
  std::vector<std::vector<u8>> copies_;
};

Grid row(i32 units) { return Grid::cover(static_cast<std::size_t>(units)); }
Grid plane(i32 edge) { return {CubeCount{edge / 16, edge / 16}, CubeDim{16, 16}}; }

/// Rows of 1 to 31 entries, most of them near the diagonal, as in a mesh.
struct Sparse {
  Sparse(Case& c, i32 count) : rows(count) {
    std::vector<i32> firsts{0};
    std::vector<i32> places;
    for (i32 i = 0; i < rows; ++i) {
      for (u64 left = 1 + c.random() % 31; left > 0; --left) {
        const u64 reach = c.random() % 8 == 0 ? static_cast<u64>(rows) : 256;
        places.push_back((i + static_cast<i32>(c.random() % reach)) % rows);
      }
      firsts.push_back(static_cast<i32>(places.size()));
    }
    entries = firsts.back();
    starts = c.device.upload(firsts);
    columns = c.device.upload(places);
  }

  i32 rows;
  i32 entries;
  Buffer<i32> starts;
  Buffer<i32> columns;
};

constexpr Check close{.tolerance = 1e-4F};
constexpr Check whole{.needs_all_cubes = true};

Result run_spmv_csr(Case& c) {
  const Sparse a(c, c.square(1024));
  return c.compare<spmv_csr>(row(a.rows), close, c.output<f32>(a.rows), a.starts, a.columns,
                             c.floats(a.entries), c.floats(a.rows), a.rows);
}

Result run_spmv_ell(Case& c) {
  const i32 rows = c.square(1024);
  return c.compare<spmv_ell>(row(rows), close, c.output<f32>(rows),
                             c.integers(rows * 24, -rows / 4, rows), c.floats(rows * 24),
                             c.floats(rows), rows, 24);
}

Result run_bfs(Case& c) {
  const Sparse graph(c, c.square(1024));
  return c.compare<bfs>(row(graph.rows), {}, c.output<i32>(graph.rows), graph.starts, graph.columns,
                        c.integers(graph.rows, -12, 4), 3, graph.rows);
}

Result run_sssp(Case& c) {
  const Sparse graph(c, c.square(1024));
  return c.compare<sssp>(row(graph.rows), whole, c.output<i32>(graph.rows), graph.starts,
                         graph.columns, c.integers(graph.entries, 1, 100),
                         c.integers(graph.rows, 0, 1000), graph.rows);
}

Result run_heat(Case& c) {
  const i32 n = c.edge(384);
  return c.compare<heat>(plane(n), close, c.output<f32>(n * n * n), c.floats(n * n * n), n);
}

Result run_life(Case& c) {
  const i32 n = c.edge(4096);
  return c.compare<life>(plane(n), {}, c.output<u8>(n * n), c.integers<u8>(n * n, 0, 2), n);
}

Result run_fft(Case& c) {
  const i32 pairs = c.square(2048);
  return c.compare<fft>(row(pairs), close, c.output<Complex>(2 * pairs),
                        c.floats(4 * pairs).as<Complex>());
}

Result run_nbody(Case& c) {
  const i32 n = c.square(256);
  return c.compare<nbody>(row(n), {.tolerance = 1e-2F}, c.output<Point>(n),
                          c.floats(4 * n).as<Body>(), n);
}

Result run_options(Case& c) {
  const i32 paths = c.square(1024);
  return c.compare<options>(row(paths), {.tolerance = 1e-3F}, c.output<f32>(paths), 100.0F, 64);
}

Result run_raytrace(Case& c) {
  const i32 n = c.edge(2048);
  std::vector<Sphere> spheres;
  const std::vector<f32> x = random_floats(160, 1, 1);
  for (std::size_t i = 0; i < x.size(); i += 5)
    spheres.push_back({{x[i], x[i + 1], x[i + 2]}, 0.3F + x[i + 3] / 10, 1 + x[i + 4]});
  return c.compare<raytrace>(plane(n), {.tolerance = 1e-4F, .strays = 0.02}, c.output<f32>(n * n),
                             c.device.upload(spheres), static_cast<i32>(spheres.size()), n);
}

Result run_blur(Case& c) {
  const i32 n = c.edge(4096);
  return c.compare<blur>(plane(n), {}, c.output<u8>(n * n), c.integers<u8>(n * n, 0, 256), n);
}

Result run_bilateral(Case& c) {
  const i32 n = c.edge(2048);
  return c.compare<bilateral>(plane(n), close, c.output<f32>(n * n), c.floats(n * n), 3, n);
}

Result run_histogram(Case& c) {
  const i32 n = c.square(8192);
  return c.compare<histogram>(row(c.square(512)), whole, c.output<u32>(256),
                              c.integers<u8>(n, 0, 256), n);
}

Result run_sha1(Case& c) {
  const i32 n = c.square(1024);
  return c.compare<sha1>(row(n), {}, c.output<u32>(n), c.integers<u32>(16 * n, 0, i64{1} << 32));
}

/// The table is two thirds full, and has half of the keys that are asked for.
Result run_hash_table(Case& c) {
  const i32 n = c.square(2048);
  const Buffer<u32> keys = c.integers<u32>(n, 1, i64{1} << 32);
  std::vector<u32> table(keys.size() / 4 * 3 + 1);
  for (const u32 key : keys.slice(0, keys.size() / 2).read()) {
    std::size_t slot = (key * 2654435761U >> 7U) % table.size();
    while (table[slot] != 0) slot = (slot + 1) % table.size();
    table[slot] = key;
  }
  return c.compare<hash_table>(row(n), {}, c.output<i32>(n), c.device.upload(table), keys,
                               static_cast<i32>(table.size()));
}

Result run_search(Case& c) {
  const i32 n = c.square(1024);
  std::vector<f32> sorted = c.floats(n).read();
  std::ranges::sort(sorted);
  return c.compare<search>(row(4 * n), {}, c.output<i32>(4 * n), c.device.upload(sorted),
                           c.floats(4 * n), n);
}

Result run_kmeans(Case& c) {
  const i32 n = c.square(1024);
  return c.compare<kmeans>(row(n), close, c.output<f32>(n), c.floats(16 * n), c.floats(16 * 32), n,
                           32, 16);
}

Result run_matmul(Case& c) {
  const i32 n = c.edge(2048);
  return c.compare<matmul>(plane(n), {.tolerance = 1e-3F}, c.output<f32>(n * n), c.floats(n * n),
                           c.floats(n * n), n);
}

} // namespace
} // namespace bench::user

std::vector<bench::Benchmark> bench::user_benchmarks() {
  using namespace user;
  std::vector<Benchmark> all;
  const auto add = [&](const std::string& name, Result (*run)(Case&)) {
    all.push_back({"user/" + name, [=](const Settings& settings) {
                     Case c(settings, name);
                     return run(c);
                   }});
  };
  add("spmv_csr", run_spmv_csr);
  add("spmv_ell", run_spmv_ell);
  add("bfs", run_bfs);
  add("sssp", run_sssp);
  add("heat", run_heat);
  add("life", run_life);
  add("fft", run_fft);
  add("nbody", run_nbody);
  add("options", run_options);
  add("raytrace", run_raytrace);
  add("blur", run_blur);
  add("bilateral", run_bilateral);
  add("histogram", run_histogram);
  add("sha1", run_sha1);
  add("hash_table", run_hash_table);
  add("search", run_search);
  add("kmeans", run_kmeans);
  add("matmul", run_matmul);
  return all;
}
