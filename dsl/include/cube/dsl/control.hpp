#pragma once

// Traced control flow. Each construct is a C++ `for` whose body runs once to be traced; the body of
// `cube_if` runs a second time for its `cube_else`. If the loop's increment is missed, a native
// `return` or `break` has left the body. The builder may have a body skipped or repeated, to see
// whether it changes host state.

#include <cube/dsl/range.hpp>

namespace cube::detail {

template <Numeric C>
Operand condition(const C& value) {
  static_assert(!is_vector<ElementOf<C>>,
                "a condition is a scalar; use all(v) or any(v), or select(v, a, b) lane by lane");
  return operand(value);
}

/// The state of the C++ loop behind a construct.
class BodyPasses {
public:
  BodyPasses(Construct construct, Where where) : construct_(construct), where_(where) {}
  BodyPasses(const BodyPasses&) = delete;
  BodyPasses& operator=(const BodyPasses&) = delete;
  ~BodyPasses() {
    if (is_open_) builder::abandon(construct_, where_);
  }

  [[nodiscard]] bool more() const { return is_open_; }

protected:
  /// Whether the body is to run.
  [[nodiscard]] bool enter() {
    is_open_ = true;
    return builder::enter_body(construct_, where_);
  }
  /// Whether the body has run for the last time.
  [[nodiscard]] bool leave() {
    is_open_ = builder::leave_body();
    return !is_open_;
  }

  Construct construct_;
  Where where_;
  bool is_open_ = false;
};

class IfBody : public BodyPasses {
public:
  IfBody(Construct construct, Operand test, Where where = Where::current())
      : BodyPasses(construct, where) {
    builder::begin_if(test, where);
    if (!enter()) next();
  }
  [[nodiscard]] bool is_then() const { return construct_ != Construct::else_body; }
  void next() {
    if (is_then() && leave()) {
      construct_ = Construct::else_body;
      builder::begin_else();
      if (enter()) return;
    }
    if (leave()) builder::end_if();
  }
};

class WhileBody : public BodyPasses {
public:
  explicit WhileBody(Where where) : BodyPasses(Construct::while_body, where) {
    builder::begin_while(where);
    is_open_ = true;
  }
  [[nodiscard]] bool test(Operand value) {
    builder::begin_if(value, where_);
    if (!enter()) next();
    return more();
  }
  void next() {
    if (leave()) builder::end_while();
  }
};

template <class T>
class ForBody : public BodyPasses {
public:
  ForBody(const Range<T>& range, Where where)
      : BodyPasses(Construct::for_body, where),
        counter_(builder::begin_for(slots_of(range), where)) {
    if (!enter()) next();
  }
  /// Being asked twice means that a native `break` left the inner of the two loops.
  const Var<T>& counter() {
    if (std::exchange(is_asked_, true)) {
      builder::abandon(construct_, where_);
      is_open_ = false;
    }
    return counter_;
  }
  void next() {
    if (leave()) builder::end_for();
  }

private:
  Var<T> counter_;
  bool is_asked_ = false;
};

} // namespace cube::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and statements
#define CUBE_DETAIL_PASTE(a, b) a##b
#define CUBE_DETAIL_NAME(line) CUBE_DETAIL_PASTE(cube_body_, line)

#define CUBE_DETAIL_HERE ::cube::detail::Where::current()

#define CUBE_DETAIL_IF(body, kind, ...)                                                            \
  for (::cube::detail::IfBody body(::cube::detail::Construct::kind,                                \
                                   ::cube::detail::condition(__VA_ARGS__));                        \
       body.more(); body.next())                                                                   \
    if (body.is_then())

#define CUBE_DETAIL_WHILE(body, ...)                                                               \
  for (::cube::detail::WhileBody body(CUBE_DETAIL_HERE);                                           \
       body.more() && body.test(::cube::detail::condition(__VA_ARGS__)); body.next())

#define CUBE_DETAIL_FOR(body, name, ...)                                                           \
  for (::cube::detail::ForBody body{                                                               \
           ::cube::detail::counted<::cube::detail::has_negative_bound(#__VA_ARGS__)>(__VA_ARGS__), \
           CUBE_DETAIL_HERE};                                                                      \
       body.more();)                                                                               \
    for ([[maybe_unused]] const auto& name = body.counter(); body.more(); body.next())

#define CUBE_DETAIL_EXIT(kind)                                                                     \
  ::cube::detail::builder::exit_as_written(::cube::detail::Exit::kind, __COUNTER__,                \
                                           CUBE_DETAIL_HERE)

/// A branch on a traced condition.
#define cube_if(...) CUBE_DETAIL_IF(CUBE_DETAIL_NAME(__COUNTER__), if_body, __VA_ARGS__)
/// The other side of a `cube_if`.
#define cube_else else
/// A loop on a traced condition.
#define cube_while(...) CUBE_DETAIL_WHILE(CUBE_DETAIL_NAME(__COUNTER__), __VA_ARGS__)
/// A traced loop over a `range`.
#define cube_for(name, ...) CUBE_DETAIL_FOR(CUBE_DETAIL_NAME(__COUNTER__), name, __VA_ARGS__)
/// Ends this iteration of the innermost traced loop.
#define cube_continue CUBE_DETAIL_EXIT(iteration)
/// Leaves the innermost traced loop.
#define cube_break CUBE_DETAIL_EXIT(loop)
/// Ends the kernel for this unit.
#define cube_terminate ::cube::detail::builder::exit(::cube::detail::Exit::kernel, CUBE_DETAIL_HERE)
// NOLINTEND(bugprone-macro-parentheses)
