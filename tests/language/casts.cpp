#include "support/reference_float.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

/// Every value of a small type. For a large one, random values, and the neighbours of numbers that
/// are ties in a narrower type or limits of an integer.
template <class T>
std::vector<T> sources() {
  using Bits = BitsOf<T>;
  if constexpr (sizeof(T) <= 2) {
    return tabulate<T>(std::size_t{1} << (8 * sizeof(T)),
                       [](std::size_t i) { return std::bit_cast<T>(static_cast<Bits>(i)); });
  } else {
    std::vector<T> values = random_bits<T>(4000, 3);
    for (int exponent = is_float<T> ? -140 : 0; exponent < (is_float<T> ? 128 : Limits<T>::digits);
         ++exponent) {
      for (const f64 fraction :
           {1.0, 1.5, 1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-24, 2 - 0x1p-11}) {
        const auto tie = static_cast<T>(std::ldexp(fraction, exponent));
        for (const T signed_tie : {tie, static_cast<T>(-tie)}) {
          for (const Bits nudge : {Bits{0}, Bits{1}, static_cast<Bits>(-1)}) {
            values.push_back(
                std::bit_cast<T>(static_cast<Bits>(std::bit_cast<Bits>(signed_tie) + nudge)));
          }
        }
      }
    }
    return values;
  }
}

/// Casts to every type at once, and keeps the bits.
template <class From, class... Tos>
void cast_to_all(Slice<u64> out, Slice<const From> in) {
  const auto i = absolute_pos();
  cube_if (i < in.len()) {
    u32 column = 0;
    ((out[i * sizeof...(Tos) + column++] = bit_cast<BitsOf<Tos>>(cast<Tos>(in[i]))), ...);
  }
}

template <class From, class... Tos>
void check_casts() {
  const std::vector<From> in = sources<From>();
  const auto bits = run<cast_to_all<From, Tos...>, u64>(
      Grid::cover(in.size()), in.size() * sizeof...(Tos), device().upload(in));
  std::size_t column = 0;
  const auto check = [&]<class To>(To /*type*/) {
    INFO("to ", std::string(name_of(dtype_of<To>)));
    CHECK_SAME(
        tabulate<To>(in.size(),
                     [&](std::size_t i) {
                       return reference::from_bits<To>(bits[i * sizeof...(Tos) + column]);
                     }),
        tabulate<To>(in.size(), [&](std::size_t i) { return reference::convert<To>(in[i]); }));
    ++column;
  };
  (check(Tos{}), ...);
}

template <class To, class From>
void check_cast(From value, To wanted) {
  check_both_ways<To>([](auto x) { return cast<To>(x); }, {wanted}, std::vector{value});
}

} // namespace

TEST_CASE_TEMPLATE("every cast agrees with APFloat", From, i8, u8, i16, u16, i32, u32, i64, u64,
                   f16, bf16, f32, f64) {
  check_casts<From, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64>();
}

TEST_CASE_TEMPLATE("the host's narrow floats agree with APFloat", F, f16, bf16) {
  const auto check = [&]<class From>(const std::vector<From>& in) {
    CHECK_SAME(tabulate<F>(in.size(), [&](std::size_t i) { return in[i]; }),
               tabulate<F>(in.size(), [&](std::size_t i) { return reference::convert<F>(in[i]); }));
  };
  check(sources<f32>());
  check(sources<f64>());
  check(sources<i64>());
  check(sources<u64>());
  const auto all = sources<F>();
  CHECK_SAME(
      tabulate<f32>(all.size(), [&](std::size_t i) { return all[i]; }),
      tabulate<f32>(all.size(), [&](std::size_t i) { return reference::convert<f32>(all[i]); }));
  CHECK(F::from_bits(0x3C00).bits() == 0x3C00);
}

TEST_CASE("a float becomes an integer by truncating and saturating") {
  check_cast<u64>(-3.7F, 0);
  check_cast<i32>(3e9F, 2147483647);
  check_cast<i8>(-3.7, -3);
  check_cast<i64>(test::nan, 0);
  check_both_ways<i32>([](auto x) { return cast<i32>(round_even(x)); },
                       {2, -4, 0, Limits<i32>::min()},
                       std::vector{2.5F, -3.5F, test::nan, -infinity});
}

TEST_CASE("narrowing rounds once") {
  check_cast(1 + 0x1p-11 + 0x1p-30, f16::from_bits(0x3C01));
  check_cast(70000.0F, f16(infinity));
  check_cast(65519.0F, f16(65504));
  check_cast(0x1010001, bf16(0x1020000));
}

TEST_CASE("what an integer was widened from does not change its later use") {
  check_both_ways<f32>([](auto n) { return cast<f32>(cast<u32>(n)); }, {0x1p32F, 5},
                       std::vector<i8>{-3, 5});
  check_both_ways<u32>([](auto n, auto d) { return cast<u32>(n) % d; }, {0xFFFFFFFDU % 7},
                       std::vector<i16>{-3}, std::vector{7U});
  const auto doubled = [](auto n) {
    const Var<i64> low = min(cast<i64>(n), 0);
    return cast<i64>(cast<u64>(n) >> 32) - low - low;
  };
  check_both_ways<i64>(doubled, {0xFFFFFFFFLL + 24, 0}, std::vector{-12, 7});
}

TEST_CASE("casts in a row are not merged") {
  check_both_ways<i64>([](auto x) { return cast<i64>(cast<u32>(x)); }, {4294967295},
                       std::vector{-1});
  check_both_ways<bf16>([](auto x) { return cast<bf16>(cast<f32>(x)); }, {bf16(0x1000000)},
                        std::vector{0x1010001});
  check_both_ways<f32>([](auto x) { return cast<f32>(cast<f16>(x)); }, {2048},
                       std::vector{2049.0F});
}

TEST_CASE("negating zero sets its sign") {
  check_both_ways<u32>([](auto x) { return bit_cast<u32>(-x); }, {0x80000000}, std::vector{0.0F});
}
