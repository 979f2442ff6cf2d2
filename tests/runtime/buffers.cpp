#include "support/test.hpp"

#include <list>

using namespace test;

TEST_CASE("a buffer holds what was uploaded or written") {
  const Buffer<i16> buffer = device().upload(std::list<i16>{1, 2, 3, 4});
  CHECK(buffer.size() == 4);
  CHECK(buffer.size_bytes() == 8);
  buffer.slice(1, 3).write(std::array<i16, 2>{8, 9});
  CHECK_SAME(buffer.read(), {1, 8, 9, 4});
  CHECK_SAME(buffer.as<u32>().read(), {0x00080001, 0x00040009});
  CHECK(buffer.vectorized(2).size() == 2);
  CHECK_SAME(buffer.vectorized(2).slice(1, 2).read(), {9, 4});
  CHECK_SAME(device().zeros<f64>(3).read(), {0, 0, 0});
}

TEST_CASE("a slice keeps its memory alive") {
  const Buffer<u32> tail = device().upload(iota<u32>(1000)).slice(998, 1000);
  const Buffer<u32> other = device().zeros<u32>(1000);
  CHECK_SAME(tail.read(), {998, 999});
}

TEST_CASE("a misuse of a buffer is refused") {
  const Buffer<f32> buffer = device().zeros<f32>(10);
  CHECK_REFUSED("vectors of 4 f32: its 40 bytes are not a multiple of 16", buffer.vectorized(4));
  CHECK_REFUSED("does not start at a multiple of 16 bytes", buffer.slice(1, 9).vectorized(4));
  CHECK_REFUSED("1 to 256 lanes, not 0", buffer.vectorized(0));
  CHECK_REFUSED("10 elements has no slice from 4 to 11", buffer.slice(4, 11));
  CHECK_REFUSED("3 values for a buffer of 10", buffer.write(std::vector<f32>(3)));
  CHECK_REFUSED("buffers of one size", device().stream().copy(buffer, device().zeros<f32>(3)));
  CHECK_REFUSED("do not overlap", device().stream().copy(buffer.slice(0, 4), buffer.slice(2, 6)));
}

TEST_CASE("running out of memory leaves the device usable") {
  CHECK_REFUSED("is out of memory", device().empty<u8>(std::size_t{1} << 50U));
  CHECK_REFUSED("is out of memory", device().empty<f64>(Limits<std::size_t>::max()));
  CHECK_SAME(device().upload({1}).read(), {1});
}

TEST_CASE("devices are opened by name") {
  CHECK(Device::open(device().name()) == device());
  const auto names = Device::available();
  CHECK(std::count(names.begin(), names.end(), "cpu") == 1);
  CHECK_REFUSED("the device \"vulkan:99\" is not present", Device::open("vulkan:99"));
  CHECK_REFUSED("there is no device \"tpu\"; the devices here are ", Device::open("tpu"));
  CHECK_REFUSED("there is no device \"cuda:x\"", Device::open("cuda:x"));
  CHECK_REFUSED("the device \"cuda:99\" is not present", Device::open("cuda:99"));
}

TEST_CASE("a buffer outlives the handles of its device and its stream") {
  const Buffer<u32> kept = [] {
    const Stream stream = Device::open(device().name()).create_stream();
    Buffer<u32> buffer = stream.empty<u32>(3);
    fill(stream, buffer, 7);
    return buffer;
  }();
  CHECK_SAME(kept.read(), {7, 7, 7});
}
