#pragma once

#include <cube/dsl/var.hpp>

namespace cube {
namespace detail {

/// A comptime count or width of any integer type.
struct Count {
  template <Numeric X>
  constexpr Count(const X& count) {
    static_assert(HostNumber<X> && Integer<X>,
                  "a size or a width is a comptime integer; pass it as a Comptime parameter");
    if constexpr (HostNumber<X>) value = static_cast<i64>(host_value(count));
  }

  i64 value = 0;
};

} // namespace detail

/// A view of consecutive elements in memory. Under `launch`, a read out of bounds gives zero and a
/// write does nothing. Copies name the same memory.
template <class T>
class Slice {
  using Value = std::remove_const_t<T>;
  using Where = detail::Where;
  static_assert(Element<Value>, "a Slice holds a scalar element type or a Vector of one");
  static_assert(!std::is_same_v<Lane<T>, usize>,
                "usize has no fixed size, so memory cannot hold it; use u32 or u64");

  template <class U>
  using LikeThis = std::conditional_t<std::is_const_v<T>, const U, U>;

public:
  explicit Slice(const detail::SliceSlots& slots) : slots_(slots) {}
  Slice(const Slice& other, Where where = Where::current())
      : slots_(detail::builder::copy(other.slots_, where)) {}
  /// A read-only view of a writable slice.
  template <class U>
    requires(std::is_const_v<T> && std::is_same_v<U, Value>)
  Slice(const Slice<U>& other, Where where = Where::current())
      : slots_(detail::builder::copy(slots_of(other), where)) {}
  ~Slice() = default;

  Slice& operator=(Slice other) & {
    detail::builder::assign(slots_, other.slots_);
    return *this;
  }

  /// The element's place, which lasts as long as the block that it is named in.
  LikeThis<Var<Value>>& operator[](detail::Index index) const {
    return detail::place<Value>(detail::builder::element(slots_, index.value, index.where),
                                index.where);
  }

  /// The number of elements; of vectors, if the elements are vectors.
  [[nodiscard]] Var<usize> len(Where where = Where::current()) const {
    return {Var<usize>(slots_.length), where};
  }

  /// Lanes in one element.
  [[nodiscard]] u32 width(Where where = Where::current()) const {
    return detail::builder::width(slots_.memory, where);
  }

  /// The elements from `begin` up to `end`, as far as this slice has them.
  [[nodiscard]] Slice slice(detail::Index begin, detail::Index end) const {
    return Slice(detail::builder::subslice(slots_, begin.value, end.value, begin.where));
  }

  /// The same bytes as scalars `U`. Bytes that fill no element are left out.
  template <class U>
  [[nodiscard]] Slice<LikeThis<U>> as(Where where = Where::current()) const {
    return Slice<LikeThis<U>>(detail::builder::reinterpret(slots_, dtype_of<U>, 1, where));
  }

  /// The same bytes as vectors of `width` lanes of `U`.
  template <class U>
  [[nodiscard]] Slice<LikeThis<Vector<Lane<U>>>> as(detail::Count width,
                                                    Where where = Where::current()) const {
    return Slice<LikeThis<Vector<Lane<U>>>>(
        detail::builder::reinterpret(slots_, dtype_of<U>, width.value, where));
  }

  [[nodiscard]] Slice<const Value> as_const(Where where = Where::current()) const {
    return {*this, where};
  }

  /// The same elements without guards. An access out of bounds is then undefined.
  [[nodiscard]] Slice unchecked(Where where = Where::current()) const {
    return Slice(detail::builder::unchecked(slots_, where));
  }

private:
  friend const detail::SliceSlots& slots_of(const Slice& slice) { return slice.slots_; }

  detail::SliceSlots slots_;
};

/// Memory of one unit, with a comptime length and unspecified first contents. It stays in
/// registers if every index is known after unrolling. Copying an `Array` copies its elements;
/// converting it to a `Slice` does not.
template <class T>
class Array : public Slice<T> {
  using Where = detail::Where;

public:
  explicit Array(detail::Count length, Where where = Where::current())
      : Slice<T>(detail::builder::array(dtype_of<T>, length.value, 1, where)) {
    static_assert(!is_vector<T>, "an Array of vectors needs a width: Array<Vector<T>> a(n, width)");
  }
  Array(detail::Count length, detail::Count width, Where where = Where::current())
      : Slice<T>(detail::builder::array(dtype_of<T>, length.value, width.value, where)) {
    static_assert(is_vector<T>, "only vectors have a width: Array<Vector<T>> a(n, width)");
  }
  Array(const Array& other, Where where = Where::current())
      : Slice<T>(detail::builder::copy_array(slots_of(other), where)) {}
  ~Array() = default;

  Array& operator=(const Array& other) & {
    if (this != &other) detail::builder::assign_array(slots_of(*this), slots_of(other));
    return *this;
  }
};

} // namespace cube
