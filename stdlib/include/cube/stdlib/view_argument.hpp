#pragma once

// Views that are built on the host, as arguments of a launch.

#include <cube/stdlib/overlap.hpp>
#include <cube/stdlib/view.hpp>

namespace cube {
namespace detail {

/// The layouts between a view and a flat source.
class CUBE_API ViewPlan {
public:
  /// Row-major without `strides`.
  ViewPlan(Shape shape, std::optional<Shape> strides, u32 width);

  [[nodiscard]] const Shape& shape() const { return steps_.back().shape; }
  [[nodiscard]] u32 width() const { return width_; }
  [[nodiscard]] bool is_plain() const {
    return steps_.size() == 1 && steps_[0].kind == Kind::plain;
  }

  // Each throws if it does not suit the shape.
  void vectorize(u32 width);
  void reshape(const Shape& to);
  void permute(const Shape& axes);
  void broadcast(const Shape& to);
  void slice(const Shape& start, const Shape& size);
  void untile(const Shape& to, const Shape& tile);
  void swizzle(Swizzle swizzle);

  /// What it reads of `source`. From a layout that no strides describe, it is all that that reads.
  [[nodiscard]] Region region(const Buffer<u8>& source, std::size_t element_bytes) const;

  /// `is_flat` is for a view with an index for coordinates.
  void bind(Binder& binder, bool is_flat) const;
  /// From the source outward.
  [[nodiscard]] std::vector<SharedLayout> declare(bool is_flat) const;

private:
  enum class Kind : u8 { plain, strided, permuted, broadcast, sliced, tiled, swizzled };

  struct Step {
    Kind kind;
    Shape shape;
    /// Strides or starts, which are run-time values; or else comptime ones.
    Shape sizes;

    [[nodiscard]] bool has_run_time_sizes() const {
      return kind == Kind::strided || kind == Kind::sliced;
    }
  };

  [[nodiscard]] bool is_identity(bool is_flat) const;
  [[nodiscard]] std::size_t largest_volume() const;

  std::vector<Step> steps_;
  u32 width_;
};

template <class A>
concept MakesSource = requires(const A& argument, Binder& binder) { argument.bind(binder); };

/// The element that a view's source is read as.
template <class Source>
struct StoredIn {
  using type = f32;
};
template <class T>
struct StoredIn<Buffer<T>> {
  using type = T;
};

/// A view's argument under a user's layout; see `with_layout`.
template <class L, class Source, class Parameters, class Arguments>
struct LayoutArgument {
  Source source;
  Arguments arguments;
};

} // namespace detail

/// The argument for a `View`: something to read from, and layouts over it. Shapes count scalars.
/// `Source` is a `Buffer`, or any argument that a view takes.
template <class Source>
class ViewArgument {
public:
  ViewArgument(Source source, detail::ViewPlan plan)
      : source_(std::move(source)), plan_(std::move(plan)) {}

  /// The extents, outermost first.
  [[nodiscard]] const Shape& shape() const { return plan_.shape(); }
  /// The lanes in one element.
  [[nodiscard]] u32 width() const { return plan_.width(); }

  /// At launch, the width must divide the last extent, or for an index the number of elements.
  [[nodiscard]] ViewArgument vectorized(u32 lanes) const {
    return with(&detail::ViewPlan::vectorize, lanes);
  }
  /// The same elements in row-major order, in another shape.
  [[nodiscard]] ViewArgument reshaped(const Shape& to) const {
    return with(&detail::ViewPlan::reshape, to);
  }
  /// Axis `i` of the result is axis `axes[i]` of this.
  [[nodiscard]] ViewArgument permuted(const Shape& axes) const {
    return with(&detail::ViewPlan::permute, axes);
  }
  /// Repeats the axes of extent 1, and adds leading ones.
  [[nodiscard]] ViewArgument broadcast_to(const Shape& to) const {
    return with(&detail::ViewPlan::broadcast, to);
  }
  /// A box of it, by its start and its extents.
  [[nodiscard]] ViewArgument sliced(const Shape& start, const Shape& size) const {
    return with(&detail::ViewPlan::slice, start, size);
  }
  /// The tensor of shape `to` that these elements are the tiles of; see `tiled_layout`.
  [[nodiscard]] ViewArgument tiled(const Shape& to, const Shape& tile) const {
    return with(&detail::ViewPlan::untile, to, tile);
  }
  /// Reads its source at indices that a `Swizzle` has changed.
  [[nodiscard]] ViewArgument swizzled(Swizzle swizzle) const {
    return with(&detail::ViewPlan::swizzle, swizzle);
  }

private:
  template <class P>
  friend struct Parameter;
  /// Null if there is a layout between them.
  friend const Source* whole_source_of(const ViewArgument& view) {
    return view.plan_.is_plain() ? &view.source_ : nullptr;
  }

  friend const Source& source_of(const ViewArgument& view) { return view.source_; }
  friend const detail::ViewPlan& plan_of(const ViewArgument& view) { return view.plan_; }

  template <class Change, class... Arguments>
  [[nodiscard]] ViewArgument with(Change change, const Arguments&... arguments) const {
    ViewArgument result = *this;
    (result.plan_.*change)(arguments...);
    return result;
  }

  Source source_;
  detail::ViewPlan plan_;
};

/// The argument for a `View` of this memory.
template <class T>
ViewArgument<Buffer<Lane<T>>> view_of(const Buffer<T>& buffer) {
  return {buffer.template as<Lane<T>>(),
          {{buffer.size() * buffer.width()}, std::nullopt, buffer.width()}};
}

template <class T>
ViewArgument<Buffer<Lane<T>>> view_of(const TensorBuffer<T>& tensor) {
  return {tensor.buffer().template as<Lane<T>>(),
          {tensor.shape(), tensor.strides(), tensor.buffer().width()}};
}

/// `source` through the layout `L(Ps...)`, whose parameters are bound to `arguments`.
template <std::derived_from<Layout> L, class... Ps, class Source, class... Arguments>
auto with_layout(const Source& source, const Arguments&... arguments) {
  static_assert(sizeof...(Ps) == sizeof...(Arguments),
                "give one argument for each parameter of the layout");
  return detail::LayoutArgument<L, Source, std::tuple<Ps...>, std::tuple<Arguments...>>{
      source, {arguments...}};
}

/// A view takes a buffer, a `TensorBuffer`, a `ViewArgument`, what has a `view()`, or any argument
/// with these members:
///
///     void bind(Binder&) const;
///     View<const F> declare() const;  // of any element type, which is converted
template <class T, class Coords>
struct Parameter<View<T, Coords>> {
  template <class Argument>
  static void bind(Binder& binder, const Argument& argument) {
    binder.comptime_type<Argument>();
    bind_parts(binder, argument);
  }

  template <class Argument>
  static View<T, Coords> declare(const Argument& argument) {
    if constexpr (detail::MakesSource<Argument>) {
      static_assert(
          std::is_const_v<T> && detail::is_real(dtype_of<T>),
          "a quantized tensor is read as a View<const F> or a View<const Vector<F>> of floats");
      return View<T, Coords>(argument.declare().template converted<Lane<T>>().source());
    } else if constexpr (requires { argument.view(); }) {
      return declare(argument.view());
    } else {
      return cube::declare<Slice<T>>(argument);
    }
  }
  template <class U>
  static View<T, Coords> declare(const TensorBuffer<U>& tensor) {
    return declare(view_of(tensor));
  }
  template <class Source>
  static View<T, Coords> declare(const ViewArgument<Source>& argument) {
    SharedSource<Lane<T>> source = cube::declare<View<T>>(argument.source_).source();
    for (const SharedLayout& layout : argument.plan_.declare(is_flat))
      source = std::make_shared<detail::LaidOutSource<Lane<T>>>(source, layout);
    return View<T, Coords>(source, argument.width());
  }
  template <class L, class Source, class... Ps, class Arguments>
  static View<T, Coords>
  declare(const detail::LayoutArgument<L, Source, std::tuple<Ps...>, Arguments>& argument) {
    const auto source = cube::declare<View<T, Coordinates>>(argument.source);
    return std::apply(
        [&](const auto&... parts) { return source.through(L{cube::declare<Ps>(parts)...}); },
        argument.arguments);
  }

private:
  static constexpr bool is_flat = std::is_same_v<Coords, usize>;

  template <class Argument>
  static void bind_parts(Binder& binder, const Argument& argument) {
    if constexpr (detail::MakesSource<Argument>) {
      argument.bind(binder);
    } else if constexpr (requires { argument.view(); }) {
      bind_parts(binder, argument.view());
    } else {
      binder.bind<Slice<T>>(argument);
    }
  }
  template <class U>
  static void bind_parts(Binder& binder, const TensorBuffer<U>& tensor) {
    bind_parts(binder, view_of(tensor));
  }
  template <class Source>
  static void bind_parts(Binder& binder, const ViewArgument<Source>& argument) {
    binder.bind<View<T>>(argument.source_);
    argument.plan_.bind(binder, is_flat);
  }
  template <class L, class Source, class... Ps, class Arguments>
  static void
  bind_parts(Binder& binder,
             const detail::LayoutArgument<L, Source, std::tuple<Ps...>, Arguments>& argument) {
    binder.bind<View<T, Coordinates>>(argument.source);
    std::apply([&](const auto&... parts) { (binder.bind<Ps>(parts), ...); }, argument.arguments);
  }
};

} // namespace cube
