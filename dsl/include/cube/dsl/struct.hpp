#pragma once

// Users' structs as traced values and as elements of memory.

#include <cube/dsl/compound.hpp>

#include <boost/hana/accessors.hpp>
#include <boost/hana/at.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/define_struct.hpp>
#include <boost/hana/length.hpp>
#include <boost/hana/second.hpp>
#include <boost/preprocessor/punctuation/comma_if.hpp>
#include <boost/preprocessor/seq/for_each_i.hpp>
#include <boost/preprocessor/tuple/elem.hpp>
#include <boost/preprocessor/tuple/enum.hpp>
#include <boost/preprocessor/tuple/pop_back.hpp>
#include <boost/preprocessor/tuple/reverse.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include <tuple>

namespace cube {
namespace detail {

template <class S>
concept HasNamedMembers = requires { typename S::CubeMembers; };

} // namespace detail

/// A plain struct whose members `CUBE_MEMBERS` declares, or Boost.Hana knows.
template <class S>
concept Record = (detail::HasNamedMembers<S> || boost::hana::Struct<S>::value) &&
                 std::is_trivially_copyable_v<S> && std::is_default_constructible_v<S>;

namespace detail {

template <class S>
inline constexpr std::size_t member_count = [] {
  if constexpr (HasNamedMembers<S>) {
    return std::tuple_size_v<decltype(std::declval<const S&>().cube_members())>;
  } else {
    return decltype(boost::hana::length(boost::hana::accessors<S>()))::value;
  }
}();

template <std::size_t I, class S>
decltype(auto) member_at(const S& object) {
  if constexpr (HasNamedMembers<S>) {
    return std::get<I>(object.cube_members());
  } else {
    return boost::hana::second(boost::hana::at_c<I>(boost::hana::accessors<S>()))(object);
  }
}

template <std::size_t I, class S>
using MemberType = std::remove_cvref_t<decltype(member_at<I>(std::declval<const S&>()))>;

template <class S>
inline const S sample{};

template <class S, class M>
std::size_t offset_in(const M& member_of_sample) {
  return std::bit_cast<std::uintptr_t>(&member_of_sample) -
         std::bit_cast<std::uintptr_t>(&sample<S>);
}

template <std::size_t I, class S>
std::size_t member_offset() {
  return offset_in<S>(member_at<I>(sample<S>));
}

template <Record S>
struct Parts<S> {
  static void for_each(const auto& fn) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (fn(std::type_identity<MemberType<I, S>>(), member_offset<I, S>()), ...);
    }(std::make_index_sequence<member_count<S>>());
  }
};

template <std::size_t I, class T>
struct UnnamedMember {
  Var<T> value;
};

/// The members of a Hana struct. Unlike a tuple it is an aggregate, and so can take places without
/// reading them.
template <class S, std::size_t... I>
struct UnnamedMembers {
  [[nodiscard]] auto cube_members() const {
    return std::tie(static_cast<const UnnamedMember<I, MemberType<I, S>>&>(all).value...);
  }

  struct All : UnnamedMember<I, MemberType<I, S>>... {
  } all;
};

template <class S, std::size_t... I>
auto traced_members() {
  if constexpr (HasNamedMembers<S>) {
    return std::type_identity<typename S::CubeMembers>();
  } else {
    return std::type_identity<UnnamedMembers<S, I...>>();
  }
}

template <class S, class Indices = std::make_index_sequence<member_count<S>>>
class Members;

// The braces of `UnnamedMembers` are left out, so that one list suits both kinds of struct.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
template <class S, std::size_t... I>
class Members<S, std::index_sequence<I...>> : public decltype(traced_members<S, I...>())::type {
  using CubeBase = typename decltype(traced_members<S, I...>())::type;

public:
  Members() = default;
  Members(const Var<MemberType<I, S>>&... values) : CubeBase{values...} {}
  Members(const S& value) : CubeBase{Var<MemberType<I, S>>(member_at<I>(value))...} {}
  explicit Members(const Maker& make)
      : CubeBase{make.part<MemberType<I, S>>(member_offset<I, S>())...} {}

  /// The member that `&S::name` points to.
  template <class M>
  Var<M>& operator[](M S::* member) {
    return const_cast<Var<M>&>(std::as_const(*this)[member]); // NOLINT(*-const-cast)
  }
  template <class M>
  const Var<M>& operator[](M S::* member) const {
    const Var<M>* found = nullptr;
    for_each_part(*this, [&]<class Part>(const Var<Part>& part, std::size_t offset) {
      if constexpr (std::is_same_v<Part, M>) {
        if (offset == offset_in<S>(sample<S>.*member)) found = &part;
      }
    });
    if (found == nullptr) builder::refuse("this member is not in its struct's list", Where());
    return *found;
  }

private:
  template <class Fn>
  friend void for_each_part(const Members& record, const Fn& fn) {
    (fn(std::get<I>(record.cube_members()), member_offset<I, S>()), ...);
  }
};
#pragma GCC diagnostic pop

} // namespace detail

/// A struct on the device. It has a `Var` for each member, under that member's name.
template <Record S>
class Var<S> : public detail::Members<S> {
public:
  using detail::Members<S>::Members;
};

} // namespace cube

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define CUBE_DETAIL_TYPE_OF(member) BOOST_PP_TUPLE_ENUM(BOOST_PP_TUPLE_POP_BACK(member))
#define CUBE_DETAIL_NAME_OF(member) BOOST_PP_TUPLE_ELEM(0, BOOST_PP_TUPLE_REVERSE(member))
#define CUBE_DETAIL_DECLARE(r, As, i, member)                                                      \
  As<CUBE_DETAIL_TYPE_OF(member)> CUBE_DETAIL_NAME_OF(member);
#define CUBE_DETAIL_LIST(r, unused, i, member) BOOST_PP_COMMA_IF(i) cube_member_##i
// The binding does not compile if the struct has a further member, which kernels would not copy.
#define CUBE_DETAIL_MEMBERS(As, members)                                                           \
  BOOST_PP_SEQ_FOR_EACH_I(CUBE_DETAIL_DECLARE, As, members)                                        \
  [[nodiscard, maybe_unused]] auto cube_members() const {                                          \
    const auto& [BOOST_PP_SEQ_FOR_EACH_I(CUBE_DETAIL_LIST, , members)] = *this;                    \
    return ::std::tie(BOOST_PP_SEQ_FOR_EACH_I(CUBE_DETAIL_LIST, , members));                       \
  }

/// Declares the members of a struct, for the host and for its `Var`:
///
///     struct Particle { CUBE_MEMBERS((f32, mass), (f32[3], at), (u32, id)); };
#define CUBE_MEMBERS(...)                                                                          \
  CUBE_DETAIL_MEMBERS(::std::type_identity_t, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))               \
  struct CubeMembers {                                                                             \
    CUBE_DETAIL_MEMBERS(::cube::Var, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))                        \
  }
// NOLINTEND(bugprone-macro-parentheses)
