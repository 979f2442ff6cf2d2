// Jumps and host state; see idioms.hpp. Only the source shows what is named `in_source`.
// NOLINTBEGIN: these are habits, good and bad
// clang-format off

// Jumps

REFUSED("a native continue would only end the body of this cube_if", in_source_continue) {
  Var<i32> s = 0, skipped = 0;
  cube_for (k, range(n)) { cube_if (x[k] < 0) { ++skipped; continue; } s += x[k]; }
  return s + skipped;
}
REFUSED("the body of this cube_else", in_source_continue_in_else) {
  Var<i32> s = 0;
  cube_for (k, range(n)) {
    cube_if (x[k] > 0 &&
             x[k] < 9) ++s;
    cube_else continue;
    s += x[k];
  }
  return s;
}
REFUSED("native continue", in_source_continue_of_plain_loop) {
  Var<i32> s = 0;
  for (int k = 0; k < 8; ++k) { cube_if (x[k] < 0) continue; s += x[k]; }
  return s;
}
REFUSED("native continue", in_source_continue_under_plain_if) {
  Var<i32> s = 0;
  for (int k = 0; k < 8; ++k) { cube_if (x[k] < 0) { if (k == 1) continue; ++s; } s += x[k]; }
  return s;
}
REFUSED("the body of this cube_case", in_source_continue_in_case) {
  Var<i32> s = 0;
  cube_for (k, range(n)) { cube_switch (x[k]) { cube_case (-1) { ++s; continue; } } s += x[k]; }
  return s;
}
REFUSED("cube_break is in a plain C++ loop", break_in_plain_loop) {
  Var<i32> s = 0;
  cube_for (pass, range(2)) for (int k = 0; k < 8; ++k) { cube_if (x[k] < 0) cube_break; s += x[k]; }
  return s;
}
REFUSED("cube_continue is in a plain C++ loop", continue_in_plain_loop) {
  Var<i32> s = 0;
  cube_for (pass, range(2)) for (int k : {0, 1, 2}) { cube_if (x[k] < 0) cube_continue; s += x[k]; }
  return s;
}
REFUSED("cube_break is in a plain C++ loop", in_source_break_in_do_once) {
  Var<i32> s = 0;
  cube_for (k, range(n)) do { cube_if (x[k] < 0) cube_break; s += x[k]; } while (false);
  return s;
}
REFUSED("of another function", break_in_helper) {
  Var<i32> s = 0;
  const auto add = [&] { for (int k = 0; k < 8; ++k) { cube_if (x[k] < 0) cube_break; s += x[k]; } };
  cube_for (pass, range(2)) add();
  return s;
}
REFUSED("not inside a cube_for", break_in_while_true) {
  Var<i32> k = 0;
  while (true) { cube_if (x[k] < 0) cube_break; ++k; }
  return k;
}
REFUSED("left the body of this cube_if", native_break) {
  Var<i32> s = 0;
  for (int k = 0;; ++k) { cube_if (x[k] < 0) break; s += x[k]; }
  return s;
}
REFUSED("left the body of this cube_if", early_return) { cube_if (x[1] < 0) return 1; return 2; }
REFUSED("leave out its break", break_in_case) {
  Var<i32> s = 0;
  cube_for (k, range(n)) cube_switch (x[k]) { cube_case (4) { ++s; break; } }
  return s;
}
RIGHT(i32, traced_exits) {
  Var<i32> s = 0;
  cube_for (k, range(n)) { cube_if (x[k] < 0) cube_continue; cube_if (x[k] > 8) cube_break; s += x[k]; }
  return s;
}
RIGHT(i32, plain_loop_with_own_continue) {
  Var<i32> s = 0;
  cube_if (n > 0) { for (int k = 0; k < 8; ++k) { if (k % 2 == 0) continue; s += x[k]; } }
  cube_if (n > 0) for (int k = 0; k < 8; ++k) { if (k < 4) continue; else s += x[k]; }
  return s;
}
RIGHT(i32, continue_after_traced_if) {
  Var<i32> s = 0;
  for (int k = 0; k < 8; ++k) { cube_if (x[k] > 0) ++s; if (k > 3) continue; s += 10; }
  return s;
}
RIGHT(i32, comptime_continue_in_traced_loop) {
  Var<i32> s = 0;
  cube_for (k, range(n)) { s += x[k]; if (ints.size() > 1) continue; s += 100; }
  return s;
}
RIGHT(i32, continue_that_is_no_code) {
  Var<i32> s = 0;
  cube_for (k, range(n)) cube_if (x[k] > 0) {
    // continue;
    s += int{sizeof("} continue;") + sizeof(R"(" continue; )")}; /* continue; */
#if 0
    continue;
#endif
  }
  return s;
}
RIGHT(i32, traced_loop_in_plain_loop) {
  Var<i32> s = 0;
  for (int pass = 0; pass < 2; ++pass) cube_for (k, range(n)) { cube_if (x[k] < 0) cube_break; s += x[k]; }
  return s;
}
RIGHT(i32, helper_with_own_loop) {
  Var<i32> s = 0;
  const auto add = [&] { cube_for (k, range(n)) { cube_if (x[k] < 0) cube_break; s += x[k]; } };
  cube_for (pass, range(n)) { add(); add(); }
  return s;
}
RIGHT(i32, endless_loop_with_break) {
  Var<i32> k = 0;
  cube_while (true) { cube_if (x[k] == 9) cube_break; ++k; }
  return k;
}

// Host state that a traced body changes

REFUSED("this cube_for changes a host variable", host_count) {
  int found = 0;
  cube_for (k, range(n)) cube_if (x[k] > 0) ++found;
  return found;
}
REFUSED("this cube_for changes a host variable", host_amplitude) {
  Var<f32> s = 0;
  float amplitude = 1;
  cube_for (k, range(n)) { s += amplitude; amplitude *= 2; }
  return cast<i64>(s);
}
REFUSED("swap values", swapped_pointers) {
  Var<i32> even = 0, odd = 0;
  Var<i32>*p = &even, *q = &odd;
  cube_for (k, range(n)) { *q = *p + 1; std::swap(p, q); }
  return *p;
}
REFUSED("swap values", swapped_vectors) {
  std::vector<Var<i32>> p(2), q(2);
  cube_for (k, range(n)) { q[0] = p[0] + 1; std::swap(p, q); }
  return p[0];
}
REFUSED("swap values", swapped_copies) {
  Var<i32> from = x[0], to = x[1];
  Var<i32>*p = &from, *q = &to;
  cube_for (k, range(n)) { *q = *p; std::swap(p, q); *q = x[k]; }
  return from;
}
REFUSED("this cube_for changes", ping_pong_index) {
  std::array<Var<i32>, 2> buffers{};
  u32 now = 0;
  cube_for (k, range(n)) { buffers[1 - now] = buffers[now] + 1; now ^= 1; }
  return buffers[0];
}
REFUSED("this cube_for changes", ring_of_three) {
  int stage = 0;
  cube_for (k, range(n)) stage = (stage + 1) % 3;
  return stage;
}
REFUSED("this cube_for changes", first_iteration_flag) {
  Var<i32> best = 0;
  bool is_first = true;
  cube_for (k, range(n)) { if (is_first) best = x[k]; else best = min(best, x[k]); is_first = false; }
  return best;
}
REFUSED("this cube_for changes", every_sixteenth) {
  Var<i32> s = 0;
  int steps = 0;
  cube_for (k, range(n * 8)) if (++steps % 16 == 0) ++s;
  return s;
}
REFUSED("this cube_for changes", every_thousandth) {
  Var<i32> s = 0;
  int steps = 0;
  cube_for (k, range(n * 800)) if (++steps == 1000) { steps = 0; ++s; }
  return s;
}
REFUSED("this cube_for changes", exact_runs) { int runs = 0; cube_for (k, range(n)) ++runs; return runs == 8; }
REFUSED("this cube_if changes", exact_neighbours) {
  int alive = 0;
  for (int k = 0; k < 8; ++k) cube_if (x[k] > 0) ++alive;
  return alive == 3;
}
REFUSED("this cube_for changes", host_cursor) {
  Var<i32> s = 0;
  int at = 0;
  cube_for (k, range(4)) s += x[at++];
  return s;
}
REFUSED("this cube_for changes", loop_may_not_run) { int ran = 0; cube_for (k, range(x[1])) ran = 1; return ran; }
REFUSED("this cube_if changes", host_flag) { bool found = false; cube_if (x[0] < 0) found = true; return found; }
REFUSED("this cube_else changes", host_flag_in_else) {
  Var<i32> s = 0;
  int sign = 1;
  cube_if (x[0] > 0) s = 5; cube_else sign = -1;
  return s * sign;
}
REFUSED("changes a host variable", host_value_in_both_arms) {
  int step = 0;
  cube_if (x[0] > 0) step = 1; cube_else step = 2;
  return step;
}
REFUSED("this cube_if changes", changes_that_cancel) {
  int depth = 0;
  cube_if (x[0] > 0) ++depth;
  cube_if (x[1] > 0) --depth;
  return depth;
}
REFUSED("this cube_if changes", pointer_chosen) {
  Var<i32> low = x[0], high = x[5];
  Var<i32>* chosen = &low;
  cube_if (x[1] > 0) chosen = &high;
  return *chosen;
}
REFUSED("this cube_if changes", compaction) {
  std::array<Var<i32>, 8> kept{};
  u32 size = 0;
  for (int k = 0; k < 8; ++k) cube_if (x[k] > 0) kept[size++] = x[k];
  return kept[1];
}
REFUSED("this cube_if changes", host_argmax) {
  int best = 0;
  for (int k = 1; k < 8; ++k) cube_if (x[k] > x[best]) best = k;
  return best;
}
REFUSED("this cube_if changes", state_of_an_inner_body) {
  Var<i32> s = 0;
  cube_for (k, range(n)) { int weight = 1; cube_if (x[k] < 0) weight = 2; s += weight; }
  return s;
}
REFUSED("this cube_case changes", host_value_in_case) {
  int scale = 1;
  cube_switch (x[0]) { cube_case (4) scale = 2; }
  return scale;
}
REFUSED("this cube_if changes", optional_filled) {
  std::optional<int> offset;
  cube_if (x[1] > 0) offset = 3;
  return offset.value();
}
REFUSED("this cube_while changes", host_counter_in_condition) { u32 k = 0; cube_while (k < x.len()) ++k; return 0; }
REFUSED("this cube_while changes", host_stride) {
  Var<i32> s = 0;
  int stride = 1;
  cube_while (stride < n) { ++s; stride *= 2; }
  return s;
}
REFUSED("never ends", host_condition) { Var<i32> s = 0; int k = 0; cube_while (k++ < 100000) ++s; return s; }
REFUSED("this cube_while changes", host_iteration_limit) {
  Var<i32> s = 0;
  int steps = 0;
  cube_while (steps++ < 1000) { cube_if (s < 0) cube_break; ++s; }
  return s;
}
REFUSED("differs from one trace to the next", static_counter) { static int calls = 0; return n + ++calls; }

// Host state that is safe

RIGHT(i32, host_local_of_a_body) {
  Var<i32> s = 0;
  cube_for (k, range(n)) { int weight = 1; for (int j = 0; j < 3; ++j) { s += x[k] * weight; weight *= 2; } }
  return s;
}
RIGHT(i32, counter_declared_outside) {
  Var<i32> s = 0;
  int j;
  cube_for (k, range(n)) cube_if (x[k] > 0) for (j = 0; j < 3; ++j) s += x[j];
  for (j = 0; j < 2; ++j) s += x[j];
  return s;
}
RIGHT(i32, scratch_vector) {
  Var<i32> s = 0;
  std::vector<Var<i32>> scratch;
  cube_for (k, range(n)) {
    for (int j = 0; j < 5; ++j) scratch.push_back(x[j] * x[k]);
    for (const Var<i32>& term : scratch) s += term;
    scratch.clear();
  }
  return s;
}
RIGHT(i32, host_state_between_bodies) {
  Var<i32> s = 0;
  int weight = 1;
  for (int k = 0; k < 8; ++k) { cube_if (x[k] > 0) s += weight; weight *= 2; }
  return s;
}
RIGHT(i32, swapped_values) {
  Var<i32> p = 0, q = 1;
  cube_for (k, range(n)) { p += q; std::swap(p, q); }
  return p;
}
RIGHT(i32, swapped_twice) {
  Var<i32> even = 0, odd = 0;
  Var<i32>*p = &even, *q = &odd;
  cube_for (k, range(n)) for (int j = 0; j < 2; ++j) { *q = *p + 1; std::swap(p, q); }
  return *p;
}
RIGHT(i32, host_value_never_read) { Var<i32> s = 0; std::vector<int> log; cube_for (k, range(n)) { log.push_back(1); s += x[k]; } return s; }
RIGHT(i32, set_in_a_loop_that_runs) { int ran = 0; cube_for (k, range(4)) ran = 1; return ran; }
RIGHT(i32, set_under_a_host_condition) { int set = 0; cube_if (ints.size() > 1) set = 1; return set; }
RIGHT(i32, table_made_once) {
  static const std::vector<int> squares = [] { std::vector<int> all(8); std::iota(all.begin(), all.end(), 1); return all; }();
  Var<i32> s = 0;
  cube_for (k, range(n)) for (const int square : squares) s += square * x[k];
  return s;
}
RIGHT(i32, traced_fold) { return std::accumulate(ints.begin(), ints.end(), Var<i32>(n), [&](Var<i32> s, int k) -> Var<i32> { cube_if (s > k) s -= k; return s; }); }

// Elements

REFUSED("a pointer to an element", pointer_to_row) { const Var<i32>* row = &x[4]; return row[1] + n; }

// clang-format on
// NOLINTEND
