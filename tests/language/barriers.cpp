#include "support/test.hpp"

using namespace test;

namespace {

void add_left_neighbour(Slice<i32> out, Slice<i32> positions, Comptime<bool> terminating) {
  const auto u = unit_pos();
  const auto i = absolute_pos();
  if (terminating) {
    cube_if (u > 16) cube_terminate;
    sync_cube();
  }
  positions[i] = cast<i32>(u);
  sync_cube();
  cube_if (u > 0) out[i] = positions[i] + positions[i - 1];
  if (terminating) sync_cube();
}

template <class T>
void put(const Slice<T>& shared, const Var<u32>& value) {
  if constexpr (std::is_same_v<T, u32>) {
    shared[0] = value;
  } else {
    shared[0].store(value);
  }
}

template <class T>
void guard_a_barrier(Slice<u32> out) {
  const Shared<T> flag(1);
  cube_if (unit_pos() == 0) put(flag, 3);
  const Var<u32> value = uniform_load(flag[0]);
  cube_if (value > 0) {
    sync_cube();
    out[unit_pos()] = value;
  }
}

template <class T>
void wait_for_slow_unit(Slice<u32> out) {
  const Shared<T> total(1);
  cube_if (unit_pos() == 0) {
    Var<u32> sum = 0;
    cube_for (i, range<u32>(0, 1024)) sum += i % 3;
    put(total, sum);
  }
  Var<u32> sum = 0;
  cube_for (i, range(0, uniform_load(total[0]))) sum += i;
  out[unit_pos()] = sum;
}

void last_cube_sums(Slice<u32> out, Slice<u32> partials, Slice<Atomic<u32>> finished) {
  const auto u = unit_pos();
  const Shared<u32> values(cube_dim());
  const Shared<u32> ticket(1);
  values[u] = cast<u32>(absolute_pos()) + 1;
  sync_cube();
  cube_if (u == 0) {
    Var<u32> sum = 0;
    cube_for (i, range(cube_dim())) sum += values[i];
    partials[cube_pos()] = sum;
  }
  sync_storage();
  cube_if (u == 0) ticket[0] = finished[0].fetch_add(1);
  sync_storage();
  cube_if (ticket[0] == cube_count() - 1) out[u] = partials[u];
}

/// A tree reduction, with values that each unit keeps across its barriers.
void tree_sum(Slice<f32> out, Slice<const Vector<f32>> in) {
  const auto u = unit_pos();
  const Shared<Vector<f32>> partial(cube_dim(), in.width());
  const Array<f32> kept(3);
  const Var<Vector<f32>> own = in[absolute_pos()];
  kept[u % 3] = own[0];
  partial[u] = own;
  Var<u32> live = cube_dim();
  cube_while (live > 1) {
    const auto half = (live + 1) / 2;
    sync_cube();
    cube_if (u + half < live) partial[u] += partial[u + half];
    live = half;
  }
  out[absolute_pos()] = reduce_sum(uniform_load(partial[0])) - own[1] + kept[u % 3];
}

/// Fills two allocations in turn. They fit only if they share their bytes.
void two_large_tiles(Slice<u32> out, Comptime<u32> words) {
  for (const u32 tile : {1U, 2U}) {
    const Shared<u32> shared(words);
    cube_for (i, range(unit_pos(), *words, cube_dim())) shared[i] = i * tile;
    sync_cube();
    out[unit_pos()] += shared[words - 1 - unit_pos()];
    sync_cube();
  }
}

} // namespace

TEST_CASE("a barrier orders accesses to a buffer, and terminated units count as arrived") {
  const auto check = [](const Grid& grid, bool terminating) {
    const std::size_t units = std::size_t{grid.dim.x} * grid.dim.y;
    const std::size_t count = units * grid.count.x;
    CHECK_SAME((run<add_left_neighbour, i32>(grid, count, device().empty<i32>(count), terminating)),
               tabulate<i32>(count, [&](std::size_t i) {
                 const std::size_t u = i % units;
                 return u == 0 || u > 16 ? 0 : 2 * u - 1;
               }));
  };
  check({CubeCount{1}, CubeDim{8, 2}}, false);
  check({CubeCount{2}, CubeDim{8, 2}}, true);
  check({CubeCount{2}, CubeDim{64}}, true);
}

TEST_CASE("units may terminate in a loop of barriers, on either side of a branch") {
  const auto out = run_body<u32>(one_cube(100), 100, [](Slice<u32> a) {
    const auto u = unit_pos();
    const Shared<Atomic<u32>> alive(4);
    cube_if (u < 4) alive[u].store(0);
    sync_cube();
    cube_for (round, range<u32>(0, 4)) {
      cube_if (u % 5 != round) {
        alive[round].fetch_add(1);
        sync_cube();
      } cube_else {
        cube_terminate;
      }
      a[u] += alive[round].load();
    }
  });
  CHECK_SAME(out, tabulate<u32>(100, [](std::size_t u) {
               return std::array{0, 80, 140, 180, 200}.at(u % 5);
             }));
}

TEST_CASE("sync_plane orders a plane, and sync_cube the cube") {
  const auto out = run_body<u32>(one_cube(64), 64, [](Slice<u32> a) {
    const Shared<u32> flag(1);
    cube_if (unit_pos() == 0) flag[0] = 1;
    sync_plane();
    cube_if (plane_pos() == 0) a[unit_pos()] = flag[0] * 10;
    sync_cube();
    a[unit_pos()] += flag[0];
  });
  CHECK_SAME(out, tabulate<u32>(64, [](std::size_t u) {
               return u < device().features().plane_dim ? 11 : 1;
             }));
}

TEST_CASE_TEMPLATE("uniform_load synchronizes by itself and may guard a barrier", T, u32,
                   Atomic<u32>) {
  CHECK_SAME((run<guard_a_barrier<T>, u32>(one_cube(64), 64)), std::vector<u32>(64, 3));
  CHECK_SAME((run<wait_for_slow_unit<T>, u32>(one_cube(256), 256)), std::vector<u32>(256, 522753));
}

TEST_CASE("uniform_load reads a vector") {
  const auto out = run_body<f32>(one_cube(64), 256, [](Slice<f32> a) {
    const Shared<Vector<f32>> shared(1, 4);
    cube_if (unit_pos() == 63) shared[0] = 7;
    a.as<f32>(4)[unit_pos()] = uniform_load(shared[0]);
  });
  CHECK_SAME(out, std::vector<f32>(256, 7));
}

TEST_CASE("sync_storage is a barrier for shared memory too") {
  const auto out = run_body<u32>(one_cube(64), 64, [](Slice<u32> a) {
    const Shared<u16> values(64);
    values[unit_pos()] = 0;
    sync_cube();
    values[unit_pos()] = cast<u16>(unit_pos());
    sync_storage();
    a[unit_pos()] = values[63 - unit_pos()];
  });
  CHECK_SAME(out, tabulate<u32>(64, [](std::size_t u) { return 63 - u; }));
}

TEST_CASE("sync_storage hands results to the last cube") {
  CHECK_SAME((run<last_cube_sums, u32>({CubeCount{32}, CubeDim{32}}, 32, device().empty<u32>(32),
                                       device().zeros<u32>(1))),
             tabulate<u32>(32, [](std::size_t u) { return 1024 * u + 528; }));
}

TEST_CASE("barriers stand under uniform flags in nested loops") {
  const auto kernel = [](Slice<u32> out, Slice<const bool> flags, Comptime<bool> literal) {
    Var<u32> count = 0;
    cube_for (i, range(0, 2)) {
      cube_for (j, range(0, 2)) {
        cube_if (literal ? i == 0 : flags[i]) sync_cube();
        cube_if (literal ? j == 0 : flags[j]) sync_cube();
        ++count;
      }
    }
    out[unit_pos()] = count;
  };
  for (const bool literal : {true, false}) {
    CHECK_SAME((run<kernel, u32>(one_cube(70), 70, device().upload({true, false}), literal)),
               std::vector<u32>(70, 4));
  }
}

TEST_CASE("cubes do not share their shared memory") {
  const auto out = run_body<u32>({CubeCount{64}, CubeDim{2}}, 128, [](Slice<u32> a) {
    const Shared<u32> ids(2);
    ids[unit_pos()] = cast<u32>(cube_pos());
    sync_cube();
    a[absolute_pos()] = ids[1 - unit_pos()];
  });
  CHECK_SAME(out, tabulate<u32>(128, [](std::size_t i) { return i / 2; }));
}

TEST_CASE("values and arrays survive barriers, in cubes of any size") {
  for (const std::size_t units : {1U, 5U, 100U, 1024U}) {
    CAPTURE(units);
    const auto in = tabulate<f32>(3 * units * 2, [](std::size_t i) { return i % 13; });
    const auto out = run<tree_sum, f32>({CubeCount{3}, CubeDim{units}}, 3 * units,
                                        device().upload(in).vectorized(2));
    std::array<f32, 3> sums{};
    for (std::size_t i = 0; i < in.size(); ++i) sums.at(i / 2 / units) += in[i];
    CHECK_SAME(out, tabulate<f32>(3 * units, [&](std::size_t i) {
                 return sums.at(i / units) - in[2 * i + 1] + in[2 * i];
               }));
  }
}

TEST_CASE("shared memory is packed by lifetime, up to all that the device has") {
  const u32 words = device().features().max_shared_bytes / 4;
  if (!on_vulkan()) CHECK(words * 4 > 48 * 1024);
  CHECK_SAME((run<two_large_tiles, u32>(one_cube(64), 64, words)),
             tabulate<u32>(64, [&](std::size_t u) { return 3 * (words - 1 - u); }));
  CHECK_REFUSED("use a smaller tile", run<two_large_tiles, u32>(one_cube(64), 64, words + 1));
}

TEST_CASE("values pass through barriers in loops and branches, even when they change places") {
  static constexpr u32 units = 70;
  const auto kernel = [](Slice<u32> out, Var<u32> iterations) {
    const Shared<u32> ring(units);
    Array<u32> own(2);
    Var<u32> a = unit_pos();
    Var<u32> b = 1000 + unit_pos() * unit_pos();
    Var<u32> shared_by_all;
    own[a % 2] = 7;
    cube_for (i, range(0, iterations)) {
      ring[unit_pos()] = a;
      sync_cube();
      shared_by_all += ring[i];
      cube_if (i % 2 == 0) {
        a = ring[(unit_pos() + 1) % units];
        sync_cube();
        cube_if (unit_pos() < 9 * i) ring[unit_pos()] = 0;
      }
      sync_cube();
      swap(a, b);
    }
    out[unit_pos()] = a + 3 * b + shared_by_all + ring[unit_pos()] + own[unit_pos() % 2];
  };
  std::vector<u32> a = iota<u32>(units);
  std::vector<u32> b = tabulate<u32>(units, [](std::size_t i) { return 1000 + i * i; });
  std::vector<u32> ring;
  u32 shared_by_all = 0;
  for (u32 i = 0; i < 5; ++i) {
    ring = a;
    shared_by_all += ring[i];
    if (i % 2 == 0) {
      std::ranges::rotate(a, a.begin() + 1);
      std::fill_n(ring.begin(), 9 * i, 0);
    }
    a.swap(b);
  }
  CHECK_SAME((run<kernel, u32>(one_cube(units), units, 5)),
             tabulate<u32>(units, [&](std::size_t i) {
               return a[i] + 3 * b[i] + shared_by_all + ring[i] + 7;
             }));
}
