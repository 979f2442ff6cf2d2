#pragma once

// The builder's calls for the operations of tile_ops.td. Only the library's own `dsl/` makes them,
// and it has checked their rules.

#include "ir/cooperative_mma.hpp"

#include <cube/ir/builder.hpp>

#include <optional>
#include <vector>

namespace cube::detail::builder {

/// A `cube.tile`. Its rows are those that are stored.
struct TileOperand {
  Slot memory;
  Slot start;
  Slot skipped_bytes;
  DType type;
  u32 rows;
  u32 row_bytes;
  u32 panel_bytes;
  u32 panel_stride;
  bool is_transposed;
};

/// A fragment, and the variables that hold its words.
struct FragmentOperand {
  DType type;
  MatrixUse use;
  u32 rows;
  u32 columns;
  std::vector<Slot> words;
};

bool has_load_matrix(Where where);
void load_matrix(const TileOperand& from, const FragmentOperand& to, Where where);
void store_matrix(const FragmentOperand& from, const TileOperand& to, Where where);

void mma(DType left_type, DType right_type, std::span<const Slot> left, std::span<const Slot> right,
         std::span<const Slot> accumulator, Where where);
/// Null unless the target has cooperative matrices for these operands.
const ir::CooperativeMma* cooperative_mma_for(DType operand, Where where);
void cooperative_mma(DType operand, std::span<const Slot> left, std::span<const Slot> right,
                     std::span<const Slot> accumulator, Where where);
bool has_array_mma(Where where);
/// The `arrays` are the memory of the left operand, the right one and the accumulator.
void array_mma(DType left_type, DType right_type, const std::array<Slot, 3>& arrays, u32 rows,
               u32 columns, u32 depth, Where where);
/// The left operand is the tile if there is one, and else the words.
void mma_async(const std::optional<TileOperand>& left_tile, std::span<const Slot> left_words,
               const TileOperand& right, const FragmentOperand& accumulator, Slot adds,
               Where where);
void mma_wait(const FragmentOperand& accumulator, u32 pending, Where where);

void mbarrier_init(Slot first, u32 count, u32 arrivals, Where where);
void mbarrier_arrive(Slot barrier, std::optional<Slot> cube, Where where);
void mbarrier_expect(Slot barrier, Slot bytes, Where where);
void mbarrier_complete(Slot barrier, Slot bytes, Where where);
void mbarrier_wait(Slot barrier, Slot phase, Where where);

void tensor_load(Slot map, std::span<const Slot> corner, const TileOperand& to, Slot barrier,
                 std::optional<Slot> cubes, Where where);
void tensor_store(const TileOperand& from, Slot map, std::span<const Slot> corner, Where where);
/// Between the places of two elements: to shared memory if there is a `barrier`, else from it.
void bulk_copy(Slot from, Slot to, Slot bytes, std::optional<Slot> barrier, Where where);
/// From the place of an element on.
void prefetch(Slot from, Slot bytes, Where where);
void copy_wait(u32 pending, Where where);
void proxy_fence(std::span<const Slot> memories, Where where);

/// Assigns to an element of shared memory.
void load_async(Slot to, Slot from, Where where);
void load_commit(Where where);
void load_wait(u32 pending, Where where);

} // namespace cube::detail::builder
