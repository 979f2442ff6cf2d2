#pragma once

// A tile scheduler deals the tiles of an output to cubes. Those that run at one time are a squarish
// patch, so that their operands stay in the L2 cache.

#include <cube/stdlib/extent.hpp>

namespace cube {

/// Where an element of the output lies. `batch` counts through all leading axes, row-major.
struct MatmulPosition {
  /// The matrix's number; with groups, the expert's.
  Var<usize> batch;
  /// The row of the output.
  Var<usize> row;
  /// The column of the output.
  Var<usize> column;
};

class TileScheduler;

/// Where each group of an output's rows ends, on the device. The first starts at row 0, and each
/// other where the one before it ends.
struct GroupEnds {
  GroupEnds(const Buffer<u32>& ends) : rows(ends) {}
  GroupEnds(const Buffer<i32>& ends) : rows(ends.as<u32>()) {}

  /// The same memory, read as `u32`.
  Buffer<u32> rows;
};

/// The argument for a `TileScheduler`.
class CUBE_API TileSchedule {
public:
  /// For an output of two or more axes, in tiles of `rows` x `columns`. The `cluster` cubes of a
  /// cluster take tiles one above the other, so the last ones may lie below the output.
  TileSchedule(const Shape& output, u32 rows, u32 columns, u32 cluster = 1);
  /// For a matrix whose rows are in groups, which it launches a kernel to read. A tile comes once
  /// for each group that has rows in it, with that group as its `batch`.
  TileSchedule(const Stream& stream, const Shape& output, const GroupEnds& ends, u32 rows,
               u32 columns, u32 cluster = 1);

  /// A cube for each tile.
  [[nodiscard]] Grid grid(CubeDim dim) const;
  /// So many cubes on each multiprocessor of a CUDA device, which each take many tiles. `check`
  /// gets two clusters, and any other device `grid(dim)`.
  [[nodiscard]] Grid persistent_grid(const Device& device, CubeDim dim, u32 resident = 1) const;

private:
  friend struct Parameter<TileScheduler>;
  friend const std::optional<Buffer<u32>>& ends_of(const TileSchedule& schedule) {
    return schedule.ends_;
  }

  [[nodiscard]] std::array<ExtentArgument, 4> divisors() const;

  u32 rows_;
  u32 columns_;
  u32 cluster_;
  /// These count the tiles of a cluster as one.
  u32 down_ = 0;
  u32 across_ = 0;
  /// With groups, the most that there can be.
  u32 total_ = 0;
  std::optional<Buffer<u32>> ends_;
  /// With groups, what `list_visits` wrote.
  std::optional<Buffer<u32>> visits_;
};

/// The tiles of this cube, in a grid from its `TileSchedule`. A tile is named by its first element.
class CUBE_API TileScheduler {
  using Where = detail::Where;

public:
  /// The rows of a tile.
  [[nodiscard]] u32 rows() const { return rows_; }
  /// The columns of a tile.
  [[nodiscard]] u32 columns() const { return columns_; }

  /// The number of this cube's tiles.
  [[nodiscard]] Var<u32> count() const;
  /// From `count()` on, a tile lies outside the output.
  [[nodiscard]] MatmulPosition operator[](const Var<u32>& number) const;
  /// Calls `visit` with each, in a traced loop.
  void for_each(const std::function<void(const MatmulPosition&)>& visit,
                Where where = Where::current()) const;

private:
  friend struct Parameter<TileScheduler>;

  TileScheduler(u32 rows, u32 columns, const Var<u32>& total, Extents divisors,
                std::optional<Slice<const u32>> visits = std::nullopt)
      : rows_(rows), columns_(columns), total_(total), divisors_(std::move(divisors)),
        visits_(std::move(visits)) {}
  /// Of a tile's number among all.
  [[nodiscard]] MatmulPosition position(const Var<u32>& number) const;

  u32 rows_;
  u32 columns_;
  Var<u32> total_;
  Extents divisors_;
  std::optional<Slice<const u32>> visits_;
};

template <>
struct CUBE_API Parameter<TileScheduler> {
  static void bind(Binder& binder, const TileSchedule& schedule);
  static TileScheduler declare(const TileSchedule& schedule);
};

} // namespace cube
