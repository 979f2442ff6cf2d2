#pragma once

// Makes C++ functions of tensors into Python functions of any DLPack arrays. It needs nanobind, and
// the package `cubecpp` at run time.

#include <cube/cube.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>
#include <mutex>

namespace cube::python {

/// A result whose element type is chosen at run time. Any `TensorBuffer` converts to it.
class AnyTensor {
public:
  /// Shares the tensor's memory.
  template <class T>
  AnyTensor(const TensorBuffer<T>& tensor)
      : share_([tensor](const Stream& stream) { return to_dlpack(stream, tensor); }) {}

  /// As `to_dlpack`.
  [[nodiscard]] DLManagedTensorVersioned* share(const Stream& stream) const {
    return share_(stream);
  }

private:
  std::function<DLManagedTensorVersioned*(const Stream&)> share_;
};

/// The elements of a tensor. Throws unless it is contiguous.
template <class T>
Buffer<T> contiguous(const TensorBuffer<T>& tensor) {
  if (!tensor.is_contiguous()) throw Error("this array must be contiguous; pass a contiguous copy");
  return tensor.buffer().slice(0, tensor.size());
}

namespace detail {

namespace nb = nanobind;

/// Dropping a borrowed stream would wait for it, so each is kept.
inline Stream stream_of(const Device& device, std::uintptr_t handle) {
  static std::mutex mutex;
  static auto& streams = *new std::map<std::pair<std::string, std::uintptr_t>, Stream>;
  if (!device.name().starts_with("cuda")) {
    // A thread hears only of its own failed assertions.
    thread_local const Stream own = device.create_stream();
    return own;
  }
  const std::scoped_lock lock(mutex);
  const std::pair key(device.name(), handle);
  if (!streams.contains(key))
    streams.emplace(key, device.borrow_stream(std::bit_cast<void*>(handle)));
  return streams.at(key);
}

/// One call. Its first array decides the device, the stream and the package of its results.
class Call {
public:
  explicit Call(const nb::list& arrays)
      : place_(nb::module_::import_("cubecpp._arrays").attr("Place")(arrays)),
        stream_(stream_of(Device::open(nb::cast<std::string>(place_.attr("device"))),
                          nb::cast<std::uintptr_t>(place_.attr("stream")))) {}

  [[nodiscard]] const Stream& stream() const { return stream_; }

  [[nodiscard]] ImportedTensor take(nb::handle array, bool writes) const {
    const nb::object capsule = place_.attr("export")(array, writes);
    const bool has_version = PyCapsule_IsValid(capsule.ptr(), versioned) != 0;
    void* pointer = PyCapsule_GetPointer(capsule.ptr(), has_version ? versioned : "dltensor");
    if (pointer == nullptr) throw nb::python_error();
    PyCapsule_SetName(capsule.ptr(), has_version ? "used_dltensor_versioned" : "used_dltensor");
    const ImportedTensor tensor = has_version
                                      ? from_dlpack(static_cast<DLManagedTensorVersioned*>(pointer))
                                      : from_dlpack(static_cast<DLManagedTensor*>(pointer));
    return writes ? tensor : tensor.read_only();
  }

  template <class R>
  [[nodiscard]] nb::object give(const R& result) const {
    if constexpr (std::convertible_to<R, AnyTensor>) {
      const auto drop_unused = [](PyObject* capsule) {
        if (PyCapsule_IsValid(capsule, versioned) == 0) return;
        from_dlpack(
            static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, versioned)));
      };
      return place_.attr("adopt")(
          nb::steal(PyCapsule_New(AnyTensor(result).share(stream_), versioned, drop_unused)));
    } else if constexpr (requires { result.has_value(); }) {
      return result ? give(*result) : nb::none();
    } else if constexpr (requires { std::tuple_size<R>::value; }) {
      return std::apply([&](const auto&... each) { return nb::make_tuple(give(each)...); }, result);
    } else if constexpr (requires { TensorBuffer(result, Shape()); }) {
      return give(TensorBuffer(result, {result.size()}));
    } else {
      return nb::cast(result, nb::rv_policy::copy);
    }
  }

private:
  static constexpr const char* versioned = "dltensor_versioned";

  nb::object place_;
  Stream stream_;
};

/// How a parameter of type `P` comes from Python.
template <class P>
struct Passed {
  using Given = const P&;
  static P get(const Call& /*call*/, const P& value, bool /*writes*/) { return value; }
};

template <>
struct Passed<ImportedTensor> {
  using Given = nb::handle;
  static ImportedTensor get(const Call& call, Given array, bool writes) {
    return call.take(array, writes);
  }
};

template <class T>
struct Passed<TensorBuffer<T>> {
  using Given = nb::handle;
  static TensorBuffer<T> get(const Call& call, Given array, bool writes) {
    return call.take(array, writes).as<T>();
  }
};

template <class T>
struct Passed<Buffer<T>> {
  using Given = nb::handle;
  static Buffer<T> get(const Call& call, Given array, bool writes) {
    return contiguous(call.take(array, writes).as<T>());
  }
};

template <class P>
  requires std::same_as<typename Passed<P>::Given, nb::handle>
struct Passed<std::optional<P>> {
  using Given = nb::handle;
  static std::optional<P> get(const Call& call, Given array, bool writes) {
    return array.is_none() ? std::nullopt : std::optional(Passed<P>::get(call, array, writes));
  }
};

template <class R, class... Ps>
auto bound(R (*function)(const Stream&, Ps...)) {
  return [function](typename Passed<std::remove_cvref_t<Ps>>::Given... given) -> nb::object {
    nb::list arrays;
    const auto note = [&]<class G>(const G& each) {
      if constexpr (std::is_same_v<G, nb::handle>) arrays.append(each);
    };
    (note(given), ...);
    const Call call(arrays);
    const std::tuple arguments{call.stream(), Passed<std::remove_cvref_t<Ps>>::get(
                                                  call, given, !std::is_reference_v<Ps>)...};
    std::optional<nb::gil_scoped_release> others_go_on(std::in_place);
    // The CPU has finished, so a failed assertion can be this call's exception.
    const auto finish = [&] {
      if (call.stream().device().name() == "cpu") call.stream().sync();
      others_go_on.reset();
    };
    if constexpr (std::is_void_v<R>) {
      std::apply(function, arguments);
      finish();
      return nb::none();
    } else {
      const R result = std::apply(function, arguments);
      finish();
      return call.give(result);
    }
  };
}

} // namespace detail

/// Adds a function, or a lambda without captures, whose first parameter is a `const Stream&`: the
/// caller's, on the device of its arrays. Parameters of `TensorBuffer<T>`, `Buffer<T>` or
/// `ImportedTensor`, or optionals of those, take any DLPack array without a copy. Only those taken
/// by value may be written. Results of the first two or of `AnyTensor`, also in an optional or a
/// tuple, become arrays of the first array's package. All else is nanobind's, as are the `extras`,
/// such as names and a docstring.
template <class Function, class... Extras>
void def(nanobind::module_& module, const char* name, Function function, const Extras&... extras) {
  module.def(name, detail::bound(+function), extras...);
}

} // namespace cube::python
