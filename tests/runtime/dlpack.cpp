// DLPack's older structure, which Debian's header has. tests/peers/arrays.py has NumPy's newer one.

#include "support/test.hpp"

#include <dlpack/dlpack.h>

using namespace test;

namespace {

/// Six numbers of another library's, which counts the calls of its deleter.
struct Foreign {
  Foreign() {
    managed.dl_tensor = {values.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), nullptr, 2};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) {
      ++static_cast<Foreign*>(self->manager_ctx)->deleted;
    };
  }

  std::array<i16, 7> values{0, 1, 2, 3, 4, 5, 6};
  std::array<i64, 2> shape{2, 3};
  std::array<i64, 2> strides{1, 2};
  DLManagedTensor managed{}; // NOLINT(*-enum-default-initialization): the device is set later
  int deleted = 0;
};

template <class T>
void check_round_trip(int code, int bits) {
  const TensorBuffer<T> tensor(device().zeros<u8>(4 * sizeof(T)).template as<T>(), {4});
  auto* exported = to_dlpack<DLManagedTensor>(device(), tensor);
  CHECK(exported->dl_tensor.dtype.code == code);
  CHECK(exported->dl_tensor.dtype.bits == bits);
  CHECK(from_dlpack(exported).dtype() == dtype_of<T>);
}

} // namespace

TEST_CASE("an imported tensor has its offset and strides, and is deleted once") {
  const Device host = on_check() ? device() : Device::open("cpu");
  Foreign foreign;
  const auto imported = [&] { return from_dlpack(&foreign.managed).as<i16>(host); };
  {
    const TensorBuffer<i16> tensor = imported();
    CHECK_SAME(into_contiguous(host, tensor).buffer().read(), {1, 2, 3, 4, 5, 6});
    fill(host, tensor.buffer().slice(0, 1), 9);
    CHECK(foreign.values[1] == 9);
    CHECK(foreign.deleted == 0);
  }
  CHECK(foreign.deleted == 1);
  foreign.managed.dl_tensor.strides = foreign.strides.data();
  CHECK_SAME(into_contiguous(host, imported()).buffer().read(), {9, 3, 5, 2, 4, 6});
  foreign.managed.dl_tensor.ndim = 0;
  foreign.managed.deleter = nullptr;
  CHECK_SAME(imported().buffer().read(), {9});
}

TEST_CASE("single fp4 values are imported as pairs") {
  Foreign foreign;
  foreign.managed.dl_tensor.dtype = {17, 4, 1};
  CHECK_REFUSED("fill whole bytes", from_dlpack(&foreign.managed));
  foreign.shape = {2, 4};
  foreign.strides = {8, 1};
  foreign.managed.dl_tensor.strides = foreign.strides.data();
  const TensorBuffer pairs = from_dlpack(&foreign.managed).as<e2m1x2>();
  CHECK(pairs.shape() == Shape{2, 2});
  CHECK_SAME(into_contiguous(Device::open("cpu"), pairs).buffer().as<u8>().read(), {1, 0, 3, 0});
}

TEST_CASE("a tensor that cannot be imported is deleted too") {
  const auto check_refused = [](const char* cause, auto spoil) {
    Foreign foreign;
    spoil(foreign.managed.dl_tensor);
    CHECK_REFUSED(cause, from_dlpack(&foreign.managed).as<i16>());
    CHECK(foreign.deleted == 1);
  };
  check_refused("holds u16, not i16", [](DLTensor& tensor) { tensor.dtype.code = kDLUInt; });
  check_refused("4 lanes", [](DLTensor& tensor) { tensor.dtype.lanes = 4; });
  check_refused("device type 8", [](DLTensor& tensor) { tensor.device.device_type = kDLMetal; });
  check_refused("\"cuda:99\" is not present",
                [](DLTensor& tensor) { tensor.device = {kDLCUDA, 99}; });
  check_refused("an extent of -1", [](DLTensor& tensor) { tensor.shape[0] = -1; });
  check_refused("has no shape", [](DLTensor& tensor) { tensor.shape = nullptr; });
  check_refused("a multiple of 2", [](DLTensor& tensor) { tensor.byte_offset = 1; });
  CHECK_REFUSED("a null pointer", from_dlpack(static_cast<DLManagedTensor*>(nullptr)));
}

TEST_CASE("an exported tensor keeps its memory until its deleter is called") {
  if (!has(!on_vulkan(), "DLPack")) return;
  const std::size_t before = device().memory_usage().used_bytes;
  auto* exported =
      to_dlpack(device(), TensorBuffer(device().upload(iota<f32>(6)), {2, 3}).permuted({1, 0}));
  CHECK(device().memory_usage().used_bytes > before);
  {
    const TensorBuffer<f32> back = from_dlpack(exported).as<f32>(device());
    CHECK(back.strides() == Shape{1, 3});
    CHECK_SAME(into_contiguous(device(), back).buffer().read(), {0, 3, 1, 4, 2, 5});
    const f32* first = device().stream().pointer_to(back.buffer());
    const TensorBuffer<f32> fixed = device().borrow<f32>(first, {6});
    CHECK_REFUSED("cannot be read-only", to_dlpack<DLManagedTensor>(device(), fixed));
    CHECK_REFUSED(
        "read-only",
        fill(device(), from_dlpack(to_dlpack(device(), fixed)).as<f32>(device()).buffer(), 0));
  }
  device().sync();
  CHECK(device().memory_usage().used_bytes == before);

  check_round_trip<bool>(6, 8);
  check_round_trip<u64>(1, 64);
  check_round_trip<bf16>(4, 16);
  check_round_trip<e4m3>(10, 8);
  check_round_trip<e5m2>(12, 8);
  check_round_trip<ue8m0>(14, 8);
  check_round_trip<e2m1x2>(17, 4);
}
