// Schedulers, computed and shared sources, outputs, weight decoders and rings.

#include "support/test.hpp"

using namespace test;

namespace {

void count_tiles(Slice<Atomic<u32>> visits, TileScheduler tiles, Var<u32> down, Var<u32> across) {
  Var<u32> number;
  tiles.for_each([&](const MatmulPosition& tile) {
    const MatmulPosition again = tiles[number];
    number += 1;
    cube_if ((again.batch == tile.batch) & (again.row == tile.row) & (again.column == tile.column))
      visits[(tile.batch * down + tile.row / tiles.rows()) * across + tile.column / tiles.columns()]
          .fetch_add(1);
  });
  cube_if (number != tiles.count()) visits[0].fetch_add(100);
}

/// A product of integers, in tiles of 64 x 16. The right operand is computed if it has no tensor.
void multiply(TileSource<f16> a, std::optional<TileSource<f16>> b, Slice<const f32> b_values,
              MatmulOutput out, TileScheduler tiles, Comptime<PipelineOptions> options) {
  const Var<usize> k_size = a.shape(2);
  const Var<u32> steps = cast<u32>((k_size + 31) / 32);
  const auto computed = computed_source<f16>(16, 32, 1, [&](const TileIndex& at) {
    Var<f32> value;
    cube_if ((at[0] < out.columns()) & (at[1] < k_size)) value = b_values[at[0] * k_size + at[1]];
    return splat(value, 1);
  });
  TilePipeline pipeline(
      tiles, steps, options,
      Feed{a, [](const MatmulPosition& tile,
                 const Var<u32>& step) { return TileIndex{tile.batch, tile.row / 64, step}; }},
      Feed{b ? *b : computed, [](const MatmulPosition& tile, const Var<u32>& step) {
             return TileIndex{tile.column / 16, step};
           }});
  pipeline.run([&] {
    tiles.for_each([&](const MatmulPosition& tile) {
      Matrix<f32> sums(MatrixUse::sums, 16, 16);
      cube_for (step, range(steps)) {
        const auto [left, right] = pipeline.take();
        mma_async(left, right.transposed(), sums);
        mma_wait(sums);
      }
      pipeline.release();
      out.store(sums, {tile.batch, tile.row + 16 * plane_pos(), tile.column});
    });
  });
}

/// Two cubes, or two clusters, go through all tiles.
void check_product(std::size_t k, bool is_computed, u32 cluster, const PipelineOptions& options) {
  INFO("K ", k, ", computed ", is_computed, ", cluster ", cluster, ", ", options.stages, " stages");
  const Shape shape{2, 70, 18};
  const auto a = tabulate<f16>(140 * k, [](std::size_t i) { return static_cast<f32>(i % 7) - 3; });
  const auto b = tabulate<f32>(18 * k, [](std::size_t i) { return static_cast<f32>(i % 5) - 2; });
  const TensorBuffer right(device().upload(std::vector<f16>(b.begin(), b.end())), {18, k});
  const TensorBuffer out(device().zeros<i32>(std::size_t{2} * 70 * 18), shape);
  const auto plus_bias = [](const Var<f32>& sum, const MatmulPosition& at, Slice<const f32> bias) {
    return sum + bias[at.batch * 18 + at.column];
  };
  // It outlives its arguments.
  const auto output = matmul_output(out, plus_bias, device().upload(iota<f32>(36)));
  launch<multiply>(device(), {CubeCount{2 * cluster}, pipeline_dim(device(), 4), cluster},
                   tile_source(device(), TensorBuffer(device().upload(a), {2, 70, k}), 64, 32),
                   is_computed ? std::nullopt
                               : std::optional(tile_source(device(), right, 16, 32, cluster)),
                   device().upload(b), output, TileSchedule(shape, 64, 16, cluster), options);
  CHECK_SAME(out.buffer().read(), tabulate<i32>(out.buffer().size(), [&](std::size_t i) {
               const std::size_t bias = i / 18 / 70 * 18 + i % 18;
               auto sum = static_cast<f32>(bias);
               for (std::size_t j = 0; j < k; ++j)
                 sum += f32(a[i / 18 * k + j]) * b[i % 18 * k + j];
               return sum;
             }));
}

/// `y = x * transposed(w)`, for up to 8 rows of `x`. A plane has 32 rows of weights.
template <class F>
void linear(TileSource<F> x, WeightDecoder<F> w, MatmulOutput y) {
  const Var<u32> steps = cast<u32>((w.columns() + (weight_step - 1)) / weight_step);
  TilePipeline pipeline(steps, {}, Feed{x, [](const Var<u32>& k) { return TileIndex{0, k}; }});
  pipeline.run([&] {
    const Var<usize> first = cube_pos() * 32;
    Matrix<f32> sums(MatrixUse::sums, 32, 8);
    WeightBlock<F> next = w.load(first, 32, 0);
    cube_for (k, range(steps)) {
      const WeightBlock<F> block = next;
      next = w.load(first, 32, k + 1);
      mma(block, std::get<0>(pipeline.take()).transposed(), sums);
    }
    y.store_transposed(sums, {0, 0, first});
  });
}

template <class F>
void check_linear(const QuantScheme& scheme, std::size_t k, f64 largest) {
  INFO(scheme.name(), ", K ", k, ", up to ", largest);
  constexpr std::size_t m = 3;
  constexpr std::size_t n = 37;
  const auto x = random_between<F>(m * k, -1, 1);
  const QuantizedTensor w = quantize(
      device(), device().upload(random_between<f32>(n * k, -largest, largest, 2)), {n, k}, scheme);
  const TensorBuffer y(device().zeros<f32>(m * n), {m, n});
  launch<linear<F>>(device(), {CubeCount{2}, pipeline_dim(device(), 1)},
                    tile_source(device(), TensorBuffer(device().upload(x), {m, k}), 8, weight_step),
                    w, matmul_output(y));
  const std::vector<f32> weights = dequantize<f32>(device(), w).read();
  const std::vector<f32> got = y.buffer().read();
  for (std::size_t i = 0; i < got.size(); ++i) {
    f64 sum = 0;
    for (std::size_t j = 0; j < k; ++j) sum += f64{f32(x[i / n * k + j])} * weights[i % n * k + j];
    REQUIRE(std::abs(got[i] - sum) <= 0x1p-8 * largest * std::sqrt(k));
  }
}

/// Goes through `in` in runs, and writes each with 1 added.
void stream_runs(Slice<u16> out, Slice<const u16> in, Var<u32> run) {
  constexpr u32 room = 48;
  const Shared<u16> stages(2 * room);
  const Shared<u16> result(room);
  StageRing ring(2, 1);
  const auto stage_at = [&](const Var<u32>& stage) {
    return stages.slice(stage * room, stage * room + run);
  };
  cube_for (first, range(0, out.len(), run)) {
    cube_if (unit_pos() == 32) {
      ring.fill(2 * run, [&](const Var<u32>& stage, const Barrier& full) {
        copy_async(in.slice(first, in.len()), stage_at(stage), full);
      });
    }
    cube_if (plane_pos() == 0) {
      const Var<u32> stage = ring.take();
      cube_for (i, range(unit_pos(), run, 32)) result[i] = stage_at(stage)[i] + 1;
      ring.release(stage);
      cube_if (unit_pos() == 0) {
        copy_async(result.slice(0, run), out.slice(first, out.len()));
        copy_wait();
      }
      sync_plane();
    }
  }
}

} // namespace

TEST_CASE("a scheduler gives each tile to one cube") {
  const TileSchedule schedule({2, 3, 5000, 50}, 256, 16);
  for (const Grid& grid :
       {schedule.grid(CubeDim{1}), schedule.persistent_grid(device(), CubeDim{1}),
        Grid{CubeCount{7}, CubeDim{1}}, Grid{CubeCount{500}, CubeDim{1}}})
    CHECK_SAME((run<count_tiles, u32>(grid, 480, schedule, 20, 4)), std::vector<u32>(480, 1));
  const TileSchedule none({0, 50}, 16, 16);
  CHECK_SAME((run<count_tiles, u32>(one_cube(), 1, none, 0, 0)), std::vector<u32>{0});
  CHECK_REFUSED("two or more axes", TileSchedule({5}, 16, 16));
  CHECK_REFUSED("fewer than 2^31 tiles", TileSchedule({1U << 20U, 1U << 20U}, 16, 16));
  CHECK_REFUSED("launch its grid()",
                run<count_tiles, u32>(one_cube(), 1, TileSchedule({9, 9}, 8, 8, 2), 2, 2));
}

TEST_CASE("a pipeline runs ahead through a scheduler's tiles, of tensors and of a function") {
  check_product(72, false, 1, {.stages = 3});
  check_product(72, true, 1, {.stages = 2, .unchecked = true});
  check_product(35, true, 1, {.stages = 1});
  check_product(0, false, 1, {.stages = 3});
}

TEST_CASE("a pipeline's steps that a tile leaves are reported") {
  const auto kernel = [](Slice<i32> /*out*/, TileSource<i32> source, TileScheduler tiles) {
    TilePipeline pipeline(tiles, 2, {},
                          Feed{source, [](const Var<u32>& step) { return TileIndex{step, 0}; }});
    pipeline.run([&] { tiles.for_each([&](const MatmulPosition& /*tile*/) { pipeline.take(); }); });
  };
  const TensorBuffer table(device().zeros<i32>(64), {16, 4});
  CHECK_REFUSED("a take() for each step of each tile",
                run<kernel, i32>({CubeCount{1}, pipeline_dim(device(), 1)}, 1,
                                 tile_source(device(), table, 8, 4), TileSchedule({16, 4}, 8, 4)));
}

TEST_CASE("a pipeline takes steps that differ between tiles") {
  // Tile `t` has `t + 1` steps. Row `r` of step `s` is vector `7 s + r`, or the last.
  const auto kernel = [](Slice<i32> out, Slice<const Vector<i32>> vectors, TileSource<i32> table,
                         TileScheduler tiles) {
    const auto steps = [](const MatmulPosition& tile) { return cast<u32>(tile.row / 8 + 1); };
    const auto source =
        computed_source<i32>(32, 4, 4, [&](const TileIndex& at) -> Var<Vector<i32>> {
          return vectors[min(at[0] / 32 * 7 + at[0] % 32, 19)];
        });
    const auto index = [](const Var<u32>& step) { return TileIndex{step, 0}; };
    TilePipeline pipeline(tiles, steps, {.stages = 3}, Feed{source, index}, Feed{table, index});
    pipeline.run([&] {
      cube_if (unit_pos() == 0) prefetch(vectors.slice(1, 19));
      tiles.for_each([&](const MatmulPosition& tile) {
        Var<i32> sum;
        cube_for (step, range(steps(tile))) {
          const auto [gathered, tabled] = pipeline.take();
          sum += gathered(9, 1) + tabled(0, 0);
        }
        cube_if (unit_pos() == 0) out[tile.row / 8] = sum;
      });
    });
  };
  const TensorBuffer table(device().upload(iota<i32>(128)), {32, 4});
  CHECK_SAME((run<kernel, i32>({CubeCount{2}, pipeline_dim(device(), 1)}, 4,
                               device().upload(iota<i32>(80)).vectorized(4),
                               tile_source(device(), table, 8, 4), TileSchedule({32, 4}, 8, 4))),
             {37, 37 + 65 + 32, 37 + 65 + 77 + 96, 37 + 65 + 2 * 77 + 192});
}

TEST_CASE("the cubes of a cluster share a source") {
  if (!HAS(clusters)) return;
  check_product(72, false, 2, {.stages = 2});
}

TEST_CASE("an accumulator is stored from any column on") {
  const auto kernel = [](MatmulOutput out, Var<u32> column) {
    Matrix<i32> sums(MatrixUse::sums, 16, 8);
    sums.fill(300);
    here(1);
    out.store(sums, {0, 1, column});
  };
  for (const u32 column : {2U, 3U}) {
    const TensorBuffer out(device().zeros<f16>(36), {3, 12});
    launch<kernel>(device(), one_cube(device().features().plane_dim), matmul_output(out), column);
    CHECK_SAME(out.buffer().read(), tabulate<f16>(36, [&](std::size_t i) {
                 return i >= 12 && i % 12 - column < 8 ? 300.0F : 0.0F;
               }));
  }
  if (on_check()) {
    const TensorBuffer out(device().zeros<f16>(36), {3, 12});
    const std::string race = refusal([&] {
      launch<kernel>(device(), one_cube(64), matmul_output(out), 0);
      device().sync();
    });
    CHECK_CONTAINS(race, "toolkit.cpp:" + std::to_string(marked_line) + "): a data race");
  }
  const TensorBuffer folded(device().zeros<f32>(8), {4, 8}, {0, 1});
  CHECK_REFUSED("whose elements overlap", matmul_output(folded));
  const TensorBuffer row(device().zeros<f32>(8), {8});
  CHECK_REFUSED("two or three axes", matmul_output(row));
}

TEST_CASE("a decoder multiplies weights of any scheme and any size") {
  check_linear<bf16>(QuantScheme::int4(), 256, 1);
  check_linear<f16>(QuantScheme::nf4(), 256, 1);
  check_linear<f16>(QuantScheme::nf4(), 256, 1e6);
  check_linear<f16>(QuantScheme::nf4(), 256, 1e-12);
  check_linear<bf16>(QuantScheme::mxfp8(), 160, 1);
}

TEST_CASE("slices are copied asynchronously, whatever their alignment and length") {
  if (!HAS(async_copies)) return;
  const Buffer<u16> in = device().upload(iota<u16>(200));
  for (const auto& [skipped, each] : {std::pair(0U, 48U), {0, 43}, {3, 40}}) {
    CHECK_SAME((run<stream_runs, u16>(one_cube(64), 230, in.slice(skipped, 200), each)),
               tabulate<u16>(230, [skipped = skipped](std::size_t i) {
                 return i + skipped < 200 ? i + skipped + 1 : 1;
               }));
  }
  const auto between_buffers = [](Slice<u16> out, Slice<const u16> from) { copy_async(from, out); };
  CHECK_REFUSED("from a Shared to a buffer", run<between_buffers, u16>(one_cube(), 8, in));
}
