#pragma once

// What can be an operand, and which type an operation gives.

#include <cube/dsl/comptime.hpp>
#include <cube/ir/builder.hpp>

namespace cube {

template <class T>
class Var;

namespace detail {

template <class T>
class Product;

template <class...>
inline constexpr bool never = false;

template <class T>
inline constexpr bool is_host_number =
    std::is_arithmetic_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>) ||
    (Element<T> && !is_vector<T>);
template <class T>
inline constexpr bool is_host_number<Comptime<T>> = is_host_number<T>;

template <class X>
concept HostNumber = is_host_number<std::remove_cvref_t<X>>;

template <class X>
concept Traced = requires { typename std::remove_cvref_t<X>::traced_element; };

template <class X>
concept Numeric = HostNumber<X> || Traced<X>;

/// Operands of which at least one is traced.
template <class... Xs>
concept TracedOperands = (Numeric<Xs> && ...) && (Traced<Xs> || ...);

template <class T>
constexpr const T& host_value(const T& value) {
  return value; // NOLINT(bugprone-return-const-ref-from-parameter): used within the expression
}
template <class T>
constexpr const T& host_value(const Comptime<T>& value) {
  return *value;
}

template <class X>
using HostType = std::remove_cvref_t<decltype(host_value(std::declval<const X&>()))>;

template <class X>
struct TracedElement {
  using type = void;
};
template <Traced X>
struct TracedElement<X> {
  using type = typename std::remove_cvref_t<X>::traced_element;
};

/// The element of a traced value; `void` for a host number, which takes the other operand's.
template <class X>
using ElementOf = typename TracedElement<X>::type;

template <class X>
concept TracedScalar = Traced<X> && !is_vector<ElementOf<X>>;

template <class X>
concept IntegerLanes = Traced<X> && is_integer(dtype_of<ElementOf<X>>);

template <class X>
concept Integer =
    (TracedScalar<X> && IntegerLanes<X>) ||
    (HostNumber<X> && (std::is_integral_v<HostType<X>> || std::is_enum_v<HostType<X>> ||
                       std::is_same_v<HostType<X>, usize>));

/// `Lanes`, as a vector if `Like` is one.
template <class Lanes, class Like>
using ShapedLike = std::conditional_t<is_vector<Like>, Vector<Lane<Lanes>>, Lanes>;

template <class A, class B>
struct Join {
  static constexpr bool to_b = widens(dtype_of<A>, dtype_of<B>);
  static_assert(to_b || widens(dtype_of<B>, dtype_of<A>),
                "these two traced types do not mix, because neither holds every value of the "
                "other; convert one with cast<T>(x)");
  using type = ShapedLike<ShapedLike<std::conditional_t<to_b, B, A>, A>, B>;
};
// clang-format off
template <class A> struct Join<A, void> { using type = A; };
template <class B> struct Join<void, B> { using type = B; };
template <> struct Join<void, void> { using type = void; };

template <class... Ts> struct JoinAll { using type = void; };
// clang-format on
template <class T, class... Ts>
struct JoinAll<T, Ts...> : Join<T, typename JoinAll<Ts...>::type> {};

/// The element that operands meet in; `void` if all are host numbers.
template <class... Xs>
using Common = typename JoinAll<ElementOf<Xs>...>::type;

/// Refuses, at C++ compile time, an operation on a type that it is not for.
template <Op Operation, class T>
constexpr void check_operation() {
  constexpr DType type = dtype_of<T>;
  constexpr bool compares = Operation >= Op::equal && Operation <= Op::greater_equal;
  if constexpr (type == DType::e2m1x2 || (is_small_float(type) && !compares)) {
    static_assert(never<T>,
                  "floats of 8 bits and fewer are for storing; compute with cast<f32>(x)");
  } else if constexpr (Operation >= Op::count_ones && Operation <= Op::byte_permute) {
    static_assert(is_integer(type) && type != DType::usize,
                  "this function needs integers of a fixed width; convert with cast<u32>(x)");
  } else if constexpr (Operation == Op::bit_and || Operation == Op::bit_or ||
                       Operation == Op::bit_xor) {
    static_assert(!is_real(type), "bit operations need integers; use bit_cast<T>(x)");
  } else if constexpr (Operation == Op::shift_left || Operation == Op::shift_right ||
                       Operation == Op::invert) {
    static_assert(is_integer(type),
                  "shifts and ~ need integers; use bit_cast<T>(x), or ! on a bool");
  } else if constexpr (Operation >= Op::fma) {
    static_assert(is_real(type), "this function needs floats; convert with cast<f32>(x)");
  } else if constexpr (!compares) {
    static_assert(type != DType::boolean,
                  "a bool is not promoted to int; convert with cast<i32>(x)");
  }
}

constexpr bool gives_bool(Op op) {
  return (op >= Op::equal && op <= Op::greater_equal) || (op >= Op::isnan && op <= Op::signbit);
}

template <class X>
Operand operand(X&& value) {
  if constexpr (Traced<X>) {
    constexpr bool is_product = std::is_same_v<X, Product<ElementOf<X>>>;
    return {is_product ? Operand::Form::product : Operand::Form::traced, slot_of(value), {}};
  } else {
    return {Operand::Form::number, {}, Number::of(host_value(value))};
  }
}

/// Applies an operation to operands that meet in `T`.
template <Op Operation, class T>
auto apply(std::initializer_list<Operand> operands, Where where) {
  check_operation<Operation, T>();
  using Result = std::conditional_t<gives_bool(Operation), ShapedLike<bool, T>, T>;
  return Var<Result>(builder::apply(Operation, dtype_of<T>, operands, where));
}

/// An index of any integer type, traced or not, with the line that it is written on.
struct Index {
  template <Numeric X>
  Index(const X& index, Where at = Where::current()) : value(operand(index)), where(at) {
    static_assert(Integer<X>, "an index is a scalar integer; convert with cast<usize>(x)");
  }

  Operand value;
  Where where;
};

} // namespace detail
} // namespace cube
