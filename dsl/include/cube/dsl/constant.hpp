#pragma once

#include <cube/dsl/slice.hpp>

#include <string>

namespace cube {

/// A table in constant memory. Its host values are read while tracing, and are part of the code.
template <class T>
class Constant : public Slice<const T> {
  static_assert(!is_vector<T>, "a Constant holds scalars; view them as vectors with as<T>(width)");
  using Where = detail::Where;

public:
  template <class R>
    requires std::same_as<std::iter_value_t<decltype(std::begin(std::declval<const R&>()))>, T>
  explicit Constant(const R& values, Where where = Where::current())
      : Slice<const T>(table_of(values, where)) {}
  Constant(std::initializer_list<T> values, Where where = Where::current())
      : Slice<const T>(table_of(values, where)) {}

private:
  /// A struct's padding becomes zeros, so that equal tables have equal bytes.
  template <class R>
  static detail::SliceSlots table_of(const R& values, Where where) {
    using namespace detail;
    std::string bytes;
    for (const T& value : values) {
      if (bytes.size() > most_constant_bytes) break;
      const std::size_t start = bytes.size();
      bytes.resize(start + sizeof(T));
      for_each_scalar<T>([&]<class Scalar>(std::type_identity<Scalar>, std::size_t offset) {
        const auto scalar = scalar_in<Scalar>(value, offset);
        std::memcpy(&bytes[start + offset], &scalar, sizeof scalar);
      });
    }
    return builder::table(Stored<T>::dtype, Stored<T>::lanes, bytes, where);
  }
};

template <class R, class T = std::iter_value_t<decltype(std::begin(std::declval<const R&>()))>>
Constant(const R&) -> Constant<T>;

} // namespace cube
