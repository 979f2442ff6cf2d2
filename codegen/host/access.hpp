#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// Emits `visit(unit)` for each unit in `mask`, lowest first. The unit is an i64.
void for_each_live(llvm::IRBuilder<>& ir, IrValue mask,
                   llvm::function_ref<void(IrValue unit)> visit);

/// Asks for a line to read. One that `is_far` from its use stays out of the first cache.
void emit_prefetch(llvm::IRBuilder<>& ir, IrValue address, bool is_far);

/// One load or store by all units of a plane. Each unit moves `width` consecutive scalars, and a
/// register holds the same scalar of every unit, so the access also transposes.
///
/// When every unit is live the access is plain: one wide move if the units are adjacent in memory,
/// else one move each. Otherwise only the live units touch memory.
class PlaneAccess {
public:
  struct Shape {
    unsigned units;
    llvm::Type* scalar;
    unsigned width;
    llvm::Align align;
  };

  /// The offsets again, as the first unit's and each unit's distance from it.
  struct Rows {
    IrValue first;
    IrValue distances;
  };

  struct Place {
    IrValue base = nullptr;
    /// Each unit's byte offset; or, with a stride, the first unit's.
    IrValue offset = nullptr;
    std::optional<int64_t> stride;
    /// Whether the memory of idle units may be read and written back.
    bool is_private = false;
    /// Whether short code counts for more than speed: on the rare way of a guard, or in a large
    /// kernel.
    bool is_compact = false;
    /// The bytes to prefetch ahead, if the memory that follows will probably be read soon; else 0.
    uint64_t ahead = 0;
    std::optional<Rows> rows = {};
  };

  /// `mask` is null if every unit is known to be live.
  PlaneAccess(llvm::IRBuilder<>& ir, Shape shape, Place place, IrValue mask)
      : ir_(ir), shape_(shape), place_(place), mask_(mask) {}

  /// One register for each of the `width` scalars. Idle units get zero, or else what is there.
  IrValues load();
  void store(ArrayRef<IrValue> registers);

private:
  [[nodiscard]] uint64_t unit_bytes() const;
  [[nodiscard]] bool is_adjacent() const;
  [[nodiscard]] bool has_masked_move() const;
  [[nodiscard]] llvm::FixedVectorType* vector_of(unsigned scalars) const;
  IrValue address(IrValue unit);
  /// A load, or a store of `scalars`, as a call of a function that such accesses share.
  IrValue move_apart(IrValue scalars);
  /// Whether it moves fours of words, which a CPU transposes quickly within each 16 bytes.
  [[nodiscard]] bool has_quads() const;
  IrValues transposed(ArrayRef<IrValue> four);
  IrValues load_quads();
  void store_quads(ArrayRef<IrValue> registers);
  IrValues split(IrValue scalars);
  IrValue joined(ArrayRef<IrValue> registers);
  /// A CPU's own prefetchers reach the next page late.
  void prefetch();
  IrValue load_all();
  IrValue load_live();
  void store_all(IrValue scalars);
  void store_live(IrValue scalars);
  void for_live_units(llvm::function_ref<void(IrValue memory, IrValue staged)> move,
                      IrValue staged);

  llvm::IRBuilder<>& ir_;
  Shape shape_;
  Place place_;
  IrValue mask_;
};

} // namespace cube::ir
