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
template <class T, DType Wide>
class Promoted;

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

template <class X>
inline constexpr bool is_promoted = false;
template <class T, DType Wide>
inline constexpr bool is_promoted<Promoted<T, Wide>> = true;

/// The type of an operand in C++. A `std::size_t` counts as a `usize`.
template <class X>
constexpr DType cpp_type() {
  if constexpr (Traced<X>) {
    return std::remove_cvref_t<X>::cpp_dtype;
  } else if constexpr (std::is_floating_point_v<HostType<X>>) {
    return DType::f64;
  } else if constexpr (std::is_class_v<HostType<X>>) {
    return dtype_of<HostType<X>>;
  } else {
    using Whole = decltype(+HostType<X>());
    if (std::is_signed_v<Whole>) return sizeof(Whole) > 4 ? DType::i64 : DType::i32;
    return sizeof(Whole) > 4 ? DType::usize : DType::u32;
  }
}

/// What C++ computes in, where operands of these C++ types meet in `type`. A `double` does not
/// widen an `f32`.
constexpr DType promoted(DType type, std::initializer_list<DType> operands) {
  if (!is_integer(type)) {
    for (const DType other : operands) {
      if (is_real(type) && size_of(type) == 2 && is_real(other) && size_of(other) > 2)
        return DType::f32;
    }
    return type;
  }
  const auto rank = [](DType of) { return 2 * size_of(of) + (is_signed(of) ? 0 : 1); };
  DType result = DType::i32;
  for (const DType other : operands) {
    if (is_real(other)) return DType::f64;
    if (is_integer(other) && rank(other) > rank(result)) result = other;
  }
  return rank(result) == rank(type) || size_of(result) < size_of(type) ? type : result;
}

/// Whether an operand of a function or of `select` makes C++ use a wider type than `T`.
template <class T, class X>
constexpr bool promotes() {
  if constexpr (Traced<X>) {
    return is_promoted<std::remove_cvref_t<X>>;
  } else {
    // Beside an unsigned number, a signed value keeps its sign here.
    return is_integer(dtype_of<T>) && Integer<X> && sizeof(HostType<X>) > size_of(dtype_of<T>) &&
           (is_signed(cpp_type<X>()) || !is_signed(dtype_of<T>));
  }
}

/// `promoted` for those operands.
template <class T, class... Xs>
inline constexpr DType promoted_argument =
    (promotes<T, Xs>() || ...) || is_real(dtype_of<T>) ? promoted(dtype_of<T>, {cpp_type<Xs>()...})
                                                       : dtype_of<T>;

/// A `T` that C++ would compute as a `Wide`.
template <class T, DType Wide>
using Computed = std::conditional_t<Wide == dtype_of<T>, Var<T>, Promoted<T, Wide>>;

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
inline constexpr bool holds_floats = is_real(dtype_of<ElementOf<X>>);

template <class X>
Operand operand(X&& value) {
  if constexpr (Traced<X>) {
    constexpr bool is_product =
        std::is_same_v<X, Product<ElementOf<X>>> || (is_promoted<X> && holds_floats<X>);
    return {is_product ? Operand::Form::product : Operand::Form::traced,
            slot_of(value),
            {},
            is_promoted<std::remove_cvref_t<X>>};
  } else {
    return {Operand::Form::number, {}, Number::of(host_value(value))};
  }
}

/// Applies an operation to operands that meet in `T`, and in C++ would meet in `Wide`.
template <Op Operation, class T, DType Wide = dtype_of<T>>
auto apply(std::initializer_list<Operand> operands, Where where) {
  check_operation<Operation, T>();
  using Given =
      std::conditional_t<gives_bool(Operation), Var<ShapedLike<bool, T>>, Computed<T, Wide>>;
  if constexpr (Wide == dtype_of<T>) {
    return Given(builder::apply(Operation, Wide, operands, where));
  } else {
    return Given(builder::apply_promoted(Operation, dtype_of<T>, Wide, operands, where));
  }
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
