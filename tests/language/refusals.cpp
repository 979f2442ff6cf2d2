// What is refused while tracing. refusals/ has what the C++ compiler refuses.

#include "support/test.hpp"

using namespace test;

namespace {

template <class Body>
void check_refused(const char* part, Body body) {
  const std::string message = refusal([&] { run_body<i32>(one_cube(), 4, body); });
  CHECK_CONTAINS(message, part);
  CHECK_CONTAINS(message, "refusals.cpp:" + std::to_string(marked_line) + "): ");
}

template <class F>
void leaves_early(Slice<F> a) {
  cube_if (a[0] > 0) return;
}

std::optional<Var<i32>> leaked;

void recurse(const Slice<i32>& a, int depth) { // NOLINT(misc-no-recursion)
  here(1);
  cube_if (a[0] > depth) recurse(a, depth + 1);
}

} // namespace

TEST_CASE("a native return or break may not leave a traced body") {
  check_refused(
      "a native return, break or exception left the body of this cube_if; use cube_terminate",
      [](Slice<i32> a) {
        here(1);
        cube_if (a[0] > 0) return;
        a[1] = 1;
      });
  check_refused("left the body of this cube_if", [](Slice<i32> a) {
    cube_for (i, range(0, 4)) {
      here(1);
      cube_if (a[i] > 0) break;
    }
  });
  check_refused("left the body of this cube_for", [](Slice<i32> a) {
    here(1);
    cube_for (i, range(0, 4)) {
      a[i] = 1;
      break;
    }
  });
  check_refused("left the body of this cube_while", [](Slice<i32> a) {
    here(1);
    cube_while (a[0] > 0) return;
  });
}

TEST_CASE("an error names the kernel as it is written") {
  CHECK_REFUSED("kernel leaves_early<f16> (", run<leaves_early<f16>, f16>(one_cube(), 1));
  const auto unnamed = [](Slice<i32> a) { a[0] = 0.5; };
  CHECK_REFUSED("kernel lambda (", run<unnamed, i32>(one_cube(), 1));
  CHECK_REFUSED("kernel leaves_early<u32> (", run<leaves_early<u32>, u32>(one_cube(), 1));
}

TEST_CASE("a value may not outlive its block or its kernel") {
  check_refused("is used after its block ended; declare a Var before the block", [](Slice<i32> a) {
    std::vector<Var<i32>> kept;
    cube_if (a[0] > 0) kept.push_back(a[1]);
    here(1);
    a[2] = kept[0] + 1;
  });
  run_body<i32>(one_cube(), 1, [](Slice<i32> a) { leaked.emplace(a[0]); });
  check_refused("is used after its kernel ended", [](Slice<i32> a) {
    here(1);
    a[0] = leaked.value();
  });
  CHECK_REFUSED("used outside a kernel", leaked.value() + 1);
  CHECK_REFUSED("refusals.cpp:" + std::to_string(__LINE__), absolute_pos());
}

TEST_CASE("a host number must fit the traced type") {
  check_refused("the number 300 does not fit u8",
                [](Slice<i32> a) { here(), a[0] = cast<u8>(a[0]) + 300; });
  check_refused("the number 0.5 does not fit u8",
                [](Slice<i32> a) { here(), a[0] = cast<u8>(a[0]) * 0.5; });
  check_refused("the number -1 does not fit usize",
                [](Slice<i32> a) { here(), a[0] = a.len() > -1; });
  check_refused("the number 70000 does not fit f16",
                [](Slice<i32> a) { here(), a[0] = cast<f16>(a[0]) < 70000; });
  check_refused("2147483648 does not fit i32", [](Slice<i32> a) { here(), a[0] = 0x80000000; });
}

TEST_CASE("widths must agree") {
  check_refused("vectors of width 2 and 4 meet",
                [](Slice<i32> a) { here(), a[0] = (splat(1, 2) + splat(1, 4))[0]; });
  check_refused("a vector of width 4 is assigned to one of width 2",
                [](Slice<i32> a) { here(), a.as<i32>(2)[0] = splat(1, 4); });
  check_refused("start the variable at that width with splat", [](Slice<i32> a) {
    Var<Vector<i32>> sum = 0;
    here(1);
    cube_for (i, range(0, 4)) sum += a.as<i32>(2)[i];
  });
  check_refused("a vector of width 2 has no lane 2",
                [](Slice<i32> a) { here(), a[0] = splat(1, 2)[2]; });
  check_refused("a vector has 1 to 256 lanes, not 0",
                [](Slice<i32> a) { here(), a[0] = splat(1, 0)[0]; });
  check_refused("bit_cast cannot make i32 from 3 bytes",
                [](Slice<i32> a) { here(), a[0] = bit_cast<i32>(splat<u8>(1, 3))[0]; });
}

TEST_CASE("loops and exits must make sense") {
  check_refused("cube_break is not inside a cube_for or cube_while", [](Slice<i32> a) {
    here(1);
    cube_if (a[0] > 0) cube_break;
  });
  check_refused("step cannot be 0", [](Slice<i32> a) {
    here(1);
    cube_for (i, range(0, 4, 0)) a[i] = 1;
  });
  check_refused("unroll takes a factor from 1", [](Slice<i32> a) {
    here(1);
    cube_for (i, range(0, 4).unroll(0)) a[i] = 1;
  });
  check_refused("cannot be unrolled fully, because its range is not known at comptime",
                [](Slice<i32> a) {
                  here(1);
                  cube_for (i, range(a.len()).unroll()) a[i] = 1;
                });
  check_refused("use a smaller factor", [](Slice<i32> a) {
    here(1);
    cube_for (i, range(1'000'000'000).unroll()) a[i] = 1;
  });
  check_refused("nested more than 256 deep", [](Slice<i32> a) { recurse(a, 0); });
}

TEST_CASE("arrays and slices must make sense") {
  check_refused("holds 0 to 131072 of them, not 1000000",
                [](Slice<i32> a) { here(), a[0] = Array<i32>(1'000'000)[0]; });
  check_refused("an Array of 3 elements is assigned to one of 2", [](Slice<i32> /*a*/) {
    Array<i32> two(2);
    here(), two = Array<i32>(3);
  });
  check_refused("a slice can only move within its own memory", [](Slice<i32> a) {
    Slice<i32> chosen = a;
    const Array<i32> other(4);
    here(1);
    cube_if (a[0] > 0) chosen = other;
  });
}

TEST_CASE("shared memory, shuffles, switches and printing must make sense") {
  check_refused("shared memory needs 4000000 bytes, but",
                [](Slice<i32> a) { here(), a[0] = Shared<i32>(1'000'000)[0]; });
  check_refused("a shuffle's group is a power of 2",
                [](Slice<i32> a) { here(), a[0] = plane_shuffle(a[0], 0, 3); });
  check_refused("cannot be atomic",
                [](Slice<i32> /*a*/) { here(), Array<i32>(1).as<Atomic<i32>>()[0].store(1); });
  check_refused("print has 2 places for 1 values",
                [](Slice<i32> a) { here(), print("{} {}", a[0]); });
  check_refused("at most 32 lanes", [](Slice<i32> a) { here(), print("{}", splat(a[0], 33)); });
  check_refused("an even number of e2m1",
                [](Slice<i32> a) { here(), bit_cast<u8>(cast<e2m1>(a[0])); });
  check_refused("500 does not fit e4m3",
                [](Slice<i32> a) { here(), a[0] = cast<e4m3>(a[0]) < 500; });
  check_refused("has the case 1 already", [](Slice<i32> a) {
    cube_switch (a[0]) {
      cube_case (0, 1) a[1] = 1;
      here(1);
      cube_case (1) a[1] = 2;
    }
  });
  check_refused("cube_default must be the last", [](Slice<i32> a) {
    cube_switch (a[0]) {
      cube_default {
        a[1] = 1;
      }
      here(1);
      cube_case (1) a[1] = 2;
    }
  });
  check_refused("not inside a cube_switch", [](Slice<i32> a) {
    here(1);
    cube_case (1) a[1] = 2;
  });
}

namespace {

struct Forgetful {
  Var<i32> value;
};

} // namespace

template <>
struct cube::Parameter<Forgetful> {
  static void bind(Binder& /*binder*/, int /*argument*/) {}
  static Forgetful declare(int argument) { return {cube::declare<Var<i32>>(argument)}; }
};

TEST_CASE("a loop cannot replace the variables that its next iteration reads") {
  check_refused("assign the elements one by one", [](Slice<i32> a) {
    std::vector<Var<i32>> state{1};
    const auto iterations = (here(1), range(a.len()));
    cube_for (i, iterations) {
      a[i] = state[0];
      state = std::vector<Var<i32>>{2};
    }
  });
}

TEST_CASE("a trace must be finite, and use only its own values and parameters") {
  static const Var<i32> outside;
  check_refused("made outside a kernel", [](Slice<i32> a) { here(), a[0] = outside; });
  check_refused("the trace has passed 2000000 steps", [](Slice<i32> a) {
    for (here(); a.width() == 1;) {
    }
  });
  check_refused("no longer names its own memory", [](Slice<i32> a) {
    Array<i32> local(4);
    static_cast<Slice<i32>&>(local) = a;
    here(), a[0] = Array<i32>(local)[0];
  });
  CHECK_REFUSED("declare() does not match its bind()",
                launch<[](Forgetful) {}>(device(), one_cube(), 1));
}
