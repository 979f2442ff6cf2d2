#pragma once

// The parameter types that come with the language.

#include <cube/dsl/slice.hpp>
#include <cube/runtime/binder.hpp>

namespace cube {

template <class P>
struct Parameter {
  static_assert(!detail::HostNumber<P>,
                "a kernel cannot take a bare number; use Var<T> for a value that is given at run "
                "time, or Comptime<T> to compile a kernel for each value");
  static_assert(detail::HostNumber<P>,
                "this type is not a kernel parameter; use Slice, View, Var or Comptime, or "
                "specialize cube::Parameter for it");
};

template <class T>
struct Parameter<Var<T>> {
  static_assert(!is_vector<T>, "a run-time parameter is a scalar; pass vectors in a buffer");

  template <class Argument>
  static void bind(Binder& binder, const Argument& value) {
    static_assert(detail::HostNumber<Argument>, "a Var parameter takes a host number");
    binder.add_scalar(dtype_of<T>, detail::Number::of(detail::host_value(value)));
  }
  static Var<T> declare(const auto& /*value*/) {
    return Var<T>(detail::builder::scalar_parameter(dtype_of<T>));
  }
};

template <class T>
struct Parameter<Slice<T>> {
  using Stored = detail::Stored<std::remove_const_t<T>>;

  template <class U>
  static void bind(Binder& binder, const Buffer<U>& buffer) {
    static_assert(std::is_same_v<Lane<U>, typename Stored::Scalar>,
                  "the buffer's element type is not the slice's; convert the data, or view its "
                  "bytes with buffer.as<T>()");
    static_assert(Stored::has_width || !is_vector<U>,
                  "a vectorized buffer needs a Slice<Vector<T>>");
    binder.add_buffer(memory_of(buffer), Stored::dtype, buffer.width() * Stored::lanes,
                      !std::is_const_v<T>);
  }
  template <class U>
  static void bind(Binder& binder, const BufferDescription<U>& description) {
    bind(binder, layout_of(description));
  }
  template <class Argument>
    requires(!requires(const Argument& derived) { memory_of(derived); })
  static void bind(Binder& /*binder*/, const Argument& /*argument*/) {
    static_assert(
        detail::never<Argument>,
        "a Slice parameter takes a Buffer; use device.upload(data), or a tensor's buffer()");
  }
  static Slice<T> declare(const auto& /*buffer*/) {
    return Slice<T>(detail::builder::buffer_parameter(Stored::dtype));
  }
};

template <class T>
struct Parameter<Comptime<T>> {
  template <class Argument>
  static void bind(Binder& binder, const Argument& argument) {
    if constexpr (detail::HostNumber<Argument> && Element<T>) {
      const auto number = detail::Number::of(detail::host_value(argument));
      if (!std::is_same_v<Argument, T> && !detail::encode(number, dtype_of<T>)) {
        binder.add_misfit(dtype_of<T>, number);
        return;
      }
    }
    binder.comptime<T>(value(argument));
  }
  static Comptime<T> declare(const auto& argument) { return Comptime<T>(value(argument)); }

private:
  template <class Argument>
  static decltype(auto) value(const Argument& argument) {
    if constexpr (std::is_same_v<detail::HostType<Argument>, T>) {
      return detail::host_value(argument);
    } else if constexpr (detail::HostNumber<Argument> && Element<T> && std::floating_point<T>) {
      // A cast would round as the thread does.
      const auto number = detail::Number::of(detail::host_value(argument));
      using Bits = std::conditional_t<sizeof(T) == 4, u32, u64>;
      return std::bit_cast<T>(static_cast<Bits>(detail::encode(number, dtype_of<T>).value_or(0)));
    } else if constexpr (detail::HostNumber<Argument> && Element<T>) {
      return static_cast<T>(detail::host_value(argument));
    } else {
      static_assert(std::is_convertible_v<const Argument&, T>,
                    "this argument does not convert to the type of its Comptime parameter");
      return T(argument);
    }
  }
};

/// A struct, or another compound, of run-time scalars.
template <detail::Compound S>
struct Parameter<Var<S>> {
  static void bind(Binder& binder, const S& value) {
    detail::for_each_scalar<S>([&]<class T>(std::type_identity<T>, std::size_t offset) {
      binder.bind<Var<T>>(detail::scalar_in<T>(value, offset));
    });
  }
  static Var<S> declare(const S& /*value*/) {
    Var<S> compound;
    const detail::Scalars scalars(compound);
    detail::for_each_scalar<S>([&]<class T>(std::type_identity<T>, std::size_t offset) {
      detail::Slot scalar = scalars.at(offset).slot;
      detail::builder::assign(scalar, detail::builder::scalar_parameter(dtype_of<T>));
    });
    return compound;
  }
};

/// A struct of parameters that Boost.Hana knows. Its argument is a tuple, or such a struct, with an
/// argument for each member.
template <class P>
  requires boost::hana::Struct<P>::value
struct Parameter<P> {
  static_assert(!Record<P>,
                "a struct of plain values is not a parameter; use Var<S> or Comptime<S>");

  static void bind(Binder& binder, const auto& arguments) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (binder.bind<detail::MemberType<I, P>>(part<I>(arguments)), ...);
    }(Indices());
  }
  static P declare(const auto& arguments) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return P{cube::declare<detail::MemberType<I, P>>(part<I>(arguments))...};
    }(Indices());
  }

private:
  using Indices = std::make_index_sequence<detail::member_count<P>>;

  template <std::size_t I, class Arguments>
  static const auto& part(const Arguments& arguments) {
    if constexpr (boost::hana::Struct<Arguments>::value) {
      static_assert(detail::member_count<Arguments> == Indices::size(),
                    "give one argument for each member of the parameter");
      return detail::member_at<I>(arguments);
    } else {
      static_assert(std::tuple_size_v<Arguments> == Indices::size(),
                    "give one argument for each member of the parameter");
      return std::get<I>(arguments);
    }
  }
};

/// Takes an argument for `P`, an optional one, or `std::nullopt`. Whether there is one is comptime.
template <class P>
struct Parameter<std::optional<P>> {
  template <class Argument>
  static void bind(Binder& binder, const Argument& argument) {
    binder.comptime(if_given(argument, [](const auto& /*given*/) {}));
    if_given(argument, [&](const auto& given) { binder.bind<P>(given); });
  }
  template <class Argument>
  static std::optional<P> declare(const Argument& argument) {
    std::optional<P> parameter;
    if_given(argument, [&](const auto& given) { parameter.emplace(cube::declare<P>(given)); });
    return parameter;
  }

private:
  template <class Argument, class Use>
  static bool if_given(const Argument& argument, Use use) {
    if constexpr (std::is_same_v<Argument, std::nullopt_t>) {
      return false;
    } else if constexpr (detail::is_optional<Argument>) {
      return argument.has_value() && if_given(*argument, use);
    } else {
      use(argument);
      return true;
    }
  }
};

/// Takes a `std::variant` with an argument for each of `Ps`. Which one it holds is comptime.
template <class... Ps>
struct Parameter<std::variant<Ps...>> {
  using Variant = std::variant<Ps...>;

  static void bind(Binder& binder, const auto& argument) {
    with_held(argument, [&](auto index, const auto& held) {
      binder.comptime(index());
      binder.bind<std::variant_alternative_t<index(), Variant>>(held);
    });
  }
  static Variant declare(const auto& argument) {
    return with_held(argument, [](auto index, const auto& held) {
      return Variant(std::in_place_index<index()>,
                     cube::declare<std::variant_alternative_t<index(), Variant>>(held));
    });
  }

private:
  template <std::size_t I = 0, class Argument, class Use>
  static auto with_held(const Argument& argument, const Use& use) {
    static_assert(
        requires { requires std::variant_size<Argument>::value == sizeof...(Ps); },
        "a std::variant parameter takes a std::variant with as many alternatives");
    if constexpr (I + 1 < sizeof...(Ps)) {
      if (argument.index() != I) return with_held<I + 1>(argument, use);
    }
    return use(std::integral_constant<std::size_t, I>(), std::get<I>(argument));
  }
};

template <>
struct Parameter<std::monostate> {
  static void bind(Binder& /*binder*/, std::monostate /*nothing*/) {}
  static std::monostate declare(std::monostate nothing) { return nothing; }
};

/// As many parameters as the argument, a range, has elements. The count is comptime.
template <class P>
struct Parameter<std::vector<P>> {
  static void bind(Binder& binder, const auto& arguments) {
    binder.comptime(std::size(arguments));
    for (const auto& argument : arguments) binder.bind<P>(argument);
  }
  static std::vector<P> declare(const auto& arguments) {
    std::vector<P> parameters;
    parameters.reserve(std::size(arguments));
    for (const auto& argument : arguments) parameters.push_back(cube::declare<P>(argument));
    return parameters;
  }
};

} // namespace cube
