// Grids whose count is in memory, and copies between devices.

#include "support/test.hpp"

using namespace test;

namespace {

void set_count(Slice<u32> count, Slice<const u32> wanted) {
  count[unit_pos()] = wanted[unit_pos()];
}

void note_places(Slice<u32> out) {
  out[absolute_pos()] = cast<u32>(cube_pos_x() + 10 * cube_pos_y() + 100 * cube_pos_z() +
                                  1000 * cube_count() + 100000 * cube_count_y());
}

/// Some units leave before the barriers, and each cube uses its shared memory anew.
void sum_neighbours(Slice<u32> out) {
  const Shared<u32> shared(cube_dim());
  cube_if (unit_pos() > cube_pos() % cube_dim()) cube_terminate;
  shared[unit_pos()] = cast<u32>(absolute_pos());
  sync_cube();
  cube_if (unit_pos() != 0) cube_terminate;
  out[cube_pos()] = shared[0] + shared[cube_pos() % cube_dim()];
}

} // namespace

TEST_CASE("an indirect grid has the count that a kernel wrote, also in a graph") {
  const auto count = device().zeros<u32>(3);
  const auto wanted = device().zeros<u32>(3);
  const auto out = device().zeros<u32>(26);
  const Graph graph = device().stream().capture([&] {
    launch<set_count>(device(), one_cube(3), count, wanted);
    launch<note_places>(device(), IndirectGrid(count, CubeDim{2}), out);
  });
  wanted.write(std::array{7U, 0U, 4000000000U});
  device().stream().replay(graph);
  CHECK_SAME(out.read(), std::vector<u32>(26));
  wanted.write(std::array{2U, 3U, 2U});
  device().stream().replay(graph);
  CHECK_SAME(out.read(), tabulate<u32>(26, [](std::size_t i) {
               return i < 24 ? i / 2 % 2 + i / 4 % 3 * 10 + i / 12 * 100 + 312000 : 0;
             }));
}

TEST_CASE("an indirect grid may have more cubes than the device runs at once") {
  const u32 cubes = on_check() ? 100 : 20000;
  const auto out = device().zeros<u32>(cubes);
  launch<sum_neighbours>(device(), IndirectGrid(device().upload({cubes}), CubeDim{64}), out);
  CHECK_SAME(out.read(), tabulate<u32>(cubes, [](std::size_t i) { return i * 128 + i % 64; }));
}

TEST_CASE("a kernel may change the count of its own indirect grid") {
  const auto kernel = [](Slice<Atomic<u32>> count) { count[0].fetch_add(1); };
  const auto count = device().upload({3000U});
  launch<kernel>(device(), IndirectGrid(count, CubeDim{3}), count);
  CHECK_SAME(count.read(), {12000});
}

TEST_CASE("an indirect count that is too large or of the wrong size is an error") {
  const auto out = device().zeros<u32>(1);
  const auto with = [&](const std::vector<u32>& count) {
    launch<note_places>(device(), IndirectGrid(device().upload(count), CubeDim{2}), out);
    device().sync();
  };
  CHECK_REFUSED("fewer than 2^31 units", with({1U << 15U, 1U << 15U}));
  CHECK_REFUSED("fewer than 2^31 units", with({1U << 31U, 1U << 31U, 4}));
  CHECK_REFUSED("has 1 to 3 numbers, not 4", with({1, 1, 1, 1}));
  CHECK_SAME(out.read(), {0});
}

TEST_CASE("a copy goes between devices, after the work on both") {
  const Device other = Device::open(on_check() ? "cpu" : "check");
  const auto here = device().zeros<u32>(3);
  const auto there = other.zeros<u32>(3);
  launch<set_count>(device(), one_cube(3), here, device().upload({4U, 5U, 6U}));
  device().stream().copy(here, there);
  CHECK_SAME(there.read(), {4, 5, 6});
  device().stream().copy(there.slice(0, 1), here.slice(2, 3));
  CHECK_SAME(here.read(), {4, 5, 4});

  const std::vector<u64> many = iota<u64>(2'100'000);
  const auto large = other.empty<u64>(many.size());
  other.stream().copy(device().upload(many), large);
  CHECK_SAME(large.read(), many);
  CHECK_REFUSED("was given a buffer of", device().stream().copy(there, other.zeros<u32>(3)));
  CHECK_REFUSED("between devices cannot be captured",
                device().stream().capture([&] { device().stream().copy(here, there); }));
}
