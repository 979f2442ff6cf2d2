// Integer widths and promotions; see idioms.hpp.
// NOLINTBEGIN: these are habits, good and bad
// clang-format off

// Narrow arithmetic that is stored narrow

RIGHT(u8, byte_sum_wraps) { return b[0] + b[1]; }
RIGHT(u8, byte_difference_wraps) { return b[1] - b[0]; }
RIGHT(u8, byte_hash) { Var<u8> h = 7; cube_for (k, range(n)) h = h * 31 + b[k]; return h; }
RIGHT(u8, byte_update) { Var<u8> s = b[0]; s += b[1]; s *= 3; ++s; return s / 2; }
RIGHT(u8, byte_rotate) { return (b[4] << 3) | (b[4] >> 5); }
RIGHT(u8, byte_rotate_by_count) { return (b[4] << b[3]) | (b[4] >> (8 - b[3])); }
RIGHT(u8, byte_complement) { return ~b[0]; }
RIGHT(i8, char_negated) { return -c[3]; }
RIGHT(u8, named_byte_then_halved) { Var<u8> s = b[0] + b[1]; return s / 2; }
RIGHT(u8, byte_through_parameter) { return [](const Var<u8>& s) -> Var<u8> { return s / 2; }(b[0] + b[1]); }
RIGHT(u8, byte_through_result) { return [&]() -> Var<u8> { return b[0] + b[1]; }() >> 1; }
RIGHT(u32, wrapped_by_cast) { return cast<u8>(b[0] + b[1]); }
RIGHT(u8, byte_shifted_out) { return b[5] << 9; }
RIGHT(u8, byte_shifted_by_more) { return b[5] >> w[1]; }
RIGHT(u8, byte_in_host_choice) { const bool flag = ints.size() > 1; return flag ? b[0] + b[1] : b[3]; }

// Narrow arithmetic that gives C++'s answer

RIGHT(u8, luma) { return (77 * b[0] + 150 * b[2] + 29 * b[0]) >> 8; }
RIGHT(u8, average) { return (b[0] + b[1]) / 2; }
RIGHT(u8, rounded_average) { return (b[0] + b[1] + 1) >> 1; }
RIGHT(u8, blend) { return (b[0] * b[1] + b[2] * b[4]) / 255; }
RIGHT(u8, average_of_auto) { auto s = b[0] + b[1]; s += b[2]; return s / 3; }
RIGHT(u8, auto_sum_in_loop) { auto s = b[0] + b[1]; cube_for (k, range(n)) s += b[k]; return s / 10; }
RIGHT(i32, auto_read_before_it_grows) {
  auto s = b[0] & 1;
  Var<i32> total = 0;
  cube_for (k, range(n)) { total += s; s += b[k]; }
  return total;
}
RIGHT(u8, auto_swapped) { auto s = b[0] + b[1], t = b[3] + b[3]; std::swap(s, t); return t / 2; }
RIGHT(i32, dot_product) { Var<i32> sum = 0; sum += c[0] * c[1]; return sum + c[2] * c[3]; }
RIGHT(u32, sum_of_squares) { Var<u32> s = 0; cube_for (k, range(n)) s += b[k] * b[k]; return s; }
RIGHT(f32, sum_to_float) { return cast<f32>(b[0] + b[1]); }
RIGHT(u16, two_bytes_packed) { return (b[0] << 8) | b[1]; }
RIGHT(u32, four_bytes_packed) { return b[3] << 24 | b[1] << 16 | b[2] << 8 | b[0]; }
RIGHT(u8, saturated_sum) { return min(b[0] + b[1], 255); }
RIGHT(u8, saturated_difference) { return max(b[1] - b[0], 0); }
RIGHT(u8, brightened) { return clamp(b[0] * 2 - 20, 0, 255); }
RIGHT(i32, absolute_difference) { return abs(b[1] - b[0]); }
RIGHT(i32, absolute_of_least) { return abs(c[3]); }
RIGHT(i32, least_over_minus_one) { return c[3] / c[4]; }
RIGHT(i32, carry_test) { return cast<i32>(b[0] + b[1] > 255); }
RIGHT(i32, borrow_test) { return cast<i32>(b[1] - b[0] < 0); }
RIGHT(u16, short_average) { return (cast<u16>(w[6]) + cast<u16>(w[6])) / 2; }
RIGHT(i16, fixed_point) { return (cast<i16>(w[3]) * cast<i16>(x[5] * 1000)) >> 16; }
RIGHT(i16, q15_product) { return (cast<i16>(w[3]) * cast<i16>(x[5] * 1000)) >> 15; }
RIGHT(u8, alpha_blend) { return (b[0] * b[1] + b[2] * (255 - b[1])) / 255; }
RIGHT(u8, floor_then_sum) { auto s = max(b[0], 16); s += b[1]; return s / 2; }
RIGHT(u8, choice_then_sum) { auto s = select(n > 0, b[0], 0); s += b[1]; return s / 2; }
RIGHT(u8, byte_choice_wraps) { auto s = select(n > 0, b[0], u8{0}); s += b[1]; return s / 2; }
RIGHT(u32, ones_of_two_bytes) { return count_ones(b[0] << 8 | b[5]); }
RIGHT(u32, ones_that_differ) { return count_ones(b[0] ^ b[5]); }
RIGHT(u32, zeros_below_a_high_bit) { return trailing_zeros(1 << (b[4] & 15)); }

// Narrow arithmetic that cannot wrap

RIGHT(f32, nibble_minus_eight) { return cast<f32>((c[5] & 15) - 8); }
RIGHT(u32, nibbles_joined) { return ((b[4] & 15) << 4) | (b[4] >> 4); }
RIGHT(i32, nibble_as_index) { return x[(b[4] >> 6) * 2 + 1]; }
RIGHT(i32, masked_sum_as_index) { return x[(b[0] + b[3]) & 7]; }
RIGHT(i32, ring_index) { return x[(b[5] + 3) % 8]; }
RIGHT(i32, bits_tested) { return cast<i32>((~b[4] & 3) != 0); }
RIGHT(i32, difference_tested) { return cast<i32>(b[0] - b[2] == 0) + cast<i32>(!(b[0] - b[1])); }
RIGHT(i32, ordered_difference) {
  Var<u8> p = b[0], q = b[1];
  Var<i32> d = 0;
  cube_if (p > q) d = p - q;
  return d;
}
RIGHT(i32, selected_difference) { Var<u8> p = b[1], q = b[0]; return select(p > q, p - q, q - p); }
RIGHT(i32, spread) { Var<u8> p = b[1], q = b[0]; return max(p, q) - min(p, q); }
RIGHT(i32, digit) {
  Var<u8> d = b[7];
  Var<i32> value = -1;
  cube_if (d >= '0' && d <= '9') value = d - '0';
  return value;
}
RIGHT(i32, halves_added) { return (b[0] >> 1) + (b[2] >> 1); }

// Narrow arithmetic whose wrap may have been meant

REFUSED("is then widened", sum_widened) { return b[0] + b[1]; }
REFUSED("is then widened", product_cast) { return cast<i32>(c[0] * c[1]); }
REFUSED("is then widened", timer_delta) { Var<i32> t = 0; t += b[1] - b[0]; return t; }
REFUSED("is then widened", complement_widened) { return ~b[0]; }
REFUSED("is then widened", auto_widened) { auto s = b[0] * 3; return s; }
REFUSED("is then compared", overflow_test) { return cast<i32>(b[0] + b[1] < b[0]); }
REFUSED("is then compared", digit_test) { return cast<i32>(b[3] - '0' < 10); }
REFUSED("is then compared", checksum_test) { return cast<i32>(b[0] + b[1] == b[7]); }
REFUSED("is then compared", circular_distance) { return min(b[0] - b[1], b[1] - b[0]); }
REFUSED("is then shifted right", nibble_sign) { return cast<i8>((c[5] << 4) >> 4); }
REFUSED("is then shifted right", byte_hash_top) { return cast<u8>((b[0] * 157) >> 5); }
REFUSED("is then divided", half_difference) { return cast<u8>((b[1] - b[0]) / 2); }
REFUSED("is then divided", hash_bucket) { return cast<u8>((b[0] * 31 + b[1]) % 7); }
REFUSED("is then made a float", gradient) { return cast<i64>(cast<f32>(b[1] - b[0])); }
REFUSED("is then counted", zeros_of_a_byte) { return count_ones(~b[0]); }
REFUSED("leading zeros are unclear", zeros_of_two_bytes) { return leading_zeros(b[0] << 8 | b[5]); }
REFUSED("used as an index", substitution) { return x[b[5] + b[3]]; }
REFUSED("is then tested", sum_as_condition) { Var<i32> s = 0; cube_if (b[1] + b[4]) s = 1; return s; }
REFUSED("is then tested", sum_before_and) { return cast<i32>(b[1] + b[4] && n > 0); }
REFUSED("a loop's bound", sum_as_bound) { Var<i32> s = 0; cube_for (k, range(b[0] + b[1])) ++s; return s; }
REFUSED("a switch's value", sum_as_switch) {
  Var<i32> s = 0;
  cube_switch (b[0] + b[1]) { cube_case (44) s = 1; }
  return s;
}

// Shifts of host numbers

RIGHT(u64, high_bit) { return 1ULL << w[0]; }
RIGHT(u64, low_mask) { return (1ULL << w[0]) - 1; }
RIGHT(u64, bit_by_signed_count) { return 1ULL << (n * 5); }
RIGHT(u64, bit_by_byte_count) { return u64{1} << b[7]; }
RIGHT(i64, signed_bit) { return -1LL << w[0]; }
RIGHT(u64, table_in_a_constant) { return (0x123456789ABCDEF0ULL >> w[0]) & 0xFF; }
RIGHT(u64, bit_set_in_auto) { auto m = 1ULL << w[0]; m |= 1ULL << w[4]; return m >> 8; }
RIGHT(u64, size_by_shift) { Var<usize> size = std::size_t{1} << w[0]; return size + i; }
RIGHT(u64, unsigned_shift_wraps) { return 0xFFFFFFFFU << (i - 69992); }
RIGHT(u32, unsigned_by_signed_count) { return 0x80000000U >> n; }
RIGHT(u32, int_by_byte_count) { return 1 << (b[3] + 10); }
RIGHT(u32, int_mask) { return w[2] & ((1 << w[1]) - 1); }
RIGHT(i32, negative_shifted) { return -256 >> w[5]; }
RIGHT(u32, high_mask) { return ~0 << w[1]; }

// Host numbers of a wider type

RIGHT(u64, nanoseconds) { return cast<u32>(n) * 1000000000ULL; }
RIGHT(i64, signed_nanoseconds) { return -n * 1000000000LL; }
RIGHT(u64, bytes_of_words) { return w[2] * sizeof(u32); }
RIGHT(u64, sum_past_32_bits) { return w[2] + std::size_t{1000000000}; }
RIGHT(u64, wide_chain) { return (w[2] * 3ULL + w[2]) * w[1]; }
RIGHT(u32, scaled_down) { return w[2] * 100ULL / 1000; }
RIGHT(u32, midpoint) { return (w[2] + 4000000000ULL) >> 1; }
RIGHT(i32, wide_comparison) { return cast<i32>(w[2] * 2ULL > w[2]); }
RIGHT(u32, random_step) { return w[2] * 1664525UL + 1013904223UL; }
RIGHT(u64, auto_wide) { auto t = w[2] * 2ULL; t += w[2]; return t; }
RIGHT(i64, whole_float_factor) { return cast<i64>(n * 1e9); }
RIGHT(i32, ceiling_by_unsigned) { return (n + 3U - 1) / 3U; }
RIGHT(i32, counter_below_size) { Var<i32> s = 0; cube_for (k, range(n)) cube_if (k < words.size() / 2) ++s; return s; }
RIGHT(i32, guarded_below_size) {
  Var<i32> s = 0;
  cube_for (k, range(n)) { Var<i32> j = x[k]; cube_if (j >= 0 && j < words.size()) s += x[j]; }
  return s;
}
RIGHT(i32, stencil_index) { Var<i32> s = 0; for (std::size_t k = 1; k < 4; ++k) s += x[x[1] + k]; return s; }
RIGHT(i32, signed_times_size) { return x[1] * words.size(); }
RIGHT(u64, word_in_both_halves) { return w[2] * 0x100000001ULL; }
RIGHT(u64, carry_bit_added) { return w[2] + (1ULL << 32); }
RIGHT(u64, limited_square) { return min(w[2], std::size_t{4000000000}) * w[2]; }
RIGHT(u32, ones_past_32_bits) { return count_ones(w[2] * 3ULL); }
RIGHT(i32, neighbours) { Var<i32> s = 0; for (int dx = -1; dx <= 1; ++dx) s += x[i - 69997 + dx] * x[w[5] + dx]; return s; }
REFUSED("leading zeros are unclear", zeros_in_64_bits) { return leading_zeros(w[2] | 1ULL); }
REFUSED("the host number's 64 bits", hash_top) { return (w[2] * 2654435761ULL) >> 16; }
REFUSED("the host number's 64 bits", random_float) { return cast<i64>(cast<f32>(w[2] * 1664525UL + 1)); }
REFUSED("may be negative", negative_below_size) { return cast<i32>(x[1] < words.size()); }
REFUSED("may be negative", negative_over_unsigned) { return x[6] / 2U; }
REFUSED("may be negative", unsigned_is_never_negative) { return cast<i32>(n - std::size_t{9} >= 0); }
REFUSED("may be negative", negative_times_unsigned) { return x[1] * 2U; }
REFUSED("a division of floats", halved_by_float) { return cast<i64>(x[0] / 2.0 * 2); }
REFUSED("does not fit", factor_beyond_a_byte) { return b[0] * 299; }
REFUSED("does not fit", fraction_of_an_integer) { return cast<i64>(n * 0.5); }

// usize

RIGHT(u64, triangle) { return i * (i + 1) / 2; }
RIGHT(u64, high_half) { return i >> 32; }
RIGHT(u64, high_half_of_square) { return i * i >> w[4]; }
RIGHT(u64, bucket) { return cast<usize>(cast<u64>(w[2]) * 0x9E3779B97F4A7C15) % 1009; }
RIGHT(i32, negative_offset) { return x[i - 69995 + cast<usize>(i64{-3})]; }
RIGHT(i32, traced_negative_offset) { return x[i - 69995 + cast<usize>(x[6])]; }
RIGHT(u64, below_zero) { return x.len() - 9; }
RIGHT(i32, below_zero_is_large) { return cast<i32>(x.len() - 9 > w[2] + i * i); }
RIGHT(i32, square_is_out_of_range) { return cast<i32>((i - 4464) * 65536 < x.len()); }
RIGHT(u64, sign_extended) { return cast<usize>(x[1]); }
RIGHT(u64, complement_of_index) { return ~i; }
RIGHT(u64, index_shifted_far) { return i << 20 >> 8; }
RIGHT(f32, cube_of_index) { return cast<f32>(i * i * i); }
RIGHT(u64, index_from_float) { return cast<usize>(cast<f32>(w[2]) * 4); }
RIGHT(u64, index_hash) { Var<usize> h = i; cube_for (k, range(n)) h = h * 31 + w[k]; return h; }
RIGHT(u32, low_bits_of_index_hash) { Var<usize> h = i; cube_for (k, range(n)) h = h * 31 + w[k]; return cast<u32>(h); }
RIGHT(u64, loop_past_32_bits) { Var<usize> s = 0; cube_for (k, range(i * i, i * i + 3)) s += k; return s; }
RIGHT(i32, count_down_past_zero) {
  Var<i32> s = 0;
  Var<usize> k = x.len() - 1;
  cube_while (k < x.len()) s += x[k--];
  return s;
}

// clang-format on
// NOLINTEND
