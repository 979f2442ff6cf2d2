// The wait for a large kernel, from the trace to the end of its first launch, in a new process: how
// it grows with the kernel, and how long it is at the limits.

#include "../harness.hpp"
#include "shapes.hpp"

#include <chrono>
#include <iostream>
#include <regex>

namespace bench {

using namespace shapes;

namespace {

template <class Shape>
void kernel(Slice<u32> out, Words in, Slice<u32> scratch, Comptime<u32> size) {
  if constexpr (requires { Shape::traced(in, size); })
    out[unit_pos()] = Shape::traced(in, size);
  else
    out[unit_pos()] = Shape::traced(scratch, size);
}

template <class Shape>
double seconds_to_run(const Device& device, u32 size) {
  const Buffer<u32> in = random_buffer<f32>(device, words, 1).as<u32>();
  const Buffer<u32> out = device.zeros<u32>(units);
  const Buffer<u32> scratch = device.zeros<u32>(1U << 20U);
  const auto start = std::chrono::steady_clock::now();
  launch<kernel<Shape>>(device, Grid::cover(units, CubeDim{units}), out, in, scratch, size);
  device.sync();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  check(units, [&, input = in.read(), got = out.read()](std::size_t unit) {
    const u32 wanted = Shape::on_host(input, size, static_cast<u32>(unit));
    if constexpr (requires { Shape::tolerance; })
      return got[unit] - wanted + Shape::tolerance <= 2 * Shape::tolerance;
    return got[unit] == wanted;
  });
  return taken.count();
}

struct Member {
  const char* name;
  double (*run)(const Device&, u32);
  /// A size that every target refuses.
  u32 too_large;
  /// The larger of its two sizes in `growth/`, if it is there.
  u32 size = 0;
};

constexpr auto family = std::to_array<Member>({
    {"chain", seconds_to_run<Chain>, 15'000, 5000},
    {"loads", seconds_to_run<Loads>, 25'000, 10'000},
    {"tanh", seconds_to_run<Tanh>, 2000, 20},
    {"exits", seconds_to_run<Exits>, 15'000, 900},
    {"unrolling", seconds_to_run<Unrolling>, 0, 3600},
    {"calls", seconds_to_run<Calls>, 0, 130},
    {"loops", seconds_to_run<Loops>, 10'000, 1000},
    {"arithmetic", seconds_to_run<Integers<Arithmetic>>, 140'000},
    {"divisions", seconds_to_run<Integers<Divisions>>, 20'000},
    {"floats", seconds_to_run<Floats<Squares>>, 220'000},
    {"bf16", seconds_to_run<Floats<Bfloats>>, 90'000},
    {"sqrt", seconds_to_run<Floats<Roots>>, 12'000},
    {"sin", seconds_to_run<Floats<Sines>>, 10'000},
    {"log", seconds_to_run<Floats<Logarithms>>, 10'000},
    {"pow", seconds_to_run<Floats<Powers>>, 10'000},
    {"stores", seconds_to_run<Stores>, 15'000},
    {"atomics", seconds_to_run<Atomics>, 20'000},
    {"barriers", seconds_to_run<Exchanges<true>>, 8000},
    {"shuffles", seconds_to_run<Exchanges<false>>, 30'000},
    {"arrays", seconds_to_run<Indexing>, 12'000},
    {"spills", seconds_to_run<Spills>, 25'000},
    {"functions", seconds_to_run<Functions<true>>, 4000},
    {"small_calls", seconds_to_run<Functions<false>>, 20'000},
});

std::string name_at_limit(const Member& member) { return std::string("limits/") + member.name; }

/// A size that may just fit, by what the refusal of `size` says.
u32 fitted(u32 size, const Error& refusal) {
  std::cmatch match;
  double excess = 0;
  if (std::regex_search(refusal.what(), match, std::regex(R"((\d+)% of the size)")))
    excess = std::stod(match[1]) / 100;
  else if (std::regex_search(refusal.what(), match, std::regex(R"((\d+) operations, .* (\d+);)")))
    excess = std::stod(match[1]) / std::stod(match[2]);
  else
    throw refusal;
  return static_cast<u32>(size * 0.99 / excess);
}

std::string run_in_child(const Settings& settings, const std::string& name, std::size_t size) {
  return child(settings, name + ' ' + std::to_string(size));
}

Result growth(const Settings& settings, const Member& member) {
  const auto seconds = [&](std::size_t size) {
    return std::stod(run_in_child(settings, member.name, size));
  };
  const std::size_t smaller = std::max<std::size_t>(member.size / 10 / settings.shrink, 1);
  const double before = seconds(smaller);
  const double larger = seconds(10 * smaller);
  return {.seconds = larger,
          .figures = {{"times a tenth's time", 2 * larger / (before + seconds(smaller))}}};
}

Result at_limit(const Settings& settings, const Member& member) {
  Result result{.figures = {{"rounds", 0}}};
  std::istringstream(run_in_child(settings, name_at_limit(member),
                                  std::max<std::size_t>(member.too_large / settings.shrink, 1))) >>
      result.seconds >> result.figures[0].second;
  return result;
}

} // namespace

void run_growth_child(const Device& device, const std::string& name, u32 size) {
  for (const Member& member : family) {
    if (name == member.name) std::cout << member.run(device, size);
    while (name == name_at_limit(member)) {
      try {
        std::cout << member.run(device, size) << ' ' << size;
        return;
      } catch (const Error& refusal) {
        size = fitted(size, refusal);
      }
    }
  }
}

std::vector<Benchmark> growth_benchmarks() {
  std::vector<Benchmark> all;
  for (const Member& member : family) {
    if (member.size != 0) {
      all.push_back({std::string("growth/") + member.name,
                     [&member](const Settings& settings) { return growth(settings, member); }});
    }
    if (member.too_large != 0) {
      all.push_back({name_at_limit(member),
                     [&member](const Settings& settings) { return at_limit(settings, member); }});
    }
  }
  for (Benchmark& benchmark : all) benchmark.is_long = true;
  return all;
}

} // namespace bench
