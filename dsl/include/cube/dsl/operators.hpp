#pragma once

// The operators of `Var`. Each emits as C++ evaluates it, so no expression can go stale. An
// operator cannot have a default argument, so its traced operand converts to a wrapper that has
// one, and that is how it learns its source line.

#include <cube/dsl/typing.hpp>

namespace cube::detail {

/// Whether `X` is a `V`, or derives from it and means the same.
template <class X, class V>
concept ActsAs = std::is_same_v<typename std::remove_cvref_t<X>::traced_value, V>;

/// The type of `count` if a shift of the host's `A` has that, else `A`'s own. An `int` takes any
/// count's type, as it takes any other operand's.
template <class A, class Count>
constexpr auto shifted_host_type() {
  constexpr DType left = cpp_type<A>();
  constexpr DType count = dtype_of<Count>;
  if constexpr (left == DType::i32 || !is_integer(left) ||
                (left == DType::u32 && size_of(count) < 4) ||
                (size_of(left) == size_of(count) && is_signed(left) == is_signed(count))) {
    return std::type_identity<Count>{};
  } else {
    using Whole =
        std::conditional_t<size_of(left) == 4, u32, std::conditional_t<is_signed(left), i64, u64>>;
    return std::type_identity<ShapedLike<Whole, Count>>{};
  }
}

constexpr bool is_shift(Op op) { return op == Op::shift_left || op == Op::shift_right; }

/// Traced integers of which neither type holds every value of the other.
template <class A, class B>
concept MixedSigns = IntegerLanes<A> && IntegerLanes<B> &&
                     is_signed(dtype_of<ElementOf<A>>) != is_signed(dtype_of<ElementOf<B>>) &&
                     !widens(dtype_of<ElementOf<A>>, dtype_of<ElementOf<B>>) &&
                     !widens(dtype_of<ElementOf<B>>, dtype_of<ElementOf<A>>);

template <class A, class B>
using UnsignedOf =
    std::conditional_t<is_signed(dtype_of<ElementOf<A>>), ElementOf<B>, ElementOf<A>>;

/// Whether C++ computes in the unsigned type, and the signed value's low bits are all that matter.
template <Op Operation, class A, class B>
concept WrapsUnsigned =
    Operation <= Op::mul && MixedSigns<A, B> && size_of(dtype_of<UnsignedOf<A, B>>) >= 4;

template <class A, class B>
using TruthOf = Var<ShapedLike<ShapedLike<bool, ElementOf<A>>, ElementOf<B>>>;

/// The element of `A op B`. As in C++, a shift has the type of its left side.
template <Op Operation, class A, class B>
constexpr auto binary_type() {
  if constexpr (is_shift(Operation)) {
    static_assert(Integer<B> || IntegerLanes<B>,
                  "a shift's count is an integer; convert with cast<u32>(x)");
    if constexpr (Traced<A>) {
      return std::type_identity<ShapedLike<ElementOf<A>, ElementOf<B>>>{};
    } else {
      return shifted_host_type<A, ElementOf<B>>();
    }
  } else if constexpr (WrapsUnsigned<Operation, A, B>) {
    return std::type_identity<
        ShapedLike<ShapedLike<UnsignedOf<A, B>, ElementOf<A>>, ElementOf<B>>>{};
  } else {
    return std::type_identity<Common<A, B>>{};
  }
}

/// An operand that is read. It lives until its full expression ends.
template <class V>
class Source {
public:
  template <ActsAs<V> X>
  Source(X&& x, Where at = Where::current()) : value(operand(std::forward<X>(x))), where(at) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (product_.trace != 0) builder::end_fusion(product_);
  }

  /// `A op B`, of which this is one side.
  template <Op Operation, class A, class B>
    requires(gives_bool(Operation) && MixedSigns<A, B>)
  [[nodiscard]] auto combine(Operand left, Operand right) const {
    return TruthOf<A, B>(builder::compare_numbers(Operation, left, right, where));
  }
  template <Op Operation, class A, class B>
  [[nodiscard]] auto combine(Operand left, Operand right) const {
    using R = typename decltype(binary_type<Operation, A, B>())::type;
    constexpr DType type = dtype_of<R>;
    constexpr DType wide = is_shift(Operation) ? promoted(type, {cpp_type<A>()})
                                               : promoted(type, {cpp_type<A>(), cpp_type<B>()});
    static_assert(Operation != Op::rem || !is_real(type),
                  "% needs integers; use fmod(x, y) on floats");
    if constexpr (Operation != Op::mul || !is_real(type)) {
      return apply<Operation, R, wide>({left, right}, where);
    } else if constexpr (wide == type) {
      product_ = builder::apply(Operation, type, {left, right}, where);
      return Product<R>(product_);
    } else {
      product_ = builder::apply_promoted(Operation, type, wide, {left, right}, where);
      return Promoted<R, wide>(product_);
    }
  }

  template <Op Operation>
  [[nodiscard]] auto change() const {
    using T = ElementOf<V>;
    return apply<Operation, T, promoted(dtype_of<T>, {cpp_type<V>()})>({value}, where);
  }

  Operand value;
  Where where;

private:
  mutable Slot product_;
};

/// An operand that is assigned.
template <class V>
struct Destination {
  template <ActsAs<V> X>
    requires(!std::is_const_v<X>)
  Destination(X& target, Where at = Where::current()) : var(target), where(at) {}

  V& var;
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
  Compared(const X& x, Where at = Where::current())
      : value(operand(x)), type(cpp_type<X>()), where(at) {}

  template <Op Operation>
  [[nodiscard]] Var<ShapedLike<bool, T>> with(const Compared& other) const {
    const DType wide = promoted(dtype_of<T>, {type, other.type});
    if (wide == dtype_of<T> || !(value.is_promoted || other.value.is_promoted))
      return apply<Operation, T>({value, other.value}, where);
    return Var<ShapedLike<bool, T>>(
        builder::apply_promoted(Operation, dtype_of<T>, wide, {value, other.value}, where));
  }

  Operand value;
  DType type;
  Where where;
};

/// Traced values that meet in a third type, or in none.
template <class A, class B>
concept Unlike = Traced<A> && Traced<B> && !FitsIn<A, ElementOf<B>> && !FitsIn<B, ElementOf<A>>;

template <Op Operation, class A, class B>
auto compare_unlike(const A& a, const B& b) {
  if constexpr (MixedSigns<A, B>) {
    return TruthOf<A, B>(builder::compare_numbers(Operation, operand(a), operand(b), Where()));
  } else {
    return apply<Operation, Common<A, B>>({operand(a), operand(b)}, Where());
  }
}

template <class A, class B>
  requires Unlike<A, B>
auto operator==(const A& a, const B& b) {
  return compare_unlike<Op::equal>(a, b);
}

template <class A, class B>
  requires Unlike<A, B>
auto operator!=(const A& a, const B& b) {
  return compare_unlike<Op::not_equal>(a, b);
}

template <class T>
class Equality {
  friend Var<ShapedLike<bool, T>> operator==(const Compared<T>& a, const Compared<T>& b) {
    return a.template with<Op::equal>(b);
  }
  friend Var<ShapedLike<bool, T>> operator!=(const Compared<T>& a, const Compared<T>& b) {
    return a.template with<Op::not_equal>(b);
  }
};

template <Op Operation, class V, class B>
V& update(const Destination<V>& to, B&& right) {
  const Source<V> left(to.var, to.where);
  return to.var =
             left.template combine<Operation, V, B>(left.value, operand(std::forward<B>(right)));
}

template <Op Operation, class V>
V step_after(const Destination<V>& to) {
  V old(to.var, to.where);
  const Source<V> left(old, to.where);
  to.var = left.template combine<Operation, V, int>(left.value, operand(1));
  return old;
}

#define CUBE_DETAIL_BINARY(symbol, name)                                                           \
  template <Numeric B>                                                                             \
  friend auto operator symbol(const Source<V>& a, B&& b) {                                         \
    return a.template combine<Op::name, V, B>(a.value, operand(std::forward<B>(b)));               \
  }                                                                                                \
  template <HostNumber A>                                                                          \
  friend auto operator symbol(const A& a, const Source<V>& b) {                                    \
    return b.template combine<Op::name, A, V>(operand(a), b.value);                                \
  }

#define CUBE_DETAIL_ARITHMETIC(symbol, name)                                                       \
  CUBE_DETAIL_BINARY(symbol, name)                                                                 \
  template <Numeric B>                                                                             \
  friend V& operator symbol## = (const Destination<V>& a, B&& b) {                                 \
    return update<Op::name>(a, std::forward<B>(b));                                                \
  }

/// The operators of `V`, which is a `Var<T>` or a `Promoted` one.
template <class T, class V>
class Operators { // NOLINT(bugprone-crtp-constructor-accessibility): it has only friends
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

  friend V operator+(const Source<V>& a) {
    if constexpr (is_promoted<V>) {
      return V(builder::promote(dtype_of<T>, V::cpp_dtype, a.value, a.where));
    } else {
      return V(builder::variable(dtype_of<T>, a.value, a.where));
    }
  }
  friend auto operator-(const Source<V>& a) { return a.template change<Op::negate>(); }
  friend auto operator~(const Source<V>& a) { return a.template change<Op::invert>(); }
  // A wrapper would tie with the built-in `!`, so this one keeps the line of the operation before.
  friend Var<ShapedLike<bool, T>> operator!(const V& a) {
    return apply<Op::equal, T, V::cpp_dtype>({operand(a), operand(0)}, Where());
  }

  friend V& operator++(const Destination<V>& a) { return update<Op::add>(a, 1); }
  friend V& operator--(const Destination<V>& a) { return update<Op::sub>(a, 1); }
  friend V operator++(const Destination<V>& a, int) { return step_after<Op::add>(a); }
  friend V operator--(const Destination<V>& a, int) { return step_after<Op::sub>(a); }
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
    open_right_side(left, where);
  }
  template <class T, DType Wide>
  ShortCircuit(const Promoted<T, Wide>& left, Where where = Where::current()) {
    open_right_side(left, where);
  }

private:
  template <class X>
  static void open_right_side(const X& left, Where where) {
    static_assert(!is_vector<ElementOf<X>>,
                  "&& and || take scalars; use & and |, or all(v) and any(v)");
    builder::begin_short_circuit(IsAnd, operand(left), where);
  }
};

template <class B, class Truth = bool>
Var<Truth> end_short_circuit(const B& right) {
  static_assert(!is_vector<ElementOf<B>>,
                "&& and || take scalars; use & and |, or all(v) and any(v)");
  return Var<Truth>(builder::end_short_circuit(operand(right)));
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
