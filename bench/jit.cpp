// The wait for a kernel. Caches and logs are set when a process starts, so most of these run in new
// ones: `cube-bench --child NAME`.

#include "nvidia.hpp"
#include "process.hpp"

#include <chrono>
#include <iostream>
#include <regex>

namespace bench {

using namespace cube;

namespace {

constexpr u32 samples = 15;
constexpr std::size_t count = 256;

void small(Slice<const f32> a, Slice<const f32> b, Slice<f32> c, Comptime<u32> factor) {
  const auto i = absolute_pos();
  cube_if (i < c.len()) c[i] = a[i] * static_cast<f32>(*factor) + b[i];
}

std::string small_in_cuda(u32 factor) {
  return R"(extern "C" __global__ void small(const float* a, const float* b, float* c, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] * )" +
         std::to_string(factor) + ".0f + b[i]; }";
}

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Of `sample(1)`, `sample(2)` and so on. `sample(0)` pays for what a process does only once.
template <class Sample>
double median_of(Sample sample) {
  sample(0);
  std::vector<double> all;
  for (u32 i = 1; i <= samples; ++i) all.push_back(sample(i));
  std::ranges::sort(all);
  return all[samples / 2];
}

struct SmallData {
  explicit SmallData(const Device& on)
      : device(on), a(on.upload(random_floats(count, 1, 1))),
        b(on.upload(random_floats(count, 1, 2))), c(on.zeros<f32>(count)) {}

  void run(u32 factor) const { launch<small>(device, Grid::cover(count), a, b, c, factor); }
  void verify(u32 factor) const {
    check(count, [&, x = a.read(), y = b.read(), z = c.read()](std::size_t i) {
      return std::abs(z[i] - (x[i] * static_cast<f32>(factor) + y[i])) < 1e-4;
    });
  }
  /// From the trace to a loaded kernel.
  [[nodiscard]] double time_compile(u32 factor) const {
    const double seconds =
        seconds_of([&] { compile<small>(device, Grid::cover(count), a, b, c, factor); });
    run(factor);
    verify(factor);
    return seconds;
  }

  Device device;
  Buffer<f32> a;
  Buffer<f32> b;
  Buffer<f32> c;
};

void compile_matmul(const Device& device, std::size_t n) {
  const TensorBuffer ones(device.empty<bf16>(n * n), {n, n});
  fill(device, ones.buffer(), bf16(1.0F));
  const std::vector<bf16> got = matmul(device, ones, transposed(ones)).buffer().read();
  check(got.size(), [&](std::size_t i) {
    return static_cast<f32>(got[i]) == static_cast<f32>(bf16(static_cast<f32>(n)));
  });
}

struct Stage {
  std::string name;
  double seconds;
};

/// Of the last kernel that the child compiles.
std::vector<Stage> stages_of(const Settings& settings, const std::string& name) {
  const std::string log = child(settings, name, "off", "1");
  const std::string line = log.substr(log.rfind(": trace "));
  const std::regex stage("([a-z]+) ([0-9.]+) ms [0-9]+ kB");
  std::vector<Stage> stages;
  for (std::sregex_iterator found(line.begin(), line.end(), stage), end; found != end; ++found)
    stages.push_back({(*found)[1], std::stod((*found)[2]) / 1e3});
  return stages;
}

Result beside_nvrtc(const Settings& settings, double seconds) {
  Result result{.seconds = seconds};
  if (settings.device.features().compute_capability != 0 && has_nvrtc())
    result.peers["nvrtc"] = std::stod(child(settings, "nvrtc"));
  return result;
}

Result cold_small(const Settings& settings) {
  return beside_nvrtc(settings, std::stod(child(settings, "cold")));
}

Result disk_hit(const Settings& settings) {
  const Scratch folder;
  return beside_nvrtc(settings, median_of([&](u32 /*sample*/) {
                        return std::stod(child(settings, "first", folder / "cache"));
                      }));
}

Result cold_matmul(const Settings& settings) {
  Result result;
  for (const Stage& stage :
       stages_of(settings,
                 "matmul " + std::to_string(std::max<std::size_t>(4096 / settings.shrink, 1)))) {
    result.seconds += stage.seconds;
    result.figures.emplace_back(stage.name + " ms", stage.seconds * 1e3);
  }
  return result;
}

Result cached_launch(const Settings& settings) {
  const SmallData data(settings.device);
  std::map<std::string, Peer> peers;
  if (settings.device.features().compute_capability != 0) {
    peers = driver_peer(
        inspect<small>(data.device, Grid::cover(count), data.a, data.b, data.c, 3).code(),
        "bench_small_kernel", {data.a, data.b, data.c});
    for (const auto& [name, peer] : peers) {
      peer.work();
      peer.sync();
      data.verify(3);
    }
  }
  data.run(2);
  data.verify(2);
  return compare(settings.device, [&] { data.run(3); }, peers);
}

} // namespace

std::string child(const Settings& settings, const std::string& name, const std::string& cache,
                  const std::string& log) {
  const Outcome outcome = run({std::filesystem::read_symlink("/proc/self/exe"), "--device",
                               settings.device.name(), "--child", name},
                              {"CUBE_CACHE=" + cache, "CUBE_LOG=" + log, "CUDA_CACHE_DISABLE=1",
                               "__GL_SHADER_DISK_CACHE=0", "MESA_SHADER_CACHE_DISABLE=true"});
  if (!outcome.is_well) throw Error("the process for " + name + " failed: " + outcome.output);
  return outcome.output;
}

void run_child(const Device& device, const std::string& name) {
  const SmallData data(device);
  if (name == "first") {
    std::cout << data.time_compile(2);
  } else if (name == "cold") {
    std::cout << median_of([&](u32 i) { return data.time_compile(2 + i); });
  } else if (name == "nvrtc") {
    std::cout << median_of([&](u32 i) {
      return seconds_of([&] {
        load_with_nvrtc(small_in_cuda(2 + i), "small", device.features().compute_capability);
      });
    });
  } else {
    (void)data.time_compile(2);
    const auto size = static_cast<u32>(std::stoul(name.substr(name.find(' ') + 1)));
    name.starts_with("matmul") ? compile_matmul(device, size)
                               : run_growth_child(device, name.substr(0, name.find(' ')), size);
  }
}

std::vector<Benchmark> jit_benchmarks() {
  return {{"jit/cold_small", cold_small},
          {"jit/cold_matmul", cold_matmul},
          {"jit/disk_hit", disk_hit},
          {"jit/launch", cached_launch}};
}

} // namespace bench
