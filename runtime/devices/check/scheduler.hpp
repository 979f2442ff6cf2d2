#pragma once

#include "passes/target_info.hpp"
#include "runtime/devices/check/memory.hpp"
#include "runtime/devices/check/races.hpp"
#include "runtime/devices/check/strand.hpp"

#include <span>

namespace cube::ir {

class Interpreter;

/// Runs a grid, one cluster after the other. The strands of a cluster take turns, each for as long
/// as it can go on. That is only one order of many, so faults are found by what is ordered, not by
/// what happens to come first.
class Scheduler {
public:
  Scheduler(KernelOp traced, const TargetInfo& device, std::array<uint32_t, 3> cube_count,
            std::span<const uint64_t> slots, Allocations& allocations);
  ~Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  void run();
  /// The strand is at a barrier of its cube, its role or the cluster. Gives whether it may pass.
  bool passes_barrier(Interpreter& cube, Strand& strand);

  KernelOp kernel;
  const TargetInfo& target;
  std::array<uint32_t, 3> count;
  Allocations& buffers;
  bool is_asynchronous;
  RaceFinder races;
  /// A sum of `mixed` over all memory, less what it was at the start. Asynchronous work adds to it.
  uint64_t memory_hash = 0;
  /// Counts whatever lets a strand go on.
  uint64_t steps = 0;
  /// Those of the running cluster.
  std::vector<std::unique_ptr<Interpreter>> cubes;

private:
  /// The `cube_pos()` of each cube of a cluster.
  SmallVector<uint64_t> members_of(uint64_t cluster);
  [[noreturn]] void report_deadlock();
};

} // namespace cube::ir
