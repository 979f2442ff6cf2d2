// Capturing work, and replaying it.

#include "support/test.hpp"

using namespace test;

namespace {

void step(Slice<u32> x, Var<u32> added) { x[absolute_pos()] = 2 * x[absolute_pos()] + added; }

void give_step(const Stream& stream, const Buffer<u32>& x, u32 added) {
  launch<step>(stream, Grid{CubeCount{1}, CubeDim{x.size()}}, x, added);
}

} // namespace

TEST_CASE("a graph runs only when it is replayed, in order, on what its buffers hold then") {
  const Stream& stream = device();
  const Buffer<u32> x = device().upload({1U, 2U});
  const Buffer<u32> y = device().zeros<u32>(2);
  const Graph graph = stream.capture([&] {
    give_step(stream, x, 1);
    stream.copy(x, y);
    give_step(stream, y, 5);
  });
  CHECK_SAME(x.read(), {1, 2});
  stream.replay(graph);
  CHECK_SAME(y.read(), {11, 15});
  x.write(std::array{0U, 10U});
  const Stream other = device().create_stream();
  other.replay(other.capture([&] {
    other.replay(graph);
    other.replay(graph);
  }));
  CHECK_SAME(y.read(), {11, 91});
  stream.replay(stream.capture([] {}));
  CHECK_SAME(x.read(), {3, 43});
}

TEST_CASE("each kernel of a graph sees all that the cubes of the one before have written") {
  const auto turn = [](Slice<const u32> from, Slice<u32> to) {
    cube_if (absolute_pos() < to.len())
      to[absolute_pos()] = from[from.len() - 1 - absolute_pos()] + 1;
  };
  const Stream& stream = device();
  const std::array buffers{device().upload(iota<u32>(1001)), device().empty<u32>(1001)};
  const Graph graph = stream.capture([&] {
    for (std::size_t i = 0; i < 20; ++i)
      launch<turn>(stream, Grid::cover(1001, CubeDim{8}), buffers.at(i % 2), buffers.at(1 - i % 2));
  });
  for (int i = 0; i < 5; ++i) stream.replay(graph);
  CHECK_SAME(buffers[0].read(), iota<u32>(1001, 100));
}

TEST_CASE("a graph keeps the buffers that were made for it, and fills them again") {
  const Stream& stream = device();
  const Buffer<u32> out = device().zeros<u32>(4);
  const Graph graph = stream.capture([&] {
    for (const std::size_t start : {0U, 2U}) {
      const Buffer<u32> own = start == 0 ? device().zeros<u32>(2) : device().upload({3U, 4U});
      give_step(stream, own, 1);
      stream.copy(own, out.slice(start, start + 2));
    }
  });
  const Buffer<u32> later = device().upload({8U, 9U});
  for (int i = 0; i < 3; ++i) stream.replay(graph);
  CHECK_SAME(out.read(), {1, 1, 7, 9});
  CHECK_SAME(later.read(), {8, 9});
}

TEST_CASE("the library's kernels can be captured") {
  const Stream& stream = device();
  const TensorBuffer a(device().zeros<f16>(std::size_t{64} * 64), {64, 64});
  const Buffer<f32> sums = device().zeros<f32>(64);
  const Graph graph =
      stream.capture([&] { reduce(stream, ReduceKind::sum, matmul(stream, a, a), 1, sums); });
  for (const f32 value : {1.0F, 2.0F}) {
    fill(stream, a.buffer(), f16(value));
    stream.replay(graph);
    CHECK_SAME(sums.read(), std::vector(64, value * value * 64 * 64));
  }
}

TEST_CASE("what a graph could not repeat is refused, and the stream goes on") {
  const Stream& stream = device();
  const Stream other = device().create_stream();
  const Buffer<u32> x = device().upload({1U});
  CHECK_REFUSED("cannot be captured", stream.capture([&] { (void)x.read(); }));
  CHECK_REFUSED("cannot be captured", stream.capture([&] { x.write(std::array{2U}); }));
  CHECK_REFUSED("cannot be captured", stream.capture([&] { stream.sync(); }));
  CHECK_REFUSED("cannot be captured", stream.capture([&] { (void)stream.record(); }));
  CHECK_REFUSED("cannot be captured", stream.capture([&] { stream.wait_for(other); }));
  CHECK_REFUSED("its own stream alone", stream.capture([&] { give_step(other, x, 1); }));
  CHECK_REFUSED("inside another", stream.capture([&] { (void)stream.capture([] {}); }));
  CHECK_REFUSED("cannot be replayed on check:4",
                Device::open("check:4").stream().replay(stream.capture([] {})));
  give_step(stream, x, 1);
  CHECK_SAME(x.read(), {3});
}
