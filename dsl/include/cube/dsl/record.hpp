#pragma once

// Users' structs as traced values and as elements of memory.

#include <cube/dsl/var.hpp>

#include <boost/hana/accessors.hpp>
#include <boost/hana/at.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/define_struct.hpp>
#include <boost/hana/length.hpp>
#include <boost/hana/second.hpp>

#include <tuple>

namespace cube {

/// A plain struct of scalar elements and other records, whose members Boost.Hana knows:
///
///     struct Particle { BOOST_HANA_DEFINE_STRUCT(Particle, (f32, x), (u32, id)); };
template <class S>
concept Record = boost::hana::Struct<S>::value && std::is_trivially_copyable_v<S> &&
                 std::is_default_constructible_v<S>;

namespace detail {

template <class S>
inline constexpr std::size_t member_count =
    decltype(boost::hana::length(boost::hana::accessors<S>()))::value;

template <std::size_t I, class S>
decltype(auto) member_at(S& object) {
  return boost::hana::second(
      boost::hana::at_c<I>(boost::hana::accessors<std::remove_const_t<S>>()))(object);
}

template <std::size_t I, class S>
using MemberType = std::remove_cvref_t<decltype(member_at<I>(std::declval<S&>()))>;

template <class S>
inline const S sample{};

template <class S, class M>
std::size_t offset_in(const M& member_of_sample) {
  return std::bit_cast<std::uintptr_t>(&member_of_sample) -
         std::bit_cast<std::uintptr_t>(&sample<S>);
}

/// A place within an element of memory.
struct Field {
  Slot element;
  std::size_t offset = 0;
};

template <class S, class Indices = std::make_index_sequence<member_count<S>>>
class Members;

template <class S, std::size_t... I>
class Members<S, std::index_sequence<I...>> {
public:
  Members() = default;
  Members(const S& value) : members_(member_at<I>(value)...) {}
  explicit Members(Field place) : members_(place_of<I>(place)...) {}

  /// The member that `&S::name` points to.
  template <class M>
  Var<M>& operator[](M S::* member) {
    return *find<Var<M>>(members_, member);
  }
  template <class M>
  const Var<M>& operator[](M S::* member) const {
    return *find<const Var<M>>(members_, member);
  }

private:
  friend auto& members_of(Members& record) { return record.members_; }

  template <std::size_t J>
  static auto place_of(Field whole) {
    const Field part{whole.element, whole.offset + offset_in<S>(member_at<J>(sample<S>))};
    if constexpr (Record<MemberType<J, S>>) {
      return part;
    } else {
      static_assert(Element<MemberType<J, S>> && !std::is_same_v<MemberType<J, S>, usize>,
                    "a struct in memory holds scalar elements, other than usize, and such structs");
      return builder::member(part.element, part.offset, dtype_of<MemberType<J, S>>);
    }
  }

  template <class Found, class Tuple, class M>
  static Found* find(Tuple& members, M S::* member) {
    Found* found = nullptr;
    const auto consider = [&](auto& var, const auto& in_sample) {
      if constexpr (std::is_same_v<decltype(&var), Found*>) {
        if (&in_sample == &(sample<S>.*member)) found = &var;
      }
    };
    (consider(std::get<I>(members), member_at<I>(sample<S>)), ...);
    if (found == nullptr)
      builder::refuse("this member is not among those given to Boost.Hana", Where());
    return found;
  }

  std::tuple<Var<MemberType<I, S>>...> members_;
};

} // namespace detail

/// A struct on the device. `v[&S::x]` is its member `x`.
template <Record S>
class Var<S> : public detail::Members<S> {
public:
  using detail::Members<S>::Members;
};

} // namespace cube
