// The module `cubecpp._native`. Its functions write to an `out` if they get one, and else return a
// new tensor. `cubecpp/__init__.py` gives them their defaults and their types.

#include <cube/attention.hpp>
#include <cube/python.hpp>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>

namespace {

using namespace cube;
using python::contiguous;
namespace nb = nanobind;

using Array = const ImportedTensor&;
using Optional = const std::optional<ImportedTensor>&;
/// Only an array that is taken by value may be written.
using Output = std::optional<ImportedTensor>;
using Result = std::optional<python::AnyTensor>;

template <class Use>
auto with_floats(Array array, Use use) {
  return dispatch<f16, bf16, f32, f64>(array.dtype(),
                                       [&]<class T>(T /*zero*/) { return use(array.as<T>()); });
}

/// Those that quantized weights and attention take.
template <class Use>
auto with_activations(Array array, Use use) {
  return dispatch<f16, bf16, f32>(array.dtype(),
                                  [&]<class T>(T /*zero*/) { return use(array.as<T>()); });
}

template <class Use>
auto with_numbers(Array array, Use use) {
  return dispatch<f16, bf16, f32, f64, i8, u8, i16, u16, i32, u32, i64, u64>(
      array.dtype(), [&]<class T>(T /*zero*/) { return use(array.as<T>()); });
}

void check_shape(const char* name, Array array, const Shape& wanted) {
  if (array.shape() == wanted) return;
  throw Error(std::string(name) + " must be " + detail::to_string(wanted) + ", not " +
              detail::to_string(array.shape()));
}

template <class T>
TensorBuffer<T> typed_as(const char* name, Array array) {
  if (array.dtype() == dtype_of<T>) return array.as<T>();
  throw Error(std::string(name) + " must hold " + std::string(name_of(dtype_of<T>)) + ", not " +
              std::string(name_of(array.dtype())));
}

/// Calls `write` with the elements of a row-major result of `shape`.
template <class T, class Write>
Result written(const Stream& stream, Optional out, const Shape& shape, Write write) {
  if (!out) return detail::filled<T>(stream, shape, write);
  check_shape("out", *out, shape);
  const TensorBuffer<T> tensor = typed_as<T>("out", *out);
  if (!tensor.is_contiguous()) throw Error("out must be contiguous");
  write(contiguous(tensor));
  return std::nullopt;
}

template <class T>
std::optional<Buffer<T>> vector_of(const Stream& stream, const char* name, Optional array,
                                   std::size_t size) {
  if (!array) return std::nullopt;
  check_shape(name, *array, {size});
  const TensorBuffer<T> tensor = typed_as<T>(name, *array);
  return contiguous(tensor.is_contiguous() ? tensor : into_contiguous(stream, tensor));
}

/// A negative axis counts from the last.
std::size_t axis_of(Array array, i64 axis) {
  const i64 rank = std::ssize(array.shape());
  if (axis >= -rank && axis < rank) return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
  throw Error("an array of " + detail::to_string(array.shape()) + " has no axis " +
              std::to_string(axis));
}

QuantScheme scheme_named(const std::string& wanted) {
  std::string names;
  for (const auto& [name, scheme] : QuantScheme::presets()) {
    if (name == wanted) return scheme;
    names += (names.empty() ? "" : ", ") + name;
  }
  throw Error("there is no scheme \"" + wanted + "\"; the schemes are " + names);
}

WeightTensor quantize_array(const Stream& stream, Array x, const std::string& scheme) {
  return with_floats(
      x, [&](const auto& typed) { return quantize(stream, typed, scheme_named(scheme)); });
}

/// The stored bytes, for PyTorch to own.
auto pack(const Stream& stream, Array x, const std::string& scheme) {
  const QuantizedBuffers all = with_floats(x, [&](const auto& typed) {
    return quantize(stream, typed, scheme_named(scheme)).buffers();
  });
  return std::tuple(all.values, all.scales, all.global);
}

WeightTensor unpack(const Stream& stream, const Buffer<u8>& values, const Buffer<u8>& scales,
                    const Buffer<u8>& global, const Shape& shape, const std::string& scheme) {
  return QuantizedTensor(stream, {values, scales, global, stream.empty<u8>(0)}, shape,
                         scheme_named(scheme));
}

void dequantize_into(const Stream& stream, const WeightTensor& weights, ImportedTensor out) {
  check_shape("out", out, weights.shape());
  with_floats(out, [&](const auto& typed) { dequantize(stream, weights, contiguous(typed)); });
}

Result multiply(const Stream& stream, Array a, Array b, Output out) {
  return dispatch<f16, bf16, f32, f64, i8, e4m3, e5m2>(
      a.dtype(), [&]<class T>(T /*zero*/) -> Result {
        if (!out) return matmul(stream, a.as<T>(), typed_as<T>("b", b));
        dispatch<f16, bf16, f32, f64, i32>(out->dtype(), [&]<class C>(C /*zero*/) {
          matmul(stream, a.as<T>(), typed_as<T>("b", b), out->as<C>());
        });
        return std::nullopt;
      });
}

/// All leading axes as the rows of one matrix, without a copy if it can.
template <class T>
TensorBuffer<T> as_rows(const Stream& stream, const TensorBuffer<T>& x) {
  if (x.shape().size() == 2) return x;
  const Shape& shape = x.shape();
  return {x.is_contiguous() ? x.buffer() : into_contiguous(stream, x).buffer(),
          {std::accumulate(shape.begin(), shape.end() - 1, std::size_t{1}, std::multiplies()),
           shape.back()}};
}

Result linear(const Stream& stream, Array x, const WeightTensor& weights, Optional bias,
              Output out) {
  Shape shape = x.shape();
  if (shape.empty() || weights.shape().size() != 2 || shape.back() != weights.shape()[1]) {
    throw Error("linear takes x of ... x K and weights of N x K, not " + detail::to_string(shape) +
                " and " + detail::to_string(weights.shape()));
  }
  shape.back() = weights.shape()[0];
  return with_activations(x, [&]<class T>(const TensorBuffer<T>& typed) {
    return written<T>(stream, out, shape, [&](const Buffer<T>& elements) {
      const TensorBuffer<T> a = as_rows(stream, typed);
      const TensorBuffer<T> c(elements, {a.shape()[0], shape.back()});
      const auto add = [](Var<f32> sum, MatmulPosition at, Slice<const T> terms) {
        return sum + cast<f32>(terms[at.column]);
      };
      const auto terms = vector_of<T>(stream, "bias", bias, shape.back());
      terms ? matmul(stream, a, transposed(weights), c, add, *terms)
            : matmul(stream, a, transposed(weights), c);
    });
  });
}

Result attend(const Stream& stream, Array q, Array k, Array v, bool causal,
              std::optional<f32> scale, std::size_t window,
              const std::optional<Buffer<i32>>& query_lengths,
              const std::optional<Buffer<i32>>& key_lengths,
              const std::optional<TensorBuffer<i32>>& page_table, Output out) {
  const AttentionOptions options{scale, causal, window, query_lengths, key_lengths, page_table};
  // With a stated return type here, clang 22 leaves virtual functions undefined.
  return with_activations(q, [&]<class T>(const TensorBuffer<T>& typed) {
    if (!out)
      return Result(attention(stream, typed, typed_as<T>("k", k), typed_as<T>("v", v), options));
    attention(stream, typed, typed_as<T>("k", k), typed_as<T>("v", v), typed_as<T>("out", *out),
              options);
    return Result();
  });
}

/// An integer sum that does not fit is found only in a new tensor, so `out` gets a copy of one.
template <class T>
Result moved(const Stream& stream, const TensorBuffer<T>& result, Optional out) {
  if (!out) return result;
  return written<T>(stream, out, result.shape(),
                    [&](const Buffer<T>& to) { stream.copy(result.buffer(), to); });
}

Result reduce_along(const Stream& stream, Array x, ReduceKind kind, i64 given, Output out) {
  const std::size_t axis = axis_of(x, given);
  return with_numbers(x, [&]<class T>(const TensorBuffer<T>& typed) {
    if (std::is_integral_v<T> && kind == ReduceKind::sum)
      return moved(stream, reduce(stream, kind, typed, axis), out);
    return written<T>(stream, out, detail::shape_without(x.shape(), axis),
                      [&](const auto& to) { reduce(stream, kind, typed, axis, to); });
  });
}

Result argmax_along(const Stream& stream, Array x, i64 given, Output out) {
  const std::size_t axis = axis_of(x, given);
  return written<i64>(
      stream, out, detail::shape_without(x.shape(), axis), [&](const Buffer<i64>& to) {
        with_numbers(x, [&](const auto& typed) { argmax(stream, typed, axis, to); });
      });
}

Result cumsum(const Stream& stream, Array x, i64 given, Output out) {
  const std::size_t axis = axis_of(x, given);
  return with_numbers(x, [&]<class T>(const TensorBuffer<T>& typed) {
    if (std::is_integral_v<T>) return moved(stream, scan(stream, typed, axis), out);
    return written<T>(stream, out, x.shape(),
                      [&](const auto& to) { scan(stream, typed, axis, to); });
  });
}

Result softmax_along(const Stream& stream, Array x, i64 axis, Output out) {
  return with_floats(x, [&]<class T>(const TensorBuffer<T>& typed) {
    return written<T>(stream, out, x.shape(),
                      [&](const auto& to) { softmax(stream, typed, axis_of(x, axis), to); });
  });
}

Result norm(const Stream& stream, Array x, bool centers, Optional weight, Optional bias,
            f32 epsilon, Output out) {
  const std::size_t axis = axis_of(x, -1);
  return with_floats(x, [&]<class T>(const TensorBuffer<T>& typed) {
    const NormOptions<T> options{vector_of<T>(stream, "weight", weight, x.shape()[axis]),
                                 vector_of<T>(stream, "bias", bias, x.shape()[axis]), epsilon};
    return written<T>(stream, out, x.shape(), [&](const auto& to) {
      centers ? layer_norm(stream, typed, axis, to, options)
              : rms_norm(stream, typed, axis, to, options);
    });
  });
}

void add_weights(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<WeightTensor>(module, "Weights")
      .def_prop_ro("shape",
                   [](const WeightTensor& self) { return nb::tuple(nb::cast(self.shape())); })
      .def_prop_ro("nbytes", &WeightTensor::size_bytes)
      .def_prop_ro("format", &WeightTensor::format_name);
  nb::class_<ModelFile>(module, "ModelFile")
      .def(nb::init<const std::filesystem::path&>())
      .def_prop_ro("weight_names", [](const ModelFile& self) { return self.weight_names(); })
      .def_prop_ro("metadata", [](const ModelFile& self) { return self.metadata(); })
      .def(
          "load",
          [](const ModelFile& self, std::string_view name, std::string_view device) {
            return self.load(Device::open(device), name);
          },
          nb::arg("name"), nb::arg("device") = "cpu", Unlocked());
  module.def("save_weights", &save_weights, nb::arg("path"), nb::arg("weights"),
             nb::arg("metadata") = Metadata(), Unlocked());
  python::def(module, "quantize", quantize_array);
  python::def(module, "pack", pack);
  python::def(module, "unpack", unpack);
  python::def(module, "dequantize", dequantize_into);
}

/// nanobind takes `None` only for arguments that are marked so.
template <class R, class... Ps>
void def(nb::module_& module, const char* name, R (*function)(const Stream&, Ps...)) {
  python::def(module, name, function, (void(sizeof(Ps)), nb::arg().none())...);
}

} // namespace

NB_MODULE(_native, module) { // NOLINT: this is nanobind's code
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  nb::enum_<ReduceKind>(module, "ReduceKind")
      .value("sum", ReduceKind::sum)
      .value("mean", ReduceKind::mean)
      .value("min", ReduceKind::min)
      .value("max", ReduceKind::max);
  add_weights(module);
  module.def(
      "synchronize", [](std::string_view device) { Device::open(device).sync(); },
      nb::arg("device") = "cuda", nb::call_guard<nb::gil_scoped_release>());
  def(module, "matmul", multiply);
  def(module, "linear", linear);
  def(module, "attention", attend);
  def(module, "reduce", reduce_along);
  def(module, "argmax", argmax_along);
  def(module, "cumsum", cumsum);
  def(module, "softmax", softmax_along);
  def(module, "norm", norm);
}
