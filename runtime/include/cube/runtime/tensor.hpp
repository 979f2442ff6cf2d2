#pragma once

#include <cube/dsl/tensor.hpp>
#include <cube/runtime/parameters.hpp>

namespace cube {

/// A tensor's extents or strides, outermost first.
using Shape = std::vector<std::size_t>;

namespace detail {

CUBE_API std::string to_string(const Shape& shape);

/// A shape with its strides, in scalars.
struct CUBE_API Strided {
  /// Row-major without `given_strides`. Throws if it reaches past `available` scalars.
  Strided(Shape given_shape, std::optional<Shape> given_strides, std::size_t available);

  void permute(const Shape& axes);
  void broadcast(const Shape& to);
  /// Throws unless vectors of `width` lie along the last axis.
  void check_width(std::size_t width) const;
  [[nodiscard]] bool is_contiguous() const;

  Shape shape;
  Shape strides;
  /// The product of the shape.
  std::size_t size = 1;
  /// The scalars from the first up to the last.
  std::size_t reach = 0;
};

} // namespace detail

/// A buffer with a shape and strides: the argument for a `Tensor`.
template <class T>
class TensorBuffer {
public:
  /// Row-major.
  TensorBuffer(Buffer<T> buffer, Shape shape)
      : TensorBuffer(buffer, detail::Strided(std::move(shape), std::nullopt, scalars(buffer))) {}
  TensorBuffer(Buffer<T> buffer, Shape shape, Shape strides)
      : TensorBuffer(buffer,
                     detail::Strided(std::move(shape), std::move(strides), scalars(buffer))) {}

  /// The memory, from the first element on.
  [[nodiscard]] const Buffer<T>& buffer() const { return buffer_; }
  /// The extents, outermost first.
  [[nodiscard]] const Shape& shape() const { return layout_.shape; }
  /// The scalars between neighbours along each axis.
  [[nodiscard]] const Shape& strides() const { return layout_.strides; }
  /// The number of elements in the shape; of vectors, if the elements are vectors.
  [[nodiscard]] std::size_t size() const { return layout_.size / buffer_.width(); }
  /// Whether the elements lie in row-major order from the start of the buffer, without gaps.
  [[nodiscard]] bool is_contiguous() const { return layout_.is_contiguous(); }

  /// Axis `i` of the result is axis `axes[i]` of this.
  [[nodiscard]] TensorBuffer permuted(const Shape& axes) const {
    detail::Strided layout = layout_;
    layout.permute(axes);
    return {buffer_, std::move(layout)};
  }

  /// Repeats the axes of extent 1, and adds leading ones, with a stride of 0.
  [[nodiscard]] TensorBuffer broadcast_to(const Shape& shape) const {
    detail::Strided layout = layout_;
    layout.broadcast(shape);
    return {buffer_, std::move(layout)};
  }

  /// With vectors along the last axis, whose stride must be 1.
  [[nodiscard]] TensorBuffer<Vector<Lane<T>>> vectorized(std::integral auto width) const {
    return {buffer_.vectorized(width), shape(), strides()};
  }

private:
  TensorBuffer(Buffer<T> buffer, detail::Strided layout)
      : buffer_(std::move(buffer)), layout_(std::move(layout)) {
    layout_.check_width(buffer_.width());
  }
  static std::size_t scalars(const Buffer<T>& buffer) { return buffer.size() * buffer.width(); }

  Buffer<T> buffer_;
  detail::Strided layout_;
};

/// A tensor takes a `TensorBuffer`, or a buffer as one axis.
template <class T>
struct Parameter<Tensor<T>> {
  template <class Argument>
  static void bind(Binder& binder, const Argument& argument) {
    with_parts(argument, [&](const auto& buffer, const auto& shape, const auto& strides) {
      binder.bind<Slice<T>>(buffer);
      binder.bind<Sizes>(shape);
      binder.bind<Sizes>(strides);
    });
  }

  template <class Argument>
  static Tensor<T> declare(const Argument& argument) {
    return with_parts(argument, [](const auto& buffer, const auto& shape, const auto& strides) {
      return Tensor<T>{cube::declare<Slice<T>>(buffer), cube::declare<Sizes>(shape),
                       cube::declare<Sizes>(strides)};
    });
  }

private:
  using Sizes = std::vector<Var<usize>>;

  template <class U, class Fn>
  static auto with_parts(const TensorBuffer<U>& tensor, Fn use) {
    return use(tensor.buffer(), tensor.shape(), tensor.strides());
  }
  template <class U, class Fn>
  static auto with_parts(const Buffer<U>& buffer, Fn use) {
    return use(buffer, std::array{buffer.size() * buffer.width()}, std::array{1});
  }
  template <class U, class Fn>
  static auto with_parts(const BufferDescription<U>& description, Fn use) {
    return with_parts(layout_of(description), use);
  }
};

} // namespace cube
