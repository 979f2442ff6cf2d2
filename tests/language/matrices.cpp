// Tiles, and products of matrices in a plane.

#include "support/test.hpp"

using namespace test;

namespace {

constexpr u32 rows = 32;

/// Small integers, whose products and sums every type holds exactly.
template <class T>
std::vector<T> small_numbers(std::size_t count, u64 seed) {
  std::mt19937_64 random(seed);
  return tabulate<T>(count, [&](std::size_t) { return static_cast<f32>(random() % 9) - 4; });
}

enum class Way : u8 { slices, tiles, transposed_tiles };

/// `a` is row-major, and `b` column-major.
template <class T>
void product(Slice<SumOf<T>> c, Slice<const T> a, Slice<const T> b, Comptime<u32> columns,
             Comptime<u32> k_size, Comptime<Way> way) {
  Matrix<T> left(MatrixUse::left, rows, k_size);
  Matrix<T> right(MatrixUse::right, k_size, columns);
  Matrix<SumOf<T>> sums(MatrixUse::sums, rows, columns);
  sums.fill(1);
  if (way == Way::slices) {
    left.load(a, k_size);
    right.load(b, k_size, MatrixOrder::column_major);
  } else {
    // Each operand is the lower right quarter of a tile.
    const auto staged = [&](const Slice<const T>& from, u32 lines) {
      const Tile<T> whole = way == Way::tiles ? Tile<T>(2 * lines, 2 * k_size)
                                              : Tile<T>(2 * k_size, 2 * lines).transposed();
      const Tile<T> part = whole.part(lines, k_size, cube_count(), 1);
      cube_for (i, range(unit_pos(), lines * k_size, cube_dim()))
        part(i / k_size, i % k_size) = from[i];
      sync_cube();
      return part;
    };
    left.load(staged(a, rows));
    right.load(staged(b, columns).transposed());
  }
  mma(left, right, sums);
  sums.store(c, columns);
}

template <class T>
void check_product(u32 columns, u32 k_size, Way way) {
  INFO(columns, " columns, K ", k_size, ", way ", static_cast<int>(way));
  const auto a = small_numbers<T>(std::size_t{rows} * k_size, 1);
  const auto b = small_numbers<T>(std::size_t{columns} * k_size, 2);
  const auto got = run<product<T>, SumOf<T>>(one_cube(device().features().plane_dim),
                                             std::size_t{rows} * columns, device().upload(a),
                                             device().upload(b), columns, k_size, way);
  CHECK_SAME(got, tabulate<SumOf<T>>(got.size(), [&](std::size_t i) {
               f32 sum = 1;
               for (u32 k = 0; k < k_size; ++k)
                 sum += static_cast<f32>(a[i / columns * k_size + k]) *
                        static_cast<f32>(b[i % columns * k_size + k]);
               return sum;
             }));
}

template <class Body>
std::string refusal_in_plane(Body body) {
  return refusal([&] { run_body<f32>(one_cube(device().features().plane_dim), 1, body); });
}

} // namespace

TEST_CASE_TEMPLATE("mma adds the product of two matrices", T, f16, bf16, f32, f64, i8, e4m3, e5m2) {
  constexpr u32 step = std::max<u32>(32 / sizeof(T), 8);
  check_product<T>(8, step, sizeof(T) == 1 ? Way::tiles : Way::slices);
  check_product<T>(16, 2 * step, Way::tiles);
  check_product<T>(16, step, Way::transposed_tiles);
  if (sizeof(T) == 2) check_product<T>(24, step, Way::tiles);
  if (!on_check()) check_product<T>(64, 4 * step, Way::slices);
}

TEST_CASE("products of bf16 are exact where a factor is subnormal") {
  if (!HAS(subnormals)) return;
  const std::vector<bf16> tiny(std::size_t{rows} * 16, bf16(0x1p-130F));
  const std::vector<bf16> large(std::size_t{rows} * 16, bf16(0x1p126F));
  for (const auto& [a, b] : {std::pair(tiny, large), std::pair(large, tiny)}) {
    CHECK_SAME(
        (run<product<bf16>, f32>(one_cube(device().features().plane_dim), std::size_t{rows} * 8,
                                 device().upload(a), device().upload(b), 8, 16, Way::slices)),
        std::vector<f32>(std::size_t{rows} * 8, 2));
  }
}

TEST_CASE("mma takes bytes of either sign on either side") {
  const auto check = []<class A, class B>(A /*left*/, B /*right*/) {
    const auto kernel = [](Slice<i32> c, Slice<const A> a, Slice<const B> b) {
      Matrix<A> left(MatrixUse::left, 16, 32);
      Matrix<B> right(MatrixUse::right, 32, 8);
      Matrix<i32> sums(MatrixUse::sums, 16, 8);
      left.load(a, 32);
      right.load(b, 8);
      mma(left, right, sums);
      sums.store(c, 8);
    };
    const auto a = random_bits<A>(512, 1);
    const auto b = random_bits<B>(256, 2);
    CHECK_SAME((run<kernel, i32>(one_cube(device().features().plane_dim), 128, device().upload(a),
                                 device().upload(b))),
               tabulate<i32>(128, [&](std::size_t i) {
                 i32 sum = 0;
                 for (std::size_t k = 0; k < 32; ++k) sum += a[i / 8 * 32 + k] * b[k * 8 + i % 8];
                 return sum;
               }));
  };
  check(u8(), u8());
  check(u8(), i8());
  check(i8(), u8());
}

TEST_CASE("mma is the hardware's own instruction where a target has one") {
  const auto code = [](const char* target) {
    return inspect<product<bf16>>(Target{target}, one_cube(32), describe<f32>(1), describe<bf16>(1),
                                  describe<bf16>(1), 8, 16, Way::tiles)
        .code();
  };
  CHECK_CONTAINS(code("sm_80"), "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32");
  CHECK_CONTAINS(code("sm_80"), "ldmatrix");
  CHECK_CONTAINS(code("spirv-nvidia"), "CooperativeMatrixMulAdd");
  CHECK_FALSE(contains(code("sm_75"), "mma.sync"));
#ifdef __x86_64__
  CHECK_CONTAINS(code("sapphirerapids"), "tdpbf16ps");
  CHECK_CONTAINS(code("cooperlake"), "vdpbf16ps");
#endif
  const auto on_turing = []<class T>(T /*zero*/) {
    return inspect<product<T>>(Target{"sm_75"}, one_cube(32), describe<SumOf<T>>(1), describe<T>(1),
                               describe<T>(1), 8, 32, Way::tiles)
        .code();
  };
  CHECK_CONTAINS(on_turing(f16()), "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32");
  CHECK_CONTAINS(on_turing(i8()), "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32");
}

TEST_CASE("f32 operands are rounded to 11 digits, with ties away from zero") {
  std::vector<f32> a(std::size_t{rows} * 8);
  const std::array firsts{1 + 0x1p-11F, 1 + 0x1p-12F, -1 - 0x3p-12F, test::nan};
  for (std::size_t i = 0; i < firsts.size(); ++i) a[8 * i] = firsts.at(i);
  const auto got =
      run<product<f32>, f32>(one_cube(device().features().plane_dim), a.size(), device().upload(a),
                             device().upload(std::vector<f32>(64, 1)), 8, 8, Way::slices);
  CHECK_SAME(std::vector{got[0], got[8], got[16], got[24]},
             {2 + 0x1p-10F, 2, -0x1p-10F, test::nan});
}

TEST_CASE("each unit knows where its sums lie") {
  const auto got = run_body<i32>(one_cube(device().features().plane_dim), std::size_t{16} * 24,
                                 [](Slice<i32> out) {
                                   Matrix<i32> sums(MatrixUse::sums, 16, 24);
                                   sums.generate([](const Var<u32>& row, const Var<u32>& column) {
                                     return cast<i32>(row * 24 + column);
                                   });
                                   Matrix<i32> more = sums;
                                   for (u32 i = 0; i < more.size(); ++i)
                                     more.set(i, more.get(i) + 5);
                                   cube_if (out.len() > 1) sums = more;
                                   const Tile<i32> tile(16, 24);
                                   sums.store(tile);
                                   sync_cube();
                                   cube_for (i, range(unit_pos(), 16 * 6, cube_dim()))
                                     out.as<i32>(4)[i] = tile.vector(i / 6, i % 6, 4);
                                 });
  CHECK_SAME(got, iota<i32>(got.size(), 5));
}

TEST_CASE("an accumulator is stored to a tile of 16-bit floats, in either order") {
  constexpr auto kernel = [](Slice<f16> out, Comptime<bool> transposes) {
    Matrix<f32> sums(MatrixUse::sums, 32, 48);
    sums.load(out.as<f32>(), 48);
    const Tile<f16> whole = *transposes ? Tile<f16>(96, 64).transposed() : Tile<f16>(64, 96);
    const Tile<f16> tile = whole.part(32, 48, 1, 1);
    sums.store(tile);
    sync_cube();
    cube_for (i, range(unit_pos(), 32 * 48, cube_dim())) out[i] = tile(i / 48, i % 48);
  };
  for (const bool transposes : {false, true}) {
    const Buffer<f16> out = device().upload(iota<f32>(std::size_t{32} * 48)).as<f16>();
    launch<kernel>(device(), one_cube(device().features().plane_dim), out, transposes);
    CHECK_SAME(out.slice(0, out.size() / 2).read(), iota<f16>(out.size() / 2));
  }
  CHECK_CONTAINS(inspect<kernel>(Target{"sm_90a"}, one_cube(32), describe<f16>(1), true).code(),
                 "stmatrix.sync.aligned.m8n8.x4.trans");
}

TEST_CASE("tiles are guarded") {
  const auto body = [](Slice<i32> out) {
    const Tiles<i32> tiles(2, 8, 4);
    cube_for (i, range<u32>(0, 64)) tiles[i / 32](i / 4 % 8, i % 4) = cast<i32>(i + 1);
    const Var<usize> two = 2 * cube_count();
    tiles[0](0, 2 * two) = 99;
    out[0] = tiles[0](4 * two, 0);
    out[1] = tiles[0](1, 0);
    out[2] = tiles[two](0, 1);
  };
  CHECK_GUARDED(run_body<i32>(one_cube(), 3, body), {0, 5, 2});
  if (!on_check()) return;
  CHECK_REFUSED("this index is not below 2", run_body<i32>(one_cube(), 1, [](Slice<i32> /*out*/) {
                  Tiles<i32>(2, 8, 4)[cube_count() + 1];
                }));
}

TEST_CASE("matrices and tiles that make no sense are refused at the user's line") {
  const std::string message = refusal_in_plane([](Slice<f32>) {
    here(1);
    const Matrix<f16> a(MatrixUse::left, 16, 8);
  });
  CHECK_CONTAINS(message, "matrices.cpp:" + std::to_string(marked_line) +
                              "): this Matrix is a multiple of 16 x 16");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) { const Matrix<f16> a(MatrixUse::sums, 16, 8); }),
                 "an accumulator is f32, f64, i32 or u32");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) {
                   Matrix<f32> sums(MatrixUse::sums, 16, 8);
                   mma(Matrix<f16>(MatrixUse::left, 16, 32), Matrix<f16>(MatrixUse::right, 16, 8),
                       sums);
                 }),
                 "cannot add the product of 16 x 32 and 16 x 8 to 16 x 8");
  CHECK_CONTAINS(refusal_in_plane(
                     [](Slice<f32>) { Matrix<f32>(MatrixUse::left, 16, 8).load(Tile<f32>(8, 8)); }),
                 "meets one of 8 x 8");
  CHECK_CONTAINS(
      refusal_in_plane([](Slice<f32> out) { Matrix<f32>(MatrixUse::left, 16, 8).store(out, 8); }),
      "only an accumulator");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) { const Tile<f16> tile(8, 4); }),
                 "cannot be 8 x 4");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) { (void)Tile<f16>(24, 8).part(16, 8, 0); }),
                 "no whole number of parts");
  CHECK_CONTAINS(refusal_in_plane([](Slice<f32>) { Tiles<f16>(2, 8, 8)[2]; }),
                 "index 2, where the length is 2");
  if (device().features().plane_dim == 1) return;
  CHECK_REFUSED("needs whole planes", run_body<f32>(one_cube(), 1, [](Slice<f32>) {
                  const Matrix<f32> a(MatrixUse::sums, 16, 8);
                }));
}
