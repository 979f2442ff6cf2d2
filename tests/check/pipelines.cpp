// Bugs in pipelines of TMA copies and `mma_async`, each planted in one kernel that is right
// without it. These tests open the check device themselves.

#include "support/test.hpp"

using namespace test;

namespace {

enum class Bug : u8 {
  none,
  no_wait,
  early_release,
  no_release_wait,
  stale_phase,
  wrong_first_phase,
  few_bytes,
  many_bytes,
  no_bytes,
  early_accumulator,
  unfenced_read,
  unfenced_write,
  early_reuse,
  no_copy_wait,
  extra_copy,
  missing_arrival,
  lone_plane,
  part_of_plane,
  misaligned,
};

constexpr u32 stages = 2;
constexpr u32 steps = 5;
constexpr u32 side = 64;

/// The line that the finding must name, if the bug is one of these.
void blamed(Bug bug, std::initializer_list<Bug> bugs,
            std::source_location where = std::source_location::current()) {
  if (std::ranges::find(bugs, bug) != bugs.end()) here(1, where);
}

struct Stages {
  Tiles<f16> tiles{stages, side, side};
  Barriers full{stages, 1};
  Barriers free{stages, 4};
};

void produce(const Stages& ring, const TensorMap<const f16>& a, Bug bug) {
  using enum Bug;
  const u32 bytes = ring.tiles[0].size_bytes();
  cube_for (k, range<u32>(0, steps + (bug == extra_copy ? 1 : 0))) {
    const Barrier full = ring.full[k % stages];
    if (bug != no_release_wait) {
      blamed(bug, {wrong_first_phase, missing_arrival});
      ring.free[k % stages].wait(k / stages - (bug == wrong_first_phase ? 0 : 1));
    }
    if (bug != no_bytes) {
      blamed(bug, {few_bytes, many_bytes});
      full.expect_bytes(bug == few_bytes ? bytes / 2 : bug == many_bytes ? 2 * bytes : bytes);
    }
    full.arrive();
    blamed(bug, {early_release, no_release_wait, unfenced_read, extra_copy, misaligned});
    copy_async(a, {0, k * side + (bug == misaligned ? 4 : 0)}, ring.tiles[k % stages], full);
  }
}

Matrix<f32> consume(const Stages& ring, Bug bug) {
  using enum Bug;
  Matrix<f32> sums(MatrixUse::sums, 16, side);
  cube_for (k, range<u32>(0, steps)) {
    const Tile<f16> tile = ring.tiles[k % stages];
    const auto release = [&] {
      sync_plane();
      cube_if (unit_pos_plane() == 0 && (plane_pos_role() != 3 || bug != missing_arrival))
        ring.free[k % stages].arrive();
    };
    if (bug != no_wait) ring.full[k % stages].wait(bug == stale_phase ? k * 0 : k / stages);
    Matrix<f16> left(MatrixUse::left, 16, side);
    blamed(bug, {no_wait});
    left.load(tile.part(16, side, plane_pos_role()));
    if (bug != unfenced_read) publish_tiles();
    cube_if (unit_pos_plane() != 9 || bug != part_of_plane) {
      blamed(bug, {part_of_plane});
      mma_async(left, tile.transposed(), sums);
    }
    if (bug == early_release) release();
    blamed(bug, {early_accumulator});
    if (bug == early_accumulator) sums.set(0, sums.get(0) * 2);
    mma_wait(sums);
    if (bug != early_release) release();
  }
  if (bug != lone_plane) return sums;
  blamed(bug, {lone_plane});
  cube_if (plane_pos_role() == 0) mma_async(ring.tiles[0], ring.tiles[0], sums);
  mma_wait(sums);
  return sums;
}

/// Writes `a` times its transpose twice, one below the other.
void gram(TensorMap<const f16> a, TensorMap<f32> c, Comptime<Bug> bug) {
  using enum Bug;
  const Stages ring;
  const Tile<f32> out(side, side);
  cube_role (4, 40)
    cube_if (unit_pos_role() == 0) produce(ring, a, bug);
  cube_role (4, 232) {
    const Matrix<f32> sums = consume(ring, bug);
    for (const u32 top : {0U, side}) {
      blamed(bug, {early_reuse});
      sums.store(out.part(16, side, plane_pos_role()));
      if (bug != unfenced_write) publish_tiles();
      sync_role();
      blamed(bug, {unfenced_write, no_copy_wait});
      cube_if (unit_pos_role() == 0) copy_async(out, c, {top, 0});
      if (bug != (top == 0 ? early_reuse : no_copy_wait)) copy_wait();
      sync_role();
    }
  }
}

std::vector<f16> input() {
  return tabulate<f16>(std::size_t{side} * side * steps,
                       [](std::size_t i) { return static_cast<f32>(i * 7 % 11) - 5; });
}

std::vector<f32> run_gram(const Device& on, Bug bug) {
  const TensorBuffer a(on.upload(input()), {side, std::size_t{side} * steps});
  const TensorBuffer c(on.zeros<f32>(std::size_t{2} * side * side), {std::size_t{2} * side, side});
  launch<gram>(on, one_cube(256), tensor_map(a, side, side), tensor_map(c, side, side), bug);
  return c.buffer().read();
}

void check_found(Bug bug, const std::string& what) {
  const std::string message = refusal([&] { run_gram(Device::open("check"), bug); });
  CHECK_CONTAINS(message, "pipelines.cpp:" + std::to_string(marked_line) + "): " + what);
}

template <class Body>
void check_found(const Grid& grid, const std::string& what, Body /*body*/) {
  const Device check = Device::open("check");
  const std::string message = refusal([&] { launch<Body{}>(check, grid, check.zeros<u32>(64)); });
  CHECK_CONTAINS(message, "pipelines.cpp:" + std::to_string(marked_line) + "): " + what);
}

} // namespace

TEST_CASE("a pipeline without a bug gives its matmul") {
  if (!HAS(async_mma)) return;
  const std::vector<f16> a = input();
  constexpr std::size_t k = std::size_t{side} * steps;
  CHECK_SAME(run_gram(device(), Bug::none),
             tabulate<f32>(std::size_t{2} * side * side, [&](std::size_t i) {
               f32 sum = 0;
               for (std::size_t j = 0; j < k; ++j)
                 sum += static_cast<f32>(a[i / side % side * k + j]) *
                        static_cast<f32>(a[i % side * k + j]);
               return sum;
             }));
}

TEST_CASE("check finds a tile that is read too early or overwritten too early") {
  check_found(Bug::no_wait, "a tile is read before its copy has landed");
  check_found(Bug::early_release,
              "a tile is overwritten while in use: no mma_wait for the mma_async");
  check_found(Bug::no_release_wait, "a tile is overwritten before its copy has landed");
  check_found(Bug::early_reuse, "a tile is overwritten while in use: no copy_wait for the copy");
}

TEST_CASE("check finds a missing fence") {
  check_found(Bug::unfenced_read, "a missing fence: no publish_tiles() orders the read");
  check_found(Bug::unfenced_write, "a missing fence: no publish_tiles() orders the write");
}

TEST_CASE("check finds a wrong byte count") {
  check_found(Bug::few_bytes,
              "a wrong byte count: phase 0 has had 1 of 1 arrivals, and 8192 of 4096 bytes");
  check_found(Bug::many_bytes,
              "a wrong byte count: phase 0 has had 1 of 1 arrivals, and 8192 of 16384 bytes");
  CHECK_REFUSED("the byte count", run_gram(Device::open("check"), Bug::no_bytes));
}

TEST_CASE("check finds a wrong phase, and a deadlock") {
  check_found(Bug::wrong_first_phase,
              "a deadlock: this waits for phase 0 of a barrier whose phase 0 has had 0 of 4");
  check_found(Bug::missing_arrival,
              "a deadlock: this waits for phase 0 of a barrier whose phase 0 has had 3 of 4");
  CHECK_REFUSED("waits for phase 0 of a barrier whose phase 2 has had",
                run_gram(Device::open("check"), Bug::stale_phase));
  check_found(one_cube(64), "a wrong phase: this returns after phase 1", [](Slice<u32>) {
    const Barrier barrier(1);
    cube_if (unit_pos() == 0)
      cube_for (i, range<u32>(0, 2)) barrier.arrive();
    cube_if (unit_pos() == 32) here(), barrier.wait(1);
  });
}

TEST_CASE("check finds an accumulator that is touched before its wait") {
  check_found(Bug::early_accumulator, "an accumulator is touched before its wait");
}

TEST_CASE("check finds work that outlives its cube") {
  check_found(Bug::no_copy_wait, "the cube may end before this copy has read its tile");
  check_found(Bug::extra_copy, "the cube may end before this copy has landed");
  check_found({CubeCount{2}, CubeDim{32}, 2}, "the other cube may have ended", [](Slice<u32>) {
    const Barrier barrier(1);
    cube_if (unit_pos() == 0) here(), barrier.arrive_at(1 - cube_pos_cluster());
  });
}

TEST_CASE("check finds what the hardware cannot do") {
  check_found(Bug::lone_plane, "mma_async needs a whole warpgroup");
  check_found(Bug::part_of_plane, "only a part of the plane is here");
  check_found(Bug::misaligned, "a misaligned copy: it starts at byte 8 of a row");
  check_found(one_cube(64), "units disagree on a barrier", [](Slice<u32>) {
    cube_role (2)
      cube_if (plane_pos_role() == 0) here(), sync_role();
  });
}

TEST_CASE("an arrival orders only what precedes its own unit") {
  check_found(one_cube(64), "a data race in buffer memory", [](Slice<u32> a) {
    const Barrier barrier(1);
    cube_if (plane_pos() == 0) a[unit_pos()] = 1;
    cube_if (unit_pos() == 0) barrier.arrive();
    barrier.wait(0);
    cube_if (unit_pos() == 32) here(), a[1] = 2;
  });
}

TEST_CASE("check follows order through arrivals, planes and clusters") {
  const auto relay = [](Slice<u32> a) {
    const Barrier barrier(1);
    cube_if (cube_pos() == 0 && plane_pos() == 1) {
      a[unit_pos_plane()] = unit_pos_plane();
      sync_plane();
      cube_if (unit_pos_plane() == 5) barrier.arrive_at(1);
    }
    cube_if (cube_pos() == 1) {
      cube_if (unit_pos() == 0) barrier.wait(0);
      sync_cube();
      cube_if (plane_pos() == 1) a[unit_pos()] = a[63 - unit_pos()];
    }
    sync_cluster();
  };
  if (!HAS(clusters)) return;
  CHECK_SAME(run_body<u32>({CubeCount{2}, CubeDim{64}, 2}, 64, relay),
             tabulate<u32>(64, [](std::size_t i) { return std::min(i, 63 - i); }));
}
