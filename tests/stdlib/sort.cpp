#include "support/test.hpp"

#include <cube/algorithm.hpp>

using namespace test;

namespace {

/// Random bits, among which are many equal ones, both zeros, infinities and NaNs.
template <class T>
std::vector<T> keys_with_ties(std::size_t count) {
  std::vector<T> keys = random_bits<T>(count, count);
  for (std::size_t i = 0; i < count; i += 3) {
    if constexpr (is_float<T>)
      keys[i] =
          T(std::array{0.0F, -0.0F, infinity, -infinity, test::nan, -test::nan}.at(i / 3 % 6));
    else
      keys[i] = std::array{T{0}, Limits<T>::max(), Limits<T>::min()}.at(i / 3 % 3);
  }
  return keys;
}

template <class T>
bool precedes(T a, T b) {
  if constexpr (is_float<T>) {
    const auto x = static_cast<f64>(a);
    const auto y = static_cast<f64>(b);
    return x < y || (std::isnan(y) && !std::isnan(x));
  } else {
    return a < b;
  }
}

/// Keys of outer x length x inner, and the first `k` of their stable order.
template <class T>
struct Sorted {
  Sorted(const Shape& shape, SortOrder order, std::size_t k)
      : keys(keys_with_ties<T>(shape[0] * shape[1] * shape[2])),
        tensor(device().upload(keys), shape), sorted(shape[0] * k * shape[2]),
        positions(sorted.size()), sources(sorted.size()) {
    for (std::size_t line = 0; line < shape[0] * shape[2]; ++line) {
      const auto index = [&](std::size_t i, std::size_t length) {
        return (line / shape[2] * length + i) * shape[2] + line % shape[2];
      };
      std::vector<std::size_t> own = iota<std::size_t>(shape[1]);
      const auto is_before = [&](std::size_t a, std::size_t b) {
        if (order == SortOrder::descending) std::swap(a, b);
        return precedes(keys[index(a, shape[1])], keys[index(b, shape[1])]);
      };
      std::ranges::sort(own, [&](std::size_t a, std::size_t b) {
        return is_before(a, b) || (!is_before(b, a) && a < b);
      });
      for (std::size_t i = 0; i < k; ++i) {
        sources[index(i, k)] = index(own[i], shape[1]);
        sorted[index(i, k)] = std::bit_cast<BitsOf<T>>(keys[index(own[i], shape[1])]);
        positions[index(i, k)] = static_cast<i64>(own[i]);
      }
    }
  }

  void check(const TensorBuffer<T>& got) const {
    CHECK_SAME(got.buffer().template as<BitsOf<T>>().read(), sorted);
  }

  std::vector<T> keys;
  TensorBuffer<T> tensor;
  std::vector<BitsOf<T>> sorted;
  std::vector<i64> positions;
  std::vector<std::size_t> sources;
};

template <class K, class V>
void check_pairs(const Shape& shape, SortOrder order = SortOrder::ascending) {
  INFO(detail::to_string(shape));
  const Sorted<K> wanted(shape, order, shape[1]);
  const TensorBuffer values(device().upload(iota<V>(wanted.keys.size())), shape);
  sort_pairs(device(), wanted.tensor, values, 1, wanted.tensor.buffer(), values.buffer(), order);
  wanted.check(wanted.tensor);
  CHECK_SAME(values.buffer().read(),
             tabulate<V>(wanted.keys.size(), [&](std::size_t i) { return wanted.sources[i]; }));
}

template <class T>
void check_top(const Shape& shape, std::size_t k, SortOrder order = SortOrder::descending) {
  INFO(k, " of ", detail::to_string(shape));
  const Sorted<T> wanted(shape, order, k);
  const auto [values, indices] = top_k(device(), wanted.tensor, 1, k, order);
  wanted.check(values);
  CHECK_SAME(indices.buffer().read(), wanted.positions);
}

struct Affine {
  CUBE_MEMBERS((u32, factor), (u32, offset));
};

/// It does not commute.
constexpr auto then = [](const Var<Affine>& a, const Var<Affine>& b) -> Var<Affine> {
  return {a.factor * b.factor, a.offset * b.factor + b.offset};
};

Affine host_then(Affine a, Affine b) {
  return {a.factor * b.factor, a.offset * b.factor + b.offset};
}

std::vector<Affine> random_maps(std::size_t count) {
  const std::vector<u32> words = random_bits<u32>(count, 5);
  return tabulate<Affine>(count,
                          [&](std::size_t i) { return Affine{words[i] | 1U, words[i] / 7}; });
}

std::vector<u32> offsets_of(const std::vector<Affine>& maps) {
  return tabulate<u32>(maps.size(), [&](std::size_t i) { return maps[i].offset; });
}

} // namespace

TEST_CASE("short lines are sorted stably, with NaN last and both zeros equal") {
  check_pairs<f32, u32>({3, 37, 1});
  check_pairs<f32, u32>({2, 5, 7}, SortOrder::descending);
  check_pairs<i64, u8>({1, 600, 1});
  for (const Shape& shape : {Shape{4, 1, 1}, {0, 3, 1}, {3, 0, 2}}) check_pairs<f32, u32>(shape);
  const Sorted<f16> wanted({70, 9, 1}, SortOrder::ascending, 9);
  CHECK_SAME(argsort(device(), wanted.tensor, 1).buffer().read(), wanted.positions);
}

TEST_CASE("long lines are sorted stably") {
  check_pairs<f32, u64>({1, 4500, 1});
  check_pairs<i8, u16>({1, 2100, 2}, SortOrder::descending);
  const Sorted<bf16> wanted({1, 2049, 1}, SortOrder::descending, 2049);
  wanted.check(sort(device(), wanted.tensor, 1, SortOrder::descending));
  CHECK_SAME(argsort(device(), wanted.tensor, 1, SortOrder::descending).buffer().read(),
             wanted.positions);
  if (!on_check()) check_pairs<f64, u32>({2, 40001, 1});
}

TEST_CASE("top_k takes the first of the stable order") {
  check_top<bf16>({2, 4100, 1}, 50);
  check_top<f32>({3, 64, 2}, 4, SortOrder::ascending);
  check_top<u8>({1, 2100, 1}, 1500);
  check_top<f32>({2, 3, 1}, 0);
  if (!on_check()) check_top<f32>({2, 128256, 1}, 100);
}

TEST_CASE("a sort that makes no sense is refused") {
  const TensorBuffer x(device().zeros<f32>(6), {2, 3});
  CHECK_REFUSED("has no axis -1", sort(device(), x, SIZE_MAX));
  CHECK_REFUSED("cannot take 4 of the 3", top_k(device(), x, 1, 4));
  CHECK_REFUSED("needs 6 elements", sort(device(), x, 0, device().empty<f32>(5)));
  CHECK_REFUSED("the shape of its keys", sort_pairs(device(), x, x.permuted({1, 0}), 0));
  CHECK_REFUSED("overlap each other", sort_pairs(device(), x, x, 0, x.buffer(), x.buffer()));
}

TEST_CASE("select_if keeps elements in their order") {
  const auto is_over = [](Var<f32> x, Var<f32> least) { return x > least; };
  for (const std::size_t size : {0U, on_check() ? 8199U : 2200001U}) {
    const std::vector<f32> numbers = random_between<f32>(size, 0, 1);
    std::vector<f32> kept;
    std::vector<i64> positions;
    for (std::size_t i = 0; i < size; ++i) {
      if (numbers[i] <= 0.25F) continue;
      kept.push_back(numbers[i]);
      positions.push_back(static_cast<i64>(i));
    }
    CHECK_SAME(select_if(device(), device().upload(numbers), is_over, 0.25).read(), kept);
    CHECK_SAME(positions_if(device(), device().upload(numbers), is_over, 0.25).read(), positions);
  }
  const Buffer<Affine> maps = device().upload(std::vector<Affine>{{1, 2}, {3, 4}, {1, 6}});
  const auto is_shift = [](const auto& map) { return map.factor == 1; };
  CHECK_SAME(offsets_of(select_if(device(), maps, is_shift).read()), {2, 6});
  const Buffer<u32> count = device().empty<u32>(1);
  CHECK_REFUSED(
      "than the output holds",
      (select_if(device(), maps, device().empty<Affine>(1), count, is_shift), count.read()));
  CHECK_REFUSED("lie apart", select_if(device(), maps, maps, count, is_shift));
  const auto asserts = [](Var<u32> x) {
    cube_assert(x != 1);
    return x > 2;
  };
  CHECK_REFUSED("a predicate cannot assert", select_if(device(), count, asserts));
}

TEST_CASE("gather and scatter move along an axis, and the last of equal indices wins") {
  const TensorBuffer x(device().upload(iota<i16>(12)), {3, 4});
  const Buffer<i32> rows = device().upload({2, 0, 2});
  const TensorBuffer columns(device().upload(std::vector<i64>{3, 3, 0, 1, 2, 0}), {3, 2});
  CHECK_SAME(gather(device(), x, 0, rows).buffer().read(),
             {8, 9, 10, 11, 0, 1, 2, 3, 8, 9, 10, 11});
  CHECK_SAME(gather(device(), x.permuted({1, 0}), 0, rows).buffer().read(),
             {2, 6, 10, 0, 4, 8, 2, 6, 10});
  CHECK_SAME(gather(device(), x, 1, columns).buffer().read(), {3, 3, 4, 5, 10, 8});

  const TensorBuffer out(device().zeros<i16>(12), {3, 4});
  scatter(device(), x, 0, rows, out);
  CHECK_SAME(out.buffer().read(), {4, 5, 6, 7, 0, 0, 0, 0, 8, 9, 10, 11});
  scatter(device(), TensorBuffer(x.buffer(), {3, 2}), 1, columns, out);
  CHECK_SAME(out.buffer().read(), {4, 5, 6, 1, 2, 3, 0, 0, 5, 9, 4, 11});

  for (const i32 bad : {-1, 3})
    CHECK_REFUSED("negative, or past",
                  gather(device(), x, 0, device().upload({bad})).buffer().read());
  CHECK_REFUSED("past its axis",
                (scatter(device(), x, 0, device().upload({0, 99, 1}), out), out.buffer().read()));
  CHECK_NOTHROW(device().sync());
  CHECK_REFUSED("do not suit axis 0", gather(device(), x, 0, columns));
  CHECK_REFUSED("needs an input of [3, 2]", scatter(device(), x, 1, columns, out));
  CHECK_REFUSED("apart from its input", scatter(device(), x, 0, rows, x));
}

TEST_CASE("a cube combines its units' values in their order") {
  const auto kernel = [](Slice<const Affine> maps, Slice<Affine> out) {
    cube_for (round, range(out.len() / cube_dim() / 3)) {
      const Var<Affine> own = maps[unit_pos()];
      const Var<usize> first = round * 3 * cube_dim() + unit_pos();
      out[first] = cube_inclusive_scan(own, then);
      out[first + cube_dim()] = cube_exclusive_scan(own, Affine{1, 0}, then);
      out[first + 2 * cube_dim()] = cube_reduce(own, then);
    }
  };
  for (const std::size_t units : {1U, 41U, 100U}) {
    const std::vector<Affine> maps = random_maps(units);
    std::vector<Affine> wanted(3 * units);
    Affine total{1, 0};
    for (std::size_t i = 0; i < units; ++i) {
      wanted[units + i] = total;
      wanted[i] = total = host_then(total, maps[i]);
    }
    std::fill_n(wanted.rbegin(), units, total);
    const Buffer<Affine> out = device().empty<Affine>(6 * units);
    launch<kernel>(device(), one_cube(units), device().upload(maps), out);
    CHECK_SAME(offsets_of(out.slice(3 * units, 6 * units).read()), offsets_of(wanted));
  }
}

TEST_CASE("a cube's reduction refuses units that have terminated, but not whole cubes") {
  const auto by_unit = [](Slice<u32> out) {
    cube_if (absolute_pos() >= out.len()) cube_terminate;
    out[absolute_pos()] = cube_reduce(Var<u32>(1), std::plus());
  };
  CHECK_REFUSED("give such units the identity", run_body<u32>(one_cube(8), 5, by_unit));
  const auto by_cube = [](Slice<u32> out) {
    cube_if (cube_pos() >= out.len()) cube_terminate;
    const Var<u32> count = cube_reduce(Var<u32>(1), std::plus());
    cube_if (unit_pos() == 0) out[cube_pos()] = count;
  };
  CHECK_SAME(run_body<u32>({CubeCount{3}, CubeDim{8}}, 2, by_cube), {8, 8});
}

TEST_CASE("reduce_with and scan_with take an operator that does not commute") {
  constexpr std::size_t length = 300;
  const std::vector<Affine> maps = random_maps(2 * length);
  std::vector<Affine> before(maps.size());
  std::vector<Affine> after(maps.size());
  for (std::size_t i = 0; i < maps.size(); ++i) {
    before[i] = i < 2 ? Affine{1, 0} : after[i - 2];
    after[i] = host_then(before[i], maps[i]);
  }
  const TensorBuffer x(device().upload(maps), {length, 2});
  CHECK_SAME(offsets_of(reduce_with(device(), x.permuted({1, 0}), 1, {1, 0}, then).buffer().read()),
             offsets_of({after.end() - 2, after.end()}));
  CHECK_SAME(offsets_of(scan_with(device(), x, 0, {1, 0}, then).buffer().read()),
             offsets_of(after));
  scan_with(device(), x, 0, {1, 0}, then, x.buffer(), ScanKind::exclusive);
  CHECK_SAME(offsets_of(x.buffer().read()), offsets_of(before));
  const TensorBuffer empty(device().empty<f32>(0), {2, 0});
  CHECK_SAME(reduce_with(device(), empty, 1, 1, std::multiplies()).buffer().read(), {1, 1});
}
