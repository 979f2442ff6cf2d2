#pragma once

#include <cube/dsl/atomic.hpp>
#include <cube/dsl/enum.hpp>
#include <cube/dsl/struct.hpp>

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

/// How memory holds a `T`: as so many `lanes` of a `Scalar`, reached through a `Place`.
template <class T>
struct Stored {
  static_assert(Element<T>,
                "memory holds a scalar element type, a Vector or an Atomic of one, or a "
                "struct whose members CUBE_MEMBERS declares");
  static_assert(!std::is_same_v<Lane<T>, usize>,
                "usize has no fixed size, so memory cannot hold it; use u32 or u64");
  static_assert(!std::is_same_v<Lane<T>, e2m1>,
                "an e2m1 is half a byte; keep pairs of them as e2m1x2");
  using Scalar = Lane<T>;
  using Place = Var<T>;
  /// The same with any number of lanes.
  using Widened = Vector<Scalar>;
  static constexpr DType dtype = dtype_of<T>;
  static constexpr u32 lanes = 1;
  static constexpr bool has_width = is_vector<T>;

  static Place& at(Slot element, Where where) { return place<Place>(element, where); }
};

template <class T>
struct Stored<Atomic<T>> : Stored<T> {
  static_assert(Element<T>, "an Atomic holds a number or a Vector; view a struct's or a complex "
                            "number's memory with as<Atomic<f32>>()");
  using Place = Atomic<T>;
  using Widened = Atomic<Vector<Lane<T>>>;

  static Place& at(Slot element, Where where) { return place<Place>(element, where); }
};

template <Compound S>
struct Stored<S> {
  static_assert(sizeof(S) <= max_vector_width,
                "a struct in memory has at most 256 bytes; split it");
  using Scalar = S;
  using Place = Var<S>;
  static constexpr DType dtype = DType::u8;
  static constexpr u32 lanes = sizeof(S);
  static constexpr bool has_width = false;

  static Place& at(Slot element, Where where) {
    return place_of<S>(
        [&](std::size_t offset, DType type) { return builder::member(element, offset, type); },
        where);
  }
};

} // namespace detail

/// A view of consecutive elements in memory. Under `launch`, a read out of bounds gives zero and a
/// write does nothing. Copies name the same memory.
template <class T>
class Slice {
  using Value = std::remove_const_t<T>;
  using Where = detail::Where;
  using Stored = detail::Stored<Value>;
  static_assert(Stored::lanes > 0);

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
  LikeThis<typename Stored::Place>& operator[](detail::Index index) const {
    return Stored::at(detail::builder::element(slots_, index.value, index.where), index.where);
  }

  /// The number of elements; of vectors, if the elements are vectors.
  [[nodiscard]] Var<usize> len(Where where = Where::current()) const {
    return Var<usize>(
        detail::builder::variable(DType::usize, {.slot = slots_.length, .number = {}}, where));
  }

  /// Lanes in one element.
  [[nodiscard]] u32 width(Where where = Where::current()) const {
    return detail::builder::width(slots_.memory, where) / Stored::lanes;
  }

  /// The elements from `begin` up to `end`, as far as this slice has them.
  [[nodiscard]] Slice slice(detail::Index begin, detail::Index end) const {
    return Slice(detail::builder::subslice(slots_, begin.value, end.value, begin.where));
  }

  /// The `count` elements from `begin` on; none, unless this slice has them all. Unlike `slice`, it
  /// costs nothing without guards.
  [[nodiscard]] Slice window(detail::Index begin, detail::Count count) const {
    return Slice(detail::builder::window(slots_, begin.value, count.value, begin.where));
  }

  /// The same bytes as scalars, atomics or structs `U`. Bytes that fill no element are left out.
  template <class U>
  [[nodiscard]] Slice<LikeThis<U>> as(Where where = Where::current()) const {
    return Slice<LikeThis<U>>(detail::builder::reinterpret(slots_, detail::Stored<U>::dtype,
                                                           detail::Stored<U>::lanes, where));
  }

  /// The same bytes as vectors of `width` lanes of `U`, which may be atomic.
  template <class U, class Wide = LikeThis<typename detail::Stored<U>::Widened>>
  [[nodiscard]] Slice<Wide> as(detail::Count width, Where where = Where::current()) const {
    return Slice<Wide>(
        detail::builder::reinterpret(slots_, detail::Stored<U>::dtype, width.value, where));
  }

  /// The same elements, read-only.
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
      : Slice<T>(detail::builder::array(detail::Stored<T>::dtype, length.value,
                                        detail::Stored<T>::lanes, where)) {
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

/// Memory of one cube, with a comptime length and unspecified first contents. Copies name the same
/// memory. Allocations that a barrier separates share their bytes.
template <class T>
class Shared : public Slice<T> {
  using Where = detail::Where;

public:
  explicit Shared(detail::Count length, Where where = Where::current())
      : Slice<T>(detail::builder::shared(detail::Stored<T>::dtype, length.value,
                                         detail::Stored<T>::lanes, where)) {
    static_assert(!detail::Stored<T>::has_width,
                  "a Shared of vectors needs a width: Shared<Vector<T>> s(n, width)");
  }
  Shared(detail::Count length, detail::Count width, Where where = Where::current())
      : Slice<T>(
            detail::builder::shared(detail::Stored<T>::dtype, length.value, width.value, where)) {
    static_assert(detail::Stored<T>::has_width,
                  "only vectors have a width: Shared<Vector<T>> s(n, width); for two axes, write "
                  "Shared2D<T> s(rows, columns)");
  }
};

/// `Shared` with two axes. Its rows lie one after the other.
template <class T>
class Shared2D {
  using Count = detail::Count;
  using Where = detail::Where;

public:
  Shared2D(Count rows, Count columns, Where where = Where::current())
      : rows_(rows.value), columns_(columns.value), all_(count(where), where) {}
  Shared2D(Count rows, Count columns, Count width, Where where = Where::current())
      : rows_(rows.value), columns_(columns.value), all_(count(where), width, where) {}

  /// A row. One past the last has no elements.
  Slice<T> operator[](detail::Index row) const {
    return Slice<T>(detail::builder::row(slots_of(all_), row.value, rows(), columns(), row.where));
  }

  /// The number of rows.
  [[nodiscard]] u32 rows() const { return static_cast<u32>(rows_); }
  /// The number of columns.
  [[nodiscard]] u32 columns() const { return static_cast<u32>(columns_); }
  /// All rows as one slice.
  [[nodiscard]] Slice<T> flat(Where where = Where::current()) const { return {all_, where}; }

private:
  [[nodiscard]] i64 count(Where where) const {
    if (std::min(rows_, columns_) >= 0 && std::max(rows_, columns_) <= INT32_MAX)
      return rows_ * columns_;
    detail::builder::refuse("a Shared2D cannot have " + std::to_string(rows_) + " rows of " +
                                std::to_string(columns_) + " columns",
                            where);
  }

  i64 rows_;
  i64 columns_;
  Shared<T> all_;
};

} // namespace cube
