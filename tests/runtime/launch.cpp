#include "support/test.hpp"

#include <boost/hana/define_struct.hpp>

#include <atomic>
#include <mutex>
#include <semaphore>
#include <thread>

using namespace test;

namespace {

std::atomic<int> traces = 0;
thread_local std::size_t allocations = 0;

/// Counts a trace once, however often its C++ runs.
void note_trace(u32 serial) {
  static std::mutex mutex;
  static std::vector<u32> seen;
  const std::scoped_lock lock(mutex);
  if (std::find(seen.begin(), seen.end(), serial) != seen.end()) return;
  seen.push_back(serial);
  ++traces;
}

template <class F>
void power(Slice<const F> in, Slice<F> out, Var<F> gain, Comptime<int> exponent) {
  auto i = absolute_pos();
  note_trace(slot_of(i).trace);
  cube_if (i < in.len()) {
    Var<F> x = gain;
    for (int k = 0; k < exponent; ++k) x *= in[i];
    out[i] = x;
  }
}

/// The number of kernels that `action` traces.
template <class Action>
int traces_in(Action action) {
  const int before = traces;
  action();
  return traces - before;
}

struct Line {
  f32 slope;
  i8 offset;
  bool operator==(const Line&) const = default;
};

struct Reflected {
  BOOST_HANA_DEFINE_STRUCT(Reflected, (f32, weight), (std::string, word));
};

void comptime_values(Slice<f32> out, Comptime<std::vector<f32>> table, Comptime<Line> line,
                     Comptime<Reflected> reflected,
                     Comptime<std::optional<std::pair<u8, u64>>> extra) {
  out[0] = table->back();
  out[1] = line->slope;
  out[2] = reflected->weight * static_cast<f32>(reflected->word.size());
  out[3] = extra->value_or(std::pair<u8, u64>()).second;
}

void scalars(Slice<f64> out, Var<bool> a, Var<i8> b, Var<u16> c, Var<f16> d, Var<bf16> e,
             Var<i64> f, Var<usize> g, const Var<f64>& h) {
  const std::array all{cast<f64>(a), cast<f64>(b), cast<f64>(c), cast<f64>(d),
                       cast<f64>(e), cast<f64>(f), cast<f64>(g), h};
  for (std::size_t i = 0; i < all.size(); ++i) out[i] = all.at(i);
}

void add_one(Slice<i32> data) { data[absolute_pos()] += 1; }

struct Scaled {
  Slice<const f32> values;
  Var<f32> factor;
};

} // namespace

template <>
struct cube::Parameter<Scaled> {
  static void bind(Binder& binder, const std::pair<Buffer<f32>, f32>& argument) {
    binder.bind<Slice<const f32>>(argument.first);
    binder.bind<Var<f32>>(argument.second);
  }
  static Scaled declare(const std::pair<Buffer<f32>, f32>& argument) {
    return {cube::declare<Slice<const f32>>(argument.first),
            cube::declare<Var<f32>>(argument.second)};
  }
};

#ifdef CUBE_SANITIZED
// The sanitizer has operators of its own, and calls this from them.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*bytes*/) {
  ++allocations;
}
#else
// NOLINTBEGIN(*-no-malloc, *-owning-memory): these count the program's allocations
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}
// NOLINTEND(*-no-malloc, *-owning-memory)
#endif

TEST_CASE("a kernel is traced once for each specialization") {
  const auto in = device().upload(std::vector<f32>{1, 2, 3});
  const auto out = device().empty<f32>(in.size());
  CHECK(traces_in(
            [&] { launch<power<f32>>(device(), Grid::cover(in.size()), in, out, 0.5F, 2); }) == 1);
  CHECK_SAME(out.read(), {0.5, 2, 4.5});
  CHECK(traces_in([&] {
          launch<power<f32>>(device(), Grid::cover(1000), in.slice(0, 2), out, 2, 2);
        }) == 0);
  CHECK_SAME(out.read(), {2, 8, 4.5});
  CHECK(traces_in([&] { launch<power<f32>>(device(), Grid::cover(3), in, out, 1, 3); }) == 1);
  CHECK_SAME(out.read(), {1, 8, 27});
  CHECK(traces_in([&] { launch<power<f32>>(device(), one_cube(3), in, out, 1, 2); }) == 1);
  CHECK(traces_in([&] { launch<power<f32>>(device(), one_cube(3), out, out, 1, 2); }) == 1);
  CHECK_SAME(out.read(), {1, 16, 81});
  CHECK(traces_in([&] { launch_unchecked<power<f32>>(device(), one_cube(3), in, out, 3, 2); }) ==
        1);
  CHECK_SAME(out.read(), {3, 12, 27});
}

TEST_CASE("a cached launch allocates nothing") {
#ifdef CUBE_SANITIZED
  // Here `malloc` counts too, which `check` calls when it traces again.
  if (!has(!on_check(), "launches that are not traced again")) return;
#endif
  const auto data = device().zeros<i32>(4);
  launch<add_one>(device(), one_cube(4), data);
  const std::size_t before = allocations;
  // The interpreter and Vulkan's drivers allocate to run a grid, so they are given an empty one.
  const bool is_empty = on_check() || on_vulkan();
  launch<add_one>(device(), {CubeCount{is_empty ? 0 : 1}, CubeDim{4}}, data);
  CHECK(allocations - before == 0);
  if (is_empty) launch<add_one>(device(), one_cube(4), data);
  CHECK_SAME(data.read(), {2, 2, 2, 2});
}

TEST_CASE("each vector width is its own kernel") {
  const auto kernel = [](Slice<i32> out, Slice<const Vector<i32>> in) {
    out[0] = reduce_sum(in[0]);
  };
  const auto in = device().upload({1, 2, 3, 4});
  CHECK_SAME((run<kernel, i32>(one_cube(), 1, in.vectorized(2))), {3});
  CHECK_SAME((run<kernel, i32>(one_cube(), 1, in.vectorized(4))), {10});
  CHECK_SAME((run<kernel, i32>(one_cube(), 1, in)), {1});
}

TEST_CASE("a change inside a comptime value gives another kernel") {
  std::vector<f32> table{1, 2};
  Line line{3, 0};
  Reflected reflected{2, "ab"};
  std::optional<std::pair<u8, u64>> extra;
  const auto result = [&] {
    return run<comptime_values, f32>(one_cube(), 4, table, line, reflected, extra);
  };
  CHECK_SAME(result(), {2, 3, 4, 0});
  table[1] = 5;
  CHECK_SAME(result(), {5, 3, 4, 0});
  line.slope = 6;
  CHECK_SAME(result(), {5, 6, 4, 0});
  reflected.word += 'c';
  CHECK_SAME(result(), {5, 6, 6, 0});
  extra = {1, 9};
  CHECK_SAME(result(), {5, 6, 6, 9});
}

TEST_CASE("scalars of every size reach the kernel") {
  CHECK_SAME(
      (run<scalars, f64>(one_cube(), 8, true, -3, 65535, 0.5, bf16(-8), -5'000'000'000, 7, 0.1)),
      {1, -3, 65535, 0.5, -8, -5e9, 7, 0.1});
  CHECK_SAME((run<scalars, f64>(one_cube(), 8, false, 0, 0, 0, 0, 0, 6'000'000'000, 0)),
             {0, 0, 0, 0, 0, 0, 6e9, 0});
}

TEST_CASE("users can add parameter types") {
  const auto kernel = [](Slice<f32> out, Scaled in, std::vector<Var<f32>> offsets) {
    out[unit_pos()] = in.values[unit_pos()] * in.factor + reduce_sum(concat(offsets));
  };
  const std::pair argument(device().upload({1.0F, 2.0F}), 10.0F);
  CHECK_SAME((run<kernel, f32>(one_cube(2), 2, argument, std::array{1, 2})), {13, 23});
  CHECK_SAME((run<kernel, f32>(one_cube(2), 2, argument, std::array{1, 2, 3})), {16, 26});
}

TEST_CASE("compile does the work of the first launch") {
  const auto data = device().upload({f16(2), f16(3)});
  const auto out = device().zeros<f16>(2);
  const int before = traces;
  const auto kernel =
      compile<power<f16>>(device(), one_cube(2), describe<f16>(2), describe<f16>(2), 1, 2);
  CHECK(traces == before + 1);
  kernel(one_cube(2), data, out, 1, 2);
  CHECK(traces == before + 1);
  CHECK_SAME(out.read(), {f16(4), f16(9)});
  kernel(one_cube(2), data, out, 1, 3);
  CHECK_SAME(out.read(), {f16(8), f16(27)});
  CHECK_REFUSED("launch.cpp:" + std::to_string(__LINE__), kernel(one_cube(2000), data, out, 1, 2));
}

TEST_CASE("a kernel is compiled while another is") {
  static std::binary_semaphore has_begun(0);
  static std::binary_semaphore may_end(0);
  static bool was_let_go = false;
  std::jthread slow([] {
    run_body<i32>(one_cube(), 1, [](Slice<i32> /*out*/) {
      if (was_let_go) return;
      has_begun.release();
      was_let_go = may_end.try_acquire_for(std::chrono::minutes(1));
    });
  });
  has_begun.acquire();
  CHECK_SAME(run_body<i32>(one_cube(), 1, [](Slice<i32> out) { out[0] = 4; }), {4});
  may_end.release();
  slow.join();
  CHECK(was_let_go);
}

TEST_CASE("threads that want the same kernel trace it once") {
  const auto in = device().upload({2.0});
  std::array<f64, 8> results{};
  const int count = traces_in([&] {
    std::array<std::jthread, 8> threads;
    for (std::size_t t = 0; t < results.size(); ++t) {
      threads.at(t) = std::jthread([&, t] {
        const auto out = device().empty<f64>(1);
        launch<power<f64>>(device().create_stream(), one_cube(), in, out, t, t % 2);
        results.at(t) = out.read()[0];
      });
    }
  });
  CHECK(count == 2);
  CHECK(results == std::array<f64, 8>{0, 2, 2, 6, 4, 10, 6, 14});
}

TEST_CASE("a stream can wait for another") {
  const std::size_t size = on_check() ? 256 : 1 << 20;
  const auto data = device().zeros<i32>(size);
  const auto copy = device().empty<i32>(size);
  const Stream first = device().create_stream();
  const Stream second = device().create_stream();
  for (int i = 0; i < 20; ++i) launch<add_one>(first, Grid::cover(size), data);
  second.wait_for(first);
  second.copy(data, copy);
  launch<add_one>(second, Grid::cover(size), copy);
  CHECK_SAME(copy.read(), std::vector<i32>(size, 21));
  CHECK(second.device() == device());
}

TEST_CASE("an exception from a kernel's body reaches the caller, and is not cached") {
  static bool fails = true;
  const auto kernel = [](Slice<i32> out) {
    cube_if (out[0] == 0) {
      if (fails) throw std::domain_error("mine");
      out[0] = 1;
    }
  };
  fails = true;
  CHECK_REFUSED("while tracing, at or after this line: mine", run<kernel, i32>(one_cube(), 1));
  const auto run_and_unwrap = [&] {
    try {
      run<kernel, i32>(one_cube(), 1);
    } catch (const Error& error) {
      std::rethrow_if_nested(error);
    }
  };
  CHECK_THROWS_AS(run_and_unwrap(), std::domain_error);
  CHECK_REFUSED("it is not a std::exception",
                launch<[] { throw 1; }>(device(), one_cube())); // NOLINT(*-std-exception-baseclass)
  fails = false;
  CHECK_SAME((run<kernel, i32>(one_cube(), 1)), {1});
}

TEST_CASE("a launch that cannot work is refused at its line") {
  const auto data = device().zeros<i32>(4);
  const auto floats = device().zeros<f16>(4);
  const std::string next_line = __FILE__ ":" + std::to_string(__LINE__ + 1);
  const std::string message = refusal([&] { launch<add_one>(device(), one_cube(1025), data); });
  CHECK_CONTAINS(message, "kernel add_one (" + next_line);
  CHECK_REFUSED("a cube has 1 to 1024 units", launch<add_one>(device(), one_cube(0), data));
  CHECK_REFUSED("at most 2^62 units",
                launch<add_one>(device(), {CubeCount{~0U, ~0U, ~0U}, CubeDim{1}}, data));
  CHECK_REFUSED("extents are from 0 to 4294967295, not -1", CubeCount{-1});
  CHECK_REFUSED("a description has no memory",
                launch<add_one>(device(), one_cube(), describe<i32>(4)));
  CHECK_REFUSED("the argument 1e+06 does not fit f16",
                launch<power<f16>>(device(), one_cube(), floats, floats, 1e6, 1));
  CHECK_REFUSED("the argument 1.5 does not fit i32",
                launch<power<f16>>(device(), one_cube(), floats, floats, 1, 1.5));
  for (const std::string& name : Device::available()) {
    if (name == device().name()) continue;
    CHECK_REFUSED("was given a buffer of " + name,
                  launch<add_one>(device(), one_cube(), Device::open(name).zeros<i32>(1)));
  }
}
