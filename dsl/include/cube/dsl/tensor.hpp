#pragma once

#include <cube/dsl/convert.hpp>
#include <cube/dsl/slice.hpp>

#include <vector>

namespace cube {

/// A slice with a shape and strides. The rank is comptime. Shapes and strides count scalars, even
/// if the elements are vectors; `[i]` indexes the memory, as on any slice.
template <class T>
class Tensor : public Slice<T> {
public:
  Tensor(const Slice<T>& memory, std::vector<Var<usize>> shape, std::vector<Var<usize>> strides)
      : Slice<T>(memory), shape_(std::move(shape)), strides_(std::move(strides)) {}

  /// The number of axes.
  [[nodiscard]] u32 rank() const { return static_cast<u32>(shape_.size()); }
  /// A traced axis past the rank gives zero.
  [[nodiscard]] Var<usize> shape(detail::Index axis) const { return pick(shape_, axis); }
  /// The scalars between neighbours along an axis.
  [[nodiscard]] Var<usize> stride(detail::Index axis) const { return pick(strides_, axis); }

  /// The number of elements in the shape; of vectors, if the elements are vectors.
  [[nodiscard]] Var<usize> size() const {
    Var<usize> product = 1;
    for (const Var<usize>& extent : shape_) product *= extent;
    return product / this->width();
  }

  /// The index in memory of the element that is number `position` in row-major order.
  [[nodiscard]] Var<usize> offset(const Var<usize>& position) const {
    Var<usize> rest = position * this->width();
    Var<usize> index = 0;
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      index += (axis == 0 ? rest : rest % shape_[axis]) * strides_[axis];
      rest /= shape_[axis];
    }
    return index / this->width();
  }

private:
  static Var<usize> pick(const std::vector<Var<usize>>& values, const detail::Index& axis) {
    if (axis.value.form == detail::Operand::Form::number) {
      if (axis.value.number.bits < values.size())
        return {values[axis.value.number.bits], axis.where};
      detail::builder::refuse("a tensor of rank " + std::to_string(values.size()) +
                                  " has no axis " + to_string(axis.value.number),
                              axis.where);
    }
    const Var<u64> number(detail::builder::variable(DType::u64, axis.value, axis.where));
    Var<usize> result = 0;
    for (std::size_t i = 0; i < values.size(); ++i) result = select(number == i, values[i], result);
    return result;
  }

  std::vector<Var<usize>> shape_;
  std::vector<Var<usize>> strides_;
};

} // namespace cube
