#pragma once

#include <cube/stdlib/layout.hpp>

namespace cube {

/// Whether an access keeps the guards of the launch.
enum class Guards : u32 { kept, dropped };

/// What a `View` of `F`s reads from. It is called while tracing, so its virtual calls cost nothing
/// at run time. The last coordinate of a point counts vectors of `width`, which may be any number.
template <class F>
class ViewSource {
public:
  virtual ~ViewSource() = default;

  /// In scalars.
  [[nodiscard]] virtual Extents shape() const = 0;
  /// Whether an element lies at this position.
  [[nodiscard]] virtual Var<bool> contains(const Coordinates& point, u32 width) const {
    return detail::is_inside(point, shape(), width);
  }
  /// With its guards kept, it gives zero out of bounds.
  [[nodiscard]] virtual Var<Vector<F>> read(const Coordinates& point, u32 width,
                                            Guards guards) const = 0;
  /// Stores a vector, if the source can be written.
  virtual void write(const Coordinates& /*point*/, const Var<Vector<F>>& /*value*/,
                     Guards /*guards*/) const {
    throw Error("this view cannot be written; take it as a View<const T>");
  }
};

/// A source that several views may hold.
template <class F>
using SharedSource = std::shared_ptr<const ViewSource<F>>;

namespace detail {

template <class T>
class SliceSource final : public ViewSource<Lane<T>> {
  using F = Lane<T>;

public:
  explicit SliceSource(const Slice<T>& slice) : slice_(slice) {}

  [[nodiscard]] Extents shape() const override {
    return {Extent(Var<usize>(slice_.len() * slice_.width()), slice_.width())};
  }
  [[nodiscard]] Var<bool> contains(const Coordinates& point, u32 width) const override {
    return point[0] < vectors(width, Guards::kept).len();
  }
  [[nodiscard]] Var<Vector<F>> read(const Coordinates& point, u32 width,
                                    Guards guards) const override {
    return vectors(width, guards)[point[0]];
  }
  void write(const Coordinates& point, const Var<Vector<F>>& value, Guards guards) const override {
    if constexpr (std::is_const_v<T>) {
      ViewSource<F>::write(point, value, guards);
    } else {
      vectors(value.width(), guards)[point[0]] = value;
    }
  }

private:
  [[nodiscard]] auto vectors(u32 width, Guards guards) const {
    return (guards == Guards::kept ? slice_ : slice_.unchecked()).template as<F>(width);
  }

  Slice<T> slice_;
};

template <class F>
class LaidOutSource final : public ViewSource<F> {
public:
  LaidOutSource(SharedSource<F> source, SharedLayout layout)
      : source_(std::move(source)), layout_(std::move(layout)) {}

  [[nodiscard]] Extents shape() const override { return layout_->shape(); }

  [[nodiscard]] Var<bool> contains(const Coordinates& point, u32 width) const override {
    Var<bool> inside = true;
    for (const Piece& piece : pieces(point, width, Guards::kept))
      inside &= piece.is_inside & source_->contains(piece.point, piece.source_width);
    return inside;
  }

  [[nodiscard]] Var<Vector<F>> read(const Coordinates& point, u32 width,
                                    Guards guards) const override {
    std::vector<Var<Vector<F>>> parts;
    for (const Piece& piece : pieces(point, width, guards)) {
      Var<Vector<F>> part = source_->read(piece.point, piece.source_width, guards);
      // A source without axes has no place out of bounds.
      if (piece.point.empty()) part = select(piece.is_inside, part, Var<F>());
      parts.push_back(piece.lanes == piece.source_width ? part : splat(part[0], piece.lanes));
    }
    return concat(parts);
  }

  void write(const Coordinates& point, const Var<Vector<F>>& value, Guards guards) const override {
    u32 end = 0;
    for (const Piece& piece : pieces(point, value.width(), guards)) {
      end += piece.lanes;
      std::vector<Var<F>> lanes;
      for (u32 lane = end - piece.source_width; lane < end; ++lane) lanes.push_back(value[lane]);
      cube_if (piece.is_inside | !piece.point.empty())
        source_->write(piece.point, concat(lanes), guards);
    }
  }

private:
  [[nodiscard]] std::vector<Piece> pieces(const Coordinates& point, u32 width,
                                          Guards guards) const {
    return pieces_of(*layout_, point, width, source_->shape(), guards == Guards::kept);
  }

  SharedSource<F> source_;
  SharedLayout layout_;
};

template <class F, class From>
class ConvertedSource final : public ViewSource<F> {
public:
  explicit ConvertedSource(SharedSource<From> source) : source_(std::move(source)) {}

  [[nodiscard]] Extents shape() const override { return source_->shape(); }
  [[nodiscard]] Var<bool> contains(const Coordinates& point, u32 width) const override {
    return source_->contains(point, width);
  }
  [[nodiscard]] Var<Vector<F>> read(const Coordinates& point, u32 width,
                                    Guards guards) const override {
    return cast<F>(source_->read(point, width, guards));
  }
  void write(const Coordinates& point, const Var<Vector<F>>& value, Guards guards) const override {
    source_->write(point, cast<From>(value), guards);
  }

private:
  SharedSource<From> source_;
};

} // namespace detail
} // namespace cube
