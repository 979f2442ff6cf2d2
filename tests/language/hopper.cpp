// TMA, barriers, clusters, roles and `mma_async`. Devices without them are tested for
// their refusals, and the rules for all devices by compiling for Hopper.

#include "support/changing_operand.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

/// Cube `i` takes matrix `i` from row -3 and column 8 on, doubles it, and puts it at row 2.
void shift(TensorMap<const i32> from, TensorMap<i32> to) {
  const Tile<i32> tile(from.rows(), from.columns());
  const Barrier arrived(1);
  cube_if (unit_pos() == 0) {
    arrived.expect_bytes(tile.size_bytes());
    arrived.arrive();
    copy_async(from, {cube_pos(), -3, 8}, tile, arrived);
  }
  arrived.wait(0);
  cube_for (i, range(unit_pos(), tile.rows() * tile.columns(), cube_dim()))
    tile(i / tile.columns(), i % tile.columns()) *= 2;
  publish_tiles();
  sync_cube();
  cube_if (unit_pos() == 0) {
    copy_async(tile, to, {cube_pos(), 2, 0});
    copy_wait();
  }
}

/// Each cube of a cluster copies 8 rows to all, and then writes out all that it has got.
void gather(Slice<i32> out, TensorMap<const i32> from) {
  const Tile<i32> tile(8 * cluster_dim(), 32);
  const Barrier arrived(1);
  const Barrier done(cluster_dim());
  cube_if (unit_pos() == 0) {
    arrived.expect_bytes(tile.size_bytes());
    arrived.arrive();
    copy_async(from, {8 * cube_pos(), 0}, tile.part(8, 32, cube_pos_cluster()), arrived, ~0U);
  }
  arrived.wait(0);
  for (u32 row = 0; row < tile.rows(); ++row)
    out[(cube_pos() * tile.rows() + row) * 32 + unit_pos()] = tile(row, unit_pos());
  cube_if (unit_pos() < cluster_dim()) done.arrive_at(unit_pos());
  done.wait(0);
  sync_cluster();
}

/// A producer hands five numbers to consumers through one word.
void hand_over(Slice<u32> out) {
  const Shared<u32> word(1);
  const Shared<u32> sums(256);
  const Barrier full(1);
  const Barrier free(256);
  cube_role (4, 40) {
    cube_if (unit_pos_role() == 0) {
      cube_for (phase, range<u32>(0, 5)) {
        free.wait(phase - 1);
        word[0] = phase + 1;
        full.arrive();
      }
    }
  }
  cube_role (8, 232) {
    Var<u32> sum = unit_pos_role();
    cube_for (phase, range<u32>(0, 5)) {
      full.wait(phase);
      sum += 1000 * word[0];
      free.arrive();
    }
    sums[unit_pos_role()] = sum;
    sync_role();
    out[unit_pos_role()] = sums[255 - unit_pos_role()];
  }
}

struct Form {
  u32 columns;
  u32 k_size;
  u8 transposes_left;
  u8 transposes_right;
  u16 left_in_registers;
};

/// Twice the product of `a`, and of `b` that is given as columns.
template <class T>
void product(Slice<SumOf<T>> c, Slice<const T> a, Slice<const T> b, Comptime<Form> form) {
  const u32 k_size = form->k_size;
  const auto staged = [&](const Slice<const T>& from, u32 lines, bool transposes) {
    const Tile<T> tile = transposes ? Tile<T>(k_size, lines).transposed() : Tile<T>(lines, k_size);
    cube_for (i, range(unit_pos(), lines * k_size, cube_dim()))
      tile(i / k_size, i % k_size) = from[i];
    return tile;
  };
  const Tile<T> left = staged(a, 64, form->transposes_left != 0);
  const Tile<T> right = staged(b, form->columns, form->transposes_right != 0).transposed();
  publish_tiles();
  sync_cube();
  Matrix<SumOf<T>> sums(MatrixUse::sums, 16, form->columns);
  sums.fill(7);
  Matrix<T> own(MatrixUse::left, 16, k_size);
  own.load(left.part(16, k_size, plane_pos()));
  for (const bool adds : {false, true})
    form->left_in_registers != 0 ? mma_async(own, right, sums, adds)
                                 : mma_async(left, right, sums, adds);
  mma_wait(sums);
  sums.store(c.slice(plane_pos() * (16 * form->columns), c.len()), form->columns);
}

template <class T>
void check_product(const Form& form) {
  INFO(form.columns, " columns, K ", form.k_size, ", ", +form.transposes_left,
       +form.transposes_right, form.left_in_registers);
  const std::size_t bytes = (64 + std::size_t{form.columns}) * form.k_size * sizeof(T);
  if (!has(bytes <= device().features().max_shared_bytes, show(bytes) + " bytes of shared memory"))
    return;
  const auto numbers = [&](std::size_t lines) {
    std::mt19937_64 random(lines + 1);
    return tabulate<T>(lines * form.k_size,
                       [&](std::size_t) { return static_cast<f32>(random() % 7) - 3; });
  };
  const auto a = numbers(64);
  const auto b = numbers(form.columns + 1);
  const auto got = run<product<T>, SumOf<T>>(
      one_cube(std::size_t{4} * device().features().plane_dim), std::size_t{64} * form.columns,
      device().upload(a), device().upload(b), form);
  CHECK_SAME(got, tabulate<SumOf<T>>(got.size(), [&](std::size_t i) {
               f32 sum = 0;
               for (u32 k = 0; k < form.k_size; ++k)
                 sum += static_cast<f32>(a[i / form.columns * form.k_size + k]) *
                        static_cast<f32>(b[i % form.columns * form.k_size + k]);
               return 2 * sum;
             }));
}

template <class Body>
std::string refusal_on_hopper(Body /*body*/) {
  return refusal(
      [] { inspect<body_kernel<Body, i32>>(Target{"sm_90a"}, one_cube(384), describe<i32>(1)); });
}

} // namespace

TEST_CASE("TMA reads zeros outside a tensor, and writes only inside") {
  constexpr std::size_t rows = 11;
  constexpr std::size_t columns = 68;
  const auto values = iota<i32>(2 * rows * columns, 1);
  const TensorBuffer from(device().upload(values), {2, rows, columns});
  // These have each swizzle, and several panels.
  for (const u32 width : {4U, 8U, 16U, 64U, 24U}) {
    CAPTURE(width);
    const TensorBuffer to(device().zeros<i32>(values.size()), from.shape());
    const auto run = [&] {
      launch<shift>(device(), {CubeCount{2}, CubeDim{64}}, tensor_map(from, 16, width),
                    tensor_map(to, 16, width));
    };
    if (!HAS(async_copies)) {
      CHECK_REFUSED("needs the feature async_copies", run());
      return;
    }
    run();
    CHECK_SAME(to.buffer().read(), tabulate<i32>(values.size(), [&](std::size_t i) {
                 const bool is_copied = i / columns % rows >= 5 &&
                                        i % columns < std::min<std::size_t>(width, columns - 8);
                 return is_copied ? 2 * values[i - 5 * columns + 8] : 0;
               }));
  }
}

TEST_CASE("one copy reaches all cubes of a cluster") {
  constexpr std::size_t each = std::size_t{8} * 32;
  const TensorBuffer from(device().upload(iota<i32>(4 * each)), {32, 32});
  const auto got = [&] {
    return run<gather, i32>({CubeCount{4}, CubeDim{32}, 2}, 8 * each, tensor_map(from, 8, 32));
  };
  if (!HAS(clusters)) {
    CHECK_REFUSED("needs the feature clusters", got());
    return;
  }
  CHECK_SAME(got(), tabulate<i32>(8 * each, [](std::size_t i) {
               return i / (4 * each) * (2 * each) + i % (2 * each);
             }));
}

TEST_CASE("a cluster may lie along any axes") {
  if (!HAS(clusters)) return;
  constexpr std::size_t each = std::size_t{8} * 32;
  const CubeCount count{2, 4, 6};
  const TensorBuffer from(device().upload(iota<i32>(48 * each)), {384, 32});
  for (const ClusterDim sides : {ClusterDim{1, 2}, {1, 1, 3}, {2, 2, 2}}) {
    const std::size_t cubes = std::size_t{sides.x} * sides.y * sides.z;
    const auto got =
        run<gather, i32>({count, CubeDim{32}, sides}, 48 * cubes * each, tensor_map(from, 8, 32));
    CHECK_SAME(got, tabulate<i32>(got.size(), [&](std::size_t i) {
                 const std::size_t cube = i / each / cubes;
                 const std::size_t member = i / each % cubes;
                 const std::size_t x = cube % 2 / sides.x * sides.x + member % sides.x;
                 const std::size_t y =
                     cube / 2 % 4 / sides.y * sides.y + member / sides.x % sides.y;
                 const std::size_t z = cube / 8 / sides.z * sides.z + member / sides.x / sides.y;
                 return ((z * 4 + y) * 2 + x) * each + i % each;
               }));
  }
  CHECK_REFUSED("1 x 3 x 1 does not suit 2 x 4 x 6",
                run<gather, i32>({count, CubeDim{32}, {1, 3}}, 1, tensor_map(from, 8, 32)));
}

TEST_CASE("roles hand work over through barriers") {
  if (!HAS(roles)) {
    CHECK_REFUSED("lacks the feature roles", run_body<i32>(one_cube(64), 1, [](Slice<i32>) {
                    cube_role (1) {
                    }
                  }));
    return;
  }
  CHECK_SAME((run<hand_over, u32>(one_cube(384), 256)),
             tabulate<u32>(256, [](std::size_t i) { return 15255 - i; }));
}

TEST_CASE("mma_async multiplies tiles in any order, and a matrix in registers") {
  for (const Form form : {Form{8, 16, 0, 0, 0},
                          {40, 32, 0, 0, 0},
                          {256, 128, 0, 0, 0},
                          {128, 32, 1, 1, 0},
                          {32, 16, 0, 1, 0},
                          {48, 48, 1, 1, 1},
                          {64, 64, 0, 0, 1}})
    check_product<bf16>(form);
  check_product<f16>({64, 64, 1, 0, 0});
  check_product<f32>({24, 32, 0, 0, 0});
  check_product<f32>({8, 8, 0, 0, 1});
  check_product<e4m3>({16, 128, 0, 0, 0});
  check_product<e5m2>({16, 32, 0, 0, 1});
  check_product<i8>({48, 256, 0, 0, 0});
}

TEST_CASE("mma_async ignores the last 13 bits of an f32") {
  const auto almost = device().upload(std::vector<f32>(512, 1 + 0x1.FFp-11F));
  CHECK_SAME((run<product<f32>, f32>(one_cube(std::size_t{4} * device().features().plane_dim), 512,
                                     almost, almost, Form{8, 8, 0, 0, 0})),
             std::vector<f32>(512, 16));
}

TEST_CASE("an im2col copy gives a tap of each place, and check refuses another start") {
  if (!HAS(async_copies)) return;
  const auto kernel = [](Slice<i32> out, TensorMap<const i32> patches, Var<i32> first) {
    const Tile<i32> tile(8, 4);
    const Barrier full(1);
    cube_if (unit_pos() == 0) {
      full.expect_bytes(tile.size_bytes());
      full.arrive();
      copy_async(patches, {0, first, first, 0, 1, 0}, tile, full);
    }
    full.wait(0);
    cube_if (unit_pos() < 8) out[unit_pos()] = tile(unit_pos(), 1);
  };
  const TensorBuffer images(device().upload(iota<i32>(128)), {2, 4, 4, 4});
  const auto map = im2col_map(images, 8, 4, {1, 2, 2}, {1, 2, 2});
  CHECK_SAME((run<kernel, i32>(one_cube(32), 8, map, -1)), {0, 5, 0, 37, 0, 69, 0, 101});
  if (on_check())
    CHECK_REFUSED("one of its map's places", (run<kernel, i32>(one_cube(32), 8, map, 0)));
}

TEST_CASE("a left operand in registers may change while its mma_async runs") {
  if (!HAS(plane_dim == 32)) return;
  CHECK_SAME((run<changing_operand, f32>(one_cube(128), 4096, 100)),
             std::vector<f32>(4096, 64 * 5050));
}

TEST_CASE("what would hang or misread on Hopper is refused") {
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   cube_role (4) sync_cube();
                 }),
                 "use sync_role()");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   cube_role (13) {
                   }
                 }),
                 "the cube has 12 left");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   cube_role (8, 232) {
                   }
                 }),
                 "put those that need few first");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   cube_role (3, 40) {
                   }
                 }),
                 "a multiple of 4 planes");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   cube_role (4, 42) {
                   }
                 }),
                 "in steps of 8");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32> a) {
                   cube_if (a[0] > 0)
                     cube_role (4) {
                     }
                 }),
                 "inside another block");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) { sync_role(); }), "not inside a cube_role");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) { const Barrier barrier(0); }), "arrivals");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   Matrix<i32> sums(MatrixUse::sums, 16, 32);
                   mma_async(Tile<i8>(64, 32), Tile<i8>(32, 32), sums);
                 }),
                 "8-bit operands are stored along K");
  CHECK_CONTAINS(refusal_on_hopper([](Slice<i32>) {
                   Matrix<f32> sums(MatrixUse::sums, 16, 32);
                   mma_async(Tile<f16>(32, 32), Tile<f16>(32, 32), sums);
                 }),
                 "takes a Tile of 64 x K");
  CHECK_REFUSED(
      "does not suit 3 x 1 x 1",
      inspect<hand_over>(Target{"sm_90a"}, {CubeCount{3}, CubeDim{384}, 2}, describe<u32>(1)));

  const TensorBuffer tensor(device().zeros<i32>(80), {8, 10});
  CHECK_FALSE(is_mappable(tensor));
  CHECK_REFUSED("a stride is not a multiple of 16 bytes", tensor_map(tensor, 8, 4));
  const TensorBuffer padded(tensor.buffer(), {6, 10}, {12, 1});
  CHECK_REFUSED("not 8 x 3", tensor_map(padded, 8, 3));
  CHECK_REFUSED("has 2 axes, and the corner 3",
                inspect<shift>(Target{"sm_90a"}, one_cube(32), tensor_map(padded, 8, 4),
                               tensor_map(padded, 8, 4)));
}
