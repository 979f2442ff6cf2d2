// Two operations behind a C interface, for cube_ops.py. Tensors come and go through DLPack, and all
// work goes to the caller's stream.

#include <cube/cube.hpp>

#include <map>

using namespace cube;

namespace {

constexpr u32 units = 128;

/// `combine` over the whole cube, of which each plane brings a `part`.
template <class Combine>
Var<f32> over_cube(const Var<f32>& part, Combine combine) {
  const u32 planes = units / plane_dim();
  const Shared<f32> parts(planes);
  cube_if (plane_elect()) parts[plane_pos()] = part;
  sync_cube();
  Var<f32> whole = parts[0];
  for (u32 plane = 1; plane < planes; ++plane) whole = combine(whole, parts[plane]);
  return whole;
}

/// A cube normalizes a row, and stores it as `i8` with one scale.
template <class F>
void rms_norm_quantize(Tensor<const Vector<F>> x, Slice<const Vector<F>> weight, Var<f32> epsilon,
                       Slice<Vector<i8>> values, Slice<f32> scales) {
  const Var<usize> row = cube_pos();
  const auto read = [&](const Var<usize>& i) {
    return cast<f32>(x[row * x.stride(0) / x.width() + i]);
  };
  const auto own_share = range<usize>(unit_pos(), weight.len(), units);

  Var<f32> squares;
  Var<f32> largest;
  cube_for (i, own_share) {
    const auto element = read(i);
    squares += dot(element, element);
    largest = max(largest, reduce_max(abs(element * cast<f32>(weight[i]))));
  }
  squares = over_cube(plane_sum(squares), [](const auto& a, const auto& b) { return a + b; });
  largest = over_cube(plane_max(largest), [](const auto& a, const auto& b) { return max(a, b); });

  // The norm's factor is the same for the whole row, so only the scale needs it.
  const Var<f32> step = select(largest > 0, largest / 127, 1);
  cube_if (unit_pos() == 0) scales[row] = step * rsqrt(squares / cast<f32>(x.shape(1)) + epsilon);
  cube_for (i, own_share)
    values[row * weight.len() + i] = cast<i8>(round_even(read(i) * cast<f32>(weight[i]) / step));
}

/// Dropping a borrowed stream would wait for it, so each is kept. PyTorch never destroys its own.
const Stream& stream_for(const ImportedTensor& tensor, void* handle) {
  static std::mutex mutex;
  static auto& streams = *new std::map<std::pair<std::string, void*>, Stream>;
  const Device device = tensor.device();
  if (device.name() == "cpu") return device.stream();
  const std::scoped_lock lock(mutex);
  auto found = streams.find({device.name(), handle});
  if (found == streams.end())
    found = streams.emplace(std::pair(device.name(), handle), device.borrow_stream(handle)).first;
  return found->second;
}

/// As vectors of 16 bytes, if its rows allow them.
template <class F>
u32 width_for(const Stream& stream, const TensorBuffer<F>& tensor) {
  const auto address = std::bit_cast<std::uintptr_t>(stream.pointer_to(tensor.buffer()));
  const std::size_t row_bytes = (tensor.shape().back() | tensor.strides().front()) * sizeof(F);
  return (address | (tensor.shape().size() > 1 ? row_bytes : tensor.buffer().size_bytes())) % 16 ==
                 0
             ? 16 / sizeof(F)
             : 1;
}

using Managed = DLManagedTensorVersioned;

/// Null, or what went wrong. No exception may reach Python.
template <class Work>
const char* attempt(Work work) {
  thread_local std::string problem;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    problem = error.what();
    return problem.c_str();
  }
}

} // namespace

// NOLINTBEGIN(misc-use-internal-linkage): Python finds these by name
extern "C" {

const char* cube_import(Managed* tensor, ImportedTensor** result) {
  return attempt([&] { *result = new ImportedTensor(from_dlpack(tensor)); });
}

void cube_drop_tensor(const ImportedTensor* tensor) { delete tensor; }
void cube_drop_weights(const QuantizedTensor* weights) { delete weights; }

const char* cube_rms_norm_quantize(void* handle, const ImportedTensor* x,
                                   const ImportedTensor* weight, f32 epsilon, Managed** values_out,
                                   Managed** scales_out) {
  return attempt([&] {
    const Shape& shape = x->shape();
    if (shape.size() != 2 || weight->shape() != Shape{shape[1]})
      throw Error("x is a matrix, and weight has an element for each of its columns");
    const Stream& stream = stream_for(*x, handle);
    const TensorBuffer values(stream.empty<i8>(shape[0] * shape[1]), shape);
    const TensorBuffer scales(stream.empty<f32>(shape[0]), {shape[0]});
    dispatch<f16, bf16, f32>(x->dtype(), [&]<class F>(F /*zero*/) {
      const auto in_rows = [&](const TensorBuffer<F>& tensor) {
        return tensor.strides().back() == 1 ? tensor : into_contiguous(stream, tensor);
      };
      const TensorBuffer<F> rows = in_rows(x->as<F>());
      const TensorBuffer<F> factors = in_rows(weight->as<F>());
      const u32 width = std::min(width_for(stream, rows), width_for(stream, factors));
      launch<rms_norm_quantize<F>>(stream, Grid{CubeCount{shape[0]}, CubeDim{units}},
                                   rows.vectorized(width), factors.buffer().vectorized(width),
                                   epsilon, values.buffer().vectorized(width), scales.buffer());
    });
    *values_out = to_dlpack(stream, values);
    *scales_out = to_dlpack(stream, scales);
  });
}

const char* cube_quantize(void* handle, const ImportedTensor* weights, const char* preset,
                          QuantizedTensor** result) {
  return attempt([&] {
    for (const auto& named : QuantScheme::presets()) {
      if (named.first != preset) continue;
      return dispatch<f16, bf16, f32>(weights->dtype(), [&]<class F>(F /*zero*/) {
        *result = new QuantizedTensor(
            quantize(stream_for(*weights, handle), weights->as<F>(), named.second));
      });
    }
    throw Error("there is no preset " + std::string(preset));
  });
}

const char* cube_linear(void* handle, const ImportedTensor* x, const QuantizedTensor* weights,
                        Managed** result) {
  return attempt([&] {
    const Stream& stream = stream_for(*x, handle);
    dispatch<f16, bf16, f32>(x->dtype(), [&]<class F>(F /*zero*/) {
      *result = to_dlpack(stream, matmul(stream, x->as<F>(), transposed(*weights)));
    });
  });
}
}
// NOLINTEND(misc-use-internal-linkage)
