// Streams that order themselves, and who hears of a failed assertion.

#include "support/test.hpp"

#include <atomic>
#include <thread>

using namespace test;

namespace {

/// Takes long enough that unordered work would pass it.
void slow_step(Slice<u32> to, Slice<const u32> from, Var<u32> rounds) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= to.len()) cube_terminate;
  Var<u32> x = from[i];
  cube_for (round, range(rounds)) x = x * x + 3 * x + round;
  to[i] = x + 1;
}

u32 stepped(u32 x, u32 rounds) {
  for (u32 round = 0; round < rounds; ++round) x = x * x + 3 * x + round;
  return x + 1;
}

u32 slow() { return on_check() ? 3 : 20000; }

void step(const Stream& stream, const Buffer<u32>& to, const Buffer<u32>& from, u32 rounds = 0) {
  launch<slow_step>(stream, Grid::cover(to.size(), CubeDim{32}), to, from, rounds);
}

void checked_write(Slice<u32> out, Var<u32> value) {
  cube_assert(value != 0, "no zeros");
  out[0] = value;
}

void fail_on(const Stream& stream, const Buffer<u32>& out) {
  launch<checked_write>(stream, one_cube(), out, 0);
}

/// `check` throws from the launch itself.
bool fails_later() { return has(!on_check(), "assertions that fail later"); }

} // namespace

TEST_CASE("random work on several streams gives what it gives on one") {
  constexpr std::size_t size = 256;
  std::mt19937 random(5);
  const std::array streams{device().stream(), device().create_stream(), device().create_stream()};
  std::vector<u32> wanted = random_bits<u32>(2 * size, 1);
  const Buffer<u32> all = device().upload(wanted);
  for (int round = 0; round < 150; ++round) {
    const std::size_t count = 1 + random() % 64;
    const std::size_t half = random() % 2;
    const std::size_t to = half * size + random() % (size - count);
    const std::size_t from = (1 - half) * size + random() % (size - count);
    const Stream& stream = streams.at(random() % streams.size());
    const Buffer<u32> target = all.slice(to, to + count);
    const Buffer<u32> source = all.slice(from, from + count);
    const u32 rounds = random() % 3 == 0 ? slow() : 0;
    const auto how = random() % 4;
    if (how == 0) stream.copy(source, target);
    if (how == 1) stream.replay(stream.capture([&] { step(stream, target, source, rounds); }));
    if (how > 1) step(stream, target, source, rounds);
    for (std::size_t i = 0; i < count; ++i)
      wanted[to + i] = how == 0 ? wanted[from + i] : stepped(wanted[from + i], rounds);
    if (random() % 16 == 0) streams.at(random() % streams.size()).sync();
    if (random() % 16 == 0) stream.wait_for(streams.at(random() % streams.size()).record());
  }
  CHECK_SAME(all.read(), wanted);
}

TEST_CASE("a stream is ordered after thousands of small writes") {
  const std::size_t count = on_check() ? 300 : 9000;
  const Buffer<u32> from = device().upload(iota<u32>(2 * count));
  const Buffer<u32> spread = device().zeros<u32>(2 * count);
  const Buffer<u32> last = device().zeros<u32>(1);
  const Stream other = device().create_stream();
  for (std::size_t i = 0; i < 2 * count; i += 2)
    step(device(), spread.slice(i, i + 1), from.slice(i, i + 1), i + 2 == 2 * count ? slow() : 0);
  other.copy(spread.slice(2 * count - 2, 2 * count - 1), last);
  CHECK_SAME(last.read(), {stepped(static_cast<u32>(2 * count - 2), slow())});
}

TEST_CASE("two borrows of the same bytes are ordered") {
  if (!has(!on_vulkan(), "borrowed memory")) return;
  const Buffer<u32> owned = device().zeros<u32>(32);
  const u32* const first = device().stream().pointer_to(owned);
  const Buffer<u32> out = device().zeros<u32>(32);
  const std::array streams{device().create_stream(), device().create_stream()};
  step(streams[0], owned, out, slow());
  const Buffer<u32> copy = device().empty<u32>(32);
  streams[1].copy(device().borrow<u32>(first, {32}).buffer(), copy);
  CHECK_SAME(copy.read(), std::vector(32, stepped(0, slow())));
}

TEST_CASE("work on other bytes, or that only reads, does not wait") {
  if (!has(device().name().starts_with("cuda"), "streams that run at once")) return;
  // The first kernel runs until the host lets it go, or gives up.
  const auto hold = [](Slice<u32> out, Slice<const u32> /*shared*/, Slice<Atomic<u32>> gate) {
    Var<u32> tries;
    cube_while (gate[0].load() == 0 && tries < 10'000'000) ++tries;
    out[0] = gate[0].load();
  };
  const Buffer<u32> both = device().zeros<u32>(2);
  const Buffer<u32> shared = device().upload({4U});
  const PinnedBuffer<u32> gate = device().pinned<u32>(1);
  const std::array streams{device().create_stream(), device().create_stream()};
  step(streams[1], both.slice(1, 2), shared);
  streams[1].sync();
  launch<hold>(streams[0], one_cube(), both.slice(0, 1), shared, gate);
  step(streams[1], both.slice(1, 2), shared);
  streams[1].sync();
  std::atomic_ref(gate.values()[0]).store(1);
  CHECK_SAME(both.read(), {1, 5});
}

TEST_CASE("a failed assertion reaches its own stream, and no other") {
  if (!fails_later()) return;
  const std::array streams{device().create_stream(), device().create_stream()};
  const std::array outs{device().zeros<u32>(1), device().zeros<u32>(1)};
  launch<checked_write>(streams[1], one_cube(), outs[1], 3);
  const Event before = streams[0].record();
  fail_on(streams[0], outs[0]);
  streams[1].sync();
  device().stream().sync();
  CHECK_SAME(outs[1].read(), {3});
  before.sync();
  CHECK_REFUSED("no zeros", streams[0].sync());
  streams[0].sync();
  device().sync();

  fail_on(streams[0], outs[0]);
  CHECK_REFUSED("no zeros", streams[0].record().sync());
  fail_on(streams[0], outs[0]);
  CHECK_REFUSED("no zeros", outs[0].read());
  fail_on(streams[0], outs[0]);
  CHECK_REFUSED("no zeros", device().sync());
  streams[0].sync();
}

TEST_CASE("another thread does not take a failed assertion away from its stream") {
  if (!fails_later()) return;
  const Stream stream = device().create_stream();
  const Buffer<u32> out = device().zeros<u32>(1);
  std::array<u32, 1> unwritten{};
  const auto elsewhere = [](const auto& work) {
    std::string said;
    std::jthread([&] { said = refusal(work); }).join();
    return said;
  };
  const Buffer<u32> apart = device().empty<u32>(12345).slice(12344, 12345);
  fail_on(stream, out);
  CHECK_CONTAINS(elsewhere([&] { apart.write(unwritten); }), "nothing was refused");
  CHECK_CONTAINS(elsewhere([] { device().sync(); }), "no zeros");
  CHECK_CONTAINS(elsewhere([] { device().sync(); }), "nothing was refused");
  CHECK_REFUSED("no zeros", stream.sync());
  device().sync();

  launch<checked_write>(stream, one_cube(), apart, 1);
  stream.sync();
  fail_on(stream, out);
  CHECK_CONTAINS(elsewhere([&] { apart.write(unwritten); }), "nothing was refused");
  CHECK_CONTAINS(elsewhere([&] { out.write(unwritten); }), "no zeros");
  CHECK_REFUSED("no zeros", stream.sync());

  std::jthread([&] { fail_on(device(), out); }).join();
  CHECK_REFUSED("no zeros", device().sync());
  CHECK_SAME(out.read(), {0});
}

TEST_CASE("a failed assertion reaches each stream that waits for it or uses its result") {
  if (!fails_later()) return;
  const std::array streams{device().create_stream(), device().create_stream(),
                           device().create_stream()};
  const std::array outs{device().zeros<u32>(1), device().zeros<u32>(1)};
  fail_on(streams[0], outs[0]);
  streams[1].copy(outs[0], outs[1]);
  streams[2].wait_for(streams[0]);
  CHECK_REFUSED("no zeros", outs[1].read());
  CHECK_REFUSED("no zeros", streams[0].sync());
  CHECK_REFUSED("no zeros", streams[2].sync());
  for (const Stream& stream : streams) stream.sync();
  CHECK_SAME(outs[1].read(), {0});
}

TEST_CASE("a failed assertion reaches the stream of a replay, and outlives its stream") {
  if (!fails_later()) return;
  const Buffer<u32> out = device().zeros<u32>(1);
  const Stream other = device().create_stream();
  other.replay(device().stream().capture([&] { fail_on(device(), out); }));
  device().stream().sync();
  CHECK_REFUSED("no zeros", other.sync());
  fail_on(device().create_stream(), out);
  CHECK_REFUSED("no zeros", out.read());
  device().sync();
}
