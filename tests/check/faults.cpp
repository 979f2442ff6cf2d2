// What the check device finds. These tests open it themselves.

#include "support/test.hpp"

using namespace test;

namespace {

int other_line = 0;

/// Marks the next line as the earlier of two that race.
void other(std::source_location where = std::source_location::current()) {
  other_line = static_cast<int>(where.line()) + 1;
}

template <class Body>
std::string finding(Body /*body*/, const Grid& grid = {CubeCount{2}, CubeDim{64}},
                    const char* name = "check") {
  const Device check = Device::open(name);
  return refusal(
      [&] { launch<Body{}>(check, grid, check.zeros<u32>(128), check.empty<u32>(128)); });
}

template <class Body>
void check_found(const std::string& what, const std::string& where, Body body) {
  other_line = 0;
  const std::string message = finding(body);
  CHECK_CONTAINS(message, "faults.cpp:" + std::to_string(marked_line) + "): " + what);
  CHECK_CONTAINS(message, ", in " + where);
  if (other_line != 0)
    CHECK_CONTAINS(message, "faults.cpp:" + std::to_string(other_line) + " by cube");
}

using Words = Slice<u32>;

template <bool Release, bool Acquire>
void hand_off(Words a, Words fresh) {
  cube_if (unit_pos() == 5) fresh[cube_pos()] = 1;
  Release ? sync_storage() : sync_cube();
  cube_if (unit_pos() == 0) a[1 + cube_pos()] = a.as<Atomic<u32>>()[0].fetch_add(1);
  Acquire ? sync_storage() : sync_cube();
  cube_if (a[1 + cube_pos()] == 1 && unit_pos() == 9) a[9] = fresh[0];
}

void named(Words a) { a[a.len()] = 1; }

} // namespace

TEST_CASE("check finds an access out of bounds") {
  check_found("out of bounds: a write at index 128, where the length is 128", "cube 1, unit 63",
              [](Words a, Words) { here(), a[absolute_pos() + 1] = 1; });
  check_found("out of bounds: a read at index -1", "cube 0, unit 0", [](Words a, Words) {
    here(), a[unit_pos()] = Shared<u32>(64)[cast<i32>(unit_pos()) - 1];
  });
  check_found("out of bounds: a write at index 4", "cube 0, unit 4",
              [](Words, Words) { here(), Array<u32>(4).unchecked()[unit_pos()] = 1; });
  const Device check = Device::open("check");
  CHECK_REFUSED("kernel named (", launch_unchecked<named>(check, one_cube(), check.zeros<u32>(1)));
}

TEST_CASE("check finds a read of uninitialized memory") {
  check_found("a read of uninitialized memory", "cube 0, unit 0",
              [](Words a, Words fresh) { here(), a[absolute_pos()] = fresh[0]; });
  check_found("a read of uninitialized memory", "cube 1, unit 0", [](Words a, Words) {
    const Shared<u32> shared(64);
    cube_if (cube_pos() == 0) shared[unit_pos()] = 1;
    here(), a[absolute_pos()] = shared[unit_pos()];
  });
  check_found("a read of uninitialized memory", "cube 0, unit 0", [](Words a, Words) {
    cube_for (i, range(0, 2)) {
      const Array<u32> local(1);
      cube_if (i == 0) local[0] = 1;
      here(), a[absolute_pos()] = local[0];
    }
  });
}

TEST_CASE("check finds a race, and names both lines") {
  check_found("a data race in shared memory: nothing orders the write", "cube 0, unit 0",
              [](Words a, Words) {
                const Shared<u32> shared(64);
                other();
                shared[unit_pos()] = 1;
                here(), a[absolute_pos()] = shared[63 - unit_pos()];
              });
  check_found("a data race in buffer memory: nothing orders the read", "cube 0, unit 63",
              [](Words a, Words fresh) {
                other();
                fresh[absolute_pos()] = a[0];
                cube_if (unit_pos() == 63) here(), a[0] = 1;
              });
  check_found("a data race in buffer memory", "cube 1, unit 0", [](Words a, Words) {
    sync_cube();
    here(), a[unit_pos()] = 1;
    sync_cube();
  });
  check_found("a data race in buffer memory: nothing orders the atomic", "cube 0, unit 0",
              [](Words a, Words fresh) {
                other();
                a.as<Atomic<u32>>()[0].fetch_add(1);
                here(), fresh[absolute_pos()] = a[0];
              });
}

TEST_CASE("what a plane's barrier orders depends on the plane's width") {
  const auto swap_halves = [](Words a, Words fresh) {
    fresh[unit_pos()] = 1;
    sync_plane();
    a[unit_pos()] = fresh[unit_pos() ^ 8];
  };
  CHECK(finding(swap_halves, one_cube(64), "check:16") == "nothing was refused");
  CHECK_CONTAINS(finding(swap_halves, one_cube(64), "check:8"), "a data race");
  CHECK_REFUSED("a power of 2 up to 64", Device::open("check:3"));
}

TEST_CASE("a hand-off between cubes needs sync_storage on both sides") {
  CHECK(finding([](Words a, Words fresh) { hand_off<true, true>(a, fresh); }) ==
        "nothing was refused");
  CHECK_CONTAINS(finding([](Words a, Words fresh) { hand_off<false, true>(a, fresh); }),
                 "a data race");
  CHECK_CONTAINS(finding([](Words a, Words fresh) { hand_off<true, false>(a, fresh); }),
                 "a data race");
}

TEST_CASE("check finds a barrier that units disagree on") {
  check_found("units disagree on a barrier", "cube 0, unit 16", [](Words, Words) {
    cube_if (unit_pos() < 16) here(), sync_cube();
  });
  check_found("units disagree on a barrier", "cube 0, unit 0", [](Words, Words) {
    cube_if (unit_pos() % 2 == 1) {
      here(), sync_cube();
    } cube_else {
      sync_cube();
    }
  });
  check_found("units disagree on a barrier", "cube 0, unit 0", [](Words, Words) {
    cube_for (i, range(0, 1 + unit_pos() / 32)) here(), sync_cube();
  });
}

TEST_CASE("check finds a shuffle from an inactive unit") {
  check_found("a shuffle from an inactive unit: unit 10", "cube 0, unit 9", [](Words a, Words) {
    cube_if (unit_pos() < 10) here(), a[absolute_pos()] = plane_shuffle_down(unit_pos(), 1);
  });
}

TEST_CASE("check finds code that depends on host state outside the kernel's key") {
  static u32 scale = 2;
  const auto kernel = [](Words a) { here(), a[0] = unit_pos() + scale; };
  const Device check = Device::open("check");
  const auto out = check.zeros<u32>(1);
  scale = 2;
  launch<kernel>(check, one_cube(), out);
  launch<kernel>(check, one_cube(), out);
  CHECK_SAME(out.read(), {2});
  scale = 3;
  const std::string message = refusal([&] { launch<kernel>(check, one_cube(), out); });
  CHECK_CONTAINS(message, "faults.cpp:" + std::to_string(marked_line) +
                              "): the code here differs from one trace to the next");
}

TEST_CASE("check names a loop that waits for another unit or a later cube") {
  const Device check = Device::open("check");
  const auto spin_lock = [](Slice<Atomic<u32>> lock, Slice<u32> total) {
    Var<u32> tries;
    here(1);
    cube_while (lock[0].compare_exchange(0, 1) != 0) ++tries;
    total[0] += tries;
    lock[0].store(0);
  };
  const std::string message = refusal(
      [&] { launch<spin_lock>(check, one_cube(2), check.zeros<u32>(1), check.zeros<u32>(1)); });
  CHECK_CONTAINS(message, "faults.cpp:" + std::to_string(marked_line) + "): this loop never ends");

  const auto semaphore = [](Slice<Atomic<u32>> users) {
    Var<u32> pause = 1;
    cube_while (users[0].fetch_add(1) != 0) {
      users[0].fetch_sub(1);
      cube_for (i, range(pause)) (void)users[1].load();
      pause = pause % 5 + 1;
    }
  };
  CHECK_REFUSED("never ends", launch<semaphore>(check, one_cube(2), check.zeros<u32>(2)));
  const auto last_first = [](Slice<Atomic<u32>> flag) {
    cube_if (cube_pos() == 1) flag[0].store(1);
    cube_while (flag[0].load() == 0) {
    }
  };
  CHECK_REFUSED("never ends",
                launch<last_first>(check, {CubeCount{2}, CubeDim{1}}, check.zeros<u32>(1)));

  // These go on only through memory, or only through a variable that feeds another.
  const auto long_loops = [](Slice<u32> count) {
    cube_while (count[0] < 1000) count[0] += 1;
    Var<u32> fine;
    Var<u32> coarse;
    cube_while (coarse == 0) coarse = ++fine / 1000;
    count[0] += coarse;
  };
  const Buffer<u32> count = check.zeros<u32>(1);
  launch<long_loops>(check, one_cube(), count);
  CHECK_SAME(count.read(), {1001});
}
