// How the wait for a kernel grows with its size: from the trace to the end of its first launch, in
// a new process. Each kernel is written once for traced and for host values, and the host's checks
// it.

#include "harness.hpp"

#include <chrono>
#include <cmath>
#include <iostream>

namespace bench {

using namespace cube;

namespace {

constexpr u32 units = 64;
constexpr u32 lanes = 256;
constexpr u32 words = units * lanes;

using Words = Slice<const u32>;
using HostWords = const std::vector<u32>&;

template <class X>
X stirred(const X& x, u32 round) {
  return (x ^ x >> 7U) * (2 * round + 3);
}

/// Arithmetic, a guarded load and a branch, each depending on the last.
struct Chain {
  static Var<u32> traced(Words in, u32 size) {
    Var<u32> x = unit_pos();
    for (u32 round = 0; round < size; ++round) {
      x = stirred(x, round) + in[x % 256];
      cube_if (x > 1U << 31U) x += round;
    }
    return x;
  }
  static u32 on_host(HostWords in, u32 size, u32 x) {
    for (u32 round = 0; round < size; ++round) {
      x = stirred(x, round) + in[x % 256];
      if (x > 1U << 31U) x += round;
    }
    return x;
  }
};

/// Guarded loads of neighbouring elements, and of one for all units.
struct Loads {
  template <class In, class X>
  static X sum(const In& in, u32 size, const X& unit) {
    X x = unit;
    for (u32 i = 0; i < size; ++i) x = x * 3U + (i % 2 == 0 ? in[unit + i] : in[i]);
    return x;
  }
  static Var<u32> traced(Words in, u32 size) { return sum(in, size, unit_pos()); }
  static u32 on_host(HostWords in, u32 size, u32 unit) { return sum(in, size, unit); }
};

/// A library function of a wide vector.
struct Tanh {
  static Var<u32> traced(Words in, u32 size) {
    Var<Vector<f32>> x = in.as<f32>(lanes)[unit_pos()];
    for (u32 i = 0; i < size; ++i) x = tanh(x);
    return cast<u32>(reduce_sum(abs(x)) * 100);
  }
  static u32 on_host(HostWords in, u32 size, u32 unit) {
    f32 sum = 0;
    for (u32 lane = 0; lane < lanes; ++lane) {
      auto x = std::bit_cast<f32>(in[unit * lanes + lane]);
      for (u32 i = 0; i < size; ++i) x = std::tanh(x);
      sum += std::abs(x);
    }
    return static_cast<u32>(sum * 100);
  }
  static constexpr u32 tolerance = 1;
};

/// A function with many returns.
struct Exits {
  static Var<u32> traced(Words in, u32 size) {
    cube_function (u32) {
      Var<u32> x = unit_pos();
      for (u32 round = 0; round < size; ++round) {
        x = stirred(x, round) + in[x % 256];
        cube_if (x % 509 == 0) cube_return(round);
      }
      cube_return(x);
    }
  }
  static u32 on_host(HostWords in, u32 size, u32 x) {
    for (u32 round = 0; round < size; ++round) {
      x = stirred(x, round) + in[x % 256];
      if (x % 509 == 0) return round;
    }
    return x;
  }
};

/// Two loops of run-time length, which are each unrolled by the root of `size`.
struct Unrolling {
  static u32 factor(u32 size) { return static_cast<u32>(std::lround(std::sqrt(size))); }
  static Var<u32> traced(Words in, u32 size) {
    const Var<u32> n = in[0] % 8 + 64;
    Var<u32> x = unit_pos();
    cube_for (i, range(n).unroll(factor(size))) {
      cube_for (j, range(n).unroll(factor(size))) x = x * 3 + in[i * n + j];
    }
    return x;
  }
  static u32 on_host(HostWords in, u32 /*size*/, u32 x) {
    const u32 n = in[0] % 8 + 64;
    for (u32 i = 0; i < n * n; ++i) x = x * 3 + in[i];
    return x;
  }
};

/// Many calls of one helper.
struct Calls {
  static constexpr u32 rounds = 100;
  static Var<u32> helper(Words in, Var<u32> x) {
    cube_function (u32) {
      for (u32 round = 0; round < rounds; ++round) x = stirred(x, round) + in[x % 256];
      cube_return(x);
    }
  }
  static Var<u32> traced(Words in, u32 size) {
    Var<u32> x = unit_pos();
    for (u32 call = 0; call < size; ++call) x = helper(in, x + call);
    return x;
  }
  static u32 on_host(HostWords in, u32 size, u32 x) {
    for (u32 call = 0; call < size; ++call) {
      x += call;
      for (u32 round = 0; round < rounds; ++round) x = stirred(x, round) + in[x % 256];
    }
    return x;
  }
};

/// Many small loops, whose lengths differ between units.
struct Loops {
  static Var<u32> traced(Words in, u32 size) {
    Var<u32> x = unit_pos();
    for (u32 round = 0; round < size; ++round) {
      cube_for (i, range(x % 4)) x = stirred(x, round) + in[i];
      x += 1;
    }
    return x;
  }
  static u32 on_host(HostWords in, u32 size, u32 x) {
    for (u32 round = 0; round < size; ++round, ++x) {
      for (u32 i = 0, count = x % 4; i < count; ++i) x = stirred(x, round) + in[i];
    }
    return x;
  }
};

template <class Shape>
void kernel(Slice<u32> out, Words in, Comptime<u32> size) {
  out[unit_pos()] = Shape::traced(in, size);
}

template <class Shape>
double seconds_to_run(const Device& device, u32 size) {
  const Buffer<u32> in = random_buffer<f32>(device, words, 1).as<u32>();
  const Buffer<u32> out = device.zeros<u32>(units);
  const auto start = std::chrono::steady_clock::now();
  launch<kernel<Shape>>(device, Grid::cover(units, CubeDim{units}), out, in, size);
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
  /// The larger of its two sizes.
  u32 size;
  double (*run)(const Device&, u32);
};

constexpr auto family = std::to_array<Member>({{"chain", 5000, seconds_to_run<Chain>},
                                               {"loads", 10000, seconds_to_run<Loads>},
                                               {"tanh", 20, seconds_to_run<Tanh>},
                                               {"exits", 900, seconds_to_run<Exits>},
                                               {"unrolling", 3600, seconds_to_run<Unrolling>},
                                               {"calls", 130, seconds_to_run<Calls>},
                                               {"loops", 1000, seconds_to_run<Loops>}});

Result growth(const Settings& settings, const Member& member) {
  const auto seconds = [&](std::size_t size) {
    return std::stod(child(settings, member.name + (' ' + std::to_string(size))));
  };
  const std::size_t smaller = std::max<std::size_t>(member.size / 10 / settings.shrink, 1);
  const double before = seconds(smaller);
  const double larger = seconds(10 * smaller);
  return {.seconds = larger,
          .figures = {{"times a tenth's time", 2 * larger / (before + seconds(smaller))}}};
}

} // namespace

void run_growth_child(const Device& device, const std::string& name, u32 size) {
  for (const Member& member : family)
    if (member.name == name) std::cout << member.run(device, size);
}

std::vector<Benchmark> growth_benchmarks() {
  std::vector<Benchmark> all;
  all.reserve(family.size());
  for (const Member& member : family) {
    all.push_back({std::string("growth/") + member.name,
                   [&member](const Settings& settings) { return growth(settings, member); }});
  }
  return all;
}

} // namespace bench
