#pragma once

#include <cube/dsl/operators.hpp>

#include <new>

namespace cube {
namespace detail {

/// A `Var` or an `Atomic` that the trace owns and that stands for a place. Copying such a `Var`
/// reads the place, and assigning it writes the place.
template <class Place, class Address>
Place& place(Address address, Where where) {
  return *new (builder::allocate(sizeof(Place), where)) Place(address);
}

} // namespace detail

/// A `T` on the device, with the value semantics of a `T`.
template <class T>
class Var : public detail::Operators<T>,
            public detail::ShortCircuit<true>,
            public detail::ShortCircuit<false> {
  static_assert(Element<T> && !std::is_const_v<T>,
                "a Var holds bool, i8 to i64, u8 to u64, usize, a float type, or a Vector of one");
  using Where = detail::Where;

public:
  using traced_element = T;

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
    static_assert(detail::widens(dtype_of<U>, dtype_of<T>),
                  "this conversion could change the value; write it with cast<T>(x)");
    static_assert(is_vector<T> || !is_vector<U>,
                  "a vector is not a scalar; take a lane with v[0], or use reduce_sum(v)");
  }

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

  explicit operator bool() const {
    static_assert(detail::never<T>,
                  "a traced value has no truth while tracing; write cube_if (c) or "
                  "cube_while (c), or select(c, a, b) for c ? a : b");
    return false;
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

} // namespace detail

template <class T>
void swap(Var<T>& a, Var<T>& b) { // NOLINT(*-noexcept-swap): tracing can refuse it
  const Var<T> old = a;
  a = b;
  b = old;
}

} // namespace cube
