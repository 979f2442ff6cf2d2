#pragma once

#include <cube/dsl/operators.hpp>

#include <array>
#include <new>

namespace cube {
namespace detail {

/// A `Var` or an `Atomic` that the trace owns and that stands for a place. Copying such a `Var`
/// reads the place, and assigning it writes the place.
template <class Place, class Address>
Place& place(Address address, Where where) {
  return *new (builder::allocate(sizeof(Place), where)) Place(address);
}

/// Refuses, at C++ compile time, to make a `T` of a traced `X` without a cast.
template <class T, class X>
constexpr void check_conversion() {
  constexpr DType from = dtype_of<ElementOf<X>>;
  static_assert(widens(from, dtype_of<T>) || widens(cpp_type<X>(), dtype_of<T>) ||
                    (from == DType::u64 && dtype_of<T> == DType::usize),
                "this conversion could change the value; write it with cast<T>(x)");
  static_assert(is_vector<T> || !is_vector<ElementOf<X>>,
                "a vector is not a scalar; take a lane with v[0], or use reduce_sum(v)");
}

template <class X>
concept Scalar = HostNumber<X> || TracedScalar<X>;

template <class T, class X>
Operand lane_operand(const X& lane) {
  if constexpr (Traced<X>) check_conversion<T, X>();
  return operand(lane);
}

/// The first lane in a vector's braces, with the line that it is written on.
template <class T>
struct FirstLane {
  template <Scalar X>
  FirstLane(const X& lane, Where at = Where::current()) : value(lane_operand<T>(lane)), where(at) {}

  Operand value;
  Where where;
};

} // namespace detail

/// A `T` on the device, with the value semantics of a `T`.
template <class T>
class Var : public detail::Operators<T, Var<T>>,
            public detail::Equality<T>,
            public detail::ShortCircuit<true>,
            public detail::ShortCircuit<false> {
  static_assert(Element<T> && !std::is_const_v<T>,
                "a Var holds bool, i8 to i64, u8 to u64, usize, a float type, a Vector of one, or "
                "a struct whose members CUBE_MEMBERS declares");
  using Where = detail::Where;

public:
  /// Internal.
  using traced_element = T;
  /// Internal.
  using traced_value = Var;
  /// Internal.
  static constexpr DType cpp_dtype = dtype_of<T>;

  /// Zero.
  Var(Where where = Where::current()) : slot_(detail::builder::zero(dtype_of<T>, where)) {}

  Var(const Var& other, Where where = Where::current())
      : Var(detail::builder::variable(dtype_of<T>, detail::operand(other), where)) {}

  /// A host number, which must fit `T`.
  template <detail::HostNumber X>
  Var(const X& number, Where where = Where::current())
      : Var(detail::builder::variable(dtype_of<T>, detail::operand(number), where)) {}

  /// A value that `T` holds exactly. A scalar becomes a vector of width 1.
  template <class U>
  Var(const Var<U>& other, Where where = Where::current())
      : Var(detail::builder::variable(dtype_of<T>, detail::operand(other), where)) {
    detail::check_conversion<T, Var<U>>();
  }
  template <class U, DType Wide>
  Var(const detail::Promoted<U, Wide>& other, Where where = Where::current())
      : Var(detail::builder::variable(dtype_of<T>, detail::operand(other), where)) {
    detail::check_conversion<T, detail::Promoted<U, Wide>>();
  }

  /// A vector of these lanes, as in `{x, y, 0}`.
  template <detail::Scalar Second, detail::Scalar... Rest>
    requires is_vector<T>
  Var(const detail::FirstLane<Lane<T>>& first, const Second& second, const Rest&... rest)
      : slot_(detail::builder::concat(dtype_of<T>,
                                      std::array{first.value, detail::lane_operand<Lane<T>>(second),
                                                 detail::lane_operand<Lane<T>>(rest)...},
                                      first.where)) {}

  explicit Var(detail::Slot slot) : slot_(slot) {}
  ~Var() { detail::builder::drop(slot_); }

  /// A scalar assigned to a vector goes to every lane.
  Var& operator=(Var other) & {
    detail::builder::assign(slot_, other.slot_);
    return *this;
  }

  /// The number of lanes.
  [[nodiscard]] u32 width(Where where = Where::current()) const {
    return detail::builder::width(slot_, where);
  }

  /// A lane. A traced number past the width reads as zero and ignores what is assigned.
  Var<Lane<T>>& operator[](detail::Index lane)
    requires is_vector<T>
  {
    return detail::place<Var<Lane<T>>>(detail::builder::lane(slot_, lane.value, lane.where),
                                       lane.where);
  }
  const Var<Lane<T>>& operator[](detail::Index lane) const
    requires is_vector<T>
  {
    return detail::place<Var<Lane<T>>>(detail::builder::lane(slot_, lane.value, lane.where),
                                       lane.where);
  }

  /// Internal.
  explicit operator bool() const {
    static_assert(detail::never<T>,
                  "a traced value has no truth while tracing; write cube_if (c) or "
                  "cube_while (c), select(c, a, b) for c ? a : b, and min and max without std::");
    return false;
  }
  /// Internal.
  template <class Host>
    requires(std::is_arithmetic_v<Host> && !std::is_same_v<Host, bool>)
  explicit operator Host() const {
    static_assert(detail::never<Host>,
                  "a traced value is not a host number; convert it with cast<T>(x), and put a "
                  "table that it indexes in a buffer or an Array");
    return {};
  }

private:
  friend detail::Slot slot_of(const Var& var) { return var.slot_; }

  detail::Slot slot_;
};

namespace detail {

/// The expression-template node of `a * b` on floats. As a temporary operand of `+` or `-` it
/// becomes part of one fma. Anywhere else, and once its full expression has ended, it is an
/// ordinary variable.
template <class T>
class Product : public Var<T> {
public:
  explicit Product(Slot slot) : Var<T>(slot) {}
  using Var<T>::operator=;
};

/// The node of arithmetic that C++ would do in a wider type than `T`: on integers of 8 or 16 bits,
/// or with a host number of a wider type. It has both values. Stored as a `T` it is the narrow one;
/// where the rest matters it is C++'s, or the trace is refused.
template <class T, DType Wide>
class Promoted : public Var<T>, public Operators<T, Promoted<T, Wide>> {
public:
  using traced_value = Promoted;
  static constexpr DType cpp_dtype = Wide;

  explicit Promoted(Slot slot) : Var<T>(slot) {}
  Promoted(Where where = Where::current()) : Promoted(0, where) {}
  Promoted(const Promoted& other, Where where = Where::current())
      : Promoted(builder::promote(dtype_of<T>, Wide, operand(other), where)) {}
  template <Numeric X>
  Promoted(const X& value, Where where = Where::current())
      : Promoted(builder::promote(dtype_of<T>, Wide, operand(value), where)) {
    if constexpr (Traced<X>) check_conversion<T, X>();
  }
  ~Promoted() = default;

  Promoted& operator=(Promoted other) & {
    builder::assign_promoted(slot_of(*this), slot_of(other));
    return *this;
  }

  friend void swap(Promoted& a, Promoted& b) { // NOLINT(*-noexcept-swap): tracing can refuse it
    const Promoted old = a;
    a = b;
    b = old;
  }
};

/// Assigns a result that was declared before any value for it was known. A vector takes the width
/// of its first value.
template <class V>
void assign_first(V& result, const V& value) {
  if constexpr (is_vector<ElementOf<V>>) builder::take_width(slot_of(result), slot_of(value));
  result = value;
}

} // namespace detail

/// Exchanges the values.
template <class T>
void swap(Var<T>& a, Var<T>& b) { // NOLINT(*-noexcept-swap): tracing can refuse it
  const Var<T> old = a;
  a = b;
  b = old;
}

} // namespace cube
