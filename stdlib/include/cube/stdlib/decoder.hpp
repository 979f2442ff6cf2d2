#pragma once

// Quantized weights that go from memory straight to the tensor cores' registers, for users'
// kernels.

#include <cube/stdlib/matmul_parts.hpp>

namespace cube {

/// The K of a `WeightBlock`.
inline constexpr u32 weight_step = 128;

namespace detail {

class Decoder;

/// A `WeightBlock` without its type.
class CUBE_API AnyWeightBlock {
public:
  AnyWeightBlock(std::shared_ptr<const Decoder> decoder, const Var<usize>& first_row, Count rows,
                 const Var<u32>& step, Where where);
  AnyWeightBlock(const AnyWeightBlock&) = default;
  AnyWeightBlock& operator=(const AnyWeightBlock& other);
  ~AnyWeightBlock() = default;

  void multiply(const TileBytes& right, Matrix<f32>& sums, Where where) const;

private:
  std::shared_ptr<const Decoder> decoder_;
  Var<usize> first_row_;
  u32 rows_;
  Var<u32> step_;
  /// What the unit has loaded of each of its rows.
  std::vector<std::vector<Var<u32>>> words_;
  Where made_at_;
};

struct DeclaredDecoder {
  std::shared_ptr<const Decoder> decoder;
  Var<usize> rows;
  Var<usize> columns;
};

CUBE_API void bind_decoder(Binder& binder, const AnyOperand& weights, DType type);
CUBE_API DeclaredDecoder declare_decoder(const AnyOperand& weights, DType type);

} // namespace detail

/// Some rows x `weight_step` of weights that a plane has asked memory for. It can be assigned
/// another of the same decoder and rows, to load ahead.
template <class F>
class WeightBlock {
public:
  explicit WeightBlock(const detail::AnyWeightBlock& any) : any_(any) {}

private:
  friend const detail::AnyWeightBlock& block_of(const WeightBlock& block) { return block.any_; }

  detail::AnyWeightBlock any_;
};

/// Weights of N x K that multiply an `F`. Its argument is a `WeightTensor`, a `QuantizedTensor` or
/// a view.
template <class F>
class WeightDecoder {
  static_assert(std::is_same_v<F, f16> || std::is_same_v<F, bf16>,
                "a WeightDecoder multiplies f16 or bf16");

public:
  explicit WeightDecoder(detail::DeclaredDecoder declared) : own_(std::move(declared)) {}

  /// The number of rows.
  [[nodiscard]] Var<usize> rows() const { return own_.rows; }
  /// The number of columns.
  [[nodiscard]] Var<usize> columns() const { return own_.columns; }

  /// A whole plane loads 16, 32, 48 or 64 `rows`, at the `step`th 128 of K. What lies outside the
  /// weights adds nothing.
  [[nodiscard]] WeightBlock<F> load(const Var<usize>& first_row, detail::Count rows,
                                    const Var<u32>& step,
                                    detail::Where where = detail::Where::current()) const {
    return WeightBlock<F>({own_.decoder, first_row, rows, step, where});
  }

private:
  detail::DeclaredDecoder own_;
};

/// `sums += left * right`, within the error bound of `matmul`. `right` is 128 x N, and is stored
/// along K, so it is a `transposed()` tile. All units of the plane must be active.
template <class F>
void mma(const WeightBlock<F>& left, const Tile<F>& right, Matrix<f32>& sums,
         detail::Where where = detail::Where::current()) {
  block_of(left).multiply(bytes_of(right), sums, where);
}

template <class F>
struct Parameter<WeightDecoder<F>> {
  template <class Weights>
  static void bind(Binder& binder, const Weights& weights) {
    detail::bind_decoder(binder, operand(weights), dtype_of<F>);
  }
  template <class Weights>
  static WeightDecoder<F> declare(const Weights& weights) {
    return WeightDecoder<F>(detail::declare_decoder(operand(weights), dtype_of<F>));
  }

private:
  template <class Weights>
  static detail::AnyOperand operand(const Weights& weights) {
    return detail::any_operand<F>(detail::Transposed<Weights>{weights});
  }
};

} // namespace cube
