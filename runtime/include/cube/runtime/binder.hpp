#pragma once

#include <cube/ir/number.hpp>
#include <cube/runtime/buffer.hpp>

#include <boost/hana/accessors.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/second.hpp>

#include <array>
#include <mutex>
#include <tuple>

namespace cube {

/// How an argument of `launch` becomes a kernel parameter `P`. Specialize it to add a parameter
/// type, with two functions that name the same parts in the same order:
///
///     static void bind(Binder&, const Argument&);  // at each launch: binder.bind<Part>(...)
///     static P declare(const Argument&);           // while tracing: declare<Part>(...)
///
/// What `declare` reads from the argument itself, `bind` must pass to `binder.comptime`.
template <class P>
struct Parameter;

namespace detail {

struct Arguments;

/// What a device makes a tensor map of. The innermost axis comes first, and has no stride.
struct MappedTensor {
  static constexpr std::size_t max_rank = 5;

  u64 address;
  u32 element_bytes;
  u32 rank;
  std::array<u64, max_rank> shape;
  std::array<u64, max_rank - 1> stride_bytes;
  std::array<u32, max_rank> box;
};

/// A number that no other call has given.
CUBE_API u64 fresh_id();

template <class T>
u64 id_of() {
  static const u64 id = fresh_id();
  return id;
}

/// A number for each distinct value of a type that can only be compared.
template <class T>
u64 intern(const T& value) {
  static std::mutex mutex;
  static std::vector<T> seen;
  const std::scoped_lock lock(mutex);
  const auto found = std::find(seen.begin(), seen.end(), value);
  const auto number = static_cast<u64>(found - seen.begin());
  if (found == seen.end()) seen.push_back(value);
  return number;
}

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

} // namespace detail

/// Collects the arguments of one launch.
class CUBE_API Binder {
public:
  Binder();
  ~Binder();
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;

  /// Binds `argument` as a parameter of type `P`.
  template <class P, class Argument>
  void bind(const Argument& argument) {
    Parameter<P>::bind(*this, argument);
  }

  /// Makes `value` part of what the kernel is specialized on.
  template <class T>
  void comptime(const T& value) {
    if constexpr (std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>) {
      static_assert(sizeof(T) == 0, "what a comptime pointer points to could change unseen; pass "
                                    "the values, as a std::span or a std::string_view");
    } else if constexpr (std::is_pointer_v<T> || std::is_member_function_pointer_v<T>) {
      add_local_key(static_cast<const void*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, long double>) {
      comptime(static_cast<double>(value));
    } else if constexpr (std::is_scalar_v<T> || Element<T>) {
      add_key(std::addressof(value), sizeof value);
    } else if constexpr (detail::is_optional<T>) {
      comptime(value.has_value());
      if (value) comptime(*value);
    } else if constexpr (requires { std::begin(value) != std::end(value); }) {
      comptime(std::distance(std::begin(value), std::end(value)));
      for (const std::iter_value_t<decltype(std::begin(value))>& item : value) comptime(item);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      std::apply([this](const auto&... items) { (this->comptime(items), ...); }, value);
    } else if constexpr (boost::hana::Struct<T>::value) {
      boost::hana::for_each(boost::hana::accessors<T>(), [&](auto member) {
        this->comptime(boost::hana::second(member)(value));
      });
    } else if constexpr (std::is_empty_v<T>) {
      return;
    } else if constexpr (std::has_unique_object_representations_v<T>) {
      add_key(&value, sizeof value);
    } else {
      static_assert(std::equality_comparable<T>,
                    "launches cannot tell values of this comptime type apart; give it an "
                    "operator==, or define it with BOOST_HANA_DEFINE_STRUCT");
      const u64 number = detail::intern(value);
      add_local_key(&number, sizeof number);
    }
  }

  /// Makes a type part of what the kernel is specialized on. A `Parameter` that traces differently
  /// for different types of argument needs this.
  template <class T>
  void comptime_type() {
    const u64 number = detail::id_of<T>();
    add_local_key(&number, sizeof number);
  }

private:
  template <class P>
  friend struct Parameter;
  friend detail::Arguments& arguments_of(const Binder& binder) { return *binder.arguments_; }

  void add_key(const void* bytes, std::size_t count);
  /// For bytes that mean something else in another process.
  void add_local_key(const void* bytes, std::size_t count);
  void add_scalar(DType type, detail::Number value);
  void add_buffer(const detail::Memory& memory, DType type, u32 width, bool writable);
  void add_tensor_map(const detail::Memory& memory, const detail::MappedTensor& map, bool writable);
  /// Notes that a comptime argument does not fit its parameter.
  void add_misfit(DType type, detail::Number value);

  detail::Arguments* arguments_;
};

/// The traced parameter for an argument that was bound as a `P`.
template <class P, class Argument>
P declare(const Argument& argument) {
  return Parameter<P>::declare(argument);
}

} // namespace cube
