#pragma once

// Copying a tile of a `TileSource`.

#include <cube/stdlib/pipeline.hpp>

namespace cube::detail {

/// One unit starts TMA, for a source that has a map.
void copy_by_tma(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                 const Barrier& full, Where where);

/// So many units start their `load_async`s, for a source that has none. This is the `unit`th.
void copy_by_units(const AnySource& source, const TileIndex& index, const TileBytes& tile,
                   const Var<u32>& unit, u32 units, Where where);

} // namespace cube::detail
