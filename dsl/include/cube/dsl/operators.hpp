#pragma once

// The operators of `Var`. Each emits as C++ evaluates it, so no expression can go stale. An
// operator cannot have a default argument, so its traced operand converts to a wrapper that has
// one, and that is how it learns its source line.

#include <cube/dsl/typing.hpp>

namespace cube::detail {

/// An operand that is read. It lives until its full expression ends.
template <class T>
class Source {
public:
  Source(const Var<T>& var, Where at = Where::current()) : value(operand(var)), where(at) {}
  Source(Product<T>&& product, Where at = Where::current())
      : value(operand(std::move(product))), where(at) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (product_.trace != 0) builder::end_fusion(product_);
  }

  template <Op Operation, class R>
  [[nodiscard]] auto combine(Operand left, Operand right) const {
    if constexpr (Operation == Op::mul && is_real(dtype_of<R>)) {
      product_ = builder::apply(Operation, dtype_of<R>, {left, right}, where);
      return Product<R>(product_);
    } else {
      static_assert(Operation != Op::rem || !is_real(dtype_of<R>),
                    "% needs integers; use fmod(x, y) on floats");
      return apply<Operation, R>({left, right}, where);
    }
  }

  Operand value;
  Where where;

private:
  mutable Slot product_;
};

/// An operand that is assigned.
template <class T>
struct Destination {
  Destination(Var<T>& target, Where at = Where::current()) : var(target), where(at) {}

  Var<T>& var;
  Where where;
};

/// Whether `X` becomes a `T` with no value lost.
template <class X, class T>
concept FitsIn = HostNumber<X> || (Traced<X> && widens(dtype_of<ElementOf<X>>, dtype_of<T>) &&
                                   (is_vector<T> || !is_vector<ElementOf<X>>));

/// An operand of `==` or `!=`. C++20 also tries these with the sides reversed, which is ambiguous
/// unless both sides have one type.
template <class T>
struct Compared {
  template <FitsIn<T> X>
  Compared(const X& x, Where at = Where::current()) : value(operand(x)), where(at) {}

  Operand value;
  Where where;
};

/// Traced values that meet in a third type, or in none.
template <class A, class B>
concept Unlike = Traced<A> && Traced<B> && !FitsIn<A, ElementOf<B>> && !FitsIn<B, ElementOf<A>>;

template <class A, class B>
  requires Unlike<A, B>
auto operator==(const A& a, const B& b) {
  return apply<Op::equal, Common<A, B>>({operand(a), operand(b)}, Where());
}

template <class A, class B>
  requires Unlike<A, B>
auto operator!=(const A& a, const B& b) {
  return apply<Op::not_equal, Common<A, B>>({operand(a), operand(b)}, Where());
}

/// What `A op B` computes in. As in C++, a shift has the type of its traced left side.
template <Op Operation, class A, class B>
constexpr auto binary_type() {
  if constexpr (Operation == Op::shift_left || Operation == Op::shift_right) {
    static_assert(Integer<B> || IntegerLanes<B>,
                  "a shift's count is an integer; convert with cast<u32>(x)");
    if constexpr (Traced<A>) {
      return std::type_identity<ShapedLike<ElementOf<A>, ElementOf<B>>>{};
    } else {
      return std::type_identity<ElementOf<B>>{};
    }
  } else {
    return std::type_identity<Common<A, B>>{};
  }
}

template <Op Operation, class A, class B>
using BinaryType = typename decltype(binary_type<Operation, A, B>())::type;

template <Op Operation, class T, class B>
Var<T>& update(const Destination<T>& to, B&& right) {
  const Source<T> left(to.var, to.where);
  return to.var = left.template combine<Operation, BinaryType<Operation, Var<T>, B>>(
             left.value, operand(std::forward<B>(right)));
}

template <Op Operation, class T>
Var<T> step_after(const Destination<T>& to) {
  Var<T> old(to.var, to.where);
  to.var = apply<Operation, T>({operand(old), operand(1)}, to.where);
  return old;
}

#define CUBE_DETAIL_BINARY(symbol, name)                                                           \
  template <Numeric B>                                                                             \
  friend auto operator symbol(const Source<T>& a, B&& b) {                                         \
    return a.template combine<Op::name, BinaryType<Op::name, Var<T>, B>>(                          \
        a.value, operand(std::forward<B>(b)));                                                     \
  }                                                                                                \
  template <HostNumber A>                                                                          \
  friend auto operator symbol(const A& a, const Source<T>& b) {                                    \
    return b.template combine<Op::name, BinaryType<Op::name, A, Var<T>>>(operand(a), b.value);     \
  }

#define CUBE_DETAIL_ARITHMETIC(symbol, name)                                                       \
  CUBE_DETAIL_BINARY(symbol, name)                                                                 \
  template <Numeric B>                                                                             \
  friend Var<T>& operator symbol## = (const Destination<T>& a, B&& b) {                            \
    return update<Op::name>(a, std::forward<B>(b));                                                \
  }

template <class T>
class Operators {
  // clang-format off
  CUBE_DETAIL_ARITHMETIC(+, add)
  CUBE_DETAIL_ARITHMETIC(-, sub)
  CUBE_DETAIL_ARITHMETIC(*, mul)
  CUBE_DETAIL_ARITHMETIC(/, div)
  CUBE_DETAIL_ARITHMETIC(%, rem)
  CUBE_DETAIL_ARITHMETIC(&, bit_and)
  CUBE_DETAIL_ARITHMETIC(|, bit_or)
  CUBE_DETAIL_ARITHMETIC(^, bit_xor)
  CUBE_DETAIL_ARITHMETIC(<<, shift_left)
  CUBE_DETAIL_ARITHMETIC(>>, shift_right)
  CUBE_DETAIL_BINARY(<, less)
  CUBE_DETAIL_BINARY(<=, less_equal)
  CUBE_DETAIL_BINARY(>, greater)
  CUBE_DETAIL_BINARY(>=, greater_equal)
  // clang-format on

  friend Var<T> operator+(const Source<T>& a) {
    return Var<T>(builder::variable(dtype_of<T>, a.value, a.where));
  }
  friend Var<T> operator-(const Source<T>& a) { return apply<Op::negate, T>({a.value}, a.where); }
  friend Var<T> operator~(const Source<T>& a) { return apply<Op::invert, T>({a.value}, a.where); }
  // A wrapper would tie with the built-in `!`, so this one keeps the line of the operation before.
  friend Var<ShapedLike<bool, T>> operator!(const Var<T>& a) {
    return apply<Op::equal, T>({operand(a), operand(0)}, Where());
  }

  friend Var<ShapedLike<bool, T>> operator==(const Compared<T>& a, const Compared<T>& b) {
    return apply<Op::equal, T>({a.value, b.value}, a.where);
  }
  friend Var<ShapedLike<bool, T>> operator!=(const Compared<T>& a, const Compared<T>& b) {
    return apply<Op::not_equal, T>({a.value, b.value}, a.where);
  }

  friend Var<T>& operator++(const Destination<T>& a) { return update<Op::add>(a, 1); }
  friend Var<T>& operator--(const Destination<T>& a) { return update<Op::sub>(a, 1); }
  friend Var<T> operator++(const Destination<T>& a, int) { return step_after<Op::add>(a); }
  friend Var<T> operator--(const Destination<T>& a, int) { return step_after<Op::sub>(a); }
};

#undef CUBE_DETAIL_ARITHMETIC
#undef CUBE_DETAIL_BINARY

/// The left side of `&&` or `||`. It is initialized before the right side is evaluated, and opens
/// the block that the right side is traced in. It is a base of `Var` so that this conversion beats
/// the one to `bool` of the built-in operator.
template <bool IsAnd>
class ShortCircuit {
public:
  ShortCircuit() = default;
  template <class T>
  ShortCircuit(const Var<T>& left, Where where = Where::current()) {
    static_assert(!is_vector<T>, "&& and || take scalars; use & and |, or all(v) and any(v)");
    builder::begin_short_circuit(IsAnd, operand(left), where);
  }
};

template <class B, class Result = bool>
Var<Result> end_short_circuit(const B& right) {
  static_assert(!is_vector<ElementOf<B>>,
                "&& and || take scalars; use & and |, or all(v) and any(v)");
  return Var<Result>(builder::end_short_circuit(operand(right)));
}

template <Numeric B>
auto operator&&(ShortCircuit<true> /*left*/, const B& right) {
  return end_short_circuit(right);
}

template <Numeric B>
auto operator||(ShortCircuit<false> /*left*/, const B& right) {
  return end_short_circuit(right);
}

template <HostNumber A, Traced B>
auto operator&&(const A& /*left*/, const B& right) {
  static_assert(never<A>, "a host bool on the left of && cannot skip the traced right side; "
                          "use a plain if");
  return right;
}

template <HostNumber A, Traced B>
auto operator||(const A& /*left*/, const B& right) {
  static_assert(never<A>, "a host bool on the left of || cannot skip the traced right side; "
                          "use a plain if");
  return right;
}

} // namespace cube::detail
