#include "support/test.hpp"

#include <cstring>

using namespace test;

namespace {

template <class Index>
void read_and_write_at(Slice<i32> out, Slice<i32> data, Slice<const Index> indices) {
  out[unit_pos()] = data[indices[unit_pos()]];
  data[indices[unit_pos()]] = -1;
}

/// Sorts a row in a local array, with run-time indices.
void sort_rows(Slice<i32> out, Slice<const i32> in, Comptime<u32> length) {
  const auto start = absolute_pos() * length;
  Array<i32> row(length);
  cube_for (i, range<i32>(0, length)) {
    const Var<i32> x = in[start + cast<usize>(i)];
    Var<i32> hole = i;
    cube_while (hole > 0 && row[hole - 1] > x) {
      row[hole] = row[hole - 1];
      --hole;
    }
    row[hole] = x;
  }
  cube_for (i, range(0, length)) out[start + i] = row[i];
}

void shift_through_alias(Slice<i32> a, Slice<const i32> b, Slice<i32> out) {
  const Var<i32> before = b[0];
  a[1] = before + 1;
  out[0] = b[0];
}

void last_element(Slice<u64> out, Slice<u8> big) {
  big[big.len() - 1] = 42;
  big.as<u32>()[big.len() / 4 - 2] = 7;
  out[0] = big[big.len() - 1];
  out[1] = big[big.len() - 8];
  out[2] = big.len();
}

} // namespace

TEST_CASE_TEMPLATE("out of bounds, a load gives zero and a store does nothing", Index, i8, i32, u32,
                   i64, u64) {
  // The neighbours in the same allocation show any access that gets through.
  const auto whole = device().upload(iota<i32>(12, 1));
  const auto wraps_to_one =
      static_cast<Index>(sizeof(Index) == 1 ? 100 : (u64{1} << (8 * sizeof(Index) - 2)) + 1);
  const std::vector<Index> indices{0,           3, 4, static_cast<Index>(-1), Limits<Index>::max(),
                                   wraps_to_one};
  CHECK_GUARDED((run<read_and_write_at<Index>, i32>(one_cube(6), 6, whole.slice(4, 8),
                                                    device().upload(indices))),
                {5, 8, 0, 0, 0, 0});
  if (!on_check()) CHECK_SAME(whole.read(), {1, 2, 3, 4, -1, 6, 7, -1, 9, 10, 11, 12});
}

TEST_CASE("units beside one that is out of bounds still get their elements") {
  const auto body = [](Slice<u8> a) {
    a[unit_pos()] = cast<u8>(unit_pos()) + 1;
    const auto i = cast<i32>(unit_pos());
    a.slice(16, 32)[i] = a.slice(0, 16).slice(i, i + 1)[0] + a.slice(0, 0)[i - 1];
  };
  CHECK_GUARDED(run_body<u8>(one_cube(16), 32, body),
                tabulate<u8>(32, [](std::size_t i) { return i % 16 + 1; }));
  const auto shifted = [](Slice<f32> to, Slice<const f32> from) {
    to[unit_pos()] = from[cast<i32>(unit_pos()) - 2];
  };
  CHECK_GUARDED((run<shifted, f32>(one_cube(8), 8, device().upload({1.0F, 2.0F, 3.0F}))),
                {0, 0, 1, 2, 3, 0, 0, 0});
}

TEST_CASE("a guard stays where a condition only looks like a proof") {
  const auto kernel = [](Slice<i32> out, Slice<const i32> in) {
    const auto i = absolute_pos();
    const auto signed_i = cast<i32>(i) - 2;
    cube_if (i <= in.len()) out[i] += in[i];
    cube_if (signed_i < cast<i32>(in.len())) out[i] += 10 * in[signed_i];
    cube_if (i < in.len() || i == 3) out[i] += 100 * in[i];
    cube_for (k, range(in.len(), 0, -1)) out[i] += 1000 * in[k];
  };
  const auto in = device().upload({9, 9, 9, 9, 1, 2, 9, 9}).slice(4, 6);
  CHECK_GUARDED((run<kernel, i32>(one_cube(4), 4, in)), {2101, 2202, 2010, 2020});
}

TEST_CASE("a subslice has its own bounds, within those of its slice") {
  const auto body = [](Slice<u32> a) {
    const Slice<u32> part = a.slice(2, 4);
    cube_for (i, range(0, 5)) part[i] = 7;
    a[5] = cast<u32>(a.slice(8, 100).len());
    a[6] = cast<u32>(a.slice(5, 3).len() + a.slice(50, 60).len());
    a[7] = cast<u32>(a.slice(Var<i32>(-3), 4).as_const().len());
    a[8] = part.slice(1, 9)[0] + part.slice(1, 9)[1];
  };
  CHECK_GUARDED(run_body<u32>(one_cube(), 10, body), {0, 0, 7, 7, 0, 2, 0, 4, 7, 0});
}

TEST_CASE("a window has all its elements or none, and starts anywhere") {
  const auto kernel = [](Slice<u32> out, Slice<const u8> bytes) {
    const Slice<const u8> four = bytes.window(cast<i32>(unit_pos()) - 1, 4);
    cube_if (four.len() == 4) out[unit_pos()] = four.as<u32>()[0];
  };
  CHECK_SAME((run<kernel, u32>(one_cube(5), 5, device().upload(iota<u8>(5)))),
             {0, 0x03020100, 0x04030201, 0, 0});
  CHECK_GUARDED(run_body<u32>(one_cube(), 2, [](Slice<u32> a) { a.window(1, 2)[0] = 1; }), {0, 0});
  CHECK_REFUSED("a window has 1 to",
                run_body<u32>(one_cube(), 2, [](Slice<u32> a) { a.window(1, 0)[0] = 1; }));
}

TEST_CASE("each unit may walk a row of its own, from a start that has wrapped") {
  const auto kernel = [](Slice<u32> out, Slice<const Vector<u32>> rows, Var<u32> length,
                         Var<u32> far) {
    const Var<u32> start = (cube_dim() - 1 - unit_pos()) * length - far;
    cube_for (k, range(length)) out[unit_pos()] += rows[start + (far + k)][1] * (k + 1);
  };
  for (const u32 far : {0U, 0x7FFFFFF0U}) {
    CHECK_SAME(
        (run<kernel, u32>(one_cube(35), 35, device().upload(iota<u32>(420)).vectorized(4), 3, far)),
        tabulate<u32>(35, [](std::size_t unit) { return 72 * (34 - unit) + 38; }));
  }
}

TEST_CASE("a slice can be moved along in a loop") {
  const auto out = run_body<u32>(one_cube(), 7, [](Slice<u32> a) {
    Slice<u32> rest = a;
    cube_while (rest.len() > 0) {
      rest[0] = cast<u32>(rest.len());
      rest = rest.slice(3, rest.len());
    }
  });
  CHECK_SAME(out, {7, 0, 0, 4, 0, 0, 1});
}

TEST_CASE("a slice can be viewed as other elements, aligned or not") {
  const auto kernel = [](Slice<u32> out, Slice<const u8> bytes, Var<u32> start) {
    const auto tail = bytes.slice(start, bytes.len());
    out[0] = tail.as<u32>()[1];
    out[1] = cast<u32>(tail.as<u32>().len());
    out.slice(2, 6).as<u32>(4)[0] = tail.as<u32>(4)[0];
    out[6] = bytes.as<u16>(3)[1][2];
  };
  CHECK_SAME((run<kernel, u32>(one_cube(), 7, device().upload(iota<u8>(19)), 1)),
             {0x08070605, 4, 0x04030201, 0x08070605, 0x0C0B0A09, 0x100F0E0D, 0x0B0A});
}

TEST_CASE("each unit has its own array") {
  constexpr u32 length = 11;
  auto rows = random_between<i32>(std::size_t{length} * 70, -99, 99);
  const auto out =
      run<sort_rows, i32>(Grid::cover(70, CubeDim{35}), rows.size(), device().upload(rows), length);
  for (auto row = rows.begin(); row != rows.end(); row += length) std::sort(row, row + length);
  CHECK_SAME(out, rows);
}

TEST_CASE("arrays are guarded too") {
  const auto body = [](Slice<u32> a) {
    Array<u32> first(4);
    Array<u32> second(4);
    cube_for (i, range(0, 6)) first[i] = second[i] = 5;
    first[unit_pos()] = 1;
    a[unit_pos()] = first[unit_pos()] * 10 + second[0] + second[7];
  };
  CHECK_GUARDED(run_body<u32>(one_cube(6), 6, body), {15, 15, 15, 15, 5, 5});
}

TEST_CASE("an array of vectors can be read as scalars, and as other types") {
  const auto out = run_body<u32>(one_cube(20), 20, [](Slice<u32> a) {
    const auto u = unit_pos();
    Array<Vector<u32>> vectors(2, 3);
    Array<u32> words(2);
    cube_for (i, range<u32>(0, 2)) {
      vectors[i] = concat(std::vector{u + i * 3, u + i * 3 + 1, u + i * 3 + 2});
      words[i] = 0x03020100 + i * 0x04040404;
    }
    a[u] = vectors.as<u32>()[u % 6] * 100 + reduce_sum(vectors[u % 2] - u) * 10000 +
           words.as<u8>()[u % 8];
  });
  CHECK_SAME(out, tabulate<u32>(20, [](std::size_t u) {
               return (u + u % 6) * 100 + (u % 2 == 0 ? 30000 : 120000) + u % 8;
             }));
}

TEST_CASE("an array of narrow elements keeps each one, whatever its words held before") {
  const auto out = run_body<i32>(one_cube(6), 6, [](Slice<i32> a) {
    const auto u = unit_pos();
    Array<i16> few(6);
    Array<i8> many(600);
    for (u32 i = 0; i < 6; ++i) few[i] = cast<i16>(u + i);
    cube_for (i, range<u32>(0, 600)) many[i] = cast<i8>(i % 7);
    a[u] = cast<i32>(few[5 - u / 2]) * 10 + cast<i32>(many[599 - u]);
  });
  CHECK_SAME(out, {54, 63, 62, 71, 70, 86});
}

TEST_CASE("copying an array copies its elements, and a slice of it does not") {
  const auto out = run_body<i32>(one_cube(), 3, [](Slice<i32> a) {
    Array<i32> original(2);
    original[0] = original[1] = 1;
    Array<i32> copy = original;
    const Slice<i32> view = original;
    copy[0] = 2;
    view[1] = 3;
    a[0] = original[0] * 10 + original[1];
    a[1] = copy[0] * 10 + copy[1];
    cube_if (a[2] == 0) original = copy;
    a[2] = view[0] * 10 + view[1];
  });
  CHECK_SAME(out, {13, 21, 21});
}

TEST_CASE("buffers may overlap") {
  const auto data = device().upload({1, 2, 3});
  const auto out = device().zeros<i32>(1);
  launch<shift_through_alias>(device(), one_cube(), data, device().upload({2}), out);
  CHECK_SAME(out.read(), {2});
  launch<shift_through_alias>(device(), one_cube(), data, data.slice(1, 3), out);
  CHECK_SAME(out.read(), {4});
}

TEST_CASE("the last element past 2 GB and past 2^32 elements can be reached") {
  for (const std::size_t size : {(std::size_t{1} << 31U) + 64, (std::size_t{1} << 32U) + 64}) {
    if (!has(size <= device().features().max_buffer_bytes, "buffers of " + show(size) + " bytes")) {
      CHECK_REFUSED("its largest buffer has", device().empty<u8>(size));
      continue;
    }
    CHECK_SAME((run<last_element, u64>(one_cube(), 3, device().empty<u8>(size))), {42, 7, size});
  }
}

TEST_CASE("shared memory and atomics are guarded too") {
  const auto body = [](Slice<u32> a) {
    const auto u = unit_pos();
    const Shared<u32> first(2);
    const Shared<Atomic<u32>> second(2);
    cube_if (u < 2) second[u].store(5);
    sync_cube();
    first[u] = 1;
    a[u] = second[u].fetch_add(1);
    sync_cube();
    a[u] += first[u] * 10 + second[u % 2].load() * 100;
  };
  CHECK_GUARDED(run_body<u32>(one_cube(4), 4, body), {615, 615, 600, 600});
}

TEST_CASE_TEMPLATE("a computed float keeps its bits when it is stored in parts", F, f16, f32, f64) {
  const auto kernel = [](Slice<u8> out, Var<F> x, Var<u32> odd) {
    out.slice(odd, 16).template as<F>()[0] = x + x;
    out[0] = cast<u8>(bit_cast<BitsOf<F>>(x * 3));
    out.template as<u16>()[5] = cast<u16>(bit_cast<BitsOf<F>>(x * 5));
    out.template as<u32>()[3] = cast<u32>(bit_cast<BitsOf<F>>(x * 7));
  };
  const auto x = static_cast<F>(0.3);
  const auto bits = [&](f64 factor) {
    return std::bit_cast<BitsOf<F>>(static_cast<F>(static_cast<f64>(x) * factor));
  };
  std::vector<u8> wanted(16);
  const auto put = [&](std::size_t at, auto value) {
    std::memcpy(&wanted[at], &value, sizeof value);
  };
  put(1, bits(2));
  put(0, static_cast<u8>(bits(3)));
  put(10, static_cast<u16>(bits(5)));
  put(12, static_cast<u32>(bits(7)));
  CHECK_SAME((run<kernel, u8>(one_cube(), 16, x, 1)), wanted);
}

TEST_CASE("an access in a branch that no unit takes touches nothing") {
  const auto kernel = [](Slice<f32> out, Slice<const f32> bias, Slice<const f32> in, Var<usize> k) {
    Var<f32> v = 1;
    cube_if (bias.len() > 0) v += bias[0];
    cube_if (k < in.len()) v += in[k];
    cube_for (i, range(k, in.len())) v += in[i];
    cube_if (unit_pos() > 100) v += in.unchecked()[k];
    cube_if (k >= in.len()) {
      out[unit_pos()] = v;
      cube_terminate;
    }
    out[unit_pos()] = in.unchecked()[k];
  };
  const auto guarded = [](Slice<f32> out, Slice<const f32> in, Var<usize> k) {
    out[unit_pos()] = in[k];
  };
  const Buffer<f32> in = device().upload({5.0F});
  for (const std::size_t k : {std::size_t{500'000'000}, std::size_t{1} << 44U}) {
    CHECK_SAME((run<kernel, f32>(one_cube(3), 3, Buffer<f32>(), in, k)), {1, 1, 1});
    CHECK_SAME((run<kernel, f32>(one_cube(), 1, Buffer<f32>(), in, k)), {1});
    CHECK_GUARDED((run<guarded, f32>(one_cube(3), 3, in, k)), {0, 0, 0});
    CHECK_GUARDED((run<guarded, f32>(one_cube(), 1, in, k)), {0});
  }
}

TEST_CASE("shared memory has two axes, each with its guard") {
  const auto kernel = [](Slice<u32> out, Var<u32> shift) {
    const Shared2D<u32> tile(2, 3);
    tile[unit_pos_y()][unit_pos_x()] = unit_pos() + 1;
    sync_cube();
    out[unit_pos()] = tile[unit_pos() % 2 + shift][unit_pos() / 2 + shift] * 10 + tile.flat()[5];
  };
  const Grid grid{CubeCount{1}, CubeDim{3, 2}};
  CHECK_SAME((run<kernel, u32>(grid, 6, 0)), {16, 46, 26, 56, 36, 66});
  CHECK_GUARDED((run<kernel, u32>(grid, 6, 1)), {56, 6, 66, 6, 6, 6});

  const auto inside = [](Slice<u32> out) {
    const Shared2D<u32> tile(2, 4);
    tile[unit_pos_y()][unit_pos_x()] = 1;
    out.unchecked()[0] = uniform_load(tile[1][2]);
  };
  CHECK(!contains(inspect<inside>(Target{"sm_80"}, grid, describe<u32>(1)).optimized_ir(), "cmpi"));
}

TEST_CASE("an index that is clamped or wrapped at an edge reaches its own element") {
  const auto kernel = [](Slice<u8> out, Slice<const u8> in, Var<i32> n) {
    const Var<i32> x = cast<i32>(unit_pos());
    cube_if (x != 70) out[(x + 3) % n] = in[clamp(x - 2, 0, n - 1)] + in[min(x + 30, n + 8)];
  };
  const auto wanted = tabulate<u8>(100, [](std::size_t i) {
    const auto x = static_cast<int>((i + 97) % 100);
    return x == 70 ? 0 : std::max(x - 2, 0) + (x < 70 ? x + 30 : 0);
  });
  CHECK_GUARDED((run<kernel, u8>(one_cube(100), 100, device().upload(iota<u8>(100)), 100)), wanted);
}

TEST_CASE("one unit alone reads zero far outside a slice, also on Mesa 26") {
  constexpr auto first = [](Slice<u64> to, Slice<const u64> from, Var<u32> far,
                            Comptime<bool> votes) {
    const Var<bool> any = *votes ? plane_any(unit_pos() < far) : Var<bool>(true);
    cube_if (unit_pos() == 0) to[0] = from[0] + from[far] + from[0x0F00'0000] + cast<u64>(any);
  };
  const Buffer<u64> in = device().upload(std::vector<u64>{7});
  for (const u32 units : {1U, 8U, 64U}) {
    for (const bool votes : {false, true})
      CHECK_GUARDED((run<first, u64>(one_cube(units), 1, in, 0x0700'0000U, votes)), {8});
  }
}
