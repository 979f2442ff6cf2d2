#pragma once

// Tiles and fragments, as the builder takes them.

#include "ir/fragment_layout.hpp"
#include "ir/trace/tiles.hpp"

#include <cube/dsl/matrix.hpp>
#include <cube/dsl/topology.hpp>

namespace cube::detail {

template <class T>
std::vector<Slot> slots_of_all(const std::vector<Var<T>>& values) {
  std::vector<Slot> slots;
  slots.reserve(values.size());
  for (const Var<T>& value : values) slots.push_back(slot_of(value));
  return slots;
}

inline builder::TileOperand tile_operand(const TileBytes& tile, DType type) {
  return {slots_of(tile.memory).memory,
          slot_of(tile.start),
          slot_of(tile.skipped_bytes),
          type,
          tile.rows,
          tile.row_bytes,
          tile.panel_bytes,
          tile.panel_stride,
          tile.is_transposed};
}

inline builder::FragmentOperand fragment_operand(const Fragment& matrix) {
  return {matrix.type, matrix.use, matrix.rows, matrix.columns, slots_of_all(matrix.words)};
}

inline ir::FragmentLayout layout_of(const Fragment& matrix, Where where) {
  return {plane_dim(where), matrix.use, matrix.rows, matrix.columns,
          static_cast<u32>(size_of(matrix.type))};
}

inline u32 words_each(DType type) { return size_of(type) == 8 ? 2 : 1; }

inline std::string shape_of(const Fragment& matrix) {
  return std::to_string(matrix.rows) + " x " + std::to_string(matrix.columns);
}

} // namespace cube::detail
