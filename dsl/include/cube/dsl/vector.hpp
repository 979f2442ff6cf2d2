#pragma once

// Making vectors, and combining their lanes.

#include <cube/dsl/math.hpp>
#include <cube/dsl/slice.hpp>

#include <vector>

namespace cube {

/// A vector with `value` in each of `width` lanes, of `T` if given, else of the value's type.
template <class T = void, detail::Numeric X>
auto splat(const X& value, detail::Count width, detail::Where where = detail::Where::current()) {
  using namespace detail;
  static_assert(!is_vector<ElementOf<X>>, "splat takes a scalar; take a lane with v[0]");
  using Own = std::conditional_t<Traced<X>, ElementOf<X>, HostType<X>>;
  using Each = Lane<std::conditional_t<std::is_void_v<T>, Own, T>>;
  return Var<Vector<Each>>(
      builder::splat(dtype_of<Each>, operand(Var<Each>(value, where)), width.value, where));
}

/// A vector of the lanes of all `parts`, which are scalars or vectors, in order.
template <class T>
Var<Vector<Lane<T>>> concat(const std::vector<Var<T>>& parts,
                            detail::Where where = detail::Where::current()) {
  std::vector<detail::Operand> operands;
  operands.reserve(parts.size());
  for (const Var<T>& part : parts) operands.push_back(detail::operand(part));
  return Var<Vector<Lane<T>>>(detail::builder::concat(dtype_of<T>, operands, where));
}

/// `count` lanes of a vector, from lane `first` on.
template <class T>
Var<Vector<T>> lanes_of(const Var<Vector<T>>& vector, u32 first, u32 count,
                        detail::Where where = detail::Where::current()) {
  std::vector<Var<T>> lanes;
  lanes.reserve(count);
  for (u32 lane = first; lane - first < count; ++lane) lanes.push_back(vector[{lane, where}]);
  return concat(lanes, where);
}

namespace detail {

template <Reduction Kind, class T>
Var<Lane<T>> reduce(const Var<T>& vector, Where where) {
  constexpr bool logical = Kind == Reduction::all || Kind == Reduction::any;
  static_assert(logical == (dtype_of<T> == DType::boolean),
                "all and any take bools, and the other reductions take numbers; compare, or use "
                "cast<T>(v)");
  if constexpr (!logical) check_operation<Op::add, T>();
  return Var<Lane<T>>(builder::reduce(Kind, slot_of(vector), where));
}

} // namespace detail

// Reductions combine the lanes from first to last. A scalar counts as one lane.
#define CUBE_DETAIL_REDUCTION(name, kind)                                                          \
  template <class T>                                                                               \
  Var<Lane<T>> name(const Var<T>& v, detail::Where where = detail::Where::current()) {             \
    return detail::reduce<detail::Reduction::kind>(v, where);                                      \
  }

/// The sum of a vector's lanes.
CUBE_DETAIL_REDUCTION(reduce_sum, sum)
/// Their product.
CUBE_DETAIL_REDUCTION(reduce_product, product)
/// The least of them.
CUBE_DETAIL_REDUCTION(reduce_min, min)
/// The greatest of them.
CUBE_DETAIL_REDUCTION(reduce_max, max)
/// Whether all lanes are true.
CUBE_DETAIL_REDUCTION(all, all)
/// Whether any lane is true.
CUBE_DETAIL_REDUCTION(any, any)
#undef CUBE_DETAIL_REDUCTION

/// `reduce_sum(a * b)`: each product is rounded.
template <class A, class B>
auto dot(const Var<A>& a, const Var<B>& b, detail::Where where = detail::Where::current()) {
  return reduce_sum(detail::call<detail::Op::mul>(where, a, b), where);
}

/// `sqrt(dot(v, v))`.
template <class T>
Var<Lane<T>> magnitude(const Var<T>& v, detail::Where where = detail::Where::current()) {
  const Var<T> value(v, where);
  return sqrt(dot(value, value, where), where);
}

/// `v / magnitude(v)`.
template <class T>
Var<T> normalize(const Var<T>& v, detail::Where where = detail::Where::current()) {
  const Var<T> value(v, where);
  return value / magnitude(value, where);
}

} // namespace cube
