#include "support/test.hpp"

using namespace test;

namespace {

constexpr std::size_t units = 150;

u32 plane() { return device().features().plane_dim; }

/// Whether a unit takes part. All do in the first 64, so that some planes are whole.
bool takes_part(std::size_t u) { return u < 64 || u % 3 != 0; }

/// The active units of the plane of `u`.
std::vector<std::size_t> mates(std::size_t u) {
  std::vector<std::size_t> found;
  for (std::size_t other = u - u % plane(); other < std::min(units, u - u % plane() + plane());
       ++other) {
    if (takes_part(other)) found.push_back(other);
  }
  return found;
}

template <class Fn, class R, class T>
void among_active(Slice<R> out, Slice<const T> in) {
  const auto u = unit_pos();
  cube_if (u < 64 || u % 3 != 0) out[u] = Fn{}(Var<T>(in[u]));
}

template <class R, class T, class Fn, class Host>
void check_active(const char* name, const std::vector<T>& in, Fn /*fn*/, Host host) {
  INFO(std::string(name));
  CHECK_SAME((run<among_active<Fn, R, T>, R>(one_cube(units), units, device().upload(in))),
             tabulate<R>(units, [&](std::size_t u) {
               return takes_part(u) ? static_cast<R>(host(u)) : R{};
             }));
}

enum class Upto : u8 { all, self, before };

template <class T, class Fn>
void check_fold(const char* name, const std::vector<T>& in, Upto upto, f64 start,
                f64 (*step)(f64, f64), Fn fn) {
  check_active<T>(name, in, fn, [&](std::size_t u) {
    f64 result = start;
    for (const std::size_t other : mates(u)) {
      if (upto == Upto::all || other < u || (upto == Upto::self && other == u))
        result = step(result, static_cast<f64>(in[other]));
    }
    return result;
  });
}

template <class T>
void shuffles(Slice<Vector<T>> out, Slice<const Vector<T>> in, Comptime<u32> group) {
  const auto u = unit_pos();
  const Var<Vector<T>> x = in[u];
  const std::array all{plane_shuffle(x, u * 3 + 1, group), plane_shuffle_xor(x, 3, group),
                       plane_shuffle_up(x, 1, group), plane_shuffle_down(x, 2, group),
                       plane_broadcast(x, 2)};
  for (std::size_t k = 0; k < all.size(); ++k) out[u * all.size() + k] = all.at(k);
}

} // namespace

TEST_CASE_TEMPLATE("reductions and scans cover the active units, in a partial last plane too", T,
                   u8, i32, i64, f16, f32, f64) {
  const auto in = tabulate<T>(units, [](std::size_t u) { return u * 7 % 4 + u / 40; });
  const auto factors = tabulate<T>(units, [](std::size_t u) { return u % 11 == 2 ? 2 : 1; });
  const auto add = [](f64 a, f64 b) { return a + b; };
  const auto multiply = [](f64 a, f64 b) { return a * b; };
  check_fold("sum", in, Upto::all, 0, add, [](auto x) { return plane_sum(x); });
  check_fold("inclusive sum", in, Upto::self, 0, add,
             [](auto x) { return plane_inclusive_sum(x); });
  check_fold("exclusive sum", in, Upto::before, 0, add,
             [](auto x) { return plane_exclusive_sum(x); });
  check_fold("product", factors, Upto::all, 1, multiply, [](auto x) { return plane_product(x); });
  check_fold("inclusive product", factors, Upto::self, 1, multiply,
             [](auto x) { return plane_inclusive_product(x); });
  check_fold("exclusive product", factors, Upto::before, 1, multiply,
             [](auto x) { return plane_exclusive_product(x); });
  check_fold(
      "min", in, Upto::all, 99, [](f64 a, f64 b) { return std::min(a, b); },
      [](auto x) { return plane_min(x); });
  check_fold(
      "max", in, Upto::all, 0, [](f64 a, f64 b) { return std::max(a, b); },
      [](auto x) { return plane_max(x); });
}

TEST_CASE("min and max of a plane know signs, and ignore NaN") {
  const auto negative =
      tabulate<i32>(units, [](std::size_t u) { return -1 - static_cast<i32>(u); });
  check_active<i32>(
      "max", negative, [](auto x) { return plane_max(x); },
      [&](std::size_t u) { return negative[mates(u).front()]; });
  const auto holes = tabulate<f32>(units, [](std::size_t u) {
    return u == mates(u).front() && u != mates(u).back() ? test::nan : 5;
  });
  check_active<f32>(
      "min", holes, [](auto x) { return plane_min(x); }, [](std::size_t) { return 5; });
}

TEST_CASE("votes cover the active units") {
  const auto votes =
      tabulate<bool>(units, [](std::size_t u) { return u < 32 || (u >= 64 && u % 7 != 1); });
  const auto ballot = [&](std::size_t u, bool wanted) {
    u64 bits = 0;
    for (const std::size_t other : mates(u))
      bits |= u64{votes[other] == wanted} << (other % plane());
    return bits;
  };
  check_active<u64>(
      "ballot", votes, [](auto x) { return plane_ballot(x); },
      [&](std::size_t u) { return ballot(u, true); });
  check_active<bool>(
      "any", votes, [](auto x) { return plane_any(x); },
      [&](std::size_t u) { return ballot(u, true) != 0; });
  check_active<bool>(
      "all", votes, [](auto x) { return plane_all(x); },
      [&](std::size_t u) { return ballot(u, false) == 0; });
  check_active<bool>(
      "elect", votes, [](auto) { return plane_elect(); },
      [](std::size_t u) { return u == mates(u).front(); });
}

TEST_CASE("a unit that leaves a loop or the kernel is no longer active") {
  const auto out = run_body<u32>(one_cube(4), 4, [](Slice<u32> a) {
    const auto u = unit_pos();
    cube_for (i, range<u32>(0, 4)) {
      cube_if (i > u) cube_break;
      a[u] = a[u] * 10 + plane_sum(Var<u32>(1));
    }
    cube_if (u == 1) cube_terminate;
    a[u] = a[u] * 10 + plane_sum(u);
  });
  CHECK_SAME(out, {45, 43, 4325, 43215});
}

TEST_CASE_TEMPLATE("the four shuffles, in a plane and in groups", T, u8, f16, f32, u64) {
  for (const u32 group : {plane(), 4U}) {
    const auto in = random_bits<T>(128, 6);
    const auto out = device().empty<T>(in.size() * 5);
    launch<shuffles<T>>(device(), {CubeCount{1}, CubeDim{16, 4}}, out.vectorized(2),
                        device().upload(in).vectorized(2), group);
    CHECK_SAME(out.read(), tabulate<T>(out.size(), [&](std::size_t at) {
                 const std::size_t u = at / 10;
                 const std::size_t own = u % group;
                 const std::size_t first = u - own;
                 const std::array sources{first + (u * 3 + 1) % group, u ^ 3U, own >= 1 ? u - 1 : u,
                                          own + 2 < group ? u + 2 : u, u - u % plane() + 2};
                 return in[sources.at(at / 2 % 5) * 2 + at % 2];
               }));
  }
}

TEST_CASE("unrolling by a factor keeps the units of each iteration together") {
  const auto out = run_body<u32>(one_cube(4), 4, [](Slice<u32> a) {
    const auto u = unit_pos();
    cube_for (i, range(0, u + 1).unroll(2)) a[u] = a[u] * 10 + plane_sum(Var<u32>(1));
  });
  CHECK_SAME(out, {4, 43, 432, 4321});
}

TEST_CASE("a unit that has terminated before a barrier is not active after it") {
  const auto out = run_body<u64>(one_cube(4), 4, [](Slice<u64> a) {
    cube_if (unit_pos() == 1) cube_terminate;
    sync_cube();
    a[unit_pos()] = plane_ballot(true);
  });
  CHECK_SAME(out, {13, 0, 13, 13});
}
