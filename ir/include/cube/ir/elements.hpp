#pragma once

#include <cube/ir/error.hpp>
#include <cube/ir/narrow_float.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace cube {

/// A signed integer of 8 bits.
using i8 = std::int8_t;
/// A signed integer of 16 bits.
using i16 = std::int16_t;
/// A signed integer of 32 bits.
using i32 = std::int32_t;
/// A signed integer of 64 bits.
using i64 = std::int64_t;
/// An unsigned integer of 8 bits.
using u8 = std::uint8_t;
/// An unsigned integer of 16 bits.
using u16 = std::uint16_t;
/// An unsigned integer of 32 bits.
using u32 = std::uint32_t;
/// An unsigned integer of 64 bits.
using u64 = std::uint64_t;
/// IEEE's binary32.
using f32 = float;
/// IEEE's binary64.
using f64 = double;

/// The type of indices and lengths. It computes as a `std::size_t` of 64 bits.
class usize {
public:
  constexpr usize() = default;
  template <std::integral T>
  constexpr usize(T value) : value_(static_cast<std::size_t>(value)) {}
  /// Its value on the host.
  constexpr operator std::size_t() const { return value_; }

private:
  std::size_t value_ = 0;
};

/// An element of several lanes of `T`. The width is a comptime value, not a part of the type.
template <class T>
struct Vector;

/// An element that units may update at the same time.
template <class T>
class Atomic;

// g++ takes the enumerators for declarations that hide the types.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
// clang-format off
/// Names an element at run time.
enum class DType : u32 {
  boolean, i8, i16, i32, i64, u8, u16, u32, u64, usize, f16, bf16, f32, f64,
  e4m3, e5m2, e2m1, ue8m0, e2m1x2, e2m3, e3m2,
};
// clang-format on
#pragma GCC diagnostic pop

namespace detail {

/// A small float is only stored and converted. A packed one is only stored.
enum class Kind : u8 { boolean, signed_integer, unsigned_integer, real, small_float, packed };

struct DTypeInfo {
  std::string_view name;
  Kind kind;
  unsigned bits;
};

constexpr DTypeInfo info(DType type) {
  switch (type) {
  case DType::boolean: return {"bool", Kind::boolean, 8};
  case DType::i8: return {"i8", Kind::signed_integer, 8};
  case DType::i16: return {"i16", Kind::signed_integer, 16};
  case DType::i32: return {"i32", Kind::signed_integer, 32};
  case DType::i64: return {"i64", Kind::signed_integer, 64};
  case DType::u8: return {"u8", Kind::unsigned_integer, 8};
  case DType::u16: return {"u16", Kind::unsigned_integer, 16};
  case DType::u32: return {"u32", Kind::unsigned_integer, 32};
  case DType::u64: return {"u64", Kind::unsigned_integer, 64};
  case DType::usize: return {"usize", Kind::unsigned_integer, 64};
  case DType::f16: return {"f16", Kind::real, 16};
  case DType::bf16: return {"bf16", Kind::real, 16};
  case DType::f32: return {"f32", Kind::real, 32};
  case DType::f64: return {"f64", Kind::real, 64};
  case DType::e4m3: return {"e4m3", Kind::small_float, 8};
  case DType::e5m2: return {"e5m2", Kind::small_float, 8};
  case DType::e2m1: return {"e2m1", Kind::small_float, 8};
  case DType::ue8m0: return {"ue8m0", Kind::small_float, 8};
  case DType::e2m1x2: return {"e2m1x2", Kind::packed, 8};
  case DType::e2m3: return {"e2m3", Kind::small_float, 8};
  case DType::e3m2: return {"e3m2", Kind::small_float, 8};
  }
  throw Error("this number is not a DType");
}

constexpr bool is_real(DType type) { return info(type).kind == Kind::real; }
constexpr bool is_signed(DType type) { return info(type).kind == Kind::signed_integer; }
constexpr bool is_integer(DType type) {
  return is_signed(type) || info(type).kind == Kind::unsigned_integer;
}
constexpr bool is_small_float(DType type) { return info(type).kind == Kind::small_float; }

/// Whether `to` holds every value of `from`.
constexpr bool widens(DType from, DType to) {
  if (from == to) return true;
  if (from == DType::boolean) return is_integer(to);
  if (from == DType::usize) return to == DType::u64;
  if (is_small_float(from)) return is_real(to) && (from != DType::ue8m0 || to != DType::f16);
  if (is_real(from) ? !is_real(to) : !is_integer(from) || !is_integer(to)) return false;
  if (is_signed(from) && !is_signed(to)) return false;
  return info(from).bits < info(to).bits;
}

template <class T>
struct Describe;

template <DType D>
struct DescribeAs {
  static constexpr DType dtype = D;
};

// clang-format off
template <> struct Describe<bool> : DescribeAs<DType::boolean> {};
template <> struct Describe<i8> : DescribeAs<DType::i8> {};
template <> struct Describe<i16> : DescribeAs<DType::i16> {};
template <> struct Describe<i32> : DescribeAs<DType::i32> {};
template <> struct Describe<i64> : DescribeAs<DType::i64> {};
template <> struct Describe<u8> : DescribeAs<DType::u8> {};
template <> struct Describe<u16> : DescribeAs<DType::u16> {};
template <> struct Describe<u32> : DescribeAs<DType::u32> {};
template <> struct Describe<u64> : DescribeAs<DType::u64> {};
template <> struct Describe<usize> : DescribeAs<DType::usize> {};
template <> struct Describe<f16> : DescribeAs<DType::f16> {};
template <> struct Describe<bf16> : DescribeAs<DType::bf16> {};
template <> struct Describe<f32> : DescribeAs<DType::f32> {};
template <> struct Describe<f64> : DescribeAs<DType::f64> {};
template <> struct Describe<e4m3> : DescribeAs<DType::e4m3> {};
template <> struct Describe<e5m2> : DescribeAs<DType::e5m2> {};
template <> struct Describe<e2m1> : DescribeAs<DType::e2m1> {};
template <> struct Describe<ue8m0> : DescribeAs<DType::ue8m0> {};
template <> struct Describe<e2m1x2> : DescribeAs<DType::e2m1x2> {};
template <> struct Describe<e2m3> : DescribeAs<DType::e2m3> {};
template <> struct Describe<e3m2> : DescribeAs<DType::e3m2> {};

template <class T> struct LaneOf { using type = T; };
template <class T> struct LaneOf<Vector<T>> { using type = T; };
// clang-format on

} // namespace detail

/// The type of one lane: `T` for both `T` and `Vector<T>`.
template <class T>
using Lane = typename detail::LaneOf<std::remove_cv_t<T>>::type;

/// Whether `T` is a `Vector`.
template <class T>
inline constexpr bool is_vector = !std::is_same_v<Lane<T>, std::remove_cv_t<T>>;

/// A type that a kernel can compute with: a scalar, or a `Vector` of one.
template <class T>
concept Element = requires { detail::Describe<Lane<T>>::dtype; };

/// The `DType` of `T`'s lanes.
template <Element T>
inline constexpr DType dtype_of = detail::Describe<Lane<T>>::dtype;

/// As in the source, such as `f32`.
constexpr std::string_view name_of(DType type) { return detail::info(type).name; }

/// Bytes in one lane.
constexpr std::size_t size_of(DType type) { return detail::info(type).bits / 8; }

/// Calls `fn` with the one of `Ts` that `type` names: as `fn(T{})`, or else as
/// `fn.operator()<T>()`.
template <class T, class... Ts, class Fn>
decltype(auto) dispatch(DType type, Fn&& fn) {
  if (type == dtype_of<T>) {
    if constexpr (std::is_invocable_v<Fn&, T>) {
      return fn(T{});
    } else {
      return fn.template operator()<T>();
    }
  }
  if constexpr (sizeof...(Ts) > 0) {
    if (((type == dtype_of<Ts>) || ...)) return dispatch<Ts...>(type, fn);
  }
  std::string known(name_of(dtype_of<T>));
  ((known += ", ", known += name_of(dtype_of<Ts>)), ...);
  throw Error("the type " + std::string(name_of(type)) +
              " is not among those handled here: " + known);
}

/// The most lanes that a vector can have.
inline constexpr u32 max_vector_width = 256;

} // namespace cube
