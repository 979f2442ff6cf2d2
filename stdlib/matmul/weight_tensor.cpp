// A `WeightTensor` as an operand. Each format takes the path that it would take without that type.

#include "stdlib/matmul/problem.hpp"
#include "stdlib/quant/weight_state.hpp"

namespace cube::detail {
namespace {

/// Without the column order.
AnyOperand stored_operand(const WeightState& state, DType type) {
  AnyOperand operand;
  if (const auto* dense = std::get_if<Floats>(&state.stored)) {
    operand = dense->visit([&]<class F>(const Buffer<F>& typed) {
      const TensorBuffer<F> tensor(typed, state.shape);
      AnyOperand viewed = any_operand<f32>(view_of(tensor));
      viewed.dense = any_matrix(tensor);
      return viewed;
    });
  } else if (const auto* blocks = std::get_if<BlockSource>(&state.stored)) {
    operand = any_operand<f32>(block_view(blocks->bytes, state.shape, blocks->format));
  } else {
    operand = any_operand<f32>(std::get<QuantizedTensor>(state.stored));
  }
  operand.matrix.type = type;
  return operand;
}

template <class Bits>
void gather_columns(View<const Bits> input, Slice<const u32> columns, Extent count,
                    Slice<Bits> output) {
  const Var<usize> i = absolute_pos();
  cube_if (i >= output.len()) cube_terminate;
  const Var<usize> place = i % count;
  output[i] = input[i - place + columns[place]];
}

AnyMatrix row_major(const Buffer<u8>& bytes, DType type, const Shape& shape) {
  return {bytes, type, shape, Strided(shape, std::nullopt, SIZE_MAX).strides};
}

} // namespace

AnyOperand operand_of(const WeightTensor& weights, DType type) {
  const WeightState& state = state_of(weights);
  AnyOperand operand = state.order
                           ? AnyOperand{{{}, type, state.shape, {}},
                                        std::make_shared<BoundView<WeightSource>>(weights.view())}
                           : stored_operand(state, type);
  operand.whole = weights;
  return operand;
}

std::pair<AnyMatrix, AnyOperand> unwrapped(const Stream& stream, const AnyMatrix& a,
                                           const AnyOperand& b, const WeightTensor& weights,
                                           bool fills) {
  const WeightState& state = state_of(weights);
  output_shape(a.shape, b);
  std::pair result(a, b);
  auto& [left, right] = result;
  right.whole.reset();
  if (state.order) {
    if (!b.is_transposed) return result;
    // The columns lie along K, so the same order in `a` gives the same sums.
    left = row_major(stream.empty<u8>(volume(a.shape) * size_of(a.type)), a.type, a.shape);
    const auto gather = [&]<class Bits>(Bits /*zero*/) {
      const Buffer<Bits> output = result.first.bytes.as<Bits>();
      launch<gather_columns<Bits>>(stream, grid_for(stream, output.size()),
                                   TensorBuffer<Bits>(a.bytes.as<Bits>(), a.shape, a.strides),
                                   state.order->columns,
                                   ExtentArgument(a.shape.back(), output.size(), 1), output);
    };
    if (fills) dispatch<u16, u32>(size_of(a.type) == 2 ? DType::u16 : DType::u32, gather);
    right = stored_operand(state, a.type);
    right.matrix.shape = b.matrix.shape;
    right.is_transposed = true;
    right.ends = b.ends;
  }
  if (right.stored != a.type) return result;
  AnyMatrix dense = row_major(state.buffers().front(), a.type, state.shape);
  dense.shape = b.matrix.shape;
  if (b.is_transposed) std::swap(dense.strides.back(), dense.strides.rbegin()[1]);
  right = {.matrix = dense, .ends = b.ends};
  return result;
}

} // namespace cube::detail
