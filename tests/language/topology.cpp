#include "support/test.hpp"

using namespace test;

namespace {

constexpr std::size_t facts = 17;

void describe_unit(Slice<u32> out) {
  const std::array<Var<usize>, facts> all{
      unit_pos(),     unit_pos_x(),    unit_pos_y(),     unit_pos_z(),     cube_pos(),
      cube_pos_x(),   cube_pos_y(),    cube_pos_z(),     cube_count(),     cube_count_x(),
      cube_count_y(), cube_count_z(),  absolute_pos_x(), absolute_pos_y(), absolute_pos_z(),
      plane_pos(),    unit_pos_plane()};
  for (std::size_t i = 0; i < facts; ++i) out[absolute_pos() * facts + i] = cast<u32>(all.at(i));
}

std::vector<u32> describe_grid(const Grid& grid) {
  const auto& [count, dim, cluster] = grid;
  const u32 cubes = count.x * count.y * count.z;
  const u32 plane = device().features().plane_dim;
  std::vector<u32> all;
  for (u32 c = 0; c < cubes; ++c) {
    const std::array at{c % count.x, c / count.x % count.y, c / count.x / count.y};
    for (u32 u = 0; u < dim.x * dim.y * dim.z; ++u) {
      const std::array in{u % dim.x, u / dim.x % dim.y, u / dim.x / dim.y};
      all.insert(all.end(), {u, in[0], in[1], in[2], c, at[0], at[1], at[2], cubes, count.x,
                             count.y, count.z, at[0] * dim.x + in[0], at[1] * dim.y + in[1],
                             at[2] * dim.z + in[2], u / plane, u % plane});
    }
  }
  return all;
}

} // namespace

TEST_CASE("every unit knows where it is") {
  const std::array grids{
      Grid{CubeCount{2, 3, 2}, CubeDim{3, 5, 2}}, Grid{CubeCount{1, 2}, CubeDim{32, 4}},
      Grid{CubeCount{2}, CubeDim{1, 1, 1024}},
      // More cubes on an axis than one CUDA launch takes.
      Grid{CubeCount{2, 70000}, CubeDim{1}}, Grid{CubeCount{1, 2, 66000}, CubeDim{1}}};
  for (const Grid& grid : grids) {
    const auto wanted = describe_grid(grid);
    CHECK_SAME((run<describe_unit, u32>(grid, wanted.size())), wanted);
  }
}

TEST_CASE("the cube's and the plane's sizes are comptime") {
  const auto out = run_body<u32>({CubeCount{1}, CubeDim{2, 3, 4}}, 5, [](Slice<u32> a) {
    const std::array<u32, 5> sizes{cube_dim(), cube_dim_x(), cube_dim_y(), cube_dim_z(),
                                   plane_dim()};
    cube_if (unit_pos() == 0) {
      for (std::size_t i = 0; i < sizes.size(); ++i) a[i] = sizes.at(i);
    }
  });
  CHECK_SAME(out, {24, 2, 3, 4, device().features().plane_dim});
}

TEST_CASE("an empty grid runs nothing, and an empty buffer has length zero") {
  const auto kernel = [](Slice<u64> out, Slice<const f32> in) { out[0] = in.len() + 1; };
  const auto empty = device().upload(std::vector<f32>());
  CHECK_SAME((run<kernel, u64>(Grid::cover(0), 1, empty)), {0});
  CHECK_SAME((run<kernel, u64>(one_cube(), 1, empty)), {1});
  CHECK(empty.read().empty());
  const auto first = [](Slice<f32> out, Slice<const f32> in) { out[0] = in[0] + 1; };
  CHECK_GUARDED((run<first, f32>(one_cube(), 1, empty)), {1});
}
