#include "support/test.hpp"

#include <filesystem>
#include <fstream>

using namespace test;

namespace {

void increment(Slice<i32> x, Comptime<u32> kind) {
  if (kind == 0U) Shared<i32>(1 << 24)[0] = 1;
  cube_assert(Var<u32>(kind) != 1, "this candidate fails");
  x[absolute_pos()] += 1;
}

/// Points the cache at a new folder.
class CacheFolder {
public:
  CacheFolder() { setenv("CUBE_CACHE", path.c_str(), 1); } // NOLINT(concurrency-mt-unsafe)
  ~CacheFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
    setenv("CUBE_CACHE", "off", 1); // NOLINT(concurrency-mt-unsafe)
  }
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("cube-test-" + std::to_string(getpid()));
};

} // namespace

TEST_CASE("tuning runs an in-place kernel many times, and has the effect of one") {
  const CacheFolder folder;
  const Buffer<i32> x = device().upload(iota<i32>(8));
  const Buffer<i32> copy = device().zeros<i32>(8);
  int runs = 0;
  const auto tuned = [&](std::size_t size) {
    return autotune(device(), "increment", {size}, std::vector<u32>{0, 1, 2, 3}, [&](u32 kind) {
      ++runs;
      launch<increment>(device(), one_cube(2), x.slice(0, 2), kind);
      launch<increment>(device(), one_cube(8), x, kind);
      const Buffer<i32> between = device().stream().empty<i32>(8);
      device().stream().copy(x, between);
      device().stream().copy(between, copy);
    });
  };
  const u32 winner = tuned(100);
  CHECK(winner >= 2);
  CHECK(runs > 4);
  CHECK_SAME(x.read(), {2, 3, 3, 4, 5, 6, 7, 8});
  CHECK_SAME(copy.read(), x.read());

  runs = 0;
  CHECK(tuned(128) == winner);
  CHECK(runs == 1);
  tuned(129);
  CHECK(runs > 5);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path / "tuning-1"), {}) == 2);
}

TEST_CASE("tuning without a candidate that works says why, and changes nothing") {
  const CacheFolder folder;
  const Buffer<i32> x = device().zeros<i32>(1);
  const auto run = [&](u32 kind) {
    launch<increment>(device(), one_cube(), x, 2);
    launch<increment>(device(), one_cube(), x, kind);
  };
  CHECK_REFUSED("the first says: kernel",
                autotune(device(), "hopeless", {}, std::vector<u32>{0, 1}, run));
  CHECK_SAME(x.read(), {0});
  CHECK_REFUSED("no candidate", autotune(device(), "hopeless", {}, std::vector<u32>{}, run));
}

TEST_CASE("where a tuned winner fails, another candidate runs, and only that one counts") {
  const CacheFolder folder;
  // The second candidate is slow, and the first fails on an odd size, halfway through.
  const auto tuned = [&](const Buffer<i32>& x) {
    return autotune(device(), "misfit", {x.size()}, std::vector<u32>{2, 1}, [&](u32 width) {
      launch<increment>(device(), one_cube(x.size()), x, 2);
      (void)x.vectorized(width);
      for (u32 i = 0; i < (2 - width) * 200; ++i) fill(device(), device().empty<i32>(8), 0);
      launch<increment>(device(), one_cube(x.size()), x, 2);
    });
  };
  for (const std::size_t size : {8U, 7U, 7U, 5U, 8U}) {
    const Buffer<i32> x = device().zeros<i32>(size);
    const u32 winner = tuned(x);
    CHECK(size % winner == 0);
    CHECK_SAME(x.read(), std::vector(size, 2));
  }
}

TEST_CASE("scratch memory is lent to one holder at a time") {
  const Stream stream = device().create_stream();
  const Buffer<i32> first = stream.empty<i32>(100);
  for (i32 round = 0; round < 3; ++round) {
    const Buffer<i32> second = stream.empty<i32>(50U << static_cast<u32>(round));
    CHECK_FALSE(second.overlaps(first));
    fill(stream, first, 7);
    fill(stream, second, round);
    CHECK_SAME(second.read(), std::vector<i32>(second.size(), round));
  }
  CHECK_SAME(first.read(), std::vector<i32>(100, 7));
}
