#pragma once

#include <cube/core.hpp>

namespace cube::detail {

struct Patches;

/// Matrices in a buffer. An operand's lines are the rows of `a` or the columns of `b`, and the
/// other axis is K. The output's lines are its rows. Strides count elements.
struct Lines {
  Buffer<u8> bytes;
  DType type;
  std::size_t batches;
  std::size_t count;
  std::size_t length;
  std::size_t batch_stride;
  std::size_t line_stride;
  std::size_t element_stride;
  /// With these, it is no tensor, and only a `MatmulOperand` reads it.
  const Patches* patches = nullptr;

  /// Whether neighbours in memory are those along a line, not those across lines.
  [[nodiscard]] bool runs_along() const {
    return element_stride <= line_stride || count == 1 || patches != nullptr;
  }
  /// Batches, then the two axes as they are stored. There is one batch if all are the same.
  [[nodiscard]] Shape stored_shape() const {
    const std::size_t distinct = batch_stride == 0 ? 1 : batches;
    return runs_along() ? Shape{distinct, count, length} : Shape{distinct, length, count};
  }
  [[nodiscard]] Shape stored_strides() const {
    return runs_along() ? Shape{batch_stride, line_stride, element_stride}
                        : Shape{batch_stride, element_stride, line_stride};
  }
  template <class T>
  [[nodiscard]] TensorBuffer<T> stored() const {
    return {bytes.as<T>(), stored_shape(), stored_strides()};
  }
};

} // namespace cube::detail
