#pragma once

// Matrix multiplication.

#include <cube/stdlib/matmul_parts.hpp>

namespace cube {

/// The tensor with its last two axes exchanged. Nothing is copied.
template <class T>
TensorBuffer<T> transposed(const TensorBuffer<T>& tensor) {
  Shape axes(std::max<std::size_t>(tensor.shape().size(), 2));
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.back(), axes[axes.size() - 2]);
  return tensor.permuted(axes);
}

/// Weights that are stored as N x K, as a model's are, for the K x N operand of `matmul`.
inline detail::Transposed<QuantizedTensor> transposed(const QuantizedTensor& weights) {
  return {weights};
}
inline detail::Transposed<WeightTensor> transposed(const WeightTensor& weights) {
  return {weights};
}
template <class Source>
detail::Transposed<ViewArgument<Source>> transposed(const ViewArgument<Source>& weights) {
  return {weights};
}

/// `c = a * b`, for `a` of M x K, `b` of K x N and `c` of M x N, each with any strides. Leading
/// axes are batches, and those of `a` and `b` are broadcast to `c`'s.
///
/// `b` is a `TensorBuffer` of `a`'s type, or else a `WeightTensor`, a `QuantizedTensor` or a view,
/// which is decoded as it is read. Sums are `SumOf<T>`, or `f64` for such a `C`, and are converted
/// as by `cast<C>`.
template <class T, class B, class C>
void matmul(const Stream& stream, const TensorBuffer<T>& a, const B& b, const TensorBuffer<C>& c,
            const MatmulOptions& options = {}) {
  detail::matmul(stream, detail::any_matrix(a), detail::any_operand<T>(b), detail::any_matrix(c),
                 nullptr, options);
}

/// The same, but each element is `epilogue(sum, position, parameters...)`. The epilogue is a lambda
/// without captures, whose further parameters are a kernel's and are bound to `arguments`:
///
///     matmul(device, a, b, c, [](Var<f32> sum, MatmulPosition at, Slice<const f32> bias) {
///       return max(sum + bias[at.column], 0);
///     }, bias);
template <class T, class B, class C, class Epilogue, class... Arguments>
void matmul(const Stream& stream, const TensorBuffer<T>& a, const B& b, const TensorBuffer<C>& c,
            const MatmulOptions& options, const Epilogue& /*epilogue*/,
            const Arguments&... arguments) {
  detail::check_epilogue<Epilogue>();
  const detail::BoundEpilogue<decltype(detail::sum_parameter<T>(+Epilogue{})), C, Epilogue,
                              decltype(detail::further_parameters(+Epilogue{})), Arguments...>
      bound(arguments...);
  detail::matmul(stream, detail::any_matrix(a), detail::any_operand<T>(b), detail::any_matrix(c),
                 &bound, options);
}

template <class T, class B, class C, class Epilogue, class... Arguments>
  requires(!std::is_same_v<Epilogue, MatmulOptions>)
void matmul(const Stream& stream, const TensorBuffer<T>& a, const B& b, const TensorBuffer<C>& c,
            const Epilogue& epilogue, const Arguments&... arguments) {
  matmul(stream, a, b, c, MatmulOptions{}, epilogue, arguments...);
}

/// The output in a new row-major tensor: of `a`'s type, or of `SumOf<T>` for 8-bit operands.
template <class T, class B>
auto matmul(const Stream& stream, const TensorBuffer<T>& a, const B& b) {
  using C = std::conditional_t<sizeof(T) == 1, SumOf<T>, T>;
  const auto [shape, size] =
      detail::output_shape(a.shape(), detail::any_operand<T>(b).matrix.shape);
  TensorBuffer<C> c(stream.empty<C>(size), shape);
  matmul(stream, a, b, c);
  return c;
}

/// The configurations that can compute this matmul. The first is the default, and tuning times
/// them all.
template <class T, class B, class C>
std::vector<MatmulConfig> matmul_configs(const Device& device, const TensorBuffer<T>& a, const B& b,
                                         const TensorBuffer<C>& c,
                                         const MatmulOptions& options = {}) {
  return detail::matmul_configs(device, detail::any_matrix(a), detail::any_operand<T>(b),
                                detail::any_matrix(c), options);
}

} // namespace cube
