// A kernel of your own as a Python function: an RMS norm whose result is quantized at once.

#include <cube/algorithm.hpp>
#include <cube/python.hpp>

using namespace cube;

/// A cube normalizes a row, and stores it as `i8` with one scale.
template <class F>
void normalize_row(Tensor<const F> x, Slice<const F> weight, Var<f32> epsilon, Slice<i8> values,
                   Slice<f32> scales) {
  const Var<usize> row = cube_pos();
  const auto read = [&](const Var<usize>& i) {
    return cast<f32>(x[row * x.stride(0) + i * x.stride(1)]);
  };
  const auto own_share = range<usize>(unit_pos(), weight.len(), cube_dim());

  Var<f32> squares;
  Var<f32> largest;
  cube_for (i, own_share) {
    const Var<f32> element = read(i);
    squares += element * element;
    largest = max(largest, abs(element * cast<f32>(weight[i])));
  }
  squares = cube_reduce(squares, std::plus());
  largest = cube_reduce(largest, [](const Var<f32>& a, const Var<f32>& b) { return max(a, b); });

  // The norm's factor is the same for the whole row, so only the scale needs it.
  const Var<f32> step = select(largest > 0, largest / 127, 1);
  cube_if (unit_pos() == 0) scales[row] = step * rsqrt(squares / cast<f32>(weight.len()) + epsilon);
  cube_for (i, own_share)
    values[row * weight.len() + i] = cast<i8>(round_even(read(i) * cast<f32>(weight[i]) / step));
}

auto rms_norm_quantize(const Stream& stream, const ImportedTensor& x, const ImportedTensor& weight,
                       f32 epsilon) {
  const Shape& shape = x.shape();
  if (shape.size() != 2 || weight.shape() != Shape{shape[1]})
    throw Error("x is a matrix, and weight has an element for each of its columns");
  const TensorBuffer values(stream.empty<i8>(shape[0] * shape[1]), shape);
  const Buffer<f32> scales = stream.empty<f32>(shape[0]);
  dispatch<f16, bf16, f32>(x.dtype(), [&]<class F>(F /*zero*/) {
    launch<normalize_row<F>>(stream, Grid{CubeCount{shape[0]}, CubeDim{128}}, x.as<F>(),
                             python::contiguous(weight.as<F>()), epsilon, values.buffer(), scales);
  });
  return std::pair(values, scales);
}

NB_MODULE(fused_norm, module) { // NOLINT: this is nanobind's code
  using nanobind::arg;
  python::def(module, "rms_norm_quantize", rms_norm_quantize, arg("x"), arg("weight"),
              arg("epsilon") = 1e-5);
}
