#pragma once

// The members of an aggregate, which C++20 does not list. They are counted by how many `{}` its
// braces take, and reached through a structured binding.

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

#define CUBE_DETAIL_MEMBER_LIMIT 33

namespace cube::detail {

/// Initializes a member of type `U`, if `Wanted<U>`.
template <template <class> class Wanted>
struct Initializer {
  template <class U>
    requires Wanted<U>::value
  operator U() const;
};

template <class T>
struct BaseOf {
  template <class U>
  using Test = std::bool_constant<std::is_base_of_v<U, T> && !std::is_same_v<U, T>>;
};

template <class U>
using IsUnion = std::is_union<U>;
template <class>
using IsAnything = std::true_type;

/// Whether the braces of `T` take `Count` times `{}`, and then these.
template <class T, std::size_t Count, class... Rest>
constexpr bool takes() {
#define CUBE_DETAIL_EMPTY(z, number, unused) {},
#define CUBE_DETAIL_TAKES(z, count, unused)                                                        \
  if constexpr (Count == (count))                                                                  \
    return requires { T{BOOST_PP_REPEAT_##z(count, CUBE_DETAIL_EMPTY, ) Rest()...}; };
  BOOST_PP_REPEAT(CUBE_DETAIL_MEMBER_LIMIT, CUBE_DETAIL_TAKES, )
#undef CUBE_DETAIL_TAKES
#undef CUBE_DETAIL_EMPTY
  return false;
}

template <class T, std::size_t Count = 0>
constexpr std::size_t count_members() {
  if constexpr (Count + 1 == CUBE_DETAIL_MEMBER_LIMIT || takes<T, Count, Initializer<IsUnion>>()) {
    return 0;
  } else if constexpr (takes<T, Count + 1>()) {
    return count_members<T, Count + 1>();
  } else {
    return takes<T, Count, Initializer<IsAnything>>() ? 0 : Count;
  }
}

/// The number of `T`'s members, or 0 if they cannot be reached.
template <class T>
constexpr std::size_t reachable_members() {
  if constexpr (!std::is_class_v<T> || !std::is_aggregate_v<T> ||
                requires { std::tuple_size<T>::value; }) {
    return 0;
  } else {
    if constexpr (takes<T, 0, Initializer<BaseOf<T>::template Test>>())
      return 0;
    else
      return count_members<T>();
  }
}

/// Calls `use` with all the members of `value`.
template <class T, class Use>
void with_members(const T& value, Use use) {
#define CUBE_DETAIL_BIND(z, count, unused)                                                         \
  if constexpr (reachable_members<T>() == (count)) {                                               \
    const auto& [BOOST_PP_ENUM_PARAMS_Z(z, count, member)] = value;                                \
    use(BOOST_PP_ENUM_PARAMS_Z(z, count, member));                                                 \
  }
  BOOST_PP_REPEAT_FROM_TO(1, CUBE_DETAIL_MEMBER_LIMIT, CUBE_DETAIL_BIND, )
#undef CUBE_DETAIL_BIND
}

} // namespace cube::detail

#undef CUBE_DETAIL_MEMBER_LIMIT
