// Batches, events, pooled memory and long argument lists.

#include "support/test.hpp"

using namespace test;

namespace {

void add(Slice<u32> data, Var<u32> amount) {
  cube_if (absolute_pos() < data.len()) data[absolute_pos()] += amount;
}

void sum_all(Slice<u64> out, std::vector<Slice<const u8>> buffers, std::vector<Var<u64>> wide,
             std::vector<Var<i8>> narrow) {
  for (const auto& buffer : buffers) out[0] += buffer[buffer.len() - 1];
  for (const auto& x : wide) out[1] += x;
  for (const auto& x : narrow) out[2] += cast<u64>(x);
}

} // namespace

TEST_CASE("thousands of launches run in order") {
  const auto data = device().zeros<u32>(100);
  const auto step = [](Slice<u32> a, Var<u32> n) { a[unit_pos()] = a[unit_pos()] * 3 + n; };
  u32 wanted = 0;
  for (u32 n = 0; n < 3000; ++n) {
    launch<step>(device(), one_cube(100), data, n);
    wanted = wanted * 3 + n;
  }
  CHECK_SAME(data.read(), std::vector<u32>(100, wanted));
}

TEST_CASE("streams hand a buffer back and forth") {
  const std::array streams{device().create_stream(), device().create_stream(), device().stream()};
  const auto data = device().zeros<u32>(1000);
  const auto copy = device().empty<u32>(1000);
  for (u32 round = 1; round <= 60; ++round) {
    const Stream& stream = streams.at(round % 3);
    stream.wait_for(streams.at((round - 1) % 3));
    launch<add>(stream, Grid::cover(1000), data, round);
    stream.copy(data, copy);
  }
  CHECK_SAME(copy.read(), std::vector<u32>(1000, 60 * 61 / 2));
}

TEST_CASE("events time the work between them") {
  const Stream stream = device().create_stream();
  const auto data = device().zeros<u32>(20000);
  const Event start = stream.record();
  launch<add>(stream, Grid::cover(data.size()), data, 5);
  const Event end = stream.record();
  CHECK(end.seconds_since(start) > 0);
  CHECK(start.seconds_since(start) == 0);
  CHECK_SAME(data.read(), std::vector<u32>(data.size(), 5));
  CHECK_REFUSED("cannot be timed from",
                end.seconds_since(Device::open("check:2").stream().record()));
}

TEST_CASE("a kernel takes hundreds of arguments, which change from launch to launch") {
  for (const std::size_t count : {3U, 4U, 120U}) {
    std::vector<Buffer<u8>> buffers;
    buffers.reserve(count);
    for (std::size_t i = 0; i < count; ++i) buffers.push_back(device().upload(iota<u8>(i + 1)));
    const auto out = device().zeros<u64>(3);
    for (const u64 factor : {u64{1}, u64{1} << 40U}) {
      launch<sum_all>(device(), one_cube(), out, buffers,
                      tabulate<u64>(count, [&](std::size_t i) { return i * factor; }),
                      std::vector<i8>(count, -1));
    }
    const u64 sum = count * (count - 1) / 2;
    CHECK_SAME(out.read(), {2 * sum, sum + (sum << 40U), 0 - 2 * count});
  }
}

TEST_CASE("memory that is dropped during work is used again only afterwards") {
  std::mt19937 random(1);
  const Stream other = device().create_stream();
  std::vector<std::pair<Buffer<u32>, u32>> live;
  for (u32 round = 0; round < 200; ++round) {
    const Buffer<u32> fresh = device().upload(std::vector<u32>(1 + random() % 3000, round));
    launch<add>(round % 2 == 0 ? other : device().stream(), Grid::cover(fresh.size()), fresh, 1);
    live.emplace_back(fresh, round + 1);
    if (random() % 3 != 0)
      live.erase(live.begin() + static_cast<std::ptrdiff_t>(random() % live.size()));
  }
  for (const auto& [buffer, value] : live)
    CHECK_SAME(buffer.read(), std::vector<u32>(buffer.size(), value));
}

TEST_CASE("large buffers travel whole, and their memory comes back") {
  const auto values = random_bits<u64>(5'000'001, 7);
  const Buffer<u64> buffer = device().upload(values);
  CHECK(buffer.read() == values);
  for (const std::size_t start : {2U, 3U}) {
    const Buffer<u64> copy = device().empty<u64>(values.size() - start);
    device().stream().copy(buffer.slice(start, values.size()), copy);
    CHECK(std::equal(values.begin() + static_cast<std::ptrdiff_t>(start), values.end(),
                     copy.read().begin()));
  }
  // Far more in all than a device has.
  for (int i = 0; i < (on_check() ? 1 : 300); ++i) (void)device().empty<u8>(std::size_t{1} << 30U);
  CHECK(buffer.slice(5'000'000, 5'000'001).read()[0] == values.back());
}

TEST_CASE("a long loop runs to its end, or the launch fails") {
  const auto kernel = [](Slice<u32> out, Var<u32> iterations) {
    Var<u32> x = 1;
    cube_for (i, range(0, iterations)) x = x * x + i;
    out[0] = x;
  };
  const auto wanted = [](u32 iterations) {
    u32 x = 1;
    for (u32 i = 0; i < iterations; ++i) x = x * x + i;
    return std::vector{x};
  };
  try {
    const std::vector<u32> got = run<kernel, u32>(one_cube(), 1, 70000);
    CHECK_SAME(got, wanted(70000));
  } catch (const Error& error) {
    CHECK_CONTAINS(device().model(), "llvmpipe");
    CHECK_CONTAINS(error.what(), "stops a unit's loops after 65535 iterations");
  }
  CHECK_SAME((run<kernel, u32>(one_cube(), 1, 65000)), wanted(65000));
}
