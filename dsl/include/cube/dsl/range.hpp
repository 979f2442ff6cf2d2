#pragma once

#include <cube/dsl/slice.hpp>

namespace cube {

/// What a `cube_for` counts over; see `range`. `T` is void until the loop gives host bounds a type.
template <class T>
class Range {
public:
  explicit Range(const detail::builder::Range& slots) : slots_(slots) {}

  /// Repeats the body once per iteration. The number of iterations must be known at comptime.
  [[nodiscard]] Range unroll() const { return with_copies(0); }
  /// Runs `factor` iterations at a time, and the rest one by one. 1 keeps the loop as it is.
  [[nodiscard]] Range unroll(detail::Count factor) const {
    return with_copies(factor.value > 0 ? factor.value : -1);
  }

private:
  friend detail::builder::Range slots_of(const Range& range) { return range.slots_; }

  [[nodiscard]] Range with_copies(i64 copies) const {
    Range result = *this;
    result.slots_.unroll = copies;
    return result;
  }

  detail::builder::Range slots_;
};

namespace detail {

template <class T, class Begin, class End>
auto counter_type() {
  if constexpr (!std::is_void_v<T>) {
    return std::type_identity<T>();
  } else if constexpr (MixedSigns<Begin, End> && !is_signed(cpp_type<Begin>())) {
    return std::type_identity<ElementOf<Begin>>();
  } else {
    return std::type_identity<Common<Begin, End>>();
  }
}

/// A host number, or a copy of a traced value as a `T`.
template <class T, class X>
Operand kept(const X& value, Where where) {
  if constexpr (Traced<X>) {
    return {Operand::Form::traced, builder::control_value(dtype_of<T>, operand(value), where), {}};
  } else {
    return operand(value);
  }
}

/// Whether the text of a `cube_for`'s range has a bound that starts with a minus sign. C++ gives
/// `range(-1, 2)` and `range(0, 2)` one type, so only the text can tell them apart.
consteval bool has_negative_bound(std::string_view text) {
  int depth = 0;
  int commas = 0;
  bool starts_argument = false;
  for (const char c : text) {
    if (c == ' ') continue;
    if (starts_argument && c == '-') return true;
    depth +=
        (c == '(' || c == '[' || c == '{' ? 1 : 0) - (c == ')' || c == ']' || c == '}' ? 1 : 0);
    commas += depth == 1 && c == ',' ? 1 : 0;
    if (commas == 2 || (depth == 0 && c == ')')) break;
    starts_argument = depth == 1 && (c == '(' || c == ',');
  }
  return false;
}

/// Gives a range of host bounds its counter's type.
template <bool IsSigned, class T>
auto counted(const Range<T>& range) {
  using Counter =
      std::conditional_t<std::is_void_v<T>, std::conditional_t<IsSigned, i32, usize>, T>;
  builder::Range slots = slots_of(range);
  slots.type = dtype_of<Counter>;
  return Range<Counter>(slots);
}

} // namespace detail

/// The half-open range from `begin` to `end`; a negative `step` counts down. The counter has type
/// `T` if one is given, else that of the traced bounds. With host bounds it is a `usize`, or an
/// `i32` if the `cube_for` writes one of them with a minus sign.
template <class T = void, detail::Numeric Begin, detail::Numeric End, detail::Numeric Step = int>
auto range(const Begin& begin, const End& end, const Step& step = 1,
           detail::Where where = detail::Where::current()) {
  using namespace detail;
  using Counter = typename decltype(counter_type<T, Begin, End>())::type;
  using Held = std::conditional_t<std::is_void_v<Counter>, usize, Counter>;
  static_assert(Integer<Begin> && Integer<End> && Integer<Step> && is_integer(dtype_of<Held>) &&
                    !is_vector<Held>,
                "a range counts scalar integers; convert with cast<i32>(x)");
  builder::Range slots{
      dtype_of<Held>, kept<Held>(begin, where), {}, kept<ElementOf<Step>>(step, where)};
  if constexpr (std::is_void_v<T> && MixedSigns<Begin, End>) {
    slots.end = kept<ElementOf<End>>(end, where);
    slots.has_signed_end = true;
  } else {
    slots.end = kept<Held>(end, where);
  }
  return Range<Counter>(slots);
}

/// `range(0, end)`.
template <class T = void, detail::Numeric End>
auto range(const End& end, detail::Where where = detail::Where::current()) {
  return range<T>(0, end, 1, where);
}

} // namespace cube
