#include "support/test.hpp"

using namespace test;

namespace {

/// Runs `body` on the buffer's cells, or on a copy of them in shared memory.
template <class T, class Body>
void in_memory(Slice<Atomic<T>> cells, Slice<T> olds, Comptime<bool> shared) {
  if (!shared) return Body{}(cells, olds);
  const Shared<Atomic<T>> copy(8);
  cube_for (i, range(unit_pos(), cells.len(), cube_dim())) copy[i].store(cells[i].load());
  sync_cube();
  Body{}(copy, olds);
  sync_cube();
  cube_for (i, range(unit_pos(), cells.len(), cube_dim())) cells[i].store(copy[i].load());
}

template <class T, class Body>
void check_cells(std::size_t units, const std::vector<T>& before, const std::vector<T>& after,
                 const std::vector<T>& sorted_olds, Body /*body*/) {
  for (const bool shared : {false, true}) {
    CAPTURE(shared);
    const auto cells = device().upload(before);
    const auto olds = device().zeros<T>(sorted_olds.size());
    launch<in_memory<T, Body>>(
        device(),
        shared ? one_cube(units) : Grid::cover(units, CubeDim{std::min<std::size_t>(units, 10)}),
        cells, olds, shared);
    CHECK_SAME(cells.read(), after);
    auto got = olds.read();
    if (units > 1) std::sort(got.begin(), got.end());
    CHECK_SAME(got, sorted_olds);
  }
}

} // namespace

TEST_CASE_TEMPLATE("each atomic gives the old value", T, i32, u32, i64, u64, f32, f64) {
  check_cells<T>(1, {5}, {4}, {5, 7, 10, 9, 3, 8, 8, 2},
                 [](const Slice<Atomic<T>>& cells, const Slice<T>& olds) {
                   auto& cell = cells[0];
                   olds[0] = cell.swap(7);
                   olds[1] = cell.fetch_add(3);
                   olds[2] = cell.fetch_sub(1);
                   olds[3] = cell.fetch_min(3);
                   olds[4] = cell.fetch_max(8);
                   olds[5] = cell.compare_exchange(1, 6);
                   olds[6] = cell.compare_exchange(8, 2);
                   olds[7] = cell.load();
                   cell.store(4);
                 });
}

TEST_CASE_TEMPLATE("no unit's update is lost", T, i32, u32, i64, u64, f32, f64) {
  constexpr T low = std::is_signed_v<T> ? T(-50) : T(0);
  check_cells<T>(300, {0, 900, 7, 7, 0}, {300, 300, low, low + 299, 600}, iota<T>(300),
                 [](const Slice<Atomic<T>>& cells, const Slice<T>& olds) {
                   const auto i = absolute_pos();
                   olds[i] = cells[0].fetch_add(1);
                   cells[1].fetch_sub(2);
                   cells[2].fetch_min(cast<T>(i) + T{low});
                   cells[3].fetch_max(cast<T>(i) + T{low});
                   cube_while (true) {
                     const Var<T> seen = cells[4].load();
                     cube_if (cells[4].compare_exchange(seen, seen + 2) == seen) cube_break;
                   }
                 });
}

TEST_CASE_TEMPLATE("atomics work on bits, and unsigned ones use the top bit", T, u32, u64) {
  static constexpr T most = Limits<T>::max();
  check_cells<T>(20, {most, 0, 1, 1, most}, {most << 20U, 0xFFFFF, 0xFFFFE, most, 1}, {},
                 [](const Slice<Atomic<T>>& cells, const Slice<T>&) {
                   const Var<T> bit = Var<T>(1) << absolute_pos();
                   cells[0].fetch_and(~bit);
                   cells[1].fetch_or(bit);
                   cells[2].fetch_xor(bit);
                   cells[3].fetch_max(most);
                   cells[4].fetch_min(bit);
                 });
}

TEST_CASE("a float atomic's min and max are the language's") {
  check_cells<f32>(1, {0.0F, test::nan, 1, -0.0F}, {-0.0F, 2, 1, -0.0F}, {},
                   [](const Slice<Atomic<f32>>& cells, const Slice<f32>&) {
                     cells[0].fetch_min(-0.0F);
                     cells[1].fetch_max(2);
                     cells[2].fetch_min(test::nan);
                     cells[3].compare_exchange(0.0F, 9);
                   });
}

TEST_CASE("a float atomic's sum keeps subnormals") {
  if (!HAS(subnormals)) return;
  static constexpr f32 tiny = 0x1p-140F;
  check_cells<f32>(1, {0, tiny, 0x1.8p-126F, tiny, -0.0F, 1, 0x1p-127F},
                   {tiny, tiny, 0x1p-127F, 1, 0, 1, 0x1.000002p-104F}, {},
                   [](const Slice<Atomic<f32>>& cells, const Slice<f32>&) {
                     cells[0].fetch_add(tiny);
                     cells[1].fetch_add(0);
                     cells[2].fetch_sub(0x1p-126F);
                     cells[3].fetch_add(1);
                     cells[4].fetch_add(0);
                     cells[5].fetch_add(tiny);
                     cells[6].fetch_add(0x1p-104F);
                   });
  check_cells<f32>(
      100, {0}, {100 * tiny}, {},
      [](const Slice<Atomic<f32>>& cells, const Slice<f32>&) { cells[0].fetch_add(tiny); });
}

TEST_CASE_TEMPLATE("atomics on 16-bit floats leave their neighbours alone", T, f16, bf16) {
  const auto all = [](const std::vector<int>& numbers) {
    return tabulate<T>(numbers.size(), [&](std::size_t i) { return numbers[i]; });
  };
  check_cells<T>(100, all({0, 250, 7, 7, 3, 1}), all({100, 50, -50, 49, 3, 4}), iota<T>(100),
                 [](const Slice<Atomic<T>>& cells, const Slice<T>& olds) {
                   const auto i = absolute_pos();
                   olds[i] = cells[0].fetch_add(1);
                   cells[1].fetch_sub(2);
                   cells[2].fetch_min(cast<T>(i) - 50);
                   cells[3].fetch_max(cast<T>(i) - 50);
                   cube_if (cells[5].compare_exchange(1, 2) == 1) cells[5].swap(4);
                 });
}

TEST_CASE("an atomic vector updates each lane") {
  const auto kernel = [](Slice<Atomic<Vector<f32>>> sums, Slice<u32> olds) {
    const Shared<Atomic<Vector<u32>>> most(1, 2);
    cube_if (unit_pos() == 0) most[0].store(3);
    sync_cube();
    sums[unit_pos() % 2].fetch_add({1, cast<f32>(unit_pos()), -2});
    most[0].fetch_max({unit_pos(), 1});
    sync_cube();
    cube_if (unit_pos() == 0) olds.as<u32>(2)[0] = most[0].swap(0);
  };
  const auto sums = device().zeros<f32>(6);
  const auto olds = device().zeros<u32>(2);
  launch<kernel>(device(), one_cube(10), sums.vectorized(3), olds);
  CHECK_SAME(sums.read(), {5, 20, -10, 5, 25, -10});
  CHECK_SAME(olds.read(), {9, 3});
  CHECK_REFUSED("width 3 updates an atomic of width 2",
                launch<kernel>(device(), one_cube(), sums.vectorized(2), olds));
}

TEST_CASE_TEMPLATE("a scatter's atomics that are out of bounds change nothing", T, i32, u64, f32) {
  if (!has(!on_check(), "accesses out of bounds")) return;
  const auto scatter = [](Slice<Atomic<T>> sums, Slice<const i32> places, Slice<const T> values) {
    sums[places[unit_pos()]].fetch_add(values[unit_pos()]);
  };
  const auto all = device().zeros<T>(5);
  launch<scatter>(device(), one_cube(6), all.slice(1, 4),
                  device().upload({2, -1, 0, 3, 2, 1 << 30}),
                  device().upload<T>({1, 2, 4, 8, 16, 32}));
  CHECK_SAME(all.read(), (std::vector<T>{0, 4, 0, 17, 0}));
}
