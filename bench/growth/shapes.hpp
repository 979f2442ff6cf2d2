#pragma once

// Kernels of any size. Each is written for traced and for host values, and the host's checks it.

#include <cube/cube.hpp>

#include <cmath>

namespace bench::shapes {

using namespace cube;

inline constexpr u32 units = 64;
inline constexpr u32 lanes = 256;
inline constexpr u32 words = units * lanes;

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

/// `Step::next(x, round)` for each round.
template <class Step>
struct Integers {
  static Var<u32> traced(Words in, u32 size) {
    Var<u32> x = unit_pos() + in[0];
    for (u32 round = 0; round < size; ++round) x = Step::next(x, round);
    return x;
  }
  static u32 on_host(HostWords in, u32 size, u32 x) {
    x += in[0];
    for (u32 round = 0; round < size; ++round) x = Step::next(x, round);
    return x;
  }
};

struct Arithmetic {
  static auto next(const auto& x, u32 round) { return stirred(x, round); }
};

struct Divisions {
  template <class X>
  static X next(const X& x, u32 round) {
    return stirred(x, round) + x / (x % 1024 + round + 1);
  }
};

/// The same for `f32`. Each step shrinks an error, so the last digits do not add up.
template <class Step>
struct Floats {
  static Var<u32> traced(Words in, u32 size) {
    Var<f32> x = in.as<f32>()[unit_pos()];
    for (u32 round = 0; round < size; ++round) x = Step::next(x, offset(round));
    return cast<u32>(abs(x) * 50);
  }
  static u32 on_host(HostWords in, u32 size, u32 unit) {
    auto x = std::bit_cast<f32>(in[unit]);
    for (u32 round = 0; round < size; ++round) x = Step::next(x, offset(round));
    return static_cast<u32>(std::abs(x) * 50);
  }
  static f32 offset(u32 round) { return 0.1F + static_cast<f32>(round % 997) * 1e-4F; }
  static constexpr u32 tolerance = 1;
};

struct Squares {
  template <class X>
  static X next(const X& x, f32 offset) {
    return offset - x * x;
  }
};

struct Bfloats {
  static Var<f32> next(const Var<f32>& x, f32 offset) {
    return cast<f32>(bf16(offset) - cast<bf16>(x) * cast<bf16>(x));
  }
  static f32 next(f32 x, f32 offset) { return Squares::next(x, offset); }
};

struct Roots {
  template <class X>
  static X next(const X& x, f32 offset) {
    using std::sqrt;
    return (x + offset) / sqrt(x + 3);
  }
};

struct Sines {
  template <class X>
  static X next(const X& x, f32 offset) {
    using std::sin;
    return sin(x + offset);
  }
};

struct Logarithms {
  template <class X>
  static X next(const X& x, f32 offset) {
    using std::log;
    return log(x + (2 + offset));
  }
};

struct Powers {
  template <class X>
  static X next(const X& x, f32 offset) {
    using std::pow;
    return pow(x + (1 + offset), x * 0.1F);
  }
};

/// Stores under a condition each.
struct Stores {
  static Var<u32> traced(Slice<u32> scratch, u32 size) {
    Var<u32> x = unit_pos();
    for (u32 round = 0; round < size; ++round) {
      x = stirred(x, round);
      cube_if (x % 3 == 0) scratch[unit_pos() + units * round] = x;
    }
    return x;
  }
  static u32 on_host(HostWords /*in*/, u32 size, u32 x) {
    for (u32 round = 0; round < size; ++round) x = stirred(x, round);
    return x;
  }
};

/// Each unit has four counters.
struct Atomics {
  static Var<u32> traced(Slice<u32> scratch, u32 size) {
    Var<u32> x = unit_pos();
    for (u32 round = 0; round < size; ++round)
      x += scratch.as<Atomic<u32>>()[unit_pos() * 4 + x % 4].fetch_add(round);
    return x;
  }
  static u32 on_host(HostWords /*in*/, u32 size, u32 x) {
    std::array<u32, 4> counters{};
    for (u32 round = 0; round < size; ++round)
      x += std::exchange(counters.at(x % 4), counters.at(x % 4) + round);
    return x;
  }
};

/// A unit adds its neighbour's value in each round.
template <bool ThroughMemory>
struct Exchanges {
  static Var<u32> traced(Words /*in*/, u32 size) {
    const Shared<u32> shared(units);
    Var<u32> x = unit_pos();
    for (u32 round = 0; round < size; ++round) {
      if constexpr (ThroughMemory) {
        shared[unit_pos()] = x;
        sync_cube();
        x = stirred(x, round) + shared[unit_pos() ^ 1U];
        sync_cube();
      } else {
        x = stirred(x, round) + plane_shuffle_xor(x, 1);
      }
    }
    return x;
  }
  static u32 on_host(HostWords /*in*/, u32 size, u32 x) {
    u32 other = x ^ 1U;
    for (u32 round = 0; round < size; ++round)
      std::tie(x, other) = std::pair(stirred(x, round) + other, stirred(other, round) + x);
    return x;
  }
};

/// An array that cannot stay in registers.
struct Indexing {
  static constexpr u32 count = 16;
  template <class Elements, class X>
  static X mix(Elements& array, u32 size, X x) {
    for (u32 i = 0; i < count; ++i) array[i] = x + i;
    for (u32 round = 0; round < size; ++round) {
      x = stirred(x, round) + array[x % count];
      array[round % count] = x;
    }
    return x;
  }
  static Var<u32> traced(Words /*in*/, u32 size) {
    Array<u32> array(count);
    return mix(array, size, Var<u32>(unit_pos()));
  }
  static u32 on_host(HostWords /*in*/, u32 size, u32 unit) {
    std::array<u32, count> array{};
    return mix(array, size, unit);
  }
};

/// All values are computed before the first is used.
struct Spills {
  template <class X>
  static X mix(u32 size, X x) {
    std::vector<X> all;
    all.reserve(size);
    for (u32 round = 0; round < size; ++round) all.emplace_back(x = stirred(x, round));
    for (u32 round = size; round-- > 0;) x = x * 3 ^ all[round];
    return x;
  }
  static Var<u32> traced(Words /*in*/, u32 size) { return mix(size, Var<u32>(unit_pos())); }
  static u32 on_host(HostWords /*in*/, u32 size, u32 unit) { return mix(size, unit); }
};

/// Calls of small functions that are not inlined: of another each time, or of one.
template <bool Differ>
struct Functions {
  static Var<u32> helper(Words in, Var<u32> x, u32 pattern) {
    cube_noinline_function (u32) {
      for (; pattern != 0; pattern /= 2) x = pattern % 2 != 0 ? x + in[x % 256] : x * 5;
      cube_return(x);
    }
  }
  static u32 helper(HostWords in, u32 x, u32 pattern) {
    for (; pattern != 0; pattern /= 2) x = pattern % 2 != 0 ? x + in[x % 256] : x * 5;
    return x;
  }
  template <class In, class X>
  static X mix(const In& in, u32 size, X x) {
    for (u32 round = 0; round < size; ++round) x = helper(in, x + round, Differ ? round + 1 : 5);
    return x;
  }
  static Var<u32> traced(Words in, u32 size) { return mix(in, size, Var<u32>(unit_pos())); }
  static u32 on_host(HostWords in, u32 size, u32 unit) { return mix(in, size, unit); }
};

} // namespace bench::shapes
