#pragma once

// Conversions and selection.

#include <cube/dsl/var.hpp>

namespace cube {

/// Converts each lane to `T`. Integers wrap, a float becomes an integer by truncating and
/// saturating (NaN gives 0), and a float result is rounded once.
template <Element T, detail::Numeric X>
auto cast(const X& value, detail::Where where = detail::Where::current()) {
  using namespace detail;
  static_assert(dtype_of<T> != DType::e2m1x2 && !std::is_same_v<Lane<ElementOf<X>>, e2m1x2>,
                "an e2m1x2 is two values; go through a vector of e2m1 with bit_cast");
  return Var<ShapedLike<T, ElementOf<X>>>(builder::cast(dtype_of<T>, operand(value), where));
}

/// The same bits as `T`. If the lanes differ in size the width changes, with the first lane lowest.
template <Element T, class U>
auto bit_cast(const Var<U>& value, detail::Where where = detail::Where::current()) {
  using namespace detail;
  static_assert(dtype_of<T> != DType::boolean && dtype_of<U> != DType::boolean &&
                    dtype_of<T> != DType::usize && dtype_of<U> != DType::usize,
                "bool and usize have no fixed bits; use cast<T>(x)");
  static_assert(is_vector<U> || sizeof(Lane<T>) <= sizeof(Lane<U>),
                "this scalar has too few bits for T; widen it with cast first");
  using Same = std::conditional_t<is_vector<U> || sizeof(Lane<T>) != sizeof(Lane<U>) ||
                                      dtype_of<T> == DType::e2m1,
                                  Vector<Lane<T>>, T>;
  return Var<Same>(builder::bit_cast(dtype_of<T>, slot_of(value), where));
}

/// `a` where `condition` holds, else `b`, lane by lane. Both sides are evaluated. Name `T` if both
/// are host numbers.
template <class T = void, detail::Numeric C, detail::Numeric A, detail::Numeric B>
auto select(const C& condition, const A& a, const B& b,
            detail::Where where = detail::Where::current()) {
  using namespace detail;
  using Sides = typename JoinAll<T, ElementOf<A>, ElementOf<B>>::type;
  static_assert(!std::is_void_v<Sides>,
                "host numbers have no traced type to take here; write select<T>(c, a, b)");
  if constexpr (!std::is_void_v<Sides>) {
    static_assert(std::is_void_v<T> || std::is_same_v<Lane<T>, Lane<Sides>>,
                  "this conversion could change the value; write it with cast<T>(x)");
    using Chosen = ShapedLike<Sides, ElementOf<C>>;
    constexpr DType type = dtype_of<Sides>;
    constexpr DType wide = promoted_argument<Sides, A, B>;
    if constexpr (std::is_void_v<T> && wide != type &&
                  (promotes<Sides, A>() || promotes<Sides, B>())) {
      return Promoted<Chosen, wide>(
          builder::select_promoted(type, wide, operand(condition), operand(a), operand(b), where));
    } else {
      return Var<Chosen>(builder::select(type, operand(condition), operand(a), operand(b), where));
    }
  }
}

} // namespace cube
