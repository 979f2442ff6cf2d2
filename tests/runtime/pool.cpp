// Pooled and pinned memory.

#include "support/test.hpp"

using namespace test;

namespace {

/// Takes a while on any device, and only then writes.
void write_late(Slice<u32> out, Var<u32> value, Var<u32> iterations) {
  Var<u32> x = value;
  cube_for (i, range(0, iterations)) x = x * x | i;
  out[absolute_pos()] = select(x == 0xFFFFFFFE, 0, value);
}

void give(const Stream& stream, const Buffer<u32>& out, u32 value, bool is_late) {
  launch<write_late>(stream, Grid::cover(out.size()), out, value,
                     is_late && !on_check() ? 60000 : 0);
}

u64 address_of(const Buffer<u32>& buffer) { return memory_of(buffer).address; }

} // namespace

TEST_CASE("the pool counts its memory, and gives it back") {
  constexpr std::size_t bytes = 1U << 20U;
  device().trim_memory();
  const MemoryUsage before = device().memory_usage();
  CHECK(before.spare_bytes == 0);
  {
    const Buffer<u8> part = device().empty<u8>(bytes).slice(0, 1);
    CHECK(device().memory_usage().used_bytes == before.used_bytes + bytes);
  }
  const MemoryUsage after = device().memory_usage();
  CHECK(after.used_bytes == before.used_bytes);
  CHECK(after.peak_bytes >= before.used_bytes + bytes);
  CHECK(after.spare_bytes == (on_check() ? 0 : bytes));
  device().trim_memory();
  CHECK(device().memory_usage().spare_bytes == 0);
}

TEST_CASE("spare memory of other sizes does not pile up") {
  for (std::size_t megabytes = 20; megabytes < 100; megabytes += 4)
    (void)device().empty<u8>(megabytes << 20U);
  CHECK(device().memory_usage().spare_bytes <= (256U + 96) << 20U);
}

TEST_CASE("a stream takes its dropped memory again at once, and another waits for that stream") {
  const Stream first = device().create_stream();
  const Stream second = device().create_stream();
  device().trim_memory();
  Buffer<u32> buffer = first.empty<u32>(256);
  const u64 address = address_of(buffer);
  give(first, buffer, 1, true);
  buffer = {};
  buffer = first.empty<u32>(256);
  if (!on_check()) CHECK(address_of(buffer) == address);
  give(second, buffer, 3, false);
  CHECK_SAME(buffer.read(), std::vector<u32>(256, 3));
}

TEST_CASE("streams past the 63rd are ordered too") {
  std::vector<Stream> streams;
  streams.reserve(70);
  while (streams.size() < 70) streams.push_back(device().create_stream());
  give(streams[68], streams[68].empty<u32>(256), 1, true);
  const Buffer<u32> buffer = streams[69].empty<u32>(256);
  give(streams[69], buffer, 3, false);
  CHECK_SAME(buffer.read(), std::vector<u32>(256, 3));
}

TEST_CASE("pinned buffers are copied in a stream's order, and kernels can take them") {
  const Stream stream = device().create_stream();
  for (const std::size_t size : {0U, 1000U, 300'000U}) {
    const PinnedBuffer<u32> in = device().pinned<u32>(size);
    const PinnedBuffer<u32> out = device().pinned<u32>(size);
    CHECK(std::ranges::count(out.values(), 0) == std::ssize(out.values()));
    std::ranges::copy(iota<u32>(size), in.values().begin());
    const Buffer<u32> middle = stream.empty<u32>(size);
    stream.copy(in, middle);
    stream.copy(middle, out);
    stream.record().sync();
    CHECK(std::ranges::equal(out.values(), iota<u32>(size)));
  }
  const PinnedBuffer<u32> written = device().pinned<u32>(256);
  give(stream, written, 5, true);
  give(stream, device().pinned<u32>(256), 6, true);
  stream.sync();
  CHECK(std::ranges::count(written.values(), 5) == 256);
  CHECK_SAME(written.slice(1, 3).read(), {5, 5});
  CHECK_REFUSED("out of memory", device().pinned<u64>(SIZE_MAX / 4));
}

TEST_CASE("a stream can wait for an event of another") {
  const Stream first = device().create_stream();
  const Stream second = device().create_stream();
  const Buffer<u32> buffer = device().zeros<u32>(256);
  give(first, buffer, 1, true);
  const Event written = first.record();
  second.wait_for(written);
  give(second, buffer, 3, false);
  second.sync();
  CHECK(written.is_reached());
  CHECK_SAME(buffer.read(), std::vector<u32>(256, 3));
}
