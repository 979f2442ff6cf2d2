#pragma once

#include "codegen/llvm/operations.hpp"

namespace cube::ir {

/// Runs the planes of one cube on one thread, and keeps the memory that each needs for itself.
class Phases {
public:
  static constexpr uint64_t alignment = 64;

  Phases(llvm::IRBuilder<>& ir, IrValue scratch, unsigned planes, bool has_barriers)
      : ir_(ir), scratch_(scratch), planes_(planes), has_barriers_(has_barriers && planes > 1) {}

  [[nodiscard]] unsigned planes() const { return planes_; }
  [[nodiscard]] bool has_barriers() const { return has_barriers_; }
  [[nodiscard]] IrValue plane() const { return plane_; }
  [[nodiscard]] uint64_t scratch_bytes() const { return scratch_bytes_; }

  /// Emits a loop over the first `count` planes, and at least one.
  void each_plane(IrValue count, llvm::function_ref<void(IrValue plane)> body);

  /// Emits `body(plane)` for all planes, with barriers that need no proof of uniform control flow.
  ///
  /// Each plane remembers the barrier that it stopped at. A round takes every plane on from there
  /// to its next barrier or to its end, and rounds repeat while some plane has stopped. So a
  /// finished plane counts as arrived.
  void run(llvm::function_ref<void(IrValue plane)> body);
  /// Within `run`: lets the other planes catch up.
  void barrier();
  /// After `run`: moves the values that cross a barrier to the scratch memory.
  void spill();

  /// Takes so many bytes for each plane that lives at once, and gives their offset.
  uint64_t reserve(uint64_t bytes);
  /// One plane's part of those.
  IrValue part(llvm::IRBuilder<>& ir, uint64_t offset, uint64_t bytes, IrValue plane) const;

private:
  void stop_at(unsigned state);

  llvm::IRBuilder<>& ir_;
  IrValue scratch_;
  unsigned planes_;
  bool has_barriers_;
  uint64_t scratch_bytes_ = 0;
  IrValue plane_ = nullptr;
  IrValue state_ = nullptr;
  IrValue waiting_ = nullptr;
  llvm::SwitchInst* resume_ = nullptr;
};

} // namespace cube::ir
