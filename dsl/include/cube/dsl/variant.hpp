#pragma once

// A tagged union, with one layout on the host and on every device: the alternative's number in a
// `u32`, and then its bytes, at the largest alignment of them all. A kernel keeps it as words.

#include <cube/dsl/compound.hpp>
#include <cube/dsl/control.hpp>

#include <variant>

namespace cube {
namespace detail {

template <class T, class... Ts>
concept OneOf = (std::is_same_v<T, Ts> + ...) == 1;

template <class T, class... Ts>
inline constexpr u32 place_among = [] {
  constexpr std::array is_it{std::is_same_v<T, Ts>...};
  return static_cast<u32>(std::find(is_it.begin(), is_it.end(), true) - is_it.begin());
}();

template <class... Ts>
inline constexpr std::size_t variant_start = std::max({sizeof(u32), alignof(Ts)...});

template <class... Ts>
using VariantWords = std::array<u32, (std::max({sizeof(Ts)...}) + 2 * variant_start<Ts...> - 1) /
                                         variant_start<Ts...> * variant_start<Ts...> / sizeof(u32)>;

/// Sets the bits of `scalar`, which are zero so far, in the words from `first` on.
CUBE_API void pack_scalar(Slot scalar, DType type, std::size_t byte, Var<u32>* first);
CUBE_API Slot unpack_scalar(DType type, std::size_t byte, const Var<u32>* first);

} // namespace detail

template <>
struct detail::Parts<std::monostate> {
  static void for_each(const auto& /*fn*/) {}
};

/// The alternative that holds nothing.
template <>
class Var<std::monostate> {
public:
  Var(std::monostate /*nothing*/ = {}) {}
  explicit Var(const detail::Maker& /*make*/) {}

private:
  friend void for_each_part(const Var& /*value*/, const auto& /*fn*/) {}
};

/// A value of one of the types `Ts`, for buffers and run-time parameters. It starts as the first,
/// with all bytes zero.
template <class... Ts>
class Variant {
  static constexpr std::size_t start = detail::variant_start<Ts...>;

public:
  Variant() = default;
  template <detail::OneOf<Ts...> T>
  Variant(const T& value) : words_{detail::place_among<T, Ts...>} {
    void* bytes = words_.data();
    detail::for_each_scalar<T>([&]<class Scalar>(std::type_identity<Scalar>, std::size_t offset) {
      const auto scalar = detail::scalar_in<Scalar>(value, offset);
      std::memcpy(static_cast<std::byte*>(bytes) + start + offset, &scalar, sizeof scalar);
    });
  }

  /// The number of the alternative that a variant holds.
  [[nodiscard]] u32 index() const { return words_[0]; }
  /// Whether it holds this alternative.
  template <detail::OneOf<Ts...> T>
  [[nodiscard]] bool holds() const {
    return index() == detail::place_among<T, Ts...>;
  }
  /// All zeros if it holds another type.
  template <detail::OneOf<Ts...> T>
  [[nodiscard]] T get() const {
    return detail::scalar_in<T>(holds<T>() ? words_ : decltype(words_){}, start);
  }

private:
  alignas(start) detail::VariantWords<Ts...> words_{};
};

template <class... Ts>
struct detail::Parts<Variant<Ts...>> : PartsAs<VariantWords<Ts...>> {};

/// A `Variant` on the device. To change it, assign a whole alternative.
template <class... Ts>
class Var<Variant<Ts...>> : public detail::HeldAs<Variant<Ts...>, detail::VariantWords<Ts...>> {
  using Base = detail::HeldAs<Variant<Ts...>, detail::VariantWords<Ts...>>;
  static constexpr std::size_t start = detail::variant_start<Ts...>;

public:
  using Base::Base;
  Var() = default;
  template <detail::OneOf<Ts...> T>
  Var(const T& value) : Base(Variant<Ts...>(value)) {}
  template <detail::OneOf<Ts...> T>
  Var(const Var<T>& value) {
    this->held_[0] = detail::place_among<T, Ts...>;
    const detail::Scalars scalars(value);
    for (const auto& [offset, slot, type] : scalars.all)
      detail::pack_scalar(slot, type, start + offset, &this->held_[0]);
  }

  /// The number of the alternative that a variant holds.
  [[nodiscard]] Var<u32> index() const { return this->held_[0]; }
  /// Whether it holds this alternative.
  template <detail::OneOf<Ts...> T>
  [[nodiscard]] Var<bool> holds() const {
    return index() == detail::place_among<T, Ts...>;
  }
  /// A copy of the alternative, or zeros if it holds another type.
  template <detail::OneOf<Ts...> T>
  [[nodiscard]] const Var<T> get() const { // NOLINT(*-const-return-type): assigning is an error
    return select(holds<T>(), as<T>(), Var<T>());
  }

  /// Traces `fn` for each alternative, and runs it on the one that is held. Gives its result, which
  /// is void or one type of `Var`.
  template <class Fn>
  auto visit(const Fn& fn) const { // NOLINT(*-use-nodiscard): it may be void
    using Result = std::common_type_t<std::invoke_result_t<Fn, const Var<Ts>&>...>;
    const Var copy = *this;
    if constexpr (std::is_void_v<Result>) {
      (copy.template if_held<Ts>(fn), ...);
    } else {
      Result result;
      const auto keep = [&](const auto& held) { detail::assign_first(result, Result(fn(held))); };
      (copy.template if_held<Ts>(keep), ...);
      return result;
    }
  }

private:
  template <class T>
  [[nodiscard]] Var<T> as() const {
    const auto unpack = [&](std::size_t offset, DType type) {
      return detail::unpack_scalar(type, start + offset, &this->held_[0]);
    };
    return detail::Maker(unpack).part<T>();
  }

  template <class T, class Fn>
  void if_held(const Fn& fn) const {
    cube_if (holds<T>()) {
      const Var<T> held = as<T>();
      fn(held);
    }
  }
};

} // namespace cube
