#include "support/test.hpp"

#include <filesystem>
#include <fstream>
#include <set>

using namespace test;

namespace {

constexpr int axpy_line = __LINE__ + 4;

template <class F>
void axpy(Slice<const Vector<F>> x, Slice<Vector<F>> y, Var<F> a) {
  y[absolute_pos()] += a * x[absolute_pos()];
}

template <class F>
Inspection inspect_axpy(const char* target, u32 width, std::size_t size = 4096) {
  const auto vectors = describe<F>(size).vectorized(width);
  return inspect<axpy<F>>(Target{target}, Grid::cover(size / width), vectors, vectors, 2);
}

template <auto Kernel>
Inspection inspect_on_gpu() {
  return inspect<Kernel>(Target{"sm_90a"}, Grid::cover(64), describe<f32>(64));
}

bool has_guards(const Inspection& kernel) { return contains(kernel.optimized_ir(), "] if %"); }

} // namespace

TEST_CASE("the traced IR names the C++ lines") {
  const std::string ir = inspect_axpy<f32>("host", 4).ir();
  CHECK_CONTAINS(ir, "cube.kernel @\"axpy<f32>\"");
  CHECK_CONTAINS(ir, "math.fma");
  CHECK_CONTAINS(ir, "inspect.cpp\":" + std::to_string(axpy_line) + ':');
}

TEST_CASE("every GPU target can be inspected without a GPU") {
  for (const char* name :
       {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_120"}) {
    const std::string code = inspect_axpy<f32>(name, 4).code();
    CHECK_CONTAINS(code, ".target " + std::string(name) + '\n');
    CHECK_CONTAINS(code, ".entry axpy_f32_kernel");
  }
  CHECK_REFUSED("there is no target \"sm_60\"; the targets are host",
                inspect_axpy<f32>("sm_60", 4));
}

TEST_CASE("PTX moves 16 bytes at a time and computes halves in pairs") {
  CHECK_CONTAINS(inspect_axpy<f32>("sm_90a", 8).code(), "ld.global.nc.v4.b32");
  CHECK_CONTAINS(inspect_axpy<f32>("sm_90a", 8).code(), "st.global.v4.b32");
  CHECK_CONTAINS(inspect_axpy<f16>("sm_90a", 8).code(), "fma.rn.f16x2");
  CHECK_CONTAINS(inspect_axpy<bf16>("sm_90a", 8).code(), "fma.rn.bf16x2");
}

TEST_CASE("from sm_90 on, a kernel waits for the one before it, and only then loads") {
  const std::string code = inspect_axpy<f32>("sm_90a", 4).code();
  // The return that is never taken keeps ptxas from lifting the loads.
  CHECK(code.find("%dynamic_smem_size", code.find("griddepcontrol.wait")) < code.find("ld.global"));
  CHECK_FALSE(contains(inspect_axpy<f32>("sm_80", 4).code(), "griddepcontrol"));
}

TEST_CASE("small floats use the instructions that a target has") {
  const auto kernel = [](Slice<Vector<f32>> a) {
    a[0] = cast<e4m3>(a[0]);
    a[1] = cast<e2m1>(a[1]);
    a[2] = cast<ue8m0>(a[2]);
  };
  const auto code = [&](const char* name) {
    return inspect<kernel>(Target{name}, one_cube(), describe<f32>(6).vectorized(2)).code();
  };
  CHECK(!contains(code("sm_80"), "e4m3x2"));
  CHECK_CONTAINS(code("sm_90a"), "cvt.rn.satfinite.e4m3x2.f32");
  CHECK(!contains(code("sm_90a"), "e2m1x2"));
  CHECK_CONTAINS(code("sm_100a"), "cvt.rn.satfinite.e2m1x2.f32");
  CHECK_CONTAINS(code("sm_120a"), "cvt.rp.satfinite.ue8m0x2.f32");
}

#ifdef __x86_64__
TEST_CASE("host code is vectorized across units") {
  for (const auto& [name, prefix] : {std::pair("x86-64-v3", "%ymm"), std::pair("x86-64-v4", "%zmm"),
                                     std::pair("aarch64", ".4s")}) {
    std::istringstream code(inspect_axpy<f32>(name, 1).code());
    bool found = false;
    for (std::string line; std::getline(code, line);)
      found |= (contains(line, "vfmadd") || contains(line, "fmla")) && contains(line, prefix);
    CHECK(found);
  }
}

TEST_CASE("host code fetches ahead where units read neighbours") {
  CHECK_CONTAINS(inspect_axpy<f32>("x86-64-v3", 1).code(), "prefetcht0\t4096(");
  const auto apart = [](Slice<f32> a) { a[absolute_pos()] = a[absolute_pos() * 64]; };
  const auto inspection = inspect<apart>(Target{"x86-64-v3"}, Grid::cover(256), describe<f32>(256));
  CHECK_FALSE(contains(inspection.code(), "prefetcht0"));
}
#endif

TEST_CASE("usize is 32 bits until a size needs more") {
  CHECK_CONTAINS(inspect_axpy<f32>("sm_90", 4).optimized_ir(), "cube.cube_pos all {uniform} : i32");
  CHECK_CONTAINS(inspect_axpy<f32>("sm_90", 4, std::size_t{1} << 31U).optimized_ir(),
                 "cube.cube_pos all {uniform} : i64");
}

TEST_CASE("guards that are proved, or not wanted, are gone") {
  const auto bare = [](Slice<f32> a) { a[absolute_pos()] = 1; };
  CHECK(has_guards(inspect_on_gpu<bare>()));
  CHECK(!has_guards(inspect_unchecked<bare>(Target{"host"}, Grid::cover(64), describe<f32>(64))));
  const auto proved = [](Slice<f32> a) {
    const auto i = absolute_pos();
    cube_if (i < a.len() && a[i] > 0) a[i] = 1;
    cube_for (k, range(i, a.len(), 64).unroll(4)) a[k] += 2;
    cube_if (i >= a.len()) cube_terminate;
    a[i / 2] += 3;
  };
  CHECK(!has_guards(inspect_on_gpu<proved>()));
}

TEST_CASE("an array with known indices stays in registers") {
  const auto reverse = [](Slice<f32> a) {
    Array<f32> held(8);
    cube_for (i, range(0, 8).unroll()) held[i] = a[i];
    cube_for (i, range(0, 8).unroll()) a[i] = held[7 - i];
  };
  CHECK(contains(inspect_on_gpu<reverse>().ir(), "cube.array"));
  CHECK(!contains(inspect_on_gpu<reverse>().optimized_ir(), "cube.array"));
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread is running
TEST_CASE("CUBE_DUMP gets every stage of a kernel") {
  namespace fs = std::filesystem;
  std::string name = fs::temp_directory_path() / "cube-dump-XXXXXX";
  const fs::path folder = mkdtemp(name.data());
  const char* outer = std::getenv("CUBE_DUMP");
  const std::string restored = outer != nullptr ? outer : "";

  setenv("CUBE_DUMP", folder.c_str(), 1);
  launch<[](Slice<i32> a) { a[0] = 1; }>(device(), one_cube(), device().zeros<i32>(1));
  const std::string code = inspect_axpy<f32>("sm_80", 4).code();
  setenv("CUBE_DUMP", "/dev/null/nowhere", 1);
  CHECK_REFUSED("set CUBE_DUMP to a writable folder", inspect_axpy<f32>("sm_80", 4));
  setenv("CUBE_DUMP", restored.c_str(), 1);

  int kernels = 0;
  for (const auto& kernel : fs::directory_iterator(folder)) {
    ++kernels;
    std::set<std::string> stages;
    for (const auto& file : fs::directory_iterator(kernel)) {
      stages.insert(file.path().stem().string().substr(3));
      if (contains(file.path().string(), "axpy_f32_kernel-sm_80") &&
          file.path().extension() == ".ptx") {
        CHECK(std::string(std::istreambuf_iterator<char>(std::ifstream(file.path()).rdbuf()), {}) ==
              code);
      }
    }
    CHECK(stages.contains("traced"));
    // The interpreter has no later stages.
    if (contains(kernel.path().filename().string(), "-check")) continue;
    const bool is_spirv = contains(kernel.path().filename().string(), "-vulkan");
    for (const char* stage : {"lower-exits", "unroll", "split-vectors",
                              is_spirv ? "keep-together" : "llvm-optimized", "code"}) {
      CHECK_MESSAGE(stages.contains(stage), std::string(stage));
    }
  }
  CHECK(kernels == 2);
  fs::remove_all(folder);
}
// NOLINTEND(concurrency-mt-unsafe)

TEST_CASE("inspected work runs, and gives each of its kernels once") {
  const Buffer<f32> x = device().upload({1.0F, 2.0F});
  const Buffer<f32> y = device().zeros<f32>(2);
  const auto add = [&] { launch<axpy<f32>>(device(), one_cube(2), x, y, 2); };
  add();
  std::vector<Inspection> inner;
  f32 total = 0;
  const auto kernels = inspect(device(), [&] {
    add();
    add();
    inner = inspect(device(), [&] {
      total = reduce(device(), ReduceKind::sum, TensorBuffer(y, {2}), 0).buffer().read()[0];
    });
  });
  CHECK(total == 18);
  REQUIRE(!inner.empty());
  REQUIRE(kernels.size() == 1 + inner.size());
  CHECK(kernels[0].name() == "axpy<f32>");
  CHECK_CONTAINS(kernels[0].ir(), "math.fma");
  CHECK(kernels[1].name() == inner[0].name());
  CHECK(inspect(Device::open("check:2"), add).empty());

  const Stream& stream = device().stream();
  CHECK(inspect(device(), [&] { stream.replay(stream.capture(add)); }).size() == 1);
  const Graph earlier = stream.capture(add);
  CHECK_REFUSED("cannot see into an earlier Graph",
                inspect(device(), [&] { stream.replay(earlier); }));
}

TEST_CASE("library calls can be inspected for a device that is not here") {
  const auto multiply = [](const char* target, std::size_t side, bool tune = false) {
    return inspect(Target{target}, [&](const Device& absent) {
      const TensorBuffer a(absent.empty<bf16>(side * side), {side, side});
      const TensorBuffer c(absent.empty<bf16>(side * side), {side, side});
      matmul(absent, a, transposed(a), c, {.tune = tune});
    });
  };
  // These take 64 GiB.
  CHECK_CONTAINS(multiply("sm_90a", 1U << 17U).at(0).code(), "wgmma");
  CHECK_CONTAINS(multiply("sm_80", 4096).at(0).code(), "mma.sync");
  CHECK(multiply("sm_80", 4096, true).size() > multiply("sm_80", 4096).size());
  // A copy to the cluster's memory would be a call into the driver there.
  const std::string blackwell = multiply("sm_120a", 4096).at(0).code();
  CHECK_CONTAINS(blackwell, "shared::cta.global");
  CHECK(!contains(blackwell, "shared::cluster.global"));

  const Target target{"sm_90a"};
  CHECK_REFUSED("its buffers have no contents",
                inspect(target, [](const Device& absent) { (void)absent.zeros<f32>(1).read(); }));
  const Buffer<f32> real = device().zeros<f32>(2);
  CHECK_REFUSED("was given a buffer of", inspect(target, [&](const Device& absent) {
                  launch<axpy<f32>>(absent, Grid::cover(2), real, real, 2);
                }));
}
