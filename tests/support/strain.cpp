// What needs a process of its own: cube-strain CASE. It prints the error, if there is one.

#include <cube/cube.hpp>

#include <fstream>
#include <iostream>
#include <map>

#include <unistd.h>

using namespace cube;

namespace {

const Grid one{CubeCount{1}, CubeDim{1}}; // NOLINT(*-throwing-static-initialization): it is valid

void say(u32 result) { std::cout << "gives " << result << '\n'; }

template <auto Kernel>
void run() {
  const Device device = Device::open();
  const Buffer<u32> x = device.zeros<u32>(256);
  launch<Kernel>(device, one, x);
  say(x.read()[0]);
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

void count_up(Slice<u32> x, Slice<u32> scratch) { scratch[0] = ++x[0]; }

void million_launches() {
  const Device device = Device::open();
  const Buffer<u32> x = device.zeros<u32>(1);
  const auto give = [&](u32 launches) {
    for (u32 i = 0; i < launches; ++i)
      launch<count_up>(device, one, x, device.empty<u32>(1 + i % 999));
    return x.read()[0];
  };
  give(50'000);
  const std::size_t before = resident_bytes();
  const MemoryUsage pooled = device.memory_usage();
  say(give(1'000'000));
  // Two bytes a launch would show.
  if (resident_bytes() > before + 2'000'000 ||
      device.memory_usage().spare_bytes != pooled.spare_bytes)
    throw Error("memory grew by " + std::to_string(resident_bytes() - before) + " bytes");
}

void fault() {
  const Device device = Device::open();
  const Buffer<u32> x = device.zeros<u32>(1);
  launch_unchecked<[](Slice<u32> y, Var<usize> i) { y[i] = 1; }>(device, one, x, u64{1} << 40U);
  try {
    say(x.read()[0]);
  } catch (const Error& error) {
    std::cout << "first: " << error.what() << '\n';
  }
  std::cout << "the cpu has " << Device::open("cpu").upload({5}).read()[0] << '\n';
  say(x.read()[0]);
}

void endless_trace(Slice<u32> x) {
  while (x.width() == 1) x[0] = x[1] / x[2] + 1;
}

void endless_vectors(Slice<u32> x) {
  while (x.width() == 1) x.as<u32>(256)[0] = concat(std::vector<Var<u32>>(256, x[0]));
}

void endless_recursion(Slice<u32> x) {
  if (x.width() == 1) endless_recursion(x);
  x[0] += 1;
}

void endless_nesting(Slice<u32> x) {
  cube_if (x[0] == 0) {
    if (x.width() == 1) endless_nesting(x);
  }
}

void long_unrolling(Slice<u32> x) {
  cube_for (i, range(1'000'000'000).unroll()) x[0] += cast<u32>(i);
}

void nested_unrolling(Slice<u32> x) {
  cube_for (i, range(1000).unroll()) {
    cube_for (j, range(1000).unroll()) {
      cube_for (k, range(1000).unroll()) x[i ^ j ^ k] += 1;
    }
  }
}

void wide_unrolling(Slice<u32> x) {
  cube_for (i, range(30'000).unroll()) x.as<u32>(256)[0] *= x.as<u32>(256)[i];
}

template <u32 Count>
void many_exits(Slice<u32> x) {
  for (u32 i = 0; i < Count; ++i) {
    cube_if (x[0] == 100) cube_terminate;
    x[0] += 1;
  }
}

void many_lanes(Slice<u32> x) {
  Var<Vector<u32>> lanes = x.as<u32>(256)[0];
  for (u32 i = 0; i < 50'000; ++i) lanes = lanes * lanes + i;
  x.as<u32>(256)[0] = lanes;
}

void long_chain(Slice<u32> x) {
  Var<u32> value = unit_pos();
  for (u32 i = 0; i < 50'000; ++i) value = (value ^ i) * 3;
  sync_cube();
  x[0] = value;
}

void large_array(Slice<u32> x) {
  const Array<u32> local(1'000'000'000);
  local[x[0]] = 1;
  x[0] = local[x[1]];
}

void large_shared(Slice<u32> x) {
  const Shared<u32> shared(1'000'000);
  shared[x[0]] = 1;
  x[0] = shared[x[1]];
}

} // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> cases{{"launches", million_launches},
                                                {"fault", fault},
                                                {"trace", run<endless_trace>},
                                                {"vectors", run<endless_vectors>},
                                                {"recursion", run<endless_recursion>},
                                                {"nesting", run<endless_nesting>},
                                                {"unrolling", run<long_unrolling>},
                                                {"nested-unrolling", run<nested_unrolling>},
                                                {"wide-unrolling", run<wide_unrolling>},
                                                {"exits", run<many_exits<20'000>>},
                                                {"many-exits", run<many_exits<120>>},
                                                {"lanes", run<many_lanes>},
                                                {"chain", run<long_chain>},
                                                {"array", run<large_array>},
                                                {"shared", run<large_shared>}};
  try {
    cases.at(argc > 1 ? argv[1] : "")();
    return 0;
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
  }
  run<[](Slice<u32> x) { x[0] = 7; }>();
  return 1;
} catch (const std::exception& error) {
  std::cout << "then: " << error.what() << '\n';
  return 1;
}
