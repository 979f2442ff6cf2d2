#pragma once

#include <cube/ir/number.hpp>
#include <cube/runtime/buffer.hpp>
#include <cube/runtime/members.hpp>

#include <boost/hana/accessors.hpp>
#include <boost/hana/concept/struct.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/second.hpp>

#include <array>
#include <span>
#include <tuple>
#include <variant>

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
  /// For im2col, across and down: the margins of the places that a copy goes through, and its
  /// steps, which are otherwise 0.
  std::array<i32, 2> lower = {};
  std::array<i32, 2> upper = {};
  std::array<u32, 2> steps = {};

  [[nodiscard]] bool is_im2col() const { return steps[0] != 0; }
  /// Of a copy's corner.
  [[nodiscard]] u32 coordinates() const { return rank + (is_im2col() ? 2 : 0); }
};

/// A number that no other call has given.
CUBE_API u64 fresh_id();

/// Hidden, so that each shared library has its own: two may use one name for different things.
template <class T>
[[gnu::visibility("hidden")]] u64 id_of() {
  static const u64 id = fresh_id();
  return id;
}

/// Ranges that hold nothing but their elements.
template <class T>
inline constexpr bool is_plain_range = std::is_array_v<T>;
template <class T, std::size_t Size>
inline constexpr bool is_plain_range<std::array<T, Size>> = true;
template <class T, std::size_t Size>
inline constexpr bool is_plain_range<std::span<T, Size>> = true;
template <class T>
inline constexpr bool is_plain_range<std::vector<T>> = true;
template <class T>
inline constexpr bool is_plain_range<std::initializer_list<T>> = true;
template <class T>
inline constexpr bool is_plain_range<std::basic_string<T>> = true;
template <class T>
inline constexpr bool is_plain_range<std::basic_string_view<T>> = true;

template <class T, template <class...> class Template>
inline constexpr bool is_instance = false;
template <class... Ts, template <class...> class Template>
inline constexpr bool is_instance<Template<Ts...>, Template> = true;

/// A value that is all in its bytes. With a pointer in it, it would have a pointer's alignment, or
/// be packed.
template <class T>
concept PlainBytes = std::has_unique_object_representations_v<T> &&
                     (sizeof(T) < sizeof(void*) || (alignof(T) > 1 && alignof(T) < alignof(void*)));

template <class T>
concept DataPointer = std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>;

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

  /// Makes `value` part of what the kernel is specialized on. If not all of it can be read, as with
  /// private members or a pointer in a struct, each launch runs the kernel's C++ to compare.
  template <class T>
  void comptime(const T& value) {
    static_assert(!detail::DataPointer<T>,
                  "what a comptime pointer points to could change unseen; pass the values, as a "
                  "std::span or a std::string_view");
    add_value(value);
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

  template <class T>
  void add_value(const T& value) {
    const auto add_all = [this](const auto&... parts) { (this->add_value(parts), ...); };
    if constexpr (detail::DataPointer<T>) {
      add_unknown(/*is_local=*/true);
    } else if constexpr (std::is_pointer_v<T> || std::is_member_function_pointer_v<T>) {
      add_function(static_cast<const void*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, long double>) {
      const auto most = static_cast<double>(value);
      add_all(most, static_cast<double>(value - most));
    } else if constexpr (std::is_scalar_v<T> || Element<T>) {
      add_key(std::addressof(value), sizeof value);
    } else if constexpr (detail::is_optional<T>) {
      add_value(value.has_value());
      if (value) add_value(*value);
    } else if constexpr (detail::is_instance<T, std::variant>) {
      add_value(value.index());
      std::visit(add_all, value);
    } else if constexpr (detail::is_instance<T, std::tuple> || detail::is_instance<T, std::pair>) {
      std::apply(add_all, value);
    } else if constexpr (detail::is_plain_range<T>) {
      add_range(value);
    } else if constexpr (std::is_empty_v<T>) {
      return;
    } else {
      add_class(value, add_all);
    }
  }

  template <class T>
  void add_range(const T& range) {
    add_value(std::distance(std::begin(range), std::end(range)));
    for (const std::iter_value_t<decltype(std::begin(range))>& item : range) add_value(item);
  }

  template <class T, class AddAll>
  void add_class(const T& value, AddAll add_all) {
    if constexpr (detail::PlainBytes<T>) {
      add_key(std::addressof(value), sizeof value);
    } else if constexpr (detail::reachable_members<T>() != 0) {
      detail::with_members(value, add_all);
    } else if constexpr (requires { std::begin(value) != std::end(value); }) {
      add_range(value);
      add_unknown(/*is_local=*/false);
    } else if constexpr (boost::hana::Struct<T>::value) {
      boost::hana::for_each(boost::hana::accessors<T>(),
                            [&](auto member) { add_all(boost::hana::second(member)(value)); });
      add_unknown(/*is_local=*/false);
    } else if constexpr (std::has_unique_object_representations_v<T>) {
      add_key(std::addressof(value), sizeof value);
      add_unknown(/*is_local=*/false);
    } else {
      add_unknown(/*is_local=*/true);
    }
  }

  /// Notes that the key may lack a part of a value; with `is_local`, that it certainly does.
  void add_unknown(bool is_local);
  void add_function(const void* pointer, std::size_t bytes);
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
