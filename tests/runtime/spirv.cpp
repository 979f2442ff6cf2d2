// What `inspect` shows of SPIR-V, and what a device without a feature refuses.

#include "support/test.hpp"

#include <regex>

using namespace test;

namespace {

template <class F>
void scale(Slice<Vector<F>> data, Var<F> factor) {
  data[absolute_pos()] = sqrt(data[absolute_pos()] * factor + 1);
}

template <class F>
std::string scale_code(const char* target, u32 width) {
  return inspect<scale<F>>(Target{target}, Grid::cover(64),
                           describe<F>(64 * width).vectorized(width), 2)
      .code();
}

} // namespace

TEST_CASE("SPIR-V is readable, and has no vector of more than four lanes") {
  const std::string code = scale_code<f32>("spirv", 19);
  CHECK_CONTAINS(code, "OpEntryPoint GLCompute %scale_f32_kernel");
  CHECK_CONTAINS(code, "LocalSize 256 1 1");
  CHECK_CONTAINS(code, "OpTypeVector %float 4");
  CHECK(!contains(code, "OpTypeVector %float 8"));
  CHECK(!contains(code, "OpTypeVector %float 16"));
}

TEST_CASE("NVIDIA's Vulkan compiler is shown no saturating difference of widened numbers") {
  const auto kernel = [](Slice<u64> out, Slice<const i32> in) {
    out[0] = saturating_sub(cast<u64>(in[0]), cast<u64>(in[1]));
  };
  const std::string code =
      inspect<kernel>(Target{"spirv-nvidia"}, one_cube(), describe<u64>(1), describe<i32>(2))
          .code();
  std::smatch difference;
  REQUIRE(std::regex_search(code, difference, std::regex("OpISub %ulong (%[0-9]+ %[0-9]+)")));
  CHECK(!contains(code, "%bool " + difference.str(1)));
  CHECK_SAME((run<kernel, u64>(one_cube(), 1, device().upload(std::vector{-1, 7}))), {~u64{7}});
  CHECK_SAME((run<kernel, u64>(one_cube(), 1, device().upload(std::vector{7, -1}))), {0});
}

TEST_CASE("a divisor of 64 bits may be 1 or 2^32") {
  const auto kernel = [](Slice<u64> out, Slice<const u64> in) {
    const Var<u64> x = in[unit_pos()];
    const Var<u64> divisor = select<u64>(unit_pos() % 2 == 0, u64{1}, u64{1} << 32U);
    out[2 * unit_pos()] = x % divisor;
    out[2 * unit_pos() + 1] = x / divisor;
  };
  const std::vector<u64> in = random_bits<u64>(2, 1);
  CHECK_SAME((run<kernel, u64>(one_cube(2), 4, device().upload(in))),
             {0, in[0], in[1] & 0xFFFF'FFFFU, in[1] >> 32U});
}

TEST_CASE("the least Vulkan device runs narrow floats without any optional capability") {
  const auto kernel = [](Slice<f16> halves, Slice<bf16> brains, Slice<e4m3> small,
                         Slice<const i64> n) {
    const auto i = absolute_pos();
    halves[i] = halves[i] * halves[i] + cast<f16>(n[i]);
    brains[i] = ldexp(exp(brains[i]) * brains[i] + 1, 3);
    small[i] = cast<e4m3>(n[i]);
    print("{} {}", brains[i], small[i]);
    cube_assert(n[i] != 0);
  };
  const auto code = [&](const char* target) {
    return inspect<kernel>(Target{target}, one_cube(), describe<f16>(1), describe<bf16>(1),
                           describe<e4m3>(1), describe<i64>(1))
        .code();
  };
  const std::string least = code("spirv-minimal");
  const std::string usual = code("spirv");
  for (const char* capability :
       {"Float16", "Float64", "Int64Atomics", "8BitAccess", "16BitAccess"}) {
    CHECK(!contains(least, capability));
    CHECK_CONTAINS(usual, capability);
  }
}

TEST_CASE("a missing feature or a limit is refused by name, at the user's line") {
  const Target least{"spirv-minimal"};
  here(1);
  const auto doubles = [](Slice<f32> a) { a[0] = cast<f32>(cast<f64>(a[1]) * 0.1); };
  const std::string message =
      refusal([&] { (void)inspect<doubles>(least, one_cube(), describe<f32>(2)); });
  CHECK_CONTAINS(message, "needs the feature f64_arithmetic, which spirv-minimal lacks");
  CHECK_CONTAINS(message, "spirv.cpp:" + std::to_string(marked_line));
  CHECK_REFUSED("needs the feature atomics_64",
                inspect<[](Slice<Atomic<u64>> a) { a[0].fetch_add(1); }>(least, one_cube(),
                                                                         describe<u64>(1)));
  CHECK_REFUSED("a cube has 1 to 128 units on spirv-minimal", scale_code<f32>("spirv-minimal", 1));
  const auto full = [](Slice<u32> a) {
    const Shared<u32> tile(4096);
    cube_if (a[unit_pos()] == 0) cube_terminate;
    cube_for (i, range(0, a[0])) {
      tile[unit_pos()] = i;
      a[unit_pos()] = uniform_load(tile[0]);
    }
  };
  CHECK_REFUSED("shared memory needs 16388 bytes, with a word for units that leave",
                inspect<full>(least, one_cube(64), describe<u32>(64)));
}
