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

/// The right operand of a mixture of experts. `experts` has three axes, as a batch has, and matrix
/// `g` multiplies only the rows of group `g`. Rows past the last group are not written.
template <class Experts>
detail::Grouped<Experts> grouped(const Experts& experts, const GroupEnds& ends) {
  return {experts, ends};
}
template <class Experts>
auto transposed(const detail::Grouped<Experts>& all) {
  return grouped(transposed(all.experts), all.ends);
}

/// The left operand that `rms_norm` of `rows` along their last axis gives, as an `F`. With a few
/// rows the matmul computes it itself, which saves a launch.
template <class F, class T>
detail::Normed<F> rms_normed(const TensorBuffer<T>& rows,
                             const NormOptions<std::type_identity_t<T>>& options = {}) {
  static_assert(std::is_same_v<F, f16> || std::is_same_v<F, bf16> || std::is_same_v<F, f32>,
                "rms_normed gives f16, bf16 or f32");
  return {{{rows, rows.shape().size() - 1},
           options.weight,
           options.bias,
           options.epsilon,
           dtype_of<F>}};
}

/// `c = a * b`, for `a` of M x K, `b` of K x N and `c` of M x N, each with any strides. Leading
/// axes are batches, and those of `a` and `b` are broadcast to `c`'s.
///
/// `b` is a `TensorBuffer` of `a`'s type, or else a `WeightTensor`, a `QuantizedTensor` or a view,
/// which is decoded as it is read. Sums are `SumOf<T>`, or `f64` for such a `C`, and are converted
/// as by `cast<C>`.
///
/// `a` is a `TensorBuffer<T>`, an `rms_normed<T>`, or a `QuantizedTensor`, whose `T` counts as
/// `f32`.
template <detail::LeftOperand A, class B, class C>
void matmul(const Stream& stream, const A& a, const B& b, const TensorBuffer<C>& c,
            const MatmulOptions& options = {}) {
  detail::matmul(stream, detail::any_matrix(a), detail::operand_beside<A>(b), detail::any_matrix(c),
                 nullptr, options);
}

/// The same, but each element is `epilogue(sum, position, parameters...)`. The epilogue is a lambda
/// without captures, whose further parameters are a kernel's and are bound to `arguments`:
///
///     matmul(device, a, b, c, [](Var<f32> sum, MatmulPosition at, Slice<const f32> bias) {
///       return max(sum + bias[at.column], 0);
///     }, bias);
///
/// An epilogue that takes two sums gets those of the columns `2 j` and `2 j + 1`, and gives column
/// `j` of a `c` that is half as wide.
template <detail::LeftOperand A, class B, class C, class Epilogue, class... Arguments>
void matmul(const Stream& stream, const A& a, const B& b, const TensorBuffer<C>& c,
            const MatmulOptions& options, const Epilogue& /*epilogue*/,
            const Arguments&... arguments) {
  detail::check_epilogue<Epilogue>();
  using T = detail::LeftElement<A>;
  const detail::BoundEpilogue<decltype(detail::sum_parameter<T>(+Epilogue{})), C, Epilogue,
                              decltype(detail::further_parameters(+Epilogue{})), Arguments...>
      bound(arguments...);
  detail::matmul(stream, detail::any_matrix(a), detail::operand_beside<A>(b), detail::any_matrix(c),
                 &bound, options);
}

template <detail::LeftOperand A, class B, class C, class Epilogue, class... Arguments>
  requires(!std::is_same_v<Epilogue, MatmulOptions>)
void matmul(const Stream& stream, const A& a, const B& b, const TensorBuffer<C>& c,
            const Epilogue& epilogue, const Arguments&... arguments) {
  matmul(stream, a, b, c, MatmulOptions{}, epilogue, arguments...);
}

/// The output in a new row-major tensor: of `a`'s type, or of `SumOf<T>` for 8-bit operands.
template <class T, class B>
auto matmul(const Stream& stream, const TensorBuffer<T>& a, const B& b) {
  using C = std::conditional_t<sizeof(T) == 1, SumOf<T>, T>;
  const detail::AnyOperand operand = detail::any_operand<T>(b);
  const auto [shape, size] = detail::output_shape(a.shape(), operand);
  TensorBuffer<C> c(stream.empty<C>(size), shape);
  if (operand.ends) fill(stream, c.buffer(), C{});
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
