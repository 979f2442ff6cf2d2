#pragma once

#include <cube/dsl/var.hpp>

namespace cube {

/// An element of a `Slice<Atomic<T>>` or a `Shared<Atomic<T>>`. Each operation is one step for all
/// units of the device, orders no other access, and gives the old value. On a vector, each lane is
/// a step of its own.
template <class T>
class Atomic {
  static_assert(detail::is_real(dtype_of<T>) ||
                    (std::is_integral_v<Lane<T>> && sizeof(Lane<T>) >= 4),
                "an Atomic holds i32, u32, i64, u64, f16, bf16, f32 or f64, or a Vector of one");
  using Where = detail::Where;

public:
  explicit Atomic(detail::Slot place) : place_(place) {}
  /// It names a place, so neither copying nor assigning would do what it seems to.
  Atomic(const Atomic&) = delete;
  Atomic& operator=(const Atomic&) = delete;
  ~Atomic() = default;

  /// Reads the value.
  [[nodiscard]] Var<T> load(Where where = Where::current()) const {
    return update(detail::Update::load, 0, where);
  }
  /// Writes the value.
  void store(const Var<T>& value, Where where = Where::current()) {
    update(detail::Update::store, value, where);
  }

  /// Stores `value` if the element's bits are those of `expected`.
  Var<T> compare_exchange(const Var<T>& expected, const Var<T>& value,
                          Where where = Where::current()) {
    return Var<T>(detail::builder::atomic(detail::Update::compare_exchange, place_,
                                          detail::operand(value), detail::operand(expected),
                                          where));
  }

#define CUBE_DETAIL_UPDATE(name, kind)                                                             \
  Var<T> name(const Var<T>& value, Where where = Where::current()) {                               \
    static_assert(detail::Update::kind < detail::Update::bit_and || std::is_integral_v<Lane<T>>,   \
                  "bit operations need integers; view the memory as Atomic<u32>");                 \
    return update(detail::Update::kind, value, where);                                             \
  }

  /// Writes the value, and gives the old one.
  CUBE_DETAIL_UPDATE(swap, swap)
  /// Adds, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_add, add)
  /// Subtracts, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_sub, sub)
  /// Keeps the lesser, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_min, min)
  /// Keeps the greater, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_max, max)
  /// Applies `&`, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_and, bit_and)
  /// Applies a bitwise or, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_or, bit_or)
  /// Applies `^`, and gives the old value.
  CUBE_DETAIL_UPDATE(fetch_xor, bit_xor)
#undef CUBE_DETAIL_UPDATE

private:
  template <class X>
  Var<T> update(detail::Update kind, const X& value, Where where) const {
    return Var<T>(detail::builder::atomic(kind, place_, detail::operand(value), {}, where));
  }

  detail::Slot place_;
};

} // namespace cube
