// Matmul with a quantized left operand. Where both operands have bytes of one type, those are
// multiplied as they are, and the scales are applied to the sums.

#include "stdlib/matmul/problem.hpp"

namespace cube::detail {
namespace {

constexpr std::size_t step = 128;

/// The values as a matrix, if they are one and only need scaling.
std::optional<AnyMatrix> values_of(const QuantizedTensor& tensor) {
  const QuantScheme& scheme = tensor.scheme();
  const Shape& shape = tensor.shape();
  if (shape.size() != 2 || tensor.size() == 0 || scheme.bits() != 8 ||
      scheme.mode() != QuantMode::symmetric || scheme.packed_axis() != 0)
    return std::nullopt;
  const DType type = scheme.is_integer()                  ? DType::i8
                     : scheme.value() == QuantValue::e4m3 ? DType::e4m3
                                                          : DType::e5m2;
  return AnyMatrix{tensor.values(), type, shape, {tensor.values().size() / shape[0], 1}};
}

/// Applies the scales that are the same along K, before the caller's epilogue.
class Scaling final : public AnyEpilogue {
public:
  Scaling(std::optional<QuantizedTensor> rows, std::optional<QuantizedTensor> columns,
          const AnyEpilogue* next, DType output)
      : rows_(std::move(rows)), columns_(std::move(columns)), next_(next), output_(output) {}

  [[nodiscard]] bool takes_two() const override { return next_ != nullptr && next_->takes_two(); }

  void bind(Binder& binder) const override {
    binder.comptime_type<Scaling>();
    binder.comptime(next_ != nullptr);
    binder.bind<Scales>(rows_);
    binder.bind<Scales>(columns_);
    if (next_ != nullptr) next_->bind(binder);
  }

  [[nodiscard]] TracedEpilogue declare() const override {
    const auto rows = cube::declare<Scales>(rows_);
    const auto columns = cube::declare<Scales>(columns_);
    return [rows, columns, next = next_ != nullptr ? next_->declare() : nullptr,
            output = output_](std::span<const AnySum> sums, const MatmulPosition& at) -> AnySum {
      Run scaled;
      for (const AnySum& any : sums) {
        Var<f32> sum = std::visit([](const auto& typed) { return cast<f32>(typed); }, any);
        if (rows) sum = sum * rows->at(at.row, 0);
        if (columns) sum = sum * columns->at(at.column * sums.size() + scaled.size(), 0);
        scaled.emplace_back(sum);
      }
      if (next) return next(scaled, at);
      Var<f32> sum = std::get<Var<f32>>(scaled[0]);
      if (!is_integer(output)) return sum;
      // An integer saturates as the narrow type that it is stored in.
      return dispatch<i8, u8, i32>(output,
                                   [&]<class C>(C /*zero*/) { return cast<i32>(cast<C>(sum)); });
    };
  }

private:
  using Scales = std::optional<OperandScales>;

  std::optional<QuantizedTensor> rows_;
  std::optional<QuantizedTensor> columns_;
  const AnyEpilogue* next_;
  DType output_;
};

/// Gives false if the operands or the device do not allow it.
bool multiply_bytes(const Stream& stream, const QuantizedTensor& a, const QuantizedTensor& weights,
                    const AnyMatrix& c, const AnyEpilogue* epilogue, const MatmulOptions& options) {
  const std::optional<AnyMatrix> left = values_of(a);
  std::optional<AnyMatrix> right = values_of(weights);
  if (!left || !right || left->type != right->type || c.type == DType::f64 ||
      a.shape()[1] > most_k_at_once)
    return false;
  std::ranges::reverse(right->shape);
  std::ranges::reverse(right->strides);

  const std::size_t left_k = scale_block(a).second;
  const auto [right_lines, right_k] = scale_block(weights);
  const bool is_right_whole = right_k == all_of_axis;
  const bool has_steps = left_k != all_of_axis || !is_right_whole;
  if (left_k % step != 0 || right_k % step != 0 || (!is_right_whole && right_lines % step != 0))
    return false;
  const auto only_if = [](bool holds, const QuantizedTensor& tensor) {
    return holds ? std::optional(tensor) : std::nullopt;
  };
  const Scaling scaling(only_if(!has_steps, a), only_if(is_right_whole, weights), epilogue, c.type);
  bool is_solved = true;
  for_each_problem(*left, {*right}, c, &scaling, [&](Problem problem) {
    if (has_steps) problem.step_scales.emplace(a, only_if(!is_right_whole, weights));
    return is_solved = solve(stream, problem, options);
  });
  return is_solved;
}

} // namespace

void matmul(const Stream& stream, const QuantizedTensor& a, const AnyOperand& b, const AnyMatrix& c,
            const AnyEpilogue* epilogue, const MatmulOptions& options) {
  if (options.config)
    throw Error("a matmul with a quantized left operand takes no config; tune it");
  output_shape(a.shape(), b);
  check_apart(region_of(c), parts_of(a.buffers()), b);
  if (b.tensor && b.is_transposed && multiply_bytes(stream, a, *b.tensor, c, epilogue, options))
    return;
  if (const auto bytes = values_of(a); bytes && multiply_codes(stream, a, *bytes, b, c, epilogue))
    return;

  const bool is_narrow = stream.device().features().mma_bf16 && c.type != DType::f64;
  dispatch<bf16, f32>(is_narrow ? DType::bf16 : DType::f32, [&]<class F>(F /*zero*/) {
    AnyOperand right = b;
    right.matrix.type = dtype_of<F>;
    matmul(stream, any_matrix(TensorBuffer(dequantize<F>(stream, a), a.shape())), right, c,
           epilogue, options);
  });
}

} // namespace cube::detail
