#pragma once

// Habits from CUDA and C++. The tables are compiled twice: as kernels, and as plain C++, which
// gives the answers. `RIGHT(T, name)` must give C++'s `T`; `REFUSED(part, name)` must be refused at
// one of its own lines, with `part` in the message.

#include <cube/ir/elements.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

namespace idioms {

using cube::f32, cube::i16, cube::i32, cube::i64, cube::i8, cube::u16, cube::u32, cube::u64,
    cube::u8;

// What each idiom is given, as `x`, `b`, `c`, `w`, `n` and `i`.
inline constexpr std::array<i32, 8> ints{3, -1, 4, -1, 5, 9, -2, 6};
inline constexpr std::array<u8, 8> bytes{200, 100, 200, 7, 0x9C, 255, 0, '5'};
inline constexpr std::array<i8, 8> chars{100, 100, -100, -128, -1, 0x2C, 3, 0};
inline constexpr std::array<u32, 8> words{40, 8, 4'000'000'000, 70000, 31, 3, 65535, 0};
inline constexpr i32 count = 8;
inline constexpr std::size_t position = 70000;

/// The bits of each right idiom's answer, by name.
const std::map<std::string, u64>& host_answers();

template <class T>
u64 bits_of(T value) {
  if constexpr (std::is_same_v<T, f32>) {
    return std::bit_cast<u32>(value);
  } else {
    return static_cast<u64>(value);
  }
}

} // namespace idioms

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a type and a name
#define IDIOM_FUNCTION(T, name)                                                                    \
  Var<T> name([[maybe_unused]] Slice<const i32> x, [[maybe_unused]] Slice<const u8> b,             \
              [[maybe_unused]] Slice<const i8> c, [[maybe_unused]] Slice<const u32> w,             \
              [[maybe_unused]] Var<i32> n, [[maybe_unused]] Var<usize> i)
