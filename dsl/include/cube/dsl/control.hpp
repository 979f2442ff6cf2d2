#pragma once

// Traced control flow. Each construct is a C++ `for` whose body runs once to be traced; the body of
// `cube_if` runs a second time for its `cube_else`. If the loop's increment is missed, a native
// `return` or `break` has left the body.

#include <cube/dsl/slice.hpp>

namespace cube {

/// What a `cube_for` counts over; see `range`.
template <class T>
class Range {
public:
  Range(const Var<T>& begin, const Var<T>& end, detail::Operand step)
      : begin_(begin), end_(end), step_(step) {}

  /// Repeats the body once per trip. The number of trips must be known at comptime.
  [[nodiscard]] Range unroll() const { return with_copies(0); }
  /// Runs `factor` trips at a time, and the rest one by one.
  [[nodiscard]] Range unroll(detail::Count factor) const {
    return with_copies(factor.value > 0 ? factor.value : -1);
  }

private:
  friend detail::builder::Range slots_of(const Range& range) {
    return {dtype_of<T>, slot_of(range.begin_), slot_of(range.end_), range.step_, range.copies_};
  }

  [[nodiscard]] Range with_copies(i64 copies) const {
    Range result = *this;
    result.copies_ = copies;
    return result;
  }

  Var<T> begin_;
  Var<T> end_;
  detail::Operand step_;
  i64 copies_ = 1;
};

/// The half-open range from `begin` to `end`; a negative `step` counts down. The counter has type
/// `T` if one is given, else that of the traced bounds, else `usize`.
template <class T = void, detail::Numeric Begin, detail::Numeric End, detail::Numeric Step = int>
auto range(const Begin& begin, const End& end, const Step& step = 1,
           detail::Where where = detail::Where::current()) {
  using namespace detail;
  static_assert(Integer<Begin> && Integer<End> && Integer<Step>,
                "a range counts scalar integers; convert with cast<i32>(x)");
  const auto make = [&]<class Counter>(std::type_identity<Counter>) {
    static_assert(is_integer(dtype_of<Counter>) && !is_vector<Counter>,
                  "a range counts scalar integers; convert with cast<i32>(x)");
    const auto bound = [&](const auto& value) {
      return Var<Counter>(builder::variable(dtype_of<Counter>, operand(value), where));
    };
    Operand kept = operand(step);
    if constexpr (Traced<Step>)
      kept.slot = builder::variable(dtype_of<ElementOf<Step>>, kept, where);
    return Range<Counter>(bound(begin), bound(end), kept);
  };
  if constexpr (!std::is_void_v<T>) {
    return make(std::type_identity<T>{});
  } else if constexpr (Traced<Begin> || Traced<End>) {
    return make(std::type_identity<Common<Begin, End>>{});
  } else {
    return make(std::type_identity<usize>{});
  }
}

/// `range(0, end)`.
template <class T = void, detail::Numeric End>
auto range(const End& end, detail::Where where = detail::Where::current()) {
  return range<T>(0, end, 1, where);
}

namespace detail {

template <Numeric C>
Operand condition(const C& value) {
  static_assert(!is_vector<ElementOf<C>>,
                "a condition is a scalar; use all(v) or any(v), or select(v, a, b) lane by lane");
  return operand(value);
}

/// The state of the C++ loop behind a construct.
class BodyPasses {
public:
  BodyPasses(const char* construct, int passes, Where where)
      : construct_(construct), left_(passes), where_(where) {}
  BodyPasses(const BodyPasses&) = delete;
  BodyPasses& operator=(const BodyPasses&) = delete;
  ~BodyPasses() {
    if (left_ > 0) builder::abandon(construct_, where_);
  }

  [[nodiscard]] bool more() const { return left_ > 0; }

protected:
  const char* construct_;
  int left_;
  Where where_;
};

class IfBody : public BodyPasses {
public:
  explicit IfBody(Operand test, Where where = Where::current()) : BodyPasses("cube_if", 2, where) {
    builder::begin_if(test, where);
  }
  [[nodiscard]] bool is_then() const { return left_ == 2; }
  void next() { --left_ == 1 ? builder::begin_else() : builder::end_if(); }
};

class WhileBody : public BodyPasses {
public:
  explicit WhileBody(Where where = Where::current()) : BodyPasses("cube_while", 1, where) {
    builder::begin_while(where);
  }
  [[nodiscard]] bool test(Operand value) const {
    builder::while_condition(value, where_);
    return true;
  }
  void next() {
    --left_;
    builder::end_while();
  }
};

template <class T>
class ForBody : public BodyPasses {
public:
  explicit ForBody(const Range<T>& range, Where where = Where::current())
      : BodyPasses("cube_for", 1, where), counter_(builder::begin_for(slots_of(range), where)) {}
  /// The counter. Being asked twice means that a native `break` left the inner of the two loops.
  const Var<T>& enter() {
    if (std::exchange(entered_, true)) {
      builder::abandon(construct_, where_);
      left_ = 0;
    }
    return counter_;
  }
  void next() {
    --left_;
    builder::end_for();
  }

private:
  Var<T> counter_;
  bool entered_ = false;
};

} // namespace detail
} // namespace cube

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and statements
#define CUBE_DETAIL_PASTE(a, b) a##b
#define CUBE_DETAIL_NAME(line) CUBE_DETAIL_PASTE(cube_body_, line)

#define CUBE_DETAIL_IF(body, ...)                                                                  \
  for (::cube::detail::IfBody body(::cube::detail::condition(__VA_ARGS__)); body.more();           \
       body.next())                                                                                \
    if (body.is_then())

#define CUBE_DETAIL_WHILE(body, ...)                                                               \
  for (::cube::detail::WhileBody body;                                                             \
       body.more() && body.test(::cube::detail::condition(__VA_ARGS__)); body.next())

#define CUBE_DETAIL_FOR(body, name, ...)                                                           \
  for (::cube::detail::ForBody body{__VA_ARGS__}; body.more();)                                    \
    for ([[maybe_unused]] const auto& name = body.enter(); body.more(); body.next())

#define CUBE_DETAIL_EXIT(kind)                                                                     \
  ::cube::detail::builder::exit(::cube::detail::Exit::kind, ::cube::detail::Where::current())

#define cube_if(...) CUBE_DETAIL_IF(CUBE_DETAIL_NAME(__COUNTER__), __VA_ARGS__)
#define cube_else else
#define cube_while(...) CUBE_DETAIL_WHILE(CUBE_DETAIL_NAME(__COUNTER__), __VA_ARGS__)
#define cube_for(name, ...) CUBE_DETAIL_FOR(CUBE_DETAIL_NAME(__COUNTER__), name, __VA_ARGS__)
#define cube_continue CUBE_DETAIL_EXIT(trip)
#define cube_break CUBE_DETAIL_EXIT(loop)
/// Ends the kernel for this unit.
#define cube_terminate CUBE_DETAIL_EXIT(kernel)
// NOLINTEND(bugprone-macro-parentheses)
