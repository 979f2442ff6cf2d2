#pragma once

#include <cube/stdlib/view_source.hpp>

namespace cube {

/// Elements by position, however they are stored. A kernel that is written against a view takes a
/// plain buffer or a quantized tensor alike, and is compiled for each.
///
/// `Coords` is `usize` for an index, or `Coordinates` for a coordinate on each axis. Vectors lie
/// along the last axis, and positions count whole vectors there, as a slice's indices do.
template <class T, class Coords = usize>
class View {
  static constexpr bool is_flat = std::is_same_v<Coords, usize>;
  static_assert(is_flat || std::is_same_v<Coords, Coordinates>,
                "a view's coordinates are usize or Coordinates");

  using Value = std::remove_const_t<T>;
  using F = Lane<T>;
  template <class U>
  using LikeThis = std::conditional_t<std::is_const_v<T>, const U, U>;

public:
  /// An index, or a coordinate for each axis.
  using Position = std::conditional_t<is_flat, Var<usize>, Coordinates>;

  /// A `Position`. Making one moves the trace to the caller's line, which errors then name.
  struct At {
    template <std::convertible_to<Position> P>
    At(const P& given, detail::Where where = detail::Where::current()) : position(given) {
      (void)Var<usize>(0, where);
    }
    At(std::initializer_list<Var<usize>> given, detail::Where where = detail::Where::current())
      requires(!is_flat)
        : At(Position(given), where) {}

    /// Internal.
    Position position;
  };

  /// With an index for coordinates, it goes through the source in row-major order.
  explicit View(SharedSource<F> source, u32 width = 1)
      : source_(fitted(std::move(source))), width_(width) {
    if (width < 1 || width > max_vector_width || (width != 1 && !is_vector<T>)) {
      throw Error("a view of width " + std::to_string(width) +
                  " needs a View<const Vector<F>> parameter, and 1 to 256 lanes");
    }
    if (width != 1 && source_->shape().empty()) throw Error("a view without axes has no vectors");
  }

  template <class U>
    requires std::is_convertible_v<U*, T*>
  View(const Slice<U>& slice)
      : View(std::make_shared<detail::SliceSource<U>>(slice), slice.width()) {}

  /// The same elements read-only, or with the other kind of coordinates.
  template <class U, class Other>
    requires std::is_convertible_v<U*, T*>
  View(const View<U, Other>& other) : View(other.source(), other.width()) {}

  View(const View&) = default;
  ~View() = default;
  /// Which view this is gets settled while tracing, so a traced branch could not change it.
  View& operator=(const View&) = delete;

  /// What it reads and writes.
  [[nodiscard]] const SharedSource<F>& source() const { return source_; }
  /// The lanes in one element.
  [[nodiscard]] u32 width() const { return width_; }
  /// The number of axes.
  [[nodiscard]] u32 rank() const { return static_cast<u32>(source_->shape().size()); }

  /// The end of the positions on each axis.
  [[nodiscard]] Position shape() const {
    Coordinates ends;
    for (const Extent& extent : source_->shape()) ends.push_back(extent.value());
    if (!ends.empty()) ends.back() /= width_;
    if constexpr (is_flat) {
      return ends[0];
    } else {
      return ends;
    }
  }
  /// The number of elements; of vectors, if the elements are vectors.
  [[nodiscard]] Var<usize> len() const
    requires is_flat
  {
    return shape();
  }
  /// Whether an element lies at this position.
  [[nodiscard]] Var<bool> contains(const At& at) const {
    return source_->contains(point_of(at.position), width_);
  }

  /// Out of bounds, zero under `launch` and undefined under `launch_unchecked`.
  [[nodiscard]] Var<Value> read(const At& at) const { return read(at.position, Guards::kept); }
  /// Out of bounds, zero.
  [[nodiscard]] Var<Value> read_checked(const At& at) const { return read_masked(at, Var<F>()); }
  /// Out of bounds, `fallback`.
  [[nodiscard]] Var<Value> read_masked(const At& at, const Var<Value>& fallback) const {
    Var<Value> result = filled(fallback);
    cube_if (contains(at)) result = read_unchecked(at);
    return result;
  }
  /// Out of bounds, undefined.
  [[nodiscard]] Var<Value> read_unchecked(const At& at) const {
    return read(at.position, Guards::dropped);
  }
  /// `read(position)`.
  // NOLINTNEXTLINE(readability-const-return-type): `view[i] = x` must not compile
  const Var<Value> operator[](const At& at) const { return read(at); }

  /// Out of bounds, nothing under `launch` and undefined under `launch_unchecked`.
  void write(const At& at, const Var<Value>& value) const
    requires(!std::is_const_v<T>)
  {
    source_->write(point_of(at.position), filled(value), Guards::kept);
  }
  /// Out of bounds, nothing.
  void write_checked(const At& at, const Var<Value>& value) const
    requires(!std::is_const_v<T>)
  {
    cube_if (contains(at)) source_->write(point_of(at.position), filled(value), Guards::dropped);
  }

  /// A view whose positions `layout` maps to those of this one's scalars.
  [[nodiscard]] View<T, Coordinates> through(SharedLayout layout) const {
    return View<T, Coordinates>(
        std::make_shared<detail::LaidOutSource<F>>(source_, std::move(layout)), width_);
  }
  template <std::derived_from<Layout> L>
  [[nodiscard]] View<T, Coordinates> through(const L& layout) const {
    return through(std::make_shared<L>(layout));
  }

  // Shapes and starts count scalars.
  /// The same elements in row-major order, in another shape.
  [[nodiscard]] View<T, Coordinates> reshaped(const Extents& to) const {
    return View<T>(*this).through(plain_layout(to));
  }
  /// Axis `i` of the result is axis `axes[i]` of this.
  [[nodiscard]] View<T, Coordinates> permuted(const Shape& axes) const {
    return through(permuted_layout(source_->shape(), axes));
  }
  /// Repeats the axes of extent 1, and adds leading ones.
  [[nodiscard]] View<T, Coordinates> broadcast_to(const Extents& to) const {
    return through(broadcast_layout(source_->shape(), to));
  }
  /// A box of it, by its start and its extents.
  [[nodiscard]] View sliced(const Extents& start, const Extents& size) const {
    return through(slice_layout(start, size));
  }

  /// The same with vectors along the last axis.
  [[nodiscard]] View<LikeThis<Vector<F>>, Coords> vectorized(u32 lanes) const {
    return View<LikeThis<Vector<F>>, Coords>(source_, lanes);
  }
  /// Each element as `cast<U>` gives it.
  template <class U>
  [[nodiscard]] auto converted() const {
    using Result = View<LikeThis<std::conditional_t<is_vector<T>, Vector<U>, U>>, Coords>;
    return Result(std::make_shared<detail::ConvertedSource<U, F>>(source_), width_);
  }

private:
  static SharedSource<F> fitted(SharedSource<F> source) {
    if (!is_flat || source->shape().size() == 1) return source;
    return std::make_shared<detail::LaidOutSource<F>>(source, flat_layout(source->shape()));
  }

  [[nodiscard]] Coordinates point_of(const Position& position) const {
    Coordinates point{position}; // NOLINT(*-copy-initialization): a position may be one index
    detail::check_rank(point.size(), rank());
    return point;
  }

  [[nodiscard]] Var<Value> read(const Position& position, Guards guards) const {
    const Var<Vector<F>> lanes = source_->read(point_of(position), width_, guards);
    if constexpr (is_vector<T>) {
      return lanes;
    } else {
      return lanes[0];
    }
  }

  /// A scalar goes to every lane.
  [[nodiscard]] Var<Value> filled(const Var<Value>& value) const {
    if constexpr (is_vector<T>) {
      Var<Value> lanes = splat(Var<F>(), width_);
      lanes = value;
      return lanes;
    } else {
      return value;
    }
  }

  SharedSource<F> source_;
  u32 width_;
};

template <class T>
View(const Slice<T>&) -> View<T>;

} // namespace cube
