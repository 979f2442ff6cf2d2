#pragma once

// Runs a traced kernel, and throws an `Error` at the first thing that the language leaves open or
// only guards. All units of a cube go through each operation together, so the active units are
// those that the structured control flow says.

#include "runtime/devices/check/evaluate.hpp"
#include "runtime/devices/check/memory.hpp"
#include "runtime/devices/check/races.hpp"
#include "runtime/devices/check/spin.hpp"

#include <span>

namespace cube::ir {

class Interpreter {
public:
  Interpreter(KernelOp kernel, unsigned plane_dim, std::array<uint32_t, 3> count,
              std::span<const uint64_t> slots, Allocations& buffers);

  void run();

private:
  /// Unit numbers, in order.
  using Units = std::vector<uint32_t>;

  /// The memory that a value names.
  struct Region {
    /// Null for borrowed memory, which counts as written.
    CheckedBytes* bytes = nullptr;
    std::byte* start = nullptr;
    /// From one unit's array to the next one's.
    size_t unit_stride = 0;
    size_t size = 0;
    bool may_race = false;
  };

  /// The units that have left the innermost loop, or only its iteration.
  struct Leavers {
    Units loop;
    Units iteration;
  };

  void prepare(Operation* op);
  /// One lane of a value, for all units.
  uint64_t* row(Value value, unsigned lane = 0);
  void fill(Value value, unsigned lane, uint64_t bits);
  void copy(ValueRange to, ValueRange from, const Units& units);
  [[noreturn]] void fault(Operation* op, uint32_t unit, const std::string& message) const;

  // These take from `active` the units that exit.
  void run(Block& block, Units& active);
  void execute(Operation* op, Units& active);
  void run(scf::IfOp op, Units& active);
  void run(LoopOp op, Units& active);
  void run(ExitOp op, Units& active);
  void rejoin(Units& active, const Units& others);
  bool step_counter(LoopOp op, uint32_t unit, bool is_first);
  uint64_t state_of(LoopOp op, const Units& active);
  void write(std::byte* place, uint64_t value, unsigned bytes);

  void compute(Operation* op, const Units& active);
  void move_lanes(Operation* op, const Units& active);
  void run(BitcastOp op, const Units& active);
  void run(ReduceOp op, const Units& active);
  void run(PrintOp op, const Units& active);

  // See collective.cpp.
  void run(BarrierOp op, const Units& active);
  void run(BallotOp op, const Units& active);
  void run(ShuffleOp op, const Units& active);
  void check_no_barrier_missed(const Units& units) const;
  void bind_buffer(Value memory, uint64_t address, Allocations& buffers);
  void allocate(Value memory, size_t size, size_t copies);
  void forget_contents(Value memory, const Units& units);
  void check_guard(Operation* op, Value guard, uint32_t unit);
  void access(Operation* op, const Access& access, const Units& active);
  uint64_t updated(AtomicOp op, uint64_t old, uint32_t unit);

  KernelOp kernel_;
  unsigned units_;
  unsigned plane_dim_;
  std::array<uint32_t, 3> count_;
  uint64_t cube_ = 0;
  RaceFinder races_;

  llvm::DenseMap<Value, size_t> first_row_;
  std::vector<uint64_t> rows_;
  llvm::DenseMap<Operation*, Evaluator> computations_;
  llvm::DenseMap<Value, Region> regions_;
  std::vector<std::unique_ptr<CheckedBytes>> own_memory_;

  llvm::DenseMap<Operation*, SmallVector<Value>> deciding_values_;
  /// A sum of `mixed` over all memory, less what it was at the start.
  uint64_t memory_hash_ = 0;

  Leavers* leavers_ = nullptr;
  std::vector<bool> terminated_;
  /// For each unit, a barrier that others have passed without it. It may only terminate.
  std::vector<Operation*> missed_barrier_;
};

/// The largest number of bytes that divides the size and the address of each access.
unsigned access_granule(KernelOp kernel);

} // namespace cube::ir
