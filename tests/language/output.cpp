// Switches, printing, assertions, features and inline PTX.

#include "support/test.hpp"

using namespace test;

TEST_CASE("a switch runs one case") {
  const auto choose = [](auto x) {
    Var<i32> result = 0;
    cube_switch (x) {
      cube_case (-1) {
        x = 2;
        result += 10;
      }
      cube_case (2, 3) {
        cube_switch (x) {
          cube_case (3) result += 1;
        }
        result += 20;
      }
      cube_default {
        result += 30;
      }
    }
    return result;
  };
  check_both_ways<i32>(choose, {10, 20, 21, 30}, std::vector{-1, 2, 3, 0});
}

TEST_CASE("print writes a line for each active unit, and its text stays text") {
  const auto kernel = [](Slice<i32> a) {
    const auto u = unit_pos();
    cube_if (u == 2)
      print("100%s \"{{{}}}\" {} {} {} {} {}", u, a[0] - 5, cast<f16>(u) / 4, splat(0.1F, 2), u > 1,
            7);
  };
  CHECK(output_of(STDOUT_FILENO, [&] { run_body<i32>(one_cube(4), 1, kernel); }) ==
        "100%s \"{2}\" -5 0.5 [0.100000001, 0.100000001] 1 7\n");
  CHECK(output_of(STDOUT_FILENO, [] {
          run_body<i32>(one_cube(3), 1, [](Slice<i32>) { print("%"); });
        }) == "%\n%\n%\n");
}

TEST_CASE("a failed assertion names its line and its unit, and the device goes on") {
  const auto kernel = [](Slice<i32> out, Var<u32> forbidden) {
    cube_assert(out.len() > 0, "never shown");
    here(1);
    cube_assert(absolute_pos() != forbidden);
    sync_cube();
    out[absolute_pos()] = 1;
  };
  const Grid grid{CubeCount{2}, CubeDim{40}};
  const std::string message = refusal([&] { run<kernel, i32>(grid, 80, 43); });
  CHECK_CONTAINS(message,
                 "output.cpp:" + std::to_string(marked_line) +
                     "): assertion failed: absolute_pos() != forbidden, in cube 1, unit 3");
  CHECK_SAME((run<kernel, i32>(grid, 80, 99)), std::vector<i32>(80, 1));
  CHECK_REFUSED("assertion failed: 50% {off}", run_body<i32>(one_cube(), 1, [](Slice<i32> a) {
                  cube_assert(a[0] == 1, "50% {off}");
                }));
}

TEST_CASE("a kernel reads the device's features at comptime") {
  const auto out = run_body<u32>(one_cube(), 2, [](Slice<u32> a) {
    a[0] = features().max_shared_bytes;
    a[1] = features().compute_capability;
  });
  CHECK_SAME(out, {device().features().max_shared_bytes, device().features().compute_capability});
}

TEST_CASE("inline PTX runs where the device has it, and is refused by name elsewhere") {
  const auto kernel = [](Slice<u32> a) {
    const auto lane = inline_ptx<u32>("mov.u32 %0, %%laneid; // $1 ${0}");
    const auto half = inline_ptx<f16>("add.f16 %0, %1, %2;", cast<f16>(lane), Var<f16>(1));
    inline_ptx("membar.cta;");
    a[unit_pos()] = cast<u32>(inline_ptx<f32>("mul.f32 %0, %1, %1;", cast<f32>(half)));
  };
  if (device().features().inline_ptx) {
    CHECK_SAME((run<kernel, u32>(one_cube(3), 3)), {1, 4, 9});
  } else {
    CHECK_REFUSED("lacks the feature inline_ptx", run<kernel, u32>(one_cube(3), 3));
  }
  const Target gpu{"sm_90a"};
  CHECK_CONTAINS(inspect<kernel>(gpu, one_cube(), describe<u32>(1)).code(), "%laneid; // $1 ${0}");
  CHECK_REFUSED("names %1, but has 1",
                inspect<[] { inline_ptx<u32>("mov.u32 %0, %1;"); }>(gpu, one_cube()));
}
