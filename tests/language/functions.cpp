#include "support/test.hpp"

#include <regex>

using namespace test;

namespace {

Var<i32> first_divisor(Var<i32> n) {
  cube_function (i32) {
    cube_if (n < 2) cube_return(-1);
    cube_for (d, range(2, n)) {
      cube_for (k, range(1, n)) {
        cube_if (d * k == n) cube_return(d);
      }
    }
    cube_return(n);
  }
}

Var<u32> collatz_steps(Var<u32> n, u32 factor) {
  cube_noinline_function (u32) {
    Var<u32> steps;
    cube_while (true) {
      cube_if (n <= 1 || steps == 50) cube_return(steps);
      n = select(n % 2 == 0, n / 2, factor * n + 1);
      ++steps;
    }
  }
}

u32 collatz_on_host(u32 n, u32 factor) {
  u32 steps = 0;
  for (; n > 1 && steps < 50; ++steps) n = n % 2 == 0 ? n / 2 : factor * n + 1;
  return steps;
}

void collatz(Slice<u32> out) {
  out[unit_pos()] = collatz_steps(unit_pos(), 3);
  cube_if (unit_pos() % 3 == 0) out[unit_pos()] += 100 * collatz_steps(unit_pos() + 1, 5);
}

template <class X>
X mixed(X x, u32 key) {
  for (u32 round = 0; round < 40; ++round) x = (x ^ x >> 7U) * (2 * round + 3) + key;
  return x;
}

Var<u32> mix(const Var<u32>& x, u32 key) {
  cube_function (u32) {
    cube_return(mixed(x, key));
  }
}

void mix_often(Slice<u32> out, Comptime<u32> calls) {
  Var<u32> x = unit_pos();
  for (u32 key = 1; key <= calls; ++key) x = mix(x, key);
  out[unit_pos()] = x;
}

struct Found {
  CUBE_MEMBERS((bool, is_there), (usize, at), (f16, value));
};

Var<Found> find_above(Slice<const f16> values, Var<f16> limit, Var<u8>& searches) {
  cube_noinline_function (Found) {
    ++searches;
    cube_for (i, range(values.len())) {
      cube_if (values[i] > limit) cube_return({true, i, values[i]});
    }
    cube_return({});
  }
}

void rotate(Array<u32>& state, const Var<u32>& by, u32 length) {
  cube_noinline_function (void) {
    cube_if (by == 0) cube_return();
    const Array<u32> old = state;
    cube_for (i, range(length).unroll()) state[i] = old[(i + by) % length] + unit_pos();
  }
}

Var<u32> checked_root(const Var<u32>& square) {
  cube_noinline_function (u32) {
    const Var<u32> root = cast<u32>(sqrt(cast<f32>(square)) + 0.5F);
    cube_assert(root * root == square, "not a square");
    cube_return(root);
  }
}

void with_code_after(Slice<u32> out) {
  cube_noinline_function (void) {
    cube_if (out[0] == 1) cube_return();
  }
  out[0] = 7;
}

std::size_t count_of(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

} // namespace

TEST_CASE("a function returns early, also from its loops") {
  CHECK_SAME(
      map_loaded<i32>([](auto n) { return first_divisor(n); }, std::vector{0, 1, 2, 9, 13, 35, -4}),
      {-1, -1, 2, 3, 13, 5, -1});
}

TEST_CASE("calls share a function, with other constants and under any mask") {
  CHECK_SAME((run<collatz, u32>(one_cube(70), 70)), tabulate<u32>(70, [](std::size_t unit) {
               const auto n = static_cast<u32>(unit);
               return collatz_on_host(n, 3) + (n % 3 == 0 ? 100 * collatz_on_host(n + 1, 5) : 0);
             }));
  const std::string ptx = inspect<collatz>(Target{"sm_80"}, one_cube(70), describe<u32>(70)).code();
  CHECK(count_of(ptx, "ret;") == 2);
  CHECK(count_of(ptx, "call.uni") == 2);
}

TEST_CASE("a large function is called once inlining would cost much") {
  CHECK_SAME((run<mix_often, u32>(one_cube(20), 20, 20)), tabulate<u32>(20, [](std::size_t unit) {
               auto x = static_cast<u32>(unit);
               for (u32 key = 1; key <= 20; ++key) x = mixed(x, key);
               return x;
             }));
  const auto ir = [](u32 calls) {
    return inspect<mix_often>(Target{"sm_80"}, one_cube(), describe<u32>(1), calls).optimized_ir();
  };
  CHECK(count_of(ir(2), "cube.call") == 0);
  CHECK(count_of(ir(20), "cube.call") == 20);
  CHECK(count_of(ir(20), "cube.function") == 1);
}

TEST_CASE("a called function chooses between its parameters, not between their addresses") {
  const auto kernel = [](Slice<u64> out, Slice<const u64> in) {
    const auto choose = [](Var<u64> key, Var<u64> a, Var<u64> b) -> Var<u64> {
      cube_noinline_function (u64) {
        cube_return(select(key > 5, a, b));
      }
    };
    out[0] = choose(in[0], in[1], in[2]);
    out[1] = choose(in[1], in[2], in[0]);
  };
  const Buffer<u64> in = device().upload(std::vector<u64>{3, 7, 9});
  CHECK_SAME((run<kernel, u64>(one_cube(), 2, in)), {9, 9});
  CHECK_FALSE(
      std::regex_search(inspect<kernel>(Target{"sm_90a"}, one_cube(), describe<u64>(2), in).code(),
                        std::regex(R"(mov\.b64\s+%rd\d+, \w+_param_)")));
}

TEST_CASE("a called function takes slices and references, and gives a struct") {
  const auto kernel = [](Slice<u32> out, Slice<const f16> a, Slice<const f16> b) {
    Var<u8> searches;
    const Var<Found> one = find_above(a, cast<f16>(unit_pos()), searches);
    const Var<Found> other = find_above(b.slice(1, 3), 2, searches);
    out[unit_pos()] = cast<u32>(one.at + 10 * other.at) + 100 * cast<u32>(one.value) +
                      1000 * cast<u32>(one.is_there) + 10000 * cast<u32>(searches);
  };
  CHECK_SAME((run<kernel, u32>(one_cube(4), 4, device().upload({f16(1), f16(0), f16(3)}),
                               device().upload({f16(9), f16(1), f16(5)}))),
             {21110, 21312, 21312, 20010});
}

TEST_CASE("called functions pass on shared memory and tables") {
  const auto body = [](Slice<u32> out) {
    const auto put = [](const Slice<u8>& to, const Slice<const u8>& table) {
      cube_noinline_function (void) {
        to[unit_pos()] = table[unit_pos() % 3];
      }
    };
    const auto put_through = [&](const Slice<u8>& to, const Slice<const u8>& table) {
      cube_noinline_function (void) {
        put(to, table);
      }
    };
    const auto mirrored = [](const Slice<u8>& from) -> Var<u32> {
      cube_noinline_function (u32) {
        cube_return(from[4 - unit_pos()]);
      }
    };
    const Shared<u8> a(5);
    const Shared<u8> b(5);
    const Shared<u8> c(5);
    const Constant<u8> low{1, 2, 3};
    const Constant<u8> high{7, 8, 9};
    put_through(a, low);
    put_through(b, high);
    put_through(c, low);
    sync_cube();
    // On Vulkan, a plane operation fills the cube up with idle units.
    const Var<u32> ones = plane_max(mirrored(c) - mirrored(a)) + mirrored(c);
    out[unit_pos()] = 100 * mirrored(a) + 10 * mirrored(b) + ones;
  };
  CHECK_SAME(run_body<u32>(one_cube(5), 5, body), {282, 171, 393, 282, 171});
}

TEST_CASE("a function prints when another calls it") {
  const auto body = [](Slice<u32> out) {
    const auto show = [](const Var<u32>& x) {
      cube_noinline_function (void) {
        print("{}", x);
      }
    };
    const auto show_two = [&](const Var<u32>& x) {
      cube_noinline_function (void) {
        show(x), show(x + 1);
      }
    };
    show_two(out[0] + 3), show_two(out[0] + 7), show(out[0]);
  };
  CHECK(output_of(STDOUT_FILENO, [&] { run_body<u32>(one_cube(), 1, body); }) == "3\n4\n7\n8\n0\n");
}

TEST_CASE("a called function changes its caller's array, and unrolls its loops") {
  CHECK_SAME(run_body<u32>(one_cube(2), 2,
                           [](Slice<u32> out) {
                             Array<u32> three(3);
                             Array<u32> two(2);
                             for (u32 i = 0; i < 3; ++i) three[i] = i + 1;
                             for (u32 i = 0; i < 2; ++i) two[i] = i + 5;
                             rotate(three, unit_pos(), 3);
                             rotate(three, 1, 3);
                             rotate(two, 1, 2);
                             out[unit_pos()] =
                                 three[0] * 1000 + three[1] * 100 + three[2] * 10 + two[0];
                           }),
             {2316, 5347});
}

TEST_CASE("a function may give a vector, and have barriers and plane operations") {
  CHECK_SAME(run_body<u32>(one_cube(4), 4,
                           [](Slice<u32> out) {
                             const Shared<u32> shared(4);
                             const auto mirrored = [&](const Var<u32>& x) {
                               cube_noinline_function (Vector<u32>) {
                                 sync_cube();
                                 shared[unit_pos()] = x;
                                 sync_cube();
                                 cube_if (unit_pos() == 0) cube_return({7, 8});
                                 cube_return({shared[3 - unit_pos()], plane_sum(Var<u32>(1))});
                               }
                             };
                             const auto v = mirrored(mirrored(unit_pos())[0]);
                             out[unit_pos()] = v[0] * 10 + v[1];
                           }),
             {78, 13, 23, 73});
}

TEST_CASE("an assertion in a called function names its unit") {
  CHECK_CONTAINS(refusal([] {
                   run_body<u32>(one_cube(3), 3, [](Slice<u32> out) {
                     out[unit_pos()] =
                         checked_root(unit_pos() * unit_pos()) + checked_root(unit_pos());
                   });
                 }),
                 "not a square, in cube 0, unit 2");
}

TEST_CASE("what cannot leave a cube_function is refused") {
  const auto refused = [](auto body) {
    return refusal([&] { run_body<u32>(one_cube(), 1, body); });
  };
  CHECK_CONTAINS(refused([](Slice<u32> out) {
                   out[0] = []() -> Var<u32> {
                     cube_function (u32) {
                       return unit_pos();
                     }
                   }();
                 }),
                 "this cube_function; write cube_return");
  CHECK_CONTAINS(refused([](Slice<u32> out) {
                   out[0] = []() -> Var<u32> {
                     cube_function (u32) {
                       break;
                     }
                   }();
                 }),
                 "this cube_function; write cube_return");
  CHECK_CONTAINS(refused([](Slice<u32> out) {
                   cube_function (void) {
                     [&] { cube_return(); }();
                     out[0] = 1;
                   }
                 }),
                 "give the lambda a cube_function");
  CHECK_CONTAINS(refused([](Slice<u32> out) {
                   cube_for (i, range(out.len())) {
                     [] {
                       cube_function (void) {
                         cube_break;
                       }
                     }();
                   }
                 }),
                 "not inside a loop of its cube_function");
  CHECK_REFUSED("this never runs", run<with_code_after, u32>(one_cube(), 1));
  CHECK_CONTAINS(refused([](Slice<u32> out) {
                   u32 count = 0;
                   [&] {
                     cube_function (void) {
                       cube_if (out[0] == 0) cube_return();
                       ++count;
                     }
                   }();
                   out[0] = count;
                 }),
                 "changes a host variable");
}

TEST_CASE("a call takes the vector that a call of the same function has built") {
  const auto body = [](Slice<u32> out) {
    const auto step = [](const Var<Vector<u32>>& pair) -> Var<Vector<u32>> {
      cube_noinline_function (Vector<u32>) {
        cube_return(Var<Vector<u32>>{pair[1] * 2, pair[0] + pair[1]});
      }
    };
    Var<Vector<u32>> pair{unit_pos(), unit_pos() + 1};
    for (int i = 0; i < 3; ++i) pair = step(pair);
    out[unit_pos()] = 100 * pair[0] + pair[1];
  };
  CHECK_SAME(run_body<u32>(one_cube(2), 2, body), {605, 1413});
}
