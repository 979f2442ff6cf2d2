#pragma once

// Var<f32> safe_root(Var<f32> x) {
//   cube_function (f32) {
//     cube_if (x < 0) cube_return(0);
//     cube_return(sqrt(x));
//   }
// }
//
// The body is traced at each call, like any other C++. The compiler then finds the calls that
// traced the same code, and may compile that once.

#include <cube/dsl/control.hpp>

namespace cube::detail {

/// The state of the C++ loops behind a `cube_function` that gives a `T`.
template <class T>
class FunctionBody : public BodyPasses {
  struct Nothing {};
  using Result = std::conditional_t<std::is_void_v<T>, Nothing, Var<T>>;

public:
  FunctionBody(bool is_called, Where where) : BodyPasses(Construct::function_body, where) {
    builder::begin_function(is_called, where);
    if (!enter()) next();
  }

  /// Being asked twice while it is open means that a native `break` left the inner loop.
  [[nodiscard]] bool has_ended() {
    if (std::exchange(is_asked_, true) && std::exchange(is_open_, false))
      builder::abandon(construct_, where_);
    return !is_open_;
  }
  void next() {
    if (leave()) builder::end_function();
  }

  void give(Where where) const {
    static_assert(std::is_void_v<T>, "this cube_function gives a value; write cube_return(x)");
    builder::exit_as_written(Exit::function, 0, where);
  }
  void give(Where where, const Result& value) {
    assign_first(result_, value);
    builder::exit_as_written(Exit::function, 0, where);
  }

  [[nodiscard]] auto result() const {
    if constexpr (!std::is_void_v<T>) return result_;
  }

private:
  Result result_;
  bool is_asked_ = false;
};

template <class T>
class FunctionBody<Var<T>> : public FunctionBody<T> {
public:
  using FunctionBody<T>::FunctionBody;
};

} // namespace cube::detail

// The name is what the C++ compiler shows for a `cube_return` that stands elsewhere.
#define CUBE_DETAIL_FRAME cube_return_needs_a_cube_function

#define CUBE_DETAIL_FUNCTION(is_called, ...)                                                       \
  for (::cube::detail::FunctionBody<__VA_ARGS__> CUBE_DETAIL_FRAME(is_called, CUBE_DETAIL_HERE);;) \
    if (CUBE_DETAIL_FRAME.has_ended())                                                             \
      return CUBE_DETAIL_FRAME.result();                                                           \
    else                                                                                           \
      for (; CUBE_DETAIL_FRAME.more(); CUBE_DETAIL_FRAME.next())

/// The body of a C++ function that returns a `Var` of this type, or void.
#define cube_function(...) CUBE_DETAIL_FUNCTION(false, __VA_ARGS__)
/// The same, for a function that is called even where inlining would cost little.
#define cube_noinline_function(...) CUBE_DETAIL_FUNCTION(true, __VA_ARGS__)
/// Leaves the `cube_function`, with its result if it has one.
#define cube_return(...) CUBE_DETAIL_FRAME.give(CUBE_DETAIL_HERE __VA_OPT__(, ) __VA_ARGS__)
