#pragma once

#include "ir/dialect.hpp"
#include "runtime/devices/check/clocks.hpp"

#include <unordered_map>

namespace cube::ir {

/// Finds accesses that no barrier orders.
///
/// Of two accesses the remembered one has run first, and the question is whether it had to. Within
/// a cube it had to if a barrier came between them, and within a cluster also if `clocks` say so.
/// Across cubes it had to if a chain of releases and acquires leads from it: `sync_storage`
/// releases what came before it to the cube's later atomics, and acquires from those that the cube
/// has seen.
class RaceFinder {
public:
  /// One access, as it is remembered.
  struct Stamp {
    Operation* op = nullptr;
    uint64_t cube = 0;
    uint32_t unit = 0;
    uint32_t time = 0;
  };

  /// No access is finer than `granule` bytes, or aligned to less.
  RaceFinder(unsigned units, unsigned plane_dim, unsigned granule)
      : units_(units), plane_dim_(plane_dim), granule_(granule) {}

  /// These cubes run next. Only asynchronous work needs `clocks` to know what precedes what.
  void start_cluster(ArrayRef<uint64_t> cubes, bool is_asynchronous);
  /// Of a unit in the running cluster.
  [[nodiscard]] Agent agent(uint64_t cube, unsigned unit) const {
    return member(cube) * units_ + unit;
  }

  void sync_plane(uint64_t cube, unsigned plane);
  void sync_cube(uint64_t cube);
  void sync_storage(uint64_t cube);

  /// Notes an access, and gives an earlier one that it races with.
  std::optional<Stamp> access(Operation* op, uint64_t cube, unsigned unit, Space space,
                              uint64_t address, unsigned bytes);
  /// Passes releases on through the atomic at `address`.
  void hand_over(AtomicOp op, uint64_t cube, uint64_t address);

  [[nodiscard]] bool is_ordered(const Stamp& earlier, uint64_t cube, unsigned unit) const;
  /// For TMA and wgmma, whose own accesses are not kept here: visits those to 16 bytes of shared
  /// memory that conflict with theirs. After a write they are forgotten.
  void visit_conflicts(uint64_t address, bool is_write,
                       llvm::function_ref<void(const Stamp&)> visit);

  Clocks clocks;

private:
  /// The last plain write, and two of the reads and atomics since.
  using History = std::array<Stamp, 3>;
  static constexpr uint64_t page_size = 256;
  using Pages = std::unordered_map<uint64_t, std::array<History, page_size>>;
  /// For some cubes, the time before which their accesses are ordered before ours.
  using CubeClock = llvm::DenseMap<uint64_t, uint32_t>;

  struct RunningCube {
    uint32_t synced = 0;
    std::vector<uint32_t> plane_synced;
    CubeClock acquired;
    CubeClock seen;
    CubeClock released;
  };

  /// The cube's place in the running cluster, or the cluster's size if it has none.
  [[nodiscard]] unsigned member(uint64_t cube) const {
    return static_cast<unsigned>(llvm::find(numbers_, cube) - numbers_.begin());
  }

  unsigned units_;
  unsigned plane_dim_;
  unsigned granule_;
  SmallVector<uint64_t> numbers_;
  std::vector<RunningCube> cubes_;
  Pages global_;
  Pages shared_;
  std::unordered_map<uint64_t, CubeClock> left_at_;
};

/// Whether it changes memory, and whether it does so without reading. Of a copy, this tells what it
/// does to its buffer.
bool writes(Operation* access);
bool overwrites(Operation* access);

/// `read`, `write`, `atomic`, `copy` or `mma_async`.
const char* kind_of(Operation* access);

} // namespace cube::ir
