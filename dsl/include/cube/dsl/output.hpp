#pragma once

// Printing, assertions and inline PTX.

#include <cube/dsl/control.hpp>

#include <array>

namespace cube {
namespace detail {

/// Text, with the line that it is written on.
struct Text {
  template <std::convertible_to<std::string_view> S>
  Text(const S& given, Where at = Where::current()) : value(given), where(at) {}

  std::string_view value;
  Where where;
};

template <Numeric C>
void assert_that(Where where, const char* written, const C& holds, std::string_view message = {}) {
  builder::begin_if(condition(!holds), where);
  builder::fail("assertion failed: " + std::string(message.empty() ? written : message), where);
  builder::exit(Exit::kernel, where);
  builder::begin_else();
  builder::end_if();
}

} // namespace detail

/// Each active unit prints a line to standard output, with a value in place of each `{}`. Write
/// `{{` and `}}` for braces. A GPU's lines appear when the host next waits for it.
template <detail::Numeric... Values>
void print(detail::Text format, const Values&... values) {
  detail::builder::print(format.value, {detail::operand(values)...}, format.where);
}

/// PTX as in CUDA C++: `%0` is the result, if `Result` is not void, and the operands follow.
/// Devices without `features().inline_ptx` refuse it.
template <class Result = void, class... Ts>
auto inline_ptx(detail::Text text, const Var<Ts>&... operands) {
  static_assert(!is_vector<Result> && (!is_vector<Ts> && ...) && !std::is_same_v<Result, usize> &&
                    (!std::is_same_v<Ts, usize> && ...),
                "inline PTX takes scalars of a fixed size; take lanes, and cast a usize");
  const std::array<detail::Operand, sizeof...(Ts)> values{detail::operand(operands)...};
  if constexpr (std::is_void_v<Result>) {
    detail::builder::inline_ptx(text.value, {}, values, text.where);
  } else {
    Var<Result> result(text.where);
    detail::builder::inline_ptx(text.value, std::array{slot_of(result)}, values, text.where);
    return result;
  }
}

} // namespace cube

/// `cube_assert(condition)` or `cube_assert(condition, message)`. A unit for which it is false
/// terminates, and the host gets an `Error` when it next waits for the device.
#define cube_assert(...)                                                                           \
  ::cube::detail::assert_that(::cube::detail::Where::current(), #__VA_ARGS__, __VA_ARGS__)
