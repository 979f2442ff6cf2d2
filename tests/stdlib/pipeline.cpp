// Pipelines of tiles.

#include "support/test.hpp"

using namespace test;

namespace {

constexpr u32 planes = 4;
constexpr u32 rows = 8;

/// Step `n` has tile `n / 2, n % 2` of the cube's matrix, and the first tile of a table. It writes
/// their sum, while it holds the steps after it.
template <class T>
void untile(Slice<i32> out, TileSource<T> source, TileSource<i32> table, Var<u32> steps,
            Var<u32> takes, Comptime<PipelineOptions> options) {
  const u32 count = rows * source.columns();
  TilePipeline pipeline(
      steps, options,
      Feed{source, [](const Var<u32>& step) { return TileIndex{cube_pos(), step / 2, step % 2}; }},
      Feed{table, [](const Var<u32>& /*step*/) { return TileIndex{0, 0}; }});
  pipeline.run([&] {
    const auto write = [&](const std::tuple<Tile<T>, Tile<i32>>& tiles, const Var<u32>& step) {
      cube_for (i, range(unit_pos(), count, cube_dim())) {
        out[(cube_pos() * takes + step) * count + i] =
            cast<i32>(std::get<0>(tiles)(i / source.columns(), i % source.columns())) +
            std::get<1>(tiles)(i % rows, i % 4);
      }
    };
    cube_for (first, range(0, takes, options->held)) {
      std::vector<std::tuple<Tile<T>, Tile<i32>>> held;
      held.reserve(options->held);
      for (u32 i = 0; i < options->held; ++i) held.push_back(pipeline.take());
      for (u32 i = 0; i < options->held; ++i) write(held[i], first + i);
    }
  });
}

/// Three cubes go through a tensor of two matrices.
template <class T>
void check_untile(const Shape& shape, const Shape& strides, std::size_t skipped, u32 columns,
                  const PipelineOptions& options, u32 steps = 8, u32 takes = 8) {
  INFO(shape[1], " x ", shape[2], ", strides ", strides[1], " and ", strides[2], ", ", options.held,
       " of ", options.stages);
  const auto values = tabulate<T>(6000, [](std::size_t i) { return i % 101 + 1; });
  const TensorBuffer tensor(device().upload(values).slice(skipped, values.size()), shape, strides);
  const TensorBuffer table(device().upload(iota<i32>(32, 1000)), {rows, 4});
  const std::size_t count = std::size_t{rows} * columns;
  const auto got =
      run<untile<T>, i32>({CubeCount{3}, pipeline_dim(device(), planes)}, 3 * count * takes,
                          tile_source(device(), tensor, rows, columns),
                          tile_source(device(), table, rows, 4), steps, takes, options);
  CHECK_SAME(got, tabulate<i32>(got.size(), [&](std::size_t at) {
               const std::size_t i = at % count;
               const std::size_t step = at / count % takes;
               const std::size_t matrix = at / count / takes;
               const std::size_t y = step / 2 * rows + i / columns;
               const std::size_t x = step % 2 * columns + i % columns;
               const bool is_inside = matrix < shape[0] && y < shape[1] && x < shape[2];
               const T value =
                   is_inside
                       ? values[skipped + matrix * strides[0] + y * strides[1] + x * strides[2]]
                       : T();
               return static_cast<i32>(value) + static_cast<i32>(1000 + i % rows * 4 + i % 4);
             }));
}

} // namespace

TEST_CASE("a pipeline brings the tiles of any tensor, with zeros outside") {
  check_untile<i32>({2, 19, 100}, {2000, 100, 1}, 0, 64, {});
  check_untile<i32>({2, 19, 99}, {2000, 100, 1}, 0, 64, {});
  check_untile<u16>({2, 21, 70}, {1500, 70, 1}, 2, 40, {});
  check_untile<u8>({2, 17, 31}, {700, 31, 1}, 1, 16, {});
  check_untile<f64>({2, 20, 5}, {0, 1, 20}, 0, 4, {});
  check_untile<i32>({2, 0, 8}, {8, 8, 1}, 0, 4, {});
}

TEST_CASE("a pipeline's tiles stay as they are while they are held") {
  for (const PipelineOptions options : {PipelineOptions{1, 1}, {3, 1}, {2, 2}, {5, 2}})
    check_untile<i32>({2, 27, 32}, {900, 32, 1}, 0, 16, options);
}

TEST_CASE("a pipeline may have few steps or be left early, but is not taken past its end") {
  const auto check = [](u32 steps, u32 takes) {
    check_untile<i32>({2, 27, 32}, {900, 32, 1}, 0, 16, {3, 1}, steps, takes);
  };
  check(0, 0);
  check(1, 1);
  check(9, 2);
  CHECK_REFUSED("more often than it has steps", check(4, 6));
}

TEST_CASE("from a pipeline's run on, the cube is the planes that compute") {
  const auto kernel = [](Slice<u32> out, TileSource<i32> source) {
    const Var<u32> plane = plane_pos();
    TilePipeline pipeline(1, {},
                          Feed{source, [](const Var<u32>& step) { return TileIndex{step, 0}; }});
    Var<u32> seen;
    pipeline.run([&] {
      const Shared<u32> all(cube_dim());
      all[unit_pos()] = plane + cast<u32>(std::get<0>(pipeline.take())(1, 0));
      sync_cube();
      seen = all[cube_dim() - 1 - unit_pos()];
    });
    out[absolute_pos()] = seen;
  };
  const std::size_t width = device().features().plane_dim;
  const TensorBuffer table(device().upload(iota<i32>(32, 100)), {rows, 4});
  CHECK_SAME(
      (run<kernel, u32>({CubeCount{2}, pipeline_dim(device(), planes)}, 2 * width * planes,
                        tile_source(device(), table, rows, 4))),
      tabulate<u32>(2 * width * planes, [&](std::size_t i) { return 107 - i / width % planes; }));
}

TEST_CASE("a pipeline that makes no sense is refused") {
  const TensorBuffer table(device().zeros<i32>(32), {rows, 4});
  const auto refused = [&]<class Kernel>(Kernel /*kernel*/, CubeDim dim) {
    return refusal([&] {
      launch<Kernel{}>(device(), {CubeCount{1}, dim}, tile_source(device(), table, rows, 4));
    });
  };
  static constexpr auto first = [](const Var<u32>& /*step*/) { return TileIndex{0, 0}; };
  const CubeDim dim = pipeline_dim(device(), 1);
  const std::string message = refused(
      [](TileSource<i32> source) {
        here(1);
        const TilePipeline pipeline(1, {.stages = 9}, Feed{source, first});
      },
      dim);
  CHECK_CONTAINS(message,
                 "pipeline.cpp:" + std::to_string(marked_line) + "): a pipeline has 1 to 8 stages");
  CHECK_CONTAINS(
      refused([](TileSource<i32> source) { TilePipeline(1, {}, Feed{source, first}).take(); }, dim),
      "outside its pipeline's run()");
  CHECK_CONTAINS(refused([](TileSource<i32> source) { TilePipeline(1, {}, Feed{source, first}); },
                         CubeDim{dim.x - 1}),
                 "pipeline_dim");
  CHECK_CONTAINS(
      refused(
          [](TileSource<i32> source) {
            TilePipeline(1, {}, Feed{source, [](const Var<u32>& step) { return TileIndex{step}; }})
                .run([] {});
          },
          dim),
      "has 2 axes, and the TileIndex 1");
  CHECK_CONTAINS(refused(
                     [](TileSource<i32> source) {
                       const TilePipeline one(1, {}, Feed{source, first});
                       const TilePipeline two(1, {}, Feed{source, first});
                     },
                     dim),
                 "a kernel has one pipeline");
  CHECK_CONTAINS(refused(
                     [](TileSource<i32> source) {
                       cube_if (cube_pos() == 0) TilePipeline(1, {}, Feed{source, first});
                     },
                     dim),
                 "outside any traced block");
  CHECK_CONTAINS(refused(
                     [](TileSource<i32> source) {
                       const Var<u32> own = plane_pos();
                       TilePipeline(1, {}, Feed{source, [&](const Var<u32>& step) {
                                                  return TileIndex{step, own};
                                                }});
                     },
                     dim),
                 "cannot depend on a unit's or a plane's position");
  CHECK_CONTAINS(refused(
                     [](TileSource<i32> source) {
                       Var<u32> row;
                       TilePipeline(
                           2, {},
                           Feed{source, [&](const Var<u32>& step) { return TileIndex{row, step}; }})
                           .run([&] { row += 1; });
                     },
                     dim),
                 "Feed reads this variable");
  const std::string counted = refused(
      [](TileSource<i32> source) {
        u32 row = 0;
        const Feed feed{source, [&](const Var<u32>& step) { return TileIndex{row++, step}; }};
        here(1);
        TilePipeline(2, {}, feed).run([] {});
      },
      dim);
  CHECK_CONTAINS(counted, "pipeline.cpp:" + std::to_string(marked_line) +
                              "): this function changes a host variable");
  CHECK_REFUSED("cannot be 8 x 3", tile_source(device(), table, 8, 3));
  CHECK_REFUSED("two or more axes",
                tile_source(device(), TensorBuffer(table.buffer(), {32}), 8, 4));
}
