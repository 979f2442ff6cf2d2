// Memory and streams of the caller's.

#include "support/test.hpp"

#include <dlfcn.h>
#include <thread>

using namespace test;

namespace {

bool on_cuda() { return device().name().starts_with("cuda"); }

void twice(Tensor<i32> x) {
  cube_if (absolute_pos() < x.size()) x[x.offset(absolute_pos())] *= 2;
}

/// Takes a GPU some milliseconds. The state stays odd, and `iterations` is even.
void slow_increment(Slice<u32> x, Var<u32> iterations) {
  Var<u32> state = 1;
  cube_for (iteration, range(iterations)) state = state * state + 2 * iteration;
  x[0] += cast<u32>(state != iterations);
}

/// A function of NVIDIA's driver, which must succeed.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  // NOLINTNEXTLINE(*-bitwise-pointer-cast): dlsym has no type
  REQUIRE(std::bit_cast<int (*)(Arguments...)>(function)(arguments...) == 0);
}

} // namespace

TEST_CASE("borrowed memory is worked on where it lies, with its strides") {
  const Buffer<i32> lender = device().upload(iota<i32>(12));
  if (on_vulkan()) {
    i32 value = 0;
    CHECK_REFUSED("cannot borrow memory", device().borrow<i32>(&value, {1}));
    CHECK_REFUSED("has no pointer", device().stream().pointer_to(lender));
    return;
  }
  i32* first = device().stream().pointer_to(lender);
  const TensorBuffer<i32> columns = device().borrow<i32>(first + 1, {2, 3}, {1, 4});
  CHECK(columns.buffer().size() == 10);
  CHECK(!columns.is_contiguous());
  launch<twice>(device(), Grid::cover(6), columns);
  CHECK_SAME(lender.read(), {0, 2, 4, 3, 4, 10, 12, 7, 8, 18, 20, 11});
  CHECK(device().borrow<i32>(std::bit_cast<u64>(first), {3, 4}).is_contiguous());
  CHECK(device().borrow<i32>(nullptr, {0, 4}).size() == 0);

  CHECK_REFUSED("a null pointer", device().borrow<i32>(nullptr, {1}));
  CHECK_REFUSED("a multiple of 8", device().borrow<i64>(first + 1, {1}));
  CHECK_REFUSED("one stride for each axis", device().borrow<i32>(first, {2, 2}, {1}));
  CHECK_REFUSED("reaches past", device().borrow<i32>(first, {2}, {SIZE_MAX}));
  CHECK_REFUSED(" bytes", device().borrow<i32>(first, {std::size_t{1} << 58U}));
}

TEST_CASE("the host's memory is borrowed by the devices that reach it") {
  std::vector<i32> values{1, 2, 3};
  if (on_vulkan() || on_cuda()) {
    CHECK_REFUSED("cannot borrow", device().borrow<i32>(values.data(), {3}));
  } else {
    const TensorBuffer<i32> borrowed = device().borrow<i32>(values.data(), {3});
    launch<twice>(device(), Grid::cover(3), borrowed);
    CHECK_SAME(values, {2, 4, 6});
    CHECK_SAME(convert<i32>(device(), into_contiguous(device(), borrowed).buffer()).read(), values);
  }
  if (!on_cuda()) return;
  const PinnedBuffer<i32> pinned = device().pinned<i32>(1);
  pinned.values()[0] = 4;
  launch<twice>(device(), Grid::cover(1), device().borrow<i32>(pinned.values().data(), {1}));
  CHECK_SAME(pinned.read(), {8});
  const Buffer<i32> on_gpu = device().zeros<i32>(1);
  CHECK_REFUSED("not all in the host's memory",
                Device::open("cpu").borrow<i32>(device().stream().pointer_to(on_gpu), {1}));
}

TEST_CASE("what is borrowed as const cannot be written") {
  if (!has(!on_vulkan(), "borrowed memory")) return;
  const Buffer<i32> lender = device().upload({1, 2});
  const i32* first = device().stream().pointer_to(lender);
  const TensorBuffer<i32> borrowed = device().borrow<i32>(first, {2});
  const Buffer<u32> part = borrowed.buffer().slice(1, 2).as<u32>();
  CHECK_SAME(convert<i32>(device(), part).read(), {2});
  CHECK_REFUSED("read-only", launch<twice>(device(), Grid::cover(2), borrowed));
  CHECK_REFUSED("read-only", part.write(std::array{0U}));
  CHECK_REFUSED("read-only", device().stream().copy(device().zeros<u32>(1), part));
  CHECK_SAME(lender.read(), {1, 2});
}

TEST_CASE("the owner of borrowed memory lasts until the work on it has finished") {
  if (!has(!on_vulkan(), "borrowed memory")) return;
  const Buffer<u32> lender = device().zeros<u32>(1);
  const Stream stream = device().create_stream();
  bool is_dropped = false;
  {
    const std::shared_ptr<void> owner(nullptr, [&](void* /*null*/) { is_dropped = true; });
    const auto borrowed = device().borrow<u32>(stream.pointer_to(lender), {1}, {1}, owner);
    launch<slow_increment>(stream, one_cube(), borrowed.buffer(), on_cuda() ? 100'000'000 : 10);
  }
  const bool was_dropped = is_dropped;
  CHECK((!was_dropped || !on_cuda() || stream.record().is_reached()));
  stream.sync();
  CHECK(is_dropped);
  CHECK_SAME(lender.read(), {1});
}

TEST_CASE("work on a borrowed stream is in that stream's order") {
  if (!on_cuda()) {
    CHECK_REFUSED("only a CUDA device can borrow a stream", device().borrow_stream(nullptr));
    CHECK_REFUSED("has no CUDA handle", device().stream().cuda_handle());
    return;
  }
  const Stream own = device().create_stream();
  const Buffer<u32> x = device().zeros<u32>(1);
  {
    const Stream borrowed = device().borrow_stream(own.cuda_handle());
    launch<slow_increment>(own, one_cube(), x, 5'000'000);
    launch<twice>(borrowed, one_cube(), x.as<i32>());
  }
  launch<twice>(own, one_cube(), x.as<i32>());
  CHECK_SAME(x.read(), {4});
  launch<twice>(device().borrow_stream(nullptr), one_cube(), x.as<i32>());
  CHECK_SAME(x.read(), {8});
  CHECK_REFUSED("cudaStreamPerThread", device().borrow_stream(std::bit_cast<void*>(u64{2})));
}

TEST_CASE("the caller's capture of a borrowed stream keeps the buffers for its graph") {
  if (!has(on_cuda(), "borrowed streams")) return;
  const Stream own = device().create_stream();
  void* const handle = own.cuda_handle();
  const Stream stream = device().borrow_stream(handle);
  const Buffer<i32> out = device().zeros<i32>(1000);
  const Graph inner = stream.capture([&] { launch<twice>(stream, Grid::cover(1000), out); });
  device().sync();
  const std::size_t before = device().memory_usage().used_bytes;

  void* context = nullptr;
  call_driver("cuStreamGetCtx", handle, &context);
  call_driver("cuCtxPushCurrent_v2", context);
  call_driver("cuStreamBeginCapture_v2", handle, 0);
  {
    const Buffer<i32> scratch = stream.empty<i32>(1000);
    fill(stream, scratch, 21);
    stream.copy(scratch, out);
    const Buffer<i32> fresh = device().upload({3});
    launch<twice>(stream, one_cube(), fresh);
    stream.copy(fresh, out.slice(0, 1));
  }
  stream.replay(inner);
  CHECK_REFUSED("is being captured", stream.sync());
  CHECK_REFUSED("is being captured", stream.record());
  void* graph = nullptr;
  void* ready = nullptr;
  call_driver("cuStreamEndCapture", handle, &graph);
  call_driver("cuGraphInstantiateWithFlags", &ready, graph, 0ULL);
  call_driver("cuGraphDestroy", graph);

  device().sync();
  CHECK(device().memory_usage().used_bytes > before);
  CHECK(out.read()[999] == 0);
  call_driver("cuGraphLaunch", ready, handle);
  CHECK(out.read()[999] == 42);
  call_driver("cuGraphLaunch", ready, handle);
  CHECK(out.read()[0] == 12);
  call_driver("cuGraphExecDestroy", ready);
  call_driver("cuCtxPopCurrent_v2", &context);
  // The driver lets go on a thread of its own.
  for (int i = 0; i < 1000 && device().memory_usage().used_bytes != before; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    device().sync();
  }
  CHECK(device().memory_usage().used_bytes == before);
}
