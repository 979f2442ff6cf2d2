#pragma once

#include <cube/dsl/compound.hpp>

namespace cube {
namespace detail {

template <class E>
concept Enum = std::is_enum_v<E>;

template <class E, class Unsigned, class Signed>
using SignedLike =
    std::conditional_t<std::is_signed_v<std::underlying_type_t<E>>, Signed, Unsigned>;

/// The element that holds an enum.
template <class E>
using NumberOf = std::conditional_t<
    sizeof(E) <= 2,
    std::conditional_t<sizeof(E) == 1, SignedLike<E, u8, i8>, SignedLike<E, u16, i16>>,
    std::conditional_t<sizeof(E) == 4, SignedLike<E, u32, i32>, SignedLike<E, u64, i64>>>;

template <Enum E>
struct Parts<E> : PartsAs<NumberOf<E>> {};

} // namespace detail

/// An enum on the device. It compares, is the value of a `cube_switch`, and converts with `cast`.
template <detail::Enum E>
class Var<E> : public detail::HeldAs<E, detail::NumberOf<E>> {
public:
  using detail::HeldAs<E, detail::NumberOf<E>>::HeldAs;

private:
  friend const Var<detail::NumberOf<E>>& number_of(const Var& value) { return value.held_; }

#define CUBE_DETAIL_COMPARE(symbol)                                                                \
  friend Var<bool> operator symbol(const Var& a, const Var& b) { return a.held_ symbol b.held_; }

  CUBE_DETAIL_COMPARE(==)
  CUBE_DETAIL_COMPARE(!=)
  CUBE_DETAIL_COMPARE(<)
  CUBE_DETAIL_COMPARE(<=)
  CUBE_DETAIL_COMPARE(>)
  CUBE_DETAIL_COMPARE(>=)
#undef CUBE_DETAIL_COMPARE
};

/// An enum's number.
template <Element T, detail::Enum E>
Var<T> cast(const Var<E>& value, detail::Where where = detail::Where::current()) {
  return cast<T>(number_of(value), where);
}

/// The enum that has this number.
template <detail::Enum E, detail::Integer X>
Var<E> cast(const X& number, detail::Where where = detail::Where::current()) {
  const auto make = [&](std::size_t /*offset*/, DType type) {
    return detail::builder::cast(type, detail::operand(number), where);
  };
  return Var<E>(detail::Maker(make));
}

} // namespace cube
