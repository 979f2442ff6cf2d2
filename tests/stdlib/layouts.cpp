#include "support/views.hpp"

using namespace test;

namespace {

auto numbers(std::size_t count) { return view_of(device().upload(iota<f32>(count))); }

/// Checks a view whose element `i` is `source(i)`, at each width.
template <class View, class Source>
void check_order(const View& view, std::initializer_list<u32> widths, std::size_t count,
                 Source source) {
  for (const u32 width : widths)
    check_view<f32>(width, tabulate<f32>(count, source), {Mode::plain, Mode::masked},
                    view.vectorized(width));
}

/// A user's layout with bounds of its own: the lower triangle, stored row after row.
class Triangle final : public Layout {
public:
  explicit Triangle(const Var<usize>& size) : size_(size) {}
  [[nodiscard]] Extents shape() const override { return {size_, size_}; }
  [[nodiscard]] Coordinates map(const Coordinates& at) const override {
    return {at[0] * (at[0] + 1) / 2 + at[1]};
  }
  [[nodiscard]] Var<bool> contains(const Coordinates& at) const override { return at[1] <= at[0]; }

private:
  Var<usize> size_;
};

void divide(Slice<u64> out, Slice<const u64> in, Extent divisor) {
  const Var<usize> n = cast<usize>(in[unit_pos()]);
  out[unit_pos() * 2] = n / divisor;
  out[unit_pos() * 2 + 1] = n % divisor;
}

template <class T>
void check_permutation(const Shape& shape, const Shape& axes) {
  INFO(detail::to_string(shape), " by ", detail::to_string(axes));
  std::size_t count = 1;
  for (const std::size_t extent : shape) count *= extent;
  const auto values = random_bits<T>(count, 1);
  const TensorBuffer<T> tensor = TensorBuffer(device().upload(values), shape).permuted(axes);
  CHECK_SAME(into_contiguous(device(), tensor).buffer().read(),
             tabulate<T>(count, [&](std::size_t i) {
               std::size_t offset = 0;
               for (std::size_t axis = shape.size(); axis-- > 0;) {
                 offset += i % tensor.shape()[axis] * tensor.strides()[axis];
                 i /= tensor.shape()[axis];
               }
               return values[offset];
             }));
}

} // namespace

TEST_CASE("the stock layouts compose on the host") {
  const auto matrix = numbers(48).reshaped({6, 8});
  check_order(matrix.permuted({1, 0}), {1, 4}, 48, [](std::size_t i) { return i % 6 * 8 + i / 6; });
  check_order(matrix.sliced({1, 4}, {3, 4}), {4}, 12,
              [](std::size_t i) { return 12 + i / 4 * 8 + i % 4; });
  check_order(matrix.sliced({1, 3}, {2, 4}), {4}, 8,
              [](std::size_t i) { return 11 + i / 4 * 8 + i % 4; });
  check_order(numbers(4).broadcast_to({3, 4}), {4}, 12, [](std::size_t i) { return i % 4; });
  check_order(numbers(3).reshaped({3, 1}).broadcast_to({3, 4}), {4}, 12,
              [](std::size_t i) { return i / 4; });
  check_order(numbers(32).tiled({3, 8}, {2, 4}), {4}, 24,
              [](std::size_t i) { return i / 16 * 16 + i % 8 / 4 * 8 + i / 8 % 2 * 4 + i % 4; });
  check_order(numbers(64).swizzled({2, 1, 3}), {4}, 64,
              [](std::size_t i) { return i ^ (i >> 3U & 6U); });
  check_order(matrix.permuted({1, 0}).reshaped({2, 24}).sliced({1, 0}, {1, 6}), {2}, 6,
              [](std::size_t i) { return i * 8 + 4; });
  check_order(view_of(TensorBuffer(device().upload(iota<f32>(20)), {2, 4}, {10, 1})), {4}, 8,
              [](std::size_t i) { return i / 4 * 10 + i % 4; });
}

TEST_CASE("a view with a coordinate on each axis is guarded on each") {
  const auto kernel = [](Slice<f32> out, View<const f32, Coordinates> in) {
    const Coordinates shape = in.shape();
    out[0] = in[{1, 2}];
    out[1] = in[{0, shape[1]}];
    out[2] = in[{shape[0], 0}];
    out[3] = cast<f32>(shape[0] * 10 + shape[1]);
  };
  const TensorBuffer<f32> tensor(device().upload(iota<f32>(12, 1)), {2, 3});
  CHECK_GUARDED((run<kernel, f32>(one_cube(), 4, tensor)), {6, 0, 0, 23});
  CHECK_REFUSED(
      "a view of 1 axes was given 2 coordinates",
      run<[](Slice<f32> out, View<const f32, Coordinates> in) { out[0] = in[{1, 2}]; }, f32>(
          one_cube(), 1, tensor.buffer()));
}

TEST_CASE("a user's layout works on the host and in a kernel, with bounds of its own") {
  const Buffer<f32> packed = device().upload(iota<f32>(6, 1));
  const std::vector<f32> wanted{1, 99, 99, 2, 3, 99, 4, 5, 6};
  check_view<f32>(1, wanted, {Mode::masked}, with_layout<Triangle, Var<usize>>(packed, 3));
  const auto kernel = [](Slice<f32> out, Slice<const f32> in, Var<usize> size) {
    out[unit_pos()] =
        View(in).through(Triangle(size)).read_masked({unit_pos_y(), unit_pos_x()}, 99);
  };
  const Buffer<f32> out = device().empty<f32>(9);
  launch_unchecked<kernel>(device(), {CubeCount{1}, CubeDim{3, 3}}, out, packed, 3);
  CHECK_SAME(out.read(), wanted);
}

TEST_CASE("views are written through layouts, in any memory") {
  const auto kernel = [](View<Vector<i32>, Coordinates> out, View<const i32> in) {
    const Shared<i32> tile(16);
    const auto swizzled = View<i32>(tile).through(
        chained_layout(plain_layout({4, 4}), swizzled_layout(16, {2, 0, 2})));
    swizzled.write({unit_pos_y(), unit_pos_x()}, in[unit_pos()]);
    sync_cube();
    const auto turned = swizzled.permuted({1, 0}).vectorized(2);
    const Coordinates at{unit_pos_y(), unit_pos_x()};
    out.write_checked(at, turned.read_checked(at));
  };
  const Buffer<i32> out = device().zeros<i32>(24);
  launch<kernel>(device(), {CubeCount{1}, CubeDim{4, 4}},
                 view_of(out).reshaped({4, 6}).sliced({0, 1}, {4, 4}).vectorized(2),
                 device().upload(iota<i32>(16, 1)));
  CHECK_SAME(out.read(),
             {0, 1, 5, 9, 13, 0, 0, 2, 6, 10, 14, 0, 0, 3, 7, 11, 15, 0, 0, 4, 8, 12, 16, 0});
}

TEST_CASE("a layout that does not suit its view is refused") {
  const auto matrix = numbers(48).reshaped({6, 8});
  CHECK_REFUSED("cannot be reshaped to [7, 7]", matrix.reshaped({7, 7}));
  CHECK_REFUSED("does not name each axis", matrix.permuted({0, 0}));
  CHECK_REFUSED("does not broadcast", matrix.broadcast_to({3, 8}));
  CHECK_REFUSED("has no slice of [2, 2] from [5, 0]", matrix.sliced({5, 0}, {2, 2}));
  CHECK_REFUSED("in whole tiles of", matrix.tiled({6, 8}, {4, 4}));
  CHECK_REFUSED("cannot be swizzled", matrix.swizzled({3, 3, 3}));
  CHECK_REFUSED("has no vectors of 3 along its last axis",
                launch<[](View<const Vector<f32>, Coordinates>) {}>(device(), one_cube(),
                                                                    matrix.vectorized(3)));
}

TEST_CASE("dividing by an extent is exact, and takes no division") {
  for (const u64 largest : {u64{INT32_MAX}, u64{INT64_MAX}}) {
    for (const u64 divisor : {u64{1}, u64{3}, u64{7}, u64{641}, u64{4096}, largest / 3, largest}) {
      auto in = random_bits<u64>(64, divisor);
      for (u64& n : in) n %= largest;
      std::copy_n(std::array{u64{0}, divisor - 1, divisor, largest, largest / divisor * divisor - 1}
                      .begin(),
                  5, in.begin());
      // The last argument gives `usize` the width of the dividends.
      const auto kernel = [](Slice<u64> out, Slice<const u64> all, Extent extent, Var<usize>) {
        divide(out, all, extent);
      };
      CHECK_SAME((run<kernel, u64>(one_cube(64), 128, device().upload(in),
                                   ExtentArgument(divisor, largest, 1), largest)),
                 tabulate<u64>(128, [&](std::size_t i) {
                   return i % 2 == 0 ? in[i / 2] / divisor : in[i / 2] % divisor;
                 }));
    }
  }
  const std::string code =
      inspect<read_all<f32>>(Target{"sm_90a"}, one_cube(), describe<f32>(1),
                             numbers(35).reshaped({5, 7}).permuted({1, 0}), Mode::plain)
          .code();
  CHECK(!contains(code, "div."));
  CHECK(!contains(code, "rem."));
}

TEST_CASE("into_contiguous takes any permutation") {
  check_permutation<f32>({100, 72}, {1, 0});
  check_permutation<u8>({48, 80}, {1, 0});
  check_permutation<f16>({33, 3, 65}, {2, 1, 0});
  check_permutation<u64>({2, 40, 3, 34}, {2, 0, 3, 1});
  check_permutation<i32>({3, 5, 8}, {1, 0, 2});
  check_permutation<i32>({50, 3}, {1, 0});
  check_permutation<i32>({4, 1, 5}, {1, 0, 2});
  check_permutation<i32>({0, 5}, {1, 0});
  check_permutation<i32>({}, {});
  const TensorBuffer<i32> row(device().upload({1, 2, 3}), {3, 1});
  CHECK_SAME(into_contiguous(device(), row.broadcast_to({3, 2})).buffer().read(),
             {1, 1, 2, 2, 3, 3});
  CHECK_REFUSED("does not overlap its input", into_contiguous(device(), row, row.buffer()));
  CHECK_REFUSED("needs 3 elements, but the buffer has 2",
                into_contiguous(device(), row, device().empty<i32>(2)));
}

TEST_CASE("buffers are filled, converted and made an identity") {
  const Buffer<f16> halves = device().zeros<f16>(30);
  fill(device(), halves.slice(1, 28), 2.5);
  const auto filled = [](std::size_t i) { return i >= 1 && i < 28 ? 2.5 : 0; };
  CHECK_SAME(halves.read(), tabulate<f16>(30, filled));
  CHECK_SAME(convert<i32>(device(), halves).read(), tabulate<i32>(30, filled));
  const Buffer<f32> matrix = device().empty<f32>(12);
  fill_identity(device(), matrix, 3);
  CHECK_SAME(matrix.read(), {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0});
  CHECK_REFUSED("has no rows of 5", fill_identity(device(), matrix, 5));
  CHECK_REFUSED("buffers of one size", convert(device(), halves, matrix));
  CHECK_REFUSED("does not fit u8", fill(device(), device().empty<u8>(1), 300));
}
