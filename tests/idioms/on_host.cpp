// The tables as plain C++.

#include "idioms.hpp"

#include <span>

// The idioms convert and compare as carelessly as real code does.
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"

namespace idioms {
namespace {

using usize = std::size_t;
using std::abs;

template <class T>
using Var = T;

template <class T>
struct Slice : std::span<T> {
  using std::span<T>::span;
  [[nodiscard]] usize len() const { return this->size(); }
};

template <class T>
T cast(auto value) {
  return static_cast<T>(value);
}

auto select(bool condition, auto a, auto b) { return condition ? a : b; }
auto min(auto a, auto b) { return b < a ? b : a; }
auto max(auto a, auto b) { return a < b ? b : a; }
auto clamp(auto x, auto low, auto high) { return min(max(x, low), high); }
u32 count_ones(auto x) { return static_cast<u32>(std::popcount(u64{} + x)); }
u32 leading_zeros(auto x) { return static_cast<u32>(std::countl_zero(u64{} + x)); }
u32 trailing_zeros(auto x) { return static_cast<u32>(std::countr_zero(u64{} + x)); }

auto range(auto begin, auto end, int step = 1) {
  std::vector<decltype(begin + end)> values;
  for (decltype(begin + end) k = begin; step > 0 ? k < end : k > end; k += step)
    values.push_back(k);
  return values;
}
auto range(auto end) { return range(0, end); }

std::map<std::string, u64> answers;

template <class Idiom>
bool answer(const char* name, Idiom idiom) {
  return answers.emplace(name, bits_of(idiom(ints, bytes, chars, words, count, position))).second;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, names and statements
#define cube_if if
#define cube_else else
#define cube_while while
#define cube_for(name, ...) for ([[maybe_unused]] const auto name : __VA_ARGS__)
#define cube_break break
#define cube_continue continue
#define cube_switch(value) if (const auto switched = (value); true)
#define cube_case(label) if (switched == (label))

#define RIGHT(T, name)                                                                             \
  IDIOM_FUNCTION(T, name);                                                                         \
  [[maybe_unused]] const bool has_##name = answer(#name, name);                                    \
  IDIOM_FUNCTION(T, name)
#define REFUSED(part, name) [[maybe_unused]] IDIOM_FUNCTION(i64, name)
// NOLINTEND(bugprone-macro-parentheses)

#include "arithmetic.hpp"
#include "control.hpp"

} // namespace

const std::map<std::string, u64>& host_answers() { return answers; }

} // namespace idioms
