#pragma once

// A compound is a value of several scalars, such as a struct. Its `Var` holds a `Var` for each
// scalar, so the builder and the IR know nothing of it. A scalar is named by its offset in the
// host's type.

#include <cube/dsl/convert.hpp>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace cube {
namespace detail {

/// Specialized for each kind of compound. `for_each(fn)` calls `fn(std::type_identity<Part>(),
/// offset)` for each part. The `Var` has a friend `for_each_part` that gives the parts' `Var`s.
template <class T>
struct Parts;

template <class T>
concept Compound = requires { sizeof(Parts<T>); };

/// Calls `fn(std::type_identity<Scalar>(), offset)` for each scalar in a `T`.
template <class T, class Fn>
void for_each_scalar(const Fn& fn, std::size_t offset = 0) {
  if constexpr (Compound<T>) {
    Parts<T>::for_each([&]<class Part>(std::type_identity<Part>, std::size_t at) {
      for_each_scalar<Part>(fn, offset + at);
    });
  } else {
    static_assert(Element<T> && !is_vector<T>,
                  "a member is a scalar, an enum, an array, a complex number or a struct");
    fn(std::type_identity<T>(), offset);
  }
}

/// The scalar that lies `offset` bytes into a host value.
template <class Scalar, class T>
Scalar scalar_in(const T& value, std::size_t offset) {
  std::array<std::byte, sizeof(Scalar)> bytes{};
  const void* start = &value;
  std::memcpy(bytes.data(), static_cast<const std::byte*>(start) + offset, bytes.size());
  return std::bit_cast<Scalar>(bytes);
}

/// Says what each scalar of a new compound is. It must not outlive `make`.
class Maker {
public:
  /// `make(offset, type)` gives the slot that the scalar's `Var` takes.
  template <std::invocable<std::size_t, DType> Make>
  explicit Maker(const Make& make)
      : make_(&make), call_([](const void* closure, std::size_t offset, DType type) {
          return (*static_cast<const Make*>(closure))(offset, type);
        }) {}

  /// The part that starts at `offset`.
  template <class T>
  [[nodiscard]] Var<T> part(std::size_t offset = 0) const {
    if constexpr (Compound<T>) {
      Maker inner = *this;
      inner.start_ += offset;
      return Var<T>(inner);
    } else {
      return Var<T>(call_(make_, start_ + offset, dtype_of<T>));
    }
  }

private:
  const void* make_;
  Slot (*call_)(const void*, std::size_t, DType);
  std::size_t start_ = 0;
};

/// The slots of a traced value's scalars.
class Scalars {
public:
  struct Scalar {
    std::size_t offset;
    Slot slot;
    DType type;
  };

  template <class T>
  explicit Scalars(const Var<T>& value) {
    add(value, 0);
    std::sort(all.begin(), all.end(), [](auto a, auto b) { return a.offset < b.offset; });
  }

  [[nodiscard]] Operand at(std::size_t offset) const {
    const auto is_before = [&](const Scalar& scalar) { return scalar.offset < offset; };
    return {
        Operand::Form::traced, std::partition_point(all.begin(), all.end(), is_before)->slot, {}};
  }

  std::vector<Scalar> all;

private:
  template <class T>
  void add(const Var<T>& value, std::size_t offset) {
    if constexpr (Compound<T>) {
      for_each_part(value, [&](const auto& part, std::size_t at) { this->add(part, offset + at); });
    } else {
      all.push_back({offset, slot_of(value), dtype_of<T>});
    }
  }
};

/// `place` for a value whose scalars `make` gives.
template <class T, class Make>
Var<T>& place_of(const Make& make, Where where) {
  return *new (builder::allocate(sizeof(Var<T>), where)) Var<T>(Maker(make).part<T>());
}

/// The `Var` of an array of `N` elements.
template <class T, std::size_t N, class Indices = std::make_index_sequence<N>>
class Elements;

template <class T, std::size_t N, std::size_t... I>
class Elements<T, N, std::index_sequence<I...>> {
  template <std::size_t>
  using Each = Var<T>;

public:
  Elements() = default;
  Elements(const Each<I>&... values) : elements_{values...} {}
  Elements(const std::array<T, N>& values) : elements_{Var<T>(values[I])...} {}
  // NOLINTNEXTLINE(*-avoid-c-arrays): users' structs have them
  Elements(const T (&values)[N]) : elements_{Var<T>(values[I])...} {}
  explicit Elements(const Maker& make) : elements_{make.part<T>(I * sizeof(T))...} {}

  [[nodiscard]] static constexpr std::size_t size() { return N; }
  [[nodiscard]] auto begin() { return elements_.begin(); }
  [[nodiscard]] auto end() { return elements_.end(); }
  [[nodiscard]] auto begin() const { return elements_.begin(); }
  [[nodiscard]] auto end() const { return elements_.end(); }

  /// An element. A traced index past the end reads as zero and ignores what is assigned.
  Var<T>& operator[](Index index) { return element(*this, index); }
  const Var<T>& operator[](Index index) const { return element(*this, index); }

private:
  template <class Fn>
  friend void for_each_part(const Elements& array, const Fn& fn) {
    for (std::size_t i = 0; i < N; ++i) fn(array.elements_.at(i), i * sizeof(T));
  }

  template <class Self>
  static auto element(Self& self, const Index& index) -> decltype(self.elements_[0]) {
    if (index.value.form == Operand::Form::number) {
      if (index.value.number.bits < N) return self.elements_.at(index.value.number.bits);
      builder::refuse("an array of " + std::to_string(N) + " has no element " +
                          to_string(index.value.number),
                      index.where);
    }
    const std::array each{Scalars(self.elements_[I])...};
    const auto choose = [&](std::size_t offset, DType /*type*/) {
      return builder::choice(std::array{each[I].at(offset).slot...}, index.value, sizeof(T),
                             index.where);
    };
    return place_of<T>(choose, index.where);
  }

  std::array<Var<T>, N> elements_;
};

template <class T, std::size_t N>
struct Parts<std::array<T, N>> {
  static void for_each(const auto& fn) {
    for (std::size_t i = 0; i < N; ++i) fn(std::type_identity<T>(), i * sizeof(T));
  }
};

template <class T, std::size_t N>
struct Parts<T[N]> : Parts<std::array<T, N>> {}; // NOLINT(*-avoid-c-arrays)

/// `Parts` of a type that has the bytes of a `Held`.
template <class Held>
struct PartsAs {
  static void for_each(const auto& fn) { fn(std::type_identity<Held>(), std::size_t{0}); }
};

/// The `Var` of such a type.
template <class T, class Held>
class HeldAs {
public:
  HeldAs() = default;
  HeldAs(const T& value) : held_(std::bit_cast<Held>(value)) {}
  explicit HeldAs(const Maker& make) : held_(make.part<Held>()) {}

protected:
  Var<Held> held_;

private:
  template <class Fn>
  friend void for_each_part(const HeldAs& value, const Fn& fn) {
    fn(value.held_, std::size_t{0});
  }
};

} // namespace detail

/// An array on the device, with value semantics.
template <class T, std::size_t N>
class Var<std::array<T, N>> : public detail::Elements<T, N> {
public:
  using detail::Elements<T, N>::Elements;
};

template <class T, std::size_t N>
class Var<T[N]> : public detail::Elements<T, N> { // NOLINT(*-avoid-c-arrays)
public:
  using detail::Elements<T, N>::Elements;
};

/// `select` of whole structs, arrays, enums, complex numbers or variants.
template <detail::Compound T, detail::Numeric C>
Var<T> select(const C& condition, const Var<T>& a, const std::type_identity_t<Var<T>>& b,
              detail::Where where = detail::Where::current()) {
  using namespace detail;
  static_assert(!is_vector<ElementOf<C>>, "this condition is a scalar; use all(v) or any(v)");
  const Var<bool> takes_first = cast<bool>(condition, where);
  const Scalars first(a);
  const Scalars second(b);
  const auto pick = [&](std::size_t offset, DType type) {
    return builder::select(type, operand(takes_first), first.at(offset), second.at(offset), where);
  };
  return Maker(pick).part<T>();
}

template <detail::Compound T, detail::Numeric C>
Var<T> select(const C& condition, const T& a, const Var<T>& b,
              detail::Where where = detail::Where::current()) {
  return select<T>(condition, Var<T>(a), b, where);
}

} // namespace cube
