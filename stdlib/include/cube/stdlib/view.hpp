#pragma once

#include <cube/core.hpp>

namespace cube {

/// How coordinates of type `Coords` are traced and compared.
template <class Coords>
struct Coordinates;

template <>
struct Coordinates<usize> {
  using Position = Var<usize>;
  static Var<bool> contains(const Position& shape, const Position& position) {
    return position < shape;
  }
};

template <class Coords>
using Position = typename Coordinates<Coords>::Position;

/// Whether an access keeps the guards of the launch.
enum class Guards : u8 { kept, dropped };

/// What a `View` reads from. It is called while tracing, so its virtual calls cost nothing at run
/// time. Derive from it to decode a format of your own.
template <class T, class Coords = usize>
class ViewSource {
public:
  virtual ~ViewSource() = default;

  [[nodiscard]] virtual Position<Coords> shape() const = 0;
  /// Lanes in one element.
  [[nodiscard]] virtual u32 width() const = 0;
  [[nodiscard]] virtual Var<bool> contains(const Position<Coords>& position) const {
    return Coordinates<Coords>::contains(shape(), position);
  }
  [[nodiscard]] virtual Var<T> read(const Position<Coords>& position, Guards guards) const = 0;
  virtual void write(const Position<Coords>& /*position*/, const Var<T>& /*value*/,
                     Guards /*guards*/) const {
    throw Error("this view cannot be written; take it as a View<const T>");
  }
};

namespace detail {

template <class T>
class SliceSource final : public ViewSource<std::remove_const_t<T>> {
  using Value = std::remove_const_t<T>;

public:
  explicit SliceSource(const Slice<T>& slice) : slice_(slice) {}

  [[nodiscard]] Var<usize> shape() const override { return slice_.len(); }
  [[nodiscard]] u32 width() const override { return slice_.width(); }
  [[nodiscard]] Var<Value> read(const Var<usize>& position, Guards guards) const override {
    return with(guards)[position];
  }
  void write(const Var<usize>& position, const Var<Value>& value, Guards guards) const override {
    if constexpr (std::is_const_v<T>) {
      ViewSource<Value>::write(position, value, guards);
    } else {
      with(guards)[position] = value;
    }
  }

private:
  [[nodiscard]] Slice<T> with(Guards guards) const {
    return guards == Guards::kept ? slice_ : slice_.unchecked();
  }

  Slice<T> slice_;
};

} // namespace detail

/// Elements by position, however they are stored. A kernel that is written against a view takes a
/// plain buffer or a quantized tensor alike, and is compiled for each. Positions count whole
/// vectors, as a slice's indices do.
template <class T, class Coords = usize>
class View {
  using Value = std::remove_const_t<T>;
  using Source = ViewSource<Value, Coords>;

public:
  explicit View(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  template <class U>
    requires(std::is_same_v<Coords, usize> && std::is_convertible_v<U*, T*>)
  View(const Slice<U>& slice) : source_(std::make_shared<detail::SliceSource<U>>(slice)) {}

  /// A read-only view of a writable one.
  template <class U>
    requires(std::is_const_v<T> && std::is_same_v<U, Value>)
  View(const View<U, Coords>& other) : source_(other.source_) {}

  View(const View&) = default;
  ~View() = default;
  /// Which view this is gets settled while tracing, so a traced branch could not change it.
  View& operator=(const View&) = delete;

  [[nodiscard]] Position<Coords> shape() const { return source_->shape(); }
  [[nodiscard]] Var<usize> len() const
    requires std::is_same_v<Coords, usize>
  {
    return shape();
  }
  [[nodiscard]] u32 width() const { return source_->width(); }
  [[nodiscard]] Var<bool> contains(const Position<Coords>& position) const {
    return source_->contains(position);
  }

  /// Out of bounds, zero under `launch` and undefined under `launch_unchecked`.
  [[nodiscard]] Var<Value> read(const Position<Coords>& position) const {
    return source_->read(position, Guards::kept);
  }
  /// Out of bounds, zero.
  [[nodiscard]] Var<Value> read_checked(const Position<Coords>& position) const {
    return read_masked(position, 0);
  }
  /// Out of bounds, `fallback`.
  [[nodiscard]] Var<Value> read_masked(const Position<Coords>& position,
                                       const Var<Value>& fallback) const {
    Var<Value> result;
    if constexpr (is_vector<T>) result = splat<Value>(0, width());
    result = fallback;
    cube_if (contains(position)) result = read(position);
    return result;
  }
  /// Out of bounds, undefined.
  [[nodiscard]] Var<Value> read_unchecked(const Position<Coords>& position) const {
    return source_->read(position, Guards::dropped);
  }
  /// `read(position)`.
  // NOLINTNEXTLINE(readability-const-return-type): `view[i] = x` must not compile
  const Var<Value> operator[](const Position<Coords>& position) const { return read(position); }

  /// Out of bounds, nothing under `launch` and undefined under `launch_unchecked`.
  void write(const Position<Coords>& position, const Var<Value>& value) const
    requires(!std::is_const_v<T>)
  {
    source_->write(position, value, Guards::kept);
  }

private:
  template <class, class>
  friend class View;

  std::shared_ptr<const Source> source_;
};

/// A view takes a buffer, or any argument with these members:
///
///     void bind(Binder&) const;
///     template <class T> View<T, Coords> declare() const;
template <class T, class Coords>
struct Parameter<View<T, Coords>> {
  template <class Argument>
  static constexpr bool is_custom =
      requires(const Argument& argument, Binder& binder) { argument.bind(binder); };

  template <class Argument>
  static void bind(Binder& binder, const Argument& argument) {
    binder.comptime_type<Argument>();
    if constexpr (is_custom<Argument>) {
      argument.bind(binder);
    } else {
      binder.bind<Slice<T>>(argument);
    }
  }

  template <class Argument>
  static View<T, Coords> declare(const Argument& argument) {
    if constexpr (is_custom<Argument>) {
      return argument.template declare<T>();
    } else {
      return cube::declare<Slice<T>>(argument);
    }
  }
};

} // namespace cube
