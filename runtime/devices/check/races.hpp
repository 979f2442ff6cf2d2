#pragma once

#include "ir/dialect.hpp"

#include <unordered_map>

namespace cube::ir {

/// Finds accesses that no barrier orders.
///
/// Cubes run one after the other, so of two accesses the remembered one is the earlier, and the
/// question is whether it had to be. Within a cube it had to if a barrier came between them. Across
/// cubes it had to if a chain of releases and acquires leads from it: `sync_storage` releases what
/// came before it to the cube's later atomics, and acquires from those that the cube has seen.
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
  RaceFinder(unsigned plane_dim, unsigned granule) : plane_dim_(plane_dim), granule_(granule) {}

  void start_cube(uint64_t cube, unsigned units);
  void sync_plane(unsigned plane) { plane_synced_[plane] = ++now_; }
  void sync_cube() { cube_synced_ = ++now_; }
  void sync_storage();

  /// Notes an access, and gives an earlier one that it races with.
  std::optional<Stamp> access(Operation* op, unsigned unit, Space space, uint64_t address,
                              unsigned bytes);
  /// Passes releases on through the atomic at `address`.
  void hand_over(AtomicOp op, uint64_t address);

private:
  /// The last plain write, and two of the reads and atomics since.
  using History = std::array<Stamp, 3>;
  static constexpr uint64_t page_size = 256;
  using Pages = std::unordered_map<uint64_t, std::array<History, page_size>>;
  /// For some cubes, the time before which their accesses are ordered before ours.
  using Clock = llvm::DenseMap<uint64_t, uint32_t>;

  [[nodiscard]] bool is_ordered(const Stamp& earlier, unsigned unit) const;

  unsigned plane_dim_;
  unsigned granule_;
  uint64_t cube_ = 0;
  uint32_t now_ = 0;
  uint32_t cube_synced_ = 0;
  std::vector<uint32_t> plane_synced_;
  Pages global_;
  Pages shared_;
  Clock acquired_;
  Clock seen_;
  Clock released_;
  std::unordered_map<uint64_t, Clock> left_at_;
};

} // namespace cube::ir
