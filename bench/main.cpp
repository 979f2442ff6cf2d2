#include "harness.hpp"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <fstream>
#include <iomanip>
#include <iostream>

namespace {

void print(const bench::Result& result) {
  std::cout << std::right << std::fixed << std::setprecision(result.seconds < 1e-5 ? 2 : 1)
            << std::setw(10) << result.seconds * 1e6 << " us";
  if (result.operations != 0) {
    std::cout << std::setprecision(3) << std::setw(9) << result.operations / result.seconds / 1e12
              << " TFLOP/s";
  } else if (result.bytes != 0) {
    std::cout << std::setw(9) << static_cast<double>(result.bytes) / result.seconds / 1e9
              << " GB/s";
  }
  for (const auto& [name, seconds] : result.peers) {
    std::cout << "   " << std::setprecision(3) << seconds / result.seconds << " x " << name;
  }
  for (const auto& [name, value] : result.figures)
    std::cout << "   " << std::setprecision(1) << value << ' ' << name;
  std::cout << '\n';
}

} // namespace

int main(int argc, char** argv) try {
  CLI::App app("Checks and times cube's kernels beside their peers.");
  std::string device_name;
  std::vector<std::string> filters;
  std::string json_path;
  std::size_t megabytes = 1024;
  std::size_t shrink = 1;
  bool tunes = false;
  app.add_option("--device", device_name,
                 "cpu, cuda or vulkan; the default is CUBE_DEVICE, else the fastest present");
  app.add_option(
      "--filter", filters,
      "Run only the benchmarks whose names start with one of these; growth/, limits/ and the "
      "families run only so");
  app.add_option("--json", json_path, "Write the results to this file");
  app.add_option("--megabytes", megabytes, "The working set of a memory benchmark, in MiB")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  app.add_option("--shrink", shrink,
                 "Divide the extents of the matmuls, `user/` and `cpu/` by this, for a slow device")
      ->check(CLI::Range(1, 1024));
  app.add_flag("--tune", tunes, "Autotune the matrix products");
  bool is_brief = false;
  app.add_flag("--brief", is_brief, "Time for a twentieth as long, for a first look");
  std::pair<std::size_t, std::size_t> part{0, 1};
  app.add_option("--part", part,
                 "With I N, only check every Nth benchmark from the Ith on. Parts that run side by "
                 "side fill the cache of kernels");
  std::string child;
  app.add_option("--child", child)->group("");
  CLI11_PARSE(app, argc, argv);

  auto benchmarks = bench::memory_benchmarks();
  for (const auto& more :
       {bench::quantization_benchmarks(), bench::reduction_benchmarks(), bench::matmul_benchmarks(),
        bench::attention_benchmarks(), bench::user_benchmarks(), bench::cpu_benchmarks(),
        bench::jit_benchmarks(), bench::growth_benchmarks(), bench::family_benchmarks()})
    benchmarks.insert(benchmarks.end(), more.begin(), more.end());
  // The `cpu/` suite is for that device alone.
  if (device_name.empty() && filters.size() == 1 && filters[0].starts_with("cpu"))
    device_name = "cpu";
  const cube::Device device =
      device_name.empty() ? cube::Device::open() : cube::Device::open(device_name);
  if (!child.empty()) {
    bench::run_child(device, child);
    return 0;
  }
  const auto is_wanted = [&](const bench::Benchmark& benchmark, const std::string& filter) {
    return benchmark.name.starts_with(filter) &&
           (!benchmark.name.starts_with("cpu/") || device.name() == "cpu") &&
           (!filter.empty() || !benchmark.is_long);
  };
  if (filters.empty()) filters = {""};
  std::vector<bench::Benchmark> chosen;
  for (const std::string& filter : filters) {
    const std::size_t before = chosen.size();
    std::ranges::copy_if(benchmarks, std::back_inserter(chosen),
                         [&](const bench::Benchmark& each) { return is_wanted(each, filter); });
    if (chosen.size() == before)
      throw cube::Error("no benchmark's name for " + device.name() + " starts with \"" + filter +
                        '"');
  }
  if (part.first >= part.second) throw cube::Error("--part I N needs I to be less than N");
  const bool only_checks = app.count("--part") != 0;
  if (is_brief) bench::set_pace({0.003, 2, 5});
  if (only_checks) bench::set_pace({1e-9, 0, 1});
  const auto write = [&](const std::string& text, std::ios::openmode mode) {
    if (!json_path.empty() && !(std::ofstream(json_path, mode) << text << std::flush))
      throw cube::Error("cannot write " + json_path);
  };
  // This finds a bad path, and keeps an earlier run's results until there is a new one.
  write("", std::ios::app);

  const bench::Settings settings{device, megabytes << 20U, shrink, tunes};
  std::cout << "Device: " << settings.device.name() << " (" << settings.device.model() << ")\n";
  auto results = nlohmann::ordered_json::array();
  int status = 0;
  for (std::size_t i = part.first; i < chosen.size(); i += part.second) {
    const bench::Benchmark& benchmark = chosen[i];
    std::cout << std::left << std::setw(benchmark.is_long ? 52 : 32) << benchmark.name
              << std::flush;
    bench::Result result;
    try {
      result = benchmark.run(settings);
    } catch (const cube::Error& error) {
      std::cout << "FAILED: " << error.what() << '\n';
      status = 1;
      continue;
    }
    if (only_checks) {
      std::cout << "right\n";
      continue;
    }
    print(result);
    results.push_back({{"name", benchmark.name},
                       {"device", settings.device.name()},
                       {"seconds", result.seconds},
                       {"peers", result.peers}});
    for (const auto& [name, value] : result.figures) results.back()["figures"][name] = value;
    if (const auto& [kind, sizes] = result.problem; !kind.empty())
      results.back().update({{"problem", kind}, {"sizes", sizes}});
    write(results.dump(2) + '\n', std::ios::trunc);
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << "cube-bench: " << error.what() << '\n';
  return 1;
}
