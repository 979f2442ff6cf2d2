#pragma once

// Layouts say where a view's elements lie in its source. They count scalars, and are called while
// tracing, so their virtual calls cost nothing at run time.

#include <cube/stdlib/extent.hpp>

namespace cube {

/// How a layout treats the lanes of a vector along its last axis.
struct LaneRun {
  /// So many lanes at a time lie side by side in the source, from a multiple of their number on.
  u32 lanes = 1;
  /// Instead, those lanes are all one element of the source.
  bool repeats = false;
};

/// Maps a view's positions to those of its source.
class CUBE_API Layout {
public:
  virtual ~Layout() = default;

  /// The extents, outermost first.
  [[nodiscard]] virtual Extents shape() const = 0;
  /// The source's coordinates for a `point` within the bounds.
  [[nodiscard]] virtual Coordinates map(const Coordinates& point) const = 0;
  /// Bounds within the shape, if it has any.
  [[nodiscard]] virtual Var<bool> contains(const Coordinates& /*point*/) const { return true; }
  /// For vectors of `width`, which its lanes divide. By default each lane is reached on its own.
  [[nodiscard]] virtual LaneRun run(u32 /*width*/) const { return {}; }
};

/// A layout that several views may hold.
using SharedLayout = std::shared_ptr<const Layout>;

/// `point` lies at the sum of its coordinates times the strides.
CUBE_API SharedLayout strided_layout(const Extents& shape, const Extents& strides);
/// Row-major.
CUBE_API SharedLayout plain_layout(const Extents& shape);
/// The reverse: an index into a source of this shape, in row-major order.
CUBE_API SharedLayout flat_layout(const Extents& source);
/// Axis `i` is the source's axis `axes[i]`.
CUBE_API SharedLayout permuted_layout(const Extents& source, const Shape& axes);
/// Repeats the source's axes of extent 1, and adds leading ones.
CUBE_API SharedLayout broadcast_layout(const Extents& source, const Extents& shape);
/// The box of the source from `start` on.
CUBE_API SharedLayout slice_layout(const Extents& start, const Extents& shape);
/// Whole tiles in row-major order, each of them row-major.
CUBE_API SharedLayout tiled_layout(const Extents& shape, const Shape& tile);

/// An index has its `bits` bits from `base` on flipped by those that lie `shift` places higher.
struct Swizzle {
  /// So many bits of an index are changed.
  u32 bits;
  /// The lowest of them.
  u32 base;
  /// They are combined by xor with the bits so many places higher.
  u32 shift;
};

/// `size` is a multiple of 2^(`base` + `bits`).
CUBE_API SharedLayout swizzled_layout(const Extent& size, Swizzle swizzle);
/// `first`, and then `second` on the coordinates that it gives.
CUBE_API SharedLayout chained_layout(SharedLayout first, SharedLayout second);
/// From an element's index to the tensor's one scale.
CUBE_API SharedLayout tensor_scale_layout(const Extent& size);
/// From an element's row-major index to that of its block. The block lies on the last axes.
CUBE_API SharedLayout block_scale_layout(const Extents& shape, const Shape& block);

namespace detail {

/// Throws unless `point` has a coordinate for each axis.
CUBE_API void check_rank(std::size_t point, std::size_t axes);
/// Whether `point`, whose last coordinate counts vectors of `width`, lies in `shape`.
CUBE_API Var<bool> is_inside(const Coordinates& point, const Extents& shape, u32 width);

/// One of the accesses to a source that make up a vector of a view.
struct Piece {
  /// Its last coordinate counts vectors of `source_width`.
  Coordinates point;
  Var<bool> is_inside;
  u32 source_width;
  u32 lanes;
};

/// Pieces that lie outside are sent to the end of the source if `guards` is set, so that its own
/// guards catch them.
CUBE_API std::vector<Piece> pieces_of(const Layout& layout, const Coordinates& point, u32 width,
                                      const Extents& source, bool guards);

} // namespace detail
} // namespace cube
