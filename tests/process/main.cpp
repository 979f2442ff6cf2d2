// The life of a process: cube-process CASE [ARGUMENT...] prints what it sees.

#include <cube/cube.hpp>

#include <fstream>
#include <iostream>
#include <map>
#include <thread>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace cube;

namespace {

using Arguments = std::span<char*>;

Grid one_cube(u32 units = 1) { return {CubeCount{1}, CubeDim{units}}; }

void write_through_shared(Slice<u32> out, Comptime<u32> value) {
  const Shared<u32> held(1);
  cube_if (unit_pos() == 1) held[0] = *value;
  const Var<u32> seen = uniform_load(held[0]);
  cube_if (unit_pos() == 0) out[0] = seen;
}

u32 launched(u32 value) {
  const Device device = Device::open();
  const Buffer<u32> out = device.zeros<u32>(1);
  launch<write_through_shared>(device, one_cube(2), out, value);
  return out.read()[0];
}

void say(const char* when, u32 value) noexcept {
  try {
    std::printf("%s gives %u\n", when, launched(value));
  } catch (const std::exception& error) {
    std::printf("%s: %s\n", when, error.what());
  }
  std::fflush(stdout);
}

/// It is made before the library's first use, and so destroyed after all that this makes.
struct Last {
  Last() = default;
  Last(const Last&) = delete;
  Last& operator=(const Last&) = delete;
  ~Last() {
    if (speaks) say("a destructor", 4);
  }

  bool speaks = false;
  std::optional<Stream> stream;
  Buffer<u32> buffer;
} last;

void exit_late(Arguments /*arguments*/) {
  last.speaks = true;
  (void)std::atexit([] { say("an early handler", 3); });
  say("main", 1);
  (void)std::atexit([] { say("a late handler", 2); });
  const Device device = Device::open();
  last.stream = device.create_stream();
  last.buffer = device.zeros<u32>(64);
  const auto busy = [](Slice<u32> x) {
    cube_for (i, range<u32>(0, 1000)) x[unit_pos()] = x[unit_pos()] * 3 + i;
  };
  for (int i = 0; i < 20; ++i) launch<busy>(*last.stream, one_cube(64), last.buffer);
}

void end_thread(Arguments /*arguments*/) {
  std::thread([] {
    thread_local Last own;
    own.speaks = true;
    say("a thread", 1);
  }).join();
}

void first_use_at_exit(Arguments /*arguments*/) { last.speaks = true; }

void fork_child(Arguments /*arguments*/) {
  say("the parent", 1);
  const Buffer<u32> inherited = Device::open().zeros<u32>(1);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    return say("the child", 2);
  }
  int status = -1;
  waitpid(child, &status, 0);
  std::printf("the child's status is %d\n", status);
  say("the parent", 3);
}

void plugins(Arguments files) {
  for (const bool closes : {true, false}) {
    for (const char* file : files) {
      void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) throw Error(std::string("cannot load ") + file);
      // NOLINTNEXTLINE(*-reinterpret-cast)
      std::cout << reinterpret_cast<int (*)()>(dlsym(library, "run_plugin"))() << ' ';
      if (closes) dlclose(library);
    }
  }
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

/// The argument is more kernels than the device keeps.
void many_kernels(Arguments arguments) {
  const auto count = static_cast<u32>(std::stoul(arguments[0]));
  const Device device = Device::open();
  const Buffer<u32> total = device.zeros<u32>(1);
  const auto add = [](Slice<u32> x, Comptime<u32> amount) { x[0] += *amount; };
  const Graph kept =
      device.stream().capture([&] { launch<add>(device, one_cube(), total, 0x10000); });
  u32 wanted = 0x10000;
  const auto growth_with = [&](u32 first) {
    const std::size_t before = resident_bytes();
    for (u32 i = first; i < first + count; wanted += i++) launch<add>(device, one_cube(), total, i);
    device.sync();
    return static_cast<double>(resident_bytes()) - static_cast<double>(before);
  };
  const double filling = growth_with(0);
  const double further = growth_with(count);
  device.stream().replay(kept);
  std::cout << (total.read()[0] == wanted ? "right" : "wrong") << " and "
            << (further < filling / 3 ? "bounded" : "growing") << '\n';
}

void many_loops(Slice<u32> out, Slice<const u32> x) {
  Var<u32> v = out[0];
  for (int i = 0; i < 1000; ++i)
    cube_for (t, range(v & 3)) v += x[t];
  out[0] = v;
}

void deep_kernel(Arguments /*arguments*/) {
  const auto words = describe<u32>(4);
  const std::string code = inspect<many_loops>(Target{"sm_90a"}, one_cube(), words, words).code();
  std::cout << (code.find(".entry") != std::string::npos ? "compiles\n" : "is empty\n");
}

} // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Arguments)> cases{
      {"exit", exit_late},   {"first-use", first_use_at_exit}, {"fork", fork_child},
      {"plugins", plugins},  {"kernels", many_kernels},        {"deep", deep_kernel},
      {"thread", end_thread}};
  const Arguments all(argv, static_cast<std::size_t>(argc));
  cases.at(argc > 1 ? all[1] : "")(all.subspan(2));
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
