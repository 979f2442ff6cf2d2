#pragma once

// Copying a tile of a `TileSource`.

#include <cube/stdlib/tile_source.hpp>

namespace cube::detail {

/// One unit starts TMA, for a source that has a map.
void copy_by_tma(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                 const Barrier& full, Where where);

/// The cube's units start their `load_async`s, for a source that has none.
void copy_by_units(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                   Where where);

/// A tile on its way to shared memory, in the registers of the cube's units. Their loads go on
/// while they compute, as those of `load_async` do where the device has it.
class StagedTile {
public:
  /// Whether that is the best way for a source, and the tile is small enough.
  static bool suits(const AnySource& source);

  StagedTile(const AnySource& source, Where where);

  void fetch(const TileIndex& index);
  void store(const TileBytes& tile) const;

private:
  const AnySource& source_;
  Where where_;
  /// Narrow lanes stay in their words: a device without narrow registers would unpack them beside
  /// the load, and so wait for each load in turn.
  std::vector<Var<Vector<u32>>> vectors_;
};

} // namespace cube::detail
