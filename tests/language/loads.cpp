// Asynchronous loads into shared memory.

#include "support/test.hpp"

using namespace test;

namespace {

enum class Bug : u8 { none, no_commit, short_wait, no_barrier, late_wait, overwritten };

/// Reverses two runs of 32 vectors, which are two groups.
void reverse(Slice<Vector<u16>> out, Slice<const Vector<u16>> in, Comptime<Bug> bug) {
  const Shared<Vector<u16>> staged(64, in.width());
  for (const u32 first : {0U, 32U}) {
    load_async(staged[first + unit_pos()], in[first + unit_pos()]);
    if (bug != Bug::no_commit) load_commit();
  }
  if (bug == Bug::overwritten) staged[unit_pos()] = 0;
  for (const u32 first : {0U, 32U}) {
    if (bug == Bug::late_wait) sync_cube();
    load_wait(first == 0 || bug == Bug::short_wait ? 1 : 0);
    if (bug != Bug::no_barrier && bug != Bug::late_wait) sync_cube();
    out[first + unit_pos()] = staged[first + 31 - unit_pos()];
  }
}

std::vector<u16> reversed(u32 width, Bug bug, std::size_t given = 64) {
  const Buffer<u16> out = device().zeros<u16>(std::size_t{64} * width);
  launch<reverse>(device(), one_cube(32), out.vectorized(width),
                  device().upload(iota<u16>(given * width, 1)).vectorized(width), bug);
  return out.read();
}

} // namespace

TEST_CASE("load_async copies elements of any size, group by group, and is guarded") {
  for (const u32 width : {1U, 2U, 4U, 8U, 16U}) {
    CAPTURE(width);
    const auto wanted = [&](std::size_t given) {
      return tabulate<u16>(std::size_t{64} * width, [&](std::size_t i) {
        const std::size_t from = (i / width) ^ 31U;
        return from < given ? from * width + i % width + 1 : 0;
      });
    };
    CHECK_SAME(reversed(width, Bug::none), wanted(64));
    CHECK_GUARDED(reversed(width, Bug::none, 50), wanted(50));
  }
  CHECK_REFUSED("an element of a Shared or a Tile",
                run_body<i32>(one_cube(), 2, [](Slice<i32> out) { load_async(out[0], out[1]); }));
}

TEST_CASE("load_async is cp.async where a target has it") {
  const auto code = [](const char* target) {
    const auto vectors = describe<u16>(512).vectorized(8);
    return inspect<reverse>(Target{target}, one_cube(32), vectors, vectors, Bug::none).code();
  };
  CHECK_CONTAINS(code("sm_80"), "cp.async.cg.shared.global");
  CHECK_CONTAINS(code("sm_80"), "cp.async.wait_group 1;");
  CHECK_FALSE(contains(code("sm_80"), "ld.global"));
  CHECK_FALSE(contains(code("sm_75"), "cp.async"));
}

TEST_CASE("check finds a load_async that has not landed") {
  if (!has(on_check(), "checks")) return;
  CHECK_REFUSED("read before its copy has landed", reversed(2, Bug::no_commit));
  CHECK_REFUSED("read before its copy has landed", reversed(2, Bug::short_wait));
  CHECK_REFUSED("a data race", reversed(2, Bug::no_barrier));
  CHECK_REFUSED("a data race", reversed(2, Bug::late_wait));
  CHECK_REFUSED("overwritten before its load_async has landed", reversed(2, Bug::overwritten));
}
