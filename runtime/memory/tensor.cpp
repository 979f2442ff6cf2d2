#include <cube/runtime/tensor.hpp>

#include <numeric>

namespace cube::detail {
namespace {

std::size_t checked_product(const Shape& shape) {
  std::size_t product = 1;
  for (const std::size_t extent : shape) {
    if (__builtin_mul_overflow(product, extent, &product))
      throw Error("the shape " + to_string(shape) + " has too many elements");
  }
  return product;
}

} // namespace

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::size_t extent : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return '[' + text + ']';
}

Strided::Strided(Shape given_shape, std::optional<Shape> given_strides, std::size_t available)
    : shape(std::move(given_shape)), size(checked_product(shape)) {
  if (given_strides) {
    strides = std::move(*given_strides);
  } else {
    strides.resize(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::size_t{1},
                        std::multiplies());
  }
  const auto refuse = [&](const std::string& cause) {
    throw Error("a tensor of shape " + to_string(shape) + " and strides " + to_string(strides) +
                ' ' + cause);
  };
  if (strides.size() != shape.size()) refuse("needs one stride for each axis");
  if (size == 0) return;
  std::size_t last = 0;
  bool overflows = false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::size_t span = 0;
    overflows |= __builtin_mul_overflow(shape[axis] - 1, strides[axis], &span) ||
                 __builtin_add_overflow(last, span, &last);
  }
  if (overflows || last >= available)
    refuse("reaches past its buffer of " + std::to_string(available));
  reach = last + 1;
}

bool Strided::is_contiguous() const {
  std::size_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis])
    if (size != 0 && shape[axis] != 1 && strides[axis] != expected) return false;
  return true;
}

void Strided::permute(const Shape& axes) {
  Shape in_order(shape.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  if (!std::is_permutation(axes.begin(), axes.end(), in_order.begin(), in_order.end())) {
    throw Error(to_string(axes) + " does not name each axis of " + to_string(shape) + " once");
  }
  const Strided old = *this;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    shape[axis] = old.shape[axes[axis]];
    strides[axis] = old.strides[axes[axis]];
  }
}

void Strided::broadcast(const Shape& to) {
  const auto stretches = [](std::size_t from, std::size_t extent) {
    return from == extent || from == 1;
  };
  if (to.size() < shape.size() ||
      !std::equal(shape.rbegin(), shape.rend(), to.rbegin(), stretches)) {
    throw Error("the shape " + to_string(shape) + " does not broadcast to " + to_string(to));
  }
  shape.insert(shape.begin(), to.size() - shape.size(), 1);
  strides.insert(strides.begin(), to.size() - strides.size(), 0);
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (shape[axis] != to[axis]) strides[axis] = 0;
  }
  shape = to;
  size = checked_product(to);
}

void Strided::check_width(std::size_t width) const {
  if (width == 1) return;
  bool fits = !shape.empty() && strides.back() == 1 && shape.back() % width == 0;
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) fits &= strides[axis] % width == 0;
  if (fits) return;
  throw Error("a tensor of shape " + to_string(shape) + " and strides " + to_string(strides) +
              " has no vectors of " + std::to_string(width) +
              "; the last stride must be 1, and the last extent and the other strides multiples of "
              "the width");
}

} // namespace cube::detail
